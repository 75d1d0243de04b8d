"""Seeing a sweep's runs through, and showing how far they are."""

import contextlib
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from magail.base.terminal import printable
from magail.reporting.tables import number
from magail.sweeping.cluster import Cluster
from magail.sweeping.jobs import OUTPUT, Job
from magail.sweeping.launch import Cores

LINE_SECONDS = 30.0  # between lines of progress, where there is no terminal
TAIL_BYTES = 4000
# What is printed of a run that has ended, as far as it has these scores.
PRINTED = {
    "return_mean": "return",
    "score": "score",
    "command_score": "command score",
    "success_rate": "success rate",
    "link_error": "link error",
    "arrival_rate": "arrival rate",
}


def run_all(jobs: Sequence[Job], launcher: Cores | Cluster, quiet: bool) -> dict[Path, str]:
    """Carry out the jobs that are not finished. Returns the cause of each failure, by folder."""
    todo = [job for job in jobs if job.stored_scores() is None]
    # Seed by seed, so that a first picture is whole early, and within that the longest first.
    todo.sort(key=lambda job: (job.options["seed"], -job.steps))
    failures: dict[Path, str] = {}
    with contextlib.closing(_Display(len(jobs), len(jobs) - len(todo), quiet)) as display:
        if not todo:
            return failures
        left = dict(enumerate(todo))
        threads = max(job.options.get("threads", 0) for job in todo)
        with contextlib.closing(launcher.run(todo, threads)) as rounds:
            for ended in rounds:
                for index, how in ended:
                    job = left.pop(index)
                    stored = job.stored_scores()
                    if stored is None:
                        failures[job.folder] = how or _last_error(job.folder)
                        display.ended(f"{job.folder} failed: {failures[job.folder]}", failed=True)
                    else:
                        display.ended(f"{job.folder}: {_summary(stored['scores'])}")
                display.show(sum(_steps_done(job) / job.steps for job in left.values()))
    return failures


def _summary(scores: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} {number(scores[key])}" for key, name in PRINTED.items() if key in scores
    )


def _last_line(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        return ""
    return lines[-1] if lines else ""


def _last_error(folder: Path) -> str:
    return _last_line(folder / OUTPUT).removeprefix("error: ") or "It left no message."


def _steps_done(job: Job) -> int:
    found = re.match(r"\d+(?=,)", _last_line(job.folder / "progress.csv"))
    return min(int(found[0]), job.steps) if found else 0


class _Display:
    """A line for each run that ends, and a bar on a terminal or a line now and then elsewhere."""

    def __init__(self, total: int, done: int, quiet: bool) -> None:
        self.total = total
        self.done = done
        self.quiet = quiet
        self._printed = time.monotonic()
        if done:
            self._say(f"{total} runs, of which {done} are finished already")
        else:
            self._say(f"{total} runs")
        size = shutil.get_terminal_size()
        self._bar = tqdm(
            total=total,
            initial=done,
            bar_format="{percentage:3.0f}%|{bar}| {desc}, {elapsed} so far",
            disable=quiet or not sys.stdout.isatty(),
            ncols=size.columns - 1,
            nrows=size.lines,
            file=sys.stdout,
        )

    def _say(self, line: str) -> None:
        if not self.quiet:
            _write(line, sys.stdout)

    def ended(self, line: str, failed: bool = False) -> None:
        self.done += 1
        counted = f"[{self.done}/{self.total}] {line}"
        if failed:
            _write(counted, sys.stderr)
        else:
            self._say(counted)

    def show(self, under_way: float) -> None:
        """`under_way` is the sum of the unfinished runs' shares."""
        state = f"{self.done} of {self.total} runs have ended"
        if not self._bar.disable:
            self._bar.n = self.done + under_way
            self._bar.set_description_str(state)
        elif time.monotonic() - self._printed >= LINE_SECONDS:
            self._printed = time.monotonic()
            self._say(f"{(self.done + under_way) / self.total:.0%}: {state}")

    def close(self) -> None:
        self._bar.close()


def _write(line: str, stream: TextIO) -> None:
    tqdm.write(printable(line, stream), file=stream)
    stream.flush()
