"""Where a body's joints should be: the source's motion at the body's own proportions."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.ndimage import binary_opening, gaussian_filter1d, label, maximum_filter1d

from magail.envs.body.rig import Rig
from magail.envs.body.roles import ARM, SIDES

from ..motion.skeleton import unit
from . import robots
from .paths import (
    STANCE_SPEED,
    Paths,
    Stances,
    across,
    body_paths,
    direction,
    leg_length,
    length,
    middle,
    rate,
)

# These are in leg lengths, or leg lengths a second.
STANCE_HEIGHT = 0.07  # a foot stands while it is lower than this, and slower than STANCE_SPEED
HEEL_HEIGHT = 0.02  # a heel that can lift on its toes stands only below this
HAND_HEIGHT = 0.14  # likewise a hand
SLIDING_HEIGHT = 0.08  # a hand below this is on the floor at any speed
JOINT_HEIGHT = 0.035  # of any other joint that lies on the floor
PINNING_REACH = 0.1  # the farthest that a planted point is moved to keep it on its spot

FEET = ("ankle", "toe")
CLEARANCE = 0.02  # of a foot at full swing
FLOOR_QUANTILE = 0.15  # of a joint's heights, which is taken for its height on the floor
STANCE_SECONDS = 0.06  # the shortest stance
SINKING_SECONDS = 0.06  # over which a body's sinking onto its hands is smoothed
TIPTOE_SECONDS = 0.04  # likewise its rise on its toes


@dataclass(frozen=True)
class Targets:
    """What inverse kinematics is to reach."""

    paths: Paths  # in metres, with the floor at 0
    standing: Stances
    scale: float  # metres on the body for one unit of the source
    floor: float  # the source's, in its units
    guides: list[robots.Guide]


def rest_landmarks(rig: Rig) -> Paths:
    """The body's landmarks [1, 3] in its default pose, standing on the floor."""
    qpos = torch.tensor(rig.rest)[None]
    qpos[:, 2] -= rig.lowest(qpos)
    return body_paths(rig, qpos.numpy())


def targets_for(rig: Rig, source: Paths, fps: float) -> Targets:
    """The targets of a body for `source`, which has z up and any unit.

    Legs and travel scale as one, so a planted foot stays put. Arms keep their directions.
    """
    rest = rest_landmarks(rig)
    leg = leg_length(rest)
    scale = leg / leg_length(source)
    source = {role: path * scale for role, path in source.items()}
    is_robot = rig.stance is not None and rig.anatomy is not None and len(rig.anatomy.legs) == 2
    if is_robot:
        source = robots.on_level_floor(source, fps)

    ankle_height = middle(rest, "ankle")[0, 2]
    floor_by_feet = _floor_level(source, "ankle") - ankle_height
    # In a push-up or a handstand, the ankles never come down.
    other_heights = [path[:, 2] for role, path in source.items() if not role.endswith(FEET)]
    lowest_other = float(np.quantile(np.min(other_heights, axis=0), FLOOR_QUANTILE))
    floor_by_others = lowest_other - JOINT_HEIGHT * leg
    on_feet = floor_by_feet <= floor_by_others
    floor = min(floor_by_feet, floor_by_others)
    source = {role: path - (0, 0, floor) for role, path in source.items()}

    if on_feet and "left_toe" not in rest:
        rise = _rise_on_toes(source, ankle_height, fps)
        source = {role: _lowered(path, rise) for role, path in source.items()}

    chest = robots.chest_of(source, rest) if is_robot else _chest(source, rest)
    paths = _trunk_and_arms(source, rest, chest)
    standing: Stances = {}
    for side, outwards in zip(SIDES, (1, -1), strict=True):
        hip = paths[f"{side}_hip"]
        if is_robot:
            hip = hip + outwards * robots.widening(rig, source, rest) * across(source)
        paths |= _leg(side, hip, source, rest, on_feet, is_robot)
        standing |= _plant_foot(side, paths, source, rest, fps)
    if is_robot:
        feet = robots.set_feet(rig, paths, source, rest, standing, fps)
        robots.crouch(paths, rest)
    if "left_wrist" in paths:
        standing |= _plant_hands(paths, source, leg, fps)
    guides = []
    if is_robot:
        robots.set_knees(rig, paths, source, rest)
        guides = robots.guides_for(rig, paths, source, rest, feet)
    return Targets(paths, standing, scale, floor / scale, guides)


