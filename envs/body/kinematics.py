"""Forward kinematics of a MuJoCo body in torch, for many poses at once."""

import functools
from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

FREE, BALL, SLIDE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{k}")) for k in ("FREE", "BALL", "SLIDE"))


def has_free_root(model: mujoco.MjModel) -> bool:
    return model.njnt > 0 and model.jnt_type[0] == FREE


def quat_columns(model: mujoco.MjModel) -> list[int]:
    """Where each quaternion of `qpos` begins."""
    offsets = {FREE: 3, BALL: 0}
    pairs = zip(model.jnt_qposadr.tolist(), model.jnt_type.tolist(), strict=True)
    return [address + offsets[kind] for address, kind in pairs if kind in offsets]


def rotation(quat: Tensor) -> Tensor:
    """Matrices [..., 3, 3] from quaternions of any length."""
    w, x, y, z = (2**0.5 * quat / quat.norm(dim=-1, keepdim=True)).unbind(dim=-1)
    entries = [
        *(1 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 1 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 1 - x * x - y * y),
    ]
    return torch.stack(entries, dim=-1).unflatten(-1, (3, 3))


def _constant(like: Tensor, values: ArrayLike) -> Tensor:
    """`like.new_tensor`, copied to its device once, as a copy makes the host wait for a GPU."""
    array = np.asarray(values, np.float64)
    return _copied(array.tobytes(), like.dtype, like.device).view(array.shape)


@functools.lru_cache(1024)
def _copied(content: bytes, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(np.frombuffer(content), dtype=dtype, device=device)


@dataclass(frozen=True)
class Point:
    """A place fixed in a body."""

    body: int
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Pose:
    """Each body's frame in the world, listed by MuJoCo's body id."""

    position: list[Tensor]  # [..., 3]
    rotation: list[Tensor]  # [..., 3, 3]

    def locate(self, points: list[Point]) -> Tensor:
        """[..., points, 3]"""
        offsets = [_constant(self.position[0], point.offset) for point in points]
        each = zip((point.body for point in points), offsets, strict=True)
        places = [self.position[body] + self.rotation[body] @ offset for body, offset in each]
        return torch.stack(places, dim=-2)


def forward(model: mujoco.MjModel, qpos: Tensor) -> Pose:
    """What `mj_kinematics` gives for each row of `qpos` [..., nq]."""
    # Inside, the poses are the last axis and a rotation is [column, row, pose]. Then a product with
    # a constant is one wide matrix product, and all else runs along memory.
    batch, constant = qpos.shape[:-1], functools.partial(_constant, qpos)
    values = qpos.reshape(-1, model.nq).T.contiguous()
    angles = values - constant(model.qpos0)[:, None]
    sines, versines = angles.sin(), 1 - angles.cos()
    rest, offsets = rotation(constant(model.body_quat)), constant(model.body_pos)
    crosses = constant(np.cross(np.eye(3), model.jnt_axis[:, None]))

    def times(frame: Tensor, matrix: Tensor) -> Tensor:
        """Each pose's rotation times one matrix or vector."""
        return (matrix.t() @ frame.flatten(1)).unflatten(-1, (3, -1))

    def turn_of(quat: Tensor) -> Tensor:
        return rotation(quat.T).permute(2, 1, 0).contiguous()

    positions = [torch.zeros_like(values[:3])]
    rotations = [rest[0, ..., None].expand(3, 3, values.shape[1])]
    for body in range(1, model.nbody):
        parent = model.body_parentid[body]
        frame = rotations[parent]
        place = positions[parent] + times(frame, offsets[body])
        if model.body_quat[body, 0] != 1:
            frame = times(frame, rest[body])
        for joint in model.body_jntadr[body] + np.arange(model.body_jntnum[body]):
            kind, at = model.jnt_type[joint], model.jnt_qposadr[joint]
            if kind == FREE:
                place, frame = values[at : at + 3], turn_of(values[at + 3 : at + 7])
                continue
            if kind == SLIDE:
                place = place + angles[at] * times(frame, constant(model.jnt_axis[joint]))
                continue
            if kind == BALL:
                turned = (frame * turn_of(values[at : at + 4])[:, :, None]).sum(dim=1)
            else:  # Rodrigues' formula
                swept = times(frame, crosses[joint])
                turned = frame.addcmul(sines[at], swept)
                turned.addcmul_(versines[at], times(swept, crosses[joint]))
            if model.jnt_pos[joint].any():
                place = place + times(frame - turned, constant(model.jnt_pos[joint]))
            frame = turned
        positions.append(place)
        rotations.append(frame)
    places = [place.T.reshape(*batch, 3) for place in positions]
    return Pose(places, [frame.permute(2, 1, 0).reshape(*batch, 3, 3) for frame in rotations])
