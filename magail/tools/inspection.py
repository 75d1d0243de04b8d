"""`inspect`: what a file holds, and whether it fits an env."""

from pathlib import Path
from typing import Any

from magail.base.errors import InputError
from magail.base.progress import with_progress
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import expand, read_all
from magail.buffers.formats.entries import in_env_order
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.skeleton import Motion
from magail.config.run import RunConfig
from magail.diagnosis.check_data import check_expert
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource
from magail.envs.teams.source import TeamSource
from magail.experts.load import clip_on, load_expert, rig_with
from magail.experts.teams import load_teams
from magail.training.teams import check_teams


def inspect(
    path: Path | str,
    source: EnvSource | None = None,
    mapping: Path | str | None = None,
    clip_fps: float = 0.0,
) -> dict[str, Any]:
    """What `inspect --json` prints. The figures are as recorded, before any mending."""
    if isinstance(source, TeamSource):
        return _of_teams(path, source, clip_fps)
    joints, passed = read_mapping(mapping, clip_fps), list[str]()
    entries = with_progress(expand([path], passed), "reading", "files")
    found = [one for entry in entries for one in read_all(entry.source, joints, source)]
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
            checked = with_progress(found, f"trying the data on {source.name}", "parts")
            notes = [note for one in checked for note in _fitting_notes(one, source, joints)]
            warnings = _warnings(path, source, mapping, clip_fps) if demos or source.rig else []
        except InputError as error:
            result |= {"fits": False, "reason": str(error)}
        else:
            result["fits"] = True
            result["warnings"] = warnings
    return result | {"notes": passed + notes}


def _of_teams(path: Path | str, source: TeamSource, clip_fps: float) -> dict[str, Any]:
    """Several agents' data is read for its env, so its figures are those after mending."""
    source, expert = load_teams([path], source, RunConfig(clip_fps=clip_fps))
    teams = list(zip(source.roster, expert.data, strict=True))
    result: dict[str, Any] = {"kind": "tracks of several agents"}
    result["tracks"] = {team.name: len(demos.lengths) for team, demos in teams}
    result["transitions"] = {team.name: len(demos) for team, demos in teams}
    result |= {} if expert.return_mean is None else {"return_mean": expert.return_mean}
    warnings = [str(finding) for finding in check_teams(source, expert, endings=False)]
    return result | {"fits": True, "warnings": warnings, "notes": list(expert.notes)}


def _warnings(
    path: Path | str, source: EnvSource, mapping: Path | str | None, clip_fps: float
) -> list[str]:
    """What the check before training would say of the states."""
    expert = load_expert([path], source, RunConfig(mapping=str(mapping or ""), clip_fps=clip_fps))
    return [] if source.robot else [str(finding) for finding in check_expert(source, expert.data)]


def _demonstrations(parts: list[Demonstrations]) -> dict[str, Any]:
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


def _motion(clips: list[Motion | Clip]) -> dict[str, Any]:
    frames, duration = sum(clip.frames for clip in clips), sum(clip.duration for clip in clips)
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
    found: Demonstrations | Motion | Clip, source: EnvSource, mapping: JointMapping
) -> list[str]:
    if isinstance(found, Demonstrations):
        ordered = in_env_order(found, source)
        return list(fit(ordered, source.spec, use_actions=found.action is not None).notes)
    rig = rig_with(source, mapping) or Rig(source.model, source.name)  # which says why it has none
    clip = clip_on(found, source, rig, RunConfig(), mapping)
    notes = list(clip.notes)
    if clip.error:
        notes.append(f"retargeting leaves {clip.error:.3f} m of error.")
    return [*_own_notes(found), *(f"{clip.name}: {note}" for note in notes)]


def _own_notes(found: Demonstrations | Motion | Clip) -> list[str]:
    """Those of reading it. A clip's own lack its name."""
    if isinstance(found, Clip):
        return [f"{found.name}: {note}" for note in found.notes]
    return list(found.notes)
