"""Data: rollouts, replay, demonstrations and the readers of their files."""

from .demos.demonstrations import Demonstrations
from .demos.fitting import fit
from .formats.demos import read_demonstrations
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
