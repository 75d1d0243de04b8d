"""Adversarial imitation learning on MuJoCo."""

from magail.lazy import exports

__version__ = "0.1.0"

_HOMES = {
    "InputError": ".errors",
    "LearnedRewardWrapper": ".reward",
    "Logger": ".logger",
    "Trainer": ".trainer",
    "TrainingError": ".errors",
    "Transitions": ".buffers",
    "collect": ".evaluation",
    "evaluate": ".evaluation",
    "export": ".exporting",
    "report": ".reporting",
    "load_policy": ".policy",
    "read_demonstrations": ".buffers",
    "train": ".run",
}
_HOMES |= dict.fromkeys(
    ("AIRL", "AMP", "BC", "GAIL", "GAILDiscrim", "ICCGAN", "MAGAIL", "Normalizer", "PPO"), ".algo"
)
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
