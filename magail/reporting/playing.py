"""Playing a run's selected model: its scores, its states beside the expert's, and a video."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from magail.base.errors import InputError
from magail.base.plugins import qualified_name
from magail.envs.columns import column_names
from magail.envs.features.heading import remove_heading
from magail.envs.source import EnvSource, env_name
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import play_scene
from magail.evaluation.episodes import as_demonstrations, play
from magail.evaluation.scoring import evaluate
from magail.evaluation.subject import model_data, motion_of
from magail.evaluation.team_scoring import with_team_data
from magail.evaluation.teams import play_teams, team_steps
from magail.experts.load import ExpertData
from magail.experts.records import holds_same_files
from magail.experts.teams import TeamExpert
from magail.policy import Model
from magail.reporting.runs import Run, States

COMPARED_EPISODES = 3
COMPARED_TEAM_EPISODES = 30
COMPARED_ROWS = 4000
VIDEO_SECONDS = 4.0
VIDEO_WIDTH = 320

Keywords = dict[str, Any]  # of `evaluate`
Expert = ExpertData | TeamExpert


def options_by_run(runs: Sequence[Run], options: Keywords) -> Callable[[Run], Keywords]:
    """A function that gives a run `options`, with its own `env` and `algo` among those listed.

    A single one that no run names replaces that of them all, as when its module has been renamed.
    """
    choices: dict[str, dict[str, object]] = {}
    for key, name_of in (("env", env_name), ("algo", _algo_name)):
        given = options.get(key) or []
        listed = list(given) if isinstance(given, list | tuple) else [given]
        choices[key] = {name_of(one): one for one in listed}
        stored = {run.config[key] for run in runs}
        unknown = sorted(choices[key].keys() - stored)
        if unknown and len(listed) == 1:
            choices[key] = dict.fromkeys(stored, listed[0])
        elif unknown:
            raise InputError(
                f"No run has --{key} {unknown[0]}. They have {', '.join(sorted(stored))}."
            )

    def options_for(run: Run) -> Keywords:
        return options | {key: named.get(run.config[key]) for key, named in choices.items()}

    return options_for


def _algo_name(algo: Any) -> str:
    return algo if isinstance(algo, str) else qualified_name(algo)


def examine(run: Run, episodes: int, options: Keywords, compare: bool, film: Path | None) -> None:
    """Fill in a run's scores. What is missing, such as its env or its data, is noted in its gaps.

    Args:
        options: For `evaluate`, in place of the run's own.
        compare: Whether to sample its states and the expert's too.
        film: A scratch file for its video, if it gets one.
    """
    given = _own_data(run) | options
    try:
        model = Model(run.folder / "model.pth", given.get("algo"))
        source = model.source(given.get("env"), given.get("env_kwargs"))
    except InputError as error:
        run.gaps.append(f"The policy was not played: {error}")
        return
    if source.plays_batched:  # the model holds its clips, and its scores compare it with them
        given["expert"] = None
        compare = False
    try:
        played_in, expert = _read_expert(model, source, given)
        if expert and not options.get("expert"):
            _check_unchanged(run, expert)
        source = played_in
    except InputError as error:
        run.gaps.append(f"The expert's data was not read: {error}")
        given["expert"] = None
        expert = None
    if given.get("robustness") and not source.is_mujoco:
        run.gaps.append("Its robustness was not tried, which needs a MuJoCo env.")
        given["robustness"] = False

    scores = evaluate(model, episodes=episodes, **given)
    run.robustness = scores.pop("robustness", [])
    run.scores = _flat(scores)
    if compare and expert is not None:
        run.states = _states(source, model, expert)
    elif compare and run.saved["data"] and not run.gaps:
        run.gaps.append("The expert's data was not found. Pass it as --expert.")
    if film is not None:
        _film(run, source, model, expert, film)


def _own_data(run: Run) -> Keywords:
    """The files that a run learned from, where they still are, and how it read them."""
    paths = list(run.config.get("expert", ()))
    for part in run.config.get("discriminators", {}).values():
        paths += part["clips"]
    return {
        "expert": [path for path in paths if Path(path).exists()] or None,
        "mapping": run.config.get("mapping"),
        "skip_bad": run.config.get("skip_bad", False),
    }


def _read_expert(
    model: Model, source: EnvSource, given: Keywords
) -> tuple[EnvSource, Expert | None]:
    """The data, and the env as that makes it."""
    reading = {name: given[name] for name in ("skip_bad", "clip_fps") if name in given}
    if model.roster:
        return with_team_data(source, model, given["expert"], **reading)
    found = model_data(model, source, given["expert"], given["mapping"], packaged=True, **reading)
    return source, found


def _check_unchanged(run: Run, expert: Expert) -> None:
    """A file that was replaced after the run would score it against data that it never saw."""
    if not holds_same_files(expert.files, run.saved["data"]):
        raise InputError("it has changed since the run. Pass the run's own as --expert.")


def _flat(scores: dict[str, Any]) -> dict[str, float]:
    flat: dict[str, float] = {}
    for key, value in scores.items():
        if isinstance(value, dict):
            flat |= {f"{key}/{name}": number for name, number in value.items()}
        elif not isinstance(value, str | list):
            flat[key] = value
    return flat


def _states(source: EnvSource, model: Model, expert: Expert) -> States | None:
    if isinstance(expert, TeamExpert):
        assert isinstance(source, TeamSource)
        return _team_states(source, model, expert)
    spec = source.spec
    played = play(source, model.policy, range(COMPARED_EPISODES), 0, expert.data)
    ours = as_demonstrations(played, spec, spec.state_dim, rewards=False).state
    theirs = expert.data.sample_states(COMPARED_ROWS, torch.Generator().manual_seed(0))
    if source.rig:
        ours = remove_heading(ours, spec.position_dim)[0]
        theirs = remove_heading(theirs, spec.position_dim)[0]
    return States(column_names(source), ours, theirs)


def _team_states(source: TeamSource, model: Model, expert: TeamExpert) -> States | None:
    """Those of the first team, unless none of it appeared."""
    if isinstance(source, CrowdSource):
        ours = play_scene(source, model.policy).seen
    else:
        steps = team_steps(play_teams(source, model.policy, range(COMPARED_TEAM_EPISODES)), 0)
        if steps is None:
            return None
        ours = steps[0]
    names = [f"{source.roster[0].name}: {name}" for name in column_names(source)]
    return States(names, ours, expert.data[0].typical_states(COMPARED_ROWS))


def _film(run: Run, source: EnvSource, model: Model, expert: Expert | None, file: Path) -> None:
    from magail.viewer import playback

    motion = motion_of(expert) if isinstance(expert, ExpertData) else None
    try:
        playback.record(source, model.policy, file, 0, VIDEO_SECONDS, VIDEO_WIDTH, motion)
        run.video = file.read_bytes()
    except InputError as error:
        run.gaps.append(f"There is no video: {error}")
