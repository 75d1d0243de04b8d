"""Recorded steps put off their track or their time, and the actions that steer back.

Tracks never show how to mend an error, so a clone of them drifts off. Nor does a short recording
show what to do with minutes to spare.
"""

import numpy as np

from . import scene as seen
from .scene import DT, FAR, Scene, limited

OFF_PLACE, OFF_VELOCITY = 1.0, 0.3  # m and m/s
LEAST_GAIN = 0.12  # the share of a velocity's error that is mended in a step
RETURN_STEPS = 25  # in which a person should be back on track, if they have longer
UNHURRIED_SHARE, MORE_TIME = 0.6, (1.5, 30.0)  # of the examples, and how many times as long
STANDING_SPEED, STANDING_GAIN = 0.2, 0.3  # one who is within so many m/s of that has stopped
ROOM, FORESEEN = 0.6, 1.2  # metres that people leave each other, and seconds ahead


def corrections(
    scene: Scene, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Observations and actions."""

    def scattered(size: float | np.ndarray) -> np.ndarray:
        return size * random.exponential(1, count) * (random.normal(size=(count, 2)) @ [1, 1j])

    actions = seen.recorded(scene)[1]
    rows = random.choice(np.flatnonzero(scene.left > 0), count)
    left, turn = scene.left[rows], scene.headings[rows]
    goal, usual = (scene.goals - scene.places)[rows] / turn, scene.velocities[rows] / turn
    unhurried = random.random(count) < UNHURRIED_SHARE
    later = left * np.exp(
        random.uniform(np.log(MORE_TIME[0]), np.log(MORE_TIME[1]), count) * unhurried
    )
    off = scattered(OFF_PLACE * np.minimum(left / 10, 1))

    behind = limited(scattered(OFF_PLACE) + random.uniform(-FAR, FAR, count), FAR)
    behind *= np.minimum(later / RETURN_STEPS, 1) * random.random(count).clip(max=0.5) * 2
    due = np.where(unhurried, scene.places[rows] + turn * (off + behind), scene.schedule[rows])
    back = np.where(unhurried, behind, -off) * (1 / RETURN_STEPS - 1 / later).clip(0)
    wanted = ((goal - off) / later + back) / DT + ~unhurried * (usual - goal / left / DT)

    slowed = random.uniform(0, 2, count).clip(max=1) * unhurried
    velocity = usual + slowed * (wanted - usual) + scattered(OFF_VELOCITY * (1 - slowed / 2))
    moving = scene.places[rows] + turn * off, turn * velocity
    own = seen.own_columns(scene, rows, *moving, later, due)
    standing = np.exp(-(np.abs(velocity / STANDING_SPEED) ** 2) / 2) * STANDING_GAIN
    mending = np.maximum(2 / later, LEAST_GAIN + standing).clip(max=1) * (wanted - velocity)

    # Either the others go on as recorded, or they keep company, perhaps more closely.
    everyone = np.arange(len(scene.places)), scene.time, scene.places, scene.velocities
    distances, offsets, closing = seen.others_around(scene, *everyone, rows)
    alone, squeeze = random.random((count, 1)) < 0.5, random.uniform(0.3, 1.5, (count, 1))
    offsets = np.where(alone, offsets - off[:, None], offsets * squeeze.clip(max=1))
    closing = closing + alone * (usual - velocity)[:, None]
    distances = np.where(np.isinf(distances), np.inf, np.abs(offsets))
    around = (np.take_along_axis(a, distances.argsort(), 1) for a in (distances, offsets, closing))
    obs = np.concatenate([own, seen.neighbour_columns(*around)], axis=1).astype(np.float32)
    mending += (_sidestep(offsets, closing) * np.isfinite(distances)).sum(axis=1)
    return obs, seen.as_actions(~unhurried * (actions[rows] @ [1, 1j]) + mending)


def _sidestep(offsets: np.ndarray, closing: np.ndarray) -> np.ndarray:
    """The change of velocity that gives each other person room, where they would pass nearest."""
    nearest = -(offsets * closing.conj()).real / (np.abs(closing) ** 2 + 1e-6)
    gaps = offsets + nearest.clip(DT, FORESEEN) * closing
    lacking = (ROOM - np.abs(gaps)).clip(0)
    return -gaps / (np.abs(gaps) + 0.05) * lacking / (DT + nearest.clip(DT, FORESEEN))
