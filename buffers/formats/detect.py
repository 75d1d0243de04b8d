"""What a user's path holds: demonstrations, a motion clip, or a folder or list of those."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import read_text
from magail.envs.source import EnvSource

from ..demos.demonstrations import Demonstrations
from ..motion.clip import Clip
from ..motion.skeleton import Motion
from . import clips as motion
from . import robot_tables, steps, table
from .demos import from_object, is_table, load_container, read_demonstrations
from .mapping import JointMapping
from .rates import with_rate_note

MINARI_MARKS = ("main_data.hdf5", "*/part-0.arrow", "*/part-0.parquet")
DATASET_MARKS: tuple[str, ...] = ("state.json", "meta/info.json", *MINARI_MARKS)
DATASET_MARKS += tuple(f"data/{mark}" for mark in MINARI_MARKS)
# The endings of data files. One of these that cannot be read is an error, and is never passed over.
DATA = (
    ".bvh",
    ".amc",
    ".pth",
    ".pt",
    ".pkl",
    ".pickle",
    ".npz",
    ".npy",
    ".hdf5",
    ".h5",
    ".csv",
    ".tsv",
)
PAPERWORK: tuple[str, ...] = (
    ".md",
    ".pdf",
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".mp4",
    ".html",
    ".py",
    ".yaml",
    ".yml",
)
PAPERWORK += (".xml", ".urdf", ".asf")
UNREAD_MOTION = (".fbx", ".c3d", ".glb", ".gltf", ".dae", ".blend", ".trc", ".htr")
HUMANML3D_WIDTHS = (263, 251)
SHAPE_FILE = re.compile(r"(shape|\w+_stagei)\.npz")
BACKUP = re.compile(
    r"\.previous-\d+(\.|$)|(~|\.(bak|backup|old|orig|tmp|swp|partial))\d*$", re.IGNORECASE
)


@dataclass(frozen=True)
class Entry:
    source: Any  # a path, or data in memory
    weight: float | None = None  # from a clip list


Found = Demonstrations | Motion | Clip


def read_all(
    source: Any, mapping: JointMapping, env: EnvSource | None = None, for_a_body: bool = False
) -> Sequence[Found]:
    """What a path, or data in memory, holds: one set of demonstrations, or one or more clips.

    `env` settles the cases that the content does not. Without one, `for_a_body` says that the data
    is to move a body, so that a table is sooner taken for a clip.
    """
    if isinstance(source, Motion | Clip | Demonstrations):
        return [source]
    found = _contents(source, mapping, env, for_a_body)
    return [
        one if isinstance(one, Demonstrations) else with_rate_note(one, mapping) for one in found
    ]


def _contents(
    source: Any, mapping: JointMapping, env: EnvSource | None, for_a_body: bool
) -> Sequence[Found]:
    joints = len(env.robot.joints) if env and env.robot else 0
    shape = env.spec.obs_parts[0].shape if env else ()
    if not isinstance(source, str | os.PathLike):
        name = "the expert's arrays"
        clips = motion.clips_in(source, name, mapping, joints)
        return clips or [from_object(source, name, "arrays", shape)]
    path = Path(source)
    if path.is_dir():
        return [read_demonstrations(path)]
    loaded = load_container(path)
    if loaded is not None:
        content, format = loaded
        if env and env.rig and isinstance(content, np.ndarray):
            _refuse_bare_motion(content.shape, path, env)
        clips = motion.clips_in(content, str(path), mapping, joints)
        return clips or [from_object(content, str(path), format, shape)]
    kind = motion.text_kind(path)
    if kind:
        return motion.read_motion_text(path, kind, mapping)
    if path.suffix.lower() in UNREAD_MOTION:
        raise InputError(f"{path} is motion of a kind that magail cannot read. Export it as BVH.")
    if not is_table(path):
        return [read_demonstrations(path)]
    return [_from_table(table.read_table(path), mapping, env, for_a_body)]


def read_any(source: Any, mapping: JointMapping, env: EnvSource | None = None) -> Found:
    """As `read_all`, where there can be only one clip."""
    first, *others = read_all(source, mapping, env)
    if others:
        raise InputError(f"{source} holds {len(others) + 1} clips. Give a file of one.")
    return first


def _from_table(
    rows: table.Table, mapping: JointMapping, env: EnvSource | None, for_a_body: bool
) -> Found:
    """A robot's clip if it has the columns of one, unless they are the env's own states."""
    if env is not None and env.rig is None:
        return steps.demonstrations(rows)
    columns = robot_tables.clip_columns(rows, mapping)
    if columns is None:
        return steps.demonstrations(rows)
    wants_clips = for_a_body if env is None else env.robot is not None
    fits_states = env is not None and len(steps.state_columns(rows)) == env.spec.state_dim
    is_plain = columns.has_quaternion and steps.has_only_states(rows) and not fits_states
    if is_plain or (columns.root_is_named and wants_clips):
        return robot_tables.read_robot_table(rows, columns, mapping)
    return steps.demonstrations(rows)


def _refuse_bare_motion(shape: tuple[int, ...], path: Path, env: EnvSource) -> None:
    """Arrays that text-to-motion models give, which hold the joints' places and no skeleton."""
    if not shape or shape[-1] in (env.spec.state_dim, *env.spec.known_widths):
        return
    if shape[-1] in HUMANML3D_WIDTHS:
        what, first = "HumanML3D's or KIT's features", "Recover the joints with recover_from_ric, "
    elif len(shape) > 2 and 3 in shape[-2:]:
        what, first = "3-D points of joints", "Take the points, "
    else:
        return
    raise InputError(
        f"{path} holds {what} {list(shape)}, and no rotations of a skeleton. {first}fit SMPL or "
        "a BVH skeleton to them (as with joints2smpl, or MoMask's joints2bvh), and pass that."
    )


