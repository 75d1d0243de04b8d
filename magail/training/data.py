"""The expert's data of a run with one agent, and the env as that data makes it."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, cast

from magail.base import progress
from magail.base.errors import InputError
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.strides import at_speeds, with_shorter_strides
from magail.diagnosis.check_body import check_body, resting_links
from magail.envs.body.file import OUR_CHARACTER
from magail.envs.features.cadence import Cadence
from magail.envs.source import EnvSource
from magail.evaluation.motion_metrics import CYCLE_SECONDS
from magail.experts.load import ExpertData, load_expert
from magail.experts.parts import load_composition
from magail.experts.reference import reference_of
from magail.training.memory import check_reference_memory
from magail.training.settings import Settings


@dataclass(frozen=True)
class RunData:
    source: EnvSource
    expert: ExpertData | None  # as given: what a policy is measured against
    learned: Any  # what the method learns from, which may have more copies of the clips
    notes: list[str]
    cadence: Cadence | None = None


def load_run_data(settings: Settings) -> RunData:
    """Read the expert's data, and fit the env to it."""
    progress.QUIET.set(settings.config.run.quiet)
    source, expert = _fitting_expert(settings)
    notes, data = (list(expert.notes), expert.data) if expert else ([], None)
    if source.own_body and source.own_body.name != OUR_CHARACTER:
        notes += source.own_body.notes
    if source.character and data is not None:
        source = _with_ground_from(data, source, notes)
    if source.character:
        notes += check_body(source.character, data)
    if settings.method.expert_kind == "reference":
        source = source.with_kwargs(reference=reference_of(cast(MotionLibrary, data)))
    elif isinstance(data, MotionLibrary):
        data, more = _at_commanded_speeds(data, source, settings)
        notes += more
    wanted = settings.config.run.cadence_coef
    cadence = _cadence(expert.data if expert else None, source, notes) if wanted else None
    return RunData(source, expert, data, notes, cadence)


def _cadence(data: Any, source: EnvSource, notes: list[str]) -> Cadence | None:
    parts = whole.bases if (whole := Composition.of(data)) else []
    paths = [path for part in parts for path in part.library.paths(CYCLE_SECONDS)]
    feet = source.robot.front_feet if source.robot else ()
    if not paths or (cadence := Cadence.of(paths, data.rig, data.dt, feet)) is None:
        notes.append("no clip takes several steps, so --cadence-coef does nothing.")
        return None
    notes.append(f"the clips take {cadence}. --cadence-coef penalises quicker steps.")
    return cadence


def _fitting_expert(settings: Settings) -> tuple[EnvSource, ExpertData | None]:
    """Data of a stock env's positions and velocities also fits that env with keywords."""
    source = settings.source
    try:
        return source, _load(settings, source)
    except InputError:
        width = 0 if source.task or settings.resumes else source.leading_state_width()
        if 0 < width < source.spec.state_dim:
            with contextlib.suppress(InputError):
                return (narrower := source.narrowed(width)), _load(settings, narrower)
        raise


def _load(settings: Settings, source: EnvSource) -> ExpertData | None:
    method, run, given = settings.method, settings.config.run, settings.expert
    if method.expert_kind == "parts":
        return load_composition(given, source, run, recorded=settings.recorded)
    if method.expert_kind == "none" and not (given or settings.config.ppo.expert_start_prob):
        return None
    if method.expert_kind == "reference" and not given:
        raise InputError(f"--algo {run.algo} needs a clip to track. Pass it as --expert.")
    as_motion = method.expert_kind in ("motion", "reference")
    check = None
    if method.expert_kind == "reference":
        check = functools.partial(check_reference_memory, settings.config, source, method)
    return load_expert(
        given, source, run, method.needs_actions, as_motion, settings.recorded, check_clips=check
    )


def _with_ground_from(clips: Any, source: EnvSource, notes: list[str]) -> EnvSource:
    """Unless the user has named the links that may touch the floor."""
    character = source.character
    assert character is not None
    named = character.file.ground_links is not None or "ground_links" in source.kwargs
    if named or not (more := resting_links(character, clips)):
        return source
    feet = [character.model.body(link).name for link in character.ground]
    notes.append(f"the clips rest {', '.join(more)} on the floor, so that is no fall.")
    return source.with_kwargs(ground_links=feet + more)


def _at_commanded_speeds(
    clips: MotionLibrary, source: EnvSource, settings: Settings
) -> tuple[MotionLibrary, list[str]]:
    run = settings.config.run
    if source.robot and settings.method.expert_kind == "motion":
        return with_shorter_strides(clips, source.robot, run.mirror)
    if run.vary_speed and source.speeds:
        return at_speeds(clips, source.speeds, run.mirror)
    return clips, []
