"""From what the user gave as `--expert` to what a method learns from."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import TypeVar

import numpy as np

from magail.base.errors import InputError, each_usable
from magail.base.progress import reporting
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import join
from magail.buffers.formats.detect import Entry, Found, Source, expand, read_all
from magail.buffers.formats.entries import in_env_order
from magail.buffers.formats.mapping import JointMapping, read_mapping
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary, check_length
from magail.buffers.motion.robot import RobotClip
from magail.buffers.motion.skeleton import Motion
from magail.buffers.motion.walk import walk_cycle
from magail.config.run import RunConfig
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource
from magail.experts.clips import Part, clip_on, clips_in_part, library_of, rig_with
from magail.experts.records import Record, as_recorded
from magail.experts.trained import RATE_KEY, TrainedOn

Item = TypeVar("Item")
Result = TypeVar("Result")
ExpertSet = Demonstrations | MotionLibrary | Composition


@dataclass(frozen=True)
class ExpertData:
    """The expert's data, fitted to an env, and where it came from."""

    data: ExpertSet
    files: list[Record]  # the name and hash of each, as a model records them
    notes: tuple[str, ...]  # on what was repaired, assumed or skipped, for the user
    return_mean: float | None  # of a recorded episode, if there are rewards


def as_sources(expert: object) -> list[Source]:
    """A list of paths stays one. Anything else, a list of episodes too, is a single source."""
    if expert is None:
        return []
    whole_source = str | os.PathLike | Demonstrations | Clip | Motion
    if isinstance(expert, list | tuple) and all(isinstance(one, whole_source) for one in expert):
        return list(expert)
    return [expert]


def load_expert(
    sources: list[Source],
    env: EnvSource,
    run: RunConfig,
    use_actions: bool = False,
    as_motion: bool = False,
    earlier: Sequence[Record] = (),
    trained_on: TrainedOn | None = None,
    check_clips: Callable[[Sequence[Motion | Clip]], None] | None = None,
    actions_if_any: bool = False,
) -> ExpertData:
    """Demonstrations, or a motion library if any source is a clip or the options ask for one.

    Args:
        sources: Files, folders, clip lists or data in memory. Without any, the env's own data.
        use_actions: Keep the actions, and refuse data that has no usable ones.
        as_motion: Make clips of recorded episodes, if the env has a body.
        earlier: The records of a run that resumes. Files that hold their data are taken in that
            order, and keep those hashes.
        trained_on: A model's files, which are read at the rate that they had then.
        check_clips: May refuse the clips as they were read, before the slow work on them.
        actions_if_any: Keep the actions of demonstrations if every file has usable ones, and
            otherwise do without. Motion clips have none.
    """
    mapping = read_mapping(run.mapping, run.clip_fps)
    rig = rig_with(env, mapping)
    wants_clips = rig is not None and (as_motion or run.mirror or run.playback_speed != 1)
    reader = _Reader(
        env=env,
        run=run,
        rig=rig,
        mapping=mapping,
        trained_on=trained_on or TrainedOn(earlier, run.clip_fps, is_all=True),
        use_actions=use_actions,
        actions_if_any=actions_if_any and not wants_clips,
    )
    notes = reader.notes

    loaded = reader.read(sources or [_shipped_data(env, as_motion)])
    if check_clips is not None:
        check_clips([one.found for one in loaded if not isinstance(one.found, Demonstrations)])
    parts, files = _with_records(reader.fit_to_body(loaded), earlier)

    recordings = [part for _, part in parts if isinstance(part, Demonstrations)]
    has_weights = any(entry.weight is not None for entry, _ in parts)
    if len(recordings) == len(parts) and not has_weights:
        demos = _first_episodes(join(recordings), run.expert_episodes)
        if use_actions or not wants_clips:
            return ExpertData(demos, files, (*notes, *demos.notes), demos.return_mean)
        parts = [(Entry(demos), demos)]
    elif run.expert_episodes:
        raise InputError(
            "--expert-episodes counts recorded episodes, not clips. List the clips that you want."
        )

    if rig is None or use_actions:
        raise InputError(
            f"Weights apply to motion clips, which {run.algo} on {env.name} cannot use. Leave "
            "them out."
        )
    library = library_of(parts, rig, env.spec.dt, run)
    notes += [note for recording in recordings for note in recording.notes]
    notes += _note_on_retargeting(library)
    return ExpertData(library, files, tuple(notes), None)


def as_clips(expert: ExpertSet, rig: Rig, dt: float, episodes: int) -> MotionLibrary | Composition:
    """Clips as they are, and that many recorded episodes as clips. `dt` is a step in seconds."""
    if not isinstance(expert, Demonstrations):
        return expert
    return MotionLibrary(clips_in_part(expert.first(episodes), rig, dt), rig, dt)


@dataclass(frozen=True)
class _Loaded:
    """Demonstrations or one clip, with the entry that they came from and how it was read."""

    entry: Entry
    found: Found
    mapping: JointMapping


