"""The clips of DeepMimic, MimicKit and CompositeMotion, which all move one 15-link character."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError, suggest

from ..demos.values import Arrays, Raw
from ..motion.bones import bones_of
from ..motion.skeleton import (
    Motion,
    check_finite,
    check_size,
    is_loop,
    unit_quaternions,
    world_positions,
)
from .mapping import JointMapping
from .rates import Clock, clock_of


class Joint(NamedTuple):
    """A joint of the character, with x forward, z up and the arms hanging."""

    parent: str  # empty for the root
    offset: tuple[float, float, float]  # from the parent, in metres


def _limbs(side: str, y_sign: int) -> dict[str, Joint]:
    return {
        f"{side}_shoulder": Joint("chest", (-0.024, 0.183 * y_sign, 0.244)),
        f"{side}_elbow": Joint(f"{side}_shoulder", (0, 0, -0.275)),
        f"{side}_wrist": Joint(f"{side}_elbow", (0, 0, -0.259)),
        f"{side}_hip": Joint("root", (0, 0.085 * y_sign, 0)),
        f"{side}_knee": Joint(f"{side}_hip", (0, 0, -0.422)),
        f"{side}_ankle": Joint(f"{side}_knee", (0, 0, -0.41)),
        f"{side}_toe": Joint(f"{side}_ankle", (0.1, 0, -0.05)),
    }


SKELETON = {
    "root": Joint("", (0, 0, 0)),
    "chest": Joint("root", (0, 0, 0.236)),
    "neck": Joint("chest", (0, 0, 0.224)),
    "head": Joint("neck", (0, 0, 0.175)),
    **_limbs("right", -1),
    **_limbs("left", 1),
}
SIDES = ("right", "left")
TRUNK = ("root", "chest", "neck")
ARM = ("shoulder", "elbow")
LEG = ("hip", "knee", "ankle")
# The order of the joints in a frame.
DEEPMIMIC_ORDER = (*TRUNK, *(f"{side}_{joint}" for side in SIDES for joint in LEG + ARM))
MIMICKIT_ORDER = (
    *TRUNK,
    *(f"{side}_{joint}" for side in SIDES for joint in ARM),
    *(f"{side}_{joint}" for side in SIDES for joint in LEG),
)
MIMICKIT_WIDTH = 34  # values in a frame
MIMICKIT_HINGE_AXES = {"knee": (0, 1, 0), "elbow": (0, 0, 1)}
# CompositeMotion names links. These are the joints that move them.
LIMB_JOINTS = {
    "upper_arm": "shoulder",
    "lower_arm": "elbow",
    "hand": "wrist",
    "thigh": "hip",
    "shin": "knee",
    "foot": "ankle",
}
COMPOSITE_JOINTS = {
    "pelvis": "root",
    "torso": "chest",
    "head": "neck",
    **{f"{side}_{link}": f"{side}_{LIMB_JOINTS[link]}" for side in SIDES for link in LIMB_JOINTS},
}
Y_UP_TO_Z_UP = Rotation.from_euler("x", 90, degrees=True)


def read_deepmimic(content: Arrays, name: str) -> Motion:
    """DeepMimic's JSON, with y up.

    A frame is its duration, the root's position, and each joint's quaternion (wxyz) or angle.
    """
    widths = {"the duration": 1, "the root's position": 3}
    widths.update({joint: 1 if _is_hinge(joint) else 4 for joint in DEEPMIMIC_ORDER})
    columns = _columns(content["Frames"], widths, name, "DeepMimic")
    durations = columns["the duration"][:-1, 0]
    if (durations <= 0).any():
        raise InputError(f"{name} gives frame {(durations <= 0).argmax()} no duration. Mend it.")
    rotations = {}
    for joint in DEEPMIMIC_ORDER:
        if _is_hinge(joint):
            rotation = Rotation.from_rotvec(columns[joint] * (0, 0, 1))
        else:
            quats = unit_quaternions(name, columns[joint], joint)
            rotation = Rotation.from_quat(quats, scalar_first=True)
        rotations[joint] = Y_UP_TO_Z_UP * rotation * Y_UP_TO_Z_UP.inv()
    root = columns["the root's position"] @ Y_UP_TO_Z_UP.as_matrix().T
    loop = is_loop(content, "Loop", name)
    times = np.append(0, durations.cumsum())
    clock = Clock(len(durations) / max(times[-1], 1e-9), times)
    return _motion(name, "DeepMimic", root, rotations, clock, loop)


def read_mimickit(content: Arrays, name: str, mapping: JointMapping) -> Motion:
    """MimicKit's pickle of its humanoid, whose arms are out at rest.

    A frame is the root's position, and each joint's rotation vector or angle.
    """
    widths = {"the root's position": 3}
    widths.update({joint: 1 if _is_hinge(joint) else 3 for joint in MIMICKIT_ORDER})
    columns = _columns(content["frames"], widths, name, "MimicKit")
    rotations = {}
    for joint in MIMICKIT_ORDER:
        vectors = columns[joint]
        if _is_hinge(joint):
            vectors = vectors * MIMICKIT_HINGE_AXES[joint.split("_")[-1]]
        rotations[joint] = Rotation.from_rotvec(vectors)
    root = columns["the root's position"]
    clock = clock_of(content, len(root), name, mapping)
    loop = is_loop(content, "loop_mode", name)
    return _motion(name, "MimicKit", root, rotations, clock, loop, arms_out=True)


def read_composite(content: Arrays, name: str, mapping: JointMapping) -> Motion:
    """CompositeMotion's JSON. A frame is a dict of the links' quaternions (xyzw)."""
    rows = [_composite_row(frame, index, name) for index, frame in enumerate(content["frames"])]
    widths = {"the pelvis's position": 3} | dict.fromkeys(COMPOSITE_JOINTS, 4)
    columns = _columns(rows, widths, name, "CompositeMotion")
    rotations = {
        joint: Rotation.from_quat(unit_quaternions(name, columns[link], link))
        for link, joint in COMPOSITE_JOINTS.items()
    }
    root = columns["the pelvis's position"]
    clock = clock_of(content, len(rows), name, mapping)
    loop = is_loop(content, "loopable", name)
    return _motion(name, "CompositeMotion", root, rotations, clock, loop)


def _composite_row(frame: Arrays, index: int, name: str) -> list[float]:
    """The pelvis's position, and then each link's quaternion."""
    unknown = sorted(frame.keys() - COMPOSITE_JOINTS.keys())
    if unknown:
        raise InputError(
            f"{name} has an unknown skeleton: no match was found for {', '.join(unknown[:12])} "
            f"in frame {index}.{suggest(unknown[0], COMPOSITE_JOINTS)}"
        )
    row: list[float] = []
    for link in COMPOSITE_JOINTS:
        position, quat = _position_and_quaternion(frame.get(link, ()))
        if link == "pelvis":
            row.extend(position)
        row.extend(quat)
    return row


def _position_and_quaternion(entry: Raw) -> tuple[Raw, Raw]:
    """A link's entry is a position, a quaternion, both in either order, or missing."""
    has_both = len(entry) == 2
    if not has_both:
        entry = [entry]
    by_size = {len(part): part for part in entry if len(part)}
    if by_size.keys() - {3, 4} or (has_both and len(by_size) < 2):
        raise ValueError("a body's entry is neither a position nor a quaternion")
    return by_size.get(3, (0, 0, 0)), by_size.get(4, (0, 0, 0, 1))


