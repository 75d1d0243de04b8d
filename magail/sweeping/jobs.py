"""One run of a sweep: training it, scoring it, and knowing that it is finished."""

import dataclasses
import json
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from magail.base import storage
from magail.base.errors import InputError, TrainingError, first_line
from magail.reporting.playing import examine
from magail.reporting.runs import Run, read_run
from magail.sweeping.grid import Point
from magail.training.folder import RunFolder
from magail.training.identity import Hashes
from magail.training.run import train

SCORES = "scores.json"
OUTPUT = "output.txt"
LENGTH_OPTIONS = ("steps", "minutes", "patience")  # a run goes on in its folder if these are raised


@dataclass(frozen=True)
class Job:
    """A run to be carried out in a process of its own.

    Attributes:
        options: The keywords of `train`.
        scoring: The keywords of `evaluate`.
        steps: Its length, for showing progress.
        inputs: Its `hash_inputs`.
        contents: Those of its `Identity`, which include `inputs`.
    """

    folder: Path
    options: Point
    scoring: dict[str, Any]
    steps: int
    inputs: Hashes
    contents: Hashes

    def stored_scores(self) -> dict[str, Any] | None:
        """Its `scores`, `robustness` and `gaps`, or None if they have yet to be made."""
        file = self.folder / SCORES
        try:
            stored = json.loads(file.read_bytes())
            storage.check_version(file, storage.SCORES, stored["version"])
            if stored["asked"] == self._asked():
                return {key: stored[key] for key in ("scores", "robustness", "gaps")}
        except (OSError, ValueError, KeyError, TypeError):
            pass  # a damaged file is made again
        return None

    def _asked(self) -> dict[str, Any]:
        """What its scores hold for, as JSON gives it back."""
        asked = self.scoring | {name: self.options.get(name) for name in LENGTH_OPTIONS}
        asked["model"] = storage.sha256(self.folder / "model.pth")
        return json.loads(json.dumps(asked))

    def finished_run(self) -> Run:
        """The run with its stored scores, for the report."""
        folder = RunFolder(self.folder)
        if not folder.recorded_inputs():  # an earlier release's: the folder's name vouches for them
            folder.record_inputs(self.inputs)
        run = read_run(self.folder)
        # A cluster's machines may retarget one clip to different last digits.
        run.identity = dataclasses.replace(run.identity, contents=self.contents)
        stored = self.stored_scores()
        assert stored is not None
        run.scores = stored["scores"]
        run.robustness = stored["robustness"]
        run.gaps = list(dict.fromkeys(run.gaps + stored["gaps"]))
        return run

    def __call__(self, threads: int) -> None:
        """Train and score it, on `threads` unless it has its own. This takes over the output."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # It waits for a process of an earlier sweep, which may still be saving.
        with filelock.FileLock(self.folder / ".job.lock"), open(self.folder / OUTPUT, "ab") as file:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
            try:
                if self.stored_scores() is None:
                    self._carry_out(self.options.get("threads") or threads)
            except (InputError, TrainingError) as error:
                sys.stdout.flush()
                raise SystemExit(f"error: {error}") from None
            except Exception as error:
                traceback.print_exc()
                sys.stdout.flush()
                raise SystemExit(f"error: {type(error).__name__}: {first_line(error)}.") from None

    def _carry_out(self, threads: int) -> None:
        keywords: Point = self.options | {"threads": threads}
        train(**keywords, out=self.folder, resume=True)
        run = read_run(self.folder)
        options = dict(self.scoring, threads=threads)
        options |= {name: self.options[name] for name in ("env", "algo") if name in self.options}
        examine(run, options.pop("episodes"), options, compare=False, film=None)
        if not run.scores:
            raise TrainingError(run.gaps[-1])
        content = storage.stamp(storage.SCORES) | {
            "asked": self._asked(),
            "scores": run.scores,
            "robustness": run.robustness,
            "gaps": run.gaps,
        }
        storage.write_atomically(self.folder / SCORES, json.dumps(content).encode())
