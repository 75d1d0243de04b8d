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

PROBES, TRIALS = 2048, 3  # of `actions_between`: steps that measure the Jacobian, and corrections


class Locomotion(Task):
    """`body` holds the env's rules. The keywords are those of `Task`."""

    rehearsal_noise = 0.2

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
        seen = self._sensed(state)
        return torch.cat([seen, self.goal.values.to(state)], dim=1) if self.goal else seen, state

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

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """Unchanged: torques, unlike a servo's targets, correct no error."""
        return state

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """Inverse dynamics by trial steps, corrected each time through the mean Jacobian.

        It is rough, as a contact hides much of what a leg does, but it is a good first guess.
        """
        low, high = torch.tensor(self.spec.action_low), torch.tensor(self.spec.action_high)
        action, wanted = torch.zeros(len(state), len(low)), next_state[:, self.spec.position_dim :]
        reached = self._velocities_after(state, action)
        noise = torch.rand(action[:PROBES].shape, generator=torch.Generator().manual_seed(0))
        probes = (noise - 0.5) * (high - low) / 2
        effects = self._velocities_after(state[:PROBES], probes) - reached[:PROBES]
        inverse = torch.linalg.pinv(torch.linalg.pinv(probes) @ effects)
        for trial in range(TRIALS):
            reached = self._velocities_after(state, action) if trial else reached
            action = (action + (wanted - reached) @ inverse).clamp(low, high)
        return action

    def _velocities_after(self, state: Tensor, action: Tensor) -> Tensor:
        """For any number of rows, `num_envs` at a time."""
        every, found = torch.ones(self.num_envs, dtype=torch.bool), []
        for first in range(0, len(state), self.num_envs):
            rows = torch.arange(first, first + self.num_envs) % len(state)
            self.reset(every, state[rows])
            step = self.step(action[rows])
            found.append(
                torch.where(step.diverged.cpu()[:, None], state[rows], step.next_state.cpu())
            )
        return torch.cat(found)[: len(state), self.spec.position_dim :]

    @property
    def direction(self) -> Tensor | None:
        """[N, 2], if the body is steered."""
        return self.goal.values if self.goal else None
