"""Where a body's joints should be: the source's motion at the body's own proportions."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import binary_opening, gaussian_filter1d, label, maximum_filter1d

from magail.envs.body.rig import Rig
from magail.envs.body.roles import SIDES

from ..motion.skeleton import unit
from .paths import Paths, leg_length, length, middle, rate

# In leg lengths: a foot stands while it is lower and slower than these.
STANCE_HEIGHT, STANCE_SPEED = 0.07, 0.45
HEEL_HEIGHT = 0.02  # a heel that can lift on its toes stands only below this
HAND_HEIGHT = 0.14  # likewise a hand
SLIDING_HEIGHT = 0.08  # a hand below this is on the floor at any speed
JOINT_HEIGHT = 0.035  # of any other joint that lies on the floor
FEET = ("ankle", "toe")
CLEARANCE = 0.02  # of a foot at full swing
STANCE_SECONDS = 0.06  # the shortest stance
SINKING_SECONDS = 0.06  # over which a body's sinking onto its hands is smoothed


@dataclass(frozen=True)
class Targets:
    paths: Paths  # in metres, with the floor at 0
    standing: dict[str, np.ndarray]  # the frames in which each point of a foot or hand is planted
    scale: float  # metres on the body for one unit of the source
    floor: float  # the source's, in its units


def rest_landmarks(rig: Rig) -> Paths:
    """The body's landmarks [1, 3] in its default pose, standing on the floor."""
    qpos = torch.tensor(rig.upright)[None]
    qpos[:, 2] -= rig.lowest(qpos)
    places = rig.pose(qpos).locate(list(rig.landmarks.values())).numpy()
    return dict(zip(rig.landmarks, places.swapaxes(0, 1), strict=True))


def targets_for(rig: Rig, source: Paths, fps: float) -> Targets:
    """Legs and travel scale as one, so a planted foot stays put. Arms keep their directions."""
    rest = rest_landmarks(rig)
    leg = leg_length(rest)
    scale = leg / leg_length(source)
    source = {role: path * scale for role, path in source.items()}
    level = _level(source, "ankle")
    floor = level - middle(rest, "ankle")[0, 2]
    # In a push-up or a handstand, the ankles never come down.
    others = np.min(
        [path[:, 2] for role, path in source.items() if not role.endswith(FEET)], axis=0
    )
    by_others = float(np.quantile(others, 0.15)) - JOINT_HEIGHT * leg
    floor, on_feet = min(floor, by_others), floor <= by_others
    source = {role: path - (0, 0, floor) for role, path in source.items()}

    if on_feet and "left_toe" not in rest:
        sink = _on_tiptoe(source, middle(rest, "ankle")[0, 2], fps)
        source = {role: path - np.outer(sink, (0, 0, 1)) for role, path in source.items()}

    paths = _trunk_and_arms(source, rest)
    standing: dict[str, np.ndarray] = {}
    shortest = np.ones(max(round(STANCE_SECONDS * fps), 1))
    for side in SIDES:
        hip, knee, ankle, toe = (f"{side}_{joint}" for joint in ("hip", "knee", "ankle", "toe"))
        wider = paths[hip] - source[hip]
        paths[knee], paths[ankle] = source[knee] + wider, source[ankle] + wider
        heights = {ankle: STANCE_HEIGHT}
        if toe in rest and toe in source:
            lifted = source[toe] + (0, 0, on_feet * (rest[toe][0, 2] - _level(source, "toe")))
            paths[toe] = paths[ankle] + _foot(lifted - source[ankle], source, rest, side)
            heights = {ankle: HEEL_HEIGHT, toe: STANCE_HEIGHT / 2}
        for point, height in heights.items():
            down = paths[point][:, 2] - rest[point][0, 2] < height * leg
            speed = np.linalg.norm(np.gradient(source[point][:, :2], axis=0), axis=1) * fps
            standing[point] = binary_opening(down & (speed < STANCE_SPEED * leg), shortest)
            # A foot that swings must clear the floor, or it would drag along it.
            clear = CLEARANCE * (speed - STANCE_SPEED * leg).clip(0, leg / 2) * 2
            lowest = rest[point][0, 2] + clear
            paths[point] = _plant(paths[point], standing[point], lowest, 0.1 * leg)
    standing |= _plant_hands(paths, source, leg, fps)
    return Targets(paths, standing, scale, floor / scale)


