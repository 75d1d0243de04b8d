"""HumanoidDirection-v0: move in a commanded direction."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.mujoco.humanoid_v5 import HumanoidEnv
from numpy.typing import ArrayLike

from magail.base.errors import InputError

from ..tasks.commands import direction_reward
from .spaces import Info


def unit_direction(direction: ArrayLike) -> np.ndarray:
    """A user's (x, y), scaled to the length 1."""
    vector = np.asarray(direction, np.float64)
    if vector.shape != (2,) or not 0 < np.hypot(*vector) < math.inf:
        raise InputError(f"A direction must be (x, y), finite and not zero, but got {direction!r}.")
    return vector / np.hypot(*vector)


class HumanoidDirectionEnv(HumanoidEnv):
    """Humanoid-v5 with a unit direction in the world's frame appended to its observation.

    Each reset draws one, unless `options={"direction": (x, y)}` gives it.
    """

    def __init__(self, **kwargs: Any) -> None:
        self.direction = np.array([1.0, 0.0])
        super().__init__(**kwargs)
        (width,) = self.observation_space.shape or ()
        self.observation_space = spaces.Box(-np.inf, np.inf, (width + 2,), np.float64)

    def set_direction(self, direction: ArrayLike) -> np.ndarray:
        """Steer, from now until the next reset. Returns the observation with the new direction."""
        self.direction = unit_direction(direction)
        return self._get_obs()

    def _get_obs(self) -> np.ndarray:
        return np.concatenate([super()._get_obs(), self.direction])

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        _, info = super().reset(seed=seed)
        angle = self.np_random.uniform(-math.pi, math.pi)
        drawn = (math.cos(angle), math.sin(angle))
        return self.set_direction((options or {}).get("direction", drawn)), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, Info]:
        before = self.data.qpos[:2].copy()
        obs, _, terminated, truncated, _ = super().step(action)
        speed = float((self.data.qpos[:2] - before) @ self.direction / self.dt)
        reward = float(direction_reward(torch.tensor(speed, dtype=torch.float64)))
        return obs, reward, terminated, truncated, {"speed": speed, "goal_reward": reward}
