"""Any Gymnasium env as a batched env, stepped in a Python loop."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor

from magail.base.errors import in_env

from ..protocol import EnvSpec, Stage, Step
from .masks import allows, legal_actions, stack_masks
from .spaces import env_action, flatten, success_of, width

Env = gymnasium.Env[Any, Any]
# Above those of `eval` and of selection, and within the 32 bits that many simulators take.
TRAINING_SEEDS = (2**31 + 2**24, 2**32)


class _Outcome(NamedTuple):
    """What one decision led to in one env."""

    obs: object
    legal: np.ndarray | None
    reward: float
    terminated: bool
    truncated: bool
    success: bool | None  # None if the env does not say


class GymBatch:
    """A `BatchedEnv` of `num_envs` envs from `make`. A resumed run starts fresh episodes."""

    def __init__(
        self, make: Callable[[], Env], spec: EnvSpec, num_envs: int, seed: int, device: torch.device
    ) -> None:
        self.spec = spec
        self.num_envs = num_envs
        self.device = device
        self.envs = [make() for _ in range(num_envs)]
        self.seconds_simulating = 0.0
        self._action_repeat = 1
        self._seeds = np.random.default_rng(seed)
        self._seeded = [False] * num_envs
        self._obs = np.zeros((num_envs, width(spec.obs_parts)), np.float32)
        self._legal: list[np.ndarray | None] = [None] * num_envs

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Start new episodes where `mask` [N] is set. Returns all observations and states."""
        if state is not None:
            raise ValueError(f"{self.spec.id} cannot be put into a given state.")
        for index in mask.nonzero()[:, 0].tolist():
            seed = None if self._seeded[index] else int(self._seeds.integers(*TRAINING_SEEDS))
            self._seeded[index] = True
            with in_env(self.spec.id):
                first, info = self.envs[index].reset(seed=seed)
            self._obs[index] = flatten(self.spec.obs_parts, first)
            self._legal[index] = legal_actions(self.spec, first, info)
        obs = torch.tensor(self._obs, device=self.device)
        return obs, obs[:, : self.spec.state_dim]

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
        started = time.perf_counter()
        with in_env(self.spec.id):
            outcomes = [self._repeat(env, own) for env, own in zip(self.envs, actions, strict=True)]
        self.seconds_simulating += time.perf_counter() - started

        for index, outcome in enumerate(outcomes):
            self._obs[index] = flatten(self.spec.obs_parts, outcome.obs)
            self._legal[index] = outcome.legal
        obs = torch.tensor(self._obs, device=self.device)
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

    def _repeat(self, env: Env, action: object) -> _Outcome:
        """Take an action for as long as the stage says, the episode lasts and the env allows it."""
        total = 0.0
        success = None
        for _ in range(self._action_repeat):
            obs, reward, terminated, truncated, info = env.step(action)
            total += float(np.asarray(reward).item())
            reported = success_of(info)
            if reported is not None:
                success = success or reported
            legal = legal_actions(self.spec, obs, info)
            if terminated or truncated or not allows(self.spec, legal, action):
                break
        return _Outcome(obs, legal, total, bool(terminated), bool(truncated), success)

    def state_dict(self) -> dict[str, Any]:
        return {"seed": int(np.random.default_rng(self._seeds.spawn(1)[0]).integers(2**62))}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        self._seeds = np.random.default_rng(saved["seed"])
        self._seeded = [False] * self.num_envs
        return False

    def close(self) -> None:
        """Close every env."""
        for env in self.envs:
            env.close()
