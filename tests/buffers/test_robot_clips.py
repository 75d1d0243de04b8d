import json
import pickle
from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots

from magail import InputError
from magail.config.run import RunConfig
from magail.envs import EnvSource
from magail.experts.load import load_expert

QPOS, TOES = robots.trot()
PYBULLET = [1, 0, 3, 2]  # FR, FL, RR, RL


def loaded(path, body="dog.xml", **options):
    Path("dog.xml").write_text(robots.mjcf())
    found = load_expert([path], EnvSource("Robot", {"body": body}), RunConfig(**options))
    return found.data.clips[0], " ".join(found.notes)


def csv(rows):
    np.savetxt("clip", rows, delimiter=",")


def gmr(qpos):
    rows = robots.xyzw(qpos)
    parts = {"root_pos": rows[:, :3], "root_rot": rows[:, 3:7], "dof_pos": rows[:, 7:]}
    Path("clip").write_bytes(pickle.dumps({"fps": 50} | parts))


def npz(order=slice(None), stretch=1.0):
    model = mujoco.MjModel.from_xml_string(robots.mjcf())
    data, bodies = mujoco.MjData(model), []
    for data.qpos[:] in QPOS:
        mujoco.mj_kinematics(model, data)
        bodies.append(np.hstack([data.xpos[1:] * stretch, data.xquat[1:]]))
    bodies = np.array(bodies)[:, np.append(0, 1 + np.arange(12)[order])]
    arrays = {"body_pos_w": bodies[..., :3], "body_quat_w": bodies[..., 3:]}
    with open("clip", "wb") as file:
        np.savez(file, fps=[50], joint_pos=QPOS[:, 7:][:, order], **arrays)


def dog(legs, toes):
    frames = [robots.xyzw(QPOS)[:, :7], QPOS[:, 7:].reshape(-1, 4, 3)[:, legs].reshape(-1, 12)]
    frames += [TOES[:, legs].reshape(-1, 12), np.zeros((len(QPOS), 30))] * toes
    content = {"LoopMode": "Wrap", "FrameDuration": 0.02, "Frames": np.hstack(frames).tolist()}
    Path("clip").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("write", "note"),
    [
        (lambda: csv(robots.xyzw(QPOS)), ""),
        (lambda: csv(QPOS), "xyzw against wxyz"),
        (lambda: gmr(QPOS), ""),
        (lambda: robots.write_mimickit("clip", QPOS), ""),
        (npz, ""),
        (lambda: npz(np.arange(12).reshape(4, 3).T.ravel()), "Isaac's order"),
        (lambda: dog(PYBULLET, True), "legs in the robot's order"),
        (lambda: dog([0, 1, 2, 3], True), ""),
        (lambda: dog(PYBULLET, False), "legs in the robot's order"),
        (lambda: gmr(QPOS - np.eye(19)[2] * 0.05), "0.050 m under"),
    ],
)
def test_every_format_gives_the_same_motion(write, note):
    write()
    clip, notes = loaded("clip", clip_fps=50)
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-5)
    assert clip.fps == pytest.approx(50) and note in notes and bool(notes) == bool(note)


def test_wxyz_where_the_file_has_xyzw_is_told_by_the_sliding_feet():
    gmr(robots.xyzw(robots.trot(speed=0.8)[0]))
    assert loaded("clip")[0].qpos[0, 3:7].tolist() == [1, 0, 0, 0]


def changed(frames, column, by):
    qpos = QPOS.copy()
    qpos[frames, column] += by
    return qpos


def test_a_stray_first_frame_is_dropped_and_named():
    gmr(changed(0, 0, 1.4))
    clip, notes = loaded("clip")
    assert clip.frames == 50 and np.abs(clip.qvel[:, :3]).max() < 0.5 and "dropped frame 0" in notes


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda: gmr(changed(slice(20, None), 0, 1)), "jumps from frame 19 to frame 20"),
        (lambda: gmr(changed(slice(None), 9, 1.6)), "FL_calf is at .* in frame"),
        (
            lambda: gmr(QPOS[:, :-1]),
            "another robot: .* 11 joint angles a frame, but dog.xml has 12",
        ),
        (lambda: npz(stretch=1.5), "another robot: on dog.xml, its joint angles"),
        (lambda: gmr(changed(slice(None), 2, 30)), "must be metres"),
    ],
)
def test_a_clip_that_the_robot_cannot_do_is_refused(write, words):
    write()
    with pytest.raises(InputError, match=words):
        loaded("clip")


def test_a_urdfs_speed_limit_holds():
    Path("dog.urdf").write_text(robots.urdf())
    csv(robots.xyzw(QPOS))
    with pytest.raises(
        InputError, match="FR_thigh turns at .* rad/s in frame .* limit is 21.*--clip-fps"
    ):
        loaded("clip", "dog.urdf", clip_fps=400)


def test_real_clips(data):
    g1, clips = data / "robots/g1/g1_primitives.xml", data / "robots/g1/clips"
    table, arrays = (
        loaded(clips / f"M_ShortMove14.{e}", g1, clip_fps=60)[0] for e in ("csv", "npz")
    )
    np.testing.assert_allclose(table.qpos[:392], arrays.qpos, atol=1e-4)
    clip, notes = loaded(clips / "0807_yanjie_walk_010.pkl", g1)
    assert np.abs(clip.qvel[:, :3]).max() < 3 and "frame 0, at which the root moves 1.38 m" in notes
    assert "legs" in loaded(data / "robots/a1/clips/trot0.txt", data / "robots/a1/a1.urdf")[1]


def test_a_flip_is_spread_over_the_frames_around_it():
    flipped = changed(slice(20, None), 7, 1.1)
    flipped[:, 7] -= 0.55
    gmr(flipped)
    clip, notes = loaded("clip")
    assert "after frame 19, where FL_hip turns 1.10 rad" in notes
    assert np.abs(np.diff(clip.qpos[:, 7])).max() <= 8 / 50
    np.testing.assert_allclose(clip.qpos[np.r_[:16, 24:51]], flipped[np.r_[:16, 24:51]], atol=1e-9)
    np.testing.assert_allclose(clip.qpos[:, 8:], QPOS[:, 8:], atol=1e-9)


@pytest.mark.parametrize(("column", "note"), [(7, "repaired joints"), (0, "the root's pose")])
@pytest.mark.parametrize("frames", [[20], [20, 21], [1]])
def test_frames_that_stray_and_come_back_are_replaced(frames, column, note):
    gmr(changed(frames, column, 1.5))
    clip, notes = loaded("clip")
    assert note in notes
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-9)


def test_a_clip_that_flips_all_the_time_is_refused():
    gmr(changed(slice(5, 46, 8), 7, 1.5))
    with pytest.raises(InputError, match="jumps 12 times in 1.0 s"):
        loaded("clip")
