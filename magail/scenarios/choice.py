"""The one place that chooses a scenario."""

import dataclasses
import os
from pathlib import Path

from magail.base.errors import InputError
from magail.base.text import Keyed
from magail.envs.source import EnvLike, EnvSource
from magail.envs.teams.source import CrowdSource, TeamSource, source_of
from magail.evaluation.foreign import ForeignPolicy
from magail.policy import Model, Policy, TeamPolicy
from magail.scenarios.base import AnyPolicy, Scenario
from magail.scenarios.body import CharacterScenario, RobotScenario
from magail.scenarios.crowd import CrowdScenario
from magail.scenarios.gym import GymScenario
from magail.scenarios.team import TeamScenario


def scenario_of(source: EnvSource) -> Scenario:
    """The scenario of an env, as yet without data."""
    if isinstance(source, CrowdSource):
        return CrowdScenario(source)
    if isinstance(source, TeamSource):
        return TeamScenario(source)
    if source.robot:
        return RobotScenario(source)
    if source.character:
        return CharacterScenario(source)
    return GymScenario(source)


def scenario_of_model(
    model: Model,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    body: Path | str | None = None,
) -> Scenario:
    """The scenario that a model was trained in. The other arguments replace its own."""
    scenario = dataclasses.replace(scenario_of(model.source(env, env_kwargs, body)), model=model)
    return scenario.restored(model.saved).for_policy(model.policy, str(model.path))


def open_policy(
    given: object,
    *,
    algo: type | str | None = None,
    sample: bool = False,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    body: Path | str | None = None,
) -> tuple[Scenario, AnyPolicy]:
    """Whatever `magail.evaluate` takes as its model: its scenario, and a fresh policy to play."""
    if isinstance(given, str | os.PathLike):
        given = Model(os.fspath(given), algo)
    if isinstance(given, Model):
        return scenario_of_model(given, env, env_kwargs, body), given.new_policy(not sample, 0)

    if body:
        env_kwargs = (env_kwargs or {}) | {"body": body}
    if not isinstance(given, Policy | TeamPolicy):
        foreign = ForeignPolicy(given, not sample)
        return _scenario_named(env, env_kwargs), foreign
    if not env and ":" not in given.spec.id:
        env = given.spec.id
    scenario = _scenario_named(env, env_kwargs).for_policy(given, "The policy")
    return scenario, given.fresh(given.deterministic and not sample, 0)


def _scenario_named(env: EnvLike | None, env_kwargs: Keyed | None) -> Scenario:
    if not env:
        raise InputError("This policy does not say which env it is for. Pass that as env=.")
    return scenario_of(source_of(env, env_kwargs))
