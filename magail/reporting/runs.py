"""Finding run folders, and reading what a report needs of each."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from magail.algo.learner import Metrics, read_model
from magail.base.errors import InputError
from magail.base.text import entry, read_yaml
from magail.config.run import PATH_OPTIONS, RunConfig
from magail.diagnosis.findings import Finding, read_findings
from magail.scenarios.base import States
from magail.training.folder import RunFolder
from magail.training.identity import Identity
from magail.training.logger import read_numbers
from magail.training.selection import Selection
from magail.training.settings import ENDLESS

MODELS = ("last.pth", "model.pth")
# Of a checkpoint, which can be large.
KEPT = ("config", "data", "versions", "steps", "total_steps", "seconds", "aids")


@dataclass
class Run:
    """A run folder as it was read, and what playing its selected model has shown.

    Attributes:
        saved: The `KEPT` entries of its latest checkpoint.
        paths: The files that its options named, as they were given.
        left_out: Why it counts in no statistic. Empty for a run that counts.
        scores: What `evaluate` gave, with a nested figure under `name/part`.
        robustness: The rows of `evaluate`'s table of that name.
        gaps: What could not be shown, and why.
    """

    folder: Path
    saved: dict[str, Any]
    identity: Identity
    log: list[Metrics] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    command: str = ""
    paths: dict[str, str] = field(default_factory=dict)
    left_out: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    robustness: list[dict[str, Any]] = field(default_factory=list)
    states: States | None = None
    video: bytes = b""
    gaps: list[str] = field(default_factory=list)

    @property
    def config(self) -> dict[str, Any]:
        """Its options as they are stored."""
        return self.saved["config"]

    @property
    def seed(self) -> int:
        """Its `--seed`."""
        return self.config["seed"]


def find_runs(paths: Sequence[Path | str]) -> list[Run]:
    """Read the runs in `paths`, each of which is a run's folder or has such folders under it."""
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
    """Read a run's folder. Only one whole checkpoint is needed: other damage is noted."""
    gaps: list[str] = []
    saved = _latest_checkpoint(folder, gaps)
    command = _command(folder)
    paths = _given_paths(folder, saved["config"], command)
    inputs = RunFolder(folder).recorded_inputs()
    for name in ("init", "reward", "mapping"):
        if name in paths and name not in inputs:
            inputs[name] = f"at {paths[name]}"
            gaps.append(f"The content of its --{name} is not recorded, so its path stands for it.")
    kept = {key: saved[key] for key in KEPT if key in saved}
    run = Run(folder, kept, Identity.of(saved, inputs), command=command, paths=paths, gaps=gaps)
    try:
        run.log = read_numbers(folder / "progress.csv")
    except InputError as error:
        gaps.append(str(error))
    try:
        run.findings = read_findings(folder)
    except InputError as error:
        gaps.append(str(error))
    run.left_out = _why_unfinished(saved, run.log)
    return run


def _latest_checkpoint(folder: Path, gaps: list[str]) -> dict[str, Any]:
    if (folder / "last.pth").exists():
        try:
            return read_model(folder / "last.pth")
        except InputError as error:
            gaps.append(str(error))
    return read_model(folder)


def _command(folder: Path) -> str:
    file = folder / "command.txt"
    return file.read_text("utf-8", "replace").strip() if file.exists() else ""


def _given_paths(folder: Path, config: Mapping[str, Any], command: str) -> dict[str, str]:
    """A checkpoint has only the name of some files, and one of version 2 lacks its `--init`."""
    written = None
    with contextlib.suppress(InputError):
        written = read_yaml(folder / "config.yaml")
    paths = {}
    for name in PATH_OPTIONS:
        value = entry(written, name) or config.get(name)
        if value:
            paths[name] = ",".join(value) if isinstance(value, list | tuple) else str(value)
    typed = re.search(r"--init[ =]'?([^\s']+)", command)
    if typed and paths.get("init", "") in ("", Path(typed[1]).name):  # as after a resume
        paths["init"] = typed[1]
    return paths


def _why_unfinished(saved: dict[str, Any], log: Sequence[Metrics]) -> str:
    """Empty if the run ended by itself, at its `--steps`, `--minutes` or `--patience`."""
    options = RunConfig.pick(saved["config"])
    steps = saved["steps"]
    seconds = saved.get("seconds", 0.0)
    stalled = saved.get("stalled", False)
    if "progress" not in saved and log:  # the selected model, which may be from long before the end
        steps = max(steps, int(log[-1]["steps"]))
        seconds = max(seconds, log[-1].get("seconds", 0.0))
        selection = Selection(saved.get("criterion", options.select), improved=(0.0, steps))
        selection.restore(saved)
        stalled = selection.has_stalled(steps, options.patience)
    out_of_time = 0 < 60 * options.minutes <= seconds
    if steps >= options.steps or out_of_time or stalled or saved.get("ended_by_callback"):
        return ""
    if options.steps == ENDLESS:
        return f"unfinished, at {seconds / 60:.1f} of {options.minutes:g} minutes"
    return f"unfinished, at step {steps:,} of {options.steps:,}"
