"""A command's result as text: a table for people, or JSON for programs."""

import json
import math
import re
import sys
from collections.abc import Mapping

from magail.base.terminal import GAP, columns, printable

Result = Mapping[str, object]


def as_json(result: Result) -> str:
    """One line, without the entries that are not finite, as JSON has no such numbers."""
    return json.dumps(_finite(result))


def _finite(value: object) -> object:
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _finite(item)
            for key, item in value.items()
            if not isinstance(item, float) or math.isfinite(item)
        }
    return value


def as_table(result: Result) -> str:
    """A line for each key, with the values in one column."""
    width = max(map(len, result))
    indent = " " * width + GAP
    lines = [f"{key:{width}}{GAP}{_shown(value, indent)}" for key, value in result.items()]
    return re.sub(" +\n", "\n", "\n".join(lines))


def _shown(value: object, indent: str) -> str:
    """`indent` goes before any further lines of a list."""
    if isinstance(value, dict):
        pairs = [f"{_shown(key, indent)} {_shown(item, indent)}" for key, item in value.items()]
        return ", ".join(pairs)
    if isinstance(value, list) and _are_rows(value):
        cells = [[_shown(cell, indent) for cell in row.values()] for row in value]
        return "\n" + _columns([list(value[0]), *cells])
    if isinstance(value, list):
        return f"\n{indent}".join(_shown(item, indent) for item in value) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return printable(str(value), sys.stdout)


def _are_rows(values: list[object]) -> bool:
    """Whether they are dicts with the same keys, whose values each fit a cell."""
    rows = [value for value in values if isinstance(value, dict)]
    if not rows or len(rows) != len(values):
        return False
    alike = all(list(row) == list(rows[0]) for row in rows)
    nested = any(isinstance(cell, list | dict) for row in rows for cell in row.values())
    return alike and not nested


def _columns(rows: list[list[str]]) -> str:
    rows = [[printable(cell, sys.stdout) for cell in row] for row in rows]
    return "\n".join(columns(rows))
