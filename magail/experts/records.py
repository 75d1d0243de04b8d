"""What a model records of its data, and finding that data again."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from magail.base import storage
from magail.base.spans import with_span
from magail.buffers import Demonstrations
from magail.buffers.formats.detect import Entry, Source, path_of, span_of
from magail.buffers.formats.folders import is_plain_folder
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.walk import NAME as WALK
from magail.buffers.motion.walk import walk_cycle


class HasArrays(Protocol):
    """Data other than clips and demonstrations, such as a scene."""

    def arrays(self) -> Iterable[object]:
        """The numbers that were read, to be hashed. Those that are None are left out."""


# A file's `name` and `sha256`, the hash of its `content`, and any `weight` and `span`.
Record = dict[str, str]
Data = Demonstrations | Clip | HasArrays
AnyData = TypeVar("AnyData", bound=Data)


def _digest(*arrays: object) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _record(entry: Entry, data: Data) -> Record:
    path = path_of(entry.source)
    if path is None:
        return _record_in_memory(data)
    span = span_of(entry.source)
    record = {
        "name": with_span(path.resolve().name, span),
        "sha256": storage.sha256(path),
        "content": _content(data),
    }
    if span:
        record["span"] = str(span)
    if entry.weight is not None:
        record["weight"] = repr(entry.weight)
    return record


def _record_in_memory(data: Data) -> Record:
    if not isinstance(data, Clip | Demonstrations):
        return {"name": "arrays", "sha256": _content(data)}
    if data.name == WALK:  # by name, as its last digits vary between machines
        return {"name": WALK, "sha256": hashlib.sha256(WALK.encode()).hexdigest()}
    states = data.qpos if isinstance(data, Clip) else data.state
    return {"name": "arrays", "sha256": _digest(states), "content": _content(data)}


def _content(data: Data) -> str:
    """Hash the numbers that were read, which do not depend on how they were saved."""
    if isinstance(data, Clip):
        return _digest(data.qpos, data.fps, data.loop)
    if isinstance(data, Demonstrations):
        return _digest(data.state, data.next_state, data.action, data.terminated, data.episode)
    return _digest(*data.arrays())


def _hashes(entry: Entry, record: Record) -> set[str]:
    """All by which an earlier run may have known this data."""
    known = {record["sha256"], record.get("content", "")} - {""}
    path = path_of(entry.source)
    if path is not None and path.is_dir():
        known.add(storage.sha256(path, system_files=True))
    return known


def as_recorded(
    loaded: list[tuple[Entry, AnyData]], earlier: Sequence[Record]
) -> tuple[list[tuple[Entry, AnyData]], list[Record]]:
    """The data and its records, in the order of the `earlier` records that they match.

    Neither a file's name nor how it was saved makes it other data, so one that matches an earlier
    record keeps that record's `sha256`.
    """
    records = [_record(entry, part) for entry, part in loaded]
    unmatched = dict(enumerate(earlier))
    positions = []
    for (entry, _), record in zip(loaded, records, strict=True):
        position = _matching(entry, record, unmatched)
        if position is None:
            positions.append(len(earlier))
        else:
            positions.append(position)
            record["sha256"] = unmatched.pop(position)["sha256"]
    order = sorted(range(len(loaded)), key=positions.__getitem__)
    return [loaded[index] for index in order], [records[index] for index in order]


def _matching(entry: Entry, record: Record, earlier: dict[int, Record]) -> int | None:
    """The position of the earlier record of the same data, if there is one."""
    if not earlier:
        return None
    known = _hashes(entry, record)
    for position, other in earlier.items():
        same_span = record.get("span") == other.get("span")
        if same_span and known & {other["sha256"], other.get("content")}:
            return position
    return None


def same_data(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Whether a run may resume on `ours`, as `as_recorded` gave them, after `theirs`."""

    def identity(file: Record) -> tuple[str | None, ...]:
        return file["sha256"], file.get("span"), file.get("weight"), file.get("part")

    return list(map(identity, ours)) == list(map(identity, theirs))


def holds_same_files(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Whether each file of either has the bytes or the content of a file of the other."""

    def all_found(files: Sequence[Record], among: Sequence[Record]) -> bool:
        known = {file.get(key) for file in among for key in ("sha256", "content")} - {None}
        return all(known & {file["sha256"], file.get("content")} for file in files)

    return all_found(ours, theirs) and all_found(theirs, ours)


def training_data(
    sources: list[Source], recorded: Sequence[Record], only: bool = False
) -> list[Source]:
    """The files that a model was trained on, if the folders `sources` hold them all.

    Failing that it is `sources` themselves, or with `only` nothing.
    """
    if [file["name"] for file in recorded] == [WALK] and (only or not sources):
        return [walk_cycle()]
    paths = [path for path in map(path_of, sources) if path is not None]
    all_are_folders = len(paths) == len(sources) and all(map(is_plain_folder, paths))
    found: list[Source] = []
    if recorded and (only or all_are_folders):
        found = _files_with_hashes(paths, recorded)
    if found or only:
        return found
    return sources


def _files_with_hashes(roots: list[Path], recorded: Sequence[Record]) -> list[Source]:
    """The recorded files among those paths and under them, or none unless all are there.

    Each has the span that it had then.
    """
    names = {file["name"].removesuffix(with_span("", file.get("span"))) for file in recorded}
    parts = dict.fromkeys((file["sha256"], file.get("span")) for file in recorded)
    wanted = {file["sha256"] for file in recorded}
    everything = [path for root in roots for path in (root, *sorted(root.rglob("*")))]
    found = {}
    for path in sorted(everything, key=lambda path: path.name not in names):  # the likely first
        if not path.exists() or is_plain_folder(path):
            continue
        digest = storage.sha256(path)
        if digest in wanted:
            found[digest] = path
        if len(found) == len(wanted):
            return [
                Path(with_span(file, span))
                for digest, file in found.items()
                for recorded_digest, span in parts
                if recorded_digest == digest
            ]
    return []
