"""`retarget`: motion files onto a body, as clips and as a video to check them by."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from magail.base.errors import InputError, each_usable
from magail.base.progress import reporting
from magail.base.spans import file_of, renamed, span_of, stem_of, with_span
from magail.base.storage import check_ending, keep_aside
from magail.buffers import Demonstrations, fit
from magail.buffers.formats.detect import Found, expand, read_all
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip, clips_of
from magail.buffers.motion.joints import coupled
from magail.buffers.motion.robot import in_file_frame
from magail.buffers.retarget.pipeline import retarget
from magail.buffers.retarget.sources import as_source
from magail.envs.body.any_body import rig_of_file
from magail.envs.body.file import CONFIG_SUFFIXES, MODEL_SUFFIXES
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource
from magail.evaluation.metrics.motion import foot_sliding
from magail.experts.clips import rig_with
from magail.tools.animation import ENDINGS, Figure, figure_for, is_animation, write_animation

BONE_COLOUR = (0.2, 0.45, 0.85, 1.0)
Report = dict[str, Any]  # on one clip, as the command prints it


class Job(NamedTuple):
    """What a file held, and where its clip is to be written."""

    found: Found
    destination: Path


class Skeleton(NamedTuple):
    """A clip's source, for drawing it."""

    positions: np.ndarray  # [frames, joints, 3]
    parents: Sequence[int]


class Converted(NamedTuple):
    """A body's clip. One that was in the body's coordinates already has no source."""

    clip: Clip
    source: Skeleton | None
    differences: dict[str, float]  # from that source


def rig_of(env: str, mapping: JointMapping) -> tuple[Rig, EnvSource | None]:
    """The body that `env` names, and that env unless it is a body's file."""
    if env.lower().endswith((*CONFIG_SUFFIXES, *MODEL_SUFFIXES)):
        return rig_of_file(Path(env), mapping.links), None
    source = EnvSource(env)
    return rig_with(source, mapping) or Rig(source.model, source.name), source  # which says why not


def retarget_files(
    files: Sequence[Path | str],
    out: Path | str,
    env: str = "HumanoidDirection",
    *,
    mapping: Path | str | None = None,
    skip_bad: bool = False,
    video: Path | str | None = None,
    video_width: int | None = None,
    clip_fps: float = 0.0,
    skeleton: Path | str | None = None,
) -> list[Report]:
    """Put motion files onto a body, and report on each clip.

    Args:
        files: Motion files, or folders of them.
        out: An .npz, a .bvh or a .glb for one clip, or a folder that takes each as an .npz.
        env: An env, or a body's file.
        mapping: A file that says what the motion files do not, such as their joints' roles.
        skip_bad: Whether to report a file that cannot be used and go on, or else to refuse it.
        video: Where to write a video of the clips beside their sources.
        video_width: In pixels.
        clip_fps: The frame rate of files that state none.
        skeleton: A clip on whose skeleton an animation is written.
    """
    if not os.path.isdir(out):
        check_ending(out, (".npz", *ENDINGS), "a clip of ours, an animation or a folder")
    joints = read_mapping(mapping, clip_fps)
    figure = figure_for(out, skeleton, joints)
    rig, source = rig_of(env, joints)
    passed_over: list[str] = []
    paths = [Path(entry.source) for entry in expand(files, passed_over)]
    read, unread = each_usable(
        paths, lambda path: read_all(path, joints, source, for_a_body=True), skip_bad
    )
    found = [one for _, in_file in read for one in in_file]
    names = [_path_of(one, path, len(in_file)) for path, in_file in read for one in in_file]
    jobs = list(map(Job, found, _destinations(names, Path(out))))

    def convert(job: Job) -> Converted:
        return _convert(job.found, rig, source, joints)

    with_progress = reporting(convert, len(jobs), "retargeting", "clips")
    done, refusals = each_usable(jobs, with_progress, skip_bad)
    reports: list[Report] = [{"skipped": refusal} for refusal in unread + refusals]
    for job, (clip, _, differences) in done:
        _write(clip, rig, job.destination, figure)
        measured = measure(clip, rig) | differences
        reports.append({"wrote": str(job.destination), **measured, "notes": list(clip.notes)})
    if source is None and rig.anatomy:
        passed_over += [f"{rig.name}: {line}" for line in rig.anatomy.described(rig.model)]
    reports[-1]["notes"] += passed_over
    if video:
        _film([converted for _, converted in done], rig, Path(video), video_width)
    return reports


