"""Gymnasium's locomotion envs, batched.

The state is the observation's opening columns, `qpos` without the root's position on the floor and
then `qvel`. The rewards of Humanoid and Ant leave out the contact cost: `mujoco.batch` does not
give the contact forces that Gymnasium reads.
"""

import math
import time
from typing import Any

import torch
from torch import Tensor

from ..physics.engine import Physics
from ..protocol import EnvSpec, Step
from .rules import Body

TARGET_SPEED = 1.4  # m/s


def direction_reward(speed: Tensor) -> Tensor:
    """Of the speed along the direction."""
    return (-2 * (TARGET_SPEED - speed).relu().square()).exp()


class Locomotion:
    def __init__(
        self,
        spec: EnvSpec,
        body: Body,
        physics: Physics,
        *,
        horizon: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.spec, self.body, self.physics, self.device = spec, body, physics, device
        self.horizon = horizon
        self.num_envs = len(physics.qpos)
        self.substeps = round(spec.dt / physics.model.opt.timestep)
        self.seconds_simulating = 0.0
        self.asynchronous, self.check = physics.asynchronous, physics.check
        self.generator = torch.Generator(physics.qpos.device).manual_seed(seed)
        self._qpos0 = physics.qpos.new_tensor(physics.model.qpos0)
        mass = physics.qpos.new_tensor(physics.model.body_mass)
        self._to_centre = torch.kron(
            mass[:, None] / mass.sum(), mass.new_tensor([[1, 0], [0, 1], [0, 0]])
        )
        self.age = physics.qpos.new_zeros(self.num_envs, dtype=torch.long)
        self.position = self._tracked_point()  # [N, 1 or 2], on the floor

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mask = mask.to(self.age.device)
        self._restart(mask, *(self._noisy_stance() if state is None else self._unpack(state)))
        self.position = torch.where(mask[:, None], self._tracked_point(), self.position)
        self.age = self.age * ~mask
        return self._observe()

    def step(self, action: Tensor) -> Step:
        ctrl = action.to(self.physics.qpos)
        started = time.perf_counter()
        diverged = self.physics.step(ctrl, self.substeps)
        self.seconds_simulating += time.perf_counter() - started
        before, self.position = self.position, self._tracked_point()
        healthy = self.body.healthy(self.physics.qpos, self.physics.qvel)
        reward = self._reward((self.position - before) / self.spec.dt, healthy, ctrl)
        self.age = self.age + 1
        return Step(
            *self._observe(),
            reward=reward[:, None].to(self.device, torch.float32),
            terminated=~healthy.to(self.device),
            truncated=(self.age >= self.horizon).to(self.device),
            diverged=diverged.to(self.device),
        )

    def _restart(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        self.physics.set_state(mask, qpos, qvel)

    def _reward(self, velocity: Tensor, healthy: Tensor, ctrl: Tensor) -> Tensor:
        body = self.body
        gain = body.forward_weight * velocity[:, 0] + body.healthy_reward * healthy
        return gain - body.ctrl_cost * ctrl.square().sum(dim=1)

    def _observe(self) -> tuple[Tensor, Tensor]:
        clip = self.body.velocity_clip
        columns = [self.physics.qpos[:, self.body.hidden :], self.physics.qvel.clamp(-clip, clip)]
        state = torch.cat(columns, dim=1).to(self.device, torch.float32)
        return state, state

    def _tracked_point(self) -> Tensor:
        if self.body.tracked == "mass":
            return self.physics.field("xipos").flatten(1) @ self._to_centre
        if self.body.tracked == "torso":
            return self.physics.field("xpos")[:, 1, :2].clone()
        return self.physics.qpos[:, : self.body.hidden].clone()

    def _noisy_stance(self) -> tuple[Tensor, Tensor]:
        noise = self.body.reset_noise
        qpos, qvel = torch.empty_like(self.physics.qpos), torch.empty_like(self.physics.qvel)
        qpos.uniform_(-noise, noise, generator=self.generator)
        if self.body.normal_velocity_noise:
            qvel.normal_(0.0, noise, generator=self.generator)
        else:
            qvel.uniform_(-noise, noise, generator=self.generator)
        return self._qpos0 + qpos, qvel

    def _unpack(self, state: Tensor) -> tuple[Tensor, Tensor]:
        full = torch.nn.functional.pad(state.to(self.physics.qpos), (self.body.hidden, 0))
        return full[:, : len(self._qpos0)], full[:, len(self._qpos0) :]

    def state_dict(self) -> dict[str, Any]:
        return {
            "physics": self.physics.snapshot(),
            "position": self.position.clone(),
            "age": self.age,
            "generator": self.generator.get_state(),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        # A GPU's generator has another state than the CPU's.
        same_device = saved["generator"].shape == self.generator.get_state().shape
        if not (same_device and self.physics.restore(saved["physics"])):
            return False
        self.generator.set_state(saved["generator"])
        self.position, self.age = saved["position"].to(self.position), saved["age"].to(self.age)
        return True

    def close(self) -> None:
        """Nothing to release: the thread pool ends with the object."""


class DirectedLocomotion(Locomotion):
    """The observation is the state, then the direction."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.direction = torch.zeros_like(self.position)  # [N, 2]

    def _restart(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        super()._restart(mask, qpos, qvel)
        angle = torch.empty_like(self.direction[:, 0])
        angle.uniform_(-math.pi, math.pi, generator=self.generator)
        drawn = torch.stack([angle.cos(), angle.sin()], dim=1)
        self.direction = torch.where(mask[:, None], drawn, self.direction)

    def _reward(self, velocity: Tensor, healthy: Tensor, ctrl: Tensor) -> Tensor:
        return direction_reward((velocity * self.direction).sum(dim=1))

    def _observe(self) -> tuple[Tensor, Tensor]:
        _, state = super()._observe()
        return torch.cat([state, self.direction.to(state)], dim=1), state

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"direction": self.direction}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        if restored := super().load_state_dict(saved):
            self.direction = saved["direction"].to(self.direction)
        return restored
