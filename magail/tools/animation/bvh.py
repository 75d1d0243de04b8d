"""Writing BVH."""

import re
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from magail.buffers.motion.bones import POSITION_CHANNELS, ROTATION_CHANNELS, Bone

from .armature import Armature

NEGLIGIBLE = 1e-5  # degrees or units of length, for which no channel is added

Channels = dict[str, np.ndarray]  # a joint's values [frames] by channel, in the file's order


def bvh_of(armature: Armature) -> bytes:
    """The content of a BVH file, in the armature's units and in degrees."""
    channels = [_channels(bone, armature.frames) for bone in armature.bones]
    columns = [values for index in _depth_first(armature, 0) for values in channels[index].values()]
    lines = [
        "HIERARCHY",
        *_joint(armature, channels, 0),
        "MOTION",
        f"Frames: {armature.frames}",
        f"Frame Time: {1 / armature.fps:.9f}",
        *(_row(frame, 6) for frame in np.stack(columns, axis=1)),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _channels(bone: Bone, frames: int) -> Channels:
    """The bone's own channels, with any others that its motion needs."""
    values = dict.fromkeys(bone.channels, np.ones(frames))  # which scale channels keep
    before = []
    after = []
    positions = np.tile(bone.offset, (frames, 1)) if bone.positions is None else bone.positions
    for channel, column, offset in zip(POSITION_CHANNELS, positions.T, bone.offset, strict=True):
        moves = np.abs(column - offset).max() > NEGLIGIBLE
        values[channel] = column
        if channel in bone.zeroed and not moves:
            values[channel] = np.zeros(frames)
        if moves and channel not in bone.channels:
            before.append(channel)

    own = [channel for channel in bone.channels if channel in ROTATION_CHANNELS]
    order = list(dict.fromkeys([*own, *ROTATION_CHANNELS]))
    rotations = Rotation.identity(frames) if bone.rotations is None else bone.rotations
    angles = _smooth_angles(rotations, "".join(channel[0] for channel in order).upper())
    for channel, column in zip(order, angles.T, strict=True):
        values[channel] = column
        if channel not in own and np.abs(column).max() > NEGLIGIBLE:
            after.append(channel)
    return {channel: values[channel] for channel in (*before, *bone.channels, *after)}


def _smooth_angles(rotations: Rotation, order: str) -> np.ndarray:
    """Euler angles [frames, 3] in degrees, as curves without jumps.

    Each rotation has two sets of angles, and the one nearer to the frame before is taken.
    """
    with warnings.catch_warnings(action="ignore"):  # in gimbal lock, any split is right
        usual = rotations.as_euler(order, degrees=True)
    other = (usual * (1, -1, 1)) % 360 - 180

    def distance(angles: np.ndarray) -> np.ndarray:
        return np.abs((angles - usual[:-1] + 180) % 360 - 180).sum(axis=1)

    crosses_over = np.append(False, distance(other[1:]) < distance(usual[1:]))
    takes_other = crosses_over.cumsum() % 2 == 1
    return np.unwrap(np.where(takes_other[:, None], other, usual), period=360, axis=0)


def _depth_first(armature: Armature, index: int) -> Iterator[int]:
    yield index
    for child in armature.children(index):
        yield from _depth_first(armature, child)


def _row(values: Iterable[float], decimals: int) -> str:
    return " ".join(f"{value:z.{decimals}f}" for value in values)


def _joint(armature: Armature, channels: list[Channels], index: int) -> list[str]:
    """The lines of a bone and of all that hang from it."""
    bone = armature.bones[index]
    lines = [f"OFFSET {_row(bone.offset, 9)}"]
    if bone.is_end_site:
        heading = "End Site"
    else:
        keyword = "JOINT" if index else "ROOT"
        name = re.sub(r"[\r\n{}]", "_", bone.name)
        heading = f"{keyword} {name}"
        names = [channel.capitalize() for channel in channels[index]]
        lines.append(" ".join(["CHANNELS", str(len(names)), *names]))
    for child in armature.children(index):
        lines += _joint(armature, channels, child)
    return [heading, "{", *(f"\t{line}" for line in lines), "}"]
