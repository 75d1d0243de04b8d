"""A study's tables as Markdown and LaTeX, in which every name stays text."""

import re
from collections.abc import Iterable

from magail.reporting.study import Study
from magail.reporting.tables import study_tables

MARKDOWN_SPECIAL = re.compile(r"[\\`*|<>&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # which a line break before them would take
    }
)


def as_markdown(study: Study) -> str:
    """Each table under its caption, in GitHub's Markdown."""
    blocks = []
    for table in study_tables(study):
        rule = "|---" * len(table.heading) + "|"
        lines = [_markdown_row(table.heading), rule, *map(_markdown_row, table.rows)]
        blocks += [_markdown_text(table.caption), "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def as_latex(study: Study) -> str:
    """Each table as a float with `booktabs` rules."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in study_tables(study):
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex_text(table.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * len(table.heading)}}}",
            r"\toprule",
            _latex_row(table.heading),
            r"\midrule",
            *map(_latex_row, table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def _markdown_text(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(_markdown_text, cells)) + " |"


def _latex_text(text: str) -> str:
    return _one_line(text).translate(LATEX_ESCAPES)


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(map(_latex_text, cells)) + r" \\"
