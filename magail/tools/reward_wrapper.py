"""A reward that AIRL learned, as a Gymnasium wrapper."""

from pathlib import Path

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike

from magail.algo.airl import LearnedReward
from magail.base.text import Keyed
from magail.buffers.transitions import Transitions
from magail.envs.gym.spaces import describe, flatten


class LearnedRewardWrapper(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """An env whose reward is the one that AIRL learned. Its own moves to `info["task_reward"]`.

    Args:
        env: A Gymnasium env with the spaces that the model was trained in.
        model: The model file of an AIRL run.
    """

    def __init__(self, env: gymnasium.Env, model: Path | str) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, model=str(model))
        super().__init__(env)
        self.learned = LearnedReward(model)
        describe(str(env), env).check_same_spaces(self.learned.spec, str(model))

    def reset(
        self, *, seed: int | None = None, options: Keyed | None = None
    ) -> tuple[object, Keyed]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._state = self._state_row(obs)
        return obs, info

    def step(self, action: ArrayLike) -> tuple[object, float, bool, bool, Keyed]:
        obs, task_reward, terminated, truncated, info = self.env.step(action)
        next_state = self._state_row(obs)
        transition = Transitions(
            self._state, next_state, self._action_row(action), torch.tensor([bool(terminated)])
        )
        self._state = next_state
        reward = float(self.learned(transition))
        return obs, reward, terminated, truncated, info | {"task_reward": task_reward}

    def _state_row(self, obs: object) -> torch.Tensor:
        """The flat observation, [1, obs]."""
        return torch.from_numpy(flatten(self.learned.spec.obs_parts, obs))[None]

    def _action_row(self, action: ArrayLike) -> torch.Tensor:
        """The action as training saw it, [1, action]: clipped, or choices that count from 0."""
        spec = self.learned.spec
        row = np.ravel(action)
        if spec.discrete:
            row = row - np.array(spec.first_choices)
        else:
            row = row.clip(spec.action_low, spec.action_high)
        return torch.tensor(row).float()[None]
