"""`report`: runs as one HTML page that needs no other file, and as tables."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magail.base import storage
from magail.base.errors import InputError, require

if TYPE_CHECKING:
    from magail.reporting.study import Study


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
    """Score runs, compare them, and write the page and the tables. Returns what `report` prints.

    Args:
        runs: Run folders, or folders of them.
        out: The page to write. The tables go to `csv`, `markdown` and `latex`, if given.
        episodes: How many each run's selected model plays.
        video: Whether to film one run of each group.
        options: For `evaluate`, such as `expert`, `clip_fps` and `robustness`. `env` and `algo`
            may list several of your own.
    """
    require("matplotlib", "report", "magail report")
    from magail.reporting.groups import grouped
    from magail.reporting.playing import examine, options_by_run
    from magail.reporting.runs import find_runs
    from magail.reporting.study import study_of

    _check_targets([Path(file) for file in (out, csv, markdown, latex) if file])
    found = find_runs([runs] if isinstance(runs, str | Path) else runs)
    options_for = options_by_run(found, options)
    groups = grouped(found)
    with tempfile.TemporaryDirectory() as scratch:
        for group in groups:
            for run in group.runs:
                shown = run is group.example
                film = Path(scratch, "video.mp4") if video and shown else None
                examine(run, episodes, options_for(run), compare=shown, film=film)
    return write_report(study_of(groups), out, csv, markdown, latex)


def _check_targets(targets: Sequence[Path]) -> None:
    for target in targets:
        if target.is_dir():
            raise InputError(
                f"{target} is a folder. Name the file to write, after the run folders."
            )
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("The page and each table need a file of their own. Give other names.")


def write_report(
    study: "Study",
    out: Path | str,
    csv: Path | str | None,
    markdown: Path | str | None,
    latex: Path | str | None,
) -> dict[str, Any]:
    """Write a study's page and tables, and keep aside any other file that they replace."""
    from magail.reporting import page, papers, spreadsheets, tables

    files = {Path(out): page.render(study)}
    if csv:
        first = Path(csv)
        files[first] = spreadsheets.groups_csv(study)
        for ending, text in spreadsheets.companion_csvs(study).items():
            files[first.with_stem(f"{first.stem}-{ending}")] = text
    if markdown:
        files[Path(markdown)] = papers.as_markdown(study)
    if latex:
        files[Path(latex)] = papers.as_latex(study)
    for path, text in files.items():
        content = text.encode(errors="replace")
        if not (path.is_file() and path.read_bytes() == content):
            storage.keep_aside(path)
            storage.write_atomically(path, content)

    result: dict[str, Any] = {"wrote": ", ".join(map(str, files))}
    result["runs"] = sum(len(group.counted) for group in study.groups)
    result["configs"] = len(study.groups)
    if study.left_out:
        result["left_out"] = [f"{folder}: {why}" for folder, why in study.left_out.items()]
    table = tables.results_table(study)
    rows = [dict(zip(table.heading, row, strict=True)) for row in table.rows]
    return result | {study.measure.key if study.measure else "results": rows}
