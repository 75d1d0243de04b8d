"""From what the user gave as `--expert` to what a method learns from."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, TypeVar

import numpy as np

from magail.base.errors import InputError, each_usable
from magail.base.progress import reporting
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import Entry, Found, expand, read_all
from magail.buffers.formats.entries import in_env_order
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip, clips_of
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary, check_length
from magail.buffers.motion.robot import RobotClip, within_limits
from magail.buffers.motion.skeleton import Motion
from magail.buffers.motion.walk import walk_cycle
from magail.buffers.retarget.pipeline import clip_for
from magail.config.run import RunConfig
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource
from magail.experts.records import as_recorded
from magail.experts.trained import RATE_KEY, TrainedOn

A = TypeVar("A")
B = TypeVar("B")
Part = Demonstrations | Clip
ExpertSet = Demonstrations | MotionLibrary | Composition


@dataclass(frozen=True)
class ExpertData:
    data: ExpertSet
    files: list[dict[str, str]]  # the name and hash of each, as a model records them
    notes: tuple[str, ...]  # what was mended
    return_mean: float | None


@dataclass(frozen=True)
class Loaded:
    """Demonstrations or one clip, with the entry that they came from and how it was read."""

    entry: Entry
    found: Found
    mapping: JointMapping


def as_sources(expert: Any) -> list[Any]:
    """A list of paths stays one. Anything else, a list of episodes too, is a single source."""
    if expert is None:
        return []
    listed = isinstance(expert, list | tuple)
    if listed and all(isinstance(one, str | os.PathLike | Part | Motion) for one in expert):
        return list(expert)
    return [expert]


def _default(env: EnvSource, as_motion: bool) -> Any:
    if (env.spec.turns and env.rig) or (env.name == "Humanoid-v5" and as_motion):
        return walk_cycle()
    if env.name == "Humanoid-v5":
        return str(resources.files("magail.buffers") / "expert.pth")
    raise InputError(
        f"No demonstrations ship for {env.name}. Pass yours as --expert, or train on the env's "
        "reward with --algo ppo."
    )


def load_expert(
    sources: list[Any],
    env: EnvSource,
    run: RunConfig,
    use_actions: bool = False,
    as_motion: bool = False,
    earlier: Sequence[dict[str, str]] = (),
    trained_on: TrainedOn | None = None,
    check_clips: Callable[[Sequence[Motion | Clip]], None] | None = None,
    actions_if_any: bool = False,
) -> ExpertData:
    """Demonstrations, or a motion library if any source is a clip or `as_motion` asks for one.

    Files that hold the data of `earlier` records are taken in that order, and keep those hashes.
    The files that a model was `trained_on` are read at the rate that they had then.
    `check_clips` may refuse the clips as they were read, before the slow work on them.
    With `actions_if_any`, demonstrations keep their actions if every file has usable ones.
    """
    mapping = read_mapping(run.mapping, run.clip_fps)
    rig = rig_with(env, mapping)
    notes: list[str] = []
    entries = expand(sources or [_default(env, as_motion)], notes)
    trained = trained_on or TrainedOn(earlier, run.clip_fps, is_all=True)
    wants_clips = rig is not None and (as_motion or run.mirror or run.playback_speed != 1)
    if_any = actions_if_any and not wants_clips

    def read(entry: Entry) -> list[Loaded]:
        own = trained.mapping_for(entry.source, mapping)
        found = read_all(entry.source, own, env)
        usable = [
            _usable(one, env, run, use_actions, if_any, resumes=bool(earlier)) for one in found
        ]
        return _with_shared_weight([Loaded(entry, one, own) for one in usable])

    def fit_to_body(loaded: Loaded) -> Part:
        if isinstance(loaded.found, Demonstrations):
            return loaded.found
        return _fitted_clip(loaded.found, env, rig, run, loaded.mapping, notes)

    by_entry = _each_usable(entries, read, run, "reading the expert's data", "files", notes)
    everything = [one for _, in_entry in by_entry for one in in_entry]
    if check_clips is not None:
        check_clips([one.found for one in everything if not isinstance(one.found, Demonstrations)])
    fitted = _each_usable(everything, fit_to_body, run, "fitting to the body", "clips", notes)
    parts = [(loaded.entry, part) for loaded, part in fitted]
    kept, files = as_recorded(_with_all_actions_or_none(parts, notes), earlier)
    mappings = {id(part): loaded.mapping for loaded, part in fitted}
    for (_, part), record in zip(kept, files, strict=True):
        if isinstance(part, Clip) and not mappings[id(part)].legacy:
            record[RATE_KEY] = repr(mappings[id(part)].fps)
    recorded = [part for _, part in kept if isinstance(part, Demonstrations)]
    if len(recorded) == len(kept) and not any(entry.weight is not None for entry, _ in kept):
        demos = _first(join(recorded), run.expert_episodes)
        if use_actions or not wants_clips:
            return ExpertData(demos, files, (*notes, *demos.notes), demos.return_mean)
        kept = [(Entry(demos), demos)]
    elif run.expert_episodes:
        raise InputError(
            "--expert-episodes counts recorded episodes, not clips. List the clips that you want."
        )
    if rig is None or use_actions:
        raise InputError(
            f"Weights apply to motion clips, which {run.algo} on {env.name} cannot use. Leave "
            "them out."
        )
    notes += [note for part in recorded for note in part.notes]
    library = _library(kept, rig, env.spec.dt, run)
    if errors := [clip.error for clip in library.clips if clip.error]:
        mean, most, count = np.mean(errors), max(errors), len(errors)
        notes += [f"retargeting left {mean:.3f} m of error in {count} clips, at most {most:.3f} m."]
    return ExpertData(library, files, tuple(notes), None)


def _with_all_actions_or_none(
    parts: list[tuple[Entry, Part]], notes: list[str]
) -> list[tuple[Entry, Part]]:
    """The parts, without any actions unless each of them has some."""
    lacking = [part.name for _, part in parts if isinstance(part, Clip) or part.action is None]
    if not lacking:
        return parts
    stripped = []
    for entry, part in parts:
        if isinstance(part, Demonstrations) and part.action is not None:
            notes.append(f"{part.name}: left out its actions, as {lacking[0]} has no usable ones.")
            part = dataclasses.replace(part, action=None)
        stripped.append((entry, part))
    return stripped


def _each_usable(
    items: Sequence[A],
    work: Callable[[A], B],
    run: RunConfig,
    doing: str,
    unit: str,
    notes: list[str],
) -> list[tuple[A, B]]:
    """`each_usable`, with progress, and with a note on each item that is skipped."""
    done, refusals = each_usable(items, reporting(work, len(items), doing, unit), run.skip_bad)
    notes += [f"skipped a file: {refusal}" for refusal in refusals]
    return done


def _with_shared_weight(in_file: list[Loaded]) -> list[Loaded]:
    """The clips of one file share its weight by their lengths."""
    entry = in_file[0].entry
    durations = [one.found.duration for one in in_file if isinstance(one.found, Motion | Clip)]
    if len(durations) < 2 or entry.weight is None:
        return in_file
    entries = [Entry(entry.source, entry.weight * own / sum(durations)) for own in durations]
    return [dataclasses.replace(one, entry=own) for one, own in zip(in_file, entries, strict=True)]


def _usable(
    found: Found, env: EnvSource, run: RunConfig, use_actions: bool, if_any: bool, resumes: bool
) -> Found:
    """Demonstrations fitted to the env, or a clip as it is, if the env and the method take one."""
    if isinstance(found, Demonstrations):
        ordered = in_env_order(found, env, resumes=resumes)
        return fit(
            ordered,
            env.spec,
            use_actions=use_actions,
            actions_if_any=if_any,
            action_units=run.expert_actions,
        )
    if use_actions:
        raise InputError(
            f"{found.name} is a motion clip with no actions, and this method needs them. Use "
            "--algo amp."
        )
    if env.rig is None:
        raise InputError(
            f"{found.name} is a motion clip, and {env.name} has no body for it. Use --env "
            "HumanoidDirection."
        )
    return found


def rig_with(env: EnvSource, mapping: JointMapping) -> Rig | None:
    """The env's body, if it has one, with the roles that the mapping names."""
    if env.rig is None or not mapping.links:
        return env.rig
    return env.rig.with_links(mapping.links)


