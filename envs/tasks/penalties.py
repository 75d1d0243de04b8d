"""The penalties that any task may have. Each gives a cost [N] of 0 or more for a step."""

import torch
from torch import Tensor

from ..body.kinematics import SLIDE
from ..body.rig import Rig
from ..features.cadence import Cadence, StepCounter
from ..features.layout import QVEL_FLOOR
from ..physics.engine import Physics
from .commands import VelocityCommand
from .rewards import Outcome, Remembering

FREE_RANGE = 0.98  # the share of a joint's range that costs nothing
PACE_SECONDS = 0.25  # a gait sways, so a speed's error is that of the velocity over about so long


def action_rate(step: Outcome) -> Tensor:
    """The mean squared change of the action. An episode's first step has none."""
    return (step.action - step.previous_action).square().mean(dim=1) * (step.age > 0)


class JointLimit:
    """The radians or metres by which the joints, in sum, are beyond their free range."""

    def __init__(self, physics: Physics) -> None:
        model = physics.model
        limited = (model.jnt_limited > 0) & (model.jnt_type >= SLIDE)
        low, high = physics.qpos.new_tensor(model.jnt_range[limited]).T
        self._columns = physics.qpos.new_tensor(model.jnt_qposadr[limited], dtype=torch.long)
        self._middle = (high + low) / 2
        self._half_width = FREE_RANGE * (high - low) / 2

    def __call__(self, step: Outcome) -> Tensor:
        from_middle = (step.physics.qpos[:, self._columns] - self._middle).abs()
        return (from_middle - self._half_width).relu().sum(dim=1)


class SpeedError(Remembering):
    """The tanh of the m/s between the commanded velocity and the body's, smoothed [N, 2].

    It is bounded, or a body that is far off would rather fall.
    """

    key = "_pace"

    def __init__(self, command: VelocityCommand, physics: Physics) -> None:
        self._command = command
        self.values = torch.zeros_like(physics.qvel[:, QVEL_FLOOR])

    def restart(self, mask: Tensor, physics: Physics, from_state: bool) -> None:
        velocity = physics.qvel[:, QVEL_FLOOR]
        self.values = torch.where(mask[:, None], velocity, self.values)
        if from_state:  # a start in mid-stride would otherwise pay at once
            self._command.keep_velocity(mask, velocity)

    def __call__(self, step: Outcome) -> Tensor:
        velocity = (step.after - step.before).nan_to_num() / step.dt
        self.values = self.values.lerp(velocity, min(step.dt / PACE_SECONDS, 1))
        return self._command.velocity_error(self.values).tanh()


class QuickSteps(Remembering):
    """The share of its time in the clips by which a footstep fell short.

    It is paid when the footstep ends, for each env step that the footstep took.
    """

    key = "footsteps"

    def __init__(self, cadence: Cadence, rig: Rig, physics: Physics) -> None:
        self._cadence = cadence
        self._counter = StepCounter(rig, physics.qpos, cadence.feet)

    @property
    def values(self) -> Tensor:
        return self._counter.values

    @values.setter
    def values(self, values: Tensor) -> None:
        self._counter.values = values

    def restart(self, mask: Tensor, physics: Physics, from_state: bool) -> None:
        self._counter.restart(mask, physics.qpos)

    def __call__(self, step: Outcome) -> Tensor:
        seconds, speed = self._counter.advance(step.physics.qpos.nan_to_num(), step.dt)
        return self._cadence.haste(seconds, speed) * seconds / step.dt
