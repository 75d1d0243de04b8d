"""What a motion file does not say: which way is up, and where an added T-pose ends."""

import numpy as np

from magail.base.errors import InputError
from magail.envs.body.roles import SIDES

from ..formats.mapping import UP_AXES
from ..motion.skeleton import unit
from .paths import Paths, direction, leg_length, middle

AXES = dict(zip(UP_AXES, np.concatenate([np.eye(3), -np.eye(3)]), strict=True))
USUAL_UP = 0.6  # y's head start, against how far a body stands along an axis, from -1 to 1
# In leg lengths, the lowest joint's height on a floor at 0: where it is sure, and where it may be.
ON_THE_FLOOR, NEAR_THE_FLOOR = (-0.05, 0.2), (-0.3, 0.3)
RAMP_SECONDS = 0.3  # the longest that a file takes to leave an added T-pose
LEAVING_SECONDS = 0.5  # and that a person takes to leave a held one
# Leg lengths a second, at the mean joint: a pose is held below one, and no person passes the other.
STILL_SPEED, LEAP_SPEED = 0.1, 12.0


def up_axis(paths: Paths, positions: np.ndarray, name: str) -> tuple[str, list[str]]:
    """The axis, and a note if it needs one.

    A body mostly stands along it. One that lies or stands on its hands is told by the floor at 0.
    """
    leg, rise = leg_length(paths), unit(middle(paths, "shoulder") - middle(paths, "ankle"))
    along = {
        key: float(rise.mean(axis=0) @ axis) + USUAL_UP * (key == "y") for key, axis in AXES.items()
    }
    standing = max(along, key=along.__getitem__)

    def has_floor(key: str, heights: tuple[float, float]) -> bool:
        lowest = np.quantile((positions @ AXES[key]).min(axis=1), [0.1, 0.5]) / leg
        return bool(heights[0] < lowest[0] and lowest[1] < heights[1])

    feet = middle(paths, "ankle")
    travel = np.ptp(np.cross(feet, AXES[standing]), axis=0).max()
    walks = travel > max(leg, 3 * np.ptp(feet @ AXES[standing]))
    grounded = has_floor(standing, NEAR_THE_FLOOR)
    others = [key for key in "yz" if key != standing and has_floor(key, ON_THE_FLOOR)]
    if standing == "y" and (grounded or not others):
        return "y", []
    if not others and (grounded or walks):
        return standing, [f"took {standing} as its up axis."]
    if "y" in others and not grounded:
        return "y", ["took y as its up axis, with its floor at 0, though the body is not upright."]
    raise InputError(
        f"{name} does not show which way is up: the body is stretched along {standing}, but its "
        f"floor may be across {(others or ['y'])[0]}. Say which in a --mapping file, as in "
        f"`up: {(others or [standing])[0]}`."
    )


def first_real_frame(paths: Paths, times: np.ndarray) -> int:
    """A T-pose is dropped only while it is held, or if the clip leaves it faster than it moves."""
    left, posed = direction(paths, "right_shoulder", "left_shoulder"), np.ones(len(times), bool)
    for side, sign in zip(SIDES, (1, -1), strict=True):
        arm = direction(paths, f"{side}_shoulder", f"{side}_wrist")
        posed &= (arm * left).sum(axis=1) * sign > 0.9
        posed &= direction(paths, f"{side}_ankle", f"{side}_hip")[:, 2] > 0.9
    joints = np.stack(list(paths.values()), axis=1)
    moves = np.linalg.norm(np.diff(joints, axis=0), axis=2).mean(axis=1)
    speed = moves / np.diff(times) / leg_length(paths)

    def is_ramp(step: int, start: int) -> bool:
        since = times[1:] - times[start]
        later = speed[(since > RAMP_SECONDS) & (since < 5 * RAMP_SECONDS)]
        return bool(len(later) and since[step] <= RAMP_SECONDS and speed[step] > 1.1 * later.max())

    first = int(posed.argmin())
    still = min(int(np.argmax(speed > STILL_SPEED)), first)
    if times[first] - times[still] > LEAVING_SECONDS or not (still or is_ramp(0, 0)):
        first = still  # the rest is a motion with spread arms
    held = int(np.argmax(speed > 1e-6))  # an added pose repeats exactly, whatever it looks like
    first = start = max(first, held + 1 if speed[held] > LEAP_SPEED else 0)
    if not first or len(times) - first < 3:
        return 0
    while is_ramp(first, start):
        first += 1
    return first
