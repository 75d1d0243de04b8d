"""Forward kinematics of a MuJoCo body in torch, for many poses at once."""

import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

FREE = int(mujoco.mjtJoint.mjJNT_FREE)
BALL = int(mujoco.mjtJoint.mjJNT_BALL)
SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)  # from this type on, a joint has one value


def has_free_root(model: mujoco.MjModel) -> bool:
    """Whether the first joint is a free one, so that `qpos` opens with the root's pose."""
    return model.njnt > 0 and model.jnt_type[0] == FREE


class LimitedJoints(NamedTuple):
    """The hinges and slides that have a range. Each field is [joints]."""

    joints: np.ndarray
    columns: np.ndarray  # of `qpos`
    low: np.ndarray
    high: np.ndarray


def limited_joints(model: mujoco.MjModel) -> LimitedJoints:
    """A model's joint ranges, in radians or metres."""
    joints = np.flatnonzero((model.jnt_limited > 0) & (model.jnt_type >= SLIDE))
    return LimitedJoints(joints, model.jnt_qposadr[joints], *model.jnt_range[joints].T)


def within_ranges(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """`qpos` [nq], with each joint that is outside its range in the middle of it."""
    _, columns, low, high = limited_joints(model)
    angles = qpos[columns]
    qpos = qpos.copy()
    qpos[columns] = np.where((angles < low) | (angles > high), (low + high) / 2, angles)
    return qpos


def quat_columns(model: mujoco.MjModel) -> list[int]:
    """Where each quaternion of `qpos` begins."""
    offsets = {FREE: 3, BALL: 0}
    pairs = zip(model.jnt_qposadr.tolist(), model.jnt_type.tolist(), strict=True)
    return [address + offsets[kind] for address, kind in pairs if kind in offsets]


def rotation(quat: Tensor) -> Tensor:
    """Matrices [..., 3, 3] from wxyz quaternions [..., 4] of any length."""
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
    """A point that is fixed in a body, at an offset in metres in that body's frame."""

    body: int
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Pose:
    """Each body's frame in the world, listed by MuJoCo's body id."""

    position: list[Tensor]  # [..., 3]
    rotation: list[Tensor]  # [..., 3, 3]

    def locate(self, points: list[Point]) -> Tensor:
        """The points' positions in the world [..., points, 3]."""
        positions = []
        for body, of_body in itertools.groupby(points, key=lambda point: point.body):
            offsets = _constant(self.position[0], [point.offset for point in of_body])
            positions.append(self.position[body][..., None] + self.rotation[body] @ offsets.T)
        return torch.cat([columns.mT for columns in positions], dim=-2)

    def point(self, body: int, position: ArrayLike) -> Point:
        """The point of a body that is at `position` [3] in the world, in a single pose."""
        offset = (torch.as_tensor(position) - self.position[body]) @ self.rotation[body]
        return Point(body, tuple(offset.tolist()))


def forward(model: mujoco.MjModel, qpos: Tensor) -> Pose:
    """What `mj_kinematics` gives for each row of `qpos` [..., nq]."""
    # Inside, the poses are the last axis and a rotation is [column, row, pose]. Then a product with
    # a constant is one wide matrix product, and all else runs along memory.
    constant = functools.partial(_constant, qpos)
    values = qpos.reshape(-1, model.nq).T.contiguous()
    angles = values - constant(model.qpos0)[:, None]
    sines = angles.sin()
    versines = 1 - angles.cos()
    rest_rotations = rotation(constant(model.body_quat))
    offsets = constant(model.body_pos)
    cross_matrices = constant(np.cross(np.eye(3), model.jnt_axis[:, None]))

    def times(frame: Tensor, matrix: Tensor) -> Tensor:
        """Each pose's rotation times one matrix or vector."""
        return (matrix.t() @ frame.flatten(1)).unflatten(-1, (3, -1))

    def rotation_at(column: int) -> Tensor:
        """Of the quaternion that begins at that column of `qpos`."""
        return rotation(values[column : column + 4].T).permute(2, 1, 0).contiguous()

    positions = [torch.zeros_like(values[:3])]
    rotations = [rest_rotations[0, ..., None].expand(3, 3, values.shape[1])]
    for body in range(1, model.nbody):
        parent = model.body_parentid[body]
        frame = rotations[parent]
        position = positions[parent] + times(frame, offsets[body])
        if model.body_quat[body, 0] != 1:
            frame = times(frame, rest_rotations[body])
        for joint in model.body_jntadr[body] + np.arange(model.body_jntnum[body]):
            kind = model.jnt_type[joint]
            column = model.jnt_qposadr[joint]
            if kind == FREE:
                position = values[column : column + 3]
                frame = rotation_at(column + 3)
                continue
            if kind == SLIDE:
                position = position + angles[column] * times(frame, constant(model.jnt_axis[joint]))
                continue
            if kind == BALL:
                rotated = (frame * rotation_at(column)[:, :, None]).sum(dim=1)
            else:  # Rodrigues' formula
                swept = times(frame, cross_matrices[joint])
                rotated = frame.addcmul(sines[column], swept)
                rotated.addcmul_(versines[column], times(swept, cross_matrices[joint]))
            if model.jnt_pos[joint].any():
                position = position + times(frame - rotated, constant(model.jnt_pos[joint]))
            frame = rotated
        positions.append(position)
        rotations.append(frame)

    batch = qpos.shape[:-1]
    return Pose(
        [position.T.reshape(*batch, 3) for position in positions],
        [frame.permute(2, 1, 0).reshape(*batch, 3, 3) for frame in rotations],
    )
