"""Any Gymnasium env as a batched env, stepped in a Python loop."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from magail.base.errors import in_env

from ..protocol import EnvSpec, Stage, Step
from .masks import allows, legal_actions, stack_masks
from .spaces import env_action, flatten, success_of, width


class GymBatch:
    """A resumed run starts fresh episodes."""

    def __init__(
        self,
        make: Callable[[], gymnasium.Env[Any, Any]],
        spec: EnvSpec,
        num_envs: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.spec, self.num_envs, self.device = spec, num_envs, device
        self.envs = [make() for _ in range(num_envs)]
        self.seconds_simulating, self._held = 0.0, 1
        self._seeds = np.random.default_rng(seed)
        self._seeded = [False] * num_envs
        self._obs = np.zeros((num_envs, width(spec.obs_parts)), np.float32)
        self._legal: list[np.ndarray | None] = [None] * num_envs

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if state is not None:
            raise ValueError(f"{self.spec.id} cannot be put into a given state.")
        for index in mask.nonzero()[:, 0].tolist():
            # Above 2**32, where no evaluation seed lies.
            seed = None if self._seeded[index] else int(self._seeds.integers(2**32, 2**62))
            self._seeded[index] = True
            with in_env(self.spec.id):
                first, info = self.envs[index].reset(seed=seed)
            self._legal[index] = legal_actions(self.spec, first, info)
            self._obs[index] = flatten(self.spec.obs_parts, first)
        obs = torch.tensor(self._obs, device=self.device)
        return obs, obs[:, : self.spec.state_dim]

    def legal_actions(self) -> Tensor | None:
        legal = stack_masks(self.spec, self._legal)
        return None if legal is None else torch.from_numpy(legal).to(self.device)

    def set_stage(self, stage: Stage) -> None:
        self._held = stage.action_repeat

    def _held_step(self, env: gymnasium.Env[Any, Any], action: Any) -> tuple[Any, ...]:
        total, success = 0.0, None
        for _ in range(self._held):
            obs, reward, terminated, truncated, info = env.step(action)
            total += float(np.asarray(reward).item())
            if (said := success_of(info)) is not None:
                success = success or said
            legal = legal_actions(self.spec, obs, info)
            if terminated or truncated or not allows(self.spec, legal, action):
                break
        return obs, total, terminated, truncated, success, legal

    def step(self, action: Tensor) -> Step:
        actions = env_action(self.spec, action.cpu().numpy())
        started = time.perf_counter()
        with in_env(self.spec.id):
            results = list(map(self._held_step, self.envs, actions))
        self.seconds_simulating += time.perf_counter() - started
        for index, result in enumerate(results):
            self._obs[index] = flatten(self.spec.obs_parts, result[0])
            self._legal[index] = result[5]
        obs = torch.tensor(self._obs, device=self.device)
        rows = [[float(np.asarray(value).item()) for value in result[1:4]] for result in results]
        reward, terminated, truncated = torch.tensor(rows, device=self.device).T
        diverged = ~obs.isfinite().all(dim=1)
        state, said = obs[:, : self.spec.state_dim], [result[4] for result in results]
        reported = any(one is not None for one in said)
        success = torch.tensor(list(map(bool, said)), device=self.device) if reported else None
        ends = terminated > 0, truncated > 0, diverged
        return Step(obs, state, reward[:, None], *ends, success=success)

    def state_dict(self) -> dict[str, Any]:
        return {"seed": int(np.random.default_rng(self._seeds.spawn(1)[0]).integers(2**62))}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        self._seeds = np.random.default_rng(saved["seed"])
        self._seeded = [False] * self.num_envs
        return False

    def close(self) -> None:
        for env in self.envs:
            env.close()
