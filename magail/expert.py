"""From what the user gave as `--expert` to what a method learns from."""

import hashlib
import os
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from magail import storage
from magail.buffers import Demonstrations, fit, read_demonstrations
from magail.buffers.demonstrations import join
from magail.buffers.reading import expand
from magail.config import RunConfig
from magail.envs.source import EnvSource
from magail.errors import InputError

PACKAGED = {"Humanoid-v5": "expert.pth"}


@dataclass(frozen=True)
class ExpertData:
    data: Demonstrations
    files: list[dict[str, str]]  # the name and hash of each, as a model records them
    notes: tuple[str, ...]  # what was mended
    return_mean: float | None


def as_sources(expert: Any) -> list[Any]:
    """A list of paths stays one. Anything else, a list of episodes too, is a single source."""
    if expert is None:
        return []
    listed = isinstance(expert, list | tuple)
    if listed and all(isinstance(one, str | os.PathLike | Demonstrations) for one in expert):
        return list(expert)
    return [expert]


def load_expert(
    sources: list[Any], env: EnvSource, run: RunConfig, use_actions: bool = False
) -> ExpertData:
    if not sources and env.name not in PACKAGED:
        raise InputError(
            f"No demonstrations ship for {env.name}. Pass yours as --expert, or train on the "
            "env's reward with --algo ppo."
        )
    sources = expand(sources or [str(resources.files("magail.buffers") / PACKAGED[env.name])])
    parts = [
        fit(read_demonstrations(one), env.spec, use_actions=use_actions, action_units=run.expert_actions)
        for one in sources
    ]
    demos = join(parts)
    if run.expert_episodes > len(demos.lengths):
        raise InputError(
            f"--expert-episodes is {run.expert_episodes}, but {demos.name} has only "
            f"{len(demos.lengths)}."
        )
    if run.expert_episodes:
        demos = demos.first(run.expert_episodes)
    files = [_record(one, part) for one, part in zip(sources, parts, strict=True)]
    return ExpertData(demos, files, demos.notes, demos.return_mean)


def _record(source: Any, demos: Demonstrations) -> dict[str, str]:
    if isinstance(source, str | os.PathLike):
        return {"name": Path(source).resolve().name, "sha256": storage.sha256(Path(source))}
    digest = hashlib.sha256(np.ascontiguousarray(demos.state.numpy()).data)
    return {"name": "arrays", "sha256": digest.hexdigest()}
