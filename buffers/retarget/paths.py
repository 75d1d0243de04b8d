"""The paths of a person's joints, and what is measured on them.

A role is a joint of one side, such as `left_knee`.
"""

from itertools import pairwise

import numpy as np
import torch

from magail.envs.body.rig import Rig
from magail.envs.body.roles import LEG, LIMBS, SIDES

from ..motion.skeleton import unit

Paths = dict[str, np.ndarray]  # by role, each [frames, 3]

# The three roles of each leg and arm, from the trunk outwards, and the two at each bone's ends.
LIMB_ROLES = [tuple(f"{side}_{joint}" for joint in limb) for side in SIDES for limb in LIMBS]
BONES = [bone for limb in LIMB_ROLES for bone in pairwise(limb)]


def body_paths(rig: Rig, qpos: np.ndarray) -> Paths:
    """The paths of a body's landmarks, for `qpos` [frames, nq]."""
    positions = rig.pose(torch.from_numpy(qpos)).locate(list(rig.landmarks.values())).numpy()
    return dict(zip(rig.landmarks, positions.swapaxes(0, 1), strict=True))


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


def rate(path: np.ndarray, fps: float) -> np.ndarray:
    """The speed [frames] of a point, or in rad/s of a direction."""
    return np.linalg.norm(np.gradient(path, axis=0), axis=1) * fps
