"""Links to source lines, which follow the code when it moves.

Such a link has a function or a class as its title: `[GAE](../algo/ppo.py#L1-L9 "PPO.update")`.
"""

import ast
import re
from pathlib import Path

NAMED_LINK = re.compile(r'\]\((?P<file>[^\s()#]+\.py)(?:#L[\dL-]+)? "(?P<name>[\w.]+)"\)')
Definition = ast.FunctionDef | ast.ClassDef


def pages(root: Path) -> list[Path]:
    """Every Markdown page of the manual in the repository at `root`."""
    return sorted([*root.glob("*.md"), *root.glob("docs/**/*.md")])


def with_current_lines(page: Path) -> str:
    """The text of `page`, in which each such link leads to the lines that its title names."""

    def updated(link: re.Match[str]) -> str:
        found = definition(page.parent / link["file"], link["name"])
        if found is None:
            raise LookupError(f"{page} links to {link['name']}, which {link['file']} lacks.")
        return f']({link["file"]}#L{found.lineno}-L{found.end_lineno} "{link["name"]}")'

    return NAMED_LINK.sub(updated, page.read_text("utf-8"))


def definition(file: Path, name: str) -> Definition | None:
    """The function or class of that dotted `name` in a Python file, if there is one."""
    body = ast.parse(file.read_bytes()).body
    found = None
    for part in name.split("."):
        found = {node.name: node for node in body if isinstance(node, Definition)}.get(part)
        if found is None:
            return None
        body = found.body
    return found
