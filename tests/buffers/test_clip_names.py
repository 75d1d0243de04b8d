"""What a robot's clip says about itself counts, in any container: its names, units and clock."""

import contextlib
import json
import pickle
import zlib
from pathlib import Path

import mocap
import mujoco
import numpy as np
import pytest
import robots
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from magail import InputError
from magail.buffers.formats.detect import read_all
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.retarget.sources import on_body
from magail.envs.body.rig import Rig

DOG = Rig(mujoco.MjModel.from_xml_string(robots.mjcf()), "dog.xml")
QPOS = robots.trot(seconds=0.4)[0]
QPOS[:, 3:7] = Rotation.from_euler("xyz", [0.1, -0.05, 0.7]).as_quat(scalar_first=True)
XYZW = robots.xyzw(QPOS)
TIMES = np.arange(len(QPOS)) / 50
SORTED = np.argsort(robots.NAMES)
NAMES = [robots.NAMES[joint] for joint in SORTED]
ANGLES = QPOS[:, 7 + SORTED]
ROOT = dict(zip(["x", "y", "z", "qx", "qy", "qz", "qw"], XYZW.T, strict=False))
JOINTS = dict(zip(NAMES, ANGLES.T, strict=True))


def link_poses(names):
    data = mujoco.MjData(DOG.model)
    poses = []
    for qpos in QPOS:
        data.qpos[:] = qpos
        mujoco.mj_kinematics(DOG.model, data)
        poses.append([np.append(data.body(name).xpos, data.body(name).xquat) for name in names])
    return np.split(np.array(poses), [3], axis=2)


def isaac_lab(links):
    positions, rotations = link_poses(links)
    content = {"fps": 50, "dof_names": NAMES, "dof_positions": ANGLES, "body_names": links}
    return content | {"body_positions": positions, "body_rotations": rotations}


def holosoma():
    links = ["world", "trunk", *robots.NAMES]
    positions, rotations = link_poses(links)
    content = {"fps": [50], "joint_pos": np.hstack([QPOS[:, :7], ANGLES]), "joint_names": NAMES}
    return content | {"body_names": links, "body_pos_w": positions, "body_quat_w": rotations}


def table(columns, header=True):
    rows = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
    return "\n".join([",".join(columns), *rows] if header else rows).encode()


GMR = {"fps": 50, "root_pos": QPOS[:, :3], "root_rot": XYZW[:, 3:7], "dof_pos": ANGLES}
ASAP = {"root_trans_offset": QPOS[:, :3], "root_rot": XYZW[:, 3:7], "dof": QPOS[:, 7:], "fps": 50}
STATE = {"qpos": np.hstack([QPOS[:, :7], ANGLES]), "joint_names": ["root", *NAMES]}
TIMED = {"time": TIMES} | ROOT
CONTAINERS = {
    "GMR with names": pickle.dumps(GMR | {"dof_names": NAMES}),
    "other spellings": pickle.dumps(GMR | {"dof_names": [f"a/{n.lower()}_joint" for n in NAMES]}),
    "a joint more": pickle.dumps(
        GMR | {"dof_pos": np.c_[ANGLES, TIMES * np.nan], "joint_names": [*NAMES, "tail"]}
    ),
    "LocoMuJoCo": pickle.dumps(STATE | {"frequency": 50.0}),
    "a step": json.dumps({"qpos": QPOS.tolist(), "dt": 0.02}).encode(),
    "Isaac Lab": pickle.dumps(isaac_lab(["RL_calf", "trunk", "FR_calf"])),
    "no root among the links": pickle.dumps(isaac_lab(["RL_calf", "FR_calf"])),
    "Holosoma": pickle.dumps(holosoma()),
    "ASAP": zlib.compress(mocap.joblib_bytes({"trot": ASAP})),
    "a header": table(TIMED | JOINTS),
    "the root last": table(JOINTS | dict(reversed(TIMED.items()))),
    "unused columns": table(
        TIMED | JOINTS | {"FL_hip (rad/s)": ["", *TIMES[1:]], "reward": TIMES, "note": "a" * 21}
    ),
    "units": table(
        {"time (ms)": TIMES * 1000}
        | {f"Root {axis} (cm)": ROOT[axis] * 100 for axis in "xyz"}
        | {f"root_rot_{axis}": ROOT[f"q{axis}"] for axis in "wxyz"}
        | {f"{name} [deg]": np.degrees(values) for name, values in JOINTS.items()}
    ),
    "Euler angles": table(
        {key: TIMED[key] for key in ("time", "x", "y", "z")}
        | {"roll": [0.1] * 21, "pitch": [-0.05] * 21, "yaw": [0.7] * 21}
        | JOINTS
    ),
    "numbers for names": table(
        TIMED | {f"joint_{joint}": QPOS[:, 7 + joint] for joint in sorted(range(12), key=str)}
    ),
}


