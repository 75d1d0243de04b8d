"""Data: rollouts, replay, demonstrations and the readers of their files."""

from .demonstrations import Demonstrations
from .fitting import fit
from .reading import read_demonstrations
from .replay import ReplayBuffer
from .rollout import RolloutBuffer
from .transitions import Expert, Transitions

__all__ = [
    "Demonstrations",
    "Expert",
    "ReplayBuffer",
    "RolloutBuffer",
    "Transitions",
    "fit",
    "read_demonstrations",
]
