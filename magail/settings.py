"""Resolving what the user asked for into one checked config, env and method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from magail import algo
from magail.algo.learner import Learner
from magail.config import Config, RunConfig, checked, preset, read_config
from magail.envs.source import EnvSource
from magail.errors import InputError, suggest
from magail.expert import as_sources
from magail.options import flag
from magail.plugins import import_module, qualified_name

METHODS = {
    "ppo": "PPO",
    "magail": "MAGAIL",
    "gail": "GAIL",
    "airl": "AIRL",
    "bc": "BC",
    "amp": "AMP",
}
# What a resumed run may change. Its data is compared by hash instead, so the files may move.
ADJUSTABLE = {"steps", "minutes", "threads", "device", "deterministic", "out", "resume", "quiet"}
ADJUSTABLE |= {
    "expert",
    "physics",
    "init",
    "reward",
    "mapping",
    "keep_every",
    "eval_every",
    "save_seconds",
}
ENDLESS = 2**62


class Request:
    """The options that the user set, and the Python objects given in place of names."""

    def __init__(self, **options: Any) -> None:
        options = {key: value for key, value in options.items() if value is not None}
        self.objects: dict[str, Any] = {}
        for key in ("env", "algo"):
            if key in options and not isinstance(options[key], str | Path):
                self.objects[key] = options[key]
                options[key] = qualified_name(options[key])
        if "expert" in options:
            sources = as_sources(options.pop("expert"))
            if all(isinstance(one, str | Path) for one in sources):
                options["expert"] = sources
            else:
                self.objects["expert"] = sources
        file = options.pop("config", None)
        self.values = (read_config(Path(file)) if file else {}) | checked(options, "options")


@dataclass(frozen=True)
class Settings:
    config: Config
    source: EnvSource
    method: type[Learner]
    expert: list[Any]  # paths, or data in memory


def resolve(request: Request, stored: dict[str, Any] | None = None) -> Settings:
    """Lay the request over its preset, or over the `stored` config of the run that it resumes."""
    given = dict(request.values)
    for key in ("env", "algo"):
        if stored and ":" in stored[key] and key not in given:
            raise InputError(
                f"This run used {flag(key)} {stored[key]}, and a checkpoint never causes an "
                "import. Pass that option again."
            )
    known: dict[str, Any] = vars(RunConfig()) | (stored or {}) | given
    source = EnvSource(request.objects.get("env", known["env"]), known.get("env_kwargs"))
    method = _method(request.objects.get("algo", known["algo"]))
    given["env"] = source.name
    given["algo"] = known["algo"] if ":" in known["algo"] else known["algo"].lower()
    if given.get("minutes") and "steps" not in given:
        given["steps"] = ENDLESS
    if stored is not None:
        _refuse_changes(given, stored)
    base = (
        preset("" if source.kwargs else source.name, _lineage(method)) if stored is None else stored
    )
    config = Config.of(base | given)
    _check(config, source, method, given)
    return Settings(config, source, method, request.objects.get("expert", list(config.run.expert)))


def _method(name: Any) -> type[Learner]:
    found = name
    if isinstance(name, str) and ":" in name:
        module, attribute = name.split(":", 1)
        found = getattr(import_module(module, "--algo"), attribute, None)
    elif isinstance(name, str):
        if name.lower() not in METHODS:
            raise InputError(
                f"--algo {name} is not a method.{suggest(name, METHODS)} "
                f"Choose from {', '.join(METHODS)} or module:Class."
            )
        found = getattr(algo, METHODS[name.lower()])
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise InputError(f"--algo {name} is not a subclass of magail.algo.MAGAIL or PPO.")
    return found


def _lineage(method: type[Learner]) -> list[str]:
    """The preset sections of a method: its own and its bases', plain PPO's apart."""
    names = [name for name, cls in METHODS.items() if issubclass(method, getattr(algo, cls))]
    return names[1:] if "magail" in names else names


def _refuse_changes(given: dict[str, Any], stored: dict[str, Any]) -> None:
    for key in sorted((given.keys() & stored.keys()) - ADJUSTABLE):
        if given[key] != stored[key]:
            raise InputError(
                f"The run to resume has {flag(key)} {stored[key]}, not {given[key]}. Leave that "
                "option out, or start a new run from its model with --init."
            )


def _check(config: Config, source: EnvSource, method: type[Learner], given: dict[str, Any]) -> None:
    run, spec = config.run, source.spec
    _check_device(run.device)
    if config.ppo.expert_start_prob and not spec.settable:
        raise InputError(f"{spec.id} cannot start from a given state. Use --expert-start-prob 0.")
    if spec.goal_dim and issubclass(method, algo.AIRL | algo.BC):
        raise InputError(
            f"--algo {run.algo} runs the policy on the expert's states, and those lack the goal "
            f"of {spec.id}. Use --algo amp."
        )
    if issubclass(method, algo.MAGAIL):
        if not (config.disc.task_weight or config.disc.imitation_weight):
            raise InputError("--task-weight and --imitation-weight are both 0. Raise one of them.")
    elif issubclass(method, algo.PPO) and given.get("task_weight") == 0:
        raise InputError("--algo ppo learns from the task alone, so --task-weight cannot be 0.")


def _check_device(name: str) -> None:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device must be cpu, cuda or cuda:N, but got {name!r}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"--device {name} needs a CUDA GPU, and this torch ({torch.__version__}) finds "
            f"{torch.cuda.device_count()}. Use --device cpu, or install a CUDA build of torch."
        )
