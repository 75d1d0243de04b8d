"""Notes for the user as lines of text, with those that repeat one sentence folded into a table."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from magail.base.terminal import columns

LIST_WIDTH = 60  # characters, of the names in a row
# A number that is no part of a name, or a change from one number to another.
NUMBER = r"-?(?:inf|\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)"
VALUE = re.compile(rf"(?<![\w./-])({NUMBER}(?: -> {NUMBER})?)(?![\w/-]|\.\w)")
SHAPE = re.compile(
    r"(?:(?P<subject>.+?): )?(?P<sentence>.*?)(?: for (?P<names>\S+(?:, \S+)*)\.)?", re.DOTALL
)


@dataclass(frozen=True)
class _Note:
    """A note of the form `SUBJECT: SENTENCE for NAMES.`, of which only the sentence is needed."""

    text: str
    subject: str  # such as a file's name
    words: tuple[str, ...]  # the sentence before, between and after its values
    values: tuple[str, ...]
    names: str  # such as those of joints

    @classmethod
    def of(cls, text: str) -> Self:
        shape = SHAPE.fullmatch(text)
        assert shape is not None
        parts = VALUE.split(shape["sentence"])
        words = tuple(parts[::2])
        return cls(text, shape["subject"] or "", words, tuple(parts[1::2]), shape["names"] or "")


def note_lines(notes: Iterable[str], most_rows: int | None = None) -> list[str]:
    """A line for each note. Those that differ only in subject, numbers or names share a table.

    Args:
        most_rows: The greatest length of a table. By default nothing is left out.
    """
    alike: dict[object, list[_Note]] = {}
    for note in map(_Note.of, dict.fromkeys(notes)):
        alike.setdefault((note.words, bool(note.subject), bool(note.names)), []).append(note)
    lines = []
    for group in alike.values():
        if len(group) == 1:
            lines.append(f"note: {group[0].text}")
        else:
            lines += _table(group, most_rows)
    return lines


def _table(notes: Sequence[_Note], most_rows: int | None) -> list[str]:
    """The sentence that the notes share, and under it a column for each part that varies."""
    first = notes[0]
    varying: list[list[str]] = []

    def shared(heading: str, cells: list[str], stand_in: str) -> str:
        if len(set(cells)) == 1:
            return cells[0]
        varying.append([heading, *cells])
        return stand_in

    sentence = ""
    if first.subject:
        sentence = shared("in", [note.subject for note in notes], "in each of these") + ": "
    for index, before in enumerate(first.words[:-1]):
        heading = re.findall(r"\w+", before)[-1:] or ["number"]
        sentence += before + shared(heading[0], [note.values[index] for note in notes], "N")
    sentence += first.words[-1]
    if first.names:
        names = shared("for", [note.names for note in notes], "those below")
        sentence += f" for {names}."
    if any(note.values != first.values for note in notes):
        sentence += " The table gives each N."

    heading, *rows = map(list, zip(*varying, strict=True))
    shown = rows[:most_rows]
    parts = [part for row in shown for part in _continued(row)]
    lines = [f"note: {sentence}", *columns([heading, *parts])]
    if len(shown) < len(rows):
        lines.append(f"  and {len(rows) - len(shown):,} more, which --dry-run lists")
    return lines


def _continued(row: list[str]) -> list[list[str]]:
    """A row, and further ones that hold the rest of its last cell if that is a long list."""
    *before, last = row
    parts = textwrap.wrap(last, LIST_WIDTH, break_long_words=False, break_on_hyphens=False)
    first, *rest = parts or [last]
    blank = ["" for _ in before]
    return [[*before, first], *([*blank, part] for part in rest)]


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first `most` names, and the number of the rest."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text
