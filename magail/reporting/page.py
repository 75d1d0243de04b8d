"""The report's HTML. Its template escapes every value, so no name or path can become markup."""

import base64
from collections.abc import Sequence

import jinja2

from . import papers, plots, table
from .runs import Group
from .statistics import Study, study_of


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def render(
    groups: Sequence[Group], study: Study | None = None, left_out: Sequence[str] = ()
) -> str:
    loader = jinja2.PackageLoader("magail.reporting", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters["data_url"] = _data_url
    templates.globals.update(number=table.number, plots=plots, table=table, papers=papers)
    return templates.get_template("page.html.jinja").render(
        groups=sorted(groups, key=lambda g: g.env),
        study=study or study_of(groups),
        left_out=left_out,
    )
