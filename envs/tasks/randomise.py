"""What makes training harder than the plain env, so that a policy also works beyond it."""

from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import torch
from torch import Tensor

from ..physics.engine import Varied

# Changes the `qpos` and `qvel` of all simulations in place.
Randomiser = Callable[[Tensor, Tensor, torch.Generator], None]
PLACE_COLUMNS = 3  # of `qpos`: a free root's position, or a planar root's position and angle
SPEED_A_RADIAN = 5.0  # of start noise: rad/s or m/s
PUSH_SECONDS = 1.0  # between pushes, on average


def uniform(like: Tensor, size: float, generator: torch.Generator) -> Tensor:
    return torch.empty_like(like).uniform_(-size, size, generator=generator)


@dataclass(frozen=True)
class StartNoise:
    radians: float

    def __call__(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        qpos[:, PLACE_COLUMNS:] += uniform(qpos[:, PLACE_COLUMNS:], self.radians, generator)
        qvel += uniform(qvel, SPEED_A_RADIAN * self.radians, generator)


@dataclass(frozen=True)
class Pushes:
    """Sudden changes of the root's velocity along the floor, which has that many `axes`."""

    speed: float
    axes: int
    dt: float

    def __call__(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        pushed = uniform(qvel[:, :1], PUSH_SECONDS, generator).abs() < self.dt
        qvel[:, : self.axes] += pushed * uniform(qvel[:, : self.axes], self.speed, generator)


@dataclass(frozen=True)
class Randomisation:
    """The options of the same names. All are off by default."""

    random_friction: float = 0.0
    random_mass: float = 0.0
    random_com: float = 0.0
    random_gains: float = 0.0
    random_joint_zero: float = 0.0
    sensor_noise: float = 0.0
    action_delay: float = 0.0
    action_rate_coef: float = 0.0
    joint_limit_coef: float = 0.0
    speed_error_coef: float = 0.0
    cadence_coef: float = 0.0

    def vary_models(self, physics: Varied, generator: torch.Generator) -> None:
        """Give each simulation a model of its own, for good."""
        model, first = physics.model, physics.qpos[:, :1]

        def factors(spread: float, columns: int = 1) -> Tensor:
            return 1 + uniform(first.expand(-1, columns).contiguous(), spread, generator)

        if self.random_friction:
            # Of every geom, as either of a contact's two may decide. A <pair> ignores its geoms',
            # and has one of its own for each direction along the surface.
            grip = factors(self.random_friction)
            physics.model_field("geom_friction")[..., 0] *= grip
            if model.npair:
                physics.model_field("pair_friction")[..., :2] *= grip[..., None]
        if self.random_gains:
            strength, damping = (factors(self.random_gains, model.nactuator) for _ in range(2))
            physics.model_field("actuator_gainprm")[..., 0] *= strength
            physics.model_field("actuator_biasprm")[..., 1] *= strength
            physics.model_field("actuator_biasprm")[..., 2] *= damping
        if self.random_mass:
            heavier = factors(self.random_mass, model.nbody)
            physics.model_field("body_mass").mul_(heavier)
            physics.model_field("body_inertia").mul_(heavier[..., None])
        if self.random_com:
            shift = factors(self.random_com, 3) - 1
            physics.model_field("body_ipos")[:, _heaviest(model)] += shift
        if self.random_mass or self.random_com:
            physics.model_changed()


def _heaviest(model: mujoco.MjModel) -> int:
    """The heaviest link that can move, so none of the scenery."""
    moves = model.body_weldid > 0
    return int((model.body_mass * moves).argmax())


def delayed(ctrl: Tensor, earlier: Tensor, delay: Tensor, substeps: int) -> Tensor:
    """Each substep's control [N, substeps, nu], if `ctrl` comes `delay` [N, 1] substeps late.

    The substep in which it arrives gets the mean over its time.
    """
    share = (delay - torch.arange(substeps, device=delay.device)).clamp(0, 1)
    return ctrl[:, None].lerp(earlier[:, None], share[..., None])
