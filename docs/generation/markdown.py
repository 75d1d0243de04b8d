"""The pieces of a Markdown page, in the form that GitHub and the site both read."""

import re
from collections.abc import Iterable, Sequence

from magail.base.options import flag
from magail.config.run import FIELDS

# What a help text means literally: a flag, JSON, `module:name`, or the name of a file.
LITERAL = re.compile(
    r"(--[a-z][a-z-]*[a-z]|\{.*\}|\b(?:module|cuda):\w+|\b(?:runs|data|NAME)/\w*"
    r"|(?<![\w.])[\w-]*\.(?:pth|onnx|html|npz|bvh|glb|mp4|gif)\b)"
)
OPTION_FLAGS = set(map(flag, FIELDS))


def joined(*blocks: str) -> str:
    """Paragraphs, tables and the like, without those that are empty."""
    return "\n\n".join(block.strip("\n") for block in blocks if block) + "\n"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table, or nothing if it would have no rows."""
    lines = [_row(row) for row in rows]
    if not lines:
        return ""
    return "\n".join([_row(heading), "|" + "---|" * len(heading), *lines])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def fenced(language: str, code: str) -> str:
    """A block of code."""
    return f"```{language}\n{code}\n```"


def anchor(heading: str) -> str:
    """The fragment by which a link reaches that heading."""
    return "#" + re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def from_help(text: str, options_page: str = "") -> str:
    """A help text, with its literals as code, and each option of a run linked to `options_page`."""

    def marked(literal: re.Match[str]) -> str:
        code = f"`{literal[0]}`"
        if literal[0] in OPTION_FLAGS:
            return f"[{code}]({options_page}{anchor(literal[0])})"
        return code

    return LITERAL.sub(marked, text)
