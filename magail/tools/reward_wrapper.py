"""A reward that AIRL learned, as a Gymnasium wrapper."""

from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
import torch

from magail.algo.airl import LearnedReward
from magail.buffers.transitions import Transitions
from magail.envs.gym.spaces import describe, flatten


class LearnedRewardWrapper(
    gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Pays the reward of an AIRL model, and moves the env's own to `info["task_reward"]`."""

    def __init__(self, env: gymnasium.Env[Any, Any], model: Path | str) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, model=str(model))
        super().__init__(env)
        self.learned = LearnedReward(model)
        describe(str(env), env).check_same_spaces(self.learned.spec, str(model))

    def _row(self, obs: Any) -> torch.Tensor:
        return torch.from_numpy(flatten(self.learned.spec.obs_parts, obs))[None]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._state = self._row(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        spec = self.learned.spec
        row = np.ravel(action)
        bounds = spec.action_low, spec.action_high
        row = row - np.array(spec.first_choices) if spec.discrete else row.clip(*bounds)
        state, self._state = self._state, self._row(obs)
        executed, ended = torch.tensor(row).float()[None], torch.tensor([bool(terminated)])
        step = Transitions(state, self._state, executed, ended)
        return obs, float(self.learned(step)), terminated, truncated, info | {"task_reward": reward}
