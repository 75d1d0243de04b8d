"""What tracking adds the policy's action to: inverse dynamics and reflexes."""

import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots
import torch

from magail.envs import EnvSource
from magail.envs.features.dynamics import GRAVITY, dynamics_of, standing_torques
from magail.envs.features.jacobians import Frames
from magail.envs.features.reference import Reference
from magail.envs.tasks.randomise import Randomisation

BODY = EnvSource("Character").character
ANKLES = [BODY.joint_names.index(f"{side}_ankle_y") for side in ("left", "right")]
EVERY = torch.ones(8, dtype=torch.bool)


def standing(toes=0.0, frames=100):
    qpos = torch.tensor(BODY.stance).repeat(frames, 1)
    qpos[:, BODY.angles[ANKLES]] += toes
    qpos[:, 2] -= BODY.rig.lowest(qpos)
    return qpos, torch.zeros(frames, BODY.model.nv).double()


def standing_env():
    reference = Reference(("stand",), (100,), (1.0,), *(part.float() for part in standing()))
    env = EnvSource("Character", {"reference": reference}).batched(8, threads=1)
    env.play_from_first_frames(torch.zeros(8, dtype=torch.long))
    return env


@pytest.mark.parametrize("toes", [-0.08, 0.0, 0.08])
def test_the_ankles_hold_the_centre_of_mass_though_a_clips_feet_are_not_flat(toes):
    qpos, qvel = standing(toes, frames=5)
    data = mujoco.MjData(BODY.model)
    data.qpos[:] = qpos[0]
    mujoco.mj_forward(BODY.model, data)
    ahead = data.subtree_com[BODY.rig.root, 0] - data.xanchor[BODY.joints[ANKLES[0]], 0]
    weight = GRAVITY * BODY.model.body_subtreemass[BODY.rig.root]
    torque = dynamics_of(BODY, qpos, qvel).torque[2, ANKLES].sum()
    assert torque / weight == pytest.approx(ahead, abs=0.01)


def test_in_the_air_nothing_bears_and_no_reflex_acts():
    qpos, qvel = standing(frames=5)
    qpos[:, 2] += 0.5
    dynamics = dynamics_of(BODY, qpos, qvel)
    assert np.abs(dynamics.feedback).max() < 1e-6 and dynamics.bearing.max() < 1e-6


def test_the_reflexes_alone_brake_a_push():
    def farthest(gain):
        env, ahead = standing_env(), []
        env.inputs.feedback *= gain
        env.reset(EVERY)
        env.physics.qvel[:, 0] += 0.2
        for _ in range(30):
            env.step(torch.zeros(8, len(BODY.joints)))
            ahead.append(float(env.physics.qpos[:, 0].mean()))
        return max(ahead)

    assert 0 < farthest(1) < 0.8 * farthest(0)


def test_another_simulations_reset_does_not_change_what_an_action_is_added_to():
    env = standing_env()
    env.randomise(Randomisation(sensor_noise=1), 0)
    env.reset(EVERY)
    before = env.base_action
    env.reset(torch.arange(8) == 0)
    assert (env.base_action != before).any(dim=1).tolist() == [True] + [False] * 7


def test_the_joints_that_support_a_body_are_those_above_what_it_rests_on():
    def supporting(qpos, qvel):
        return set(np.compress(dynamics_of(BODY, qpos, qvel).supports[0], BODY.joint_names))

    qpos, qvel = standing(frames=5)
    legs = {name for name in BODY.joint_names if name.split("_")[1] in ("hip", "knee", "ankle")}
    assert supporting(qpos, qvel) == legs
    qpos[:, 3:7] = torch.tensor([0.0, 0, 1, 0])  # on its head
    qpos[:, 2] -= BODY.rig.lowest(qpos)
    assert {name.split("_")[0] for name in supporting(qpos, qvel) - legs} == {"waist", "neck"}


def test_a_motor_also_bears_the_torque_of_the_joint_that_follows_it():
    followers = "".join(
        f'<joint joint1="{leg}_calf" joint2="{leg}_thigh" polycoef="0 -2 0 0 0"/>'
        for leg in robots.LEGS
    )
    free = robots.mjcf()
    coupled = re.sub(r'<position joint="\w+calf"[^>]*>', "", free)
    coupled = coupled.replace("<actuator>", f"<equality>{followers}</equality><actuator>")
    torques = []
    for text in (free, coupled):
        Path("dog.xml").write_text(text)
        robot = EnvSource("Robot", {"body": "dog.xml"}).robot
        qpos = torch.tensor(robot.stance).repeat(5, 1)
        of_clip = dynamics_of(robot, qpos, torch.zeros(5, 18).double()).torque[2]
        of_pose = standing_torques(robot, qpos)[2]
        torques.append(np.stack([of_clip, of_pose]).reshape(2, 4, -1))
    own, shared = torques
    assert np.abs(own[..., 2]).min() > 1
    np.testing.assert_allclose(shared[..., 1], own[..., 1] - 2 * own[..., 2], atol=1e-6)


def test_the_jacobians_of_many_frames_are_mujocos():
    model = BODY.model
    random = np.random.default_rng(0)
    qpos = BODY.stance + random.normal(0, 0.4, (3, model.nq))
    qvel, qacc = random.normal(size=(2, 3, model.nv))
    points = random.normal(size=(3, 4, 3))
    links = random.integers(1, model.nbody, (3, 4))
    frames = Frames(BODY, qpos, qvel, qacc)
    jacobians = frames.along(np.eye(3), points, links)
    data = mujoco.MjData(model)
    moving, turning = np.empty((2, 3, model.nv))
    for frame, point in np.ndindex(links.shape):
        data.qpos = qpos[frame]
        mujoco.mj_forward(model, data)
        mujoco.mj_jac(model, data, moving, turning, points[frame, point], links[frame, point])
        assert jacobians[frame, point] == pytest.approx(moving)
        assert frames.turning(links[frame, point])[frame] == pytest.approx(turning)


def test_a_frames_dynamics_do_not_depend_on_the_others_of_its_batch(monkeypatch):
    qpos, qvel = standing(frames=12)
    qpos[:, BODY.angles[ANKLES[0]]] += torch.linspace(0, 0.5, 12)
    qpos[8:, 2] += 0.5  # in the air, with no point loaded
    together = dynamics_of(BODY, qpos, qvel)
    monkeypatch.setattr("magail.envs.features.dynamics.TOGETHER", 1)
    for name, table in vars(dynamics_of(BODY, qpos, qvel)).items():
        assert np.allclose(table, vars(together)[name], atol=1e-6), name
