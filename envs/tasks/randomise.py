"""Randomisers. Each changes the `qpos` and `qvel` of all simulations in place."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Randomiser = Callable[[Tensor, Tensor, torch.Generator], None]
PLACE_COLUMNS = 3  # of `qpos`: a free root's position, or a planar root's position and angle
SPEED_A_RADIAN = 5.0  # of start noise: rad/s or m/s
PUSH_SECONDS = 1.0  # between pushes, on average


def _noise(like: Tensor, size: float, generator: torch.Generator) -> Tensor:
    return torch.empty_like(like).uniform_(-size, size, generator=generator)


@dataclass(frozen=True)
class StartNoise:
    radians: float

    def __call__(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        qpos[:, PLACE_COLUMNS:] += _noise(qpos[:, PLACE_COLUMNS:], self.radians, generator)
        qvel += _noise(qvel, SPEED_A_RADIAN * self.radians, generator)


@dataclass(frozen=True)
class Pushes:
    """Sudden changes of the root's velocity along the floor, which has that many `axes`."""

    speed: float
    axes: int
    dt: float

    def __call__(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        pushed = _noise(qvel[:, :1], PUSH_SECONDS, generator).abs() < self.dt
        qvel[:, : self.axes] += pushed * _noise(qvel[:, : self.axes], self.speed, generator)
