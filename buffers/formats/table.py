"""The one reader of text tables: each column's name, unit and values, and the table's clock.

Reading refuses no cell. A column is checked when its values are asked for, so one that is not used
may hold anything.
"""

import contextlib
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from magail.base import limits, memory, storage, units
from magail.base.errors import InputError
from magail.base.text import decode, opening

from .columns import key_of, role_of, split_unit
from .preamble import (
    COMMENT,
    LOOK_AHEAD,
    Line,
    Preamble,
    find_numbers,
    is_number,
    read_preamble,
    split_cells,
)

FILLER = ' \t,;|"'  # a line of only these is blank
BEFORE_NO_ROW = re.compile(rf"\n(?=[{FILLER}]*+(?:[\n#]|\Z))")
# A number with a unit or grouped digits, and as a spreadsheet or Python may put it in brackets.
DRESSED_NUMBER = re.compile(
    r"[-+]?(?!\d\d?\.\d\d?\.\d{4})(?=\D?\d)[\d.,' ]{1,40}[^\d:]{0,8}"
    r"|(tensor|array|np\.\w+)?[(\[]+ *[-+]?\.?\d.*[)\]]"
)
# A row whose last quote opens a cell, to the end of the line that closes it.
WRAPPED_ROW = re.compile(
    # The first group is atomic and not possessive, which Python gets wrong before 3.11.5.
    r'^(?>(?:[^"\n]*+"[^"\n]*+")*)[^"\n]*+(?<![^,;\t|\n])"'
    r'(?:[^"\n]*+\n){1,20}[^"\n]*+"(?![^,;\t|\n]).*',
    re.MULTILINE,
)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # or a decimal, if the table has that mark
PLAIN_NUMBERS = re.compile(r"[-+.eE0-9\n]*")
TRUTH = {"true": 1.0, "false": 0.0}
CHUNK = 4096  # rows that are held as cells at once
BYTES_A_ROW = 150  # of memory, beside its characters and values
BYTES_A_CELL = 4 * limits.BYTES_A_VALUE  # with the copies that are made until it is a state
EXACT = 2.0**53  # larger whole numbers may share a float


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table."""

    table: "Table"
    index: int  # from 0
    heading: str  # as written, or empty
    name: str  # the heading without its unit
    unit: str  # from the heading or a row of units, or empty

    @property
    def key(self) -> str:
        """The name in lower case with underscores."""
        return key_of(self.name)

    @property
    def values(self) -> np.ndarray:
        """[rows], unchecked: NaN where a cell is empty or is no number."""
        return self.table.values[:, self.index]

    def cell(self, row: int) -> str:
        """The text of one cell."""
        return self.table.cells(row)[self.index]

    @functools.cached_property
    def is_text(self) -> bool:
        """Whether it holds no numbers, not even ones with units or brackets. A date is text."""
        if np.isfinite(self.values).any():
            return False
        rows = range(0, len(self.table), len(self.table) // 100 + 1)
        cells = {self.cell(row)[: limits.CELL_CHARACTERS] for row in rows}
        return not any(is_number(cell) or DRESSED_NUMBER.fullmatch(cell) for cell in cells)

    def numbers(self, may_be_empty: np.ndarray | None = None) -> np.ndarray:
        """Finite values [rows], as written. Empty cells under the mask `may_be_empty` give 0."""
        missing = ~np.isfinite(self.values)
        for row in np.flatnonzero(missing).tolist():
            if may_be_empty is None or not may_be_empty[row] or self.cell(row):
                raise self.refusal(row)
        return np.where(missing, 0.0, self.values)

    def unit_of(self, si: str) -> str:
        """Its own unit, or else the one that a comment gives for the quantity of `si`."""
        if self.unit.strip("-"):
            return self.unit
        return self.table.preamble.stated_unit(si)

    def numbers_in(self, si: str) -> np.ndarray:
        """Finite values [rows] in "m", "rad" or "s". Without a unit they are as written."""
        unit = self.unit_of(si) or si
        where = f"{self.table.name}: the column {self.heading or self.index + 1}"
        return units.size_in(unit, si, where) * self.numbers()

    def labels(self, any_case: bool = True) -> tuple[np.ndarray, list[str]]:
        """The column as ids: each row's index [rows] into the distinct ones, and their names.

        Numbers come first, by size, and then texts, sorted. `7.0` is `7`, and with `any_case`,
        `Hall` is `hall`.
        """
        if (np.abs(self.values) < EXACT).all():
            numbers, indices = np.unique(self.values, return_inverse=True)
            return indices, [f"{number:.16g}" for number in numbers]
        cells = [self.cell(row) for row in range(len(self.table))]
        if "" in cells:
            raise self.refusal(cells.index(""))
        keys = {}
        names: dict[tuple[float, str], str] = {}
        for cell in dict.fromkeys(cells):
            number = _number(cell)
            if abs(number) < EXACT:
                keys[cell] = (number, "")
                names[keys[cell]] = f"{number:.16g}"
                continue
            text = unicodedata.normalize("NFKC", cell).rstrip(".")
            if any_case:
                text = text.casefold()
            keys[cell] = (math.inf, text)
            names.setdefault(keys[cell], cell)
        ranks = {key: rank for rank, key in enumerate(sorted(names))}
        return np.array([ranks[keys[cell]] for cell in cells]), [names[key] for key in ranks]

    def refusal(self, row: int) -> InputError:
        """The error for a cell that should have been a finite number."""
        table = self.table
        cell = self.cell(row)
        line = table.lines[row]
        where = f"{table.name}, line {line}, column {self.index + 1}"
        limits.check(where, len(cell), limits.CELL_CHARACTERS, "characters in a cell", "")
        if is_number(cell) and not math.isfinite(_number(cell)):
            return InputError(
                f"{table.name} is not finite on line {line}, column {self.index + 1}. Mend that "
                "line."
            )
        if cell:
            return InputError(
                f"{where}: {cell[:40]!r} is not a number. Write plain numbers, without grouping "
                "or units."
            )
        separator = table.preamble.separator
        count = table.rows[row].count(separator) + 1
        if separator == " ":
            count = len(split_cells(table.rows[row], separator))
        if count <= self.index:
            return table.wrong_width(row, count)
        return InputError(f"{where}: the cell is empty. Fill it in, or remove that line.")


class Table:
    """A table in text, however it was saved.

    Attributes:
        columns: All of them, in the file's order.
        rows: The text of each row.
        lines: [rows], their line numbers in the file.
        values: [rows, columns], NaN where a cell is no number.
    """

    def __init__(self, text: str, name: str, most_rows: int = limits.VALUES) -> None:
        self.name = name
        if '"' in text:
            text = WRAPPED_ROW.sub(_unwrapped, text)
        self.preamble = read_preamble(_first_lines(text, name), name)
        _check_size(text, self.preamble, name, most_rows)
        lines = text.split("\n")
        _check_line_length(lines, name)
        indices = range(self.preamble.first_row - 1, len(lines))
        kept = [index for index in indices if self._is_row(lines[index])]
        if not kept:
            raise InputError(f"{name} has a header but no rows. Export it again.")
        self.rows = [lines[index] for index in kept]
        self.lines = np.array(kept) + 1
        self.values = np.full((len(kept), self.preamble.width), np.nan, order="F")
        self._grouping = self._grouping_mark()
        for start in range(0, len(kept), CHUNK):
            self._parse(range(start, min(start + CHUNK, len(kept))))
        self.columns = tuple(map(self._column, range(self.preamble.width)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_header(self) -> bool:
        """Whether a line, or a comment, names the columns."""
        return bool(self.preamble.header)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was passed over."""
        titles = [line for line in self.preamble.remarks if not COMMENT.match(line)]
        if not titles:
            return ()
        return (f"passed over {len(titles)} title lines.",)

    def cells(self, row: int) -> list[str]:
        """The text of a row's cells, one for each column."""
        cells = split_cells(self.rows[row], self.preamble.separator)
        width = self.preamble.width
        if len(cells) <= width:
            return cells + [""] * (width - len(cells))
        # A remark in the last column may hold separators. Any other surplus may have shifted cells.
        last = cells[width - 1]
        if not last or is_number(last) or all(map(is_number, cells[width:])):
            raise self.wrong_width(row, len(cells))
        return [*cells[: width - 1], self.preamble.separator.join(cells[width - 1 :])]

    def wrong_width(self, row: int, count: int) -> InputError:
        """The error for a row that has `count` cells."""
        return InputError(
            f"{self.name} has {count} values on line {self.lines[row]}, but "
            f"{self.preamble.width} columns. Mend or remove that line."
        )

    def with_role(self, role: str) -> list[Column]:
        """The columns whose headings have that `role_of`."""
        return [c for c in self.columns if self.has_header and role_of(c.heading) == role]

    def times(self) -> np.ndarray | None:
        """Each row's time [rows] in seconds, by a time column. None if there is no such clock.

        Whole numbers without a unit are none, as they may as well count frames or milliseconds.
        """
        for column in sorted(self.with_role("time"), key=lambda column: not column.unit):
            if column.is_text:
                seconds = _dates(column)
                if seconds is not None:
                    return seconds
            elif column.unit.lower() not in units.FRAMES:
                is_stated = column.unit_of("s") or column.key == "seconds"
                if is_stated or (column.values[np.isfinite(column.values)] % 1).any():
                    return column.numbers_in("s")
        return None

    def seconds(self) -> np.ndarray | None:
        """Each row's time [rows]: `times`, or else its frame over the rate in a comment."""
        times = self.times()
        rate = self.preamble.rate
        if times is not None or rate is None:
            return times
        frames = [column for column in self.with_role("frame") if not column.is_text]
        if frames:
            return frames[0].numbers() / rate
        return np.arange(len(self)) / rate

    def frame_rate(self) -> float | None:
        """The rows a second of a table with one row a frame, or None if it does not say."""
        seconds = self.seconds()
        if seconds is None or len(self) < 2:
            return self.preamble.rate
        steps = np.diff(seconds)
        if (steps <= 0).any():
            line = self.lines[np.argmax(steps <= 0) + 1]
            raise InputError(
                f"{self.name} has a clock that does not advance on line {line}. Keep one "
                "recording in a file, in the order of time."
            )
        if not self.is_even():
            return float(1 / np.median(steps))
        step, rounding = _even_clock(seconds)
        whole = max(round(1 / step), 1)
        if np.ptp(seconds - np.arange(len(self)) / whole) <= 1.5 * rounding + 1e-6 * step:
            return float(whole)
        return 1 / step

    def is_even(self) -> bool:
        """Whether the rows are equally far apart in time, but for rounding."""
        seconds = self.seconds()
        if seconds is None or len(self) < 3:
            return True
        step, rounding = _even_clock(seconds)
        return rounding < 0.7 * step

    def _is_row(self, line: str) -> bool:
        if "#" in line and COMMENT.match(line):
            return False
        return bool(line.strip(FILLER)) and line != self.preamble.header_line

    def _grouping_mark(self) -> str:
        """The point or the comma, if some numbers have the other for decimals and none has it."""
        rows = range(0, len(self), len(self) // 100 + 1)
        cells = (cell for row in rows for cell in self.cells(row))
        decimals = "".join(c for c in cells if is_number(c) and not GROUPED.fullmatch(c))
        unused = [mark for mark in ".," if mark not in decimals]
        if len(unused) != 1:
            return ""
        return unused[0]

    def _parse(self, rows: range) -> None:
        for index, cells in enumerate(zip(*map(self.cells, rows), strict=True)):
            self.values[rows.start : rows.stop, index] = _numbers(cells, self._grouping)

    def _column(self, index: int) -> Column:
        heading = self.preamble.header[index] if self.has_header else ""
        name, unit = split_unit(heading)
        if not unit and index < len(self.preamble.unit_row):
            unit = self.preamble.unit_row[index]
        return Column(self, index, heading, name, unit)


def read_table(path: Path, most_rows: int = limits.VALUES) -> Table:
    """The table in a file. One of over `most_rows` rows is refused before any is parsed."""
    storage.read_head(path)
    memory.require(limits.BYTES_A_VALUE * path.stat().st_size / 2, path, "Save it as .npz.")
    text = decode(path.read_bytes())
    if text is None:
        raise InputError(
            f"{path} is in no format that magail reads: see docs/demonstrations.md. If it is a "
            "table, save it as text in UTF-8."
        )
    return Table(text, str(path), most_rows)


def has_rows(path: Path) -> bool:
    """Whether a file opens as text that is mostly rows of numbers."""
    lines = _first_lines(opening(path, limits.LINE_CHARACTERS), str(path))
    found = find_numbers(lines)
    if found is None:
        return False
    separator, first_row = found
    if 2 * first_row >= len(lines) - 1:
        return False
    _, last_line = lines[-1]
    cells = split_cells(last_line, separator)
    numbers = sum(map(is_number, cells))
    return 2 * numbers > len(cells) or numbers > 2  # a numbered list is no table


def _unwrapped(row: re.Match[str]) -> str:
    """On one line, with blank ones after it, so that the later lines keep their numbers."""
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _numbered_lines(text: str) -> Iterator[Line]:
    for number, match in enumerate(re.finditer(r"(?m)^.*", text), 1):
        if match[0].strip(FILLER):
            yield number, match[0]


def _first_lines(text: str, name: str) -> list[Line]:
    lines = list(itertools.islice(_numbered_lines(text), 2 * LOOK_AHEAD))
    _check_line_length([line for _, line in lines], name)
    return lines


def _check_line_length(lines: Sequence[str], name: str) -> None:
    longest = max(map(len, lines), default=0)
    limits.check(name, longest, limits.LINE_CHARACTERS, "characters in a line", "")


def _check_size(text: str, preamble: Preamble, name: str, most_rows: int) -> None:
    lines = text.count("\n") + 1
    memory.require(lines * BYTES_A_ROW, name, "Use a part of it.")
    above = text.split("\n", preamble.first_row - 1)[:-1]
    start = sum(map(len, above)) + len(above)
    rows = lines - len(above) - sum(1 for _ in BEFORE_NO_ROW.finditer(text, start))
    limits.check(name, rows, most_rows, "rows")
    cells = rows * preamble.width
    limits.check(name, cells, limits.VALUES, "cells")
    size = len(text) + rows * BYTES_A_ROW + cells * BYTES_A_CELL
    memory.require(size, name, "Use a part of it.")


def _number(cell: str) -> float:
    if not is_number(cell):
        return math.nan
    if cell.lower() in TRUTH:
        return TRUTH[cell.lower()]
    return float(cell.replace(",", "."))


def _numbers(cells: Sequence[str], grouping: str) -> np.ndarray:
    """NaN for each cell that is no number, or whose digits the mark `grouping` may group."""
    text = "\n".join(cells)
    has_mark = bool(grouping) and grouping in text
    text = text.replace(",", ".")
    is_short = max(map(len, cells)) <= limits.CELL_CHARACTERS
    # NumPy is many times quicker, but would also take such cells as 1_0.
    if is_short and not has_mark and PLAIN_NUMBERS.fullmatch(text):
        with contextlib.suppress(ValueError):
            return np.array(text.split("\n"), float)
    known = {cell: _number(cell) for cell in set(cells)}
    if has_mark:
        for cell in known:
            if grouping in cell and GROUPED.fullmatch(cell):
                known[cell] = math.nan
    return np.array([known[cell] for cell in cells])


def _dates(column: Column) -> np.ndarray | None:
    """Seconds [rows] from the first, if the column holds ISO 8601 dates with times, or times."""
    cells = [column.cell(row) for row in range(len(column.table))]
    seconds = {}
    for cell in set(cells):
        if ":" not in cell:
            return None
        dated = re.sub(r"^(?=\d\d:\d\d:)", "2000-01-01T", cell)
        try:
            moment = datetime.fromisoformat(dated)
        except ValueError:
            return None
        seconds[cell] = moment.replace(tzinfo=moment.tzinfo or UTC)
    return np.array([(seconds[cell] - seconds[cells[0]]).total_seconds() for cell in cells])


def _even_clock(seconds: np.ndarray) -> tuple[float, float]:
    """The step of the even clock that fits best, and the range of the times' offsets from it."""
    rows = np.arange(len(seconds)) - (len(seconds) - 1) / 2
    elapsed = seconds - seconds[0]
    step = float(rows @ elapsed / (rows @ rows))
    return step, float(np.ptp(elapsed - step * rows))
