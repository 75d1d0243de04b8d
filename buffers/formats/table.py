"""CSV with a row per state, as people and spreadsheets save it.

Python's `csv` splits the cells and NumPy reads the numbers. This finds where the table begins.
"""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from magail.base import limits, memory, storage
from magail.base.errors import InputError
from magail.base.text import read_text

from ..demos.arrays import VECTORS, from_arrays
from ..demos.demonstrations import Demonstrations
from .columns import in_numbered_order, role_of

NUMBER = re.compile(
    r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)|true|false", re.IGNORECASE | re.ASCII
)
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#)")  # but not a spreadsheet's error
# As a spreadsheet writes a negative number, and Python an array or a tensor.
BRACKETED = re.compile(r"(tensor|array|np\.\w+)?[(\[]+ *[-+]?\.?\d.*[)\]]")
TRUTH = {"true": 1.0, "false": 0.0}
SEPARATORS = ";\t| ,"  # the surest first
LOOK_AHEAD = 50  # lines in which the numbers must begin
CHUNK = 4096  # rows that are held as text at once

Line = tuple[int, str]  # its number in the file, and its text


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]  # empty if there is none
    roles: list[str]
    values: np.ndarray  # [rows, columns]. A column of text holds zeros.
    lines: list[int]  # of the rows
    notes: tuple[str, ...]

    def _columns(self, role: str) -> np.ndarray:
        columns = [index for index, one in enumerate(self.roles) if one == role]
        if role not in (*VECTORS, "counter") and len(columns) > 1:
            names = " and ".join(self.header[index] for index in columns)
            raise InputError(f"{self.name} has more than one {role} column: {names}. Keep one.")
        return self.values[:, in_numbered_order(columns, self.header)]

    def states(self) -> np.ndarray:
        return self._columns("state")

    @property
    def has_only_states(self) -> bool:
        return set(self.roles) <= {"state", "counter", "text"}

    def demonstrations(self) -> Demonstrations:
        roles = [role for role in dict.fromkeys(self.roles) if role not in ("counter", "text")]
        arrays = {role: self._columns(role) for role in roles}
        counters = self._columns("counter")
        back = np.diff(counters, axis=0, prepend=counters[:1]).min(axis=1, initial=0) < 0
        if "episode" in arrays:
            self._check_order(arrays["episode"][:, 0], back)
        elif back.any():
            arrays["episode"] = back.cumsum()
        demos = from_arrays(arrays, self.name, "CSV")
        for note in self.notes:
            demos = demos.mended(note)
        return demos

    def _check_order(self, episode: np.ndarray, back: np.ndarray) -> None:
        """Pairs come from successive rows, so an interleaved table would give false ones."""
        begins = np.append(True, episode[1:] != episode[:-1])
        again = begins.copy()
        again[np.unique(episode, return_index=True)[1]] = False
        for rows, fault in (
            (again, "returns to an earlier episode"),
            (back & ~begins, "goes back in time"),
        ):
            if rows.any():
                raise InputError(
                    f"{self.name} {fault} on line {self.lines[rows.argmax()]}. Sort the rows by "
                    "episode, then by time."
                )


def read_csv(path: Path) -> Demonstrations:
    return read_table(path).demonstrations()


def has_rows(path: Path) -> bool:
    """Whether a text file is mostly rows of numbers."""
    lines = _lines(path)[: 2 * LOOK_AHEAD]
    if (found := _find_numbers(lines)) is None or 2 * found[1] >= len(lines) - 1:
        return False
    cells = _cells(lines[-1][1], found[0])  # a numbered list is no table
    return 2 * sum(map(_is_number, cells)) > len(cells) or sum(map(_is_number, cells)) > 2


