"""The names that the manual shows. A program that uses them keeps working."""

import operator

import gymnasium
import pytest
from support import TINY

import magail
import magail.envs

PACKAGE = """
train evaluate collect load_policy export sweep report read_demonstrations crowd_env option
Trainer Learner PPO MAGAIL GAIL AIRL AMP ICCGAN GAILDiscrim Normalizer Transitions
LearnedRewardWrapper InputError TrainingError DAC Stage
envs.BatchedEnv envs.Step envs.Term envs.Event envs.Outcome
envs.Task.add_reward envs.Task.add_penalty envs.Task.add_event
"""
TRAINER = "train_gen train_disc save findings algo logger.dump logger.accumulate_means"
METHOD = """
disc_loss features make_actor make_critic make_disc parts iterate attach collect update update_ppo
update_disc rewards save_models load_models defaults needs_actions uses_env expert env make_env
generator steps spec config actor critic buffer disc normalizer replay optim_actor.descend
stage actor_losses
disc_coef disc_grad_penalty disc_logit_reg disc_weight_decay
actor.trunk actor.linear actor.inputs actor.use_trunk
disc.trunk disc.linear disc.get_disc_logit_weights disc.get_disc_weights disc.calculate_reward
disc.normalize normalizer.update normalizer.normalize_torch
"""
RESULT = "folder model policy steps metrics warnings policy.reset policy.sample"
SETTERS = {
    "HumanoidDirection-v0": "set_direction",
    "CharacterHeading-v0": "set_direction set_speed",
    "CharacterTarget-v0": "set_target",
}


def missing(owner, names):
    absent = []
    for name in names.split():
        try:
            operator.attrgetter(name)(owner)
        except AttributeError:
            absent.append(name)
    return absent


def test_the_package_a_trainer_a_method_and_a_result_have_their_names():
    trainer = magail.Trainer("Humanoid", **TINY)
    result = magail.train("Pendulum", algo="ppo", steps=1, out="run", **TINY)
    assert missing(magail, PACKAGE) == []
    assert missing(trainer, TRAINER) == []
    assert missing(trainer.algo, METHOD) == []
    assert missing(result, RESULT) == []


@pytest.mark.parametrize("env", SETTERS)
def test_a_steered_env_has_its_setters(env):
    assert missing(gymnasium.make(env).unwrapped, SETTERS[env]) == []


def test_the_stable_baselines_adapters_have_their_names():
    adapters = pytest.importorskip("magail.sb3", exc_type=ImportError)
    assert missing(adapters, "MotionPrior AMPWrapper AMPCallback") == []
