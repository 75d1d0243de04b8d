"""`sweep --dry-run`: the runs that a sweep would make, each of them checked."""

from pathlib import Path
from typing import Any

from magail.sweeping.grid import Grid
from magail.sweeping.planning import plan


def preview_sweep(
    out: Path | str | None = None, *, config: Path | str | None = None, **options: object
) -> dict[str, Any]:
    """Set up each config of a sweep with its data, and return the runs and the warnings."""
    grid = Grid(options, None, config)
    jobs, warnings = plan(grid, Path(out or grid.out or "runs/sweep"))
    runs = [
        {"folder": str(job.folder), "finished": job.stored_scores() is not None} for job in jobs
    ]
    return {"runs": len(runs), "folders": runs, "warnings": warnings}