def clips(content, fps=0.0, rig=DOG):
    Path("clip").write_bytes(content)
    return [
        on_body(found, rig) for found in read_all("clip", JointMapping(fps=fps), for_a_body=True)
    ]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_clip(container):
    (clip,) = clips(CONTAINERS[container])
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-9)
    assert clip.fps == pytest.approx(50)


def test_a_stated_rate_goes_before_the_given_one_with_a_note():
    Path("clip").write_bytes(CONTAINERS["a header"])
    (clip,) = read_all("clip", JointMapping(fps=30))
    assert clip.fps == 50
    assert "The 30 of --clip-fps" in clip.notes[0]


WITHOUT_RATE = [
    table(dict(enumerate(XYZW.T)), header=False),
    table(dict(enumerate([range(7, 28), *XYZW.T])), header=False),
    table({"frame": range(21)} | ROOT | JOINTS),
    pickle.dumps(STATE),
    pickle.dumps({key: value for key, value in holosoma().items() if key != "fps"}),
    pickle.dumps({"trot": ASAP | {"fps": None}}),
]


@pytest.mark.parametrize("content", WITHOUT_RATE, ids=range(len(WITHOUT_RATE)))
def test_a_rate_is_given_and_never_guessed(content):
    with pytest.raises(InputError, match="does not state its frame rate.*--clip-fps.*g1-moves 60"):
        clips(content)
    (clip,) = clips(content, fps=40)
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-9)
    assert clip.fps == 40


@pytest.mark.parametrize("clock", [{"time": TIMES}, {"frame": np.arange(21)}])
def test_frames_that_a_recording_dropped_are_filled_in(clock):
    kept = np.delete(np.arange(21), [4, 5, 6])
    columns = {key: values[kept] for key, values in (clock | ROOT | JOINTS).items()}
    (clip,) = clips(table(columns), fps=50)
    assert (clip.frames, clip.fps) == (21, pytest.approx(50))
    np.testing.assert_allclose(clip.qpos[kept], QPOS[kept], atol=1e-9)
    np.testing.assert_allclose(clip.qpos[:, 0], QPOS[:, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            pickle.dumps(GMR | {"dof_names": ["FL_knee", *NAMES[1:]]}),
            "not these of dog.xml: FL_calf. It has FL_knee",
        ),
        (pickle.dumps(GMR | {"dof_names": NAMES[:9]}), "names 9 joints, but has 12"),
        (
            table(TIMED | JOINTS | {"fl_hip_joint": TIMES, "FL_hip ": TIMES}),
            "FL_hip more than once",
        ),
        (table(TIMED | JOINTS | {"FL_hip": [0, "", *TIMES[2:]]}), "line 3"),
        (table(TIMED | JOINTS | {"time": np.r_[TIMES[:9], TIMES[:12]]}), "goes back"),
    ],
    ids=range(5),
)
def test_what_does_not_match_is_refused_by_name(content, words):
    with pytest.raises(InputError, match=words):
        clips(content)


def test_a_file_may_hold_several_clips():
    shorter = {key: value[:9] for key, value in ASAP.items() if key != "fps"} | {"fps": 25}
    found = clips(mocap.joblib_bytes({"trot": ASAP, "slow": shorter}))
    assert [(one.name, one.frames, one.fps) for one in found] == [
        ("clip/trot", 21, 50),
        ("clip/slow", 9, 25),
    ]
    found = clips(pickle.dumps(STATE | {"frequency": 50, "split_points": [0, 8, 21]}))
    assert [one.frames for one in found] == [8, 13]


