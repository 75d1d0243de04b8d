"""Metrics to progress.csv and TensorBoard."""

import contextlib
import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from torch import Tensor

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import decode
from magail.buffers.formats.table import Table
from magail.training.events import EventFile

LOST_BYTES = bytes(4)  # more NULs in a row than any encoding of a log has


class CsvLog:
    """A table that grows a column when a new key appears, and leaves gaps blank."""

    def __init__(self, path: Path, keep_until: int | None = None) -> None:
        """Continue the table at `path`, without its rows past the step `keep_until`."""
        self.path = path
        self.columns = ["steps"]
        if path.exists():
            rows = read_log(path)
            if rows:
                self.columns = list(rows[0])
            if keep_until is not None:
                rows = [row for row in rows if float(row["steps"]) <= keep_until]
            self._rewrite(rows)

    def _rewrite(self, rows: list[dict[str, str]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns)
        writer.writeheader()
        writer.writerows(rows)
        storage.write_atomically(self.path, text.getvalue().encode())

    def write(self, row: dict[str, float]) -> None:
        """Append a row of values by their columns."""
        new = [key for key in row if key not in self.columns]
        self.columns += new
        if not self.path.exists():
            self._rewrite([])
        elif new:
            self._rewrite(read_log(self.path))
        with open(self.path, "a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self.columns).writerow(row)


def read_log(path: Path) -> list[dict[str, str]]:
    """The whole rows of a log, also after a spreadsheet has saved it.

    A killed run may have left half a row at the end, and a crashed machine a stretch of NULs.
    """
    lines = path.read_bytes().splitlines(keepends=True)
    text = decode(b"".join(line for line in lines if LOST_BYTES not in line))
    not_a_log = InputError(f"{path} is not a run's log: it has no column of steps.")
    if text is None or (text.strip() and "steps" not in text.lower()):
        raise not_a_log
    if "\n" not in text.strip():  # no row was written yet
        return []
    table = Table(text, str(path))
    names = [column.heading for column in table.columns]
    names = ["steps" if name.lower() == "steps" else name for name in names]
    if "steps" not in names:
        raise not_a_log
    rows = [table.cells(row) for row in range(len(table))]
    separators = table.rows[-1].count(table.preamble.separator)
    if not text.endswith("\n") and separators < len(names) - 1:
        rows.pop()
    return [
        {name: cell.replace(",", ".") for name, cell in zip(names, row, strict=True) if name}
        for row in rows
    ]


def read_numbers(path: Path) -> list[dict[str, float]]:
    """A log's rows without their gaps. There are none before the first is written."""
    with storage.reading(path, "a run's log"):
        if not path.exists():
            return []
        return [
            {key: float(text) for key, text in row.items() if text or key == "steps"}
            for row in read_log(path)
        ]


class Logger:
    """Collects values with `record`, and writes them as one row with `dump`.

    Without a folder it writes nothing, and `dump` only returns the row.

    Args:
        resume_at: The step after which what the folder holds is dropped.
    """

    def __init__(self, folder: Path | str | None = None, resume_at: int | None = None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._resume_at = resume_at
        self._scope = ""
        self._values: dict[str, dict[str, float]] = defaultdict(dict)  # by scope
        self._history: dict[str, list[float]] = defaultdict(list)  # since the last outer dump
        self._tables: dict[str, CsvLog] = {}
        self._board = None
        if self.folder is not None:
            purge = None if resume_at is None else resume_at + 1
            self._board = EventFile(self.folder, purge)
            self._tables[""] = CsvLog(self.folder / "progress.csv", resume_at)

    def record(self, key: str, value: float) -> None:
        """Keep a value for the next `dump`."""
        self._values[self._scope][key] = float(value)

    def histogram(self, key: str, values: Tensor, step: int) -> None:
        """Write the distribution of `values` to TensorBoard."""
        if self._board is not None:
            self._board.histogram(key, values, step)

    @contextlib.contextmanager
    def accumulate_means(self, name: str) -> Iterator[None]:
        """Keep each dump inside as raw/NAME/KEY, and give the next one outside mean/NAME/KEY."""
        if self._scope and self._scope != name:
            raise RuntimeError(f"accumulate_means({name!r}) cannot nest in {self._scope!r}.")
        outer = self._scope
        self._scope = name
        try:
            yield
        finally:
            self._scope = outer

    def dump(self, step: int = 0) -> dict[str, float]:
        """Write what was recorded as the row of that step, and return the row."""
        values = self._values.pop(self._scope, {})
        if self._scope:
            for key, value in values.items():
                self._history[f"mean/{self._scope}/{key}"].append(value)
            values = {f"raw/{self._scope}/{key}": value for key, value in values.items()}
        else:
            values |= {key: fmean(history) for key, history in self._history.items()}
            self._history.clear()
        row = {"steps": step} | values
        if self.folder is not None and self._board is not None:
            if self._scope not in self._tables:
                path = self.folder / "raw" / self._scope / "progress.csv"
                self._tables[self._scope] = CsvLog(path, self._resume_at)
            self._tables[self._scope].write(row)
            self._board.scalars(values, step)
        return row

    def close(self) -> None:
        """Close the files."""
        if self._board is not None:
            self._board.close()