def _motion(
    name: str,
    format: str,
    root: np.ndarray,
    rotations: Mapping[str, Rotation],
    clock: Clock,
    loop: bool,
    arms_out: bool = False,
) -> Motion:
    """The character's motion, from its root's positions [frames, 3] and its joints' rotations."""
    joints = tuple(SKELETON)
    indices = {joint: index for index, joint in enumerate(joints)}
    parents = tuple(indices.get(joint.parent, -1) for joint in SKELETON.values())
    offsets = {joint: np.array(SKELETON[joint].offset, float) for joint in joints}
    offsets["root"] = root
    if arms_out:  # the arms' bones point along y, and not down
        for joint in ("elbow", "wrist"):
            offsets[f"right_{joint}"] = offsets[f"right_{joint}"][[0, 2, 1]]
            offsets[f"left_{joint}"] = -offsets[f"left_{joint}"][[0, 2, 1]]
    in_order = [rotations.get(joint) for joint in joints]
    positions = world_positions(parents, list(offsets.values()), in_order, len(root))
    times = clock.times(len(root))
    notes = clock.notes_on(name)
    bones = bones_of(joints, parents, list(offsets.values()), in_order)
    return Motion(name, format, joints, parents, positions, times, "z", loop, notes, bones=bones)


def _columns(
    frames: Raw, widths: Mapping[str, int], name: str, format: str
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