def _chest(source: Paths, rest: Paths) -> np.ndarray:
    """[frames, 3] between the shoulders, for a spine that bends as the source's does."""
    pelvis = middle(source, "hip")
    spine = middle(source, "shoulder") - pelvis
    # The longest that the source's spine gets is when it is straight, as the body's is at rest.
    straight_length = np.quantile(np.linalg.norm(spine, axis=1), 0.9)
    rest_length = np.linalg.norm(middle(rest, "shoulder") - middle(rest, "hip"))
    return pelvis + spine * rest_length / straight_length


def _trunk_and_arms(source: Paths, rest: Paths, chest: np.ndarray) -> Paths:
    """Without elbows and wrists, unless the source and the body both have arms."""
    has_arms = "left_wrist" in source and "left_wrist" in rest
    paths = {}
    for joint, centre in (("hip", middle(source, "hip")), ("shoulder", chest)):
        left = f"left_{joint}"
        right = f"right_{joint}"
        if not has_arms:
            sideways = across(source)
        elif length(source, left, right) > 1e-3:
            sideways = direction(source, right, left)
        else:  # some skeletons have both hips in one place
            sideways = direction(source, "right_shoulder", "left_shoulder")
        half = sideways * length(rest, left, right) / 2
        paths[left] = centre + half
        paths[right] = centre - half
    for side in SIDES if has_arms else ():
        for start, end in pairwise(f"{side}_{joint}" for joint in ARM):
            paths[end] = paths[start] + direction(source, start, end) * length(rest, start, end)
    return paths


def _leg(
    side: str, hip: np.ndarray, source: Paths, rest: Paths, on_feet: bool, is_robot: bool
) -> Paths:
    """The source's knee and ankle, moved along with the `hip`, and a toe if both have one."""
    knee, ankle, toe = (f"{side}_{joint}" for joint in ("knee", "ankle", "toe"))
    shift = hip - source[f"{side}_hip"]
    paths = {knee: source[knee] + shift, ankle: source[ankle] + shift}
    if toe in rest and toe in source:
        lift = rest[toe][0, 2] - _floor_level(source, "toe") if on_feet else 0.0
        source_foot = source[toe] + (0, 0, lift) - source[ankle]
        own = (rest[toe] - rest[ankle])[0]
        paths[toe] = paths[ankle] + _resized_foot(source_foot, own, is_robot)
    return paths


def _resized_foot(foot: np.ndarray, own: np.ndarray, is_robot: bool) -> np.ndarray:
    """The vector from ankle to toe [frames, 3], at the length of the body's `own` [3] at rest."""
    span = np.sqrt(max(np.median((foot**2).sum(axis=1)) - own[2] ** 2, 1e-6))
    stretch = np.linalg.norm(own[:2]) / span  # about the toe's height, so a flat foot stays flat
    stretches = np.full(3, stretch)
    if is_robot:  # a long foot rises no higher than the source's, and so tilts less
        stretches[2] = min(stretch, 1)
    return unit((foot - (0, 0, own[2])) * stretches + (0, 0, own[2])) * np.linalg.norm(own)


def _plant_foot(side: str, paths: Paths, source: Paths, rest: Paths, fps: float) -> Stances:
    """Pin a foot's points in `paths` while they stand."""
    leg = leg_length(rest)
    stance_heights = {f"{side}_ankle": STANCE_HEIGHT}
    if f"{side}_toe" in paths:
        stance_heights = {f"{side}_ankle": HEEL_HEIGHT, f"{side}_toe": STANCE_HEIGHT / 2}
    standing = {}
    for role, stance_height in stance_heights.items():
        rest_height = rest[role][0, 2]
        down = paths[role][:, 2] - rest_height < stance_height * leg
        speed = rate(source[role][:, :2], fps)
        standing[role] = _without_brief(down & (speed < STANCE_SPEED * leg), fps)
        # A foot that swings must clear the floor, or it would drag along it.
        clearance = CLEARANCE * (speed - STANCE_SPEED * leg).clip(0, leg / 2) * 2
        lowest = rest_height + clearance
        paths[role] = _plant(paths[role], standing[role], lowest, PINNING_REACH * leg)
    return standing


