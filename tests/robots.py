"""A small four-legged robot and its trot, written from formulas."""

import pickle
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

LEGS = {"FL": (1, 1), "FR": (1, -1), "RL": (-1, 1), "RR": (-1, -1)}
JOINTS = {"hip": ("1 0 0", -0.6, 0.6), "thigh": ("0 1 0", -0.5, 2), "calf": ("0 1 0", -2.6, -0.7)}
NAMES = [f"{leg}_{joint}" for leg in LEGS for joint in JOINTS]
BONE, HEIGHT, FOOT = 0.2, 0.3, 0.02


def mjcf(
    root="<freejoint/>", actuator='<position joint="{}" kp="40" kv="1.5" forcerange="-30 30"/>'
):
    legs = ""
    for leg, (x, y) in LEGS.items():
        places = (f"{0.2 * x} {0.1 * y} 0", "0 0 0", f"0 0 {-BONE}")
        for (joint, (axis, low, high)), place in zip(JOINTS.items(), places, strict=True):
            legs += (
                f'<body name="{leg}_{joint}" pos="{place}"><joint name="{leg}_{joint}" '
                f'axis="{axis}" range="{low} {high}" armature="0.01"/>'
                '<inertial pos="0 0 -0.03" mass="0.4" diaginertia="0.002 0.002 0.001"/>'
            )
        legs += f'<geom size="{FOOT}" pos="0 0 {-BONE}"/>' + "</body>" * 3
    return (
        '<mujoco><compiler angle="radian"/><option timestep="0.005" integrator="implicitfast"/>'
        f'<worldbody><geom type="plane" size="0 0 1"/><body name="trunk" pos="0 0 0.5">{root}'
        f'<geom type="box" size="0.2 0.08 0.04" pos="0.01 0 0" mass="6"/>{legs}</body></worldbody>'
        f"<actuator>{''.join(map(actuator.format, NAMES))}</actuator>"
        f'<keyframe><key name="home" qpos="{"0 0 0.3 1 0 0 0" * bool(root)}{" 0 0.8 -1.6" * 4}"/>'
        "</keyframe></mujoco>"
    )


def urdf(trunk='<box size="0.4 0.16 0.08"/>', more=""):
    def link(name, mass, inside=""):
        inertia = '<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>'
        inside += f'<inertial><mass value="{mass}"/>{inertia}</inertial>'
        return f'<link name="{name}">{inside}</link>'

    looks = '<visual><geometry><mesh filename="package://dog/dae/trunk.dae"/></geometry></visual>'
    text = link("trunk", 6, f"{looks}<collision><geometry>{trunk}</geometry></collision>")
    foot = f'<geometry><sphere radius="{FOOT}"/></geometry>'
    foot = f'<collision><origin xyz="0 0 {-BONE}"/>{foot}</collision>'
    for leg, (x, y) in LEGS.items():
        parent, places = "trunk", (f"{0.2 * x} {0.1 * y} 0", "0 0 0", f"0 0 {-BONE}")
        for (joint, (axis, low, high)), place in zip(JOINTS.items(), places, strict=True):
            name = f"{leg}_{joint}"
            text += link(name, 0.4, foot * (joint == "calf")) + (
                f'<joint name="{name}" type="revolute"><parent link="{parent}"/>'
                f'<child link="{name}"/><origin xyz="{place}"/><axis xyz="{axis}"/>'
                f'<limit lower="{low}" upper="{high}" effort="40" velocity="21"/></joint>'
            )
            parent = name
    return f'<?xml version="1.0"?><robot name="dog">{more}{text}</robot>'


def trot(fps=50, seconds=1.0, speed=0.4, period=0.5, lift=0.04, crawl=False):
    """`qpos` [frames, 19] with planted feet, and the toes [frames, 4, 3] about the root."""
    t = np.arange(round(seconds * fps) + 1) / fps
    columns, toes = [speed * t, 0 * t, HEIGHT + 0 * t, 1 + 0 * t, 0 * t, 0 * t, 0 * t], []
    for leg, (x, y) in enumerate(LEGS.values()):
        phase = (t / period + (leg / 4 if crawl else (x == y) / 2)) % 1
        swing = np.clip(4 * phase - 3 if crawl else 2 * phase - 1, 0, 1)
        ahead = speed * period * (0.25 - phase + (1 - np.cos(np.pi * swing)) / 2)
        down = HEIGHT - FOOT - lift * np.sin(np.pi * swing) ** 2
        bend = np.arccos(np.hypot(ahead, down) / (2 * BONE))
        columns += [0 * t, bend - np.arctan2(ahead, down), -2 * bend]
        toes.append(np.stack([0.2 * x + ahead, 0.1 * y + 0 * t, -down], axis=1))
    return np.stack(columns, axis=1), np.stack(toes, axis=1)


def xyzw(qpos):
    return qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, qpos.shape[1])]]


def write_mimickit(path, qpos, fps=50, loop=False):
    turn = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).as_rotvec()
    frames = np.hstack([qpos[:, :3], turn, qpos[:, 7:]])
    Path(path).write_bytes(pickle.dumps({"fps": fps, "loop_mode": int(loop), "frames": frames}))
