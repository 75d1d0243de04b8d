"""BVH files."""

import re
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..motion.skeleton import MAX_DEPTH, Motion, check_finite, check_size, numbers, world_positions

CHANNEL = re.compile(r"([xyz])(position|rotation|scale)")
TIMING = re.compile(r"(?im)^\s*MOTION\s+Frames\s*:?\s*(\d{1,12})\s+Frame\s*Time\s*:?[ \t]*(\S+)")
MISCOUNT = 0.1  # the share of its declared frames that a file may lack and not be taken as cut


@dataclass
class Joint:
    name: str
    parent: int
    offset: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    channels: list[str] = field(default_factory=list)


def read_bvh(text: str, name: str) -> Motion:
    start = text.rfind("}") + 1
    if (timing := TIMING.match(text[start:].lstrip()[:1000])) is None:
        raise InputError(
            f"{name} is cut short or damaged: no MOTION, Frames and Frame Time follow its "
            "hierarchy. Copy or export it again."
        )
    joints = _hierarchy(text[:start], name)
    columns = [joint.name for joint in joints for _ in joint.channels]
    body = len(text) - len(text[start:].lstrip()) + timing.end()
    lines = enumerate(text[body:].split("\n"), text.count("\n", 0, body) + 1)
    rows = [(number, line) for number, line in lines if line.strip()]
    check_size(name, len(rows), len(joints))
    values = _values(rows, len(columns), name)
    notes = _check_count(int(timing[1]), len(values), name)
    check_finite(name, values, columns)
    (step,) = numbers([timing[2]], f"{name}, Frame Time")

    offsets, turns = [], []
    own = np.split(values, np.cumsum([len(joint.channels) for joint in joints])[:-1], axis=1)
    for joint, channels in zip(joints, own, strict=True):
        offset, turn = np.tile(joint.offset, (len(values), 1)), None
        for channel, column in zip(joint.channels, channels.T, strict=True):
            if channel.endswith("rotation"):
                axis = np.eye(3)["xyz".index(channel[0])]
                step_turn = Rotation.from_rotvec(np.outer(column, axis), degrees=True)
                turn = step_turn if turn is None else turn * step_turn
            # A position channel replaces the offset. Some exporters leave unused ones at zero.
            elif channel.endswith("position") and (joint.parent < 0 or column.any()):
                offset[:, "xyz".index(channel[0])] = column
        offsets.append(offset)
        turns.append(turn)
    parents = tuple(joint.parent for joint in joints)
    positions = world_positions(parents, offsets, turns, len(values))
    times = np.arange(len(values)) * _exact(step)
    names = tuple(joint.name for joint in joints)
    return Motion(name, "BVH", names, parents, positions, times, notes=notes)


def _exact(step: float) -> float:
    """A frame time such as 0.008333 stands for 1/120."""
    rate = round(1 / step) if 1e-6 < step <= 1 else 0
    return 1 / rate if abs(rate * step - 1) < 2e-4 else step


def _hierarchy(text: str, name: str) -> list[Joint]:
    joints: list[Joint] = []
    stack: list[int] = []
    pending = None
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{name}, line {number}"
        for part in re.split(r"([{}])|(?<!\S)(?=(?:ROOT|OFFSET|CHANNELS|JOINT|End Site)\s)", line):
            keyword, *words = (part or "").split() or [""]
            keyword = keyword.upper()
            if keyword in ("ROOT", "JOINT", "END"):
                if bool(stack) == (keyword == "ROOT") or (joints and not stack):
                    raise InputError(
                        f"{where}: {keyword} is out of place. A file must hold one skeleton."
                    )
                pending = f"{joints[stack[-1]].name} tip" if keyword == "END" else " ".join(words)
            elif keyword == "{" and pending is not None:
                joints.append(Joint(pending, stack[-1] if stack else -1))
                stack.append(len(joints) - 1)
                pending = None
                check_size(name, 0, len(joints))
                if len(stack) > MAX_DEPTH:
                    raise InputError(f"{name} nests its joints past the limit of {MAX_DEPTH} deep.")
            elif keyword == "}" and stack:
                stack.pop()
            elif keyword == "OFFSET" and stack and len(words) == 3:
                joints[stack[-1]].offset = numbers(words, where)
            elif keyword == "CHANNELS" and stack and words:
                joints[stack[-1]].channels = _channels(words, where)
            elif keyword and (joints or keyword in "{}") and not keyword.startswith(("#", "//")):
                raise InputError(
                    f"{where}: {part.strip()[:40]!r} has no place there. Mend that line."
                )
    if stack or not any(joint.channels for joint in joints):
        raise InputError(f"{name} is cut short or damaged: its hierarchy is not complete.")
    return joints


def _channels(words: list[str], where: str) -> list[str]:
    channels = [word.lower() for word in words[1:]]
    if words[0] != str(len(channels)) or not all(map(CHANNEL.fullmatch, channels)):
        raise InputError(f"{where}: CHANNELS must give their count, then names such as Xrotation.")
    return channels


def _values(rows: list[tuple[int, str]], width: int, name: str) -> np.ndarray:
    values = np.empty((len(rows), width))
    for row, (number, line) in enumerate(rows):
        if len(words := line.split()) != width:
            fault = "is cut short" if row == len(rows) - 1 and len(words) < width else "is damaged"
            raise InputError(
                f"{name} {fault}: frame {row} on line {number} has {len(words)} values, but the "
                f"hierarchy has {width} channels. Copy or export it again."
            )
        values[row] = numbers(words, f"{name}, line {number}")
    return values


def _check_count(declared: int, found: int, name: str) -> tuple[str, ...]:
    if declared - found > max(MISCOUNT * declared, 1):
        raise InputError(
            f"{name} is cut short: it declares {declared} frames and holds {found}. Copy it again, "
            "or correct its Frames line if the clip is whole."
        )
    note = f"{name}: read the {found} frames that it holds; it declares {declared}."
    return () if declared == found else (note,)
