"""The files that the `deploy/` programs of unitree_rl_mjlab read beside a policy."""

import io

import numpy as np
import yaml

from magail.base.errors import InputError
from magail.deployment.tables import TABLES, command_table, link_tables
from magail.envs.body.driven import DECIMALS
from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference
from magail.envs.features.tracking_inputs import TrackingInputs
from magail.envs.source import EnvSource
from magail.envs.tasks.registry import command_limits
from magail.envs.tasks.robot import JoystickTask

POLICY = "exported/policy.onnx"
CONFIG = "params/deploy.yaml"
MOTION = "params/motion.npz"
FORMAT_VERSION = 1
MOTION_RATE = 50.0  # frames a second, which its G1 program takes any motion to have

# The joints in the order of the motors' numbers.
_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_SHOULDER = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw")
_ARM = (*_SHOULDER, "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
G1 = [
    *(f"{side}_{joint}_joint" for side in ("left", "right") for joint in _LEG),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *(f"{side}_{joint}_joint" for side in ("left", "right") for joint in _ARM),
]
GO2 = [
    f"{leg}_{joint}_joint" for leg in ("FR", "FL", "RR", "RL") for joint in ("hip", "thigh", "calf")
]

# Its names for the terms of an observation, where they differ from the file's metadata.
TERM_NAMES = {"joint_pos": "joint_pos_rel", "joint_vel": "joint_vel_rel", "actions": "last_action"}


def companions(source: EnvSource) -> dict[str, bytes]:
    """The content of each file but the policy, by its path in the folder."""
    robot = source.robot
    assert robot is not None
    files = {CONFIG: _config(source, robot)}
    if source.reference is not None:
        files[MOTION] = _motion(robot, source.reference)
    return files


def _motors(robot: Robot, tracks: bool) -> list[int]:
    """Each joint's motor. A wrong guess would drive the wrong limb, so only known robots pass."""
    names = robot.joint_names
    if tracks and not np.isclose(robot.dt * MOTION_RATE, 1):
        raise InputError(
            f"Unitree's controller plays a motion at {MOTION_RATE:g} frames a second, and this "
            f"policy acts {1 / robot.dt:g} times a second. Train it without --control-rate."
        )
    if names == G1:  # in this very order, as its program takes the waist from fixed columns
        return list(range(len(G1)))
    if not tracks and sorted(names) == sorted(GO2):
        return [GO2.index(name) for name in names]
    raise InputError(
        "--controller unitree is for the G1 with 29 joints, and for a Go2 that follows a joystick, "
        f"with Unitree's own joint names. This policy on {robot.name} is neither, so its motors' "
        "numbers are not known. Leave --controller out for a file that names its joints."
    )


def _config(source: EnvSource, robot: Robot) -> bytes:
    tracks = source.reference is not None
    motors = _motors(robot, tracks)
    # Some versions of the controller take the gains in the joints' order, and some in the motors'.
    gains = np.stack([robot.stiffness, robot.damping]).round(DECIMALS)
    if not np.array_equal(gains, gains[:, motors]):
        raise InputError(
            f"The left and right legs of {robot.name} have other gains, and versions of Unitree's "
            "controller differ in which leg would get which. Train with the same gains on both."
        )
    commands = {}
    terms = [
        TERM_NAMES.get(term, term) for term in (TrackingInputs if tracks else JoystickTask).TERMS
    ]
    terms[terms.index("command")] = "motion_command" if tracks else "velocity_commands"
    if not tracks:
        limits = command_limits(source.kwargs.get("commands"))
        ranges = dict(zip(("lin_vel_x", "lin_vel_y", "ang_vel_z"), limits, strict=True))
        commands["base_velocity"] = {"ranges": ranges}
    # It fails on a key that is missing, so those that do nothing are there as null.
    action = {
        "scale": robot.scale.tolist(),
        "offset": robot.default.tolist(),
        "clip": None,
        "joint_ids": None,
    }
    config = {
        "format": "magail-unitree-config",
        "version": FORMAT_VERSION,
        "joint_names": robot.joint_names,
        "joint_ids_map": motors,
        "step_dt": robot.dt,
        "stiffness": gains[0].tolist(),
        "damping": gains[1].tolist(),
        "default_joint_pos": robot.default.tolist(),
        "commands": commands,
        "actions": {"JointPositionAction": action},
        "observations": {
            term: {"params": {}, "clip": None, "scale": None, "history_length": 1} for term in terms
        },
    }
    return yaml.safe_dump(config, sort_keys=False, default_flow_style=None).encode()


def _motion(robot: Robot, reference: Reference) -> bytes:
    """As mjlab writes one: all links with the root first, as float32, and not compressed."""
    joint_tables = command_table(robot, reference).chunk(2, dim=1)
    tables = [*joint_tables, *link_tables(robot, reference, robot.rig.bodies)]
    arrays = {name: table.contiguous().numpy() for name, table in zip(TABLES, tables, strict=True)}
    memory = io.BytesIO()
    np.savez(memory, allow_pickle=False, fps=np.array([MOTION_RATE]), **arrays)
    return memory.getvalue()
