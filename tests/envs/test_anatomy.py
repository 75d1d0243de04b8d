"""A robot's parts, its standing pose and its gains follow from its structure."""

import dataclasses
from pathlib import Path

import made_up
import mujoco
import numpy as np
import pytest
import robots
import torch
from made_up import BIPEDS, QUADRUPEDS, SHIN, SIDES, THIGH, Link, X, Y, Z, biped, quadruped, robot
from support import TINY

import magail
from magail import InputError
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.diagnosis.check_robot import check_stands, demands
from magail.envs import EnvSource
from magail.envs.body.cheap import cheap_model
from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot
from magail.envs.tasks.randomise import Randomisation
from magail.policy import Model
from magail.training.settings import Request, resolve

OTHERS = {
    "t1.urdf": ("Left_Knee_Pitch", "Trunk", 2),
    "t1_legs_only.urdf": ("Left_Knee_Pitch", "Trunk", 0),
    "op3.xml": ("l_knee", "body_link", 2),
    "berkeley_lite.xml": ("leg_left_knee_pitch_joint", "base", 2),
    "go1.xml": ("FL_calf_joint", "trunk", 0),
    "anymal_c.xml": ("LF_KFE", "base", 0),
}


def assert_stands(body):
    """For 3 s in plain MuJoCo, and in the model that trains, with its servos' targets held."""
    check_stands(body)
    for model in (body.model, cheap_model(body.model, body.dt)):
        data = mujoco.MjData(model)
        data.qpos[:] = body.stance
        data.ctrl[:] = body.default
        mujoco.mj_step(model, data, round(3 / model.opt.timestep))
        assert data.qpos[2] > 0.85 * body.stance[2]
        assert data.xmat[body.rig.root, 8] > 0.98


@pytest.mark.parametrize("kind", BIPEDS)
def test_a_biped_is_found_whatever_its_file_calls_things_and_it_stands(kind):
    built, drawn = BIPEDS[kind]
    links = biped(**built)
    body = robot(links, **drawn)
    called = made_up.names_of(links, drawn.get("names", "own"))
    anatomy = body.anatomy
    knees = [body.model.joint(leg.knee.joint).name for leg in anatomy.legs]
    elbows = [body.model.joint(arm.knee.joint).name for arm in anatomy.arms]
    assert knees == [called[f"{side}_shin"] for side in SIDES]
    assert elbows == [called[name] for name in called if name.endswith("forearm")]
    assert anatomy.leg_length == pytest.approx((THIGH + SHIN) * drawn.get("size", 1), rel=0.01)
    assert body.model.body(anatomy.pelvis).name == called["pelvis"]
    assert body.model.body(body.torso).name == called["torso" if elbows else "pelvis"]
    assert body.stance[3] == pytest.approx(1)
    assert f"knee {knees[0]}" in next(note for note in body.notes if "left leg" in note)
    if kind != "point feet":
        assert_stands(body)


@pytest.mark.parametrize("kind", QUADRUPEDS)
def test_a_quadrupeds_legs_are_told_by_where_they_are_and_it_stands(kind):
    built, drawn = QUADRUPEDS[kind]
    links = quadruped(**built)
    body = robot(links, **drawn)
    called = made_up.names_of(links, drawn.get("names", "own"))
    wanted = [called[f"{side}_{end}_shin"] for end in ("front", "hind") for side in SIDES]
    assert [body.model.joint(leg.knee.joint).name for leg in body.anatomy.legs] == wanted
    assert body.anatomy.bends_forwards(body.anatomy.legs[3]) == ("hind_knees" in built)
    assert_stands(body)


@pytest.mark.parametrize("name", OTHERS)
def test_so_it_is_with_other_makers_robots(data, name):
    body = Robot(read_body(data / "robots/others" / name))
    knee = body.model.joint(body.anatomy.legs[0].knee.joint).name
    assert (knee, body.model.body(body.torso).name, len(body.anatomy.arms)) == OTHERS[name]
    assert_stands(body)


def test_spread_arms_hang_unless_the_config_poses_them():
    def height_of_hand(config):
        body = robot(biped(spread=True), config)
        pose = body.rig.pose(torch.from_numpy(body.stance))
        return float(pose.position[body.model.body("left_hand").id][2] - body.stance[2])

    assert height_of_hand("") < 0.05
    assert height_of_hand("pose: {'*forearm': 0.1}") == pytest.approx(0.4)


def test_fingers_have_no_action_and_no_score_and_stay_as_they_are():
    body = robot(biped(fingers=True), "pose: {'*thumb0': 0.4}\nstiffness: {'*thumb*': 3}")
    plain = robot(biped())
    assert body.joint_names == plain.joint_names
    assert len(body.links) == len(plain.links)
    with EnvSource("Robot", {"body": body}).plain() as env:
        env.reset(seed=0)
        for action in np.random.default_rng(0).normal(size=(10, len(body.joints))):
            env.step(action)
        angles = [env.unwrapped.data.joint(f"left_{n}").qpos[0] for n in ("thumb0", "index1")]
    assert angles == pytest.approx([0.4, 0], abs=0.1)  # the body's jolts bend them a little


