"""A policy that is not ours: any function of an observation, or a Stable-Baselines3 model."""

from typing import Any

import numpy as np

from magail.base.errors import InputError


class ForeignPolicy:
    """Plays one episode at a time, as it may remember. `policy.reset()` is called if it exists."""

    def __init__(self, policy: Any, deterministic: bool = True) -> None:
        if not (callable(policy) or hasattr(policy, "predict")):
            raise InputError(
                "The policy must be a model's path, a function from an observation to an action, "
                f"or a Stable-Baselines3 model, but is a {type(policy).__name__}."
            )
        if not (deterministic or hasattr(policy, "predict")):
            raise InputError("A function cannot be asked to sample. Leave out sample=True.")
        self.policy, self.deterministic = policy, deterministic
        self._normalizer = getattr(policy, "get_vec_normalize_env", lambda: None)()
        self._state, self._first = None, True

    def reset(self) -> None:
        self._state, self._first = None, True
        getattr(self.policy, "reset", lambda: None)()

    def __call__(self, obs: Any) -> Any:
        if not hasattr(self.policy, "predict"):
            return self.policy(obs)
        seen = obs if self._normalizer is None else self._normalizer.normalize_obs(obs)
        first, self._first = np.array([self._first]), False
        action, self._state = self.policy.predict(seen, self._state, first, self.deterministic)
        return action
