"""`eval`: a policy's scores."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from magail.base.errors import InputError
from magail.base.text import Keyed
from magail.envs.source import EnvLike
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.robustness import conditions
from magail.policy import Model
from magail.scenarios.base import ExpertFiles, Scenario, Scoring
from magail.scenarios.choice import open_policy, scenario_of_model
from magail.tools.sim2sim import Sim2Sim, is_exported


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
    stand: bool = False,
    push: float = 0.0,
    delay: float = 0.0,
) -> Scores:
    """Score a policy in its plain env, as `magail eval` does.

    Args:
        model: A model's path or one of our policies. With `env`, it may also be any function from
            an observation to an action, or a Stable-Baselines3 model. With `body`, it may be a
            robot's exported ONNX file, ours or mjlab's.
        episodes: The number of episodes to play.
        seed: Episode i is reset with `seed + i`.
        env: An env to play in, in place of the model's own.
        env_kwargs: Keyword arguments of the env. Each replaces the one that the model has.
        expert: The data to compare with, the clips to track, or a crowd's scene. It is read with
            `mapping` and `skip_bad` as in training.
        expert_return: The return that counts as a score of 1. By default it is the expert's.
        threads: The number of CPU threads. With 0, there is one for each usable core.
        clip: The name of the one clip to track.
        body: A body to use in place of the model's own.
        algo: Your method's class, if it builds an actor of its own.
        sample: Whether to act with the random noise that the policy had in training.
        robustness: Whether to also score under pushes and other changes. A mapping such as
            `{"mass": [1.1, 1.2]}` chooses the changes and their amounts.
        clip_fps: The frame rate of files that state none. The files that the model was trained on
            keep their rate without it.
        stand: Whether an ONNX file's robot starts at rest in its default pose, and must hold the
            last frame for 3 s.
        push: The m/s of a push that an ONNX file's robot gets every 2 s.
        delay: The seconds by which an ONNX file's actions are late.

    Returns:
        The scores by name, as `magail eval --json` prints them.
    """
    trial = {"stand": stand, "push": push, "delay": delay}
    if is_exported(model):
        for_models = {
            "env": env,
            "expert": expert,
            "expert_return": expert_return,
            "mapping": mapping,
            "clip": clip,
            "algo": algo,
            "sample": sample,
            "robustness": robustness,
            "clip_fps": clip_fps,
        }
        options = {"body": body, "env_kwargs": env_kwargs} | trial | for_models
        return Sim2Sim(Path(str(model)), options).scores(range(seed, seed + episodes))
    if any(trial.values()):
        raise InputError(
            "--stand, --push and --delay are for a robot's exported ONNX file. Pass that as "
            "--model, or use --robustness."
        )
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
