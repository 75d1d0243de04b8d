"""Any Gymnasium env as a batched env, whose copies step in one process or in several."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor

from magail.base.errors import in_env

from .. import interactions
from ..protocol import EnvSpec, Stage, Step
from .masks import allows, legal_actions, stack_masks
from .pool import EnvPool, Sharing
from .spaces import env_action, flatten, success_of, width

Env = gymnasium.Env[Any, Any]
# Above those of `eval` and of selection, and within the 32 bits that many simulators take.
TRAINING_SEEDS = (2**31 + 2**24, 2**32)


class _Outcome(NamedTuple):
    """What a reset or one decision led to in one env."""

    obs: np.ndarray  # flat
    legal: np.ndarray | None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None  # None if the env does not say


class _Order(NamedTuple):
    """What one env is to do in a step."""

    action: object  # as the env takes it
    repeat: int


@dataclass
class _Copy:
    """One env of the batch. Its methods run in whichever process has it."""

    env: Env
    spec: EnvSpec

    def reset(self, seed: int | None) -> _Outcome:
        with in_env(self.spec.id):
            obs, info = self.env.reset(seed=seed)
        return _Outcome(flatten(self.spec.obs_parts, obs), legal_actions(self.spec, obs, info))

    def step(self, order: _Order) -> _Outcome:
        """Take an action for as long as the order says, the episode lasts and the env allows it."""
        total = 0.0
        success = None
        for _ in range(order.repeat):
            result = interactions.step_once(self.env.step, order.action)
            obs, reward, terminated, truncated, info = result
            total += float(np.asarray(reward).item())
            reported = success_of(info)
            if reported is not None:
                success = success or reported
            legal = legal_actions(self.spec, obs, info)
            if terminated or truncated or not allows(self.spec, legal, order.action):
                break
        flat = flatten(self.spec.obs_parts, obs)
        return _Outcome(flat, legal, total, bool(terminated), bool(truncated), success)


class GymBatch:
    """A `BatchedEnv` of `num_envs` envs from `make`. A resumed run starts fresh episodes.

    Args:
        threads: The most processes that share the envs, if they prove slow. It changes no result.
    """

    def __init__(
        self,
        make: Callable[[], Env],
        spec: EnvSpec,
        num_envs: int,
        *,
        seed: int,
        device: torch.device,
        sharing: Sharing,
        threads: int,
    ) -> None:
        self.spec = spec
        self.num_envs = num_envs
        self.device = device
        self.seconds_simulating = 0.0
        self._pool = EnvPool(lambda _: _Copy(make(), spec), num_envs, sharing, threads)
        self._action_repeat = 1
        self._seeds = np.random.default_rng(seed)
        self._seeded = [False] * num_envs
        self._obs = np.zeros((num_envs, width(spec.obs_parts)), np.float32)
        self._legal: list[np.ndarray | None] = [None] * num_envs

    @property
    def envs(self) -> list[Env]:
        """Those of the envs that are in this process, among which is the first."""
        return [copy.env for copy in self._pool.own.values()]

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Start new episodes where `mask` [N] is set. Returns all observations and states."""
        if state is not None:
            raise ValueError(f"{self.spec.id} cannot be put into a given state.")
        seeds = {index: self._next_seed(index) for index in mask.nonzero()[:, 0].tolist()}
        obs = self._observe(self._pool.call(_Copy.reset, seeds))
        return obs, obs[:, : self.spec.state_dim]

    def _next_seed(self, index: int) -> int | None:
        """An env is seeded for its first episode, and then goes on with its own generator."""
        if self._seeded[index]:
            return None
        self._seeded[index] = True
        return int(self._seeds.integers(*TRAINING_SEEDS))

    def _observe(self, outcomes: dict[int, _Outcome]) -> Tensor:
        for index, outcome in outcomes.items():
            self._obs[index] = outcome.obs
            self._legal[index] = outcome.legal
        return torch.tensor(self._obs, device=self.device)

    def legal_actions(self) -> Tensor | None:
        """Booleans [N, choices] for the next step, or None if every action is allowed."""
        legal = stack_masks(self.spec, self._legal)
        return None if legal is None else torch.from_numpy(legal).to(self.device)

    def set_stage(self, stage: Stage) -> None:
        """Of a stage, a plain env can follow only the action repeat."""
        self._action_repeat = stage.action_repeat

    def step(self, action: Tensor) -> Step:
        """Apply `action` [N, action], in the env's units."""
        actions = env_action(self.spec, action.cpu().numpy())
        orders = {index: _Order(own, self._action_repeat) for index, own in enumerate(actions)}
        started = time.perf_counter()
        with in_env(self.spec.id):
            by_index = self._pool.step(_Copy.step, orders)
        self.seconds_simulating += time.perf_counter() - started

        obs = self._observe(by_index)
        outcomes = by_index.values()
        success = None
        if any(one.success is not None for one in outcomes):
            success = torch.tensor([bool(one.success) for one in outcomes], device=self.device)
        return Step(
            next_obs=obs,
            next_state=obs[:, : self.spec.state_dim],
            reward=torch.tensor([[one.reward] for one in outcomes], device=self.device),
            terminated=torch.tensor([one.terminated for one in outcomes], device=self.device),
            truncated=torch.tensor([one.truncated for one in outcomes], device=self.device),
            diverged=~obs.isfinite().all(dim=1),
            success=success,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"seed": int(np.random.default_rng(self._seeds.spawn(1)[0]).integers(2**62))}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        self._seeds = np.random.default_rng(saved["seed"])
        self._seeded = [False] * self.num_envs
        return False

    def close(self) -> None:
        """Close every env."""
        self._pool.close()
