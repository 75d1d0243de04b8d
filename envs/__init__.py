"""Simulation: the batched env protocol, the Gymnasium adapter and the MuJoCo tasks.

Importing this registers our envs with Gymnasium.
"""

import gymnasium

from .protocol import BatchedEnv, EnvSpec, Step
from .source import EnvSource
from .tasks.character import HORIZON

__all__ = ["BatchedEnv", "EnvSource", "EnvSpec", "Step"]

gymnasium.register(
    "HumanoidDirection-v0", "magail.envs.gym.direction:HumanoidDirectionEnv", max_episode_steps=1000
)
for _name in ("Character", "CharacterHeading", "CharacterTarget"):
    gymnasium.register(
        f"{_name}-v0", f"magail.envs.gym.character:{_name}Env", max_episode_steps=HORIZON
    )
