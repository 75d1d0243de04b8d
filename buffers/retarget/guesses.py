"""What a motion file does not say: which way is up, and where an added T-pose ends."""

import numpy as np

from magail.base.errors import InputError
from magail.envs.body.roles import SIDES

from ..formats.mapping import UP_AXES
from ..motion.skeleton import unit
from .paths import Paths, direction, leg_length, middle, stacked

AXES = dict(zip(UP_AXES, np.concatenate([np.eye(3), -np.eye(3)]), strict=True))
USUAL_UP = 0.6  # y's head start, against how far a body stands along an axis, from -1 to 1
# The height of the lowest joint above a floor at 0, in leg lengths.
ON_THE_FLOOR = (-0.05, 0.2)  # where that floor is sure
NEAR_THE_FLOOR = (-0.3, 0.3)  # where it is possible
STRAIGHT = 0.9  # the least cosine between a limb and its direction in a T-pose
RAMP_SECONDS = 0.3  # the longest that a file takes to leave an added T-pose
LEAVING_SECONDS = 0.5  # and that a person takes to leave a held one
# The mean speed of the joints, in leg lengths a second.
STILL_SPEED = 0.1  # below which a pose is held
LEAP_SPEED = 12.0  # which no person reaches


def up_axis(paths: Paths, positions: np.ndarray, name: str) -> tuple[str, list[str]]:
    """The up axis of `positions` [frames, joints, 3], and a note if it needs one.

    A body mostly stands along it. One that lies or stands on its hands is told by the floor at 0.
    """
    leg = leg_length(paths)
    feet = middle(paths, "ankle")
    rise = unit(middle(paths, "shoulder") - feet).mean(axis=0)
    along = {key: float(rise @ axis) for key, axis in AXES.items()}
    along["y"] += USUAL_UP
    standing = max(along, key=along.__getitem__)

    def has_floor(key: str, heights: tuple[float, float]) -> bool:
        low, median = np.quantile((positions @ AXES[key]).min(axis=1), [0.1, 0.5]) / leg
        return bool(heights[0] < low and median < heights[1])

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
    """The first frame after an opening T-pose, or 0. `times` [frames] are seconds.

    A T-pose is dropped only while it is held, or if the clip leaves it faster than it moves.
    """
    moves = np.linalg.norm(np.diff(stacked(paths), axis=0), axis=2).mean(axis=1)
    speed = moves / np.diff(times) / leg_length(paths)

    def is_ramp(step: int, start: int) -> bool:
        """Whether a step soon after `start` is faster than all of the motion that follows."""
        since = times[1:] - times[start]
        later = speed[(since > RAMP_SECONDS) & (since < 5 * RAMP_SECONDS)]
        return bool(len(later) and since[step] <= RAMP_SECONDS and speed[step] > 1.1 * later.max())

    first = int(_is_t_pose(paths).argmin())
    still = min(int(np.argmax(speed > STILL_SPEED)), first)
    if times[first] - times[still] > LEAVING_SECONDS or not (still or is_ramp(0, 0)):
        first = still  # the rest is a motion with spread arms
    repeats = int(np.argmax(speed > 1e-6))  # an added pose repeats exactly, whatever it looks like
    if speed[repeats] > LEAP_SPEED:
        first = max(first, repeats + 1)
    if not first or len(times) - first < 3:
        return 0
    ramp_start = first
    while is_ramp(first, ramp_start):
        first += 1
    return first


def _is_t_pose(paths: Paths) -> np.ndarray:
    """[frames]: whether both arms point sideways and both legs are upright."""
    left = direction(paths, "right_shoulder", "left_shoulder")
    posed = np.ones(len(left), bool)
    for side, outwards in zip(SIDES, (left, -left), strict=True):
        arm = direction(paths, f"{side}_shoulder", f"{side}_wrist")
        posed &= (arm * outwards).sum(axis=1) > STRAIGHT
        posed &= direction(paths, f"{side}_ankle", f"{side}_hip")[:, 2] > STRAIGHT
    return posed
