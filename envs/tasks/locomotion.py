"""Gymnasium's locomotion envs, batched.

The state is the observation's opening columns, `qpos` without the root's position on the floor and
then `qvel`. The rewards of Humanoid and Ant leave out the contact cost: `mujoco.batch` does not
give the contact forces that Gymnasium reads.
"""

from typing import Any

import torch
from torch import Tensor

from ..physics.engine import Physics
from ..protocol import EnvSpec
from .base import Outcome, Task
from .goals import Direction
from .rules import Body


class Locomotion(Task):
    """`body` holds the env's rules. The keywords are those of `Task`."""

    def __init__(self, spec: EnvSpec, body: Body, physics: Physics, **options: Any) -> None:
        self.spec, self.body = spec, body
        mass = physics.qpos.new_tensor(physics.model.body_mass)
        self._to_centre = torch.kron(mass[:, None] / mass.sum(), torch.eye(3, 2).to(mass))
        super().__init__(physics, spec.dt, physics.model.qpos0, body.hidden, **options)
        self.randomisers, self.reward_terms = [self._reset_noise], [self._gymnasium_reward]
        if body.steered:
            self.goal = Direction(physics.qpos, self.generator)
            self.reward_terms = [self._goal_reward]

    def observe(self) -> tuple[Tensor, Tensor]:
        clip = self.body.velocity_clip
        columns = [self.physics.qpos[:, self.body.hidden :], self.physics.qvel.clamp(-clip, clip)]
        state = torch.cat(columns, dim=1).to(self.device, torch.float32)
        return torch.cat([state, self.goal.values.to(state)], dim=1) if self.goal else state, state

    def _fallen(self) -> Tensor:
        return ~self.body.healthy(self.physics.qpos, self.physics.qvel)

    def _gymnasium_reward(self, step: Outcome) -> Tensor:
        body, speed = self.body, (step.after - step.before)[:, 0] / step.dt
        gain = body.forward_weight * speed + body.healthy_reward * ~step.fallen
        return gain - body.ctrl_cost * step.ctrl.square().sum(dim=1)

    def _tracked_point(self) -> Tensor:
        if self.body.tracked == "mass":
            return self.physics.field("xipos").flatten(1) @ self._to_centre
        if self.body.tracked == "torso":
            return self.physics.field("xpos")[:, 1, :2].clone()
        return super()._tracked_point()

    def _reset_noise(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        noise = self.body.reset_noise
        qpos += torch.empty_like(qpos).uniform_(-noise, noise, generator=generator)
        if self.body.normal_velocity_noise:
            qvel.normal_(0.0, noise, generator=generator)
        else:
            qvel.uniform_(-noise, noise, generator=generator)

    @property
    def direction(self) -> Tensor | None:
        """[N, 2], if the body is steered."""
        return self.goal.values if self.goal else None
