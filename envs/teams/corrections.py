"""Recorded steps put off their track or their time, and the actions that steer back.

Tracks never show how to mend an error, so a clone of them drifts off. Nor does a short recording
show what to do with minutes to spare.
"""

import numpy as np

from .scene import DT, FAR, OWN_COLUMNS, Scene, as_actions, limited, own_columns, recorded

OFF_PLACE, OFF_VELOCITY = 1.0, 0.3  # m and m/s
LEAST_GAIN = 0.12  # the share of a velocity's error that is mended in a step
RETURN_STEPS = 40  # in which a person should be back on track, if they have longer
UNHURRIED_SHARE, MORE_TIME = 0.6, (1.5, 30.0)  # of the examples, and how many times as long
STANDING_SPEED, STANDING_GAIN = 0.2, 0.3  # one who is within so many m/s of that has stopped


def corrections(
    scene: Scene, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Observations and actions."""

    def scattered(size: float | np.ndarray) -> np.ndarray:
        return size * random.exponential(1, count) * (random.normal(size=(count, 2)) @ [1, 1j])

    obs, actions, _ = recorded(scene)
    rows = random.choice(np.flatnonzero(scene.left > 0), count)
    left, turn, obs = scene.left[rows], scene.headings[rows], obs[rows]
    goal, usual = (scene.goals - scene.places)[rows] / turn, scene.velocities[rows] / turn
    unhurried = random.random(count) < UNHURRIED_SHARE
    later = left * np.exp(random.uniform(*np.log(MORE_TIME), count) * unhurried)
    off = scattered(OFF_PLACE * np.minimum(left / 10, 1))

    # One with time to spare has come in at a walk, and so is mostly ahead of a straight walk.
    behind = limited(scattered(OFF_PLACE) + random.uniform(-FAR, 1, count), FAR)
    behind *= np.minimum(later / RETURN_STEPS, 1) * random.random(count).clip(max=0.5) * 2
    due = np.where(unhurried, scene.places[rows] + turn * (off + behind), scene.schedule[rows])
    back = np.where(unhurried, behind, -off) * (1 / RETURN_STEPS - 1 / later).clip(0)
    wanted = ((goal - off) / later + back) / DT + ~unhurried * (usual - goal / left / DT)

    slowed = random.uniform(0, 2, count).clip(max=1) * unhurried
    velocity = usual + slowed * (wanted - usual) + scattered(OFF_VELOCITY * (1 - slowed / 2))
    moving = scene.places[rows] + turn * off, turn * velocity
    obs[:, :OWN_COLUMNS] = own_columns(scene, rows, *moving, later, due)
    standing = np.exp(-(np.abs(velocity / STANDING_SPEED) ** 2) / 2) * STANDING_GAIN
    mending = np.maximum(2 / later, LEAST_GAIN + standing).clip(max=1) * (wanted - velocity)
    return obs, as_actions(~unhurried * (actions[rows] @ [1, 1j]) + mending)
