"""What a body is told to do: a direction on the floor, and for a character one number more."""

import abc
import math
from typing import Any

import torch
from torch import Tensor

TARGET_SPEED = 1.4  # m/s, along a `Direction`
BRISK_SPEEDS = (TARGET_SPEED, 1.2 * TARGET_SPEED)  # a gait sways, so it must aim higher
SECONDS_A_HEADING, SECONDS_KEPT = (3.0, 6.0), (0.0, 3.0)
TARGET_DISTANCES = (2.0, 6.0)  # metres
TARGET_RADIUS, TARGET_SECONDS = 0.5, 0.5  # within it the target is reached, and stays for so long
FARTHEST_SEEN = 3.0  # metres: beyond it, only a target's direction matters


def direction_reward(speed: Tensor) -> Tensor:
    """Of the speed along the direction."""
    return (-2 * (TARGET_SPEED - speed).relu().square()).exp()


def velocity_reward(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    """Xu et al.'s reward. Below 1 m/s the error is absolute, so that standing can be commanded."""
    error = (velocity - speed[:, None] * direction).square().sum(dim=1)
    return (-3 * error / speed.clamp(min=1).square()).exp()


def _unit(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=1)


class Goal(abc.ABC):
    """The goals of as many simulations as `like` has rows, and on its device."""

    WIDTH: int

    def __init__(self, like: Tensor, generator: torch.Generator) -> None:
        self.values, self.generator = like.new_zeros(len(like), self.WIDTH), generator

    def _uniform(self, low: float, high: float) -> Tensor:
        return torch.empty_like(self.values[:, 0]).uniform_(low, high, generator=self.generator)

    def restart(self, mask: Tensor, position: Tensor, first: bool = True) -> None:
        self.values = torch.where(mask[:, None], self._drawn(position, first), self.values)

    @abc.abstractmethod
    def _drawn(self, position: Tensor, first: bool) -> Tensor: ...

    def reward(self, before: Tensor, position: Tensor, dt: float) -> Tensor:
        """For a goal that the path along the floor is enough to judge."""
        raise NotImplementedError

    def velocity_error(self, velocity: Tensor) -> Tensor:
        """In m/s, for a goal that commands a velocity along the floor."""
        raise NotImplementedError

    def keep(self, mask: Tensor, velocity: Tensor) -> None:  # noqa: B027
        """Where `mask` is set, let a body that starts at that velocity go on for a moment."""

    def advance(self, position: Tensor, dt: float) -> None:  # noqa: B027
        """Let `dt` seconds pass."""


class Direction(Goal):
    """Move along one direction, at `TARGET_SPEED` or more."""

    WIDTH = 2

    def _drawn(self, position: Tensor, first: bool) -> Tensor:
        return _unit(self._uniform(-math.pi, math.pi))

    def reward(self, before: Tensor, position: Tensor, dt: float) -> Tensor:
        return direction_reward(((position - before) / dt * self.values).sum(dim=1))

    def velocity_error(self, velocity: Tensor) -> Tensor:
        along = (velocity * self.values).sum(dim=1, keepdim=True)
        return (velocity - along.clamp(*BRISK_SPEEDS) * self.values).norm(dim=1)


class Heading(Goal):
    """Move along a direction at a speed between `speeds`. Both change every few seconds."""

    WIDTH = 4  # x and y, the speed, and the seconds left
    SPEEDS = (0.8, 1.2)

    def __init__(
        self, like: Tensor, speeds: tuple[float, float], generator: torch.Generator
    ) -> None:
        super().__init__(like, generator)
        self.speeds = speeds

    def _drawn(self, position: Tensor, first: bool) -> Tensor:
        angle = self._uniform(-math.pi, math.pi)
        if not first:  # a quarter turn at most
            angle = angle / 2 + torch.atan2(self.values[:, 1], self.values[:, 0])
        drawn = [self._uniform(*self.speeds), self._uniform(*SECONDS_A_HEADING)]
        return torch.cat([_unit(angle), torch.stack(drawn, dim=1)], dim=1)

    def observe(self, position: Tensor) -> Tensor:
        return self.values[:, :3]

    def reward(self, before: Tensor, position: Tensor, dt: float) -> Tensor:
        return velocity_reward((position - before) / dt, self.values[:, :2], self.values[:, 2])

    def velocity_error(self, velocity: Tensor) -> Tensor:
        return (velocity - self.values[:, :2] * self.values[:, 2:3]).norm(dim=1)

    def keep(self, mask: Tensor, velocity: Tensor) -> None:
        speed, seconds = velocity.norm(dim=1).clamp(*self.speeds), self._uniform(*SECONDS_KEPT)
        direction = _unit(torch.atan2(velocity[:, 1], velocity[:, 0]))
        own = torch.cat([direction, torch.stack([speed, seconds], dim=1)], dim=1)
        self.values = torch.where(mask[:, None], own, self.values)

    def advance(self, position: Tensor, dt: float) -> None:
        self.values[:, 3] -= dt
        self.restart(self.values[:, 3] <= 0, position, first=False)


class Target(Heading):
    """Go to a point, at a speed. Another follows when it is reached, or when time is up."""

    SPEEDS = (1.0, 1.0)
    keep, velocity_error = Goal.keep, Goal.velocity_error

    def _drawn(self, position: Tensor, first: bool) -> Tensor:
        distance, speed = self._uniform(*TARGET_DISTANCES), self._uniform(*self.speeds)
        point = position + distance[:, None] * _unit(self._uniform(-math.pi, math.pi))
        return torch.cat([point, torch.stack([speed, distance / speed + 4], dim=1)], dim=1)

    def _towards(self, position: Tensor) -> tuple[Tensor, Tensor]:
        offset = self.values[:, :2] - position
        distance = offset.norm(dim=1)
        return offset / distance.clamp(min=1e-6)[:, None], distance

    def observe(self, position: Tensor) -> Tensor:
        direction, distance = self._towards(position)
        return torch.cat([direction, distance.clamp(max=FARTHEST_SEEN)[:, None]], dim=1)

    def reward(self, before: Tensor, position: Tensor, dt: float) -> Tensor:
        direction, _ = self._towards(before)
        moving = velocity_reward((position - before) / dt, direction, self.values[:, 2])
        return torch.where(self._towards(position)[1] < TARGET_RADIUS, 1.0, moving)

    def advance(self, position: Tensor, dt: float) -> None:
        left = self.values[:, 3]
        reached = (self._towards(position)[1] < TARGET_RADIUS) & left.isfinite()
        self.values[:, 3] = torch.where(reached, left.clamp(max=TARGET_SECONDS), left)
        super().advance(position, dt)


class Joystick(Goal):
    """Forward, sideways and turning speeds within `limits` [3, 2], each for a few seconds."""

    WIDTH = 4  # those, and the seconds left
    LIMITS = ((0.0, 1.5), (-0.3, 0.3), (-1.0, 1.0))
    STANDING_SHARE = 0.05

    def __init__(self, like: Tensor, limits: Any, generator: torch.Generator) -> None:
        super().__init__(like, generator)
        self.limits = limits

    @property
    def command(self) -> Tensor:
        return self.values[:, :3]

    def _drawn(self, position: Tensor, first: bool) -> Tensor:
        moving = self._uniform(0, 1) > self.STANDING_SHARE
        speeds = [self._uniform(*limits) * moving for limits in self.limits]
        return torch.stack([*speeds, self._uniform(*SECONDS_A_HEADING)], dim=1)

    def advance(self, position: Tensor, dt: float) -> None:
        self.values[:, 3] -= dt
        self.restart(self.values[:, 3] <= 0, position, first=False)


GOALS: dict[str, type[Heading] | None] = {
    "Character-v0": None,
    "CharacterHeading-v0": Heading,
    "CharacterTarget-v0": Target,
}
