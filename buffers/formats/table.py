"""CSV with a row per state, as people and spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from magail.base.errors import InputError
from magail.base.text import read_text

from ..demos.arrays import ROLES, VECTORS, from_arrays
from ..demos.demonstrations import Demonstrations

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)|true|false", re.IGNORECASE)
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's error
TRUTH = {"true": 1.0, "false": 0.0}
COUNTERS = {"t", "time", "step", "timestep", "time_step", "frame", "index", "unnamed:", ""}
HEADINGS = ROLES | {"ep": "episode", "trajectory": "episode", "traj": "episode"}
HEADINGS |= {"act": "action", "a": "action"}
LOOK_AHEAD = 50  # lines in which the numbers must begin

Line = tuple[int, str]  # its number in the file, and its text


def read_csv(path: Path) -> Demonstrations:
    numbered = enumerate(read_text(path).split("\n"), 1)
    lines = [(n, text) for n, text in numbered if text.strip(' \t,;|"')]
    separator, first = _find_numbers(lines, path)
    above, body = lines[:first], [line for line in lines[first:] if not COMMENT.match(line[1])]
    width = _filled(next(_cells(body, separator)))
    header, titles = _header(above, body[0][1], separator, width, path)
    body = [line for line in body if not above or line[1] != above[-1][1]]  # a repeated header
    width = len(header) or width
    roles = [_role(heading) for heading in header] or ["state"] * width
    values = _values(body, separator, roles, path)

    arrays = {}
    for role in dict.fromkeys(roles):
        columns = [index for index, one in enumerate(roles) if one == role]
        if role not in (*VECTORS, "counter") and len(columns) > 1:
            names = " and ".join(header[index] for index in columns)
            raise InputError(f"{path} has more than one {role} column: {names}. Keep one.")
        arrays[role] = values[:, _in_numbered_order(columns, header)]
    counters = arrays.pop("counter", None)
    if counters is not None and "episode" not in arrays:
        restarts = (np.diff(counters, axis=0, prepend=counters[:1]) < 0).any(axis=1)
        if restarts.any():
            arrays["episode"] = restarts.cumsum()
    _check_order(arrays.get("episode"), counters, body, path)
    demos = from_arrays(arrays, str(path), "CSV")
    if titles:
        demos = demos.mended(f"passed over {titles} title lines.")
    if counters is not None:
        names = ", ".join(
            repr(h) for h, role in zip(header, roles, strict=True) if role == "counter"
        )
        demos = demos.mended(f"left out the time or index column {names}.")
    return demos


def _cells(lines: list[Line], separator: str) -> Iterator[list[str]]:
    for _, text in lines:
        if separator == " ":
            yield text.split()
        elif '"' in text:
            yield [
                c.strip()
                for c in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            ]
        else:
            yield [cell.strip() for cell in text.split(separator)]


def _filled(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _find_numbers(lines: list[Line], path: Path) -> tuple[str, int]:
    """The separator, and the first line that is mostly numbers under it."""
    for index, line in enumerate(lines[:LOOK_AHEAD]):
        for separator in ";\t| ,":
            cells = [cell for cell in next(_cells([line], separator)) if cell]
            numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
            split = len(cells) > 1 or separator == ","
            # "1.5, 2.5" is separated by commas, not by spaces with decimal commas.
            spaced = separator == " " and any(cell[0] == "," or cell[-1] == "," for cell in cells)
            if split and not spaced and numbers >= max(len(cells) - 1, len(cells) // 2 + 1):
                counted = [str(number) for number in range(len(cells))]
                is_pandas_header = len(cells) > 2 and counted in (cells, [*cells[:-1], counted[-1]])
                if not (is_pandas_header or (len(cells) > 3 and counted[:-1] == cells[1:])):
                    return separator, index
    raise InputError(
        f"{path} is not a file of demonstrations: it is text, but no table of numbers begins in "
        f"its first {LOOK_AHEAD} lines."
    )


def _header(
    above: list[Line], first: str, separator: str, width: int, path: Path
) -> tuple[list[str], int]:
    """The column names, if there are any, and the number of other lines above the numbers."""
    lines = [(n, next(_cells([(n, text.removeprefix("#"))], separator))) for n, text in above]
    # The line with the most known names, else the last: a row of units may lie under the names.
    lines.sort(key=lambda line: sum(_role(cell) != "state" for cell in line[1] if cell))
    for number, cells in reversed(lines):
        if _filled(cells) >= width and (separator != " " or len(cells) == width):
            return cells[: _filled(cells)], len(above) - 1
        # Each decimal comma would split one value in two. A title rarely has half as many cells.
        halved = (
            separator == ","
            and 2 * _filled(cells) >= width
            and not re.search(r"[.e]", first.lower())
        )
        if _filled(cells) > 1 and (halved or any(_role(cell) == "episode" for cell in cells)):
            raise InputError(
                f"{path} names {_filled(cells)} columns on line {number}, but its first row has "
                f"{width} values. With decimal commas, save it with ; between the columns."
            )
    return [], len(above)


def _role(heading: str) -> str:
    """A column's role. Any name that has no other meaning is part of the state."""
    name = re.sub(r"[\s-]+", "_", re.sub(r"\(.*\)|\[.*\]", "", heading).strip().lower())
    stem = name.rstrip("0123456789").rstrip("_.")
    if name in COUNTERS or stem == "unnamed:":
        return "counter"
    role = HEADINGS.get(stem, "state")
    return "state" if name == "a" else role


