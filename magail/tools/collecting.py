"""`collect`: a policy's episodes as demonstrations, or its motion as an animation."""

from pathlib import Path
from typing import Any

import torch

from magail.algo.learner import read_model
from magail.base.errors import InputError
from magail.base.storage import check_ending, keep_aside
from magail.base.text import Keyed
from magail.buffers.formats.agents import TeamDemonstrations
from magail.buffers.formats.mapping import read_mapping
from magail.envs.source import EnvLike
from magail.evaluation.metrics.returns import Scores, mean_return
from magail.evaluation.trajectory import Episode, of_all_agents
from magail.experts.clips import rig_with
from magail.experts.trained import TrainedOn
from magail.scenarios.base import ExpertFiles, Scenario
from magail.scenarios.choice import open_policy

from .animation import ENDINGS, Figure, figure_for, is_animation, write_animation

ATTEMPTS = 10  # episodes played for each one wanted, before `min_return` is given up


def collect(
    model: object,
    *,
    episodes: int = 10,
    seed: int = 0,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    min_return: float | None = None,
    full_observation: bool = False,
    body: Path | str | None = None,
    expert: object = None,
    clip: str | None = None,
    algo: type | str | None = None,
    sample: bool = False,
    clip_fps: float = 0.0,
    mapping: Path | str | None = None,
) -> Any:
    """Play a policy and record its episodes as demonstrations, as `magail collect` does.

    The arguments that are not listed here are those of `evaluate`.

    Args:
        episodes: The number of episodes to keep.
        min_return: Only episodes whose return is at least this are kept.
        full_observation: Whether the whole observation is recorded, and not only the state.

    Returns:
        `Demonstrations`, or for several agents `TeamDemonstrations`. Each has `save(path)`.
    """
    scenario, kept = _record(
        model,
        episodes=episodes,
        seed=seed,
        min_return=min_return,
        expert=expert,
        clip=clip,
        clip_fps=clip_fps,
        mapping=mapping,
        env=env,
        env_kwargs=env_kwargs,
        body=body,
        algo=algo,
        sample=sample,
    )
    return scenario.as_demonstrations(kept, full_observation)


def _record(
    model: object,
    *,
    episodes: int = 1,
    seed: int = 0,
    min_return: float | None = None,
    expert: object = None,
    clip: str | None = None,
    clip_fps: float = 0.0,
    mapping: Path | str | None = None,
    needs_poses: bool = False,
    **opening: Any,
) -> tuple[Scenario, list[Episode]]:
    """The model's scenario, and its played episodes. `opening` is for `open_policy`."""
    scenario, policy = open_policy(model, **opening)
    files = ExpertFiles(expert=expert, clip=clip, clip_fps=clip_fps, mapping=mapping)
    scenario = scenario.with_clips(files)
    if needs_poses and scenario.source.rig is None:
        name = scenario.source.name
        raise InputError(f"{name} has no body with a free root to animate. Write a .pth.")
    if files.sources and scenario.plays_from_expert:
        scenario = scenario.with_expert(files)

    kept: list[Episode] = []
    tried = 0
    while len(kept) < episodes:
        if tried >= ATTEMPTS * episodes:
            raise InputError(
                f"Only {len(kept)} of {tried} episodes earned --min-return "
                f"{min_return:g}. Lower it, or train the model further."
            )
        seeds = range(seed + tried, seed + tried + episodes - len(kept))
        tried += len(seeds)
        for episode in scenario.play(policy, seeds):
            if min_return is None or mean_return(episode.values()) >= min_return:
                kept.append(episode)
    return scenario, kept


def collect_file(
    model: Path | str, out: Path | str, skeleton: Path | str | None = None, **options: Any
) -> Scores:
    """Write what `collect` gives for these `options`. An animation is of one episode by default.

    Args:
        skeleton: A clip on whose skeleton an animation is written.
    """
    out = Path(out)
    endings = [".pth", ".pt"]
    if out.suffix.lower() == ".pkl" and "roster" in read_model(Path(model)):
        endings.append(".pkl")
    check_ending(out, (*endings, *ENDINGS), "a file of demonstrations or an animation")
    figure = None
    if skeleton:
        given = read_mapping(options.get("mapping"), options.get("clip_fps", 0.0))
        mapping = TrainedOn.of(read_model(Path(model))).mapping_for(skeleton, given)
        figure = figure_for(out, skeleton, mapping)
    if is_animation(out):
        return _write_animations(model, out, figure, **options)
    demos = collect(model, **options)
    kept = keep_aside(out)
    demos.save(out)
    count = len(demos.episodes if isinstance(demos, TeamDemonstrations) else demos.lengths)
    result = {"wrote": str(out), "episodes": count, "return_mean": demos.return_mean}
    if kept:
        result["kept the earlier file as"] = str(kept)
    return result


def _write_animations(
    model: Path | str,
    out: Path,
    figure: Figure | None,
    full_observation: bool = False,
    **options: Any,
) -> Scores:
    if full_observation:
        raise InputError(f"{out} holds poses and no observations. Leave out --full-observation.")
    scenario, episodes = _record(model, needs_poses=True, **options)
    trajectories = of_all_agents(episodes)
    rig = rig_with(scenario.source, read_mapping(options.get("mapping")))
    assert rig is not None
    dt = scenario.source.spec.dt
    paths = [out]
    if len(episodes) > 1:
        paths = [out.with_stem(f"{out.stem}-{index + 1}") for index in range(len(episodes))]
    kept = [str(aside) for aside in map(keep_aside, paths) if aside]
    seconds = 0.0
    for path, trajectory in zip(paths, trajectories, strict=True):
        qpos = trajectory.qpos
        if figure is not None:  # so that a tracked clip's frames keep their times
            qpos = torch.vstack([trajectory.start_qpos, qpos])
        write_animation(path, rig, qpos.numpy(), 1 / dt, figure)
        seconds += (len(qpos) - 1) * dt
    result = {
        "wrote": ", ".join(map(str, paths)),
        "episodes": len(episodes),
        "seconds": seconds,
        "return_mean": mean_return(trajectories),
    }
    if kept:
        result["kept the earlier file as"] = ", ".join(kept)
    played = zip(paths, trajectories, strict=True)
    notes = [f"{path} ends early, in a fall." for path, trajectory in played if trajectory.fell]
    if figure is not None:
        notes += figure.notes
    if notes:
        result["notes"] = notes
    return result
