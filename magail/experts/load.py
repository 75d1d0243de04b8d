"""From what the user gave as `--expert` to what a method learns from."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from magail.base import storage
from magail.base.errors import InputError, each_usable
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import Entry, expand, is_plain_folder, read_any
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip, clips_of
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary, check_length
from magail.buffers.motion.skeleton import Motion
from magail.buffers.motion.walk import NAME as WALK
from magail.buffers.motion.walk import walk_cycle
from magail.buffers.retarget.pipeline import clip_for
from magail.config.run import RunConfig
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource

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
) -> ExpertData:
    """Demonstrations, or a motion library if any source is a clip or `as_motion` asks for one."""
    mapping = read_mapping(run.mapping)
    rig = Rig(env.model, env.name, mapping.links) if env.rig and mapping.links else env.rig
    entries = expand(sources or [_default(env, as_motion)])
    notes: list[str] = []
    kept, refusals = each_usable(
        entries,
        lambda entry: _load(entry, env, rig, run, mapping, use_actions, notes),
        run.skip_bad,
    )
    notes += [f"skipped a file: {refusal}" for refusal in refusals]
    files = [_record(entry, part) for entry, part in kept]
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


def _load(
    entry: Entry,
    env: EnvSource,
    rig: Rig | None,
    run: RunConfig,
    mapping: JointMapping,
    use_actions: bool,
    notes: list[str],
) -> Part:
    found = read_any(entry.source, mapping)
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
    check_length(clip, env.spec.dt)
    notes += found.notes if isinstance(found, Motion) else ()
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


def _record(entry: Entry, part: Part) -> dict[str, str]:
    weight = {} if entry.weight is None else {"weight": repr(entry.weight)}
    if isinstance(entry.source, str | os.PathLike):
        path = Path(entry.source)
        return {"name": path.resolve().name, "sha256": storage.sha256(path)} | weight
    if part.name == WALK:  # by name, as its last digits vary between machines
        return {"name": WALK, "sha256": hashlib.sha256(WALK.encode()).hexdigest()}
    values = part.qpos if isinstance(part, Clip) else part.state.numpy()
    digest = hashlib.sha256(np.ascontiguousarray(values).data)
    return {"name": "arrays", "sha256": digest.hexdigest()}


def training_data(
    sources: list[Any], recorded: Sequence[dict[str, str]], only: bool = False
) -> list[Any]:
    """The files that a model was trained on, if the folders `sources` hold them all.

    Failing that it is `sources` themselves, or with `only` nothing.
    """
    if [file["name"] for file in recorded] == [WALK] and (only or not sources):
        return [walk_cycle()]
    folders = [Path(one) for one in sources if isinstance(one, str | os.PathLike)]
    searchable = len(folders) == len(sources) and all(map(is_plain_folder, folders))
    if not (sources and recorded and (only or searchable)):
        return [] if only else sources
    names, found = {file["name"] for file in recorded}, {}
    wanted = {file["sha256"] for file in recorded}
    everything = [path for folder in folders for path in (folder, *sorted(folder.rglob("*")))]
    for path in sorted(everything, key=lambda path: path.name not in names):
        is_data = path.exists() and not is_plain_folder(path)
        if is_data and (digest := storage.sha256(path)) in wanted:
            found[digest] = path
        if len(found) == len(wanted):
            return list(found.values())
    return [] if only else sources
