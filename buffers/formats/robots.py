"""The files in which robot clips are kept. None names its joints."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..motion.clip import checked_clip, frames_of
from ..motion.robot import RobotClip
from ..motion.skeleton import check_finite, check_size, frame_rate, is_loop, unit_quaternions

CSV_FPS = 30.0  # of Unitree's LAFAN1 set
XYZW_TO_WXYZ = [0, 1, 2, 6, 3, 4, 5]
PYBULLET_LEGS = np.array([[1, -1], [1, 1], [-1, -1], [-1, 1]])  # ahead and left: FR, FL, RR, RL
DOG_FORMATS = {61: "AMP_for_hardware", 19: "motion_imitation"}  # by the values in a frame


def _clip(name: str, format: str, qpos: np.ndarray, fps: float, **more: Any) -> RobotClip:
    unit_quaternions(name, qpos[:, 3:7], "the root")
    return checked_clip(RobotClip(name, qpos, None, fps, format=format, **more), {})


def _from_xyzw(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows[:, XYZW_TO_WXYZ], rows[:, 7:]])


def is_robot_table(values: np.ndarray) -> bool:
    """The root's place, then a unit quaternion, then angles."""
    return values.shape[1] > 7 and np.allclose(np.linalg.norm(values[:, 3:7], axis=1), 1, atol=0.02)


def read_robot_table(values: np.ndarray, name: str, fps: float) -> RobotClip:
    check_size(name, *values.shape)
    check_finite(name, values, [f"column {index + 1}" for index in range(values.shape[1])])
    note = f"took it to have {CSV_FPS:g} frames a second, as a CSV does not say. See --clip-fps."
    return _clip(
        name, "robot CSV", _from_xyzw(values), fps or CSV_FPS, notes=() if fps else (note,)
    )


def read_gmr(content: Mapping[str, Any], name: str) -> RobotClip:
    parts = {key: frames_of(content, key, name, []) for key in ("root_pos", "root_rot", "dof_pos")}
    if (parts["root_pos"].shape[1], parts["root_rot"].shape[1]) != (3, 4):
        raise InputError(f"{name} is damaged: root_pos must have 3 values a frame, and root_rot 4.")
    return _clip(name, "GMR", _from_xyzw(_joined(parts, name)), frame_rate(content["fps"], name))


def _joined(parts: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    if len({len(part) for part in parts.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(part)}" for key, part in parts.items())
        raise InputError(f"{name} has arrays of unequal length: {sizes} frames. Export it again.")
    return np.hstack(list(parts.values()))


def read_mjlab(content: Mapping[str, Any], name: str) -> RobotClip:
    """Also BeyondMimic's. The first body is the root."""
    bodies = {key: np.asarray(content[key], float) for key in ("body_pos_w", "body_quat_w")}
    for (key, values), width in zip(bodies.items(), (3, 4), strict=True):
        if values.ndim != 3 or values.shape[2] != width or not values.size:
            wanted = f"[frames, bodies, {width}]"
            raise InputError(f"{name}: {key} has the shape {values.shape}. It must be {wanted}.")
        check_finite(name, values.reshape(len(values), -1), [key] * values[0].size)
    parts = {key: values[:, 0] for key, values in bodies.items()}
    qpos = _joined(parts | {"joint_pos": frames_of(content, "joint_pos", name, [])}, name)
    fps = frame_rate(content["fps"], name)
    return _clip(name, "mjlab npz", qpos, fps, links=bodies["body_pos_w"])


def read_mimickit(content: Mapping[str, Any], name: str) -> RobotClip:
    rows = frames_of(content, "frames", name, ["the root"] * 6)
    if rows.shape[1] < 7:
        raise InputError(
            f"{name} has {rows.shape[1]} values a frame: too few for a root and joints."
        )
    turn = Rotation.from_rotvec(rows[:, 3:6]).as_quat(scalar_first=True)
    qpos, fps = np.hstack([rows[:, :3], turn, rows[:, 6:]]), frame_rate(content["fps"], name)
    return _clip(name, "MimicKit", qpos, fps, loop=is_loop(content, "loop_mode", name))


def read_dog(content: Mapping[str, Any], name: str) -> RobotClip:
    """AMP_for_hardware's and motion_imitation's. The first's toes tell its legs apart."""
    rows = frames_of(content, "Frames", name, ["the root"] * 7)
    if (width := rows.shape[1]) not in DOG_FORMATS:
        known = " and ".join(f"{format} has {count}" for count, format in DOG_FORMATS.items())
        raise InputError(f"{name} has {width} values a frame, but {known}.")
    toes = np.median(rows[:, 19:31], axis=0).reshape(-1, 3)[:, :2] if width > 19 else PYBULLET_LEGS
    legs = toes if len(np.unique(np.sign(toes), axis=0)) == 4 else PYBULLET_LEGS
    fps = 1 / frame_rate(content["FrameDuration"], name, "a FrameDuration")
    qpos = _from_xyzw(rows[:, :19])
    # These files all say Wrap, also where the last pose is far from the first.
    closes = np.abs(qpos[-1, 7:] - qpos[0, 7:]).max() < 0.1
    loop = is_loop(content, "LoopMode", name) and bool(closes)
    return _clip(name, DOG_FORMATS[width], qpos, fps, loop=loop, legs=legs)
