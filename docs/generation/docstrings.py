"""A function's or a class's signature as its source has it, and its docstring as Markdown."""

import ast
import dataclasses
import inspect
import re
import textwrap
from typing import Any

from .markdown import table

LINE_LENGTH = 80  # a longer signature has a line for each argument
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?)+)", re.MULTILINE)
ITEM = re.compile(r"^([\w, ]+): (.*(?:\n {4}.*)*)", re.MULTILINE)
COLUMN_TITLES = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Error"}


def signature(thing: Any) -> str:
    """Its first line as Python, and for a class the arguments or the fields that make one."""
    if isinstance(thing, property):
        node = _node(thing.fget)
        return f"{node.name}: {ast.unparse(node.returns)}"
    if not inspect.isclass(thing):
        node = _node(thing)
        return _call(f"def {node.name}", _arguments(node), f" -> {ast.unparse(node.returns)}")
    if _is_record(thing):
        return "\n".join([f"class {thing.__name__}:", *_fields(thing)])
    if "__init__" in vars(thing) and not getattr(thing, "_is_protocol", False):
        return _call(f"class {thing.__name__}", _arguments(_node(thing.__init__)))
    return f"class {thing.__name__}"


def _node(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, tuple)


def _fields(record: type) -> list[str]:
    """The source lines that declare its fields, with their comments."""
    lines = inspect.getsource(record).splitlines()
    declarations = [one for one in _node(record).body if isinstance(one, ast.AnnAssign)]
    return [
        line
        for one in declarations
        if "ClassVar" not in ast.unparse(one.annotation)
        for line in lines[one.lineno - 1 : one.end_lineno]
    ]


def _arguments(node: ast.FunctionDef) -> list[str]:
    given = node.args
    required = [None] * (len(given.args) - len(given.defaults))
    arguments = list(map(_argument, given.args, [*required, *given.defaults]))
    if given.vararg:
        arguments.append(f"*{_argument(given.vararg)}")
    elif given.kwonlyargs:
        arguments.append("*")
    arguments += map(_argument, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        arguments.append(f"**{_argument(given.kwarg)}")
    return [one for one in arguments if one not in ("self", "cls")]


def _argument(node: ast.arg, default: ast.expr | None = None) -> str:
    if default is None:
        return ast.unparse(node)
    return f"{ast.unparse(node)} = {ast.unparse(default)}"


def _call(opening: str, arguments: list[str], result: str = "") -> str:
    line = f"{opening}({', '.join(arguments)}){result}"
    if len(line) <= LINE_LENGTH or not arguments:
        return line
    return "\n".join([f"{opening}(", *(f"    {one}," for one in arguments), f"){result}"])


def docstring_blocks(thing: Any) -> list[str]:
    """Its paragraphs, with a table for the arguments and one for the attributes."""
    text = inspect.getdoc(thing)
    if not text:
        raise LookupError(f"{thing} is in the API reference, but has no docstring.")
    first, *parts = SECTION.split(text)
    blocks = [first]
    for title, body, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        blocks += [_section(title, textwrap.dedent(body)), after]
    return [block.strip() for block in blocks]


def _section(title: str, body: str) -> str:
    if title == "Returns":
        return f"**Returns:** {_one_line(body)}"
    rows = [[f"`{name}`", _one_line(text)] for name, text in ITEM.findall(body)]
    return table([COLUMN_TITLES[title], "Meaning"], rows)


def _one_line(text: str) -> str:
    return " ".join(text.split())
