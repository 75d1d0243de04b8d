"""What a model records of its data, and finding that data again."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from magail.base import storage
from magail.buffers import Demonstrations
from magail.buffers.formats.detect import Entry, is_plain_folder
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.walk import NAME as WALK
from magail.buffers.motion.walk import walk_cycle

Record = dict[str, str]  # a file's `name` and `sha256`, the hash of its `content`, and any `weight`
Loaded = tuple[Entry, Any]  # demonstrations, a clip, or anything with `arrays()`


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _record(entry: Entry, part: Any) -> Record:
    if isinstance(entry.source, str | os.PathLike):
        path = Path(entry.source)
        record = {"name": path.resolve().name, "sha256": storage.sha256(path)}
        record["content"] = _content(part)
        if entry.weight is not None:
            record["weight"] = repr(entry.weight)
        return record
    if not isinstance(part, Clip | Demonstrations):
        return {"name": "arrays", "sha256": _content(part)}
    if part.name == WALK:  # by name, as its last digits vary between machines
        return {"name": WALK, "sha256": hashlib.sha256(WALK.encode()).hexdigest()}
    states = part.qpos if isinstance(part, Clip) else part.state
    return {"name": "arrays", "sha256": _digest(states), "content": _content(part)}


def _content(part: Any) -> str:
    """Hash the numbers that were read, which do not depend on how they were saved."""
    if isinstance(part, Clip):
        return _digest(part.qpos, part.fps, part.loop)
    if isinstance(part, Demonstrations):
        return _digest(part.state, part.next_state, part.action, part.terminated, part.episode)
    return _digest(*part.arrays())


def _hashes(entry: Entry, record: Record) -> set[str]:
    """All by which an earlier run may have known this data."""
    known = {record["sha256"], record.get("content", "")} - {""}
    if isinstance(entry.source, str | os.PathLike) and os.path.isdir(entry.source):
        known.add(storage.sha256(Path(entry.source), system_files=True))
    return known


def as_recorded(
    loaded: list[Loaded], earlier: Sequence[Record]
) -> tuple[list[Loaded], list[Record]]:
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
    if not earlier:
        return None
    known = _hashes(entry, record)
    for position, other in earlier.items():
        if known & {other["sha256"], other.get("content")}:
            return position
    return None


def same_data(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Whether a run may resume on `ours`, as `as_recorded` gave them, after `theirs`."""
    keys = [
        [(f["sha256"], f.get("weight"), f.get("part")) for f in files] for files in (ours, theirs)
    ]
    return keys[0] == keys[1]


def holds_same_files(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Whether each file of either has the bytes or the content of a file of the other."""

    def all_found(files: Sequence[Record], among: Sequence[Record]) -> bool:
        known = {file.get(key) for file in among for key in ("sha256", "content")} - {None}
        return all(known & {file["sha256"], file.get("content")} for file in files)

    return all_found(ours, theirs) and all_found(theirs, ours)


def training_data(sources: list[Any], recorded: Sequence[Record], only: bool = False) -> list[Any]:
    """The files that a model was trained on, if the folders `sources` hold them all.

    Failing that it is `sources` themselves, or with `only` nothing.
    """
    if [file["name"] for file in recorded] == [WALK] and (only or not sources):
        return [walk_cycle()]
    folders = [Path(one) for one in sources if isinstance(one, str | os.PathLike)]
    searchable = len(folders) == len(sources) and all(map(is_plain_folder, folders))
    if not (sources and recorded and (only or searchable)):
        return [] if only else sources
    names = {file["name"] for file in recorded}
    wanted = {file["sha256"] for file in recorded}
    everything = [path for folder in folders for path in (folder, *sorted(folder.rglob("*")))]
    found = {}
    for path in sorted(everything, key=lambda path: path.name not in names):  # the likely first
        if not path.exists() or is_plain_folder(path):
            continue
        digest = storage.sha256(path)
        if digest in wanted:
            found[digest] = path
        if len(found) == len(wanted):
            return list(found.values())
    return [] if only else sources
