"""`--init`: a run that starts from a model's policy."""

import numpy as np

from magail.algo.config import PPOConfig
from magail.algo.learner import Learner
from magail.algo.networks.actor import SHAPE, Actor
from magail.base.errors import InputError
from magail.policy import Model


def start_from(algo: Learner, model: Model) -> None:
    """Give each of a learner's actors the weights of the model's, which must have its shape."""
    members = algo.members
    if len(members) != len(model.actors):
        raise InputError(
            f"{model.path} has {len(model.actors)} policies, and this run {len(members)}. Give "
            "it that model's --env and teams."
        )
    for member, actor in zip(members, model.actors, strict=True):
        _copy_actor(member, actor, model)
    algo.inherit(model.saved)


def _copy_actor(algo: Learner, its: Actor, model: Model) -> None:
    algo.spec.check_same_spaces(its.spec, str(model.path))
    theirs = vars(PPOConfig.pick(model.saved["config"]))
    differing = [key for key in SHAPE if theirs[key] != vars(algo.config)[key]]
    if differing:
        flags = " ".join(
            f"--{key} {' '.join(map(str, np.ravel(theirs[key])))}" for key in differing
        )
        raise InputError(f"{model.path} has other layers than this run. Use {flags}")
    ours = algo.actor
    if ours.frame != its.frame or ours.inputs != its.inputs:
        raise InputError(
            f"The policy of {model.path} sees {its.inputs} values, but this run's sees "
            f"{ours.inputs}. Give it that model's --env, --env-kwargs and --algo."
        )
    if algo.spec.sensor_mirror != its.spec.sensor_mirror:
        raise InputError(
            f"The robot of {model.path} and this run's are not symmetric in the same way, so their "
            "policies have other layers. Give it that model's --body, or leave --init out."
        )
    algo.use_blocks(its.blocks)
    for actor in (algo.actor, algo.policy):
        actor.load_state_dict(its.state_dict())
