"""From the words of a command line to typed options. No torch here, so that `--help` is quick."""

import os
import sys
import typing
from pathlib import Path
from typing import NoReturn

import magail
from magail.base.errors import InputError, suggest
from magail.base.options import TRUTH, Option, read_value
from magail.base.parsing import Parsed
from magail.base.text import Keyed, entry, read_yaml
from magail.cli.catalogue import COMMANDS
from magail.cli.flags import NOT_SWEPT, RUN_COMMANDS, commands_with, parser_for
from magail.cli.help import overview
from magail.cli.parser import HELP_FLAGS, SHARED, Parser
from magail.config.methods import declared_by
from magail.config.run import FIELDS
from magail.sweeping.grid import split_values
from magail.sweeping.options import read_sweep_option

# The arguments that are paths, in which a ~ is expanded.
PATHS = {
    "config",
    "model",
    "out",
    "expert",
    "video",
    "mapping",
    "skeleton",
    "body",
    "file",
    "files",
    "runs",
    "csv",
    "markdown",
    "latex",
}


def parse(argv: list[str]) -> tuple[str, Keyed]:
    """The command and its given options, converted to their types. A call for help exits."""
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if not argv or argv[0] not in COMMANDS:
        _without_a_command(argv)
    command, *words = argv
    own = {}
    if command in RUN_COMMANDS:
        own = _method_options(words)
    parser = parser_for(command, own)
    for word in words:
        write_help = HELP_FLAGS.get(word.replace("_", "-"))
        if write_help:
            _exit_with(write_help(command, COMMANDS[command], parser.topics()))
    given = parser.parse(words)
    if str(given.get("resume", True)).lower() not in TRUTH:
        raise InputError("--resume takes no folder. Name the run's folder as --out DIR.")
    for key in given.keys() & PATHS:
        given[key] = _expanded(given[key])
    fields = SHARED | own
    sweepable = (FIELDS | own).keys() - NOT_SWEPT
    for key, value in given.items():
        if command == "sweep" and key in sweepable:
            given[key] = _swept_values(fields[key], value)
        elif command == "report" and key in ("env", "algo"):
            given[key] = [read_value(fields[key], one) for one in value]
        elif key == "robustness":
            given[key] = read_sweep_option(key, value)
        elif key in fields:
            given[key] = read_value(fields[key], value)
    return command, given


def _without_a_command(argv: list[str]) -> NoReturn:
    """Print the help or the version and exit, or refuse the first word."""
    if not argv or argv[0] in HELP_FLAGS:
        _exit_with(overview(COMMANDS))
    word = argv[0]
    if word == "--version":
        _exit_with(f"{magail.__version__}\n")
    if word.startswith("-"):
        raise InputError(f"A command must come before {word}, such as train. See magail --help.")
    raise InputError(f"{word} is not a command.{suggest(word, COMMANDS)} See magail --help.")


def _exit_with(text: str) -> NoReturn:
    print(text, end="", flush=True)
    sys.exit(0)


def _expanded(value: object) -> object:
    """Paths with the home folder for ~, which the shell leaves in --out=~/x."""
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    if isinstance(value, str):
        return os.path.expanduser(value)
    return value


def _swept_values(field: Option, given: Parsed) -> object:
    """A sweep's flag as its values. `--hidden 64,64 128,128` has two, as when it is repeated."""
    if field.type is bool and given == []:
        return True
    if typing.get_origin(field.type) is not tuple or field.name == "expert":
        return given
    values = []
    for words in given:  # of each time that the flag was given
        if any("," in word.strip(",") for word in words):
            values += [[word] for word in words]
        else:
            values.append(words)
    return values


def _method_options(words: list[str]) -> dict[str, Option]:
    """The options that users' classes declare, of those that --algo or the config names."""
    early = Parser("train", commands_with)
    early.add_argument("--algo", nargs="*", action="extend", default=[])
    early.add_argument("--config", nargs="?", default=None)
    found = early.parse_known_args(words)[0]
    methods = split_values(FIELDS["algo"], found.algo)
    if found.config and not methods:
        content = read_yaml(Path(found.config).expanduser())
        cases = entry(content, "cases")
        parts = [content]
        if isinstance(cases, list):
            parts += cases
        for part in parts:
            methods += split_values(FIELDS["algo"], entry(part, "algo"))
    return declared_by(methods, {*SHARED, "cases", "help"})
