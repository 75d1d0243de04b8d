"""The report's HTML. Its template escapes every value, so no name or path can become markup."""

import base64
import math
from collections.abc import Sequence

import jinja2

from . import plots, table
from .runs import Group


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _number(mean: float, half: float = math.nan) -> str:
    if not math.isfinite(mean):
        return ""
    layout = ",.0f" if abs(mean) >= 100 else ".3f" if abs(mean) < 10 else ".1f"
    return f"{mean:{layout}}" + (f" ± {half:{layout}}" if half > 0 else "")


def render(groups: Sequence[Group]) -> str:
    loader = jinja2.PackageLoader("magail.reporting", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters["data_url"] = _data_url
    templates.globals.update(number=_number, plots=plots, table=table)
    return templates.get_template("page.html.jinja").render(
        groups=sorted(groups, key=lambda g: g.env)
    )
