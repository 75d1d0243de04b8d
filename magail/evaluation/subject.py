"""What `eval` and `collect` play: a policy, its env, and the data that it is compared with."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, cast

from magail.base.errors import InputError
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.config.run import RunConfig
from magail.envs.source import EnvSource
from magail.envs.teams.source import TeamSource, source_of
from magail.evaluation.foreign import ForeignPolicy
from magail.experts.load import ExpertData, as_sources, load_expert
from magail.experts.parts import recorded_composition
from magail.experts.records import same_data, training_data
from magail.experts.reference import check_room, reference_of
from magail.experts.trained import TrainedOn
from magail.policy import Model, Policy, TeamPolicy


@dataclasses.dataclass(frozen=True)
class Subject:
    """What is played, and where. Only a policy that came from a file has a `model`."""

    policy: Any
    source: EnvSource
    model: Model | None = None

    @classmethod
    def of(
        cls, given: Any, algo: Any, sample: bool, env: Any, env_kwargs: Any, body: Any
    ) -> "Subject":
        if isinstance(given, str | os.PathLike | Model):
            model = given if isinstance(given, Model) else Model(os.fspath(given), algo)
            return cls(model.new_policy(not sample, 0), model.source(env, env_kwargs, body), model)
        ours = isinstance(given, Policy | TeamPolicy)
        policy: Any = given if ours else ForeignPolicy(given, not sample)
        if ours and ":" not in policy.spec.id:
            env = env or policy.spec.id
        if not env:
            raise InputError("This policy does not say which env it is for. Pass that as env=.")
        source = source_of(env, (env_kwargs or {}) | ({"body": body} if body else {}))
        if isinstance(policy, Policy):
            source = source.narrowed(policy.spec.state_dim)
            source.spec.check_same_spaces(policy.spec, "The policy")
            policy = Policy(policy.actor, policy.deterministic and not sample)
        elif isinstance(policy, TeamPolicy) and isinstance(source, TeamSource):
            source = source.played_by(policy.roster)
            policy = TeamPolicy(policy.actor, policy.roster, policy.deterministic and not sample, 0)
        return cls(policy, source)

    @property
    def saved(self) -> dict[str, Any]:
        return self.model.saved if self.model else {}

    def expert_return(self, given: float | None, data: Any) -> float | None:
        """The return that scores 1: as given, or of `data`, or of the model's training data."""
        known = (given, data.return_mean if data else None, self.saved.get("expert_return"))
        return next((value for value in known if value is not None), None)

    def source_with(
        self,
        expert: Any,
        mapping: Path | str | None,
        skip_bad: bool,
        clip: str | None,
        clip_fps: float = 0.0,
    ) -> EnvSource:
        """The env, in which a tracking model follows `expert`: see `with_clips`."""
        if self.model is None:
            return self.source
        return with_clips(self.source, self.model, expert, mapping, skip_bad, clip, clip_fps)

    def data(
        self,
        source: EnvSource,
        expert: Any,
        mapping: Path | str | None,
        skip_bad: bool,
        clip_fps: float = 0.0,
    ) -> ExpertData | None:
        """The data that the policy is compared with: see `model_data`."""
        if self.model:
            return model_data(self.model, source, expert, mapping, skip_bad, clip_fps=clip_fps)
        sources = as_sources(expert)
        run = RunConfig(mapping=str(mapping or ""), skip_bad=skip_bad, clip_fps=clip_fps)
        return load_expert(sources, source, run) if sources else None


def model_data(
    model: Model,
    source: EnvSource,
    expert: Any,
    mapping: Path | str | None = None,
    skip_bad: bool = False,
    packaged: bool = False,
    clip_fps: float = 0.0,
) -> ExpertData | None:
    """The data that a model is compared with: its own if `expert` holds that, or else `expert`.

    With `packaged`, the env's default data is tried too. `clip_fps` is the rate of clips that state
    none. Without it, the model's own files have the rate that they were trained at.
    """
    run = RunConfig(mapping=str(mapping or ""), skip_bad=skip_bad, clip_fps=clip_fps)
    recorded = model.saved.get("data", [])
    if any("part" in file for file in recorded):
        return recorded_composition(as_sources(expert), source, run, model.saved)
    sources = training_data(as_sources(expert), recorded)
    if not sources and packaged and [file["name"] for file in recorded] == ["expert.pth"]:
        with contextlib.suppress(InputError):
            found = load_expert([], source, run)
            return found if same_data(found.files, recorded) else None
    if not sources:
        return None
    return load_expert(sources, source, run, trained_on=TrainedOn.of(model.saved))


def with_clips(
    source: EnvSource,
    model: Model,
    expert: Any,
    mapping: Path | str | None = None,
    skip_bad: bool = False,
    clip: str | None = None,
    clip_fps: float = 0.0,
) -> EnvSource:
    """A tracking model's env, with `expert` in place of its own reference, and only that `clip`.

    The files are read as by `model_data`.
    """
    sources = as_sources(expert)
    reference = source.reference
    if not model.spec.difference_dim:
        if clip:
            raise InputError(
                f"--clip is for a policy that tracks clips, and {model.path} does not."
            )
        return source
    if sources:
        stored = RunConfig.pick(model.saved["config"])
        run = dataclasses.replace(
            stored, mapping=str(mapping or ""), skip_bad=skip_bad, clip_fps=clip_fps
        )
        sources = training_data(sources, model.saved["data"])
        trained_on = TrainedOn.of(model.saved)
        check = functools.partial(check_room, env=source, run=run)
        found = load_expert(
            sources, source, run, as_motion=True, trained_on=trained_on, check_clips=check
        )
        reference = reference_of(cast(MotionLibrary, found.data))
    if reference is None:
        names = ", ".join(file["name"] for file in model.saved["data"])
        raise InputError(f"{model.path} does not hold its clips. Pass them as --expert: {names}.")
    source = source.with_kwargs(
        reference=reference.only(reference.index(clip)) if clip else reference
    )
    source.spec.check_same_spaces(model.spec, str(model.path))
    return source


def motion_of(found: ExpertData | None) -> Composition | None:
    """What `model_data` found, if that is motion clips."""
    return Composition.of(found and found.data)
