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
from .rewards import Outcome, Term
from .rules import LocomotionRules

PROBES = 2048  # the steps that measure the Jacobian of `actions_between`
CORRECTIONS = 3  # of its guess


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

    cloning_noise = 0.2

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
        """Inverse dynamics by trial steps, corrected each time through the mean Jacobian.

        It is rough, as a contact hides much of what a leg does, but it is a good first guess.
        """
        low = torch.tensor(self.spec.action_low)
        high = torch.tensor(self.spec.action_high)
        wanted = next_state[:, self.spec.position_dim :]
        action = torch.zeros(len(state), len(low))
        reached = self._velocities_after(state, action)

        noise = torch.rand(action[:PROBES].shape, generator=torch.Generator().manual_seed(0))
        probes = (noise - 0.5) * (high - low) / 2
        effects = self._velocities_after(state[:PROBES], probes) - reached[:PROBES]
        inverse_jacobian = torch.linalg.pinv(torch.linalg.pinv(probes) @ effects)

        for correction in range(CORRECTIONS):
            if correction:
                reached = self._velocities_after(state, action)
            action = (action + (wanted - reached) @ inverse_jacobian).clamp(low, high)
        self.term_means()  # so that these steps are not logged as the policy's
        return action

    def _velocities_after(self, state: Tensor, action: Tensor) -> Tensor:
        """For any number of rows, `num_envs` at a time."""
        every = torch.ones(self.num_envs, dtype=torch.bool)
        next_states = []
        for first in range(0, len(state), self.num_envs):
            rows = torch.arange(first, first + self.num_envs) % len(state)
            self.reset(every, state[rows])
            step = self.step(action[rows])
            diverged = step.diverged.cpu()[:, None]
            next_states.append(torch.where(diverged, state[rows], step.next_state.cpu()))
        return torch.cat(next_states)[: len(state), self.spec.position_dim :]
