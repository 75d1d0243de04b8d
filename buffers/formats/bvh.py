"""BVH files: a hierarchy of joints, and then a line of their channels for each frame."""

import functools
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..motion.bones import Bone
from ..motion.skeleton import MAX_DEPTH, Motion, check_finite, check_size, numbers, world_positions

CHANNEL = re.compile(r"([xyz])(position|rotation|scale)")
TIMING = re.compile(r"(?im)^\s*MOTION\s+Frames\s*:?\s*(\d{1,12})\s+Frame\s*Time\s*:?[ \t]*(\S+)")
# Splits a line of the hierarchy into statements, as some exporters put several on one.
STATEMENT_BREAK = re.compile(r"([{}])|(?<!\S)(?=(?:ROOT|OFFSET|CHANNELS|JOINT|End Site)\s)")
MISCOUNT = 0.1  # the share of its declared frames that a file may lack and not be taken as cut


@dataclass
class Joint:
    """A joint or an end site of the hierarchy, in the file's units."""

    name: str
    parent: int  # -1 for the root
    offset: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    channels: list[str] = field(default_factory=list)  # such as xrotation, in the file's order
    is_end_site: bool = False


def read_bvh(text: str, name: str) -> Motion:
    """The motion in the text of a BVH file. `name` is what errors and notes call it."""
    hierarchy_end = text.rfind("}") + 1
    motion_section = text[hierarchy_end:].lstrip()
    timing = TIMING.match(motion_section[:1000])
    if timing is None:
        raise InputError(
            f"{name} is cut short or damaged: no MOTION, Frames and Frame Time follow its "
            "hierarchy. Copy or export it again."
        )
    declared_frames, frame_time = timing.groups()
    joints = _hierarchy(text[:hierarchy_end], name)

    frames_start = len(text) - len(motion_section) + timing.end()
    first_line = text.count("\n", 0, frames_start) + 1
    lines = enumerate(text[frames_start:].split("\n"), first_line)
    rows = [(number, line) for number, line in lines if line.strip()]
    check_size(name, len(rows), len(joints))
    labels = [joint.name for joint in joints for _ in joint.channels]
    values = _values(rows, len(labels), name)
    notes = _check_count(int(declared_frames), len(values), name)
    check_finite(name, values, labels)
    (seconds_a_frame,) = numbers([frame_time], f"{name}, Frame Time")

    bounds = np.cumsum([len(joint.channels) for joint in joints])[:-1]
    by_joint = list(zip(joints, np.split(values, bounds, axis=1), strict=True))
    offsets = [_offsets(joint, channels) for joint, channels in by_joint]
    rotations = [_rotations(joint, channels) for joint, channels in by_joint]
    parents = tuple(joint.parent for joint in joints)
    positions = world_positions(parents, offsets, rotations, len(values))
    times = np.arange(len(values)) * _exact(seconds_a_frame)
    names = tuple(joint.name for joint in joints)
    bones = tuple(map(_bone, joints, np.split(values, bounds, axis=1), offsets, rotations))
    return Motion(name, "BVH", names, parents, positions, times, notes=notes, bones=bones)


def _bone(
    joint: Joint, channels: np.ndarray, offsets: np.ndarray, rotations: Rotation | None
) -> Bone:
    return Bone(
        name=joint.name,
        parent=joint.parent,
        offset=np.array(joint.offset),
        positions=offsets if (offsets != joint.offset).any() else None,
        rotations=rotations,
        channels=tuple(joint.channels),
        is_end_site=joint.is_end_site,
        zeroed=_zeroed(joint, channels),
    )


def _zeroed(joint: Joint, channels: np.ndarray) -> tuple[str, ...]:
    """The position channels that are not used, which some exporters leave at zero."""
    if joint.parent < 0:
        return ()
    columns = zip(joint.channels, channels.T, strict=True)
    return tuple(name for name, column in columns if name.endswith("position") and not column.any())


def _offsets(joint: Joint, channels: np.ndarray) -> np.ndarray:
    """A joint's offsets [frames, 3] from its parent, given its channels [frames, channels]."""
    offsets = np.tile(joint.offset, (len(channels), 1))
    zeroed = _zeroed(joint, channels)
    for channel, column in zip(joint.channels, channels.T, strict=True):
        if channel.endswith("position") and channel not in zeroed:  # it replaces the offset
            offsets[:, "xyz".index(channel[0])] = column
    return offsets