def test_a_heavier_robot_gets_stiffer_legs_from_the_same_motors():
    heavy = [dataclasses.replace(link, mass=2 * link.mass) for link in biped()]
    ratios = robot(heavy).stiffness / robot(biped()).stiffness
    assert ratios[robot(heavy).joint_names.index("left_shin")] == pytest.approx(2, rel=0.1)


def test_a_config_that_gives_the_armature_gets_beyondmimics_gains():
    assert robot(biped(), "armature: 0.01").stiffness == pytest.approx(0.01 * (20 * np.pi) ** 2)


def test_only_an_armature_that_was_guessed_is_varied_and_widely():
    body = robot(biped(), "armature: {'*shin': 0.02}")
    env = EnvSource("Robot", {"body": body}).batched(64, threads=1)
    env.randomise(Randomisation(random_guesses=2), 0)
    ratios = env.physics.model_field("dof_armature").numpy()[:, 6:] / body.model.dof_armature[6:]
    given = np.char.endswith(body.joint_names, "shin")
    assert (ratios[:, given] == 1).all()
    assert 1 / 3 < ratios[:, ~given].min() < 0.4 and 2.5 < ratios[:, ~given].max() < 3


@pytest.mark.slow
def test_an_older_models_robot_keeps_its_gains_its_pose_and_its_links():
    Path("it.xml").write_text(made_up.mjcf(biped(fingers=True)))
    path = magail.Trainer("Robot", algo="ppo", body="it.xml", **TINY).save("run")
    assert Model(path).source(body="it.xml").robot.default.any()
    saved = torch.load(path)
    del saved["body_revision"], saved["signature"]
    torch.save(saved | {"body": None}, "released.pth")  # as one that shipped without its robot
    body = Model("released.pth").source(body="it.xml").robot
    started = resolve(Request(env="Robot", algo="ppo", body="it.xml", init="released.pth"))
    assert torch.equal(torch.as_tensor(started.source.robot.default), torch.as_tensor(body.default))
    assert not body.default.any()
    assert body.stiffness[body.joint_names.index("left_shin")] == pytest.approx(47.37, abs=0.01)
    assert body.model.body("left_thumb1").id in body.links and "left_thumb1" in body.joint_names


def with_changed(links, ending, **changes):
    return [
        dataclasses.replace(one, **changes) if one.name.endswith(ending) else one for one in links
    ]


SNAKE = made_up.chained(
    "",
    *(
        Link(f"ring{i}", "", 0.2 * i * X + 0.1 * Z, Z, end=0.2 * (i + 1) * X + 0.1 * Z)
        for i in range(4)
    ),
)
PACK = (0.9 * Z - 0.5 * X, (0.1, 0.1, 0.1))


@pytest.mark.parametrize(
    ("links", "config", "words"),
    [
        (SNAKE, "", "no legs that can be found: it rests on its link ring0.* keyframe named stand"),
        (
            with_changed(biped(), "shin", torque=2),
            "",
            "joint left_shin .* needs .* and has 2.* `torque`",
        ),
        (
            with_changed(biped(), "torso", box=PACK),
            "pose: {'*shin': 0}",
            "outside its feet, left_foot",
        ),
        (
            biped(),
            "pose: {left_shin: 1.2, left_hip_pitch: -0.6, left_ankle: -0.6}",
            "foot left_foot is off the floor",
        ),
    ],
    ids=range(4),
)
def test_a_robot_that_cannot_stand_is_refused_by_its_link(links, config, words):
    with pytest.raises(InputError, match=words):
        check_stands(robot(links, config))


def test_a_knee_without_a_motor_is_refused_before_training(cli):
    motor = '<motor joint="{}" ctrlrange="-20 20"/>'
    Path("dog.xml").write_text(robots.mjcf(actuator=motor).replace(motor.format("RL_calf"), ""))
    message = cli.refuses("train", "--env", "Robot", "--body", "dog.xml", "--algo", "ppo")
    assert "nothing drives the joint RL_calf" in message and "<motor>" in message


def test_a_joint_that_lacks_torque_or_speed_is_named_with_a_speed_that_fits():
    """A ball of 1 kg swings on a rod of 0.5 m, about a vertical axis."""
    top = 0.6 * Z
    boom = Link("boom", "trunk", top, Z, mass=1, box=(top + 0.5 * Y, (0.01,) * 3), torque=2)
    times = np.arange(101) / 50

    def notes(config, speed=1.0):
        body = robot([*quadruped(), boom], f"armature: 0.001\n{config}")
        qpos = np.tile(body.stance, (len(times), 1))
        qpos[:, body.model.joint("boom").qposadr[0]] = 0.8 * np.sin(4 * times)
        clip = Clip("swing", qpos, None, 50).fitted(body.rig).played_at(speed)
        return " ".join(demands(body, MotionLibrary([clip], body.rig, body.dt), speed))

    # It needs 0.25 kg m^2 times 12.8 rad/s^2, which is 3.2 N m, and turns at 3.2 rad/s.
    assert "more torque than the limit of boom (15" in notes("")
    assert notes("").endswith("It would fit at --playback-speed 0.7.")
    assert notes("", 0.7) == ""
    too_fast = notes("torque: {boom: 9}\nspeed: {boom: 2}")
    assert "more speed than the limit of boom (160%)" in too_fast and "speed 0.6." in too_fast
