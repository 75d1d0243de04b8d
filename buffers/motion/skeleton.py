"""Motion on the skeleton that it was captured on, before any retargeting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import limits
from magail.base.errors import InputError

MAX_BYTES, MAX_JOINTS, MAX_DEPTH = limits.MOTION_BYTES, limits.JOINTS, limits.JOINT_DEPTH
MAX_FRAMES, MAX_JOINT_FRAMES = limits.FRAMES, limits.JOINT_FRAMES
MAX_SECONDS, FPS_RANGE = limits.CLIP_SECONDS, limits.FRAME_RATES
LOOPS = dict.fromkeys(("wrap", "true", "yes", "1", "1.0"), True)
LOOPS |= dict.fromkeys(("none", "clamp", "false", "no", "0", "0.0", ""), False)


@dataclass(frozen=True)
class Motion:
    name: str
    format: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]  # -1 for the root; a parent comes before its children
    positions: np.ndarray  # [frames, joints, 3], in the world, in the file's axes and units
    times: np.ndarray  # [frames], seconds from 0
    up: str = ""  # the axis, where the format settles it
    loop: bool = False  # whether the last frame is the first again, one cycle on
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_timing(self.name, self.frames, self.duration)
        columns = np.repeat(self.joints, 3).tolist()
        check_finite(self.name, self.positions.reshape(self.frames, -1), columns)

    @property
    def frames(self) -> int:
        return len(self.positions)

    @property
    def duration(self) -> float:
        return float(self.times[-1]) if self.frames else 0.0

    @property
    def fps(self) -> float:
        return (self.frames - 1) / self.duration


def check_size(name: str, frames: int, joints: int) -> None:
    limits.check(name, joints, MAX_JOINTS, "joints")
    limits.check(name, frames, MAX_FRAMES, "frames")
    limits.check(name, frames * joints, MAX_JOINT_FRAMES, "joint poses")


def check_timing(name: str, frames: int, duration: float) -> None:
    if frames < 2:
        raise InputError(f"{name} is too short: it has {frames} frames, and a pair needs 2.")
    low, high = FPS_RANGE
    if not low * duration <= frames - 1 <= high * duration:
        raise InputError(
            f"{name} has a frame time of {duration / (frames - 1):g} s. The frame rate must lie "
            f"between {low:g} and {high:g} a second: mend it in the file."
        )
    if duration > MAX_SECONDS:
        raise InputError(
            f"{name} lasts {duration:,.0f} s, past the limit of {MAX_SECONDS:,.0f}. Split it."
        )


def check_finite(name: str, values: np.ndarray, joints: Sequence[str]) -> None:
    """Refuse `values` [frames, columns] with a NaN or infinity. `joints` names each column."""
    if not (bad := ~(np.abs(values) < 1e30)).any():
        return
    frames = np.flatnonzero(bad.any(axis=1))
    named = list(dict.fromkeys(joints[int(column)] for column in np.flatnonzero(bad.any(axis=0))))
    span = f"{len(frames)} frames from {frames[0]} to {frames[-1]}"
    raise InputError(
        f"{name} has values that are not finite at {', '.join(named[:8])}, in "
        f"{span if len(frames) > 1 else f'frame {frames[0]}'} (counted from 0). Mend or leave out "
        "this clip."
    )


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def unit_quaternions(name: str, quats: np.ndarray, joint: str) -> np.ndarray:
    length = np.linalg.norm(quats, axis=-1, keepdims=True)
    if (empty := np.flatnonzero(length < 1e-6)).size:
        raise InputError(f"{name} has a zero quaternion at {joint} in frame {empty[0]}. Mend it.")
    return quats / length


def world_positions(
    parents: Sequence[int],
    offsets: Sequence[np.ndarray],
    turns: Sequence[Rotation | None],
    frames: int,
) -> np.ndarray:
    """Chain each joint's offset from its parent ([3] or [frames, 3]) and its local rotation."""
    positions = np.empty((frames, len(parents), 3))
    frames_of: list[np.ndarray] = []
    for joint, (parent, offset, turn) in enumerate(zip(parents, offsets, turns, strict=True)):
        above = frames_of[parent] if parent >= 0 else np.eye(3)
        start = positions[:, parent] if parent >= 0 else 0.0
        positions[:, joint] = start + (above @ offset[..., None])[..., 0]
        frames_of.append(above if turn is None else above @ turn.as_matrix())
    return positions


def numbers(words: Sequence[str], where: str) -> list[float]:
    """Read words as numbers. Where spaces separate them, a comma can only be a decimal comma."""
    try:
        return [float(word.replace(",", ".").replace("_", " ")) for word in words]
    except ValueError as error:
        raise InputError(f"{where}: expected a number ({error}). Mend that line.") from None


def frame_rate(fps: Any, name: str, what: str = "an fps") -> float:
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
