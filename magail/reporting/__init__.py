"""`report`: runs as one HTML page that needs no other file, and as tables."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from magail.base import storage
from magail.base.errors import InputError, require


def report(
    runs: Sequence[Path | str],
    out: Path | str = "report.html",
    *,
    csv: Path | str | None = None,
    episodes: int = 20,
    video: bool = True,
    markdown: Path | str | None = None,
    latex: Path | str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`runs` are run folders, or folders of them. Each selected model plays `episodes`.

    The page goes to `out`, and the tables to `csv`, `markdown` and `latex`. `options` go to
    `evaluate`, such as `expert` and `robustness`. `env` and `algo` may list several of your own.
    """
    require("matplotlib", "report", "magail report")
    from magail.reporting.runs import examine, find_runs, grouped, own_choices

    named = [Path(file) for file in (out, csv, markdown, latex) if file]
    for target in named:
        if target.is_dir():
            raise InputError(
                f"{target} is a folder. Name the file to write, after the run folders."
            )
    if len({target.resolve() for target in named}) < len(named):
        raise InputError("The page and each table need a file of their own. Give other names.")
    found = find_runs([runs] if isinstance(runs, str | Path) else runs)
    groups, options_for = grouped(found), own_choices(found, options)
    with tempfile.TemporaryDirectory() as scratch:
        for group in groups:
            for index, run in enumerate(group.runs):
                film = Path(scratch, "video.mp4") if video and index == 0 else None
                examine(run, episodes, options_for(run), compare=index == 0, film=film)
    return write_report(groups, out, csv, markdown, latex)


def write_report(
    groups: Sequence[Any],
    out: Path | str,
    csv: Path | str | None,
    markdown: Path | str | None,
    latex: Path | str | None,
    left_out: Sequence[str] = (),
) -> dict[str, Any]:
    """Of groups whose runs have their scores. `left_out` tells of runs that failed."""
    from magail.reporting import page, papers, table
    from magail.reporting.statistics import study_of

    study = study_of(groups)
    files = {Path(out): page.render(groups, study, left_out)}
    if csv:
        files[first := Path(csv)] = table.as_csv(groups)
        files |= {
            first.with_stem(f"{first.stem}-{k}"): v for k, v in papers.more_csv(study).items()
        }
    for file, write in ((markdown, papers.as_markdown), (latex, papers.as_latex)):
        files |= {Path(file): write(study)} if file else {}
    for path, text in files.items():
        content = text.encode(errors="replace")
        if not (path.is_file() and path.read_bytes() == content):
            storage.keep_aside(path)
            storage.write_atomically(path, content)
    count = sum(len(group.runs) for group in groups)
    result = {"wrote": ", ".join(map(str, files)), "runs": count, "configs": len(groups)}
    heading, *rows = papers.tables(study)[0].rows
    return result | {study.measure: [dict(zip(heading, row, strict=True)) for row in rows]}
