"""Writing BVH."""

import warnings
from collections.abc import Iterable

import numpy as np

from .armature import Armature, Bone

ORDER = "ZXY"
SHORTEST_TIP = 0.03  # metres: a bone of no length cannot be seen or picked


def bvh_of(armature: Armature) -> bytes:
    """The content of a BVH file, in metres and degrees."""
    columns = []
    for bone in armature.bones:
        if bone.slides:
            columns.append(bone.positions)
        with warnings.catch_warnings(action="ignore"):  # in gimbal lock, any split is right
            angles = bone.rotations.as_euler(ORDER)
        columns.append(np.degrees(np.unwrap(angles, axis=0)))
    rows = np.hstack(columns)
    lines = [
        "HIERARCHY",
        *_joint(armature, 0, "ROOT"),
        "MOTION",
        f"Frames: {len(rows)}",
        f"Frame Time: {1 / armature.fps:.9f}",
        *map(_row, rows),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _row(values: Iterable[float]) -> str:
    return " ".join(f"{value:z.6f}" for value in values)


def _block(heading: str, lines: list[str]) -> list[str]:
    return [heading, "{", *(f"\t{line}" for line in lines), "}"]


def _joint(armature: Armature, index: int, keyword: str) -> list[str]:
    """The lines of a bone and of all that hang from it."""
    bone = armature.bones[index]
    channels = [f"{axis}rotation" for axis in ORDER]
    if bone.slides:
        channels = ["Xposition", "Yposition", "Zposition", *channels]
    lines = [f"OFFSET {_row(bone.offset)}", f"CHANNELS {len(channels)} {' '.join(channels)}"]
    children = armature.children(index)
    for child in children:
        lines += _joint(armature, child, "JOINT")
    if not children:
        lines += _block("End Site", [f"OFFSET {_row(_tip(armature, bone))}"])
    return _block(f"{keyword} {bone.name}", lines)


def _tip(armature: Armature, bone: Bone) -> np.ndarray:
    """As far beyond the link's centre of mass as that is from its origin."""
    tip = 2 * bone.axes @ armature.rig.model.body_ipos[bone.link]
    if np.linalg.norm(tip) >= SHORTEST_TIP:
        return tip
    onwards = bone.offset if bone.offset.any() else np.array([0.0, 1, 0])
    return SHORTEST_TIP * onwards / np.linalg.norm(onwards)
