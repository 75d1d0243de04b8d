"""`sweep`: a grid of runs on all cores or on a cluster, and then their report."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from magail.base.errors import InputError, TrainingError, require
from magail.base.terminal import printable
from magail.sweeping.cluster import Cluster
from magail.sweeping.grid import Grid
from magail.sweeping.launch import Cores


def sweep(
    out: Path | str | None = None,
    *,
    config: Path | str | None = None,
    cases: Sequence[Mapping[str, Any]] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train every combination of `options`, each in a process, and report on them.

    A run that is finished is not repeated. If any fails, the others are still reported, and then a
    `TrainingError` names it.

    Args:
        out: The folder for the runs and the report (`runs/sweep`).
        config: A file of options and cases, which those given here come before.
        cases: Sets of options that belong together. Each is crossed with the rest.
        options: Those of `train`, where a list is several values. One that is a list itself, as
            `hidden` and `expert` are, takes a list of lists. The sweep's own are `jobs`, the number
            of runs at once; `cluster` and `cluster_options`, to submit them all; and `episodes`,
            `expert_return` and `robustness`, which go to `evaluate`.

    Returns:
        What `report` does.
    """
    grid = Grid(options, cases, config)
    own = grid.own
    out = Path(out or grid.out or "runs/sweep")
    launcher = Cluster(own.cluster, own.cluster_options, out) if own.cluster else Cores(own.jobs)
    require("matplotlib", "report", "magail sweep")
    from magail.reporting import write_report
    from magail.reporting.groups import grouped
    from magail.reporting.study import study_of
    from magail.sweeping.monitor import run_all
    from magail.sweeping.planning import plan

    jobs, warnings = plan(grid, out)
    for warning in warnings:
        print(printable(warning, sys.stderr), file=sys.stderr)
    page = out / "report.html"
    result: dict[str, Any] = {}
    with _lock(out):
        failures = run_all(jobs, launcher, grid.quiet)
        runs = [job.finished_run() for job in jobs if job.folder not in failures]
        if runs:
            study = study_of(grouped(runs), failures)
            tables = (out / "table.csv", out / "table.md", out / "table.tex")
            result = write_report(study, page, *tables)
    if failures:
        folder, cause = next(iter(failures.items()))
        rest = f" The others are in {page}." if runs else ""
        raise TrainingError(
            f"{len(failures)} of {len(jobs)} runs failed. {folder} failed: {cause}{rest} Each "
            "run's folder has its output.txt, and the same command tries them again."
        )
    return result


def _lock(out: Path) -> filelock.AcquireReturnProxy:
    from magail.training.folder import unwritable

    try:
        out.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(out / ".sweep.lock", timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another sweep is using {out}. Choose another --out.") from None
    except OSError as error:
        raise unwritable(out, error) from error
