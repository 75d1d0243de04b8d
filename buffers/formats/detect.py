"""What a user's path holds: demonstrations, a motion clip, or a folder or list of those."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from magail.base import spans
from magail.base.errors import InputError
from magail.envs.source import EnvSource

from ..demos.demonstrations import Demonstrations
from ..demos.values import Raw
from ..motion.clip import Clip
from ..motion.skeleton import Motion
from ..motion.trimming import trimmed_clip, trimmed_episodes, trimmed_motion
from . import folders, robot_tables, steps, table
from .clip_lists import read_clip_list
from .clips import clips_in, read_motion_text, text_kind
from .demos import IN_MEMORY, Container, from_object, is_table, load_container, read_demonstrations
from .mapping import JointMapping
from .rates import with_rate_note

HUMANML3D_WIDTHS = (263, 251)  # values in a frame of HumanML3D and of KIT

Source: TypeAlias = Raw  # one of the things given as `--expert`: a path, or data in memory
Found = Demonstrations | Motion | Clip


@dataclass(frozen=True)
class Entry:
    """One file, dataset or object to read."""

    source: Source
    weight: float | None = None  # from a clip list


def path_of(source: Source) -> Path | None:
    """The source's file or folder, without any span, or None if it is data in memory."""
    if isinstance(source, str | os.PathLike):
        return spans.file_of(Path(source))
    return None


def span_of(source: Source) -> spans.Span | None:
    """The seconds to which the source's name trims it, if it does."""
    if isinstance(source, str | os.PathLike):
        return spans.span_of(Path(source))
    return None


def expand(sources: Sequence[Source], notes: list[str] | None = None) -> list[Entry]:
    """Replace each clip list by its files, and each ordinary folder by the data in it.

    The files that are passed over are named in `notes`.
    """
    if notes is None:
        notes = []
    entries = []
    for source in sources:
        path = path_of(source)
        if path is None:
            entries.append(Entry(source))
        elif folders.is_plain_folder(path):
            spans.refuse_span(source, "a folder. Name its clips, each with its own span")
            entries += [Entry(file) for file in folders.data_in(path, notes)]
        elif folders.kind_if_readable(path) == "clip list":
            spans.refuse_span(source, "a clip list. Put the spans after the names in it")
            entries += [Entry(file, weight) for file, weight in read_clip_list(path)]
        elif folders.kind_if_readable(path) != "skeleton":  # clips find their own skeletons
            entries.append(Entry(source))
    return entries or [Entry(source) for source in sources]


def read_all(
    source: Source, mapping: JointMapping, env: EnvSource | None = None, for_a_body: bool = False
) -> Sequence[Found]:
    """What a path, or data in memory, holds: one set of demonstrations, or one or more clips.

    `env` settles the cases that the content does not. Without one, `for_a_body` says that the data
    is to move a body, so that a table is sooner taken for a clip. A span after the path's name
    trims each clip or episode.
    """
    if isinstance(source, Motion | Clip | Demonstrations):
        return [source]
    span = span_of(source)
    found: list[Found] = []
    for one in _read_source(source, mapping, env, for_a_body):
        if not isinstance(one, Demonstrations):
            one = with_rate_note(one, mapping)
        if span:
            one = _trimmed(one, span, env)
        found.append(one)
    return found


def _trimmed(found: Found, span: spans.Span, env: EnvSource | None) -> Found:
    if isinstance(found, Motion):
        return trimmed_motion(found, span)
    if isinstance(found, Clip):
        return trimmed_clip(found, span)
    env_dt = env.spec.dt if env else 0.0
    return trimmed_episodes(found, span, found.dt or env_dt)


def read_any(source: Source, mapping: JointMapping, env: EnvSource | None = None) -> Found:
    """As `read_all`, where there can be only one clip."""
    first, *others = read_all(source, mapping, env)
    if others:
        raise InputError(f"{source} holds {len(others) + 1} clips. Give a file of one.")
    return first


def _read_source(
    source: Source, mapping: JointMapping, env: EnvSource | None, for_a_body: bool
) -> Sequence[Found]:
    path = path_of(source)
    if path is None:
        return _from_container(Container(source, "arrays"), IN_MEMORY, mapping, env)
    if path.is_dir():
        return [read_demonstrations(path)]
    container = load_container(path)
    if container is not None:
        if env and env.rig and isinstance(container.content, np.ndarray):
            _refuse_bare_motion(container.content.shape, path, env)
        return _from_container(container, str(path), mapping, env)
    kind = text_kind(path)
    if kind:
        return read_motion_text(path, kind, mapping)
    if path.suffix.lower() in folders.UNREAD_MOTION_ENDINGS:
        raise InputError(f"{path} is motion of a kind that magail cannot read. Export it as BVH.")
    if not is_table(path):
        return [read_demonstrations(path)]
    return [_from_table(table.read_table(path), mapping, env, for_a_body)]


def _from_container(
    container: Container, name: str, mapping: JointMapping, env: EnvSource | None
) -> Sequence[Found]:
    robot_joints = 0
    obs_shape: tuple[int, ...] = ()
    if env is not None:
        obs_shape = env.spec.obs_parts[0].shape
        if env.robot:
            robot_joints = len(env.robot.joints)
    clips = clips_in(container.content, name, mapping, robot_joints)
    return clips or [from_object(container.content, name, container.format, obs_shape)]


def _from_table(
    rows: table.Table, mapping: JointMapping, env: EnvSource | None, for_a_body: bool
) -> Found:
    """A robot's clip if it has the columns of one, unless they are the env's own states."""
    if env is not None and env.rig is None:
        return steps.demonstrations(rows, mapping.legacy)
    columns = robot_tables.clip_columns(rows, mapping)
    if columns is None:
        return steps.demonstrations(rows, mapping.legacy)
    wants_clips = for_a_body
    fits_states = False
    if env is not None:
        wants_clips = env.robot is not None
        fits_states = len(steps.state_columns(rows)) == env.spec.state_dim
    is_plain = columns.has_quaternion and steps.has_only_states(rows) and not fits_states
    if is_plain or (columns.root_is_named and wants_clips):
        return robot_tables.read_robot_table(rows, columns, mapping)
    return steps.demonstrations(rows, mapping.legacy)


def _refuse_bare_motion(shape: tuple[int, ...], path: Path, env: EnvSource) -> None:
    """Refuse the arrays of text-to-motion models, which hold positions and no skeleton."""
    if not shape or shape[-1] in (env.spec.state_dim, *env.spec.known_widths):
        return
    if shape[-1] in HUMANML3D_WIDTHS:
        what = "HumanML3D's or KIT's features"
        first = "Recover the joints with recover_from_ric, "
    elif len(shape) > 2 and 3 in shape[-2:]:
        what = "3-D points of joints"
        first = "Take the points, "
    else:
        return
    raise InputError(
        f"{path} holds {what} {list(shape)}, and no rotations of a skeleton. {first}fit SMPL or "
        "a BVH skeleton to them (as with joints2smpl, or MoMask's joints2bvh), and pass that."
    )
