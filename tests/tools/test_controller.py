"""An exported robot policy, called as a robot's controller calls it."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots
import torch
from scipy.spatial.transform import Rotation
from support import ROOT, TINY

import magail
from magail.deployment import robot as robot_export
from magail.envs import EnvSource
from magail.envs.body.robot import Robot

runtime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.xdist_group("controller")
DOG = {"trial_episodes": 0, "minibatch_size": 32} | TINY
LIMITED_SERVO = '<position joint="{}" kp="40" kv="1.5" forcerange="-30 30" inheritrange="1"/>'
LOW, HIGH = np.tile([limits for _, *limits in robots.JOINTS.values()], (4, 1)).T
STILL_FRAMES = 12


class Controller:
    """Plays a file in plain MuJoCo, and knows only that file and the robot's.

    With `ahead`, it calls as BeyondMimic's controller does: once with zeros, and then once a step
    with an observation from the outputs of the call before.
    """

    def __init__(self, policy, body, ahead):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = runtime.InferenceSession(policy, options)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.joint_names = metadata["joint_names"].split(",")
        self.stiffness = metadata["joint_stiffness"].split(",")
        self.terms = metadata["observation_names"].split(",")
        self.default = np.array(metadata["default_joint_pos"].split(","), float)
        self.scale = np.array(metadata["action_scale"].split(","), float)
        self.model = mujoco.MjModel.from_xml_path(str(body))
        self.data = mujoco.MjData(self.model)
        self.ahead = ahead
        self.frame = 0
        self.outputs = self.reference(0)

    def call(self, obs, time_step):
        inputs = {"obs": np.float32([obs]), "time_step": np.float32([[time_step]])}
        names = [output.name for output in self.session.get_outputs()]
        values = self.session.run(names, inputs)
        return {name: value[0] for name, value in zip(names, values, strict=True)}

    def reference(self, frame):
        return self.call(np.zeros(self.session.get_inputs()[0].shape[1]), frame)

    def start_in_first_frame(self):
        first = self.outputs
        root = Rotation.from_quat(first["body_quat_w"][0], scalar_first=True)
        angular = root.inv().apply(first["body_ang_vel_w"][0])
        self.data.qpos = np.r_[first["body_pos_w"][0], first["body_quat_w"][0], first["joint_pos"]]
        self.data.qvel = np.r_[first["body_lin_vel_w"][0], angular, first["joint_vel"]]

    def step(self):
        """Returns the joints' targets."""
        data = self.data
        reference = self.outputs if self.ahead else self.reference(self.frame)
        own = Rotation.from_quat(data.qpos[3:7], scalar_first=True)
        wanted = Rotation.from_quat(reference["body_quat_w"][0], scalar_first=True)
        terms = {
            "command": np.r_[reference["joint_pos"], reference["joint_vel"]],
            "motion_anchor_ori_b": (own.inv() * wanted).as_matrix()[:, :2].ravel(),
            "base_ang_vel": data.qvel[3:6],
            "joint_pos": data.qpos[7:] - self.default,
            "joint_vel": data.qvel[6:],
            "actions": self.outputs["actions"],
        }
        obs = np.concatenate([terms[name] for name in self.terms])
        self.outputs = self.call(obs, self.frame + self.ahead)
        self.frame += 1
        data.ctrl = self.default + self.scale * self.outputs["actions"]
        mujoco.mj_step(self.model, data, round(0.02 / self.model.opt.timestep))
        return data.ctrl.copy()


