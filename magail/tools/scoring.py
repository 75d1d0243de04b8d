"""`eval`: a policy's scores."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from magail.base.text import Keyed
from magail.envs.source import EnvLike
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.robustness import conditions
from magail.policy import Model
from magail.scenarios.base import ExpertFiles, Scenario, Scoring
from magail.scenarios.choice import open_policy, scenario_of_model


def evaluate(
    model: object,
    *,
    episodes: int = 20,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    expert: object = None,
    expert_return: float | None = None,
    mapping: Path | str | None = None,
    skip_bad: bool = False,
    threads: int = 0,
    clip: str | None = None,
    body: Path | str | None = None,
    algo: type | str | None = None,
    sample: bool = False,
    robustness: bool | Mapping[str, object] = False,
    clip_fps: float = 0.0,
) -> Scores:
    """What `eval --json` prints.

    Args:
        model: A model's path or one of our policies. With `env`, it may also be any function from
            an observation to an action, or a Stable-Baselines3 model.
        seed: Episode i is reset with `seed + i`.
        env: Replaces the model's own, as do `body` and each of `env_kwargs`.
        expert: The data to compare with, the clips to track, or a crowd's scene. It is read with
            `mapping` and `skip_bad` as in training.
        expert_return: The return that scores 1.
        clip: The name of the one clip to track.
        algo: The class of a model that has its own actor.
        sample: Whether actions have their noise.
        robustness: Adds a table, for the usual changes or for a mapping of amounts.
        clip_fps: The frames a second of files that do not say. The files that the model was
            trained on keep their rate without it.
    """
    scenario, policy = open_policy(
        model, algo=algo, sample=sample, env=env, env_kwargs=env_kwargs, body=body
    )
    files = ExpertFiles(
        expert=expert, mapping=mapping, skip_bad=skip_bad, clip_fps=clip_fps, clip=clip
    )
    scenario = scenario.with_clips(files)
    scoring = Scoring(
        seeds=range(seed, seed + episodes),
        threads=threads,
        expert_return=expert_return,
        robustness=conditions(scenario.source, robustness) if robustness else {},
    )
    result: Scores = {"env": scenario.source.name}
    if scenario.model:
        result["steps"] = scenario.saved["steps"]
    return result | scenario.with_expert(files).evaluate(policy, scoring)


def watched(model: Model, options: Keyed) -> Scenario:
    """The scenario that `evaluate` plays for these keywords, to be filmed or viewed."""
    names = [field.name for field in dataclasses.fields(ExpertFiles)]
    files = ExpertFiles(**{name: options[name] for name in names if name in options})
    scenario = scenario_of_model(
        model, options.get("env"), options.get("env_kwargs"), options.get("body")
    )
    return scenario.with_clips(files).with_expert(files)
