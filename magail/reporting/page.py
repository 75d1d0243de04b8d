"""The report's HTML. Its template escapes every value, so no name or path can become markup."""

import base64

import jinja2

from magail.reporting import plots, tables
from magail.reporting.study import Study


def render(study: Study) -> str:
    """The page, with its figures and videos inside it."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("magail.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = _data_url
    templates.globals.update(number=tables.number, plots=plots, tables=tables)
    groups = sorted(study.groups, key=lambda group: group.env)
    return templates.get_template("page.html.jinja").render(study=study, groups=groups)


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
