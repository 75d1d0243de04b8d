"""The paths of a person's joints, and what is measured on them."""

from itertools import pairwise

import numpy as np

from magail.envs.body.roles import LIMBS, SIDES

from ..motion.skeleton import unit

Paths = dict[str, np.ndarray]  # by role, each [frames, 3]


def middle(paths: Paths, joint: str) -> np.ndarray:
    return (paths[f"left_{joint}"] + paths[f"right_{joint}"]) / 2


def length(paths: Paths, start: str, end: str) -> float:
    return float(np.median(np.linalg.norm(paths[end] - paths[start], axis=-1)))


def leg_length(paths: Paths) -> float:
    bones = [(f"{s}_{a}", f"{s}_{b}") for s in SIDES for a, b in pairwise(LIMBS[0])]
    return sum(length(paths, *bone) for bone in bones) / 2


def direction(paths: Paths, start: str, end: str) -> np.ndarray:
    return unit(paths[end] - paths[start])


def trunk(paths: Paths) -> np.ndarray:
    return unit(middle(paths, "shoulder") - middle(paths, "hip"))


def across(paths: Paths) -> np.ndarray:
    """To the body's left. Some skeletons have both hips in one place."""
    return unit(
        np.sum([paths[f"left_{j}"] - paths[f"right_{j}"] for j in ("hip", "shoulder")], axis=0)
    )


def rate(path: np.ndarray, fps: float) -> np.ndarray:
    """The speed [frames] of a point, or in rad/s of a direction."""
    return np.linalg.norm(np.gradient(path, axis=0), axis=1) * fps
