"""Reading run folders, and grouping those that differ only in their seed."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from magail.algo.learner import Metrics, read_model
from magail.base.errors import InputError
from magail.base.plugins import qualified_name
from magail.config.run import Config
from magail.diagnosis.findings import Finding, read_findings
from magail.envs.columns import column_names
from magail.envs.features.heading import remove_heading
from magail.envs.source import env_name
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import play_scene
from magail.evaluation.episodes import as_demonstrations, play
from magail.evaluation.scoring import evaluate
from magail.evaluation.subject import model_data, motion_of
from magail.evaluation.team_scoring import with_team_data
from magail.evaluation.teams import play_teams, team_steps
from magail.policy import Model
from magail.training.logger import read_numbers

# Options that change how a run is carried out, and not what it learns.
INCIDENTAL = {"seed", "out", "resume", "quiet", "threads", "device", "deterministic", "expert"}
INCIDENTAL |= {"save_seconds", "keep_every", "check", "diagnose", "tracker"}
MODELS = ("last.pth", "model.pth")
DESCRIPTION = ("config", "data", "versions", "steps", "seconds")  # what is kept of a checkpoint
COMPARED_EPISODES, COMPARED_ROWS = 3, 4000
VIDEO_SECONDS, VIDEO_WIDTH = 4.0, 320


@dataclass
class Run:
    folder: Path
    saved: dict[str, Any]  # the latest checkpoint
    log: list[Metrics]
    findings: list[Finding]
    command: str
    scores: dict[str, float] = field(default_factory=dict)  # of the selected model
    states: tuple[list[str], Tensor, Tensor] | None = None  # names, the policy's and the expert's
    video: bytes = b""
    gaps: list[str] = field(default_factory=list)  # what could not be shown, and why
    robustness: list[dict[str, Any]] = field(default_factory=list)  # as `evaluate` gives it

    @property
    def seed(self) -> int:
        return self.saved["config"]["seed"]

    @property
    def options(self) -> dict[str, Any]:
        """What it was trained with. An option that its release lacked has the default."""
        values = Config.of(self.saved["config"]).flat()
        values = {key: value for key, value in values.items() if key not in INCIDENTAL}
        values["discriminators"] = {
            name: {key: value for key, value in part.items() if key != "clips"}
            for name, part in values["discriminators"].items()
        }
        values |= {key: Path(values[key]).name for key in ("init", "reward", "mapping")}
        values |= values.pop("method_options")
        values["init"] = values["init"] or _init_of(self.command)
        return values | {"data": [f"{f['name']} ({f['sha256'][:8]})" for f in self.saved["data"]]}


def _init_of(commands: str) -> str:
    """A checkpoint of version 2 does not keep its --init, but the run's command does."""
    found = re.search(r"--init[ =]'?([^\s']+)", commands)
    return Path(found[1]).name if found else ""


@dataclass(frozen=True)
class Group:
    runs: list[Run]
    label: str = ""
    method: str = ""  # the same for the groups that are one setting in several envs
    number: int = 0  # of that method, for its colour

    @property
    def env(self) -> str:
        return self.runs[0].saved["config"]["env"]


def find_runs(paths: Sequence[Path | str]) -> list[Run]:
    folders: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        logs = list(path.glob("progress.csv")) or sorted(path.rglob("progress.csv"))
        found = [log.parent for log in logs if any(log.with_name(name).exists() for name in MODELS)]
        if not found:
            raise InputError(
                f"{path} holds no run, which has a progress.csv and a model. Pass a folder that "
                "train wrote."
            )
        folders |= {folder.resolve(): folder for folder in found}
    return [read_run(folder) for folder in folders.values()]


