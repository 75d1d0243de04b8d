from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots
import torch

from magail.algo.config import PPOConfig
from magail.algo.track import Track
from magail.envs import EnvSource
from magail.envs.body.file import read_body
from magail.envs.body.kinematics import rotation
from magail.envs.body.robot import Robot
from magail.envs.features.balance import Balance, footing_of, level_frame, preview
from magail.envs.features.chain import Chain
from magail.envs.features.reference import Reference
from magail.envs.features.symmetry import Symmetry

# A slide, a hinge off its link's origin, two joints in one link, and a link that is fixed.
ARM = (
    '<body pos="0.1 0.03 0.05" euler="0.3 0 0.5"><joint name="lift" type="slide" axis="0 0 1"/>'
    '<joint name="swing" axis="0 1 0" pos="0.02 0 0.03" ref="0.2"/><geom size="0.02" mass="0.5"/>'
    '<body pos="0.1 0 0.1"><geom size="0.02" mass="0.3"/></body></body>'
)


def robot_of(text):
    Path("dog.xml").write_text(text)
    return Robot(read_body("dog.xml"))


def with_arm():
    servos = '<position joint="lift" kp="400"/><position joint="swing" kp="20"/>'
    text = robots.mjcf().replace("</body></worldbody>", f"{ARM}</body></worldbody>")
    text = text.replace("</actuator>", f"{servos}</actuator>")
    return robot_of(text.replace('"/></keyframe>', ' 0 0.2"/></keyframe>'))


def random_states(robot, count):
    generator = torch.Generator().manual_seed(0)
    qpos = torch.tensor(robot.stance) + 0.2 * torch.randn(
        count, robot.model.nq, generator=generator
    )
    qpos[:, 3:7] /= qpos[:, 3:7].norm(dim=1, keepdim=True)
    return qpos, torch.randn(count, robot.model.nv, generator=generator).double()


def reference_of(qpos, qvel):
    return Reference(("clip",), (len(qpos),), (1.0,), qpos.float(), qvel.float())


def mirrored(rows, mirror):
    sources, signs = torch.tensor(mirror).T
    return rows[..., sources] * signs


@pytest.fixture(params=["dog", "g1"])
def symmetric(request):
    if request.param == "dog":
        return robot_of(robots.mjcf())
    return Robot(read_body(request.getfixturevalue("data") / "robots/g1/g1_primitives.xml"))


def test_a_chain_moves_the_centre_of_mass_as_mujoco_does():
    robot = with_arm()
    chain = Chain(robot)
    qpos, qvel = random_states(robot, 5)
    qpos[:, :3] = 0
    qvel[:, :3] = 0
    joints = qpos[:, robot.angles].float(), qvel[:, robot.speeds].float()
    segments = chain(rotation(qpos[:, 3:7]).float(), qvel[:, 3:6].float(), *joints)
    centre = chain.mean(segments.centres)
    velocity = chain.mean(segments.velocities(segments.centres))
    data = mujoco.MjData(robot.model)
    for row in range(len(qpos)):
        data.qpos[:] = qpos[row]
        data.qvel[:] = qvel[row]
        mujoco.mj_forward(robot.model, data)
        mujoco.mj_subtreeVel(robot.model, data)
        np.testing.assert_allclose(centre[:, row], data.subtree_com[1], atol=1e-5)
        np.testing.assert_allclose(velocity[:, row], data.subtree_linvel[1], atol=1e-5)


def test_the_legs_tell_a_robots_velocity_and_which_feet_bear_it():
    robot = robot_of(robots.mjcf())
    qpos = torch.tensor(robots.trot(fps=500, speed=0.4, period=0.5)[0])
    qvel = torch.gradient(qpos, spacing=1 / 500, dim=0)[0][:, [0, 1, 2, *range(4, 19)]]
    footing = footing_of(robot, reference_of(qpos, qvel))
    mid_stance = 62  # of the front right and the rear left foot
    assert footing.bearing[:, mid_stance].tolist() == pytest.approx([0, 0.5, 0.5, 0], abs=0.02)
    assert footing.heights[:, mid_stance].tolist() == pytest.approx([0.04, 0, 0, 0.04], abs=1e-3)
    assert footing.velocity[:, mid_stance].tolist() == pytest.approx([0.4, 0, 0], abs=0.05)


def test_the_servos_torques_tell_the_load_on_each_foot():
    robot = robot_of(robots.mjcf())
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.stance
    data.ctrl[:] = robot.default
    mujoco.mj_step(robot.model, data, 400)
    root = level_frame(rotation(torch.tensor(data.qpos[None, 3:7]).float())[:, 2])
    measured = data.qvel[3:6], data.qpos[7:], data.qvel[6:], data.actuator_force
    footing = Balance(robot)(root, *(torch.tensor(one[None]).float() for one in measured))
    assert footing.loads[:, 0].tolist() == pytest.approx([0.25] * 4, abs=0.07)
    # The legs' own weight, and the damping of the least squares, take some off.
    assert 0.8 < footing.loads.sum() < 1


