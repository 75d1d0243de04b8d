"""Motion on the skeleton that it was captured on, before any retargeting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import limits
from magail.base.errors import InputError

from .bones import Bone

MAX_DEPTH = limits.JOINT_DEPTH
LARGEST_VALUE = 1e30  # a larger one counts as infinite
# What files say of a clip, and whether that makes it a loop.
LOOPS = {
    **dict.fromkeys(("wrap", "true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("none", "clamp", "false", "no", "0", "0.0", ""), False),
}


@dataclass(frozen=True)
class Motion:
    """The paths of a skeleton's joints, as a motion file has them."""

    name: str
    format: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]  # -1 for the root; a parent comes before its children
    positions: np.ndarray  # [frames, joints, 3], in the world, in the file's axes and units
    times: np.ndarray  # [frames], seconds from 0
    up: str = ""  # the axis, where the format settles it
    loop: bool = False  # whether the last frame is the first again, one cycle on
    notes: tuple[str, ...] = ()
    bones: tuple[Bone, ...] = ()  # the `joints` as the file has them, and then any more end sites

    def __post_init__(self) -> None:
        check_timing(self.name, self.frames, self.duration)
        columns = np.repeat(self.joints, 3).tolist()
        check_finite(self.name, self.positions.reshape(self.frames, -1), columns)

    @property
    def frames(self) -> int:
        """How many frames it has."""
        return len(self.positions)

    @property
    def duration(self) -> float:
        """The seconds from its first frame to its last."""
        return float(self.times[-1]) if self.frames else 0.0

    @property
    def fps(self) -> float:
        """Its mean frame rate."""
        return (self.frames - 1) / self.duration


def check_size(name: str, frames: int, joints: int) -> None:
    """Refuse a clip that is too large to be held."""
    limits.check(name, joints, limits.JOINTS, "joints")
    limits.check(name, frames, limits.FRAMES, "frames")
    limits.check(name, frames * joints, limits.JOINT_FRAMES, "joint poses")


def check_timing(name: str, frames: int, duration: float) -> None:
    """Refuse a clip whose frame rate, or whose `duration` in seconds, is out of range."""
    if frames < 2:
        raise InputError(f"{name} is too short: it has {frames} frames, and a pair needs 2.")
    low, high = limits.FRAME_RATES
    if not low * duration <= frames - 1 <= high * duration:
        raise InputError(
            f"{name} has a frame time of {duration / (frames - 1):g} s. The frame rate must lie "
            f"between {low:g} and {high:g} a second: mend it in the file."
        )
    longest = limits.CLIP_SECONDS
    if duration > longest:
        raise InputError(
            f"{name} lasts {duration:,.0f} s, past the limit of {longest:,.0f}. Split it."
        )


def check_finite(name: str, values: np.ndarray, joints: Sequence[str]) -> None:
    """Refuse `values` [frames, columns] with a NaN or infinity. `joints` names each column."""
    bad = ~(np.abs(values) < LARGEST_VALUE)
    if not bad.any():
        return
    frames = np.flatnonzero(bad.any(axis=1))
    named = list(dict.fromkeys(joints[int(column)] for column in np.flatnonzero(bad.any(axis=0))))
    span = f"frame {frames[0]}"
    if len(frames) > 1:
        span = f"{len(frames)} frames from {frames[0]} to {frames[-1]}"
    raise InputError(
        f"{name} has values that are not finite at {', '.join(named[:8])}, in {span} (counted "
        "from 0). Mend or leave out this clip."
    )


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors [..., n] at a length of 1. A vector of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def unit_quaternions(name: str, quats: np.ndarray, joint: str) -> np.ndarray:
    """A joint's quaternions [frames, 4] at a length of 1. A quaternion of zeros is refused."""
    length = np.linalg.norm(quats, axis=-1, keepdims=True)
    empty = np.flatnonzero(length < 1e-6)
    if empty.size:
        raise InputError(f"{name} has a zero quaternion at {joint} in frame {empty[0]}. Mend it.")
    return quats / length


def world_positions(
    parents: Sequence[int],
    offsets: Sequence[np.ndarray],
    rotations: Sequence[Rotation | None],
    frames: int,
) -> np.ndarray:
    """A skeleton's forward kinematics: its joints' positions [frames, joints, 3].

    Args:
        parents: Each joint's, or -1. A parent comes before its children.
        offsets: Each joint's position in its parent's frame, [3] or [frames, 3].
        rotations: Each joint's against its parent, or None for one that does not rotate.
    """
    positions = np.empty((frames, len(parents), 3))
    matrices: list[np.ndarray] = []  # each joint's rotation in the world
    joints = zip(parents, offsets, rotations, strict=True)
    for joint, (parent, offset, rotation) in enumerate(joints):
        if parent >= 0:
            origin = positions[:, parent]
            matrix = matrices[parent]
        else:
            origin = np.zeros(3)
            matrix = np.eye(3)
        positions[:, joint] = origin + (matrix @ offset[..., None])[..., 0]
        if rotation is not None:
            matrix = matrix @ rotation.as_matrix()
        matrices.append(matrix)
    return positions


def numbers(words: Sequence[str], where: str) -> list[float]:
    """Read words as numbers. Where spaces separate them, a comma can only be a decimal comma."""
    try:
        return [float(word.replace(",", ".").replace("_", " ")) for word in words]
    except ValueError as error:
        raise InputError(f"{where}: expected a number ({error}). Mend that line.") from None


def frame_rate(fps: object, name: str, what: str = "an fps") -> float:
    """What the file `name` gives as `what`, which must be one positive number."""
    try:
        rate = float(np.asarray(fps).item())
    except (TypeError, ValueError, OverflowError):
        rate = 0.0
    if not 0 < rate < np.inf:
        raise InputError(f"{name} has {what} of {str(fps)[:20]}. It must be a positive number.")
    return rate


def is_loop(content: Mapping[str, Any], key: str, name: str) -> bool:
    """What the entry `key`, or `loop`, says, in any letter case."""
    given = [content[k] for k in content if str(k).strip().lower() in (key.lower(), "loop")]
    said = {LOOPS.get(str(np.squeeze(value)).strip().lower()) for value in given}
    if None in said or len(said) > 1:
        found = " and ".join(repr(value)[:30] for value in given)
        raise InputError(f"{name} has {found} for {key}. Write wrap for a loop, or none.")
    return True in said
