"""What a robot's targets need beyond a character's, which is built like a person.

A robot's trunk is rigid and its joints are few. Its feet are flat and often large for its legs, and
its knees must not lock.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from magail.envs.body.kinematics import Point
from magail.envs.body.rig import Rig
from magail.envs.body.roles import LEG, SIDES

from ..motion.skeleton import unit
from .paths import (
    STANCE_SPEED,
    Paths,
    Stances,
    across,
    knee_axis,
    leg_length,
    length,
    middle,
    rate,
    trunk,
)

LEAST_BEND = 0.3  # radians of a knee, in all but the few frames in which its leg is longest
LONGEST_QUANTILE = 0.95
# These are in leg lengths.
MOST_CROUCH = 0.1  # by which the trunk is lowered for that
FOOT_GAP = 0.06  # that is kept between the feet as they pass each other
MOST_WIDENING = 0.15
UNEVEN_FLOOR = 0.1  # a slow foot that is higher than this above its lowest is not on the floor
CLEARANCE = 0.05  # of a sole in full swing
SWING_SPEED = 1.5  # a second, above that of a stance, from which it is in full swing
LEVEL_HEIGHT = 0.15  # a sole is level from side to side while it is lower than about this
SOLE_LEVER = 0.2  # from the ankle to the point that keeps it so
PELVIS_LEVER = 0.5  # from the hips to the point that keeps the pelvis under the trunk

SOLE_COST = 0.7
PELVIS_COST = 1.0
NARROWEST_QUANTILE = 0.1
FLAT_TILT = 0.4  # radians, within which a foot counts as flat
MOST_TOE_UP = 0.4  # of a foot on the floor: some captures have one that stands on its heel
IGNORED_TURN = 0.4  # of a foot that is not flat, from where its knee points
FLOOR_SECONDS = 0.3  # over which the height of the floor is smoothed
RISING_SECONDS = 0.03  # over which a foot's rise is smoothed


@dataclass(frozen=True)
class Guide:
    """A point besides the landmarks, which settles how its link is turned."""

    point: Point
    path: np.ndarray  # [frames, 3]
    cost: float


def frames_of(first: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Rotations [frames, 3, 3] whose columns are along `first`, towards `left`, and across both."""
    first = unit(first)
    third = unit(np.cross(first, left))
    return np.stack([first, np.cross(third, first), third], axis=-1)


def chest_of(source: Paths, rest: Paths) -> np.ndarray:
    """[frames, 3] between the shoulders, for a rigid trunk that leans as the source's does."""
    upright = frames_of(np.array([[0.0, 0.0, 1.0]]), np.array([[0.0, 1.0, 0.0]]))[0]
    spine = (middle(rest, "shoulder") - middle(rest, "hip"))[0] @ upright
    return middle(source, "hip") + frames_of(trunk(source), across(source)) @ spine


def widening(rig: Rig, source: Paths, rest: Paths) -> float:
    """The metres by which each foot moves outwards, so that the two pass clear of each other."""
    leg = leg_length(rest)
    wider_hips = length(rest, "right_hip", "left_hip") - length(source, "right_hip", "left_hip")
    gaps = ((source["left_ankle"] - source["right_ankle"]) * across(source)).sum(axis=1)
    inner_width = -_sole(rig, "left", rest)[:, 1].min() if "left_toe" in rest else FOOT_GAP * leg
    lacking = 2 * inner_width + FOOT_GAP * leg - wider_hips - np.quantile(gaps, NARROWEST_QUANTILE)
    return float(np.clip(lacking / 2, 0, MOST_WIDENING * leg))


def on_level_floor(source: Paths, fps: float) -> Paths:
    """The source, without the rise and fall of a capture's floor. A robot cannot hover over it."""
    leg = leg_length(source)
    heights = [np.full(len(source["left_hip"]), np.inf)]
    for role in [role for role in source if role.endswith(("ankle", "toe"))]:
        path = source[role]
        is_slow = rate(path, fps) < STANCE_SPEED * leg
        if is_slow.any():
            above = path[:, 2] - np.quantile(path[is_slow, 2], NARROWEST_QUANTILE)
            is_low = path[:, 2] < path[:, 2].min() + UNEVEN_FLOOR * leg
            heights.append(np.where(is_slow & is_low, above, np.inf))
    lowest = np.min(heights, axis=0)
    standing = np.flatnonzero(np.isfinite(lowest))
    if not len(standing):
        return source
    floor = np.interp(np.arange(len(lowest)), standing, lowest[standing])
    floor = gaussian_filter1d(floor, FLOOR_SECONDS * fps, mode="nearest")
    return {role: path - np.outer(floor, (0, 0, 1)) for role, path in source.items()}


