"""What every batched MuJoCo task shares: the step, the reset and the saved state."""

import abc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from ..physics.cpu import CpuPhysics
from ..physics.engine import Physics
from ..protocol import EnvSpec, Step
from .goals import Goal
from .randomise import Pushes, Randomiser, StartNoise


@dataclass(frozen=True)
class Outcome:
    """What a step did, for the terms of the task's reward."""

    before: Tensor  # [N, 1 or 2], the tracked point on the floor
    after: Tensor
    dt: float
    ctrl: Tensor
    fallen: Tensor


RewardFunction = Callable[[Outcome], Tensor]


class Task(abc.ABC):
    """A subclass describes the body, and plugs in its goal, reward terms and randomisers.

    A step takes `dt` seconds, and an episode `horizon` steps at most. `stance` is the `qpos` of an
    ordinary reset, and a state leaves out its first `hidden` columns.
    """

    spec: EnvSpec
    goal: Goal | None = None
    reward_terms: Sequence[RewardFunction] = ()  # which are added up
    randomisers: Sequence[Randomiser] = ()  # of each ordinary reset
    # More randomisers of those resets, and of each step. They rest while actions are held.
    start_disturbances: Sequence[Randomiser] = ()
    step_disturbances: Sequence[Randomiser] = ()
    # What replaces the model's integrator and its time step while actions are "held", or "refined".
    integrators: Mapping[str, tuple[int, float]] = {}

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
        self.position, self._held, self._refined = self._tracked_point(), 1, False

    @abc.abstractmethod
    def observe(self) -> tuple[Tensor, Tensor]:
        """The observations and the states, on `device`."""

    @abc.abstractmethod
    def _fallen(self) -> Tensor: ...

    def _control(self, action: Tensor) -> Tensor:
        return action

    def _tracked_point(self) -> Tensor:
        return self.physics.qpos[:, : self._hidden].clone()

    def disturb(self, push_speed: float, start_noise: float) -> None:
        """Teach the policy to recover, with pushes of up to so many m/s and noise in radians."""
        self.step_disturbances = [Pushes(push_speed, self._hidden, self.dt)] if push_speed else []
        self.start_disturbances = [StartNoise(start_noise)] if start_noise else []

    def _unless_held(self, disturbances: Sequence[Randomiser]) -> Sequence[Randomiser]:
        return disturbances if self._held == 1 else ()

    def hold(self, steps: int) -> None:
        """Falls are then noticed, and rewards measured, only at the end of those steps."""
        self._held = steps
        self._choose_integrator()

    def refine_physics(self) -> None:
        """From now on, step nearly as the plain env does."""
        if not self._refined:
            self._refined = True
            self._choose_integrator()

    def _choose_integrator(self) -> None:
        option, seconds = self.physics.model.opt, self._held * self.dt
        own = (int(option.integrator), float(option.timestep))
        stage = "refined" if self._refined else "held" if self._held > 1 else ""
        integrator, timestep = self.integrators.get(stage, own)
        self.substeps = max(round(seconds / timestep), 1)
        if self.integrators:
            timestep = seconds / self.substeps if stage in self.integrators else timestep
            cast(CpuPhysics, self.physics).set_integrator(integrator, timestep)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        physics, mask = self.physics, mask.to(self.age.device)
        if state is None:
            qpos, qvel = self._stance.repeat(self.num_envs, 1), torch.zeros_like(physics.qvel)
            for randomise in (*self.randomisers, *self._unless_held(self.start_disturbances)):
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
        for randomise in self._unless_held(self.step_disturbances):
            randomise(self.physics.qpos, self.physics.qvel, self.generator)
        ctrl, started = self._control(action.to(self.physics.qpos)), time.perf_counter()
        diverged = self.physics.step(ctrl, self.substeps)
        self.seconds_simulating += time.perf_counter() - started
        dt = self._held * self.dt
        outcome = Outcome(self.position, self._tracked_point(), dt, ctrl, self._fallen())
        reward = torch.stack([term(outcome) for term in self.reward_terms], dim=1)
        self.position, self.age = outcome.after, self.age + self._held
        if self.goal:
            self.goal.advance(self.position, dt)
        return Step(
            *self.observe(),
            reward=(self._held * reward.sum(dim=1, keepdim=True)).to(self.device, torch.float32),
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