def read_table(path: Path) -> Table:
    lines = _lines(path)
    if (found := _find_numbers(lines)) is None:
        for number, text in lines[:LOOK_AHEAD]:
            _check_cells(re.split(f"[{SEPARATORS}]", text), path, number)
        raise InputError(
            f"{path} is not a file of demonstrations or a clip: it is text, but no table of "
            f"numbers begins in its first {LOOK_AHEAD} lines."
        )
    separator, first = found
    above, body = lines[:first], [line for line in lines[first:] if not COMMENT.match(line[1])]
    header, titles = _header(above, body[0][1], separator, path)
    body = [line for line in body if not header or line[1] != above[-1][1]]  # a repeated header
    if not body:
        raise InputError(f"{path} has a header but no rows. Export it again.")
    roles = [role_of(heading) for heading in header] or ["state"] * len(
        _cells(body[0][1], separator)
    )
    limits.check(path, len(body) * len(roles), limits.VALUES, "cells")
    memory.require(2 * len(body) * len(roles) * limits.BYTES_A_VALUE, path, "Use a part of it.")
    some = [_cells(text, separator) for _, text in body[:: len(body) // CHUNK + 1]]
    for column in range(len(header)):
        cells = {row[column] for row in some if column < len(row)} - {""}
        if roles[column] in ("state", "counter") and not any(map(_holds_a_number, cells)):
            roles[column] = "text"
    labels: dict[object, int] = {}
    chunks = (body[start : start + CHUNK] for start in range(0, len(body), CHUNK))
    values = np.concatenate([_values(chunk, separator, roles, labels, path) for chunk in chunks])
    _fill_last_steps(values, roles, body, path)
    notes = [f"passed over {titles} title lines."] if titles else []
    for role, what in (("counter", "time or index"), ("text", "text")):
        if names := [repr(name) for name, one in zip(header, roles, strict=False) if one == role]:
            notes.append(f"left out the {what} column {', '.join(names)}.")
    return Table(str(path), header, roles, values, [number for number, _ in body], tuple(notes))


def _lines(path: Path) -> list[Line]:
    storage.read_head(path)
    memory.require(limits.BYTES_A_VALUE * path.stat().st_size / 2, path, "Save it as .npz.")
    lines = read_text(path).split("\n")
    limits.check(path, max(map(len, lines)), limits.LINE_CHARACTERS, "characters in a line", "")
    return [(number, text) for number, text in enumerate(lines, 1) if text.strip(' \t,;|"')]


def _cells(text: str, separator: str) -> list[str]:
    """Up to the last that is not empty."""
    text = " ".join(text.split()) if separator == " " else text
    try:
        cells = [
            cell.strip()
            for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:  # a cell past its limit, which is far above ours
        cells = [text]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_cells(cells: list[str], path: Path, line: int) -> None:
    longest, where = max(map(len, cells), default=0), f"{path}, line {line},"
    limits.check(where, longest, limits.CELL_CHARACTERS, "characters in a cell", "")


def _is_number(cell: str) -> bool:
    return len(cell) <= limits.CELL_CHARACTERS and bool(NUMBER.fullmatch(cell))


def _holds_a_number(cell: str) -> bool:
    """Also with a unit, brackets or grouped digits, which are refused. A date or a time is text."""
    with_unit = re.fullmatch(r"[-+]?(?!\d\d?\.\d\d?\.\d{4})[\d.,' ]{1,40}[^\d:]{0,8}", cell)
    return _is_number(cell) or bool(with_unit or BRACKETED.fullmatch(cell))


def _is_header(cells: list[str], below: Iterable[list[str]]) -> bool:
    """Columns that were given no names are numbered, as by pandas or a spreadsheet."""
    named = cells[1:] if cells[0] == "" else cells
    counted = any(named == [str(start + i) for i in range(len(named))] for start in (0, 1))
    whole = all(re.fullmatch(r"-?\d*", cell) for row in below for cell in row)
    return counted and (not whole or (len(named) > 2 and named[0] == "0"))


def _find_numbers(lines: list[Line]) -> tuple[str, int] | None:
    """The separator, and the first line of numbers under it. The lines farthest down decide."""
    opening = [
        (i, text) for i, (_, text) in enumerate(lines[: LOOK_AHEAD + 10]) if not COMMENT.match(text)
    ]

    def numbers(text: str, separator: str) -> int:
        cells = _cells(text, separator)
        # "1.5, 2.5" is separated by commas, not by spaces with decimal commas.
        if separator == " " and any("," in (cell[:1], cell[-1:]) for cell in cells):
            return 0
        return sum(map(_is_number, cells)) if len(cells) > 1 or separator == "," else 0

    def usual(separator: str) -> int:
        counts = sorted(
            numbers(text, separator) for _, text in opening[-min(9, len(opening) // 2 + 1) :]
        )
        return counts[len(counts) // 2] if counts else 0

    counts = {separator: usual(separator) for separator in SEPARATORS}
    # Decimal commas at most double the count under a comma.
    separator = next((one for one, n in counts.items() if n and 2 * n + 1 >= counts[","]), None)
    for place, (index, text) in enumerate(opening if separator else ()):
        assert separator is not None
        cells, below = (
            _cells(text, separator),
            [_cells(t, separator) for _, t in opening[place + 1 :]],
        )
        enough = numbers(text, separator) > counts[separator] / 2
        titled = (
            below and len(cells) < len(below[-1]) and not numbers(opening[place + 1][1], separator)
        )
        if enough and not titled and not _is_header(cells, below) and index < LOOK_AHEAD:
            return separator, index
    return None


def _header(above: list[Line], first: str, separator: str, path: Path) -> tuple[list[str], int]:
    """The column names, if there are any, and the number of other lines above the numbers."""
    width = len(_cells(first, separator))

    def names(text: str) -> list[str]:
        """`numpy.savetxt` writes the header as it is given, whatever separates the numbers."""
        text = text.strip(" ").removeprefix("#")
        splits = [_cells(text, one) for one in separator + SEPARATORS.replace(" ", "")]
        return next((cells for cells in splits if len(cells) == width), splits[0])

    lines = [(number, names(text)) for number, text in above]
    # The line with the most known names, else the last: a row of units may lie under the names.
    lines.sort(key=lambda line: sum(role_of(cell) != "state" for cell in line[1] if cell))
    for number, cells in reversed(lines):
        known = any(role_of(cell) not in ("state", "counter") for cell in cells)
        if len(cells) == width or (len(cells) > width and (separator != " " or known)):
            return cells, len(above) - 1
        if len(cells) == width - 1 and re.fullmatch(r'\s*"\d+"', first.split(separator)[0]):
            return ["", *cells], len(above) - 1  # R gives its row names no heading
        # Each decimal comma would split one value in two. A title rarely has half as many cells.
        halved = separator == "," and 2 * len(cells) >= width and not re.search("[.eE]", first)
        if len(cells) > 1 and (halved or (known and (separator != " " or 2 * len(cells) > width))):
            raise InputError(
                f"{path} names {len(cells)} columns on line {number}, but its first row has "
                f"{width} values. With decimal commas, save it with ; between the columns."
            )
    return [], len(above)


def _values(
    body: list[Line], separator: str, roles: list[str], labels: dict[object, int], path: Path
) -> np.ndarray:
    """An empty cell is NaN where it may be one: see `_fill_last_steps`."""
    rows = []
    optional = [role not in ("state", "counter", "episode") for role in roles]
    special = [(column, role) for column, role in enumerate(roles) if role in ("episode", "text")]
    for number, text in body:
        cells = _cells(text, separator)
        _check_cells(cells, path, number)
        if len(cells) > len(roles) or not all(optional[len(cells) :]):
            raise InputError(
                f"{path} has {len(cells)} values on line {number}, but {len(roles)} columns. "
                "Mend or remove that line."
            )
        cells += [""] * (len(roles) - len(cells))
        for column, role in special:
            if role == "text":
                cells[column] = "0"
            elif label := cells[column].casefold():
                key = _number(label, "") if _is_number(label) and label[-1].isdigit() else label
                cells[column] = str(labels.setdefault(key, len(labels)))
        rows.append(cells)
    try:
        if any(
            "_" in cell
            for row, (_, text) in zip(rows, body, strict=True)
            if "_" in text
            for cell in row
        ):
            raise ValueError  # float() would take 1_0
        values = np.array(rows, float)
        blank = np.zeros(values.shape, bool)
    except ValueError:
        blank = np.array([[not cell for cell in row] for row in rows]) & optional
        values = np.full(blank.shape, np.nan)
        for row, column in np.argwhere(~blank):
            values[row, column] = _number(
                rows[row][column], f"{path}, line {body[row][0]}, column {column + 1}"
            )
    for row, column in np.argwhere(~np.isfinite(values) & ~blank)[:1]:
        raise InputError(
            f"{path} is not finite on line {body[row][0]}, column {column + 1}. Mend that line."
        )
    return values


def _fill_last_steps(values: np.ndarray, roles: list[str], body: list[Line], path: Path) -> None:
    """An episode's last state has no action or reward, so those may be empty. They become 0."""
    last = np.zeros(len(values), bool)
    last[-1] = True
    for column, role in enumerate(roles):
        steps = np.diff(values[:, column])
        last[:-1] |= (steps != 0) if role == "episode" else (role == "counter") & (steps < 0)
    for row, column in np.argwhere(
        np.isnan(values) & ~(last & ("next_state" not in roles))[:, None]
    )[:1]:
        _number("", f"{path}, line {body[row][0]}, column {column + 1}")
    values[np.isnan(values)] = 0


def _number(cell: str, where: str) -> float:
    if not _is_number(cell):
        found = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        raise InputError(f"{where}: {found}. Write plain numbers, without grouping or units.")
    return TRUTH[cell.lower()] if cell.lower() in TRUTH else float(cell.replace(",", "."))
