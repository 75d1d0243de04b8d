"""Motion in a MuJoCo body's own coordinates."""

import dataclasses
import io
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import mujoco
import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError
from magail.envs.body.kinematics import quat_columns
from magail.envs.body.rig import Rig
from magail.envs.features.heading import turn_vector, yaw
from magail.envs.features.layout import QPOS_QUAT, QVEL_FLOOR

from ..demos.demonstrations import Demonstrations
from .skeleton import check_finite, check_size, check_timing, frame_rate, is_loop, unit_quaternions

HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)


@dataclass(frozen=True)
class Clip:
    """Evenly spaced frames of one body's `qpos`."""

    name: str
    qpos: np.ndarray  # [frames, nq]: z up, wxyz
    qvel: np.ndarray | None  # [frames, nv]; `fitted` derives it
    fps: float
    loop: bool = False  # whether the last frame is the first again, one cycle on
    format: str = "state clip"
    error: float = 0.0  # metres that retargeting left between the body's joints and their targets
    notes: tuple[str, ...] = ()

    @property
    def frames(self) -> int:
        """How many frames it has."""
        return len(self.qpos)

    @property
    def duration(self) -> float:
        """The seconds from its first frame to its last."""
        return (self.frames - 1) / self.fps

    def save(self, path: Path) -> None:
        """Write it as an .npz, which `read_saved_clip` reads."""
        memory = io.BytesIO()
        fields = {key: value for key, value in vars(self).items() if key not in ("name", "format")}
        np.savez(memory, **storage.stamp(storage.CLIP), **fields)
        storage.write_atomically(path, memory.getbuffer())

    def noted(self, note: str, **changes: Any) -> Self:
        """With those fields changed, and a note that says so."""
        return dataclasses.replace(self, notes=(*self.notes, note), **changes)

    def played_at(self, speed: float) -> "Clip":
        """The same frames, played `speed` times as fast."""
        qvel = None if self.qvel is None else self.qvel * speed
        return dataclasses.replace(self, qvel=qvel, fps=self.fps * speed)

    def fitted(self, rig: Rig) -> "Clip":
        """Checked against the body, with unit quaternions that never flip sign, and velocities."""
        model = rig.model
        for key, values, size in (("qpos", self.qpos, model.nq), ("qvel", self.qvel, model.nv)):
            if values is not None and values.shape[1] != size:
                raise InputError(
                    f"{self.name} is for another skeleton: its {key} has {values.shape[1]} values, "
                    f"but that of {rig.name} has {size}. To retarget it, give its own body's MJCF "
                    "as `skeleton` in a --mapping file."
                )
        qpos = self.qpos.copy()
        for start in quat_columns(model):
            quats = unit_quaternions(self.name, qpos[:, start : start + 4], f"qpos column {start}")
            qpos[:, start : start + 4] = without_sign_flips(quats)
        qvel = self.qvel
        if qvel is None:
            qvel = _velocities(model, qpos, self.fps, self.loop)
        return dataclasses.replace(self, qpos=qpos, qvel=qvel)


def without_sign_flips(quats: np.ndarray) -> np.ndarray:
    """The same rotations [frames, ..., 4], each with the sign that is nearer to the one before."""
    agreement = (quats[1:] * quats[:-1]).sum(axis=-1, keepdims=True)
    signs = np.cumprod(np.where(agreement < 0, -1, 1), axis=0)
    return np.concatenate([quats[:1], quats[1:] * signs])


def _velocities(model: mujoco.MjModel, qpos: np.ndarray, fps: float, loop: bool) -> np.ndarray:
    """Central differences. A loop's ends see across the seam."""
    between = np.empty((len(qpos) - 1, model.nv))
    for row, before, after in zip(between, qpos[:-1], qpos[1:], strict=True):
        mujoco.mj_differentiatePos(model, row, 1 / fps, before, after)
    ends = between[[0, -1]]
    if loop:
        ends = ends[::-1].copy()
        cycle = yaw(torch.tensor(qpos[[0, -1], QPOS_QUAT])).diff() * torch.tensor([-1, 1])
        ends[:, :3] = turn_vector(torch.from_numpy(ends[:, :3]), cycle).numpy()
    padded = np.concatenate([ends[:1], between, ends[1:]])
    return (padded[:-1] + padded[1:]) / 2


def frames_of(content: Mapping[str, Any], key: str, name: str, labels: list[str]) -> np.ndarray:
    """The entry `key` of the file `name`, checked, as an array [frames, columns].

    `labels` name its first columns, for messages.
    """
    values = np.array(content[key], float)
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"{name}: {key} has the shape {values.shape}. It must be [frames, values]."
        )
    check_size(name, *values.shape)
    columns = [f"{key} column {column}" for column in range(values.shape[1])]
    check_finite(name, values, [*labels, *columns[len(labels) :]])
    return values


def read_saved_clip(content: Mapping[str, Any], name: str) -> Clip:
    """A clip that `Clip.save` wrote."""
    storage.check_version(name, storage.CLIP, content.get("version"))
    qpos = frames_of(content, "qpos", name, ["the root"] * 7)
    qvel = None
    if content.get("qvel") is not None:
        qvel = frames_of(content, "qvel", name, ["the root"] * 6)
        if len(qvel) != len(qpos):
            raise InputError(f"{name} has a qpos and a qvel of unequal length. Export it again.")
    fps = frame_rate(content["fps"], name)
    loop = is_loop(content, "loop", name)
    notes = tuple(map(str, content["notes"]))
    clip = Clip(name, qpos, qvel, fps, loop, error=content["error"], notes=notes)
    check_timing(name, clip.frames, clip.duration)
    return clip


def clips_of(demos: Demonstrations, rig: Rig, dt: float) -> list[Clip]:
    """Each unbroken stretch of recorded states. Their velocities give the path along the floor."""
    state = demos.state.double().numpy()
    next_state = demos.next_state.double().numpy()
    continues = np.isclose(next_state[:-1], state[1:], rtol=1e-5, atol=1e-6).all(axis=1)
    clips = []
    for start, end in itertools.pairwise([0, *(np.flatnonzero(~continues) + 1), len(state)]):
        states = np.concatenate([state[start:end], next_state[end - 1 : end]])
        pose, qvel = np.hsplit(states, [rig.positions])
        velocity = qvel[:, QVEL_FLOOR]
        path = np.cumsum(velocity * dt, axis=0) - (velocity + velocity[0]) * dt / 2  # trapezoids
        clips.append(Clip(demos.name, np.hstack([path, pose]), qvel, 1 / dt, format=demos.format))
    return clips
