"""The paths of a person's joints, and what is measured on them.

A role is a joint of one side, such as `left_knee`.
"""

from itertools import pairwise

import numpy as np
import torch

from magail.envs.body.rig import Rig
from magail.envs.body.roles import ARM, LEG, LIMBS, SIDES

from ..motion.skeleton import unit

STANCE_SPEED = 0.45  # leg lengths a second: a foot that stands is slower
HIPS_WEIGHT = 0.3  # against the sine of a knee's angle

Paths = dict[str, np.ndarray]  # by role, each [frames, 3]
Stances = dict[str, np.ndarray]  # by role, the frames in which a foot's or hand's point is planted

# The three roles of each leg and arm, from the trunk outwards.
LIMB_ROLES = [tuple(f"{side}_{joint}" for joint in limb) for side in SIDES for limb in LIMBS]


def body_paths(rig: Rig, qpos: np.ndarray) -> Paths:
    """The paths of a body's landmarks, for `qpos` [frames, nq]."""
    positions = rig.pose(torch.from_numpy(qpos)).locate(list(rig.landmarks.values())).numpy()
    return dict(zip(rig.landmarks, positions.swapaxes(0, 1), strict=True))


def plumb_paths(rig: Rig, qpos: np.ndarray) -> Paths:
    """`body_paths`, with a robot's arms moved to where its shoulders stand above its hips.

    Then the line between those tells how its torso leans, as a person's does.
    """
    paths = body_paths(rig, qpos)
    if rig.stance is None or rig.anatomy is None or not rig.anatomy.arms:
        return paths
    rest = body_paths(rig, rig.stance[None])
    ahead = (middle(rest, "shoulder") - middle(rest, "hip"))[0, 0]
    shift = ahead * fixed_direction(rig, qpos, rig.anatomy.torso, 0)
    return {role: path - shift if role.endswith(ARM) else path for role, path in paths.items()}


def fixed_direction(rig: Rig, qpos: np.ndarray, link: int, axis: int) -> np.ndarray:
    """The direction [frames, 3] of a link that is along the world's `axis` when the body rests."""
    rotations = rig.pose(torch.from_numpy(np.vstack([rig.rest, qpos]))).rotation[link].numpy()
    return rotations[1:] @ rotations[0, axis]


def limbs_in(*paths: Paths) -> list[tuple[str, ...]]:
    """Those of `LIMB_ROLES` that all of the `paths` have, as a body may lack arms."""
    return [limb for limb in LIMB_ROLES if all(limb[-1] in one for one in paths)]


def bones_in(paths: Paths) -> list[tuple[str, str]]:
    """The roles at both ends of each bone of the limbs."""
    return [bone for limb in limbs_in(paths) for bone in pairwise(limb)]


def stacked(paths: Paths) -> np.ndarray:
    """All paths as one array [frames, roles, 3]."""
    return np.stack(list(paths.values()), axis=1)


def middle(paths: Paths, joint: str) -> np.ndarray:
    """The point [frames, 3] half way between a left and a right joint, such as the hips."""
    return (paths[f"left_{joint}"] + paths[f"right_{joint}"]) / 2


def length(paths: Paths, start: str, end: str) -> float:
    """The median distance between two roles."""
    return float(np.median(np.linalg.norm(paths[end] - paths[start], axis=-1)))


def leg_length(paths: Paths) -> float:
    """Thigh plus shin, as the mean of both legs."""
    lengths = [
        length(paths, f"{side}_{upper}", f"{side}_{lower}")
        for side in SIDES
        for upper, lower in pairwise(LEG)
    ]
    return sum(lengths) / 2


def direction(paths: Paths, start: str, end: str) -> np.ndarray:
    """The unit vector [frames, 3] from one role to another."""
    return unit(paths[end] - paths[start])


def trunk(paths: Paths) -> np.ndarray:
    """The unit vector [frames, 3] from the hips to the shoulders."""
    return unit(middle(paths, "shoulder") - middle(paths, "hip"))


def leftwards(paths: Paths) -> np.ndarray:
    """A vector [frames, 3] to the body's left. Some skeletons have both hips in one place."""
    hips = paths["left_hip"] - paths["right_hip"]
    shoulders = paths["left_shoulder"] - paths["right_shoulder"]
    return hips + shoulders


def across(paths: Paths) -> np.ndarray:
    """`leftwards`, as a unit vector."""
    return unit(leftwards(paths))


def leg_normal(paths: Paths, side: str) -> np.ndarray:
    """A vector [frames, 3] to the left of a leg, as long as the sine of its knee's angle."""
    hip, knee, ankle = (f"{side}_{joint}" for joint in LEG)
    return np.cross(direction(paths, hip, knee), direction(paths, knee, ankle))


def knee_axis(paths: Paths, side: str) -> np.ndarray:
    """`leg_normal` as a unit vector. That of a straight leg goes by the hips."""
    return unit(leg_normal(paths, side) + HIPS_WEIGHT * across(paths))


def rate(path: np.ndarray, fps: float) -> np.ndarray:
    """The speed [frames] of a point, or in rad/s of a direction."""
    return np.linalg.norm(np.gradient(path, axis=0), axis=1) * fps
