"""Adversarial imitation learning on MuJoCo."""

import os

from magail.base.lazy import exports

__version__ = "0.1.0"

_EXPORTS = {
    ".algo": "ADD AIRL AMP BC DAC GAIL GAILDiscrim ICCGAN MAGAIL Normalizer PPO Track",
    ".algo.learner": "Learner",
    ".algo.networks.actor": "Actor",
    ".base.options": "option",
    ".base.errors": "InputError TrainingError",
    ".buffers": "Transitions read_demonstrations",
    ".envs.protocol": "Stage",
    ".experts.teams": "crowd_env",
    ".policy": "load_policy",
    ".reporting": "report",
    ".sweeping": "sweep",
    ".tools.collecting": "collect",
    ".tools.exporting": "export",
    ".tools.scoring": "evaluate",
    ".tools.reward_wrapper": "LearnedRewardWrapper",
    ".training.logger": "Logger",
    ".training.run": "train",
    ".training.trainer": "Trainer",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
if not os.path.isdir(os.path.join(__path__[0], "algo")):  # a clone without symbolic links
    __path__.append(os.path.dirname(__path__[0]))
