"""SMPL and poselib files of one motion: a raised knee and a lowered arm, travelling forwards."""

import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from magail import InputError
from magail.buffers.formats.detect import expand, read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.retarget.pipeline import retarget
from magail.envs import EnvSource

FRAMES = 13
POSES = np.zeros((FRAMES, 55, 3))
POSES[:, 1, 0], POSES[:, 4, 0], POSES[:, 16, 2] = -np.pi / 2, np.pi / 2, -1.4
TRAVEL = np.outer(np.arange(FRAMES), (0, 0, 0.01)) + np.array([0, 1.17, 0])
STAND = Rotation.from_euler("x", 90, degrees=True)  # from y up to z up


def amass(joints, **more):
    poses = POSES[:, :joints].copy()
    poses[:, 0] = STAND.as_rotvec()
    return {"poses": poses.reshape(FRAMES, -1), "trans": STAND.apply(TRAVEL)} | more


def aist():
    poses = POSES[:, :24].reshape(FRAMES, -1)
    return {"smpl_poses": poses, "smpl_trans": TRAVEL * 93, "smpl_scaling": np.array([93.0])}


def read(content, fps=0.0):
    if "smpl_poses" in content:
        Path(name := "a.pkl").write_bytes(pickle.dumps(content))
    elif "skeleton_tree" in content:
        np.save(name := "a.npy", content)
    else:
        np.savez(name := "a.npz", **content)
    return read_any(name, JointMapping(fps=fps))


PARTS = {"global_orient": POSES[:, 0], "body_pose": POSES[:, 1:22], "transl": TRAVEL, "fps": 60}
Y_UP = {"poses": POSES[:, :24], "trans": TRAVEL, "mocap_framerate": 60}


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (amass(52, mocap_framerate=60.0, gender="male", betas=np.ones(16)), "SMPL-H"),
        (amass(55, mocap_frame_rate=np.array([60]), labels=np.array([Path()])), "SMPL-X"),
        (aist(), "AIST++"),
        (PARTS, "SMPL"),
        (Y_UP, "SMPL"),
    ],
)
def test_each_layout_gives_the_same_motion_on_the_character(content, format):
    motion, rig = read(content), EnvSource("Character").rig
    assert (motion.format, motion.duration) == (format, pytest.approx(0.2))
    clip = retarget(motion, rig, JointMapping()).clip
    places = rig.pose(torch.tensor(clip.qpos)).locate(list(rig.landmarks.values())).numpy()
    at = dict(zip(rig.landmarks, places[6], strict=True))
    forward = (clip.qpos[-1] - clip.qpos[0])[:3]
    assert np.linalg.norm(forward) == pytest.approx(0.125, abs=0.03)
    thigh = at["left_knee"] - at["left_hip"]
    assert thigh @ forward > 0.95 * np.linalg.norm(thigh) * np.linalg.norm(forward)
    assert at["right_ankle"][2] < 0.12 and at["right_wrist"][2] - at["left_wrist"][2] > 0.35


def test_a_frame_rate_that_is_not_stated_must_be_given():
    with pytest.raises(InputError, match="does not state its frame rate.*--clip-fps"):
        read(amass(24))
    given = read(amass(24), fps=120)
    assert (given.duration, given.notes) == (pytest.approx(0.1), ())


@pytest.mark.parametrize(
    "clock",
    [
        {"frame_rate": 15},
        {"FPS": [15]},
        {"frequency": 15.0},
        {"dt": 1 / 15},
        {"timestamps": 100 + np.arange(FRAMES) / 15},
    ],
)
def test_a_rate_counts_under_any_usual_key(clock):
    assert read(amass(24, **clock)).duration == pytest.approx(0.8)


@pytest.mark.parametrize("travel", [TRAVEL * 100, TRAVEL * 1000, (TRAVEL + 9 * TRAVEL[0]) * 10])
def test_travel_that_is_not_in_metres_is_refused(travel):
    with pytest.raises(InputError, match="trans is not in metres.*centimetres"):
        read(Y_UP | {"trans": travel})


def test_gvhmr_gives_its_motion_in_the_world():
    world = {key: torch.tensor(PARTS[key]) for key in ("global_orient", "body_pose", "transl")}
    camera = world | {"transl": torch.zeros(FRAMES, 3)}
    torch.save({"smpl_params_incam": camera, "smpl_params_global": world}, "a.pt")
    motion = read_any("a.pt", JointMapping())
    assert (motion.format, motion.up, motion.duration) == ("GVHMR", "y", pytest.approx(0.4))
    np.testing.assert_allclose(motion.positions, read(PARTS).positions)
    assert read_any("a.pt", JointMapping(fps=60)).duration == pytest.approx(0.2)
    torch.save({"smpl_params_incam": camera}, "a.pt")
    with pytest.raises(InputError, match="camera's frame"):
        read_any("a.pt", JointMapping())


def test_a_body_that_lies_on_the_floor_keeps_amass_s_up_axis():
    content = amass(52, mocap_framerate=60)
    content["poses"][:, :3], content["trans"][:] = 0, (0, 0, 0.1)
    assert read(content).up == "z"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"poses": POSES}, "lacks the root's travel"),
        ({"pose_body": POSES[:, 1:22], "trans": TRAVEL}, "lacks the root's orientation"),
        ({"poses": np.zeros((FRAMES, 24, 3, 3)), "trans": TRAVEL}, "rotation vectors"),
        (amass(24, trans=TRAVEL[1:]), r"\(12, 3\) for trans"),
        (amass(24, mocap_framerate=0), "an fps of 0"),
        (amass(24, poses=np.full((FRAMES, 72), np.nan)), "not finite at pelvis"),
        (aist() | {"smpl_scaling": np.zeros(1)}, "smpl_scaling"),
        ({"poses": np.zeros((0, 72)), "trans": np.zeros((0, 3)), "fps": 30}, "too short"),
    ],
)
def test_a_faulty_file_is_told_its_fault(content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_amass_s_shape_files_are_passed_over():
    Path("subject").mkdir()
    for name in ("shape", "neutral_stagei"):
        np.savez(f"subject/{name}.npz", betas=np.ones(16))
    np.savez("subject/walk_stageii.npz", **amass(55))
    (entry,) = expand(["subject"], notes := [])
    assert entry.source.name == "walk_stageii.npz" and "neutral_stagei.npz, shape.npz" in notes[0]


@pytest.mark.parametrize("is_local", [True, False])
def test_poselib(is_local):
    def tensor(values):
        return {"arr": np.array(values), "context": {"dtype": "float32"}}

    angles = [[90], [90], [0]] if is_local else [[90], [180], [180]]
    tree = OrderedDict(node_names=["a", "b", "c"], parent_indices=tensor([-1, 0, 1]))
    tree["local_translation"] = tensor([[9, 9, 9], [1, 0, 0], [2, 0, 5]])
    content = OrderedDict(skeleton_tree=tree, is_local=is_local, fps=30)
    content["rotation"] = tensor([Rotation.from_euler("z", angles, degrees=True).as_quat()] * 2)
    content["root_translation"] = tensor([[0, 0, 1]] * 2)
    motion = read(content)
    np.testing.assert_allclose(motion.positions[1], [[0, 0, 1], [0, 1, 1], [-2, 1, 6]], atol=1e-9)
    assert (motion.up, motion.fps) == ("z", pytest.approx(30))
    del content["fps"]
    content["rotation"]["arr"] = content["rotation"]["arr"][0]
    with pytest.raises(InputError, match="one pose"):
        read(content)
