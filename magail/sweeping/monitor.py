"""Seeing a sweep's runs through, and showing how far they are."""

import contextlib
import re
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from magail.base.terminal import printable
from magail.reporting.table import number
from magail.sweeping.jobs import OUTPUT, Job
from magail.sweeping.launch import Cluster, Cores

LINE_SECONDS = 30.0  # between lines of progress, where there is no terminal
TAIL = 4000  # bytes


def run_all(jobs: Sequence[Job], launcher: Cores | Cluster, quiet: bool) -> dict[Path, str]:
    """Carry out those that are not finished. Returns why each that failed did."""
    todo = [job for job in jobs if job.stored_scores() is None]
    # Seed by seed, so that a first picture is whole early, and within that the longest first.
    todo.sort(key=lambda job: (job.options.get("seed", 0), -job.steps))
    failures: dict[Path, str] = {}
    with contextlib.closing(_Display(len(jobs), len(jobs) - len(todo), quiet)) as display:
        if not todo:
            return failures
        left, threads = dict(enumerate(todo)), max(job.options.get("threads", 0) for job in todo)
        with contextlib.closing(launcher.run(todo, threads)) as rounds:  # type: ignore[type-var]
            for ended in rounds:
                for place, how in ended:
                    job = left.pop(place)
                    if (stored := job.stored_scores()) is None:
                        failures[job.folder] = how or _last_error(job.folder)
                        display.ended(f"{job.folder} failed: {failures[job.folder]}", failed=True)
                    else:
                        display.ended(f"{job.folder}: {_headline(stored['scores'])}")
                display.show(sum(_steps_done(job) / job.steps for job in left.values()))
    return failures


def _headline(scores: dict[str, float]) -> str:
    names = {"return_mean": "return", "score": "score", "success_rate": "success rate"}
    return ", ".join(
        f"{name} {number(scores[key])}" for key, name in names.items() if key in scores
    )


def _last_lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(path.stat().st_size - TAIL, 0))
        return file.read().decode(errors="replace").strip().splitlines()
    return []


def _last_error(folder: Path) -> str:
    return (_last_lines(folder / OUTPUT) or ["It left no message."])[-1].removeprefix("error: ")


def _steps_done(job: Job) -> int:
    found = re.match(r"\d+(?=,)", (_last_lines(job.folder / "progress.csv") or [""])[-1])
    return min(int(found[0]), job.steps) if found else 0


class _Display:
    """A line for each run that ends, and a bar on a terminal or a line now and then elsewhere."""

    def __init__(self, total: int, done: int, quiet: bool) -> None:
        self.total, self.done, self.quiet, self._printed = total, done, quiet, time.monotonic()
        self._say(f"{total} runs" + f", of which {done} are finished already" * bool(done))
        size = shutil.get_terminal_size()
        room: Any = {"ncols": size.columns - 1, "nrows": size.lines, "file": sys.stdout}
        layout = "{percentage:3.0f}%|{bar}| {desc}, {elapsed} so far"
        hidden = quiet or not sys.stdout.isatty()
        self._bar = tqdm(total=total, initial=done, bar_format=layout, disable=hidden, **room)

    def _say(self, line: str, failed: bool = False) -> None:
        stream = sys.stderr if failed else sys.stdout
        if failed or not self.quiet:
            tqdm.write(printable(line, stream), file=stream)
            stream.flush()

    def ended(self, line: str, failed: bool = False) -> None:
        self.done += 1
        self._say(f"[{self.done}/{self.total}] {line}", failed)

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
