"""The clips of DeepMimic, MimicKit and CompositeMotion, which all move one 15-link character."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError, suggest

from ..motion import skeleton
from ..motion.skeleton import (
    Motion,
    check_finite,
    check_size,
    is_loop,
    unit_quaternions,
)
from .mapping import JointMapping
from .rates import Clock, clock_of

# Each joint's parent and its offset in metres, with x forward, z up and the arms hanging.
SKELETON: dict[str, tuple[str, tuple[float, float, float]]] = {
    "root": ("", (0, 0, 0)),
    "chest": ("root", (0, 0, 0.236)),
    "neck": ("chest", (0, 0, 0.224)),
    "head": ("neck", (0, 0, 0.175)),
}
for _side, _y in (("right", -1), ("left", 1)):
    SKELETON |= {
        f"{_side}_shoulder": ("chest", (-0.024, 0.183 * _y, 0.244)),
        f"{_side}_elbow": (f"{_side}_shoulder", (0, 0, -0.275)),
        f"{_side}_wrist": (f"{_side}_elbow", (0, 0, -0.259)),
        f"{_side}_hip": ("root", (0, 0.085 * _y, 0)),
        f"{_side}_knee": (f"{_side}_hip", (0, 0, -0.422)),
        f"{_side}_ankle": (f"{_side}_knee", (0, 0, -0.41)),
        f"{_side}_toe": (f"{_side}_ankle", (0.1, 0, -0.05)),
    }
ARM, LEG = ("shoulder", "elbow"), ("hip", "knee", "ankle")
SIDES, TRUNK = ("right", "left"), ["root", "chest", "neck"]
DEEPMIMIC_ORDER = TRUNK + [f"{s}_{j}" for s in SIDES for j in LEG + ARM]
MIMICKIT_ORDER = TRUNK + [f"{s}_{j}" for limb in (ARM, LEG) for s in SIDES for j in limb]
LINKS = {"upper_arm": "shoulder", "lower_arm": "elbow", "hand": "wrist"}
LINKS |= {"thigh": "hip", "shin": "knee", "foot": "ankle"}
COMPOSITE_JOINTS = {"pelvis": "root", "torso": "chest", "head": "neck"}
COMPOSITE_JOINTS |= {f"{s}_{link}": f"{s}_{joint}" for s in SIDES for link, joint in LINKS.items()}
MIMICKIT_WIDTH = 34  # values in a frame
Y_UP_TO_Z_UP = Rotation.from_euler("x", 90, degrees=True)


def _motion(
    name: str,
    format: str,
    root: np.ndarray,
    turns: Mapping[str, Rotation],
    clock: Clock,
    loop: bool,
    arms_out: bool = False,
) -> Motion:
    joints = tuple(SKELETON)
    parents = tuple(joints.index(parent) if parent else -1 for parent, _ in SKELETON.values())
    offsets = {joint: np.array(offset, float) for joint, (_, offset) in SKELETON.items()}
    offsets["root"] = root
    for joint in joints:
        if arms_out and joint.endswith(("elbow", "wrist")):
            offsets[joint] = offsets[joint][[0, 2, 1]] * (1 if joint.startswith("right") else -1)
    own = list(map(turns.get, joints))
    positions = skeleton.world_positions(parents, list(offsets.values()), own, len(root))
    times = clock.times(len(root))
    return Motion(name, format, joints, parents, positions, times, "z", loop, clock.notes_on(name))


def _columns(
    frames: Any, widths: Mapping[str, int], name: str, format: str
) -> dict[str, np.ndarray]:
    """Split rows of numbers into named groups of columns."""
    check_size(name, len(frames), len(SKELETON))
    labels = [label for label, width in widths.items() for _ in range(width)]
    for index, frame in enumerate(frames):
        if len(frame) != len(labels):
            raise InputError(
                f"{name} has {len(frame)} values in frame {index}, but a {format} clip of the "
                f"humanoid has {len(labels)}. It is damaged, or for another skeleton."
            )
    values = np.array(frames, float).reshape(len(frames), len(labels))
    check_finite(name, values, labels)
    groups = np.split(values, np.cumsum(list(widths.values()))[:-1], axis=1)
    return dict(zip(widths, groups, strict=True))


def _is_hinge(joint: str) -> bool:
    return joint.endswith(("knee", "elbow"))


def read_deepmimic(content: Mapping[str, Any], name: str) -> Motion:
    widths = {"the duration": 1, "the root's position": 3}
    widths |= {joint: 1 if _is_hinge(joint) else 4 for joint in DEEPMIMIC_ORDER}
    columns = _columns(content["Frames"], widths, name, "DeepMimic")
    steps = columns["the duration"][:-1, 0]
    if (steps <= 0).any():
        raise InputError(f"{name} gives frame {(steps <= 0).argmax()} no duration. Mend it.")
    turns = {}
    for joint in DEEPMIMIC_ORDER:
        if _is_hinge(joint):
            turn = Rotation.from_rotvec(columns[joint] * (0, 0, 1))
        else:
            quats = unit_quaternions(name, columns[joint], joint)
            turn = Rotation.from_quat(quats, scalar_first=True)
        turns[joint] = Y_UP_TO_Z_UP * turn * Y_UP_TO_Z_UP.inv()
    root = columns["the root's position"] @ Y_UP_TO_Z_UP.as_matrix().T
    loop = is_loop(content, "Loop", name)
    times = np.append(0, steps.cumsum())
    clock = Clock(len(steps) / max(times[-1], 1e-9), times)
    return _motion(name, "DeepMimic", root, turns, clock, loop)


def read_mimickit(content: Mapping[str, Any], name: str, mapping: JointMapping) -> Motion:
    widths = {"the root's position": 3} | {j: 1 if _is_hinge(j) else 3 for j in MIMICKIT_ORDER}
    columns = _columns(content["frames"], widths, name, "MimicKit")
    axes = {"knee": (0, 1, 0), "elbow": (0, 0, 1)}
    vectors = {
        joint: columns[joint] * axes.get(joint.split("_")[-1], 1) for joint in MIMICKIT_ORDER
    }
    turns = {joint: Rotation.from_rotvec(vector) for joint, vector in vectors.items()}
    root = columns["the root's position"]
    clock = clock_of(content, len(root), name, mapping)
    loop = is_loop(content, "loop_mode", name)
    return _motion(name, "MimicKit", root, turns, clock, loop, arms_out=True)


def read_composite(content: Mapping[str, Any], name: str, mapping: JointMapping) -> Motion:
    rows = []
    for index, frame in enumerate(content["frames"]):
        if unknown := sorted(frame.keys() - COMPOSITE_JOINTS.keys()):
            raise InputError(
                f"{name} has an unknown skeleton: no match was found for {', '.join(unknown[:12])} "
                f"in frame {index}.{suggest(unknown[0], COMPOSITE_JOINTS)}"
            )
        parts = [_place_and_turn(frame.get(link, ())) for link in COMPOSITE_JOINTS]
        rows.append([*parts[0][0], *(value for _, turn in parts for value in turn)])
    widths = {"the pelvis's position": 3} | dict.fromkeys(COMPOSITE_JOINTS, 4)
    columns = _columns(rows, widths, name, "CompositeMotion")
    quats = {j: unit_quaternions(name, columns[link], link) for link, j in COMPOSITE_JOINTS.items()}
    turns = {joint: Rotation.from_quat(quat) for joint, quat in quats.items()}
    clock = clock_of(content, len(rows), name, mapping)
    loop = is_loop(content, "loopable", name)
    return _motion(name, "CompositeMotion", columns["the pelvis's position"], turns, clock, loop)


def _place_and_turn(entry: Any) -> tuple[Any, Any]:
    """A body's entry is a position, a quaternion, both in either order, or missing."""
    by_size = {len(part): part for part in (entry if len(entry) == 2 else [entry]) if len(part)}
    if by_size.keys() - {3, 4} or (len(entry) == 2 and len(by_size) < 2):
        raise ValueError("a body's entry is neither a position nor a quaternion")
    return by_size.get(3, (0, 0, 0)), by_size.get(4, (0, 0, 0, 1))
