"""A policy that is not ours: any function of an observation, or a Stable-Baselines3 model."""

from typing import Any

import numpy as np

from magail.base.errors import InputError


class ForeignPolicy:
    """Plays one episode at a time, as it may remember.

    Args:
        policy: The function or the model. If it has `reset()`, each episode begins with that.
        deterministic: Whether a model takes its most likely action.
    """

    def __init__(self, policy: Any, deterministic: bool = True) -> None:
        self.policy = policy
        self.deterministic = deterministic
        self._is_model = hasattr(policy, "predict")
        if not (self._is_model or callable(policy)):
            raise InputError(
                "The policy must be a model's path, a function from an observation to an action, "
                f"or a Stable-Baselines3 model, but is a {type(policy).__name__}."
            )
        if not (self._is_model or deterministic):
            raise InputError("A function cannot be asked to sample. Leave out sample=True.")
        self._normalizer = None
        if hasattr(policy, "get_vec_normalize_env"):
            self._normalizer = policy.get_vec_normalize_env()
        self._hidden_state = None
        self._is_first_step = True

    def reset(self) -> None:
        """Forget the episode so far."""
        self._hidden_state = None
        self._is_first_step = True
        if hasattr(self.policy, "reset"):
            self.policy.reset()

    def __call__(self, obs: object) -> Any:
        """Whatever the policy answers to the env's own observation."""
        if not self._is_model:
            return self.policy(obs)
        if self._normalizer is not None:
            obs = self._normalizer.normalize_obs(obs)
        episode_start = np.array([self._is_first_step])
        self._is_first_step = False
        action, self._hidden_state = self.policy.predict(
            obs, self._hidden_state, episode_start, self.deterministic
        )
        return action
