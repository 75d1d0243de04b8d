import json
import pickle
from pathlib import Path

import mocap
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from magail import InputError
from magail.buffers.formats.detect import read_any
from magail.buffers.formats.mapping import JointMapping
from magail.envs.body.roles import recognise


def read(content, name="clip"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_any(name, JointMapping())


def place(motion, joint):
    return motion.positions[:, motion.joints.index(joint)]


@given(
    order=st.permutations("XYZ").map("".join),
    six=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    space=st.sampled_from([" ", "\t", "  "]),
)
def test_bvh_joints_lie_where_geometry_puts_them(order, six, end, space):
    text = mocap.bvh(seconds=0.3, order=order, six=six).replace("0.0333333", ".0333333")
    motion = read(text.replace("\n", end).replace(" ", space))
    root, angles = mocap.stroll(seconds=0.3)
    hip, shin = np.radians(angles[:, 0]), np.radians(angles[:, 0] + angles[:, 1])
    leg = np.stack(
        [9 + 0 * hip, -42 * (np.cos(hip) + np.cos(shin)), -42 * (np.sin(hip) + np.sin(shin))], 1
    )
    np.testing.assert_allclose(place(motion, "LeftFoot"), root + leg, atol=1e-3)
    assert (motion.frames, motion.fps) == (10, pytest.approx(30))


@pytest.mark.parametrize("order", ["ZXY", "YXZ", "XYZ"])
def test_bvh_rotations_apply_in_the_order_of_their_channels(order):
    channels = " ".join(f"{axis}rotation" for axis in order)
    head = f"HIERARCHY ROOT a {{ OFFSET 0 0 0 CHANNELS 3 {channels} End Site {{ OFFSET 1 2 3 }} }}"
    motion = read(f"{head}\nMOTION\nFrames: 2\nFrame Time: 1e-2\n1e1 20 30\n0 0 0")
    wanted = Rotation.from_euler(order, [10, 20, 30], degrees=True).apply([1, 2, 3])
    np.testing.assert_allclose(motion.positions[0, 1], wanted)


def test_a_slightly_wrong_frame_count_is_mended_aloud():
    for declared in (50, 62):
        motion = read(mocap.bvh().replace("Frames: 61", f"Frames: {declared}"))
        assert motion.frames == 61 and f"declares {declared}" in motion.notes[0]


def test_amc_rotations_are_about_each_bones_own_axes():
    Path("7.asf").write_text(mocap.ASF)
    motion = read(mocap.AMC, "7_01.amc")
    # The bone's x is the world's -z. The root turns about x first, and then about y.
    np.testing.assert_allclose(place(motion, "lower"), [[-1, 2, 3], [-1, 2, 3]], atol=1e-9)
    assert motion.fps == pytest.approx(120)


def deepmimic(frames=3):
    turn = [2 * np.cos(np.pi / 4), 0, 0, 2 * np.sin(np.pi / 4)]  # not of unit length
    still = [1, 0, 0, 0]
    row = [*still * 3, *turn, -np.pi / 2, *still * 2, np.pi / 2, *still, 0, *still * 2, 0]
    return {
        "Loop": "none",
        "Frames": [[0.05 * (i < frames - 1), i, 0.9, -2, *row] for i in range(frames)],
    }


def mimickit():
    frames = np.zeros((3, 34))
    frames[:, :3] = [[i, 2, 0.9] for i in range(3)]
    frames[:, [12, 15, 16, 21, 23]] = np.pi / 2 * np.array([1, 1, -1, -1, 1])
    return {"loop_mode": 0, "fps": 20, "frames": frames}


def composite():
    forward, back = ([0, sign * 0.5**0.5, 0, 0.5**0.5] for sign in (-1, 1))
    roots = [[[i, 2, 0.9], [0, 0, 0, 1]][:: (-1) ** i] for i in range(3)]
    bent = {"right_thigh": forward, "right_shin": back, "right_lower_arm": forward}
    return {"sampling_rate": 0.05, "frames": [{"pelvis": root} | bent for root in roots]}


@pytest.mark.parametrize(
    "content",
    [json.dumps(deepmimic()), pickle.dumps(mimickit()), json.dumps(composite())],
    ids=range(3),
)
def test_one_pose_reads_alike_from_the_three_character_formats(content):
    """The right thigh points ahead with the shin hanging, and so does the right forearm."""
    motion = read(content)
    np.testing.assert_allclose(place(motion, "root"), [[i, 2, 0.9] for i in range(3)], atol=1e-9)
    for start, end, reach in (
        ("right_hip", "right_ankle", (0.422, 0, -0.41)),
        ("right_shoulder", "right_wrist", (0.259, 0, -0.275)),
        ("left_shoulder", "left_wrist", (0, 0, -0.534)),
    ):
        np.testing.assert_allclose((place(motion, end) - place(motion, start))[1], reach, atol=1e-9)
    assert motion.duration == pytest.approx(0.1)


def test_state_clips_and_gmr_clips_keep_their_poses():
    qpos = np.random.default_rng(0).normal(size=(5, 24))
    gmr = {
        "fps": 50,
        "root_pos": qpos[:, :3],
        "root_rot": qpos[:, [4, 5, 6, 3]],
        "dof_pos": qpos[:, 7:],
    }
    for content, fps in (({"qpos": qpos, "fps": 30}, 30), (gmr, 50)):
        clip = read(pickle.dumps(content))
        assert np.array_equal(clip.qpos, qpos) and clip.fps == fps


SAMPLES = [mocap.bvh(seconds=0.2), json.dumps(deepmimic()), json.dumps(composite()), mocap.AMC]


@pytest.mark.parametrize("sample", SAMPLES[:3], ids=range(3))
@given(share=st.floats(0, 0.9))
def test_a_cut_clip_is_refused(sample, share):
    with pytest.raises(InputError, match="clip"):
        read(sample[: int(share * len(sample))])


@pytest.mark.parametrize("sample", [*SAMPLES, mocap.ASF], ids=range(5))
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 12),
            st.sampled_from(["", "{", "}", "nan", "1e999", "-", "\n", " 0 ", "[", "null", "x"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_clip_is_refused_or_read_finite(sample, edits):
    text = sample
    for share, length, new in edits:
        at = int(share * len(text))
        text = text[:at] + new + text[at + length :]
    Path("a.asf").write_text(text if sample == mocap.ASF else mocap.ASF)
    try:
        found = read(mocap.AMC if sample == mocap.ASF else text)
    except InputError as error:
        assert "clip" in str(error) or "a.asf" in str(error)
    else:
        assert np.isfinite(
            np.asarray(found.positions if hasattr(found, "positions") else found.state)
        ).all()


def with_nan():
    head, rows = mocap.bvh().split("0.0333333\n")
    rows = [row.split() for row in rows.splitlines()]
    for row in rows[4:7]:
        row[10] = "nan"
    return head + "0.0333333\n" + "\n".join(map(" ".join, rows))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_nan(), "not finite at LeftLeg, in 3 frames from 4 to 6"),
        (
            mocap.bvh(names=("a{}", "{}Leg", "{}Foot", "d{}", "e{}", "f{}", "g{}")),
            "no match was found for left_hip, left_shoulder",
        ),
        (mocap.bvh(fps=200, seconds=0.01), "too short: it lasts 0.01 s"),
        (mocap.bvh(seconds=0), "too short: it has 1 frames"),
        (mocap.bvh().replace("0.0333333", "0"), "frame rate must lie"),
        (
            mocap.bvh().replace("Frames: 61", "Frames: 999999999"),
            "declares 999999999 frames and holds 61",
        ),
        (
            "HIERARCHY\nROOT a\n{\n"
            + "JOINT b\n{\n" * 500
            + "}\n" * 501
            + "MOTION\nFrames: 0\nFrame Time: 1\n",
            "limit of 100 deep",
        ),
        ('{"Frames": ' + "[" * 100_000, "nests its values past the limit"),
        (mocap.AMC, "needs its .asf skeleton"),
        (pickle.dumps({"qpos": np.ones((5, 36)), "fps": 30}), "for another skeleton"),
    ],
    ids=range(10),
)
def test_a_bad_clip_is_refused_before_training(cli, content, words):
    Path("clip").write_bytes(content.encode() if isinstance(content, str) else content)
    assert words in cli.refuses(
        "train", "--env", "HumanoidDirection", "--algo", "amp", "--expert", "clip"
    )
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "chain",
    [
        "mixamorig:LeftUpLeg mixamorig:LeftLeg mixamorig:LeftFoot mixamorig:LeftShoulder "
        "mixamorig:LeftArm mixamorig:LeftForeArm mixamorig:LeftHand",
        "LeftHip LeftKnee LeftAnkle LeftCollar LeftShoulder LeftElbow LeftWrist",
        "lThigh lShin lFoot lCollar lShldr lForeArm lHand",
        "lfemur ltibia lfoot lclavicle lhumerus lradius lwrist",
        "thigh_l calf_l foot_l clavicle_l upperarm_l lowerarm_l hand_l",
        "Bip01_L_Thigh Bip01_L_Calf Bip01_L_Foot Bip01_L_Clavicle Bip01_L_UpperArm "
        "Bip01_L_Forearm Bip01_L_Hand",
        "UpperLeg_L LowerLeg_L Foot_L Shoulder_L UpperArm_L LowerArm_L Hand_L",
        "LeftLeg LeftShin LeftFoot LeftShoulder LeftArm LeftForeArm LeftHand",
        "thigh.L shin.L foot.L shoulder.L upper_arm.L forearm.L hand.L",
        "LEFTUPLEG LEFTLOWLEG LEFTFOOT LEFTCOLLAR LEFTUPARM LEFTLOWARM LEFTHAND",
    ],
)
def test_common_joint_namings_are_recognised(chain):
    found = recognise(["Hips", *chain.split()], [-1, 0, 1, 2, 0, 4, 5, 6], {}, "clip")
    roles = ["hip", "knee", "ankle", "shoulder", "elbow", "wrist"]
    assert found == {
        f"left_{role}": index for role, index in zip(roles, [1, 2, 3, 5, 6, 7], strict=True)
    }


@pytest.mark.parametrize(
    ("path", "frames", "fps"),
    [
        ("accad/Male1_B3_Walk.bvh", 183, 30),
        ("cmu/16_15.bvh", 472, 120),
        ("cmu/02_01.amc", 343, 120),
        ("deepmimic/humanoid3d_backflip.txt", 29, 16),
        ("mimickit/humanoid_run.pkl", 25, 30),
    ],
)
def test_inspect_reports_real_clips_as_recorded(cli, data, path, frames, fps):
    report = cli("inspect", data / "motion" / path, "--json")
    assert (report["frames"], report["fps"], report["duration"]) == pytest.approx(
        (frames, fps, (frames - 1) / fps)
    )


def test_the_published_clip_with_a_nan_neck_is_refused(cli, data):
    assert "at neck, in 125 frames from 0 to 124" in cli.refuses(
        "inspect", data / "motion/mimickit/humanoid_walk.pkl"
    )
