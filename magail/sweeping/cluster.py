"""Carrying out a sweep's runs as a cluster's jobs, through submitit."""

import shutil
import time
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magail.base.errors import InputError, TrainingError, first_line, require
from magail.sweeping.launch import POLL_SECONDS, Ended, Work

if TYPE_CHECKING:
    import submitit

DEFAULTS: dict[str, Any] = {"name": "magail", "timeout_min": 120, "cpus_per_task": 1}
REQUEUES = 1000  # of a job whose time is up. submitit's own 3 would end a run after 8 hours.
# submitit takes these in its executor's constructor, and not in `update_parameters`.
OF_THE_CONSTRUCTOR = ("max_num_timeout", "max_pickle_size_gb", "python")


class Cluster:
    """Submits all runs as one job array.

    Args:
        kind: `slurm`, or `local` for a trial on this machine.
        options: submitit's. One that begins with the kind, as `slurm_cpus_per_task` does, comes
            before the same without it.
        out: The sweep's folder.
    """

    def __init__(self, kind: str, options: Mapping[str, Any], out: Path) -> None:
        library = require("submitit", "cluster", "--cluster")
        if kind == "slurm" and not shutil.which("sbatch"):
            raise InputError("--cluster slurm needs sbatch, which is not here. Use a login node.")
        parameters = DEFAULTS | {key: value for key, value in options.items() if value is not None}
        for_constructor = {f"{kind}_max_num_timeout": REQUEUES}
        for name in OF_THE_CONSTRUCTOR:
            if name in parameters:
                for_constructor[f"{kind}_{name}"] = parameters.pop(name)
            for prefixed in (f"slurm_{name}", f"local_{name}"):
                if prefixed in parameters:
                    for_constructor[prefixed] = parameters.pop(prefixed)
        self.cores: int = parameters.get(f"{kind}_cpus_per_task", parameters["cpus_per_task"])
        if not isinstance(self.cores, int) or self.cores < 1:
            raise InputError(
                f"--cluster-options: cpus_per_task must be 1 or more, but got {self.cores!r}."
            )
        folder = str(out / "cluster").replace("%", "%%")
        try:
            self.executor = library.AutoExecutor(folder, kind, **for_constructor)
            self.executor.update_parameters(**parameters)
        except (NameError, ValueError, TypeError, AssertionError, RuntimeError) as error:
            raise InputError(f"--cluster-options are refused: {first_line(error)}.") from error

    def run(self, works: Sequence[Work], threads: int) -> Generator[Ended, None, None]:
        """As `Cores.run`, but the jobs go on if this is interrupted."""
        if threads > self.cores:
            self.executor.update_parameters(cpus_per_task=threads)
        each = [threads or self.cores] * len(works)
        try:
            pending = dict(enumerate(self.executor.map_array(_Requeued(), works, each)))
        except (RuntimeError, OSError) as error:
            raise TrainingError(f"The runs could not be submitted: {error}") from error
        while pending:
            time.sleep(POLL_SECONDS)
            ended = [index for index, job in pending.items() if job.done()]
            yield [(index, _how_it_ended(pending.pop(index))) for index in ended]


def _how_it_ended(job: "submitit.Job[None]") -> str:
    if job.paths.result_pickle.exists():
        return ""
    return f"Its job {job.job_id} ended as {job.state}."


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

    def checkpoint(self, work: Work, threads: int) -> object:
        helpers = require("submitit", "cluster", "--cluster").helpers
        return helpers.DelayedSubmission(self, work, threads)
