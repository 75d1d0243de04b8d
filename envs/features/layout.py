"""The columns of a body with a free root, by name.

Its state is `qpos` without the root's position on the floor, then `qvel`. `positions` is always the
number of the state's columns before its velocities.
"""

import torch
from torch import Tensor

QPOS_FLOOR = slice(2)
QPOS_HEIGHT = slice(2, 3)
QPOS_QUAT = slice(3, 7)
QVEL_FLOOR = slice(2)
QVEL_LINEAR = slice(3)
QVEL_ANGULAR = slice(3, 6)  # the angular velocity, in the root's frame
STATE_HEIGHT = slice(1)
STATE_QUAT = slice(1, 5)


def qpos_of(state: Tensor, positions: int) -> Tensor:
    """The `qpos` [..., nq] of states, with the root above the origin."""
    return torch.nn.functional.pad(state[..., :positions], (QPOS_FLOOR.stop, 0))


def floor_velocity(state: Tensor, positions: int) -> Tensor:
    """The root's velocity along the floor [..., 2], in m/s."""
    return state[..., positions:][..., QVEL_FLOOR]
