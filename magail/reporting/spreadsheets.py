"""A study's figures as CSV, with all their digits."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from magail.reporting.study import Study
from magail.reporting.tables import figure_names, figures, summarise, summary_names

Cell = str | float
BOUNDS = ("ci95_low", "ci95_high")


def groups_csv(study: Study) -> str:
    """A row for each group, with each figure's mean over the seeds and half its interval."""
    names = summary_names(study.groups)
    heading = ["config", "env", "algo", "runs", "seeds"]
    for name in names:
        heading += [name, f"{name}_ci95"]
    heading += ["warnings", "folders", "left_out"]
    rows = []
    for group in study.groups:
        runs = group.counted
        summary = summarise(group)
        row: list[Cell] = [group.label, group.env, group.example.config["algo"], len(runs)]
        row.append(" ".join(str(run.seed) for run in runs))
        for name in names:
            row += summary.get(name, (math.nan, math.nan))
        row.append(" ".join(dict.fromkeys(one.kind for run in runs for one in run.findings)))
        row.append("; ".join(str(run.folder) for run in runs))
        row.append("; ".join(f"{run.folder}: {run.left_out}" for run in group.runs if run.left_out))
        rows.append(row)
    return _csv(heading, rows)


def companion_csvs(study: Study) -> dict[str, str]:
    """The files that go beside the table of groups, by the ends of their names."""
    measure = study.measure.key if study.measure else ""
    means = [[method, measure, *mean] for method, mean in study.means.items()]
    pairs = [[one.method, one.against, one.envs, *one.probability] for one in study.comparisons]
    return {
        "runs": _runs_csv(study),
        "iqm": _csv(["method", "measure", "iqm", *BOUNDS], means),
        "comparisons": _csv(["method", "against", "envs", "probability", *BOUNDS], pairs),
    }


def _runs_csv(study: Study) -> str:
    """A run that is left out has its row but no figures, lest a spreadsheet average them."""
    names = figure_names(run for group in study.groups for run in group.counted)
    rows = []
    for group in sorted(study.groups, key=lambda group: group.number):
        for run in group.runs:
            own = {} if run.left_out else figures(run)
            values = [own.get(name, math.nan) for name in names]
            rows.append([group.method, group.env, run.seed, *values, str(run.folder), run.left_out])
    listed = {run.folder for group in study.groups for run in group.runs}
    for folder, why in study.left_out.items():
        if folder not in listed:  # a sweep's run that failed
            rows.append(["", "", "", *("" for _ in names), str(folder), why])
    return _csv(["method", "env", "seed", *names, "folder", "left_out"], rows)


def _csv(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (heading, *rows))
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    if not isinstance(value, str):
        return str(value)
    # A spreadsheet would run a cell that begins like a formula.
    if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r")):
        return "'" + value
    return value
