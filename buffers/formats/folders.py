"""Finding the data in a folder, among the other files that people keep there."""

import re
from collections.abc import Iterator
from pathlib import Path

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import read_text

from . import table
from .clips import text_kind
from .demos import NPY_MAGIC, is_table, load_container

# The files that make a folder one dataset, of Minari, `imitation` or LeRobot.
MINARI_MARKS = ("main_data.hdf5", "*/part-0.arrow", "*/part-0.parquet")
DATASET_MARKS = (
    "state.json",
    "meta/info.json",
    *MINARI_MARKS,
    *(f"data/{mark}" for mark in MINARI_MARKS),
)
# A file with one of these endings that cannot be read is an error, and is never passed over.
DATA_ENDINGS = (
    *(".bvh", ".amc", ".csv", ".tsv"),
    *(".pth", ".pt", ".pkl", ".pickle", ".npz", ".npy", ".hdf5", ".h5"),
)
OTHER_ENDINGS = (
    *(".md", ".pdf", ".html", ".py", ".yaml", ".yml"),
    *(".png", ".jpg", ".jpeg", ".gif", ".mp4"),
    *(".xml", ".urdf", ".asf"),
)
UNREAD_MOTION_ENDINGS = (".fbx", ".c3d", ".glb", ".gltf", ".dae", ".blend", ".trc", ".htr")
BINARY_DATA_MAGIC = (b"\x80", NPY_MAGIC, b"\x89HDF")  # the first is a pickle's
SHAPE_FILE = re.compile(r"(shape|\w+_stagei)\.npz")
BACKUP = re.compile(
    r"\.previous-\d+(\.|$)|(~|\.(bak|backup|old|orig|tmp|swp|partial))\d*$", re.IGNORECASE
)


def is_plain_folder(path: Path) -> bool:
    """Whether it is a folder of separate files, and not one dataset."""
    return path.is_dir() and not any(next(path.glob(mark), None) for mark in DATASET_MARKS)


def kind_if_readable(path: Path) -> str:
    """As `text_kind`, but "" for a file that cannot be read.

    Reading that file will say why, at a point where it can be skipped.
    """
    try:
        return text_kind(path)
    except InputError:
        return ""


def data_in(folder: Path, notes: list[str]) -> list[Path]:
    """The data files and datasets at any depth of a folder. `notes` gains those passed over."""
    by_reason: dict[str, list[Path]] = {}
    for path, reason in _walk(folder, set()):
        by_reason.setdefault(reason, []).append(path)
    data = by_reason.pop("", [])
    passed_over = []
    for reason, paths in by_reason.items():
        names = ", ".join(str(path.relative_to(folder)) for path in paths)
        passed_over.append(f"passed over {reason}: {names}.")
    if not data:
        details = "".join(f" It {note}" for note in passed_over)
        raise InputError(f"The folder {folder} holds no data files.{details}")
    notes.extend(f"{folder}: {note}" for note in passed_over)
    return data


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """Each file or dataset under a folder, and the reason to pass it over, if there is one."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        reason = _reason_to_pass_over(path)
        if reason or not is_plain_folder(path):
            yield path, reason
        elif path.resolve() in seen:
            yield path, "links to folders that were read"
        else:
            yield from _walk(path, seen)


def _reason_to_pass_over(path: Path) -> str:
    ending = path.suffix.lower()
    if storage.SYSTEM_FILE.search(path.name):
        return "hidden and system files"
    if BACKUP.search(path.name):
        return "backups"
    if SHAPE_FILE.fullmatch(path.name):
        return "AMASS's files of body shapes"
    if path.is_dir() or ending in DATA_ENDINGS:
        return ""
    if ending in UNREAD_MOTION_ENDINGS:
        return "motion of kinds that it cannot read (export it as BVH)"
    kind = kind_if_readable(path)
    if kind in ("skeleton", "clip list"):
        return "skeletons, bodies and clip lists"
    if ending in OTHER_ENDINGS or not _holds_data(path, kind):
        return "files that hold no data"
    return ""


def _holds_data(path: Path, kind: str) -> bool:
    """By content alone. A damaged clip or table still counts, so that reading it says why."""
    try:
        if kind == "json":
            return bool(re.search(r'"(frames|qpos|dof_pos)"', read_text(path), re.IGNORECASE))
        if kind or storage.read_head(path).startswith(BINARY_DATA_MAGIC):
            return True
        if is_table(path):
            return table.has_rows(path)
        return load_container(path) is not None
    except InputError:
        return False
