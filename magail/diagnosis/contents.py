"""What a file of expert data holds, and whether it fits one agent's env."""

import math
from collections.abc import Callable
from pathlib import Path

from magail.base.errors import InputError
from magail.base.progress import with_progress
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import expand, read_all
from magail.buffers.formats.entries import in_env_order
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.skeleton import Motion
from magail.config.run import RunConfig
from magail.diagnosis.check_robot import JUDGED_FRAMES, check_stands, demands
from magail.diagnosis.findings import Finding
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource
from magail.evaluation.metrics.returns import Scores
from magail.experts.clips import clip_on, rig_with


def describe_file(
    path: Path | str,
    run: RunConfig,
    source: EnvSource | None = None,
    check: Callable[[], list[Finding]] = list,
) -> Scores:
    """The figures of a file or a folder as it was recorded, before any repair.

    Args:
        run: Has the mapping and the frame rate to read it with.
        source: The env to try it on.
        check: Gives what the check before training would say of it in that env.
    """
    mapping = read_mapping(run.mapping, run.clip_fps)
    passed_over: list[str] = []
    entries = with_progress(expand([path], passed_over), "reading", "files")
    found = [one for entry in entries for one in read_all(entry.source, mapping, source)]
    demos = [one for one in found if isinstance(one, Demonstrations)]
    clips = [one for one in found if not isinstance(one, Demonstrations)]
    if (demos and clips) or len({one.width for one in demos}) > 1:
        raise InputError(
            f"{path} holds data of several kinds or widths. Inspect one file at a time."
        )
    result = _demonstrations(demos) if demos else _motion(clips)
    notes = [note for one in found for note in _own_notes(one)]
    if source is not None:
        try:
            if source.robot:
                passed_over += source.robot.notes
                check_stands(source.robot)
            tried = with_progress(found, f"trying the data on {source.name}", "parts")
            notes = [
                note for one in tried for note in _fitting_notes(one, source, mapping, len(found))
            ]
            findings = check() if demos or source.rig else []
        except InputError as error:
            result |= {"fits": False, "reason": str(error)}
        else:
            result |= {"fits": True, "warnings": [str(finding) for finding in findings]}
    return result | {"notes": passed_over + notes}


def _demonstrations(parts: list[Demonstrations]) -> Scores:
    actions = {0 if part.action is None else part.action.shape[1] for part in parts}
    if len(actions - {0}) > 1:
        raise InputError(
            f"The actions of {', '.join(part.name for part in parts)} differ in width."
        )
    demos = join(parts)
    result = {
        "kind": "demonstrations",
        "format": demos.format,
        "episodes": len(demos.lengths),
        "transitions": len(demos),
        "state_width": demos.width,
        "action_width": min(actions),
        "return_mean": demos.return_mean,
        "env_id": demos.env_id or None,
        "dt": demos.dt or None,
    }
    return {key: value for key, value in result.items() if value is not None}


def _motion(clips: list[Motion | Clip]) -> Scores:
    frames = sum(clip.frames for clip in clips)
    duration = sum(clip.duration for clip in clips)
    return {
        "kind": "motion",
        "format": ", ".join(dict.fromkeys(clip.format for clip in clips)),
        "clips": len(clips),
        "frames": frames,
        "fps": round((frames - len(clips)) / duration, 6),
        "duration": duration,
        "loop": all(clip.loop for clip in clips),
    }


def _fitting_notes(
    found: Demonstrations | Motion | Clip, source: EnvSource, mapping: JointMapping, parts: int
) -> list[str]:
    """On one of so many `parts` of the data."""
    if isinstance(found, Demonstrations):
        ordered = in_env_order(found, source)
        return list(fit(ordered, source.spec, use_actions=found.action is not None).notes)
    rig = rig_with(source, mapping) or Rig(source.model, source.name)  # which says why it has none
    clip = clip_on(found, source, rig, RunConfig(), mapping)
    notes = list(clip.notes)
    if clip.error:
        notes.append(f"retargeting leaves {clip.error:.3f} m of error.")
    notes = [f"{clip.name}: {note}" for note in notes]
    if source.robot:
        library = MotionLibrary([clip], rig, source.robot.dt)
        notes += demands(source.robot, library, frames=math.ceil(JUDGED_FRAMES / parts))
    return [*_own_notes(found), *notes]


def _own_notes(found: Demonstrations | Motion | Clip) -> list[str]:
    """Those of reading it. A clip's own lack its name."""
    if isinstance(found, Clip):
        return [f"{found.name}: {note}" for note in found.notes]
    return list(found.notes)
