"""Adversarial imitation learning on MuJoCo."""

import sys

from magail import _moved
from magail.base.lazy import exports

__version__ = "0.1.0"

_HOMES = {
    "InputError": ".base.errors",
    "LearnedRewardWrapper": ".tools.reward_wrapper",
    "Logger": ".training.logger",
    "Trainer": ".training.trainer",
    "TrainingError": ".base.errors",
    "Transitions": ".buffers",
    "collect": ".evaluation.scoring",
    "evaluate": ".evaluation.scoring",
    "export": ".tools.exporting",
    "report": ".reporting",
    "load_policy": ".policy",
    "read_demonstrations": ".buffers",
    "train": ".training.run",
}
_HOMES |= dict.fromkeys(
    ("AIRL", "AMP", "BC", "GAIL", "GAILDiscrim", "ICCGAN", "MAGAIL", "Normalizer", "PPO"), ".algo"
)
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
sys.meta_path.append(_moved.Finder())
_moved.restore(__name__)
