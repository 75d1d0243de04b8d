"""Three robot controllers' orders of calls, written from their sources and not from magail's.

Each has `targets()`, which reads a `Plant` as the controller reads its robot.
"""

import mujoco
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

onnxruntime = pytest.importorskip("onnxruntime")


def turn(wxyz):
    return Rotation.from_quat(wxyz, scalar_first=True)


def heading(rotation):
    ahead = rotation.apply([1, 0, 0])
    return Rotation.from_euler("z", np.arctan2(ahead[1], ahead[0]))


def two_columns(own, wanted):
    return (own.inv() * wanted).as_matrix()[:, :2].ravel()


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


class Plant:
    """An MJCF in plain MuJoCo, standing in its keyframe `home`."""

    def __init__(self, path):
        self.model = mujoco.MjModel.from_xml_path(str(path))
        self.data = mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key("home").id)
        self.angles = self.data.qpos[7:]
        self.speeds = self.data.qvel[6:]
        self.gyro = self.data.qvel[3:6]

    def start_in(self, frame, turned):
        """Take the state of a motion's frame, `turned` about the vertical."""
        root = turn(frame["body_quat_w"][0])
        quat = (turned * root).as_quat(scalar_first=True)
        linear = turned.apply(frame["body_lin_vel_w"][0])
        angular = root.inv().apply(frame["body_ang_vel_w"][0])
        self.data.qpos = np.r_[frame["body_pos_w"][0], quat, frame["joint_pos"]]
        self.data.qvel = np.r_[linear, angular, frame["joint_vel"]]

    def orientation(self, link):
        mujoco.mj_kinematics(self.model, self.data)
        return turn(self.data.body(link).xquat)

    def step(self, targets):
        self.data.ctrl = targets
        mujoco.mj_step(self.model, self.data, round(0.02 / self.model.opt.timestep))


class MetadataReader:
    def __init__(self, path, plant):
        self.plant = plant
        self.session = session(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: value.split(",") for key, value in metadata.items()}
        self.default = np.array(self.metadata["default_joint_pos"], float)
        self.scale = np.array(self.metadata["action_scale"], float)
        (self.anchor_name,) = self.metadata["anchor_body_name"]
        self.anchor = self.metadata["body_names"].index(self.anchor_name)
        self.blank = np.zeros(self.session.get_inputs()[0].shape[1])

    def call(self, obs, time_step):
        inputs = {"obs": np.float32([obs]), "time_step": np.float32([[time_step]])}
        names = [output.name for output in self.session.get_outputs()]
        values = self.session.run(names, inputs)
        return {name: value[0] for name, value in zip(names, values, strict=True)}

    def wanted(self):
        return turn(self.outputs["body_quat_w"][self.anchor])


class BeyondMimic(MetadataReader):
    """motion_tracking_controller: `MotionOnnxPolicy.cpp` and `MotionCommand.cpp`.

    It calls once with zeros, and then once a step with the outputs of the call before. It turns the
    motion to the heading of the anchor that the file names.
    """

    def __init__(self, path, plant):
        super().__init__(path, plant)
        self.outputs = self.call(self.blank, 0)
        self.time_step = 1
        self.to_robot = heading(plant.orientation(self.anchor_name)) * heading(self.wanted()).inv()

    def observe(self):
        plant = self.plant
        own = plant.orientation(self.anchor_name)
        terms = {
            "command": np.r_[self.outputs["joint_pos"], self.outputs["joint_vel"]],
            "motion_anchor_ori_b": two_columns(own, self.to_robot * self.wanted()),
            "base_ang_vel": plant.gyro,
            "joint_pos": plant.angles - self.default,
            "joint_vel": plant.speeds,
            "actions": self.outputs["actions"],
        }
        return np.concatenate([terms[name] for name in self.metadata["observation_names"]])

    def targets(self):
        self.outputs = self.call(self.observe(), self.time_step)
        self.time_step += 1
        return self.default + self.scale * self.outputs["actions"]


