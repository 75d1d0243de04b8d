"""A study's tables, and those as Markdown, LaTeX and CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from magail.reporting.statistics import Estimate, Study
from magail.reporting.table import as_text, figures, number

NAMES = {"score": "Normalised score", "success_rate": "Success rate", "return_mean": "Return"}
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}
LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"}  # which a line break before them would take


@dataclass(frozen=True)
class Table:
    caption: str
    rows: list[list[str]]  # the first is the heading


def _with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    bounds = f" [{number(estimate.low)}, {number(estimate.high)}]"
    return number(estimate.value) + bounds * math.isfinite(estimate.low)


def tables(study: Study) -> list[Table]:
    def cell(values: Any) -> str:
        if values is None:
            return ""
        return number(values.mean()) + f" ({', '.join(map(number, values))})" * (len(values) > 1)

    results = [["Method", *study.envs, *["IQM [95% CI]"] * bool(study.means)]]
    for method in study.methods:
        cells = map(cell, map(method.values(study.measure).get, study.envs))
        overall = [_with_interval(study.means.get(method.name))] * bool(study.means)
        results.append([method.name, *cells, *overall])
    caption = f"{NAMES[study.measure]} of the selected models: the mean, and each seed's."
    if study.means:
        caption += " IQM is the interquartile mean over all envs and seeds, with a stratified"
        caption += " bootstrap interval. A method that lacks an env has none."
    else:
        caption += " For a mean over envs, a method needs a score in each."
    found = [Table(caption, results)]
    if study.comparisons:
        rows = [[a, b, str(envs), _with_interval(p)] for a, b, envs, p in study.comparisons]
        caption = "The probability that a run of the first method beats one of the second, over "
        caption += "the envs that they share."
        found.append(Table(caption, [["Method", "Against", "Envs", "Probability [95% CI]"], *rows]))
    return found


def _one_line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def as_markdown(study: Study) -> str:
    def line(cells: Iterable[str]) -> str:
        special = r"[\\`*|<>&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])|:(?=//)"
        return "| " + " | ".join(re.sub(special, r"\\\g<0>", _one_line(x)) for x in cells) + " |"

    blocks = []
    for table in tables(study):
        heading, *rows = map(line, table.rows)
        blocks += [table.caption, "\n".join([heading, "|---" * len(table.rows[0]) + "|", *rows])]
    return "\n\n".join(blocks) + "\n"


def as_latex(study: Study) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(str.maketrans(LATEX))

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables(study):
        heading, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in table.rows)
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{escaped(table.caption)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table.rows[0])}}}", r"\toprule", heading]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _csv(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return as_text(value)
        return f"{value:.10g}" if math.isfinite(value) else ""

    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in (heading, *rows))
    return text.getvalue()


def more_csv(study: Study) -> dict[str, str]:
    """The files that go beside the table of configs, by the ends of their names."""
    runs = [
        (m.name, g.env, run) for m in study.methods for g in m.groups.values() for run in g.runs
    ]
    keys = list(dict.fromkeys(key for *_, run in runs for key in figures(run)))
    each = [
        [name, env, run.seed, *(figures(run).get(key, math.nan) for key in keys), str(run.folder)]
        for name, env, run in runs
    ]
    bounds = ("ci95_low", "ci95_high")
    means = [[name, study.measure, *vars(mean).values()] for name, mean in study.means.items()]
    pairs = [[*names, *vars(chance).values()] for *names, chance in study.comparisons]
    return {
        "runs": _csv(["method", "env", "seed", *keys, "folder"], each),
        "iqm": _csv(["method", "measure", "iqm", *bounds], means),
        "comparisons": _csv(["method", "against", "envs", "probability", *bounds], pairs),
    }