def set_feet(
    rig: Rig, paths: Paths, source: Paths, rest: Paths, standing: Stances, fps: float
) -> dict[str, np.ndarray]:
    """Make each foot in `paths` rigid: on the floor while it stands, and clear of it as it swings.

    Returns each side's rotations [frames, 3, 3] from the pose at rest, if it has a foot that turns.
    """
    leg = leg_length(rest)
    speeds = {}
    for side in SIDES:
        ends = [role for role in (f"{side}_ankle", f"{side}_toe") if role in source]
        speeds[side] = np.min([rate(source[role], fps) for role in ends], axis=0)
    # Where both feet of the source slide, the slower must still bear the robot.
    slowest = np.minimum(*speeds.values()).clip(min=STANCE_SPEED * leg)
    feet = {}
    for side in SIDES:
        ankle = f"{side}_ankle"
        toe = f"{side}_toe"
        if toe not in rest:
            continue
        if toe not in paths:  # of a source without feet
            paths[toe] = paths[ankle] + _level_foot(source, side, (rest[toe] - rest[ankle])[0])
        own = (rest[toe] - rest[ankle])[0]
        height = (paths[ankle][:, 2] - rest[ankle][0, 2]) / leg
        turns = _foot_turns(paths[toe] - paths[ankle], own, height, source, side)
        heel_up = (own[2] - (turns @ own)[:, 2:]) / np.linalg.norm(own)
        about_toe = (2 * heel_up / FLAT_TILT).clip(0, 1)
        paths[ankle] = paths[ankle] + about_toe * (paths[toe] - turns @ own - paths[ankle])

        soles = paths[ankle][:, 2] + (turns[:, 2] @ _sole(rig, side, rest).T).min(axis=1)
        least = CLEARANCE * leg * ((speeds[side] - slowest) / (SWING_SPEED * leg)).clip(0, 1)
        is_planted = standing[ankle] | standing.get(toe, False)
        is_planted |= (speeds[side] < STANCE_SPEED * leg) & (soles < CLEARANCE * leg)
        wanted = np.where(is_planted, 0, np.maximum(soles, least))
        rise = gaussian_filter1d(wanted - soles, RISING_SECONDS * fps, mode="nearest")
        paths[ankle] = paths[ankle] + np.outer(np.maximum(rise, -soles), (0, 0, 1))
        paths[toe] = paths[ankle] + turns @ own
        feet[side] = turns
    return feet


def _level_foot(source: Paths, side: str, own: np.ndarray) -> np.ndarray:
    """From the ankle to the toe [frames, 3], of a foot that points where its knee does."""
    forward = unit(np.cross(knee_axis(source, side), (0, 0, 1)))
    return own[0] * forward + (0, 0, own[2])


def _foot_turns(
    foot: np.ndarray, own: np.ndarray, height: np.ndarray, source: Paths, side: str
) -> np.ndarray:
    """A foot's rotations [frames, 3, 3] from its pose at rest.

    Near the floor it is level from side to side. A person's ankle also turns the foot aside, which
    a robot can only do with its whole leg. So a small turn counts only while the foot is flat.

    Args:
        foot: [frames, 3], from the ankle to the toe. At rest that is `own` [3].
        height: [frames], by which the ankle is raised, in leg lengths.
    """
    is_low = np.exp(-((height / LEVEL_HEIGHT) ** 2))
    left = knee_axis(source, side)
    left[:, 2] *= 1 - is_low * np.exp(-2 * left[:, 2] ** 2)
    left = unit(left)
    foot = unit(foot)
    toe_up = (np.arcsin(foot[:, 2]) - np.arcsin(unit(own)[2]))[:, None]
    is_flat = is_low[:, None] * np.exp(-((toe_up.clip(max=0) / FLAT_TILT) ** 2))

    across_knee = (foot * left).sum(axis=1, keepdims=True)
    aside = np.arcsin(across_knee.clip(-1, 1))
    aside -= (1 - is_flat) * aside.clip(-IGNORED_TURN, IGNORED_TURN)
    ahead = unit(foot - across_knee * left)
    foot = np.cos(aside) * ahead + np.sin(aside) * left
    left = np.cos(aside) * left - np.sin(aside) * ahead
    of_foot = unit(np.cross((0, 0, 1), foot))
    too_steep = is_low[:, None] * (toe_up - MOST_TOE_UP).clip(min=0)
    foot = Rotation.from_rotvec(of_foot * too_steep).apply(foot)
    at_rest = frames_of(own[None], np.array([[0.0, 1.0, 0.0]]))[0]
    return frames_of(foot, is_flat * of_foot + (1 - is_flat) * left) @ at_rest.T