def _plant_hands(paths: Paths, source: Paths, leg: float, fps: float) -> Stances:
    """Pin the hands in `paths` while they stand. A body with shorter arms sinks onto them."""
    standing = {}
    reach = {}
    for side in SIDES:
        wrist = f"{side}_wrist"
        slow = rate(source[wrist], fps) < 2 * STANCE_SPEED * leg
        low = source[wrist][:, 2] < np.where(slow, HAND_HEIGHT, SLIDING_HEIGHT) * leg
        down = _without_brief(low, fps)
        if down.any():
            standing[wrist] = down
            slides = slow[down].mean() <= 0.5
            reach[wrist] = 0.0 if slides else PINNING_REACH * leg
    if not standing:
        return {}

    lowest = np.full(len(paths["left_wrist"]), JOINT_HEIGHT * leg)
    gaps = np.max([down * (paths[hand][:, 2] - lowest) for hand, down in standing.items()], axis=0)
    spread = max(round(SINKING_SECONDS * fps), 1)
    sink = gaussian_filter1d(maximum_filter1d(gaps.clip(min=0), 4 * spread), spread, mode="nearest")
    legs = [role for role in paths if role.endswith(("hip", "knee", *FEET))]
    room = np.min([paths[role][:, 2] for role in legs], axis=0) - HAND_HEIGHT * leg
    legs_sink = np.minimum(sink, room.clip(min=0))
    for role in paths:
        paths[role] = _lowered(paths[role], legs_sink if role in legs else sink)
    for wrist, down in standing.items():
        paths[wrist] = _plant(paths[wrist], down, lowest, reach[wrist])
    return standing


def _plant(path: np.ndarray, standing: np.ndarray, lowest: np.ndarray, reach: float) -> np.ndarray:
    """Pin each stance to one spot on the floor, and blend the correction through the swings.

    Args:
        path: [frames, 3], as is the result.
        standing: [frames], whether the point is planted.
        lowest: [frames], the least height that it may have.
        reach: The most metres by which it is moved along each axis.
    """
    if not standing.any():
        return path
    stances, count = label(standing)
    pinned = path.copy()
    for stance in range(1, count + 1):
        frames = stances == stance
        spot = path[frames].mean(axis=0)
        # A foot that creeps a long way does slide in the source, and pinning would tear the legs.
        pinned[frames] -= np.clip(path[frames] - spot, -reach, reach)
    pinned[standing, 2] = lowest[standing]

    frames = np.arange(len(path))
    corrections = (pinned - path)[standing]
    blended = [np.interp(frames, frames[standing], axis) for axis in corrections.T]
    moved = path + np.stack(blended, axis=1)
    moved[:, 2] = np.maximum(moved[:, 2], lowest)
    return path + gaussian_filter1d(moved - path, 0.7, axis=0, mode="nearest")


def _without_brief(standing: np.ndarray, fps: float) -> np.ndarray:
    return binary_opening(standing, np.ones(max(round(STANCE_SECONDS * fps), 1)))


def _lowered(path: np.ndarray, metres: np.ndarray) -> np.ndarray:
    return path - np.outer(metres, (0, 0, 1))


def _lower_height(source: Paths, joint: str) -> np.ndarray:
    """The height [frames] of a joint of whichever foot has it lower."""
    left, right = (source.get(f"{side}_{joint}", source[f"{side}_ankle"]) for side in SIDES)
    return np.minimum(left[:, 2], right[:, 2])


def _floor_level(source: Paths, joint: str) -> float:
    """The height of a joint of the foot when that is on the floor."""
    return float(np.quantile(_lower_height(source, joint), FLOOR_QUANTILE))


def _rise_on_toes(source: Paths, ankle_height: float, fps: float) -> np.ndarray:
    """How far the source rises on its toes. A body without ankles would float by as much."""
    toes = (_lower_height(source, "toe") - _floor_level(source, "toe")).clip(min=0)
    rise = (_lower_height(source, "ankle") - ankle_height - toes).clip(min=0)
    return gaussian_filter1d(rise, TIPTOE_SECONDS * fps, mode="nearest")
