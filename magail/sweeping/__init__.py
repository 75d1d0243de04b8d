"""`sweep`: a grid of runs on all cores or on a cluster, and then their report."""

import sys
from pathlib import Path
from typing import Any

import filelock

from magail.base.errors import InputError, TrainingError, require
from magail.base.terminal import printable
from magail.sweeping.grid import Grid
from magail.sweeping.launch import Cluster, Cores


def sweep(
    out: Path | str | None = None,
    *,
    config: Path | str | None = None,
    cases: Any = None,
    jobs: int = 0,
    cluster: str = "",
    cluster_options: dict[str, Any] | None = None,
    episodes: int = 20,
    expert_return: float | None = None,
    robustness: Any = False,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train every combination of `options`, which are those of `train`, each in a process.

    A list is several values. An option that is a list itself, as `hidden` and `expert` are, takes a
    list of lists. `cases` are sets of options that belong together. `jobs` runs are trained at
    once, or all are submitted to a `cluster`. `episodes`, `expert_return` and `robustness` go to
    `evaluate`. A run that is finished is not repeated. If any fails, the others are still
    reported, and then a `TrainingError` names it.
    """
    grid = Grid(options, cases, config)
    if cluster_options and not cluster:
        raise InputError("--cluster-options needs --cluster slurm, or local to try them here.")
    out = Path(out or grid.out or "runs/sweep")
    launcher = Cluster(cluster, cluster_options or {}, out) if cluster else Cores(jobs)
    require("matplotlib", "report", "magail sweep")
    from magail.reporting import write_report
    from magail.reporting.runs import grouped
    from magail.sweeping.jobs import plan
    from magail.sweeping.monitor import run_all
    from magail.training.folder import unwritable

    scoring = {"episodes": episodes, "expert_return": expert_return, "robustness": robustness}
    planned, notes = plan(grid, out, scoring, elsewhere=bool(cluster))
    for note in notes:
        print(printable(note, sys.stderr), file=sys.stderr)
    try:
        out.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(out / ".sweep.lock", timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another sweep is using {out}. Choose another --out.") from None
    except OSError as error:
        raise unwritable(out, error) from error
    with held:
        failures = run_all(planned, launcher, quiet or grid.quiet)
        runs = [job.finished_run() for job in planned if job.folder not in failures]
        left_out = [f"{folder} failed: {cause}" for folder, cause in failures.items()]
        page, table = out / "report.html", out / "table.csv"
        files = (page, table, table.with_suffix(".md"), table.with_suffix(".tex"))
        result = write_report(grouped(runs), *files, left_out) if runs else {}
    if failures:
        rest = f" The others are in {page}." if runs else ""
        raise TrainingError(
            f"{len(failures)} of {len(planned)} runs failed. {left_out[0]}{rest} Each run's folder "
            "has its output.txt, and the same command tries them again."
        )
    return result
