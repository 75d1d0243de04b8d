"""Recorded steps put off their track or their time, and the actions that steer back.

Tracks never show how to correct an error, so a clone of them drifts off. Nor does a short recording
show what to do with minutes to spare. Vectors are complex numbers, in each person's own frame
unless they are said to be in the world's.
"""

import numpy as np

from .scene import (
    DT,
    FAR,
    Neighbours,
    Scene,
    as_actions,
    limited,
    neighbour_columns,
    others_around,
    own_columns,
    recorded,
)

POSITION_NOISE = 1.0  # m
VELOCITY_NOISE = 0.3  # m/s
LEAST_GAIN = 0.12  # the share of a velocity's error that is corrected in a step
RETURN_STEPS = 25  # in which a person should be back on track, if they have longer
UNHURRIED_SHARE = 0.6  # of the examples
MORE_TIME = (1.5, 30.0)  # how many times as long the unhurried have
STANDING_SPEED = 0.2  # m/s: one who is about this slow has stopped
STANDING_GAIN = 0.3  # added to the gain of one who has stopped
PERSONAL_SPACE = 0.6  # metres that people leave each other
LOOKAHEAD = 1.2  # seconds for which they foresee each other's paths


def corrections(
    scene: Scene, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Examples for behaviour cloning: observations [count, WIDTH] and actions [count, 2]."""

    def noise(size: float | np.ndarray) -> np.ndarray:
        return size * random.exponential(1, count) * (random.normal(size=(count, 2)) @ [1, 1j])

    _, actions, _ = recorded(scene)
    rows = random.choice(np.flatnonzero(scene.left > 0), count)
    recorded_left = scene.left[rows]
    heading = scene.headings[rows]
    goal = (scene.goals - scene.positions)[rows] / heading
    recorded_velocity = scene.velocities[rows] / heading

    # Some get more time than they took, and all are moved aside.
    unhurried = random.random(count) < UNHURRIED_SHARE
    log_stretch = random.uniform(np.log(MORE_TIME[0]), np.log(MORE_TIME[1]), count)
    steps_left = recorded_left * np.exp(log_stretch * unhurried)
    shift = noise(POSITION_NOISE * np.minimum(recorded_left / 10, 1))

    # The unhurried get a schedule of their own to catch up with. The others return to their track.
    lag = limited(noise(POSITION_NOISE) + random.uniform(-FAR, FAR, count), FAR)
    lag *= np.minimum(steps_left / RETURN_STEPS, 1) * random.random(count).clip(max=0.5) * 2
    due = np.where(unhurried, scene.positions[rows] + heading * (shift + lag), scene.schedule[rows])
    catching_up = np.where(unhurried, lag, -shift) * (1 / RETURN_STEPS - 1 / steps_left).clip(0)
    detour = ~unhurried * (recorded_velocity - goal / recorded_left / DT)
    wanted_velocity = ((goal - shift) / steps_left + catching_up) / DT + detour

    slowed = random.uniform(0, 2, count).clip(max=1) * unhurried
    velocity = recorded_velocity + slowed * (wanted_velocity - recorded_velocity)
    velocity += noise(VELOCITY_NOISE * (1 - slowed / 2))
    world_position = scene.positions[rows] + heading * shift
    own = own_columns(scene, rows, world_position, heading * velocity, steps_left, due)

    others = _moved_neighbours(scene, rows, shift, recorded_velocity - velocity, random)
    obs = np.concatenate([own, neighbour_columns(others.nearest_first())], axis=1)

    standing_gain = np.exp(-(np.abs(velocity / STANDING_SPEED) ** 2) / 2) * STANDING_GAIN
    gain = np.maximum(2 / steps_left, LEAST_GAIN + standing_gain).clip(max=1)
    correction = gain * (wanted_velocity - velocity) + _sidestep(others)
    recorded_change = ~unhurried * (actions[rows] @ [1, 1j])
    return obs.astype(np.float32), as_actions(recorded_change + correction)


def _moved_neighbours(
    scene: Scene,
    rows: np.ndarray,
    shift: np.ndarray,
    slowing: np.ndarray,
    random: np.random.Generator,
) -> Neighbours:
    """The others, as seen by people who were moved by `shift` and lost `slowing` of their velocity.

    Either the others go on as recorded, or they keep company, perhaps more closely.
    """
    all_rows = np.arange(len(scene.positions))
    others = others_around(scene, all_rows, scene.time, scene.positions, scene.velocities, rows)
    alone = random.random((len(rows), 1)) < 0.5
    squeeze = random.uniform(0.3, 1.5, (len(rows), 1)).clip(max=1)
    offsets = np.where(alone, others.offsets - shift[:, None], others.offsets * squeeze)
    velocities = others.velocities + alone * slowing[:, None]
    distances = np.where(np.isinf(others.distances), np.inf, np.abs(offsets))
    return Neighbours(distances, offsets, velocities)


def _sidestep(others: Neighbours) -> np.ndarray:
    """The change of velocity [people] that gives the others room, where they would pass nearest."""
    distances, offsets, velocities = others
    seconds = -(offsets * velocities.conj()).real / (np.abs(velocities) ** 2 + 1e-6)
    seconds = seconds.clip(DT, LOOKAHEAD)
    gaps = offsets + seconds * velocities
    lacking = (PERSONAL_SPACE - np.abs(gaps)).clip(0)
    changes = -gaps / (np.abs(gaps) + 0.05) * lacking / (DT + seconds)
    return (changes * np.isfinite(distances)).sum(axis=1)
