"""A body's heading, and its state without it. Quaternions are wxyz, and z is up."""

import torch
from torch import Tensor

from .layout import QVEL_LINEAR, STATE_HEIGHT, STATE_QUAT


def yaw(quat: Tensor) -> Tensor:
    """The angle [...] from the world's x axis to the body's, seen from above."""
    w, x, y, z = quat.unbind(dim=-1)
    return torch.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def turn_vector(vector: Tensor, angle: Tensor) -> Tensor:
    """Turn vectors [..., 2 or 3] about z, by `angle` [...] in radians."""
    x = vector[..., :1]
    y = vector[..., 1:2]
    cos = angle.cos()[..., None]
    sin = angle.sin()[..., None]
    return torch.cat([cos * x - sin * y, sin * x + cos * y, vector[..., 2:]], dim=-1)


def turn_quat(quat: Tensor, angle: Tensor) -> Tensor:
    """Turn orientations [..., 4] about the world's z, by `angle` [...] in radians."""
    w, x, y, z = quat.unbind(dim=-1)
    cos = (angle / 2).cos()
    sin = (angle / 2).sin()
    turned = [cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w]
    return torch.stack(turned, dim=-1)


def remove_heading(state: Tensor, positions: int) -> tuple[Tensor, Tensor]:
    """A state turned to face along x, with w >= 0, and the heading that it had.

    MuJoCo gives the root's angular velocity in the body's own frame, so that needs no turning.
    """
    heading = yaw(state[..., STATE_QUAT])
    quat = turn_quat(state[..., STATE_QUAT], -heading)
    qvel = state[..., positions:]
    columns = [
        state[..., STATE_HEIGHT],
        torch.where(quat[..., :1] < 0, -quat, quat),
        state[..., STATE_QUAT.stop : positions],
        turn_vector(qvel[..., QVEL_LINEAR], -heading),
        qvel[..., QVEL_LINEAR.stop :],
    ]
    return torch.cat(columns, dim=-1), heading
