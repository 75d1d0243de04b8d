"""docs/reference/commands.md: each command with its own flags."""

from magail.cli.catalogue import COMMANDS
from magail.cli.flags import RUN_COMMANDS, parser_for

from .markdown import anchor, fenced, from_help, joined, table

INTRODUCTION = """
# Commands

`magail COMMAND` and `python -m magail COMMAND` are the same. In a clone, so are `python train.py`
and `magail train`, and `python eval.py` and `magail eval`.

Each command's `--help` shows examples and the options that most people need, and its `--help-all`
shows every option. A command exits with status 2 if it refuses its input, and with 1 if a run
fails.
"""
RUN_OPTIONS = {
    "train": "It takes every [option of a run](options.md), and these:",
    "sweep": "It takes every [option of a run](options.md), with several values for those that you "
    "want to vary, and these:",
}


def page() -> str:
    """The whole page."""
    rows = [
        [f"[`{name}`]({anchor(f'magail {name}')})", command.summary]
        for name, command in COMMANDS.items()
    ]
    return joined(INTRODUCTION, table(["Command", "What it does"], rows), *map(_section, COMMANDS))


def _section(name: str) -> str:
    command = COMMANDS[name]
    own = parser_for(name).topics()[0].entries
    own.sort(key=lambda entry: entry.name not in command.common.split())
    rows = [[f"`{entry.spelling}`", from_help(entry.full, "options.md")] for entry in own]
    return joined(
        f"## magail {name}",
        f"{command.summary} Its form is `magail {name} {command.usage}`, as in:",
        fenced("shell", "\n".join(f"magail {name} {words}" for words in command.examples)),
        RUN_OPTIONS[name] if name in RUN_COMMANDS else "",
        table(["Argument", "Meaning"], rows),
    )
