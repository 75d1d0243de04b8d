"""One run of a sweep: checking it beforehand, naming its folder, and carrying it out."""

import contextlib
import hashlib
import json
import os
import pickle
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from magail.base import storage
from magail.base.errors import InputError, TrainingError, first_line
from magail.base.options import flag
from magail.config.methods import method_of
from magail.config.parts import with_clips
from magail.config.run import FIELDS, PATH_OPTIONS
from magail.evaluation.robustness import conditions
from magail.reporting.runs import INCIDENTAL, Run, examine, read_run
from magail.sweeping.grid import Grid, shown
from magail.training.run import train
from magail.training.selection import criterion_of
from magail.training.settings import Request, Settings, resolve, unread_options
from magail.training.trainer import Trainer

SCORES, OUTPUT = "scores.json", "output.txt"
LENGTH = ("steps", "minutes", "patience")  # a run goes on in its folder when these are raised
LONGEST_NAME = 100


@dataclass(frozen=True)
class Job:
    folder: Path
    options: dict[str, Any]  # of `train`
    scoring: dict[str, Any]  # of `evaluate`
    steps: int

    def _asked(self) -> Any:
        """What its scores hold for."""
        asked = self.scoring | {key: self.options.get(key) for key in LENGTH}
        return json.loads(json.dumps(asked | {"model": storage.sha256(self.folder / "model.pth")}))

    def stored_scores(self) -> dict[str, Any] | None:
        """None unless the run is finished. A damaged file is made again."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((self.folder / SCORES).read_bytes())
            storage.check_version(self.folder / SCORES, storage.SCORES, stored["version"])
            if stored["asked"] == self._asked():
                return {key: stored[key] for key in ("scores", "robustness", "gaps")}
        return None

    def finished_run(self) -> Run:
        run, stored = read_run(self.folder), self.stored_scores()
        assert stored is not None
        run.scores, run.robustness = stored["scores"], stored["robustness"]
        run.gaps = list(dict.fromkeys(run.gaps + stored["gaps"]))
        return run

    def __call__(self, threads: int) -> None:
        """Train and score it. This takes over the process's output."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # It waits for a process of an earlier sweep, which may still be saving.
        with filelock.FileLock(self.folder / ".job.lock"), open(self.folder / OUTPUT, "ab") as file:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
            try:
                if self.stored_scores() is None:
                    self._carry_out(self.options.get("threads") or threads)
            except Exception as error:
                if not isinstance(error, InputError | TrainingError):
                    traceback.print_exc()
                    error = TrainingError(f"{type(error).__name__}: {first_line(error)}.")
                sys.stdout.flush()
                raise SystemExit(f"error: {error}") from None

    def _carry_out(self, threads: int) -> None:
        train(**{**self.options, "threads": threads}, out=self.folder, resume=True)
        run, options = read_run(self.folder), dict(self.scoring, threads=threads)
        options |= {key: self.options[key] for key in ("env", "algo") if key in self.options}
        examine(run, options.pop("episodes"), options, compare=False, film=None)
        if not run.scores:
            raise TrainingError(run.gaps[-1])
        content = {"asked": self._asked(), "scores": run.scores, "robustness": run.robustness}
        content = storage.stamp(storage.SCORES) | content | {"gaps": run.gaps}
        storage.write_atomically(self.folder / SCORES, json.dumps(content).encode())


