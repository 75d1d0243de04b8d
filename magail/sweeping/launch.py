"""Where a sweep's runs are carried out: in processes here, or as a cluster's jobs."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing import connection
from pathlib import Path
from typing import Any

from magail.base.cores import usable_cores
from magail.base.errors import InputError, TrainingError, first_line, require

Work = Callable[[int], None]  # takes its number of threads
Ended = list[tuple[int, str]]  # the place of each run that has ended, and how if not by itself
# Each run is forked from a process that has loaded these, which saves it several seconds.
PRELOADED = ["magail.sweeping.jobs", "torch._dynamo"]
POLL_SECONDS = 1.0


class Cores:
    """Keeps `jobs` processes going. By default that fills the cores."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        self.context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:  # it loads while this process checks the grid
            from multiprocessing import forkserver

            self.context.set_forkserver_preload(PRELOADED)
            forkserver.ensure_running()

    def run(self, works: Sequence[Work], threads: int) -> Iterator[Ended]:
        """Yields about once a second. `threads` is what the user gave each run, or 0."""
        cores = usable_cores()
        at_once = min(self.jobs or max(cores // (threads or 1), 1), len(works))
        waiting = list(enumerate(works))[::-1]
        running: dict[int, Any] = {}
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    place, work = waiting.pop()
                    given = (work, threads or max(cores // at_once, 1), dict(os.environ))
                    process = self.context.Process(target=_in_child, args=given)
                    process.start()
                    running[place] = process
                connection.wait([one.sentinel for one in running.values()], POLL_SECONDS)
                ended = [place for place, one in running.items() if not one.is_alive()]
                yield [(place, _how(running.pop(place).exitcode)) for place in ended]
        finally:
            for process in running.values():
                process.terminate()  # on which a run saves
            for process in running.values():
                process.join()


def _how(status: int) -> str:
    return f"It was killed by {signal.Signals(-status).name}." if status < 0 else ""


def _in_child(work: Work, threads: int, variables: dict[str, str]) -> None:
    def stop_with_the_sweep() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    os.environ.clear()
    os.environ.update(variables)
    threading.Thread(target=stop_with_the_sweep, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        work(threads)


class Cluster:
    """Submits all runs as one job array. `options` go to submitit's `update_parameters`."""

    DEFAULTS: Mapping[str, Any] = {"name": "magail", "timeout_min": 120, "cpus_per_task": 1}

    def __init__(self, kind: str, options: Mapping[str, Any], out: Path) -> None:
        submitit = require("submitit", "cluster", "--cluster")
        if kind == "slurm" and not shutil.which("sbatch"):
            raise InputError("--cluster slurm needs sbatch, which is not here. Use a login node.")
        self.options = {**self.DEFAULTS, **options}
        try:
            folder = str(out / "cluster").replace("%", "%%")
            self.executor = submitit.AutoExecutor(folder, kind)
            self.executor.update_parameters(**self.options)
        except (NameError, ValueError, TypeError, AssertionError, RuntimeError) as error:
            raise InputError(f"--cluster-options are refused: {first_line(error)}.") from error

    def run(self, works: Sequence[Work], threads: int) -> Iterator[Ended]:
        """The jobs go on if this is interrupted."""
        if threads > self.options["cpus_per_task"]:
            self.executor.update_parameters(cpus_per_task=threads)
        given = [threads or self.options["cpus_per_task"]] * len(works)
        try:
            pending = dict(enumerate(self.executor.map_array(_Requeued(), works, given)))
        except (RuntimeError, OSError) as error:
            raise TrainingError(f"The runs could not be submitted: {error}") from error
        while pending:
            time.sleep(POLL_SECONDS)
            ended = [place for place, job in pending.items() if job.done()]
            yield [(place, _state(pending.pop(place))) for place in ended]


def _state(job: Any) -> str:
    return "" if job.paths.result_pickle.exists() else f"Its job {job.job_id} ended as {job.state}."


class _Requeued:
    """submitit calls `checkpoint` at a time limit or a preemption. The run then resumes."""

    def __call__(self, work: Work, threads: int) -> None:
        try:
            work(threads)
        except SystemExit as stop:  # submitit notes only exceptions
            if not isinstance(stop.code, str):
                raise
            print(stop.code, flush=True)
            raise TrainingError(stop.code) from None

    def checkpoint(self, *given: Any) -> Any:
        return require("submitit", "cluster", "--cluster").helpers.DelayedSubmission(self, *given)
