"""`report`: runs as one HTML page that needs no other file, and as a table."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from magail.base import storage
from magail.base.errors import InputError, require
from magail.base.storage import keep_aside


def report(
    runs: Sequence[Path | str],
    out: Path | str = "report.html",
    *,
    csv: Path | str | None = None,
    episodes: int = 20,
    video: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """`runs` are run folders, or folders of them. `options` go to `evaluate`, such as `expert`.

    The page goes to `out` and the table to `csv`. Each selected model plays `episodes`.
    """
    require("matplotlib", "report", "magail report")
    from magail.reporting import page, table
    from magail.reporting.runs import examine, find_runs, grouped

    targets = [Path(out), *([Path(csv)] if csv else [])]
    for target in targets:
        if target.is_dir():
            raise InputError(
                f"{target} is a folder. Name the file to write, after the run folders."
            )
    groups = grouped(find_runs([runs] if isinstance(runs, str | Path) else runs))
    with tempfile.TemporaryDirectory() as scratch:
        for group in groups:
            for index, run in enumerate(group.runs):
                film = Path(scratch, "video.mp4") if video and index == 0 else None
                examine(run, episodes, options, compare=index == 0, film=film)
    for target, content in zip(targets, (page.render(groups), table.as_csv(groups)), strict=False):
        keep_aside(target)
        storage.write_atomically(target, content.encode(errors="replace"))
    count = sum(len(group.runs) for group in groups)
    return {"wrote": ", ".join(map(str, targets)), "runs": count, "configs": len(groups)}