def _rotations(joint: Joint, channels: np.ndarray) -> Rotation | None:
    """A joint's rotation in each frame, or None if it has no channel for that."""
    about_axes = []
    for channel, column in zip(joint.channels, channels.T, strict=True):
        if channel.endswith("rotation"):
            axis = np.eye(3)["xyz".index(channel[0])]
            about_axes.append(Rotation.from_rotvec(np.outer(column, axis), degrees=True))
    if not about_axes:
        return None
    return functools.reduce(operator.mul, about_axes)


def _exact(seconds: float) -> float:
    """A frame time such as 0.008333 stands for 1/120."""
    if not 1e-6 < seconds <= 1:
        return seconds
    rate = round(1 / seconds)
    if abs(rate * seconds - 1) < 2e-4:
        return 1 / rate
    return seconds


def _statements(text: str, name: str) -> Iterator[tuple[str, str]]:
    """Each statement of the hierarchy, and where it is, for an error."""
    for number, line in enumerate(text.split("\n"), 1):
        for statement in STATEMENT_BREAK.split(line):
            if statement and statement.strip():
                yield statement.strip(), f"{name}, line {number}"


def _hierarchy(text: str, name: str) -> list[Joint]:
    """The joints, with parents before their children."""
    joints: list[Joint] = []
    stack: list[int] = []  # the joints whose braces are open
    announced = None  # the joint whose brace comes next
    for statement, where in _statements(text, name):
        keyword, *words = statement.split()
        keyword = keyword.upper()
        if keyword in ("ROOT", "JOINT", "END"):
            is_first_root = keyword == "ROOT" and not joints
            is_child = keyword != "ROOT" and bool(stack)
            if not (is_first_root or is_child):
                raise InputError(
                    f"{where}: {keyword} is out of place. A file must hold one skeleton."
                )
            announced = Joint(" ".join(words), parent=stack[-1] if stack else -1)
            if keyword == "END":
                announced = Joint(f"{joints[stack[-1]].name} tip", stack[-1], is_end_site=True)
        elif keyword == "{" and announced is not None:
            joints.append(announced)
            stack.append(len(joints) - 1)
            announced = None
            check_size(name, 0, len(joints))
            if len(stack) > MAX_DEPTH:
                raise InputError(f"{name} nests its joints past the limit of {MAX_DEPTH} deep.")
        elif keyword == "}" and stack:
            stack.pop()
        elif keyword == "OFFSET" and stack and len(words) == 3:
            joints[stack[-1]].offset = numbers(words, where)
        elif keyword == "CHANNELS" and stack and words:
            joints[stack[-1]].channels = _channels(words, where)
        elif (joints or keyword in ("{", "}")) and not keyword.startswith(("#", "//")):
            raise InputError(f"{where}: {statement[:40]!r} has no place there. Mend that line.")
    if stack or not any(joint.channels for joint in joints):
        raise InputError(f"{name} is cut short or damaged: its hierarchy is not complete.")
    return joints


def _channels(words: list[str], where: str) -> list[str]:
    channels = [word.lower() for word in words[1:]]
    if words[0] != str(len(channels)) or not all(map(CHANNEL.fullmatch, channels)):
        raise InputError(f"{where}: CHANNELS must give their count, then names such as Xrotation.")
    return channels


def _values(rows: list[tuple[int, str]], width: int, name: str) -> np.ndarray:
    """[frames, channels], from lines with their numbers."""
    values = np.empty((len(rows), width))
    for row, (number, line) in enumerate(rows):
        words = line.split()
        if len(words) != width:
            fault = "is damaged"
            if row == len(rows) - 1 and len(words) < width:
                fault = "is cut short"
            raise InputError(
                f"{name} {fault}: frame {row} on line {number} has {len(words)} values, but the "
                f"hierarchy has {width} channels. Copy or export it again."
            )
        values[row] = numbers(words, f"{name}, line {number}")
    return values


def _check_count(declared: int, found: int, name: str) -> tuple[str, ...]:
    """Refuse a file that lacks many of its frames, and give a note on a small miscount."""
    if declared - found > max(MISCOUNT * declared, 1):
        raise InputError(
            f"{name} is cut short: it declares {declared} frames and holds {found}. Copy it again, "
            "or correct its Frames line if the clip is whole."
        )
    if declared == found:
        return ()
    return (f"{name}: read the {found} frames that it holds; it declares {declared}.",)
