"""The faults of real hardware: sensors that err, and actions that arrive late.

Each simulation's own faults are drawn by a startup event, and then filter what passes through.
"""

from collections import deque

import torch
from torch import Tensor

from ..body.kinematics import SLIDE
from ..physics.engine import Physics
from .events import Simulations, uniform

# The most that --sensor-noise 1 adds.
POSITION_NOISE = 0.01  # rad or m
SPEED_NOISE = 0.5  # rad/s or m/s
TILT_NOISE = 0.05  # to each component of a unit vector
GYRO_NOISE = 0.2  # rad/s


class Sensors:
    """What the policy is told of its body.

    Attributes:
        noise: The scale of the noise, where 1 is that of a real robot.
        zero_error: The most radians by which an encoder's zero is off.
        offsets: [N, nq], each encoder's own error.
    """

    def __init__(self, physics: Physics, noise: float = 0.0, zero_error: float = 0.0) -> None:
        self.noise = noise
        self.zero_error = zero_error
        self.offsets = torch.zeros_like(physics.qpos)
        self._physics = physics

    def draw_offsets(self, sims: Simulations) -> None:
        """The startup event. The hinges below the root are those that have encoders."""
        model = sims.physics.model
        hinges = model.jnt_qposadr[(model.jnt_type > SLIDE) & (model.jnt_bodyid > 1)].tolist()
        self.offsets[:, hinges] = uniform(sims.qpos[:, hinges], self.zero_error, sims.generator)

    def read(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """A state [N, state] as the policy sees it."""
        if not (self.noise or self.zero_error):
            return state
        of_qpos = uniform(self.offsets, self.noise * POSITION_NOISE, generator).add_(self.offsets)
        of_qvel = uniform(self._physics.qvel, self.noise * SPEED_NOISE, generator)
        errors = torch.cat([of_qpos, of_qvel], dim=1)
        return state + errors[:, -state.shape[1] :].to(state)


class ActionDelay:
    """Each simulation's actions arrive late, by `seconds` [N, 1] of its own of up to `longest`."""

    def __init__(self, physics: Physics, longest: float = 0.0) -> None:
        self.longest = longest
        self.seconds = torch.zeros_like(physics.qpos[:, :1])

    def draw_seconds(self, sims: Simulations) -> None:
        """The startup event."""
        self.seconds = uniform(self.seconds, self.longest, sims.generator).abs()

    def __call__(
        self, ctrl: Tensor, earlier: Tensor, age: Tensor, substeps: int, dt: float
    ) -> Tensor:
        """What the actuators get in a step of `dt` seconds, as `Physics.step` takes it.

        Args:
            ctrl: [N, nu], of this step.
            earlier: [N, nu], of the last one.
            age: [N], the episode's steps so far. Its first action is not late.
        """
        if not self.longest:
            return ctrl
        late_substeps = self.seconds * (age > 0)[:, None] * substeps / dt
        return delayed(ctrl, earlier, late_substeps, substeps)


class StepDelay:
    """Like `ActionDelay`, but by whole `steps`, and for one simulation.

    An episode's first control stands in until the next is due.
    """

    def __init__(self, steps: int) -> None:
        self._waiting: deque[Tensor] = deque(maxlen=steps + 1)

    def __call__(
        self, ctrl: Tensor, earlier: Tensor, age: Tensor, substeps: int, dt: float
    ) -> Tensor:
        if age == 0:
            self._waiting.clear()
        self._waiting.append(ctrl)
        return self._waiting[0]


def delayed(ctrl: Tensor, earlier: Tensor, delay: Tensor, substeps: int) -> Tensor:
    """Each substep's control [N, substeps, nu], if `ctrl` comes `delay` [N, 1] substeps late.

    The substep in which it arrives gets the mean over its time.
    """
    share = (delay - torch.arange(substeps, device=delay.device)).clamp(0, 1)
    return ctrl[:, None].lerp(earlier[:, None], share[..., None])
