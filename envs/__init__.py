"""Simulation: the batched env protocol, the Gymnasium adapter and the MuJoCo tasks.

Importing this registers our envs with Gymnasium.
"""

import gymnasium

from .protocol import BatchedEnv, EnvSpec, Step
from .source import EnvSource

__all__ = ["BatchedEnv", "EnvSource", "EnvSpec", "Step"]

gymnasium.register(
    "HumanoidDirection-v0", "magail.envs.direction:HumanoidDirectionEnv", max_episode_steps=1000
)
