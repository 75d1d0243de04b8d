"""`eval` and `collect`: a policy in the plain env."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from magail.base.errors import InputError
from magail.envs.source import Env, EnvLike, EnvSource
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation import motion_metrics
from magail.evaluation.batched import body_summary, play_body
from magail.evaluation.endings import ExpertEndings, mark_arrivals
from magail.evaluation.episodes import Episode, as_demonstrations, play
from magail.evaluation.metrics import random_return, steering_summary, summary
from magail.evaluation.robustness import conditions, robustness_rows
from magail.evaluation.subject import Subject
from magail.evaluation.team_scoring import score_teams, with_team_data
from magail.evaluation.teams import as_team_demonstrations, mean_return, play_teams
from magail.experts import load
from magail.experts.load import ExpertSet
from magail.policy import Policy

COMPARED_EPISODES = 20  # of demonstrations, for the pose error: its cost grows with their length
ATTEMPTS = 10  # episodes played for each one wanted, before `min_return` is given up


def evaluate(
    model: Any,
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
    clip: str | None = None,
    body: Path | str | None = None,
    algo: Any = None,
    sample: bool = False,
    robustness: bool | Mapping[str, Any] = False,
    clip_fps: float = 0.0,
) -> dict[str, Any]:
    """What `eval --json` prints. Episode i is reset with `seed + i`.

    `model` is a model's path, or with `env` any function from an observation to an action, or a
    Stable-Baselines3 model. `env`, `body` and each of `env_kwargs` replace a model's own, and
    `algo` is the class of one with its own actor. `expert` is the data to compare with or to
    track, which is read with `mapping` and `skip_bad` as in training, and `expert_return` the
    return that scores 1. `clip` names one of the clips that it tracks. With `sample`, actions
    have their noise. `robustness` adds a table, for the usual changes or for a mapping of amounts.
    For a crowd, `expert` is the scene to play. `clip_fps` is the frames a second of files that do
    not say; the files that the model was trained on keep their rate without it.
    """
    subject = Subject.of(model, algo, sample, env, env_kwargs, body)
    source = subject.source_with(expert, mapping, skip_bad, clip, clip_fps)
    policy = subject.policy
    tried = conditions(source, robustness) if robustness else {}
    result = {"env": source.name} | ({"steps": subject.saved["steps"]} if subject.saved else {})
    if isinstance(source, TeamSource):
        source, found = with_team_data(source, subject.model, expert, skip_bad, clip_fps)
        best = subject.expert_return(expert_return, found)
        by_team = found.return_by_team if found else subject.saved.get("expert_return_by_team")
        endings = _expert_endings(subject, found.data if found else [])
        result |= score_teams(source, policy, range(seed, seed + episodes), best, by_team, endings)
        return result | ({"notes": list(found.notes)} if found and found.notes else {})
    data = None
    if not source.plays_batched:
        data = subject.data(source, expert, mapping, skip_bad, clip_fps)
    starts, played = data.data if data else None, None
    endings = _expert_endings(subject, [data.data] if data else [])

    def playing(wrap: Callable[[Env], Env] = lambda env: env) -> list[Episode]:
        played = play(source, policy, range(seed, seed + episodes), threads, starts, wrap)
        if not source.spec.settable:
            mark_arrivals(played, endings[0] if endings else None)
        return played

    if source.plays_batched and isinstance(policy, Policy) and policy.deterministic:
        result |= body_summary(source, play_body(source, policy.actor, episodes, seed, threads))
    else:
        result |= summary(played := playing()) | steering_summary(played, source)
    rows = list(robustness_rows(source, playing, tried, played)) if tried else []
    expert_return = subject.expert_return(expert_return, data)
    if expert_return is not None and expert_return != (floor := random_return(source)):
        result["expert_return"] = expert_return
        for scored in (result, *rows):
            scored["score"] = (scored["return_mean"] - floor) / (expert_return - floor)
    if source.rig and played:
        result |= _style(played, source, starts)
    return result | ({"robustness": rows} if rows else {})


def _expert_endings(subject: Subject, experts: Sequence[ExpertSet]) -> list[ExpertEndings]:
    """Of the data that was given for each policy, or else as the model remembers them."""
    return [ExpertEndings.of(data) for data in experts] or ExpertEndings.stored_in(subject.saved)


def _style(played: list[Episode], source: EnvSource, expert: ExpertSet | None) -> dict[str, Any]:
    poses, rig, dt = [episode.qpos for episode in played], source.rig, source.spec.dt
    assert rig is not None
    result: dict[str, Any] = {"foot_sliding": motion_metrics.foot_sliding(poses, rig, dt)}
    result["jerk"] = motion_metrics.jerk(poses, rig, dt)
    if expert is not None:
        expert = load.as_clips(expert, rig, dt, COMPARED_EPISODES)
        stance = source.character.stance if source.character else rig.model.qpos0
        standing = torch.tensor(stance).expand(round(motion_metrics.WINDOW_SECONDS / dt) + 1, -1)
        result["pose_error"] = motion_metrics.pose_errors(poses, expert)
        result["pose_error_standing"] = motion_metrics.pose_errors([standing], expert)
        result |= motion_metrics.pace(poses, expert)
    return result


def collect(
    model: Any,
    *,
    episodes: int = 10,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    min_return: float | None = None,
    full_observation: bool = False,
    body: Path | str | None = None,
    expert: Any = None,
    clip: str | None = None,
    algo: Any = None,
    sample: bool = False,
    clip_fps: float = 0.0,
) -> Any:
    """`Demonstrations` of a policy, or `TeamDemonstrations`, from episodes that earn `min_return`.

    Only the state's columns are kept, unless `full_observation` is set. The rest is as `evaluate`.
    """
    options = (env, env_kwargs, min_return, body, expert, clip)
    source, kept = record(
        model, episodes, seed, *options, algo=algo, sample=sample, clip_fps=clip_fps
    )
    if isinstance(source, TeamSource):
        return as_team_demonstrations(source, kept)
    spec = source.spec
    demos = as_demonstrations(kept, spec, None if full_observation else spec.state_dim)
    return dataclasses.replace(demos, env_id=spec.id, dt=spec.dt, format="magail demonstrations")


def record(
    model: Any,
    episodes: int,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    min_return: float | None = None,
    body: Path | str | None = None,
    expert: Any = None,
    clip: str | None = None,
    needs_body: bool = False,
    algo: Any = None,
    sample: bool = False,
    clip_fps: float = 0.0,
) -> tuple[EnvSource, list[Any]]:
    """The model's env, and `collect`'s episodes as they were played."""
    subject = Subject.of(model, algo, sample, env, env_kwargs, body)
    source = subject.source_with(expert, None, False, clip, clip_fps)
    if needs_body and source.rig is None:
        raise InputError(f"{source.name} has no body with a free root to animate. Write a .pth.")
    from_clips = expert and source.character and not source.reference
    data = subject.data(source, expert, None, False, clip_fps) if from_clips else None
    if isinstance(source, CrowdSource):
        source = with_team_data(source, subject.model, expert, clip_fps=clip_fps)[0]
    kept: list[Any] = []
    first = seed
    while (missing := episodes - len(kept)) > 0:
        if first - seed >= ATTEMPTS * episodes:
            raise InputError(
                f"Only {len(kept)} of {first - seed} episodes earned --min-return "
                f"{min_return:g}. Lower it, or train the model further."
            )
        seeds = range(first, first + missing)
        earned: list[tuple[Any, float]]
        if isinstance(source, TeamSource):
            earned = [(one, mean_return(one)) for one in play_teams(source, subject.policy, seeds)]
        else:
            played = play(source, subject.policy, seeds, 0, data.data if data else None)
            earned = [(one, sum(one.rewards)) for one in played]
        kept += [one for one, value in earned if min_return is None or value >= min_return]
        first += missing
    return source, kept
