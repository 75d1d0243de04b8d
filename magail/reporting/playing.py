"""Playing a run's selected model: its scores, its states beside the expert's, and a video."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magail.base.errors import InputError
from magail.base.plugins import qualified_name
from magail.base.spans import file_of
from magail.envs.source import env_name
from magail.experts.records import holds_same_files
from magail.policy import Model
from magail.reporting.runs import Run
from magail.scenarios.base import ExpertFiles, Scenario
from magail.scenarios.choice import scenario_of_model
from magail.tools.scoring import evaluate
from magail.viewer.video import Video

VIDEO_SECONDS = 4.0
VIDEO_WIDTH = 320

Keywords = dict[str, Any]  # of `evaluate`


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
        scenario = scenario_of_model(model, given.get("env"), given.get("env_kwargs"))
    except InputError as error:
        run.gaps.append(f"The policy was not played: {error}")
        return
    if not scenario.takes_expert:  # the model holds its clips, and its scores compare it with them
        given["expert"] = None
        compare = False
    try:
        scenario = _with_expert(run, scenario, given, is_own=not options.get("expert"))
    except InputError as error:
        run.gaps.append(f"The expert's data was not read: {error}")
        given["expert"] = None
    if given.get("robustness") and not scenario.source.is_mujoco:
        run.gaps.append("Its robustness was not tried, which needs a MuJoCo env.")
        given["robustness"] = False

    scores = evaluate(model, episodes=episodes, **given)
    run.robustness = scores.pop("robustness", [])
    run.scores = _flat(scores)
    if compare and scenario.expert:
        run.states = scenario.compared_states(model.policy)
    elif compare and run.saved["data"] and not run.gaps:
        run.gaps.append("The expert's data was not found. Pass it as --expert.")
    if film is not None:
        _film(run, scenario, model, film)


def _own_data(run: Run) -> Keywords:
    """The files that a run learned from, where they still are, and how it read them."""
    paths = list(run.config.get("expert", ()))
    for part in run.config.get("discriminators", {}).values():
        paths += part["clips"]
    return {
        "expert": [path for path in paths if file_of(path).exists()] or None,
        "mapping": run.config.get("mapping"),
        "skip_bad": run.config.get("skip_bad", False),
    }


def _with_expert(run: Run, scenario: Scenario, given: Keywords, is_own: bool) -> Scenario:
    """With the `given` data. The run's own is refused if its files were replaced since."""
    reading = ("expert", "mapping", "skip_bad", "clip_fps")
    files = ExpertFiles(**{name: given[name] for name in reading if name in given})
    scenario = scenario.with_expert(files, packaged=True)
    expert = scenario.expert
    if expert and is_own and not holds_same_files(expert.files, run.saved["data"]):
        raise InputError("it has changed since the run. Pass the run's own as --expert.")
    return scenario


def _flat(scores: dict[str, Any]) -> dict[str, float]:
    flat: dict[str, float] = {}
    for key, value in scores.items():
        if isinstance(value, dict):
            flat |= {f"{key}/{name}": number for name, number in value.items()}
        elif not isinstance(value, str | list):
            flat[key] = value
    return flat


def _film(run: Run, scenario: Scenario, model: Model, file: Path) -> None:
    try:
        scenario.render(model.policy, 0, Video(file, VIDEO_SECONDS, VIDEO_WIDTH))
        run.video = file.read_bytes()
    except InputError as error:
        run.gaps.append(f"There is no video: {error}")
