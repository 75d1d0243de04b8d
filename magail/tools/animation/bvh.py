"""Writing BVH."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from .armature import Armature, Bone

ORDER = "ZXY"
SHORTEST_TIP = 0.03  # metres: a bone of no length cannot be seen or picked


def bvh_of(armature: Armature) -> bytes:
    columns = []
    for bone in armature.bones:
        with warnings.catch_warnings(action="ignore"):  # in gimbal lock, any split is right
            angles = np.degrees(np.unwrap(bone.turns.as_euler(ORDER), axis=0))
        columns += [bone.places, angles] if bone.slides else [angles]
    rows = np.hstack(columns)
    timing = ["MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / armature.fps:.9f}"]
    return "\n".join(["HIERARCHY", *_joint(armature, 0), *timing, *map(_row, rows), ""]).encode()


def _row(values: Iterable[float]) -> str:
    return " ".join(f"{value:z.6f}" for value in values)


def _joint(armature: Armature, index: int) -> Iterator[str]:
    bone = armature.bones[index]
    channels = [f"{axis}position" for axis in "XYZ" if bone.slides]
    channels += [f"{axis}rotation" for axis in ORDER]
    children = [i for i, other in enumerate(armature.bones) if other.parent == index]
    below = [line for child in children for line in _joint(armature, child)]
    below = below or ["End Site", "{", f"\tOFFSET {_row(_tip(armature, bone))}", "}"]
    inside = [f"OFFSET {_row(bone.rest)}", f"CHANNELS {len(channels)} {' '.join(channels)}", *below]
    yield f"{'JOINT' if index else 'ROOT'} {bone.name}"
    yield from ["{", *(f"\t{line}" for line in inside), "}"]


def _tip(armature: Armature, bone: Bone) -> np.ndarray:
    """As far beyond the link's centre of mass as that is from its origin."""
    tip = 2 * bone.axes @ armature.rig.model.body_ipos[bone.link]
    if np.linalg.norm(tip) >= SHORTEST_TIP:
        return tip
    onwards = bone.rest if bone.rest.any() else np.array([0.0, 1, 0])
    return SHORTEST_TIP * onwards / np.linalg.norm(onwards)
