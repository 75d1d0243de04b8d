"""Simulation: the batched env protocol, the Gymnasium adapter and the MuJoCo tasks.

Importing this registers our envs with Gymnasium.
"""

import gymnasium

from .character_task import HORIZON
from .protocol import BatchedEnv, EnvSpec, Step
from .source import EnvSource

__all__ = ["BatchedEnv", "EnvSource", "EnvSpec", "Step"]

gymnasium.register(
    "HumanoidDirection-v0", "magail.envs.direction:HumanoidDirectionEnv", max_episode_steps=1000
)
for _name in ("Character", "CharacterHeading", "CharacterTarget"):
    gymnasium.register(
        f"{_name}-v0", f"magail.envs.character_env:{_name}Env", max_episode_steps=HORIZON
    )
