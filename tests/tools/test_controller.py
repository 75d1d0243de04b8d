"""An exported robot policy, called as a robot's controller calls it."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
import robots
import torch
import yaml
from controllers import BeyondMimic, Plant, RoboJuDo, Unitree, session
from scipy.spatial.transform import Rotation
from support import ROOT, TINY

import magail
from magail.deployment import robot as robot_export
from magail.deployment import unitree
from magail.deployment.controllers import Controller
from magail.envs import EnvSource
from magail.envs.body.robot import Robot

pytestmark = pytest.mark.xdist_group("controller")
DOG = {"trial_episodes": 0, "minibatch_size": 32} | TINY
LIMITED_SERVO = '<position joint="{}" kp="40" kv="1.5" forcerange="-30 30" inheritrange="1"/>'
LOW, HIGH = np.tile([limits for _, *limits in robots.JOINTS.values()], (4, 1)).T


@pytest.fixture(scope="module")
def dog(tmp_path_factory):
    """A folder with a dog that trots, and that asks too much of one hip.

    Its anchor is three joints from its root, as a humanoid's torso is.
    """
    folder = tmp_path_factory.mktemp("dog")
    (folder / "dog.xml").write_text(robots.mjcf(actuator=LIMITED_SERVO))
    robots.write_mimickit(folder / "trot.pkl", robots.trot(seconds=0.4)[0])
    with magail.Trainer("Robot", folder / "trot.pkl", body=folder / "dog.xml", **DOG) as trainer:
        trainer.iterate()
        trainer.algo.policy.linear.weight *= 20
        trainer.algo.policy.linear.bias[0] = 2.5
        magail.export(trainer.save(folder / "run"), folder / "dog.onnx", anchor="RL_calf")
    return folder


@pytest.mark.slow
def test_the_file_alone_drives_plain_mujoco_as_the_policy_drives_the_env(dog):
    plant = Plant(dog / "dog.xml")
    model = magail.policy.Model(dog / "run")
    controller = BeyondMimic(dog / "dog.onnx", plant)
    controller.to_robot = Rotation.identity()
    assert controller.metadata["joint_names"] == robots.NAMES
    assert controller.metadata["joint_stiffness"] == ["40.000"] * 12
    assert controller.anchor_name == "RL_calf"
    targets = []
    with model.source().plain() as env:
        obs = env.reset(seed=0)[0]
        plant.data.qpos = env.unwrapped.data.qpos
        for _ in range(35):
            targets.append(controller.targets())
            plant.step(targets[-1])
            obs = env.step(model.policy(obs))[0]
            np.testing.assert_allclose(targets[-1], env.unwrapped.data.ctrl, atol=1e-3)
    assert np.max(targets, axis=0)[0] == pytest.approx(HIGH[0], abs=1e-6)
    assert (np.abs(np.clip(targets, LOW, HIGH) - targets) < 1e-6).all()


def test_both_timings_give_the_same_actions_in_a_stand_and_past_the_end(dog):
    controller = BeyondMimic(dog / "dog.onnx", Plant(dog / "dog.xml"))
    frames = len(magail.policy.Model(dog / "run").source().reference.qpos)
    commands = set()
    for frame in range(frames + 3):
        obs = controller.observe()
        commands.add(tuple(obs[:24]))
        same_frame = controller.call(obs, frame)["actions"]
        controller.targets()
        assert np.array_equal(same_frame, controller.outputs["actions"])
    assert len(commands) == frames
    np.testing.assert_allclose(controller.outputs["joint_pos"], controller.default, atol=1e-3)
    np.testing.assert_allclose(controller.outputs["joint_vel"], 0, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--controller", "unitre"], "Did you mean unitree"),
        (["--anchor", "torso"], "Name one of trunk"),
        (["--controller", "robojudo", "--anchor", "RL_calf"], "always measures the torso"),
        (["--controller", "unitree", "--out", "dog.onnx"], "Name a folder"),
        (["--controller", "unitree"], "its motors' numbers are not known"),
    ],
)
def test_an_export_that_its_controller_could_not_run_is_refused(cli, dog, flags, words):
    assert words in cli.refuses("export", "--model", dog / "run", *flags)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flags", [["--controller", "unitree"], ["--out", "robot.xml"]])
def test_what_is_for_robots_is_refused_for_another_model(cli, flags):
    assert "Humanoid-v5" in cli.refuses("export", "--model", ROOT / "weights/model.pth", *flags)


def test_unitrees_config_of_a_go2_numbers_the_motors_from_the_front_right():
    Path("go2.xml").write_text(
        re.sub(r'(joint name|joint)="(\w+)"', r'\1="\2_joint"', robots.mjcf())
    )
    limits = [[-0.5, 1.0], [-0.2, 0.2], [-1.0, 1.0]]
    files = unitree.companions(EnvSource("Robot", {"body": "go2.xml", "commands": limits}))
    config = yaml.safe_load(files["params/deploy.yaml"])
    # As in the deploy.yaml that Unitree publishes for its Go2.
    assert config["joint_ids_map"] == [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    assert config["commands"]["base_velocity"]["ranges"]["lin_vel_x"] == [-0.5, 1.0]
    assert " ".join(config["observations"]) == (
        "base_ang_vel projected_gravity joint_pos_rel joint_vel_rel last_action velocity_commands"
    )


@pytest.mark.slow
def test_the_exports_check_catches_a_file_that_goes_by_time_step_alone(dog, monkeypatch):
    monkeypatch.setattr(
        robot_export.TrackingGraph, "_observed_frame", lambda self, obs, asked, before: asked
    )
    with pytest.raises(magail.TrainingError, match="so it was not written"):
        magail.export(dog / "run", "dog.onnx")


@pytest.mark.slow
def test_a_joysticks_file_cuts_its_targets_too(dog):
    with magail.Trainer("Robot", algo="ppo", body=dog / "dog.xml", **DOG) as trainer:
        trainer.algo.policy.linear.bias.data[:2] = torch.tensor([9.0, -9.0])
        printed = magail.export(trainer.save("run"), "dog.onnx")
        robot = trainer.source.robot
    graph = session("dog.onnx")
    (actions,) = graph.run(None, {"obs": np.zeros((1, 45), np.float32)})
    targets = robot.default + robot.scale * actions[0]
    assert targets[:2] == pytest.approx([HIGH[0], LOW[1]])
    assert "the IMU of trunk" in printed["made for"]
    metadata = graph.get_modelmeta().custom_metadata_map
    assert metadata["command_names"] == "twist"
    assert metadata["observation_names"].endswith("joint_pos,joint_vel,actions,command")


def test_a_body_of_an_earlier_revision_still_shows_its_actor_the_uncut_action(dog):
    robot = EnvSource("Robot", {"body": dog / "dog.xml"}).robot
    stored = Robot(dataclasses.replace(robot.file, revision=3))
    seen = []
    for body in (robot, stored):
        source = EnvSource("Robot", {"body": body})
        assert ("ctrlrange" in Controller().notes(source)) == (body is stored)
        env = source.batched(1, threads=1)
        env.reset(torch.ones(1, dtype=torch.bool))
        env.step(torch.full((1, 12), 9.0))
        seen.append(float(env.last[0, 0]))
    assert seen == pytest.approx([HIGH[0] / robot.scale[0], 9])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ('joint name="FL_hip"', "The joint 'FL,hip'"),
        ('body name="FL_calf"', "The link 'FL,calf'"),
    ],
)
def test_a_comma_in_a_name_is_refused(name, words):
    text = robots.mjcf().replace(name, name.replace("_", ","))
    if name.startswith("joint"):
        text = text.replace('joint="FL_hip"', 'joint="FL,hip"')
    Path("dog.xml").write_text(text)
    with pytest.raises(magail.InputError, match=words):
        robot_export.robot_metadata(EnvSource("Robot", {"body": "dog.xml"}), "run", anchor=1)


def exported_kick(data, out, **options):
    g1 = data / "robots/g1"
    files = {"body": g1 / "g1_primitives.xml", "expert": g1 / "clips/g1_spinkick.pkl"}
    return magail.export(ROOT / "weights/g1_spinkick.pth", out, **files, **options)


def assert_kicks(controller):
    """The pelvis leaps eight times and never nears the floor. 3 s after the end, it stands."""
    plant = controller.plant
    heights = []
    for _ in range(862):
        plant.step(controller.targets())
        heights.append(plant.data.qpos[2])
    leaps = np.count_nonzero(np.diff(np.int8(np.array(heights) > 0.85)) == 1)
    assert leaps == 8 and min(heights) > 0.55
    assert heights[-1] > 0.7 and np.abs(plant.data.qvel[:3]).max() < 0.1


@pytest.mark.slow
def test_the_shipped_kick_holds_in_beyondmimics_and_robojudos_order_of_calls(data):
    printed = exported_kick(data, "kick.onnx")
    assert printed["anchor"] == "torso_link" and "may wait" in printed["start"]
    plant = Plant(data / "robots/g1/g1_primitives.xml")
    first = BeyondMimic("kick.onnx", plant).outputs
    plant.start_in(first, Rotation.from_euler("z", 1.0))
    assert_kicks(BeyondMimic("kick.onnx", plant))

    robojudo = RoboJuDo("kick.onnx", plant)
    plant.start_in(first, robojudo.to_origin)
    for _ in range(150):  # until its user starts the motion
        plant.step(robojudo.targets())
    robojudo.play_speed = 1.0
    assert_kicks(robojudo)


@pytest.mark.slow
def test_the_shipped_kick_holds_in_unitrees_order_of_calls(data):
    printed = exported_kick(data, "kick", controller="unitree")
    assert printed["inputs"] == "obs"
    plant = Plant(data / "robots/g1/g1_primitives.xml")
    with np.load("kick/params/motion.npz") as motion:
        plant.start_in({name: motion[name][0] for name in motion}, Rotation.from_euler("z", -2.0))
    controller = Unitree(Path("kick"), plant)
    assert controller.config["stiffness"] == pytest.approx(plant.model.actuator_gainprm[:, 0])
    assert controller.config["damping"] == pytest.approx(-plant.model.actuator_biasprm[:, 2], 1e-3)
    assert_kicks(controller)
