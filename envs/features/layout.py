"""The columns of a body with a free root, by name.

Its state is `qpos` without the root's place on the floor, then `qvel`. `positions` is always the
number of the state's columns before its velocities.
"""

import torch
from torch import Tensor

QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT = slice(2), slice(2, 3), slice(3, 7)
QVEL_FLOOR, QVEL_LINEAR, QVEL_SPIN = slice(2), slice(3), slice(3, 6)  # the spin in the root's frame
STATE_HEIGHT, STATE_QUAT = slice(1), slice(1, 5)


def qpos_of(state: Tensor, positions: int) -> Tensor:
    """With the root above the origin."""
    return torch.nn.functional.pad(state[..., :positions], (QPOS_FLOOR.stop, 0))


def floor_velocity(state: Tensor, positions: int) -> Tensor:
    return state[..., positions:][..., QVEL_FLOOR]