def _plant_hands(paths: Paths, source: Paths, leg: float, fps: float) -> dict[str, np.ndarray]:
    """Moves `paths`. Where the arms are shorter than the source's, the body sinks onto them."""
    standing, reach, lowest = {}, {}, np.full(len(paths["left_wrist"]), JOINT_HEIGHT * leg)
    for wrist in (f"{side}_wrist" for side in SIDES):
        slow = rate(source[wrist], fps) < 2 * STANCE_SPEED * leg
        down = source[wrist][:, 2] < np.where(slow, HAND_HEIGHT, SLIDING_HEIGHT) * leg
        if (down := binary_opening(down, np.ones(max(round(STANCE_SECONDS * fps), 1)))).any():
            standing[wrist], reach[wrist] = down, 0.1 * leg * (slow[down].mean() > 0.5)
    if not standing:
        return {}
    gaps = np.max([down * (paths[hand][:, 2] - lowest) for hand, down in standing.items()], axis=0)
    spread = max(round(SINKING_SECONDS * fps), 1)
    sink = gaussian_filter1d(maximum_filter1d(gaps.clip(min=0), 4 * spread), spread, mode="nearest")
    legs = [role for role in paths if role.endswith(("hip", "knee", *FEET))]
    room = np.min([paths[role][:, 2] for role in legs], axis=0) - HAND_HEIGHT * leg
    for role in paths:
        drop = np.minimum(sink, room.clip(min=0)) if role in legs else sink
        paths[role] = paths[role] - np.outer(drop, (0, 0, 1))
    for wrist, down in standing.items():
        paths[wrist] = _plant(paths[wrist], down, lowest, reach[wrist])
    return standing


def _lower(source: Paths, joint: str) -> np.ndarray:
    """The height of a joint of whichever foot has it lower."""
    left, right = (source.get(f"{side}_{joint}", source[f"{side}_ankle"]) for side in SIDES)
    return np.minimum(left[:, 2], right[:, 2])


def _level(source: Paths, joint: str) -> float:
    """The height of a joint of the foot when that is on the floor."""
    return float(np.quantile(_lower(source, joint), 0.15))


def _on_tiptoe(source: Paths, ankle_height: float, fps: float) -> np.ndarray:
    """How far the source rises on its toes. A body without ankles would float by as much."""
    toes = (_lower(source, "toe") - _level(source, "toe")).clip(min=0)
    rise = (_lower(source, "ankle") - ankle_height - toes).clip(min=0)
    return gaussian_filter1d(rise, 0.04 * fps, mode="nearest")


def _foot(reach: np.ndarray, source: Paths, rest: Paths, side: str) -> np.ndarray:
    """From ankle to toe, at the length of the body's foot."""
    own = (rest[f"{side}_toe"] - rest[f"{side}_ankle"])[0]
    span = np.sqrt(max(np.median((reach**2).sum(axis=1)) - own[2] ** 2, 1e-6))
    level = np.linalg.norm(own[:2]) / span  # so that a flat foot stays flat
    return unit((reach - (0, 0, own[2])) * level + (0, 0, own[2])) * np.linalg.norm(own)


def _trunk_and_arms(source: Paths, rest: Paths) -> Paths:
    pelvis = middle(source, "hip")
    spine = middle(source, "shoulder") - pelvis
    # The longest that the source's spine gets is when it is straight, as the body's is at rest.
    straight = np.quantile(np.linalg.norm(spine, axis=1), 0.9)
    trunk = np.linalg.norm(middle(rest, "shoulder") - middle(rest, "hip"))
    chest = pelvis + spine * trunk / straight
    paths = {}
    across = unit(source["left_shoulder"] - source["right_shoulder"])
    for joint, centre in (("hip", pelvis), ("shoulder", chest)):
        left, right = (f"{side}_{joint}" for side in SIDES)
        # Some skeletons have both hips in one place.
        apart = length(source, left, right) > 1e-3
        sideways = unit(source[left] - source[right]) if apart else across
        half = sideways * length(rest, left, right) / 2
        paths[left], paths[right] = centre + half, centre - half
    for side in SIDES:
        for above, below in (("shoulder", "elbow"), ("elbow", "wrist")):
            start, end = f"{side}_{above}", f"{side}_{below}"
            paths[end] = paths[start] + unit(source[end] - source[start]) * length(rest, start, end)
    return paths


def _plant(path: np.ndarray, standing: np.ndarray, height: np.ndarray, reach: float) -> np.ndarray:
    """Pin each stance to one spot on the floor, and blend the correction through the swings.

    `height` is the least that the point may have in each frame.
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
    pinned[standing, 2] = height[standing]
    frames = np.arange(len(path))
    known = (pinned - path)[standing]
    moved = path + np.stack([np.interp(frames, frames[standing], axis) for axis in known.T], axis=1)
    moved[:, 2] = np.maximum(moved[:, 2], height)
    return path + gaussian_filter1d(moved - path, 0.7, axis=0, mode="nearest")
