"""Simulation: the batched env protocol, the Gymnasium adapter and the MuJoCo tasks.

Importing this registers our envs with Gymnasium.
"""

import gymnasium

from .protocol import BatchedEnv, EnvSpec, Step
from .source import EnvSource
from .tasks.base import Task
from .tasks.character import HORIZON
from .tasks.events import Event
from .tasks.rewards import Outcome, Term

__all__ = ["BatchedEnv", "EnvSource", "EnvSpec", "Event", "Outcome", "Step", "Task", "Term"]

_direction = "magail.envs.gym.direction:HumanoidDirectionEnv"
gymnasium.register("HumanoidDirection-v0", _direction, max_episode_steps=1000)
for _name in ("Character", "CharacterHeading", "CharacterTarget"):
    _class = f"magail.envs.gym.character:{_name}Env"
    gymnasium.register(f"{_name}-v0", _class, max_episode_steps=HORIZON)
gymnasium.register("Robot-v0", "magail.envs.gym.robot:RobotEnv")