def clip_on(
    found: Motion | Clip, env: EnvSource, rig: Rig, run: RunConfig, mapping: JointMapping
) -> Clip:
    """A clip that the env's body can do. Its notes are those of the fitting alone."""
    clip = clip_for(found, rig, mapping)
    if env.own_body is not None:
        qpos, changes = env.own_body.own_poses(clip.qpos)
        if changes:
            notes = (*clip.notes, *changes)
            clip = dataclasses.replace(clip, qpos=qpos, qvel=None, notes=notes).fitted(rig)
    if env.robot is None:
        return clip
    speed = run.playback_speed * (run.capture_speed if clip.error else 1)
    return within_limits(clip.played_at(speed), env.robot).played_at(1 / speed)


def _fitted_clip(
    found: Motion | Clip,
    env: EnvSource,
    rig: Rig | None,
    run: RunConfig,
    mapping: JointMapping,
    notes: list[str],
) -> Clip:
    assert rig is not None
    clip = clip_on(found, env, rig, run, mapping)
    check_length(clip, env.spec.dt)
    if isinstance(found, Motion):
        notes += found.notes
    elif isinstance(found, RobotClip):
        notes += [f"{clip.name}: {note}" for note in found.notes]
    notes += [f"{clip.name}: {note}" for note in clip.notes]
    return clip


def _first(demos: Demonstrations, episodes: int) -> Demonstrations:
    if episodes > len(demos.lengths):
        raise InputError(
            f"--expert-episodes is {episodes}, but {demos.name} has only {len(demos.lengths)}."
        )
    return demos.first(episodes) if episodes else demos


def _library(parts: list[tuple[Entry, Part]], rig: Rig, dt: float, run: RunConfig) -> MotionLibrary:
    clips, weights = [], []
    for entry, part in parts:
        own = [part] if isinstance(part, Clip) else _fitted_clips(part, rig, dt)
        total = sum(clip.duration for clip in own)
        # Only retargeting leaves an error. What a simulator recorded is right at its own speed.
        speed = run.playback_speed * (run.capture_speed if own[0].error else 1)
        clips += [clip.played_at(speed) for clip in own]
        weights += [entry.weight and entry.weight * clip.duration / total for clip in own]
    return MotionLibrary(clips, rig, dt, weights, run.mirror)


def as_clips(expert: ExpertSet, rig: Rig, dt: float, episodes: int) -> MotionLibrary | Composition:
    """Clips as they are, and that many recorded episodes as clips."""
    if not isinstance(expert, Demonstrations):
        return expert
    return MotionLibrary(_fitted_clips(expert.first(episodes), rig, dt), rig, dt)


def _fitted_clips(demos: Demonstrations, rig: Rig, dt: float) -> list[Clip]:
    return [clip.fitted(rig) for clip in clips_of(demos, rig, dt)]