def _in_numbered_order(columns: list[int], header: list[str]) -> list[int]:
    """Columns such as obs_0, obs_1, obs_10, obs_2 go by their numbers, however they were sorted."""
    named = {
        column: re.fullmatch(r"(\D+)(\d{1,6})", header[column]) for column in columns if header
    }
    numbers = {
        column: (match[1].lower(), int(match[2])) for column, match in named.items() if match
    }
    if len(numbers) < len(columns) or len({stem for stem, _ in numbers.values()}) > 1:
        return columns
    return sorted(columns, key=numbers.__getitem__)


def _values(body: list[Line], separator: str, roles: list[str], path: Path) -> np.ndarray:
    values = np.empty((len(body), len(roles)))
    episodes: dict[str, int] = {}
    named = roles.index("episode") if "episode" in roles else None
    for row, ((number, text), cells) in enumerate(zip(body, _cells(body, separator), strict=True)):
        if (count := _filled(cells)) != len(roles):
            raise InputError(
                f"{path} has {count} values on line {number}, but {len(roles)} columns. "
                "Mend or remove that line."
            )
        cells = cells[:count]
        if named is not None and cells[named]:
            label = cells[named].casefold()
            label = (
                str(float(label.replace(",", ".")))
                if label[-1].isdigit() and NUMBER.fullmatch(label)
                else label
            )
            cells[named] = str(episodes.setdefault(label, len(episodes)))
        try:
            if "_" in text and any("_" in cell for cell in cells):  # float() would take 1_0
                raise ValueError
            values[row] = cells
        except ValueError:
            where = f"{path}, line {number}"
            values[row] = [_number(cell, f"{where}, column {c}") for c, cell in enumerate(cells, 1)]
    if not (finite := np.isfinite(values)).all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{path} is not finite on line {body[row][0]} (row {row}), column {column + 1}. "
            "Mend or remove that episode."
        )
    return values


def _number(cell: str, where: str) -> float:
    if not NUMBER.fullmatch(cell):
        found = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        raise InputError(f"{where}: {found}. Write plain numbers, without grouping or units.")
    return TRUTH[cell.lower()] if cell.lower() in TRUTH else float(cell.replace(",", "."))


def _check_order(
    episode: np.ndarray | None, counters: np.ndarray | None, body: list[Line], path: Path
) -> None:
    """Pairs come from successive rows, so a sorted or interleaved table would give false ones."""
    if episode is None:
        return
    labels = episode.ravel()
    seen, row = set(), 0
    for label, run in itertools.groupby(labels):
        if label in seen:
            raise InputError(
                f"{path} returns to an earlier episode on line {body[row][0]}. "
                "Sort the rows by episode, then by time."
            )
        seen.add(label)
        row += len(list(run))
    if counters is not None:
        back = (np.diff(counters, axis=0) < 0).any(axis=1) & (np.diff(labels) == 0)
        if back.any():
            raise InputError(
                f"{path} goes back in time on line {body[back.argmax() + 1][0]}. "
                "Sort the rows by episode, then by time."
            )
