"""`--help`, which fits a screen, and `--help-all`, which has every option by topic."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

WIDEST = 100  # characters, however wide the terminal is
NARROWEST = 60
TEXT_COLUMN = 23  # where the text beside a flag begins
SENTENCE_END = re.compile(r"(?<=\.) ")
OWN_TOPIC = "Your method"  # the options that a user's class declares, which `--help` shows too
SYNTAX = (
    "A switch is turned on by --NAME and off by --no-NAME. A whole number may be written as 500k "
    "or 2M."
)
LAYERS = (
    "An option takes its value from the first of these that sets it: a flag, the --config file, "
    "the preset of the env and the method, and the default shown here. --dry-run prints the values "
    "that a run would have."
)


@dataclass(frozen=True, kw_only=True)
class Command:
    """What the help says of a command, beside its flags.

    Attributes:
        usage: What follows its name in the shortest command line.
        examples: Command lines, each without the word `magail` and the command's name.
        common: The names of the options that `--help` shows, parted by spaces.
    """

    summary: str
    usage: str
    examples: tuple[str, ...]
    common: str


@dataclass(frozen=True)
class Entry:
    """A flag or a positional argument, as the help shows it."""

    name: str
    spelling: str  # such as `--steps N`
    text: str
    default: str = ""  # empty if it has none, or if `text` tells it

    @property
    def brief(self) -> str:
        """The first sentence of `text`, and any that tells the default."""
        first, *rest = SENTENCE_END.split(self.text)
        return " ".join([first, *(one for one in rest if one.startswith("By default"))])

    @property
    def full(self) -> str:
        """All of `text`, and the default."""
        return f"{self.text} Default: {self.default}." if self.default else self.text


@dataclass(frozen=True)
class Topic:
    """Entries that belong together."""

    title: str
    about: str
    entries: list[Entry]


def overview(commands: Mapping[str, Command]) -> str:
    """What `magail --help` prints."""
    listing = [_beside(name, command.summary, column=12) for name, command in commands.items()]
    return _paragraphs(
        "usage: magail COMMAND [OPTIONS]",
        _filled("Adversarial imitation learning on MuJoCo, from demonstrations or motion capture."),
        _section("Commands", listing),
        _section("Examples", [_example(name, commands[name].examples[0]) for name in commands][:3]),
        _filled("Each command has its own --help. magail --version prints the version."),
    )


def short_help(name: str, command: Command, topics: Sequence[Topic]) -> str:
    """Examples, and the options that most people need."""
    entries = {entry.name: entry for topic in topics for entry in topic.entries}
    common = [entries[key] for key in command.common.split()]
    common += [entry for topic in topics if topic.title == OWN_TOPIC for entry in topic.entries]
    more = len(entries) - len(common)
    pointer = f"magail {name} --help-all explains these in full"
    if more:
        pointer += f", and {more} more"
    return _paragraphs(
        *_opening(name, command),
        _section("Options", [_beside(entry.spelling, entry.brief) for entry in common]),
        _filled(f"{pointer}."),
    )


def full_help(name: str, command: Command, topics: Sequence[Topic]) -> str:
    """Every option by topic, with its default."""
    paragraphs = _opening(name, command)
    if len(topics) > 1:
        paragraphs += [_filled(LAYERS), _filled(SYNTAX)]
    for topic in topics:
        lines = [_beside(entry.spelling, entry.full) for entry in topic.entries]
        paragraphs.append(_section(topic.title, lines, topic.about))
    return _paragraphs(*paragraphs)


def _opening(name: str, command: Command) -> list[str]:
    return [
        f"usage: magail {name} {command.usage}\n{_filled(command.summary)}",
        _section("Examples", [_example(name, words) for words in command.examples]),
    ]


def _example(name: str, words: str) -> str:
    """It is never wrapped, so that it can be pasted."""
    return f"  magail {name} {words}"


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _section(title: str, lines: Iterable[str], about: str = "") -> str:
    return "\n".join([_filled(f"{title}: {about}"), *lines])


def _beside(label: str, text: str, column: int = TEXT_COLUMN) -> str:
    """`text` in a column to the right of `label`, or below a label that is too long."""
    indent = " " * column
    label = f"  {label}  "
    if len(label) > column:
        return f"{label.rstrip()}\n{_filled(text, indent, indent)}"
    return _filled(text, label.ljust(column), indent)


def _filled(text: str, first_indent: str = "", indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns - 1, NARROWEST), WIDEST)
    return textwrap.fill(
        text,
        width,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
