"""Gymnasium's locomotion envs, batched.

The state is the observation's opening columns, `qpos` without the root's position on the floor and
then `qvel`. The rewards of Humanoid and Ant leave out the contact cost: `mujoco.batch` does not
give the contact forces that Gymnasium reads.
"""

from typing import Unpack

import torch
from torch import Tensor

from ..physics.engine import Physics
from ..protocol import EnvSpec
from .base import Task, TaskKeywords
from .commands import Direction
from .events import Event, PositionNoise, VelocityNoise
from .integrators import Integrator
from .inversion import Inverter
from .rewards import Outcome, Term
from .rules import LocomotionRules


def forward_speed(step: Outcome) -> Tensor:
    """Along the world's x axis, in m/s."""
    return (step.after - step.before)[:, 0] / step.dt


def healthy(step: Outcome) -> Tensor:
    """1 for a step that is not a fall."""
    return ~step.fallen


def squared_control(step: Outcome) -> Tensor:
    """The sum over the actuators."""
    return step.ctrl.square().sum(dim=1)


class Locomotion(Task):
    """A stock env, by its `rules`."""

    cloning_noise = 0.05

    def __init__(
        self,
        spec: EnvSpec,
        rules: LocomotionRules,
        physics: Physics,
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        self.spec = spec
        self.rules = rules
        mass = physics.qpos.new_tensor(physics.model.body_mass)
        # From all links' centres of mass, side by side, to the body's on the floor.
        self._to_centre = torch.kron(mass[:, None] / mass.sum(), torch.eye(3, 2).to(mass))
        super().__init__(physics, spec.dt, physics.model.qpos0, rules.floor_axes, **keywords)

        self.add_event(Event(PositionNoise(slice(None), rules.reset_noise), "reset"))
        velocity_noise = VelocityNoise(rules.reset_noise, rules.normal_velocity_noise)
        self.add_event(Event(velocity_noise, "reset"))
        if rules.steered:
            self.goal = Direction(physics.qpos, self.generator)
            self.add_reward(Term("direction", self.goal.reward))
        else:
            self.add_reward(Term("forward", forward_speed, rules.forward_weight))
            self.add_reward(Term("healthy", healthy, rules.healthy_reward))
            self.add_reward(Term("control", squared_control, -rules.ctrl_cost))

    @property
    def direction(self) -> Tensor | None:
        """[N, 2], if the body is steered."""
        return self.goal.values if self.goal else None

    def observe(self) -> tuple[Tensor, Tensor]:
        clip = self.rules.velocity_clip
        columns = [self.physics.qpos[:, self.floor_axes :], self.physics.qvel.clamp(-clip, clip)]
        state = torch.cat(columns, dim=1).to(self.device, torch.float32)
        obs = self.sensors.read(state, self.generator)
        if self.goal:
            obs = torch.cat([obs, self.goal.values.to(state)], dim=1)
        return obs, state

    def _fallen(self) -> Tensor:
        return ~self.rules.healthy(self.physics.qpos, self.physics.qvel)

    def _tracked_point(self) -> Tensor:
        if self.rules.tracked == "mass":
            return self.physics.field("xipos").flatten(1) @ self._to_centre
        if self.rules.tracked == "torso":
            return self.physics.field("xpos")[:, 1, :2].clone()
        return super()._tracked_point()

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """Unchanged: torques, unlike a servo's targets, correct no error."""
        return state

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """By trial steps, on the most accurate physics that the run has."""
        model = self.physics.model
        own = Integrator(int(model.opt.integrator), model.opt.timestep)
        integrator = self.integrators.refined if self.integrators else own
        inverter = Inverter(model, integrator, self.dt, self.physics.threads)
        return inverter.actions_between(state, next_state)