def test_a_joint_that_follows_another_is_set_from_it(cli):
    equality = '<equality><joint joint1="FL_calf" joint2="FL_thigh" polycoef="0.1 -2 0 0 0"/>'
    text = robots.mjcf().replace("<actuator>", f"{equality}</equality><actuator>")
    coupled = Rig(mujoco.MjModel.from_xml_string(text), "coupled.xml")
    driven = {name: values for name, values in JOINTS.items() if name != "FL_calf"}
    (clip,) = clips(table(TIMED | driven), rig=coupled)
    np.testing.assert_allclose(clip.qpos[:, 9], 0.1 - 2 * QPOS[:, 8])
    np.testing.assert_allclose(clip.qpos[:, 10:], QPOS[:, 10:])
    Path("coupled.xml").write_text(text)
    Path("all.csv").write_bytes(table(TIMED | JOINTS))
    cli("retarget", "all.csv", "--env", "coupled.xml", "--out", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["qpos"], clip.qpos)


@pytest.mark.parametrize("axes", [("1 0 0", "0 1 0", "0 0 1"), ("0 0 1", "0 -1 0", "1 0 0")])
def test_mimickits_rotation_vector_becomes_the_angles_of_three_hinges(axes):
    hinges = "".join(f'<joint axis="{axis}" range="-170 170"/>' for axis in axes)
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/>'
        f'<body name="arm">{hinges}<geom size="0.1"/></body></body></worldbody></mujoco>'
    )
    vectors = np.linspace([0.1, 0.2, 0], [0.9, 2.2, -0.4], 40)
    frames = np.c_[np.tile([0, 0, 1, 0, 0, 0], (40, 1)), vectors]
    (clip,) = clips(pickle.dumps({"fps": 30, "frames": frames}), rig=Rig(model, "arm.xml"))
    data = mujoco.MjData(model)
    for qpos, vector in zip(clip.qpos, vectors, strict=True):
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        wanted = Rotation.from_rotvec(vector).as_matrix()
        np.testing.assert_allclose(data.body("arm").xmat.reshape(3, 3), wanted, atol=1e-9)


ODD_VALUES = [None, "", "a", 0, -1, np.nan, [], [[]], {}, {"a": {}}, ["a"] * 12, NAMES[:3]]
ODD_VALUES += [np.zeros((21, 4)), np.ones((2, 3)), np.zeros((21, 3, 4)), np.full((21, 12), np.inf)]
ARRAYS = [GMR | {"dof_names": NAMES}, ASAP, STATE | {"time": TIMES}, holosoma()]
ARRAYS += [isaac_lab(["RL_calf", "FR_calf"])]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=120)
@given(st.sampled_from(ARRAYS), st.integers(0, 9), st.sampled_from(ODD_VALUES))
def test_any_entry_gives_a_clip_or_a_message(content, place, value):
    key = list(content)[place % len(content)]
    with contextlib.suppress(InputError):
        for clip in clips(pickle.dumps(content | {key: value})):
            assert np.isfinite(clip.qpos).all()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=80)
@given(st.sampled_from(list(CONTAINERS)), st.integers(0, 600), st.binary(max_size=3))
def test_any_bytes_give_a_clip_or_a_message(container, place, new):
    content = CONTAINERS[container]
    Path("clip").write_bytes(content[:place] + new + content[place + 1 :])
    with contextlib.suppress(InputError):
        for found in read_all("clip", JointMapping()):
            if hasattr(found, "qpos"):
                assert np.isfinite(on_body(found, DOG).qpos).all()


def test_retarget_writes_each_clip_of_a_file(cli):
    Path("dog.xml").write_text(robots.mjcf())
    Path("moves.pkl").write_bytes(mocap.joblib_bytes({"trot": ASAP, "../slow": ASAP | {"fps": 25}}))
    cli("retarget", "moves.pkl", "--env", "dog.xml", "--out", "out")
    rates = {path.name: np.load(path)["fps"] for path in Path("out").iterdir()}
    assert rates == {"moves-trot.npz": 50, "moves-.._slow.npz": 25}