def _write(clip: Clip, rig: Rig, path: Path, figure: Figure | None) -> None:
    keep_aside(path)
    if is_animation(path):
        write_animation(path, rig, clip.qpos, clip.fps, figure)
    else:
        in_file_frame(clip, rig).save(path)


def measure(clip: Clip, rig: Rig) -> dict[str, float]:
    """A clip's duration in seconds, and how well it fits the body and the floor."""
    qpos = torch.from_numpy(clip.qpos)
    return {
        "duration": clip.duration,
        "error_m": clip.error,
        "under_floor_m": max(-float(rig.lowest(qpos).min()), 0.0),
        "foot_sliding": foot_sliding([qpos], rig, 1 / clip.fps),
    }


def _path_of(found: Found, path: Path, clips_in_file: int) -> Path:
    """The path that a clip's file is named after. One of several in a file also has its key."""
    if clips_in_file == 1:
        return path
    key = found.name.removeprefix(f"{file_of(path)}/").removesuffix(with_span("", span_of(path)))
    return path.with_name(renamed(path.name, "-" + re.sub(r"[^\w.-]+", "_", key)))


def _destinations(paths: list[Path], out: Path) -> list[Path]:
    if out.suffix.lower() == ".npz" or (is_animation(out) and not out.is_dir()):
        if len(paths) > 1:
            raise InputError(
                f"--out {out} names one file, but there are {len(paths)} clips. Name a folder."
            )
        return [out]
    names: dict[str, Path] = {}
    for path in paths:
        name = stem_of(path.name)
        if name in names:
            name = f"{path.parent.name}-{path.name}"
        if name in names:
            raise InputError(f"{path} and {names[name]} would both become {name}.npz. Rename one.")
        names[name] = path
    return [out / f"{name}.npz" for name in names]


def _convert(found: Found, rig: Rig, source: EnvSource | None, mapping: JointMapping) -> Converted:
    if isinstance(found, Demonstrations):
        clips = clips_of(fit(found, source.spec), rig, source.spec.dt) if source else []
        if len(clips) != 1:
            raise InputError(
                f"{found.name} holds recorded states ({found.width} values each) and no clip to "
                "retarget. `magail inspect FILE --env ENV` tells whether they fit an env."
            )
        found = clips[0]
    motion = as_source(found, rig, mapping)
    if isinstance(motion, Clip):
        clip = coupled(motion, rig)
        return Converted(dataclasses.replace(clip, notes=found.notes + clip.notes), None, {})
    result = retarget(motion, rig, mapping)
    clip = dataclasses.replace(result.clip, notes=(*motion.notes, *result.clip.notes))
    skeleton = Skeleton(result.source, motion.parents)
    return Converted(coupled(clip, rig), skeleton, result.differences)


def _bones(skeleton: Skeleton, frame: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Both ends of each bone that has a length."""
    positions = skeleton.positions[frame]
    for joint, parent in enumerate(skeleton.parents):
        if parent >= 0 and (positions[parent] != positions[joint]).any():
            yield positions[parent], positions[joint]


def _film(clips: list[Converted], rig: Rig, path: Path, width: int | None) -> None:
    """The clips one after another, each with its source on the left."""
    from magail.viewer import video

    def frames(stage: video.Stage) -> Iterator[np.ndarray]:
        for clip, skeleton, _ in clips:
            stage.face(clip.qpos[0])
            for time in np.arange(0, clip.duration, 1 / video.frame_rate(path)):
                frame = round(time * clip.fps)
                stage.pose(clip.qpos[frame])
                result = stage.render()
                if skeleton is not None:
                    scene = stage.hide_body()
                    for start, end in _bones(skeleton, frame):
                        video.add_rod(scene, start, end, BONE_COLOUR)
                yield np.concatenate([stage.render(), result], axis=1)

    width, height = video.frame_size(path, width)
    with contextlib.closing(video.Stage(rig.model, width // 4 * 2, height)) as stage:
        video.write_video(path, frames(stage))