def plan(
    grid: Grid, out: Path, scoring: dict[str, Any], elsewhere: bool
) -> tuple[list[Job], list[str]]:
    """The distinct runs, and what to warn of.

    Each config is set up once, and so known to start. One for `elsewhere` is tried on the CPU.
    """
    varied = [name for name in grid.varied if name != "seed"]
    known = {path.name.rpartition("-")[2]: path for path in sorted(out.glob("*-*"))}
    points = [_for_its_method(point, grid) for point in grid.points]
    configs = {_text(point): point for point in points}
    resolved = {}
    for key, point in configs.items():  # the quick checks of all come first
        with _naming(point, varied):
            _check_picklable(point)
            resolved[key] = resolve(Request(**_on_cpu(point) if elsewhere else point))
    unread = [unread_options(settings.method) for settings in resolved.values()]
    notes = [
        f"warning: no method here has a use for {flag(key)}."
        for key in sorted(grid.chosen.intersection(*unread))
    ]
    folders = {}
    for (key, settings), ignored in zip(resolved.items(), unread, strict=True):
        point = {k: v for k, v in configs[key].items() if k not in ignored}
        with _naming(configs[key], varied):
            data, warnings = _try(settings, scoring)
        notes += warnings
        digest = _digest(settings, point, varied, data)
        name = f"{_label(settings, point, varied)}-{digest}"
        folders[key] = known.setdefault(digest, out / name)
    jobs: dict[Path, Job] = {}
    for point in points:
        settings = resolved[key := _text(point)]
        seed = point.get("seed", 0)
        folder, ignored = folders[key] / f"seed-{seed}", unread_options(settings.method)
        own = {name: value for name, value in point.items() if name not in ignored}
        jobs.setdefault(folder, Job(folder, own, scoring, settings.config.run.steps))
    return list(jobs.values()), list(dict.fromkeys(notes))


def _text(point: dict[str, Any]) -> str:
    """The same for runs that differ in their seed alone."""
    return repr(sorted((name, shown(value)) for name, value in point.items() if name != "seed"))


def _for_its_method(point: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """Without the options that only another method of the sweep declares."""
    own = method_of(point["algo"]).declared if "algo" in point else {}
    return {name: value for name, value in point.items() if name in FIELDS or name in own}


@contextlib.contextmanager
def _naming(point: dict[str, Any], varied: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        which = " ".join(f"{flag(name)} {shown(point[name])}" for name in varied if name in point)
        raise InputError(f"With {which}: {error}" if which else str(error)) from error


def _check_picklable(point: dict[str, Any]) -> None:
    for name in ("env", "algo"):
        try:
            pickle.dumps(point.get(name))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                f"Each run is a process of its own, which cannot import this {name} "
                f"({first_line(error)}). Define it at the top level of a module."
            ) from error


def _on_cpu(point: dict[str, Any]) -> dict[str, Any]:
    warp = point.get("physics") == "warp"
    return point | {"device": "cpu"} | ({"physics": "fast"} if warp else {})


def _try(settings: Settings, scoring: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Set the run up. Returns the hashes of its data, and the check's warnings."""
    if scoring["robustness"]:
        conditions(settings.source, scoring["robustness"])
    with Trainer.from_settings(settings) as trainer:
        criterion_of(trainer)
        files, env = trainer.expert.files if trainer.expert else [], settings.source.name
        hashes = [f"{f.get('content', f['sha256'])} {f.get('weight')}" for f in files]
        return hashes, [f"warning in {env}: {finding}" for finding in trainer.findings]


def _digest(settings: Settings, point: dict[str, Any], varied: list[str], data: list[str]) -> str:
    """Of what decides a run's result. Files count by their content, so they may move."""
    free = ({*INCIDENTAL, *LENGTH} - set(varied)) | {"seed", "discriminators", *PATH_OPTIONS}
    values = {name: shown(value) for name, value in point.items() if name not in free}
    values |= {"env": settings.config.run.env, "algo": settings.config.run.algo}
    for name in set(PATH_OPTIONS) - {"expert"}:
        if point.get(name):
            path = Path(point[name])
            values[name] = storage.sha256(path / "model.pth" if path.is_dir() else path)
    parts = with_clips(point.get("discriminators", {}), os.path.basename)
    return hashlib.sha256(json.dumps([values, parts, data], sort_keys=True).encode()).hexdigest()[
        :8
    ]


def _label(settings: Settings, point: dict[str, Any], varied: list[str]) -> str:
    others = [name for name in varied if name in point and name not in ("env", "algo", "expert")]
    run = settings.config.run
    words = [run.env, run.algo, *(f"{name}={shown(point[name])}" for name in others)]
    return re.sub(r"[^\w.,=-]+", "_", "-".join(words), flags=re.ASCII)[:LONGEST_NAME].lstrip(".-")
