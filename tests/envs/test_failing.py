"""What ends an episode of tracking."""

import math

import pytest
import torch
from made_up import biped, robot

from magail.envs import EnvSource
from magail.envs.features.reference import Reference
from magail.envs.tasks.randomise import Randomisation


def ends_at_once(body, wanted, **options):
    """Whether the standing robot fails against a clip that holds the `qpos` that is `wanted`."""
    qvel = torch.zeros(20, body.model.nv)
    reference = Reference(("held",), (20,), (1.0,), wanted.float().repeat(20, 1), qvel)
    env = EnvSource("Robot", {"body": body, "reference": reference}).batched(1, threads=1)
    env.randomise(Randomisation(**options), seed=0)
    env.play_from(torch.zeros(1))
    env.reset(torch.ones(1, dtype=torch.bool))
    env.physics.qpos[:] = torch.tensor(body.stance)
    return bool(env.step(torch.zeros(1, len(body.joints))).terminated)


def turned(body, angle, axis):
    qpos = torch.tensor(body.stance)
    qpos[3] = math.cos(angle / 2)
    qpos[4 + axis] = math.sin(angle / 2)
    return qpos


def bent(body, link, angle):
    """With the joint above that link turned, among those that turn about y."""
    model = body.model
    while not (model.body_jntnum[link] and model.jnt_axis[model.body_jntadr[link], 1]):
        link = model.body_parentid[link]
    qpos = torch.tensor(body.stance)
    qpos[model.jnt_qposadr[model.body_jntadr[link]]] += angle
    return qpos


@pytest.mark.parametrize("may_skip_moves", [False, True])
def test_a_move_that_is_left_out_ends_it_unless_that_is_allowed(may_skip_moves):
    body = robot(biped())
    thigh = body.model.body_parentid[body.model.jnt_bodyid[body.anatomy.legs[0].knee.joint]]
    for move in (bent(body, thigh, -1.7), turned(body, 1.5, axis=2)):
        assert ends_at_once(body, move, may_skip_moves=may_skip_moves) != may_skip_moves
    assert not ends_at_once(body, turned(body, 1.0, axis=2), may_skip_moves=may_skip_moves)


def test_a_tilt_of_the_root_or_of_the_torso_always_ends_it():
    body = robot(biped())
    assert ends_at_once(body, turned(body, 1.0, axis=1), may_skip_moves=True)
    assert ends_at_once(body, bent(body, body.torso, 1.1), may_skip_moves=True)
    assert not ends_at_once(body, bent(body, body.torso, 0.5), may_skip_moves=True)
