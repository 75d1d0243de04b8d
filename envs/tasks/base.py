"""What every batched MuJoCo task shares: the step, the reset and the saved state."""

import abc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..physics.engine import Physics
from ..protocol import EnvSpec, Step
from .goals import Goal


@dataclass(frozen=True)
class Outcome:
    """What a step did, for the terms of the task's reward."""

    before: Tensor  # [N, 1 or 2], the tracked point on the floor
    after: Tensor
    dt: float
    ctrl: Tensor
    fallen: Tensor


RewardFunction = Callable[[Outcome], Tensor]
Randomiser = Callable[[Tensor, Tensor, torch.Generator], None]  # changes `qpos` and `qvel` in place


class Task(abc.ABC):
    """A subclass describes the body, and plugs in its goal, reward terms and randomisers.

    A step takes `dt` seconds, and an episode `horizon` steps at most. `stance` is the `qpos` of an
    ordinary reset, and a state leaves out its first `hidden` columns.
    """

    spec: EnvSpec
    goal: Goal | None = None
    reward_terms: Sequence[RewardFunction] = ()  # which are added up
    randomisers: Sequence[Randomiser] = ()  # of each ordinary reset

    def __init__(
        self,
        physics: Physics,
        dt: float,
        stance: Any,
        hidden: int,
        *,
        horizon: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.physics, self.dt, self.horizon, self.device = physics, dt, horizon, device
        self.num_envs, self.seconds_simulating = len(physics.qpos), 0.0
        self.substeps = round(dt / physics.model.opt.timestep)
        self.asynchronous, self.check = physics.asynchronous, physics.check
        self.generator = torch.Generator(physics.qpos.device).manual_seed(seed)
        self.age = physics.qpos.new_zeros(self.num_envs, dtype=torch.long)
        self._stance, self._hidden = physics.qpos.new_tensor(stance), hidden
        self.position = self._tracked_point()

    @abc.abstractmethod
    def observe(self) -> tuple[Tensor, Tensor]:
        """The observations and the states, on `device`."""

    @abc.abstractmethod
    def _fallen(self) -> Tensor: ...

    def _control(self, action: Tensor) -> Tensor:
        return action

    def _tracked_point(self) -> Tensor:
        return self.physics.qpos[:, : self._hidden].clone()

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        physics, mask = self.physics, mask.to(self.age.device)
        if state is None:
            qpos, qvel = self._stance.repeat(self.num_envs, 1), torch.zeros_like(physics.qvel)
            for randomise in self.randomisers:
                randomise(qpos, qvel, self.generator)
        else:
            full = torch.nn.functional.pad(state.to(physics.qpos), (self._hidden, 0))
            qpos, qvel = full.tensor_split([len(self._stance)], dim=1)
        physics.set_state(mask, qpos, qvel)
        self.position = torch.where(mask[:, None], self._tracked_point(), self.position)
        if self.goal:
            self.goal.restart(mask, self.position)
        self.age = self.age * ~mask
        return self.observe()

    def step(self, action: Tensor) -> Step:
        ctrl, started = self._control(action.to(self.physics.qpos)), time.perf_counter()
        diverged = self.physics.step(ctrl, self.substeps)
        self.seconds_simulating += time.perf_counter() - started
        outcome = Outcome(self.position, self._tracked_point(), self.dt, ctrl, self._fallen())
        reward = torch.stack([term(outcome) for term in self.reward_terms], dim=1)
        self.position, self.age = outcome.after, self.age + 1
        if self.goal:
            self.goal.advance(self.position, self.dt)
        return Step(
            *self.observe(),
            reward=reward.sum(dim=1, keepdim=True).to(self.device, torch.float32),
            terminated=outcome.fallen.to(self.device),
            truncated=(self.age >= self.horizon).to(self.device),
            diverged=diverged.to(self.device),
        )

    def _goal_reward(self, outcome: Outcome) -> Tensor:
        assert self.goal is not None
        return self.goal.reward(outcome.before, outcome.after, outcome.dt)

    def state_dict(self) -> dict[str, Any]:
        saved = {"physics": self.physics.snapshot(), "generator": self.generator.get_state()}
        goal = self.goal and self.goal.values.clone()
        return saved | {"position": self.position.clone(), "age": self.age, "goal": goal}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        # A GPU's generator has another state than the CPU's.
        same_device = saved["generator"].shape == self.generator.get_state().shape
        if not (same_device and self.physics.restore(saved["physics"])):
            return False
        self.generator.set_state(saved["generator"])
        # Version 2 has no position of a character, and calls HumanoidDirection's goal a direction.
        self.position = saved.get("position", self._tracked_point()).to(self.position)
        self.age = saved["age"].to(self.age)
        if self.goal:
            self.goal.values = saved.get("direction", saved.get("goal", 0)).to(self.goal.values)
        return True

    def close(self) -> None:  # noqa: B027
        """Nothing to release: the thread pool ends with the object."""
