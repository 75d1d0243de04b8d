"""A robot written as an MJCF, and exported policies played on a body from their files alone."""

import contextlib
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
import robots
import torch
from scipy.spatial.transform import Rotation
from support import TINY

import magail
from magail.envs import EnvSource
from magail.tools.sim2sim import Sim2Sim
from magail.viewer.steering import UP

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

STANDING = np.tile([0, 0.8, -1.6], 4)
# In mjlab's order of terms. Its policies also see the anchor's position and the root's velocity.
TRACKING = "command,motion_anchor_pos_b,motion_anchor_ori_b,base_lin_vel,base_ang_vel"
JOYSTICK = "base_lin_vel,base_ang_vel,projected_gravity,joint_pos,joint_vel,actions,command"
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"


def write_policy(path, weights, tables=None, **metadata):
    """A linear policy in a file as mjlab exports one, with the dog's joints in reverse order."""
    helper = onnx.helper

    def tensor(name, shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *shape])

    constants = {"weights": weights}
    nodes = [helper.make_node("MatMul", ["obs", "weights"], ["actions"])]
    inputs = [tensor("obs", weights.shape[:1])]
    outputs = [tensor("actions", [12])]
    if tables:
        constants |= {"first": 0, "last": len(tables["joint_pos"]) - 1}
        inputs.append(tensor("time_step", [1]))
        nodes += [
            helper.make_node("Clip", ["time_step", "first", "last"], ["clipped"]),
            helper.make_node("Cast", ["clipped"], ["whole"], to=onnx.TensorProto.INT64),
            helper.make_node("Squeeze", ["whole"], ["row"], axes=[1]),
        ]
        for name, table in tables.items():
            constants[f"all_{name}"] = table
            nodes.append(helper.make_node("Gather", [f"all_{name}", "row"], [name]))
            outputs.append(tensor(name, table.shape[1:]))
    stored = [onnx.numpy_helper.from_array(np.array(v, "f"), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "policy", inputs, outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    usual = {
        "joint_names": ",".join(robots.NAMES[::-1]),
        "joint_stiffness": ",".join(["80"] * 12),
        "joint_damping": ",".join(["2"] * 12),
        "default_joint_pos": ",".join(map(str, STANDING[::-1])),
        "action_scale": "0.5",
        "observation_names": JOYSTICK,
    }
    helper.set_model_props(model, usual | metadata)
    onnx.save(model, path)


def write_tracker(path, frames=40, height=0.3, **metadata):
    """The dog swings its first hip once, facing along y. The action is the reference's own."""
    angles = np.tile(STANDING, (frames, 1))
    angles[:, 0] = 0.2 * np.sin(np.linspace(0, np.pi, frames)) ** 2
    angles[-1] = angles[0]
    quat = Rotation.from_euler("z", np.pi / 2).as_quat(scalar_first=True)
    tables = {
        "joint_pos": angles[:, ::-1],
        "joint_vel": 0 * angles,
        "body_pos_w": np.tile([1, 2, height], (frames, 1, 1)),
        "body_quat_w": np.tile(quat, (frames, 1, 1)),
        "body_lin_vel_w": np.zeros((frames, 1, 3)),
        "body_ang_vel_w": np.zeros((frames, 1, 3)),
    }
    weights = np.zeros((75, 12))
    weights[11, 11] = 2
    usual = {
        "observation_names": f"{TRACKING},joint_pos,joint_vel,actions",
        "anchor_body_name": "trunk",
        "body_names": "trunk",
    }
    write_policy(path, weights, tables, **usual | metadata)


@pytest.fixture(autouse=True)
def files():
    Path("dog.xml").write_text(robots.mjcf())
    Path("dog.urdf").write_text(robots.urdf())
    write_tracker("swing.onnx")


@pytest.mark.parametrize("body", ["dog.xml", "dog.urdf"])
def test_a_file_of_mjlabs_kind_is_played_with_its_own_gains_and_order_of_joints(body):
    played = Sim2Sim(Path("swing.onnx"), {"body": body})
    np.testing.assert_allclose(played.robot.model.actuator_gainprm[:, 0], 80)
    trajectory = played.simulation.play(seed=0)
    assert trajectory.steps == 39 + 150 and not trajectory.terminated
    assert trajectory.qpos[0, :2].tolist() == pytest.approx([1, 2])
    offsets = trajectory.signals["target"] - torch.from_numpy(STANDING)
    assert offsets.abs().amax(dim=0).tolist() == pytest.approx([0.2] + [0] * 11, abs=1e-3)


def test_the_observation_is_in_the_robots_own_frame():
    simulation = Sim2Sim(Path("swing.onnx"), {"body": "dog.xml"}).simulation
    states = simulation.states(seed=0)
    next(states)
    simulation.data.qpos[:3] = [1, 1.5, 0.3]
    simulation.data.qvel[:3] = [0.25, 0, 0]
    mujoco.mj_kinematics(simulation.robot.model, simulation.data)
    seen = []
    simulation.policy._run = lambda _, obs, step: seen.append((obs, step)) or [np.zeros(12)]
    next(states)
    obs, time_step = seen[0]
    np.testing.assert_allclose(obs[24:36], [0.5, 0, 0, 1, 0, 0, 1, 0, 0, 0, -0.25, 0], atol=1e-6)
    assert time_step == 1


def test_scores_tell_a_fall_from_a_success(cli):
    play = ["eval", "--model", "swing.onnx", "--body", "dog.xml", "--episodes", 2, "--json"]
    calm = cli(*play, "--stand", "--delay", 0.01)
    assert calm["success_rate"] == 1 and calm["link_error"] < 0.02 and "return_mean" not in calm
    pushed = cli(*play, "--push", 20)
    assert pushed["success_rate"] == 0 and pushed["length_mean"] > 50


def test_an_anchor_that_tilts_is_a_fall_while_the_root_stays_level():
    write_tracker("calf.onnx", anchor_body_name="RL_calf", body_names="RL_calf")
    simulation = Sim2Sim(Path("calf.onnx"), {"body": "dog.xml"}).simulation
    next(simulation.states(seed=0))
    knee = simulation.data.joint("RL_calf")
    for angle, has_fallen in ((-1.0, False), (-0.7, True)):
        knee.qpos = angle
        mujoco.mj_kinematics(simulation.robot.model, simulation.data)
        assert simulation._has_fallen() == has_fallen


def test_a_push_is_drawn_for_a_moment():
    played = Sim2Sim(Path("swing.onnx"), {"body": "dog.xml", "push": 0.1})
    shown = []
    for _ in played.simulation.states(seed=0):
        scene = mujoco.MjvScene(played.robot.model, 100)
        played._decorate(scene)
        if scene.geoms[scene.ngeom - 1].type == mujoco.mjtGeom.mjGEOM_ARROW:
            shown.append(played.simulation.step)
    assert shown == [*range(51, 70), *range(151, 170)]


def test_a_ctrlrange_that_cuts_the_targets_is_reported():
    servo = '<position joint="{}" kp="40" kv="1.5" ctrlrange="-2 1"/>'
    text = robots.mjcf(actuator=servo).replace('ctrlrange="-2 1"', 'ctrlrange="-2 0.1"', 1)
    Path("dog.xml").write_text(text)
    scores = magail.evaluate("swing.onnx", body="dog.xml", episodes=1)
    assert scores["targets_cut"] == pytest.approx(20 / 189, abs=0.01)


def test_a_joystick_is_played_and_steered_in_the_window(monkeypatch):
    write_policy("stand.onnx", np.zeros((48, 12)))
    commands = {"commands": [[0.5, 1], [0, 0], [0, 0]]}
    scores = magail.evaluate("stand.onnx", body="dog.xml", episodes=1, env_kwargs=commands)
    assert scores["success_rate"] == 1 and 0.5 < scores["speed_error"] < 1

    played = Sim2Sim(Path("stand.onnx"), {"body": "dog.xml", "env_kwargs": commands})
    speeds = []

    def launch(model, data, key_callback, **_):
        def sync():
            speeds.append(float(played.simulation.joystick.command[0, 0]))
            key_callback(UP)

        window = SimpleNamespace(cam=mujoco.MjvCamera(), user_scn=mujoco.MjvScene(model, 10))
        window.lock = contextlib.nullcontext
        window.is_running = lambda: len(speeds) < 5
        window.sync = sync
        return contextlib.nullcontext(window)

    monkeypatch.setattr("mujoco.viewer.launch_passive", launch)
    played.view(seed=0)
    assert speeds[0] < 1 and speeds[-1] == 1


@pytest.mark.parametrize(
    ("metadata", "flags", "words"),
    [
        ({}, ["--expert", "a.pkl"], "--expert is for a trained model"),
        ({}, ["--delay", 0.05], "one step at most"),
        ({"joint_names": ""}, [], "has no `joint_names`"),
        ({"joint_names": ",".join(robots.NAMES).replace("FL_hip", "FLhip")}, [], "mean FL_hip"),
        ({"joint_damping": "1,2"}, [], "`joint_damping` for each joint"),
        ({"anchor_body_name": "torso", "body_names": "torso"}, [], "has no link torso"),
        ({"observation_names": "command,height_scan"}, [], "observes height_scan"),
        ({"observation_names": "command"}, [], "takes 75 values"),
    ],
)
def test_a_file_that_cannot_be_played_is_refused(cli, metadata, flags, words):
    write_tracker("swing.onnx", **metadata)
    assert words in cli.refuses("eval", "--model", "swing.onnx", "--body", "dog.xml", *flags)


def test_a_missing_body_and_a_damaged_file_are_refused(cli):
    assert "as --body" in cli.refuses("eval", "--model", "swing.onnx")
    Path("cut.onnx").write_bytes(Path("swing.onnx").read_bytes()[:500])
    assert "damaged" in cli.refuses("eval", "--model", "cut.onnx", "--body", "dog.xml")


def test_the_exported_mjcf_moves_as_the_simulated_robot_does_wherever_it_is_put(cli):
    Path("trunk.obj").write_text(TETRAHEDRON)
    Path("dog.urdf").write_text(robots.urdf(trunk='<mesh filename="trunk.obj"/>'))
    with magail.Trainer("Robot", algo="ppo", body="dog.urdf", **TINY) as trainer:
        trainer.save("run")
    robot = EnvSource("Robot", {"body": "dog.urdf"}).robot
    Path("trunk.obj").unlink()
    cli("export", "--model", "run", "--out", "out/robot.xml")
    model = mujoco.MjModel.from_xml_path(str(Path("out").rename("moved") / "robot.xml"))
    assert model.nmesh == 1 and model.nu == 12
    poses = []
    for one in (model, robot.model):
        data = mujoco.MjData(one)
        data.qpos = model.key("home").qpos
        data.ctrl = model.key("home").ctrl + 0.1
        mujoco.mj_step(one, data, 100)
        poses.append(data.qpos)
    np.testing.assert_allclose(*poses, atol=1e-4)
    assert np.abs(poses[0] - model.key("home").qpos).max() > 0.05
    assert magail.evaluate("swing.onnx", body="moved/robot.xml", episodes=1)["success_rate"] == 1
