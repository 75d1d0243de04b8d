"""What a user's path holds: demonstrations, a motion clip, or a folder or list of those."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magail.base.errors import InputError

from ..demos.demonstrations import Demonstrations
from ..motion.clip import Clip
from ..motion.skeleton import Motion
from . import clips as motion
from .demos import from_object, load_container, read_demonstrations
from .mapping import JointMapping

MINARI_MARKS = ("main_data.hdf5", "*/part-0.arrow")
DATASET_MARKS = ("state.json", *MINARI_MARKS, *(f"data/{mark}" for mark in MINARI_MARKS))
PAPERWORK = (".md", ".pdf", ".png", ".jpg", ".gif", ".mp4", ".xml", ".py", ".yaml", ".yml", ".asf")


@dataclass(frozen=True)
class Entry:
    source: Any  # a path, or data in memory
    weight: float | None = None  # from a clip list


def read_any(source: Any, mapping: JointMapping) -> Demonstrations | Motion | Clip:
    if isinstance(source, Motion | Clip):
        return source
    if not isinstance(source, str | os.PathLike):
        return motion.from_mapping(source, "the expert's arrays") or read_demonstrations(source)
    path = Path(source)
    if path.is_dir():
        return read_demonstrations(path)
    if (loaded := load_container(path)) is not None:
        content, format = loaded
        return motion.from_mapping(content, str(path)) or from_object(content, str(path), format)
    if kind := motion.text_kind(path):
        return motion.read_motion_text(path, kind, mapping)
    return read_demonstrations(path)


def expand(sources: Sequence[Any]) -> list[Entry]:
    """Replace each clip list by its files, and each ordinary folder by the data in it."""
    entries = []
    for source in sources:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path is not None and is_plain_folder(path):
            if not (inside := [p for p in sorted(path.iterdir()) if not _is_paperwork(p)]):
                raise InputError(f"The folder {source} holds no data files. Check the path.")
            entries += expand(inside)
        elif path is not None and _kind(path) == "clip list":
            entries += [Entry(file, weight) for file, weight in motion.read_clip_list(path)]
        elif path is None or _kind(path) != "skeleton":  # clips find their own skeletons
            entries.append(Entry(source))
    return entries or [Entry(source) for source in sources]


def _kind(path: Path) -> str:
    try:
        return motion.text_kind(path)
    except InputError:  # reading it will say why, where the file can be skipped
        return ""


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not any(next(path.glob(mark), None) for mark in DATASET_MARKS)


def _is_paperwork(path: Path) -> bool:
    name = path.name.lower()
    return (
        name.startswith((".", "license", "licence", "readme", "notice", "__"))
        or name in ("namespace_metadata.json", "thumbs.db", "desktop.ini")
        or path.suffix.lower() in PAPERWORK
    )
