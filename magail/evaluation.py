"""`eval` and `collect`: a saved model in the plain env."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch

from magail import style
from magail.buffers.demonstrations import Demonstrations
from magail.buffers.motion.clip import clips_of
from magail.buffers.motion.library import MotionLibrary
from magail.config import RunConfig
from magail.envs.rig import Rig
from magail.envs.source import EnvLike
from magail.episodes import Episode, as_demonstrations, play
from magail.errors import InputError
from magail.expert import as_sources, load_expert, training_data
from magail.metrics import random_return, summary
from magail.policy import Model

COMPARED_EPISODES = 20  # of demonstrations, for the pose error: its cost grows with their length
ATTEMPTS = 10  # episodes played for each one wanted, before `min_return` is given up


def evaluate(
    model: Path | str | Model,
    *,
    episodes: int = 20,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    expert: Any = None,
    expert_return: float | None = None,
    mapping: Path | str | None = None,
    skip_bad: bool = False,
    threads: int = 0,
) -> dict[str, Any]:
    """What `eval --json` prints. Episode i is reset with `seed + i`."""
    model = model if isinstance(model, Model) else Model(model)
    source = model.source(env, env_kwargs)
    data = None
    if sources := training_data(as_sources(expert), model.saved.get("data", [])):
        run = RunConfig(mapping=str(mapping or ""), skip_bad=skip_bad)
        data = load_expert(sources, source, run)
    known = (expert_return, data.return_mean if data else None, model.saved.get("expert_return"))
    expert_return = next((value for value in known if value is not None), None)
    played = play(source, model.policy, range(seed, seed + episodes), threads)
    result = {"env": source.name, "steps": model.saved["steps"]} | summary(played)
    if expert_return is not None and expert_return != (floor := random_return(source)):
        result["expert_return"] = expert_return
        result["score"] = (result["return_mean"] - floor) / (expert_return - floor)
    if source.rig:
        result |= _style(played, source.rig, source.spec.dt, data.data if data else None)
    return result


def _style(
    played: list[Episode], rig: Rig, dt: float, expert: Demonstrations | MotionLibrary | None
) -> dict[str, Any]:
    poses = [torch.from_numpy(np.stack(episode.poses)) for episode in played]
    result: dict[str, Any] = {
        "foot_sliding": style.foot_sliding(poses, rig, dt),
        "jerk": style.jerk(poses, rig, dt),
    }
    if isinstance(expert, Demonstrations):
        clips = clips_of(expert.first(COMPARED_EPISODES), rig, dt)
        expert = MotionLibrary([clip.fitted(rig) for clip in clips], rig, dt)
    if expert is not None:
        standing = torch.tensor(rig.model.qpos0).expand(round(style.WINDOW_SECONDS / dt) + 1, -1)
        result["pose_error"] = {"body": style.pose_error(poses, expert)}
        result["pose_error_standing"] = {"body": style.pose_error([standing], expert)}
    return result


def collect(
    model: Path | str,
    *,
    episodes: int = 10,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    min_return: float | None = None,
    full_observation: bool = False,
) -> Demonstrations:
    """Record a model's deterministic policy, keeping the episodes that earn `min_return`."""
    loaded = Model(model)
    source = loaded.source(env, env_kwargs)
    kept: list[Episode] = []
    first = seed
    while (missing := episodes - len(kept)) > 0:
        if first - seed >= ATTEMPTS * episodes:
            raise InputError(
                f"Only {len(kept)} of {first - seed} episodes of {model} earned --min-return "
                f"{min_return:g}. Lower it, or train the model further."
            )
        played = play(source, loaded.policy, range(first, first + missing))
        kept += [one for one in played if min_return is None or sum(one.rewards) >= min_return]
        first += missing
    spec = source.spec
    demos = as_demonstrations(kept, spec, None if full_observation else spec.state_dim)
    return dataclasses.replace(demos, env_id=spec.id, dt=spec.dt, format="magail demonstrations")