def read_run(folder: Path) -> Run:
    gaps: list[str] = []

    def or_else(read: Callable[[], Any], default: Any) -> Any:
        try:
            return read()
        except InputError as error:
            gaps.append(str(error))
            return default

    last = folder / "last.pth"
    saved = (last.exists() and or_else(lambda: read_model(last), None)) or read_model(folder)
    saved = {key: value for key, value in saved.items() if key in DESCRIPTION}
    commands = folder / "command.txt"
    command = commands.read_text("utf-8", "replace").strip() if commands.exists() else ""
    log = or_else(lambda: read_numbers(folder / "progress.csv"), [])
    return Run(folder, saved, log, or_else(lambda: read_findings(folder), []), command, gaps=gaps)


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Each is labelled with its env, its algorithm, and the options that set it apart.

    Presets differ between envs and algorithms, so only what differs within a pair of them counts.
    """
    by_options: dict[str, tuple[dict[str, Any], list[Run]]] = {}
    for run in runs:
        own = run.options
        by_options.setdefault(json.dumps(own, sort_keys=True), (own, []))[1].append(run)
    firsts: dict[tuple[str, str], dict[str, Any]] = {}
    differing: dict[str, set[str]] = defaultdict(set)  # by algorithm
    for own, _ in by_options.values():
        first = firsts.setdefault((own["env"], own["algo"]), own)
        differing[own["algo"]] |= {k for k in own | first if own.get(k) != first.get(k)}
    groups: list[Group] = []
    numbers: dict[str, int] = {}
    for own, same in by_options.values():
        named = [f"{key}={_typed(own[key])}" for key in own if key in differing[own["algo"]]]
        method = " ".join([own["algo"], *named])
        number, same = numbers.setdefault(method, len(numbers)), sorted(same, key=lambda r: r.seed)
        groups.append(Group(same, f"{own['env']} {method}", method, number))
    return groups


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def own_choices(runs: Sequence[Run], options: dict[str, Any]) -> Callable[[Run], dict[str, Any]]:
    """The options for each run, with its own `env` and `algo` among the several that are given.

    A single one that no run names replaces that of them all, as when its module has been renamed.
    """
    choices: dict[str, dict[str, Any]] = {}
    for key, name_of in (("env", env_name), ("algo", _algo_name)):
        given = options.get(key) or []
        listed = list(given) if isinstance(given, list | tuple) else [given]
        choices[key] = {name_of(one): one for one in listed}
        stored = {run.saved["config"][key] for run in runs}
        if len(listed) == 1 and not stored & choices[key].keys():
            choices[key] = dict.fromkeys(stored, listed[0])
        elif unknown := sorted(choices[key].keys() - stored):
            raise InputError(
                f"No run has --{key} {unknown[0]}. They have {', '.join(sorted(stored))}."
            )
    return lambda run: options | {k: c.get(run.saved["config"][k]) for k, c in choices.items()}


def _algo_name(algo: Any) -> str:
    return algo if isinstance(algo, str) else qualified_name(algo)


def examine(
    run: Run, episodes: int, options: dict[str, Any], compare: bool, film: Path | None
) -> None:
    """Play the selected model. What is missing, such as its env or its data, is noted."""
    config = run.saved["config"]
    clips = [clip for part in config.get("discriminators", {}).values() for clip in part["clips"]]
    own = [path for path in (*config.get("expert", ()), *clips) if Path(path).exists()]
    given = {"expert": own or None, "mapping": config.get("mapping")}
    given |= {"skip_bad": config.get("skip_bad", False)} | options
    try:
        model = Model(run.folder / "model.pth", given.get("algo"))
        source = model.source(given.get("env"), given.get("env_kwargs"))
        given["expert"] = None if source.plays_batched else given["expert"]
        compare &= not source.plays_batched  # its scores do that
    except InputError as error:
        run.gaps.append(f"The policy was not played: {error}")
        return
    data = (given["expert"], given["mapping"], given["skip_bad"])
    expert: Any
    try:
        if model.roster:
            source, expert = with_team_data(source, model, given["expert"], given["skip_bad"])
        else:
            expert = model_data(model, source, *data, packaged=True)
    except InputError as error:
        run.gaps.append(f"The expert's data was not read: {error}")
        expert = given["expert"] = None
    if given.get("robustness") and not source.is_mujoco:
        run.gaps.append("Its robustness was not tried, which needs a MuJoCo env.")
        given["robustness"] = False
    scores = evaluate(model, episodes=episodes, **given)
    run.robustness = scores.pop("robustness", [])
    for key, value in scores.items():
        if isinstance(value, dict):
            run.scores |= {f"{key}/{name}": number for name, number in value.items()}
        elif not isinstance(value, str | list):
            run.scores[key] = value
    if compare and expert is not None and isinstance(source, TeamSource):
        run.states = _team_states(source, model, expert.data[0])
    elif compare and expert is not None:
        played = play(source, model.policy, range(COMPARED_EPISODES), 0, expert.data)
        spec, generator = source.spec, torch.Generator().manual_seed(0)
        policy = as_demonstrations(played, spec, spec.state_dim, rewards=False).state
        theirs = expert.data.sample_states(COMPARED_ROWS, generator)
        if source.rig:
            policy, theirs = (remove_heading(s, spec.position_dim)[0] for s in (policy, theirs))
        run.states = (column_names(source), policy, theirs)
    elif compare and run.saved["data"] and not run.gaps:
        run.gaps.append("The expert's data was not found. Pass it as --expert.")
    if film is not None:
        from magail.viewer import playback

        try:
            motion = None if model.roster else motion_of(expert)
            playback.record(source, model.policy, film, 0, VIDEO_SECONDS, VIDEO_WIDTH, motion)
            run.video = film.read_bytes()
        except InputError as error:
            run.gaps.append(f"There is no video: {error}")


def _team_states(source: TeamSource, model: Model, expert: Any) -> Any:
    """As `Run.states`, of the first team."""
    if isinstance(source, CrowdSource):
        own: Any = (play_scene(source, model.policy).seen,)
    else:
        own = team_steps(play_teams(source, model.policy, range(10 * COMPARED_EPISODES)), 0)
    names = [f"{source.roster[0].name}: {name}" for name in column_names(source)]
    return own and (names, own[0], expert.typical_states(COMPARED_ROWS))
