"""What a body is told to do: a direction, a velocity, a point on the floor, or a joystick's."""

import abc
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..protocol import Range
from .rewards import Outcome

TARGET_SPEED = 1.4  # m/s, along a `Direction`
BRISK_SPEEDS = (TARGET_SPEED, 1.2 * TARGET_SPEED)  # a gait sways, so it must aim higher
COMMAND_SECONDS = (3.0, 6.0)  # for which a heading or a joystick's speeds last
KEPT_SECONDS = (0.0, 3.0)  # for which a body that starts in motion may go on as it is
TARGET_DISTANCES = (2.0, 6.0)  # metres
TARGET_RADIUS = 0.5  # metres, within which a target is reached
REACHED_SECONDS = 0.5  # for which it then stays
SPARE_SECONDS = 4  # to reach a target, beyond what its distance and speed take
FARTHEST_SEEN = 3.0  # metres: beyond it, only a target's direction matters

# The columns of a timed command's values.
XY = slice(2)  # a direction or a point
SPEED = 2
SECONDS_LEFT = 3


def direction_reward(speed: Tensor) -> Tensor:
    """From 0 to 1, for the speed along the direction in m/s."""
    return (-2 * (TARGET_SPEED - speed).relu().square()).exp()


def velocity_reward(velocity: Tensor, direction: Tensor, speed: Tensor) -> Tensor:
    """Xu et al.'s reward [N], for a velocity [N, 2] that should be `speed` along `direction`.

    Below 1 m/s the error is absolute, so that standing can be commanded.
    """
    error = (velocity - speed[:, None] * direction).square().sum(dim=1)
    return (-3 * error / speed.clamp(min=1).square()).exp()


def _unit(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=1)


def _velocity(step: Outcome) -> Tensor:
    return (step.after - step.before) / step.dt


class Command(abc.ABC):
    """The commands of as many simulations as `like` has rows, as `values` [N, WIDTH].

    A `position` [N, 2] is always the body's on the floor, in metres.
    """

    WIDTH: int

    def __init__(self, like: Tensor, generator: torch.Generator) -> None:
        self.values = like.new_zeros(len(like), self.WIDTH)
        self.generator = generator

    @abc.abstractmethod
    def _draw(self, position: Tensor, first: bool) -> Tensor:
        """New values for all simulations. `first` is set at the start of an episode."""

    def _uniform(self, low: float, high: float) -> Tensor:
        return torch.empty_like(self.values[:, 0]).uniform_(low, high, generator=self.generator)

    def restart(self, mask: Tensor, position: Tensor, first: bool = True) -> None:
        """Draw new commands under `mask` [N]."""
        self.values = torch.where(mask[:, None], self._draw(position, first), self.values)

    def advance(self, position: Tensor, dt: float) -> None:  # noqa: B027
        """Let `dt` seconds pass."""


class TimedCommand(Command):
    """Three numbers, then the seconds after which others are drawn."""

    WIDTH = 4

    def advance(self, position: Tensor, dt: float) -> None:
        self.values[:, SECONDS_LEFT] -= dt
        self.restart(self.values[:, SECONDS_LEFT] <= 0, position, first=False)


class VelocityCommand(Command):
    """One that asks for a velocity along the floor."""

    @abc.abstractmethod
    def velocity_error(self, velocity: Tensor) -> Tensor:
        """The m/s [N] by which a velocity [N, 2] is off."""

    def keep_velocity(self, mask: Tensor, velocity: Tensor) -> None:
        """Under `mask`, let a body that starts at that velocity go on for a moment."""


class Direction(VelocityCommand):
    """Move along one direction, at `TARGET_SPEED` or more."""

    WIDTH = 2

    def _draw(self, position: Tensor, first: bool) -> Tensor:
        return _unit(self._uniform(-math.pi, math.pi))

    def reward(self, step: Outcome) -> Tensor:
        """From 0 to 1 [N]."""
        return direction_reward((_velocity(step) * self.values).sum(dim=1))

    def velocity_error(self, velocity: Tensor) -> Tensor:
        along = (velocity * self.values).sum(dim=1, keepdim=True)
        return (velocity - along.clamp(*BRISK_SPEEDS) * self.values).norm(dim=1)


class CharacterCommand(TimedCommand):
    """Where a character is to go, and a speed between `speeds` in m/s."""

    NAME: str  # of its reward term
    SPEEDS: Range  # by default

    def __init__(self, like: Tensor, speeds: Range, generator: torch.Generator) -> None:
        super().__init__(like, generator)
        self.speeds = speeds

    @abc.abstractmethod
    def observe(self, position: Tensor) -> Tensor:
        """[N, 3]: a unit direction in the world's frame, and a speed or a distance."""

    @abc.abstractmethod
    def reward(self, step: Outcome) -> Tensor:
        """From 0 to 1 [N]."""