def test_what_the_actor_is_told_does_not_depend_on_where_a_clip_lies_or_faces():
    robot = robot_of(robots.mjcf())
    qpos, qvel = random_states(robot, 60)
    w, x, y, z = qpos[:, 3:7].T
    turned = qpos.clone()
    turned[:, :2] = 3 - qpos[:, :2]
    turned[:, 3:7] = torch.stack([-z, -y, x, w], dim=1)
    turned_qvel = qvel.clone()
    turned_qvel[:, :2] *= -1
    told = []
    for reference in (reference_of(qpos, qvel), reference_of(turned, turned_qvel)):
        footing = footing_of(robot, reference)
        told.append(torch.cat([footing.columns(), preview(reference, footing, robot.dt)], dim=1))
    torch.testing.assert_close(*told, atol=1e-4, rtol=0)


def test_a_robot_on_its_face_has_a_finite_footing():
    robot = robot_of(robots.mjcf())
    root = level_frame(torch.tensor([[-1.0, 0, 0]]))
    footing = Balance(robot)(root, torch.ones(1, 3), *torch.ones(3, 1, 12))
    assert footing.columns().isfinite().all()


def observed(robot, reference, qpos, qvel, last):
    source = EnvSource("Robot", {"body": robot, "reference": reference})
    task = source.batched(len(qpos), physics="exact", threads=1)
    task.frame = torch.arange(len(qpos))
    task.last = last
    task.physics.set_state(torch.ones(len(qpos), dtype=torch.bool), qpos, qvel)
    task._comparison = None
    return source.spec, task.observe()[0]


def test_a_mirrored_robot_on_the_mirrored_clip_has_the_mirrored_observation(symmetric):
    robot = symmetric
    qpos, qvel = random_states(robot, 100)
    swaying = torch.tensor(robot.stance).lerp(
        qpos[:50].cumsum(0) / torch.arange(1, 51)[:, None], 0.3
    )
    clip = swaying, 0.1 * qvel[:50]
    state = qpos[50:], qvel[50:]
    last = qvel[:50, 6:].float()
    spec, obs = observed(robot, reference_of(*clip), *state, last)
    image = reference_of(*robot.rig.mirror(*clip))
    last = mirrored(last, spec.action_mirror)
    _, seen = observed(robot, image, *robot.rig.mirror(*state), last)
    groups = spec.groups
    for columns, mirror in [
        (groups.actor, spec.sensor_mirror),
        (groups.critic, spec.privileged_mirror),
    ]:
        wanted = mirrored(obs[:, columns], mirror)
        # The G1's masses are not quite symmetric.
        assert ((seen[:, columns] - wanted).std(dim=0) <= 0.1 * wanted.std(dim=0) + 1e-4).all()
        torch.testing.assert_close(seen[:, columns], wanted, atol=0.02, rtol=0.02)


def test_a_trained_actor_mirrors_its_action_and_the_critic_keeps_its_value():
    robot = robot_of(robots.mjcf())
    source = EnvSource(
        "Robot", {"body": robot, "reference": reference_of(*random_states(robot, 9))}
    )
    spec = source.spec
    algo = Track(spec, PPOConfig(hidden=(16, 7), num_envs=8, rollout_steps=4, lr_actor=0.01))
    algo.attach(source.batched(8, threads=1))
    algo.iterate()
    obs = algo.collector.obs
    image = obs.clone()
    image[:, spec.groups.actor] = mirrored(obs[:, spec.groups.actor], spec.sensor_mirror)
    image[:, spec.groups.critic] = mirrored(obs[:, spec.groups.critic], spec.privileged_mirror)

    def value(rows):
        return algo.critic(algo.critic.network_input(algo.actor.network_input(rows), rows))

    action = algo.actor(obs)
    assert (action - mirrored(action, spec.action_mirror)).abs().max() > 1e-3
    torch.testing.assert_close(algo.actor(image), mirrored(action, spec.action_mirror))
    torch.testing.assert_close(value(image), value(obs))


@pytest.mark.parametrize(
    "before, after",
    [
        ('pos="0.01 0 0" mass="6"', 'pos="0.01 0.03 0" mass="6"'),
        ('joint="FL_calf" kp="40"', 'joint="FL_calf" kp="60"'),
        ('name="FL_hip" pos="0.2 0.1 0"', 'name="FL_hip" pos="0.25 0.1 0"'),
        ("0 0 0 0 0.8 -1.6", "0 0 0 0.1 0.8 -1.6"),
    ],
)
def test_a_lopsided_robot_gets_networks_that_can_tell_left_from_right(before, after):
    assert Symmetry.of(robot_of(robots.mjcf())).feet == [1, 0, 3, 2]
    robot = robot_of(robots.mjcf().replace(before, after))
    source = EnvSource(
        "Robot", {"body": robot, "reference": reference_of(*random_states(robot, 9))}
    )
    assert Track(source.spec).actor.sides is None