def crouch(paths: Paths, rest: Paths) -> None:
    """Lower the trunk and the arms in `paths` until the knees stay bent."""
    leg = leg_length(rest)
    longest = leg * np.cos(LEAST_BEND / 2)
    excess = []
    for side in SIDES:
        span = paths[f"{side}_hip"] - paths[f"{side}_ankle"]
        room = np.sqrt((longest**2 - (span[:, :2] ** 2).sum(axis=1)).clip(min=0))
        excess.append(np.where(span[:, 2] > leg / 2, span[:, 2] - room, 0))
    depth = np.clip(np.quantile(np.max(excess, axis=0), LONGEST_QUANTILE), 0, MOST_CROUCH * leg)
    for role in paths:
        if not role.endswith(("ankle", "toe")):
            paths[role] = paths[role] - (0, 0, depth)


def set_knees(rig: Rig, paths: Paths, source: Paths, rest: Paths) -> None:
    """Put each knee in `paths` where the robot's own thigh and shin meet, on its own side."""
    assert rig.anatomy is not None
    for side, limb in zip(SIDES, rig.anatomy.legs, strict=True):
        hip, knee, ankle = (f"{side}_{role}" for role in LEG)
        thigh = length(rest, hip, knee)
        shin = length(rest, knee, ankle)
        span = paths[ankle] - paths[hip]
        distance = np.linalg.norm(span, axis=1, keepdims=True).clip(1e-6, thigh + shin)
        along = (distance**2 + thigh**2 - shin**2) / (2 * distance)
        outwards = np.sqrt((thigh**2 - along**2).clip(min=0))
        if not rig.anatomy.bends_forwards(limb):
            outwards = -outwards
        forward = unit(np.cross(span, knee_axis(source, side)))
        paths[knee] = paths[hip] + along * unit(span) + outwards * forward


def guides_for(
    rig: Rig, paths: Paths, source: Paths, rest: Paths, feet: dict[str, np.ndarray]
) -> list[Guide]:
    """For the pelvis, and for each of the `feet` whose ankle can tilt it sideways.

    Hips alone leave the pelvis free to tilt, and a waist would hide that from the shoulders.
    """
    assert rig.anatomy is not None
    leg = leg_length(rest)
    lever = PELVIS_LEVER * leg
    point = _fixed_in(rig, rig.anatomy.pelvis, middle(rest, "hip")[0] + (0, 0, lever))
    guides = [Guide(point, middle(paths, "hip") + lever * trunk(source), PELVIS_COST)]
    aside = np.array([0, SOLE_LEVER * leg, 0])
    for side, limb in zip(SIDES, rig.anatomy.legs, strict=True):
        last_in_ankle = max(set(limb.joints) - set(limb.toes))
        if side in feet and limb.ankle != last_in_ankle:
            ankle = f"{side}_ankle"
            point = _fixed_in(rig, rig.landmarks[f"{side}_toe"].body, rest[ankle][0] + aside)
            guides.append(Guide(point, paths[ankle] + feet[side] @ aside, SOLE_COST))
    return guides


def _sole(rig: Rig, side: str, rest: Paths) -> np.ndarray:
    """The lowest points [points, 3] of a foot's spheres at rest, about its ankle."""
    points, radii = rig.surface(rig.below(rig.landmarks[f"{side}_ankle"].body))
    centres = rig.pose(torch.tensor(rig.rest)).locate(points).numpy()
    return centres - np.outer(radii, (0, 0, 1)) - rest[f"{side}_ankle"]


def _fixed_in(rig: Rig, link: int, position: np.ndarray) -> Point:
    """The point of a link that is at `position` [3] when the robot stands."""
    return rig.pose(torch.tensor(rig.rest)).point(link, position)