class Heading(CharacterCommand, VelocityCommand):
    """Move along a direction at a speed. Both change every few seconds."""

    NAME = "heading"
    SPEEDS = (0.8, 1.2)

    def _draw(self, position: Tensor, first: bool) -> Tensor:
        angle = self._uniform(-math.pi, math.pi)
        if not first:  # a quarter turn at most
            angle = angle / 2 + torch.atan2(self.values[:, 1], self.values[:, 0])
        speed = self._uniform(*self.speeds)
        seconds = self._uniform(*COMMAND_SECONDS)
        return torch.column_stack([_unit(angle), speed, seconds])

    def observe(self, position: Tensor) -> Tensor:
        return self.values[:, :SECONDS_LEFT]

    def reward(self, step: Outcome) -> Tensor:
        return velocity_reward(_velocity(step), self.values[:, XY], self.values[:, SPEED])

    def velocity_error(self, velocity: Tensor) -> Tensor:
        return (velocity - self.values[:, XY] * self.values[:, SPEED, None]).norm(dim=1)

    def keep_velocity(self, mask: Tensor, velocity: Tensor) -> None:
        direction = _unit(torch.atan2(velocity[:, 1], velocity[:, 0]))
        speed = velocity.norm(dim=1).clamp(*self.speeds)
        kept = torch.column_stack([direction, speed, self._uniform(*KEPT_SECONDS)])
        self.values = torch.where(mask[:, None], kept, self.values)


class Target(CharacterCommand):
    """Go to a point, at a speed. Another follows when it is reached, or when time is up."""

    NAME = "target"
    SPEEDS = (1.0, 1.0)

    def _draw(self, position: Tensor, first: bool) -> Tensor:
        distance = self._uniform(*TARGET_DISTANCES)
        speed = self._uniform(*self.speeds)
        point = position + distance[:, None] * _unit(self._uniform(-math.pi, math.pi))
        return torch.column_stack([point, speed, distance / speed + SPARE_SECONDS])

    def _towards(self, position: Tensor) -> tuple[Tensor, Tensor]:
        """The direction [N, 2] and the distance [N] to the point."""
        offset = self.values[:, XY] - position
        distance = offset.norm(dim=1)
        return offset / distance.clamp(min=1e-6)[:, None], distance

    def _reached(self, position: Tensor) -> Tensor:
        return (self.values[:, XY] - position).norm(dim=1) < TARGET_RADIUS

    def observe(self, position: Tensor) -> Tensor:
        direction, distance = self._towards(position)
        return torch.column_stack([direction, distance.clamp(max=FARTHEST_SEEN)])

    def reward(self, step: Outcome) -> Tensor:
        direction, _ = self._towards(step.before)
        moving = velocity_reward(_velocity(step), direction, self.values[:, SPEED])
        return torch.where(self._reached(step.after), 1.0, moving)

    def advance(self, position: Tensor, dt: float) -> None:
        left = self.values[:, SECONDS_LEFT]
        reached = self._reached(position) & left.isfinite()  # a user's own target stays for good
        self.values[:, SECONDS_LEFT] = torch.where(reached, left.clamp(max=REACHED_SECONDS), left)
        super().advance(position, dt)


class Joystick(TimedCommand):
    """Forward, sideways and turning speeds within `limits` [3, 2], each for a few seconds."""

    LIMITS = ((0.0, 1.5), (-0.3, 0.3), (-1.0, 1.0))  # by default, in m/s and rad/s
    STANDING_SHARE = 0.05

    def __init__(
        self, like: Tensor, limits: Sequence[Sequence[float]], generator: torch.Generator
    ) -> None:
        super().__init__(like, generator)
        self.limits = limits

    @property
    def command(self) -> Tensor:
        """The three speeds [N, 3]."""
        return self.values[:, :SECONDS_LEFT]

    def _draw(self, position: Tensor, first: bool) -> Tensor:
        moving = self._uniform(0, 1) > self.STANDING_SHARE
        speeds = [self._uniform(low, high) * moving for low, high in self.limits]
        return torch.stack([*speeds, self._uniform(*COMMAND_SECONDS)], dim=1)


# The command of each character env.
GOALS: dict[str, type[CharacterCommand] | None] = {
    "Character-v0": None,
    "CharacterHeading-v0": Heading,
    "CharacterTarget-v0": Target,
}