@pytest.fixture(scope="module")
def dog(tmp_path_factory):
    """A folder with a dog that stands and then trots, and that asks too much of one hip."""
    folder = tmp_path_factory.mktemp("dog")
    (folder / "dog.xml").write_text(robots.mjcf(actuator=LIMITED_SERVO))
    trot = robots.trot(seconds=0.4)[0]
    robots.write_mimickit(folder / "trot.pkl", np.vstack([trot[[0] * STILL_FRAMES], trot]))
    with magail.Trainer("Robot", folder / "trot.pkl", body=folder / "dog.xml", **DOG) as trainer:
        trainer.iterate()
        trainer.algo.policy.linear.weight *= 20
        trainer.algo.policy.linear.bias[0] = 2.5
        magail.export(trainer.save(folder / "run"), folder / "dog.onnx")
    return folder


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.slow
def test_the_file_alone_drives_plain_mujoco_as_the_policy_drives_the_env(dog, ahead):
    controller = Controller(dog / "dog.onnx", dog / "dog.xml", ahead)
    assert controller.joint_names == robots.NAMES and controller.stiffness == ["40.000"] * 12
    model = magail.policy.Model(dog / "run")
    targets = []
    with model.source().plain() as env:
        obs = env.reset(seed=0)[0]
        controller.data.qpos = env.unwrapped.data.qpos
        controller.data.qvel = env.unwrapped.data.qvel
        for _ in range(STILL_FRAMES + 10):
            targets.append(controller.step())
            obs = env.step(model.policy(obs))[0]
            np.testing.assert_allclose(targets[-1], env.unwrapped.data.ctrl, atol=1e-3)
    assert np.max(targets, axis=0)[0] == pytest.approx(HIGH[0], abs=1e-6)
    assert (np.abs(np.clip(targets, LOW, HIGH) - targets) < 1e-6).all()


def test_both_timings_give_the_same_actions_in_a_stand_and_past_the_end(dog):
    same = Controller(dog / "dog.onnx", dog / "dog.xml", ahead=False)
    ahead = Controller(dog / "dog.onnx", dog / "dog.xml", ahead=True)
    first = same.reference(2)
    second = same.reference(3)
    assert np.array_equal(first["joint_pos"], second["joint_pos"])
    np.testing.assert_allclose(second["joint_vel"], 0, atol=1e-5)
    same.start_in_first_frame()
    ahead.start_in_first_frame()
    for _ in range(STILL_FRAMES + 30):
        assert np.array_equal(same.step(), ahead.step())
    assert ahead.outputs["body_pos_w"][0, 0] == pytest.approx(0.4 * 0.4)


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
    session = runtime.InferenceSession("dog.onnx")
    (actions,) = session.run(None, {"obs": np.zeros((1, 45), np.float32)})
    targets = robot.default + robot.scale * actions[0]
    assert targets[:2] == pytest.approx([HIGH[0], LOW[1]])
    assert "the IMU of trunk" in printed["made for"]
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata["command_names"] == "twist"
    assert metadata["observation_names"].endswith("joint_pos,joint_vel,actions,command")


def test_a_body_of_an_earlier_revision_still_shows_its_actor_the_uncut_action(dog):
    robot = EnvSource("Robot", {"body": dog / "dog.xml"}).robot
    stored = Robot(dataclasses.replace(robot.file, revision=3))
    seen = []
    for body in (robot, stored):
        source = EnvSource("Robot", {"body": body})
        assert ("ctrlrange" in robot_export.controller_notes(source)) == (body is stored)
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
        robot_export.robot_metadata(EnvSource("Robot", {"body": "dog.xml"}), "run")


@pytest.mark.slow
def test_the_shipped_spin_kick_holds_in_beyondmimics_order_of_calls(data):
    g1 = data / "robots/g1"
    body = g1 / "g1_primitives.xml"
    clip = g1 / "clips/g1_spinkick.pkl"
    printed = magail.export(ROOT / "weights/g1_spinkick.pth", "kick.onnx", body=body, expert=clip)
    assert "pelvis as the anchor" in printed["made for"] and "RoboJuDo" in printed["not for"]
    controller = Controller("kick.onnx", body, ahead=True)
    controller.start_in_first_frame()
    for _ in range(500):
        controller.step()
        assert abs(controller.data.qpos[2] - controller.outputs["body_pos_w"][0, 2]) < 0.25
