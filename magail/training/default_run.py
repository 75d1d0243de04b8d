"""The run whose model becomes `weights/model.pth`, which the README's eval command reads."""

from importlib import resources
from pathlib import Path

from magail.base import storage
from magail.training.settings import Request, resolve
from magail.training.trainer import Trainer

PUBLISHED = Path("weights/model.pth")
DEFAULT_ENV = "Humanoid-v5"
DEFAULT_EXPERT = Path("buffers/expert.pth")
# The options that do not change how good a run's model is.
NEUTRAL_OPTIONS = {
    *("seed", "expert", "out", "resume", "threads", "device", "deterministic"),
    *("quiet", "tracker", "keep_every", "save_seconds", "check", "diagnose"),
}


def is_default_run(trainer: Trainer) -> bool:
    """Whether a run has the default env, method, options and data."""
    if trainer.config.run.env != DEFAULT_ENV or trainer.expert is None:
        return False
    ours = trainer.config.flat()
    default = resolve(Request()).config.flat()
    if any(ours[key] != default[key] for key in ours.keys() - NEUTRAL_OPTIONS):
        return False
    packaged = Path(str(resources.files("magail.buffers") / DEFAULT_EXPERT.name))
    experts = [[storage.sha256(path)] for path in (packaged, DEFAULT_EXPERT) if path.exists()]
    return [file["sha256"] for file in trainer.expert.files] in experts