class RoboJuDo(MetadataReader):
    """`beyondmimic_policy.py`, with `without_state_estimator`.

    It measures the torso whatever the file says, and never reads `observation_names`. It turns the
    motion to begin facing along x, and its `time_step` stands still while `play_speed` is 0.
    """

    def __init__(self, path, plant):
        super().__init__(path, plant)
        self.time_step = 0.0
        self.play_speed = 0.0
        self.outputs = self.call(self.blank, 0)
        self.to_origin = heading(self.wanted()).inv()

    def targets(self):
        plant = self.plant
        parts = [
            self.outputs["joint_pos"],
            self.outputs["joint_vel"],
            two_columns(plant.orientation("torso_link"), self.to_origin * self.wanted()),
            plant.gyro,
            plant.angles - self.default,
            plant.speeds,
            self.outputs["actions"],
        ]
        self.outputs = self.call(np.concatenate(parts), int(self.time_step))
        self.time_step += self.play_speed
        return self.default + self.scale * self.outputs["actions"]


class Unitree:
    """unitree_rl_mjlab's G1: `State_Mimic.cpp`, `observation_manager.h` and `joint_actions.h`.

    It derives the torso from the pelvis and the waist's columns. It finds its frame by dividing a
    time in float32, and so now and then repeats one frame and skips the next.
    """

    def __init__(self, folder, plant):
        self.plant = plant
        self.config = yaml.safe_load((folder / "params/deploy.yaml").read_text())
        self.session = session(folder / "exported/policy.onnx")
        with np.load(folder / "params/motion.npz") as motion:
            # It reads each array's bytes as float32, row by row.
            self.motion = {
                name: np.frombuffer(motion[name].tobytes("A"), "f4").reshape(motion[name].shape)
                for name in ("body_quat_w", "joint_pos", "joint_vel")
            }
        self.motors = self.config["joint_ids_map"]
        self.episode_length = 0
        self.action = np.zeros(len(self.motors))
        self.init = heading(self.own_torso()) * heading(self.wanted_torso()).inv()

    @property
    def frame(self):
        time = np.float32(self.episode_length) * np.float32(self.config["step_dt"])
        return min(int(time / (np.float32(1) / np.float32(50))), len(self.motion["joint_pos"]) - 1)

    def own_torso(self):
        return self.plant.orientation("pelvis") * Rotation.from_euler(
            "ZXY", self.plant.angles[12:15]
        )

    def wanted_torso(self):
        waist = Rotation.from_euler("ZXY", self.motion["joint_pos"][self.frame, 12:15])
        return turn(self.motion["body_quat_w"][self.frame, 0]) * waist

    def targets(self):
        plant = self.plant
        registered = {
            "motion_command": np.r_[
                self.motion["joint_pos"][self.frame], self.motion["joint_vel"][self.frame]
            ],
            "motion_anchor_ori_b": two_columns(self.own_torso(), self.init * self.wanted_torso()),
            "base_ang_vel": plant.gyro,
            "joint_pos_rel": plant.angles[self.motors] - self.config["default_joint_pos"],
            "joint_vel_rel": plant.speeds[self.motors],
            "last_action": self.action,
        }
        terms = self.config["observations"]
        for term in terms.values():
            assert (term["params"], term["scale"], term["clip"]) == ({}, None, None)
        groups = {"obs": np.float32([np.concatenate([registered[name] for name in terms])])}
        inputs = {one.name: groups[one.name] for one in self.session.get_inputs()}
        self.action = self.session.run(None, inputs)[0][0]
        self.episode_length += 1
        action = self.config["actions"]["JointPositionAction"]
        assert action["joint_ids"] is None and action["clip"] is None
        targets = np.empty(len(self.motors))
        targets[self.motors] = self.action * action["scale"] + action["offset"]
        return targets