def expand(sources: Sequence[Any], notes: list[str] | None = None) -> list[Entry]:
    """Replace each clip list by its files, and each ordinary folder by the data in it.

    The files that are passed over are named in `notes`.
    """
    entries = []
    for source in sources:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path is not None and is_plain_folder(path):
            entries += _folder_entries(path, [] if notes is None else notes)
        elif path is not None and _kind(path) == "clip list":
            entries += [Entry(file, weight) for file, weight in motion.read_clip_list(path)]
        elif path is None or _kind(path) != "skeleton":  # clips find their own skeletons
            entries.append(Entry(source))
    return entries or [Entry(source) for source in sources]


def _folder_entries(folder: Path, notes: list[str]) -> list[Entry]:
    by_reason: dict[str, list[Path]] = {}
    for path, reason in _walk(folder, set()):
        by_reason.setdefault(reason, []).append(path)
    data = by_reason.pop("", [])
    named = {
        why: ", ".join(str(p.relative_to(folder)) for p in paths)
        for why, paths in by_reason.items()
    }
    passed = [f"passed over {why}: {names}." for why, names in named.items()]
    if not data:
        raise InputError(
            " ".join([f"The folder {folder} holds no data files.", *(f"It {p}" for p in passed)])
        )
    notes += [f"{folder}: {note}" for note in passed]
    return [Entry(path) for path in data]


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """Each file or dataset under a folder, and why it is no data, if it is not."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if (reason := _reason(path)) or not is_plain_folder(path):
            yield path, reason
        elif path.resolve() in seen:
            yield path, "links to folders that were read"
        else:
            yield from _walk(path, seen)


def _reason(path: Path) -> str:
    ending = path.suffix.lower()
    if storage.SYSTEM_FILE.search(path.name):
        return "hidden and system files"
    if BACKUP.search(path.name):
        return "backups"
    if SHAPE_FILE.fullmatch(path.name):
        return "AMASS's files of body shapes"
    if path.is_dir() or ending in DATA:
        return ""
    if ending in UNREAD_MOTION:
        return "motion of kinds that it cannot read (export it as BVH)"
    if (kind := _kind(path)) in ("skeleton", "clip list"):
        return "skeletons, bodies and clip lists"
    return "" if ending not in PAPERWORK and _holds_data(path, kind) else "files that hold no data"


def _holds_data(path: Path, kind: str) -> bool:
    """By content alone. A damaged clip or table still counts, so that reading it says why."""
    try:
        if kind == "json":
            return bool(re.search(r'"(frames|qpos|dof_pos)"', read_text(path), re.IGNORECASE))
        if kind or storage.read_head(path).startswith((b"\x80", b"\x93NUMPY", b"\x89HDF")):
            return True
        return table.has_rows(path) if is_table(path) else load_container(path) is not None
    except InputError:
        return False


def _kind(path: Path) -> str:
    try:
        return motion.text_kind(path)
    except InputError:  # reading it will say why, where the file can be skipped
        return ""


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not any(next(path.glob(mark), None) for mark in DATASET_MARKS)