@dataclass(frozen=True)
class _Reader:
    """Reads sources for one env and one method, and gathers the notes on them."""

    env: EnvSource
    run: RunConfig
    rig: Rig | None
    mapping: JointMapping
    trained_on: TrainedOn
    use_actions: bool
    actions_if_any: bool
    notes: list[str] = dataclasses.field(default_factory=list)

    def read(self, sources: list[Source]) -> list[_Loaded]:
        """Demonstrations fitted to the env, and clips as their files have them."""
        entries = expand(sources, self.notes)
        done = self._each_usable(entries, self._read_entry, "reading the expert's data", "files")
        return [one for _, in_entry in done for one in in_entry]

    def fit_to_body(self, loaded: list[_Loaded]) -> list[tuple[_Loaded, Part]]:
        """Each with what is trained on: a clip of the env's body, or demonstrations."""
        fitted = self._each_usable(loaded, self._fit_to_body, "fitting to the body", "clips")
        return self._with_all_actions_or_none(fitted)

    def _each_usable(
        self, items: Sequence[Item], work: Callable[[Item], Result], doing: str, unit: str
    ) -> list[tuple[Item, Result]]:
        """`each_usable`, with progress, and with a note on each item that is skipped."""
        with_progress = reporting(work, len(items), doing, unit)
        done, refusals = each_usable(items, with_progress, self.run.skip_bad)
        self.notes.extend(f"skipped a file: {refusal}" for refusal in refusals)
        return done

    def _read_entry(self, entry: Entry) -> list[_Loaded]:
        mapping = self.trained_on.mapping_for(entry.source, self.mapping)
        usable = [self._usable(one, mapping) for one in read_all(entry.source, mapping, self.env)]
        durations = [one.duration for one in usable if not isinstance(one, Demonstrations)]
        if len(durations) < 2 or entry.weight is None:
            return [_Loaded(entry, one, mapping) for one in usable]
        # The clips of one file share its weight by their lengths.
        loaded = []
        for clip, duration in zip(usable, durations, strict=True):
            share = Entry(entry.source, entry.weight * duration / sum(durations))
            loaded.append(_Loaded(share, clip, mapping))
        return loaded

    def _usable(self, found: Found, mapping: JointMapping) -> Found:
        """Demonstrations fitted to the env, or a clip as it is, if env and method take one."""
        if isinstance(found, Demonstrations):
            return fit(
                found if mapping.legacy else in_env_order(found, self.env),
                self.env.spec,
                use_actions=self.use_actions,
                actions_if_any=self.actions_if_any,
                action_units=self.run.expert_actions,
            )
        if self.use_actions:
            raise InputError(
                f"{found.name} is a motion clip with no actions, and this method needs them. Use "
                "--algo amp."
            )
        if self.env.rig is None:
            raise InputError(
                f"{found.name} is a motion clip, and {self.env.name} has no body for it. Use --env "
                "HumanoidDirection."
            )
        return found

    def _fit_to_body(self, loaded: _Loaded) -> Part:
        found = loaded.found
        if isinstance(found, Demonstrations):
            return found
        assert self.rig is not None
        clip = clip_on(found, self.env, self.rig, self.run, loaded.mapping)
        check_length(clip, self.env.spec.dt)
        if isinstance(found, Motion):
            self.notes.extend(found.notes)
        elif isinstance(found, RobotClip):
            self.notes.extend(f"{clip.name}: {note}" for note in found.notes)
        self.notes.extend(f"{clip.name}: {note}" for note in clip.notes)
        return clip

    def _with_all_actions_or_none(
        self, fitted: list[tuple[_Loaded, Part]]
    ) -> list[tuple[_Loaded, Part]]:
        lacking = [part.name for _, part in fitted if isinstance(part, Clip) or part.action is None]
        if not lacking:
            return fitted
        without_actions = []
        for loaded, part in fitted:
            if isinstance(part, Demonstrations) and part.action is not None:
                note = f"{part.name}: ignored its actions, as {lacking[0]} has no usable ones."
                self.notes.append(note)
                part = dataclasses.replace(part, action=None)
            without_actions.append((loaded, part))
        return without_actions


def _shipped_data(env: EnvSource, as_motion: bool) -> Source:
    if (env.spec.turns and env.rig) or (env.name == "Humanoid-v5" and as_motion):
        return walk_cycle()
    if env.name == "Humanoid-v5":
        return str(resources.files("magail.buffers") / "expert.pth")
    raise InputError(
        f"No demonstrations ship for {env.name}. Pass yours as --expert, or train on the env's "
        "reward with --algo ppo."
    )


def _with_records(
    fitted: list[tuple[_Loaded, Part]], earlier: Sequence[Record]
) -> tuple[list[tuple[Entry, Part]], list[Record]]:
    """As `as_recorded`, and each record also has the rate that the user gave for it."""
    parts, records = as_recorded([(loaded.entry, part) for loaded, part in fitted], earlier)
    mappings = {id(part): loaded.mapping for loaded, part in fitted}
    for (_, part), record in zip(parts, records, strict=True):
        mapping = mappings[id(part)]
        if not mapping.legacy:
            record[RATE_KEY] = repr(mapping.fps)
    return parts, records


def _first_episodes(demos: Demonstrations, count: int) -> Demonstrations:
    """That many episodes, or all if `count` is 0."""
    if not count:
        return demos
    if count > len(demos.lengths):
        raise InputError(
            f"--expert-episodes is {count}, but {demos.name} has only {len(demos.lengths)}."
        )
    return demos.first(count)


def _note_on_retargeting(library: MotionLibrary) -> list[str]:
    errors = [clip.error for clip in library.clips if clip.error]
    if not errors:
        return []
    return [
        f"retargeting left {np.mean(errors):.3f} m of error in {len(errors)} clips, at most "
        f"{max(errors):.3f} m."
    ]
