"""What is measured alike on a body and on a skeleton, from the paths of their limbs' joints."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from magail.buffers.motion.skeleton import unit
from magail.envs.body.roles import SIDES

from .posture import axes_along

Paths = dict[str, np.ndarray]  # by role, such as `left_knee`, each [frames, 3] with z up

# Sines of a limb's bend.
CROOKED = 0.25  # a straight limb may have this much in any direction, as a rig's elbow often does
USUAL_BEND = 0.005  # what the usual way of bending counts for, against the mean of any more


class Limb(NamedTuple):
    """The roles of a leg's or an arm's three joints, from the trunk outwards."""

    top: str
    middle: str
    end: str
    points_ahead: bool  # whether the middle joint does so when it is bent, as a knee does


LEGS = [Limb(f"{side}_hip", f"{side}_knee", f"{side}_ankle", True) for side in SIDES]
ARMS = [Limb(f"{side}_shoulder", f"{side}_elbow", f"{side}_wrist", False) for side in SIDES]


def bones_in(paths: Paths, limb: Limb) -> tuple[np.ndarray, np.ndarray]:
    """The vectors [frames, 3] along a limb's upper and lower bone."""
    return paths[limb.middle] - paths[limb.top], paths[limb.end] - paths[limb.middle]


def limb_length(paths: Paths, limb: Limb) -> float:
    """The length of both bones in the first frame."""
    return float(sum(np.linalg.norm(bone[0]) for bone in bones_in(paths, limb)))


def leg_length(paths: Paths) -> float:
    """The mean of both legs' `limb_length`."""
    return sum(limb_length(paths, leg) for leg in LEGS) / 2


def between(paths: Paths, joint: str) -> np.ndarray:
    """The point [frames, 3] half way between a left and a right joint, such as the hips."""
    return (paths[f"left_{joint}"] + paths[f"right_{joint}"]) / 2


def trunk_line(paths: Paths) -> np.ndarray:
    """The vector [frames, 3] from the hips to the shoulders."""
    return between(paths, "shoulder") - between(paths, "hip")


def trunk_axes(paths: Paths, joint: str) -> Rotation:
    """The rotations [frames] that take y across the hips or shoulders, and z along the trunk."""
    left = paths[f"left_{joint}"] - paths[f"right_{joint}"]
    if joint == "hip" and np.linalg.norm(left[0]) < 1e-3 * leg_length(paths):
        return trunk_axes(paths, "shoulder")  # some skeletons have both hips in one place
    return axes_along(left, trunk_line(paths)) * Rotation.from_matrix(np.eye(3)[[1, 2, 0]])


def hinge_axis(paths: Paths, limb: Limb, upper: Rotation, standing: np.ndarray) -> np.ndarray:
    """The axis [3] about which a knee or an elbow bends, in the frame of the bone above it.

    A limb that stays straight does not show it, and is taken to bend as a standing person's does.

    Args:
        upper: That bone's rotation [frames] in the world.
        standing: The indices of frames in which the figure stands.
    """
    first, second = map(unit, bones_in(paths, limb))
    bend = np.cross(first, second)
    weights = (np.linalg.norm(bend, axis=1, keepdims=True) - CROOKED).clip(min=0)
    shown = upper.inv().apply(unit(bend) * weights)
    folds_towards = trunk_axes(paths, "hip").apply([-1 if limb.points_ahead else 1, 0, 0])
    usual = upper.inv().apply(np.cross(first, folds_towards))
    return unit(shown.mean(axis=0) + USUAL_BEND * usual[standing].mean(axis=0))
