"""From a composition's settings and clips to what ICCGAN learns from."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from magail.base.errors import InputError
from magail.base.spans import MARK, file_of, with_span
from magail.buffers.formats.detect import Source, path_of
from magail.buffers.formats.folders import is_plain_folder
from magail.buffers.motion.composition import WHOLE_BODY, Composition, MotionPart
from magail.buffers.motion.library import MotionLibrary
from magail.config.parts import PartSettings, read_parts
from magail.config.run import RunConfig
from magail.envs.features.links import LinkGroup
from magail.envs.source import EnvSource
from magail.experts.load import ExpertData, load_expert
from magail.experts.records import Record, training_data
from magail.experts.trained import SavedModel, TrainedOn


def load_composition(
    sources: list[Source],
    env: EnvSource,
    run: RunConfig,
    clips: Mapping[str, list[Source]] | None = None,
    recorded: Sequence[Record] = (),
    trained_on: TrainedOn | None = None,
) -> ExpertData:
    """The clips of each of ICCGAN's discriminators, with the part of the body that it sees.

    Args:
        sources: The clips of a part that names none, and folders to look for named ones in.
        clips: Each part's clips, in place of those that its settings name.
        recorded: The records of a run that resumes, as `earlier` is for `load_expert`.
        trained_on: As for `load_expert`.
    """
    if env.rig is None:
        raise InputError(
            f"ICCGAN moves a body with a free root, and {env.name} has none. Use --env Character."
        )
    settings = read_parts(run.discriminators) or {WHOLE_BODY: PartSettings()}
    _check_speeds(settings, env)
    groups = {
        name: LinkGroup(env.rig, part.key_links, part.parent_link, f"the discriminator {name}")
        for name, part in settings.items()
    }
    parts = []
    files = []
    notes: list[str] = []
    for name, part in settings.items():
        own = clips[name] if clips else [_find(clip, sources, name) for clip in part.clips]
        earlier = [file for file in recorded if file.get("part") == name]
        loaded = load_expert(
            own or sources, env, run, as_motion=True, earlier=earlier, trained_on=trained_on
        )
        assert isinstance(loaded.data, MotionLibrary)
        motion_part = MotionPart(
            name,
            loaded.data,
            groups[name],
            part.ob_horizon,
            part.playback_speed,
            part.weight,
            part.commanded_speed or (0, math.inf),
        )
        parts.append(motion_part)
        files += [file | {"part": name} for file in loaded.files]
        notes += loaded.notes
    return ExpertData(Composition(parts), files, tuple(dict.fromkeys(notes)), None)


def _find(clip: str, sources: list[Source], part: str) -> str:
    """The clip's own path if that exists, and else the first file of its name in the sources."""
    if file_of(clip).exists():
        return clip
    by_name: dict[str, Source] = {}
    for source in sources:
        path = path_of(source)
        if path is not None and is_plain_folder(path):
            by_name = {file.name: file for file in sorted(path.rglob("*"), reverse=True)} | by_name
        elif path is not None:
            by_name.setdefault(path.name, source)
    name = Path(clip).name
    if name in by_name:
        return str(by_name[name])
    name, _, span = name.rpartition(MARK)
    if name in by_name:
        return with_span(file_of(by_name[name]), span)
    raise InputError(
        f"{clip}, a clip of the discriminator {part}, does not exist. Check the path, or pass a "
        "folder that holds it as --expert. `magail data` downloads the examples' clips."
    )


def _check_speeds(settings: Mapping[str, PartSettings], env: EnvSource) -> None:
    """Each part must count at some speed that the env commands, and some part at each speed."""
    if not any(part.commanded_speed for part in settings.values()):
        return
    if env.name != "CharacterHeading-v0" or env.speeds is None:
        raise InputError(f"commanded_speed needs --env CharacterHeading, but this is {env.name}.")
    low, high = env.speeds
    spans = {name: part.commanded_speed or env.speeds for name, part in settings.items()}
    covered = low
    for name, (start, end) in sorted(spans.items(), key=lambda item: item[1]):
        if end < low or start > high:
            raise InputError(
                f"The discriminator {name} would never count: the env commands {low:g} to {high:g} "
                "m/s. Change its commanded_speed, or `speeds` in --env-kwargs."
            )
        if start <= covered:
            covered = max(covered, end)
    if covered < high:
        raise InputError(
            f"No discriminator counts just above {covered:g} m/s, which the env commands. Widen a "
            "commanded_speed."
        )


def recorded_composition(
    sources: list[Source], env: EnvSource, run: RunConfig, saved: SavedModel
) -> ExpertData | None:
    """A model's composition, with each part's clips found again among `sources`."""
    stored = saved["config"].get("discriminators") or {}
    names: Sequence[str] = list(stored) or [WHOLE_BODY]
    clips = {}
    for name in names:
        recorded = [file for file in saved["data"] if file.get("part") == name]
        clips[name] = training_data(sources, recorded, only=len(names) > 1)
        if sources and not clips[name]:
            wanted = ", ".join(file["name"] for file in recorded)
            raise InputError(f"--expert lacks the clips of the discriminator {name}: {wanted}.")
    if not all(clips.values()):
        return None
    run = dataclasses.replace(run, discriminators=stored)
    return load_composition(sources, env, run, clips, trained_on=TrainedOn.of(saved))
