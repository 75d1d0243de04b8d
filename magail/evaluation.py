"""`eval` and `collect`: a saved model in the plain env."""

import dataclasses
from pathlib import Path
from typing import Any

from magail.buffers.demonstrations import Demonstrations
from magail.config import RunConfig
from magail.envs.source import EnvLike
from magail.episodes import as_demonstrations, play
from magail.errors import InputError
from magail.expert import as_sources, load_expert
from magail.metrics import random_return, summary
from magail.policy import Model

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
    threads: int = 0,
) -> dict[str, Any]:
    """What `eval --json` prints. Episode i is reset with `seed + i`."""
    model = model if isinstance(model, Model) else Model(model)
    source = model.source(env, env_kwargs)
    data = load_expert(as_sources(expert), source, RunConfig()) if as_sources(expert) else None
    known = (expert_return, data and data.return_mean, model.saved.get("expert_return"))
    expert_return = next((value for value in known if value is not None), None)
    played = play(source, model.policy, range(seed, seed + episodes), threads)
    result = {"env": source.name, "steps": model.saved["steps"]} | summary(played)
    if expert_return is not None and expert_return != (floor := random_return(source)):
        result["expert_return"] = expert_return
        result["score"] = (result["return_mean"] - floor) / (expert_return - floor)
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
    kept, first = [], seed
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
