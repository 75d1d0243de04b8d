"""`--init`: a run that starts from a model's policy."""

import numpy as np

from magail.algo.config import PPOConfig
from magail.algo.learner import Learner
from magail.algo.networks.actor import SHAPE, Actor
from magail.base.errors import InputError
from magail.policy import Model


def start_from(algo: Learner, model: Model) -> None:
    members = algo.members
    if len(members) != len(model.actors):
        raise InputError(
            f"{model.path} has {len(model.actors)} policies, and this run {len(members)}. Give "
            "it that model's --env and teams."
        )
    for member, actor in zip(members, model.actors, strict=True):
        _copy_actor(member, actor, model)


def _copy_actor(algo: Learner, its: Actor, model: Model) -> None:
    algo.spec.check_same_spaces(its.spec, str(model.path))
    theirs = PPOConfig.pick(model.saved["config"])
    differing = [key for key in SHAPE if getattr(theirs, key) != getattr(algo.config, key)]
    if differing:
        values = {key: np.ravel(getattr(theirs, key)) for key in differing}
        flags = " ".join(f"--{key} {' '.join(map(str, v))}" for key, v in values.items())
        raise InputError(f"{model.path} has other layers than this run. Use {flags}")
    if (ours := algo.actor).frame != its.frame or ours.inputs != its.inputs:
        raise InputError(
            f"The policy of {model.path} sees {its.inputs} values, but this run's sees "
            f"{ours.inputs}. Give it that model's --env, --env-kwargs and --algo."
        )
    algo.use_blocks(its.blocks)
    for actor in (algo.actor, algo.policy):
        actor.load_state_dict(its.state_dict())
