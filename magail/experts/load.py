"""From what the user gave as `--expert` to what a method learns from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from magail.base.errors import InputError, each_usable
from magail.base.progress import with_progress
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import Entry, Found, expand, read_all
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

Part = Demonstrations | Clip
ExpertSet = Demonstrations | MotionLibrary | Composition


@dataclass(frozen=True)
class ExpertData:
    data: ExpertSet
    files: list[dict[str, str]]  # the name and hash of each, as a model records them
    notes: tuple[str, ...]  # what was mended
    return_mean: float | None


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
) -> ExpertData:
    """Demonstrations, or a motion library if any source is a clip or `as_motion` asks for one.

    Files that hold the data of `earlier` records are taken in that order, and keep those hashes.
    The files that a model was `trained_on` are read at the rate that they had then.
    """
    mapping = read_mapping(run.mapping, run.clip_fps)
    rig = Rig(env.model, env.name, mapping.links) if env.rig and mapping.links else env.rig
    notes: list[str] = []
    entries = expand(sources or [_default(env, as_motion)], notes)
    trained = trained_on or TrainedOn(earlier, run.clip_fps, is_all=True)
    progress = with_progress(entries, "reading the expert's data", "files")
    mappings: dict[int, JointMapping] = {}  # by the `id` of each part

    def load(entry: Entry) -> list[Part]:
        next(progress)
        own = trained.mapping_for(entry.source, mapping)
        found = read_all(entry.source, own, env)
        parts = [_fitted(one, env, rig, run, own, use_actions, notes) for one in found]
        mappings.update({id(part): own for part in parts})
        return parts

    loaded, refusals = each_usable(entries, load, run.skip_bad)
    notes += [f"skipped a file: {refusal}" for refusal in refusals]
    kept = [pair for entry, parts in loaded for pair in _with_shared_weight(entry, parts)]
    kept, files = as_recorded(kept, earlier)
    for (_, part), record in zip(kept, files, strict=True):
        if isinstance(part, Clip) and not mappings[id(part)].legacy:
            record[RATE_KEY] = repr(mappings[id(part)].fps)
    recorded = [part for _, part in kept if isinstance(part, Demonstrations)]
    if len(recorded) == len(kept) and not any(entry.weight is not None for entry, _ in kept):
        demos = _first(join(recorded), run.expert_episodes)
        if not (rig and (as_motion or run.mirror or run.playback_speed != 1) and not use_actions):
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


def _with_shared_weight(entry: Entry, parts: list[Part]) -> list[tuple[Entry, Part]]:
    """The clips of one file share its weight by their lengths."""
    clips = [part for part in parts if isinstance(part, Clip)]
    if len(clips) < 2 or entry.weight is None:
        return [(entry, part) for part in parts]
    per_second = entry.weight / sum(clip.duration for clip in clips)
    return [(Entry(entry.source, per_second * clip.duration), clip) for clip in clips]


def _fitted(
    found: Found,
    env: EnvSource,
    rig: Rig | None,
    run: RunConfig,
    mapping: JointMapping,
    use_actions: bool,
    notes: list[str],
) -> Part:
    if isinstance(found, Demonstrations):
        return fit(found, env.spec, use_actions=use_actions, action_units=run.expert_actions)
    if use_actions:
        raise InputError(
            f"{found.name} is a motion clip with no actions, and this method needs them. Use "
            "--algo amp."
        )
    if rig is None:
        raise InputError(
            f"{found.name} is a motion clip, and {env.name} has no body for it. Use --env "
            "HumanoidDirection."
        )
    clip = clip_for(found, rig, mapping)
    if env.robot:
        speed = run.playback_speed * (run.capture_speed if clip.error else 1)
        clip = within_limits(clip.played_at(speed), env.robot).played_at(1 / speed)
    check_length(clip, env.spec.dt)
    notes += found.notes if isinstance(found, Motion) else ()
    notes += (f"{clip.name}: {note}" for note in found.notes if isinstance(found, RobotClip))
    notes += (f"{clip.name}: {note}" for note in clip.notes)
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
