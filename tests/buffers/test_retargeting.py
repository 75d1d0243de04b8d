import itertools
import os
from pathlib import Path

import mocap
import mujoco
import numpy as np
import pytest
import torch
from support import TINY_FLAGS

from magail.buffers.formats.detect import read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.walk import walk_cycle
from magail.buffers.retarget import pipeline
from magail.envs.body.mjcf import load_mjcf
from magail.envs.body.rig import Rig

AMP = ["train", "--env", "HumanoidDirection", "--algo", "amp", "--steps", 1, *TINY_FLAGS]
ODD_NAMES = ("a{}", "b{}", "c{}", "d{}", "e{}", "f{}", "g{}")


def onto(rig, text):
    Path("clip.bvh").write_text(text)
    return pipeline.clip_for(read_any("clip.bvh", JointMapping()), rig, JointMapping())


def played(model, qpos):
    """MuJoCo's own account of each frame: every geom's height over the floor, and its place."""
    data, heights, places = mujoco.MjData(model), [], []
    for frame in qpos:
        data.qpos[:] = frame
        mujoco.mj_kinematics(model, data)
        heights.append(
            [
                mujoco.mj_geomDistance(model, data, 0, geom, 9, None)
                for geom in range(1, model.ngeom)
            ]
        )
        places.append(data.geom_xpos[1:].copy())
    return np.array(heights), np.array(places)


def assert_sound(model, qpos):
    low, high = model.jnt_range[1:].T
    assert (qpos[:, 7:] >= low - 1e-9).all() and (qpos[:, 7:] <= high + 1e-9).all()
    lowest = played(model, qpos)[0].min(axis=1)
    assert -0.002 < lowest.min() < 0.01


def test_a_clip_keeps_its_timing_and_its_gait_at_the_bodys_size(cli, humanoid):
    Path("walk.bvh").write_text(mocap.bvh())
    report = cli(
        "retarget", "walk.bvh", "--env", "HumanoidDirection", "--out", "walk.npz", "--json"
    )
    clip, model = np.load("walk.npz"), humanoid.model
    qpos, qvel, fps = clip["qpos"], clip["qvel"], clip["fps"]
    assert (len(qpos) - 1) / fps == pytest.approx(2) and 0 < report["error_m"] < 0.04
    assert_sound(model, qpos)
    # Legs of 0.75 m for 84 cm, and the body faces where it goes.
    assert np.linalg.norm(qpos[-1, :2] - qpos[0, :2]) == pytest.approx(2 * 0.753 / 0.84, abs=0.03)
    facing = np.zeros(3)
    mujoco.mju_rotVecQuat(facing, np.array([1.0, 0, 0]), qpos[30, 3:7])
    assert facing[:2] @ qvel[30, :2] > 0.7
    knee = qpos[:, model.joint("left_knee").qposadr[0]]
    assert np.corrcoef(-knee, mocap.stroll(60)[1][:, 1])[0, 1] > 0.7
    moved = qpos[0].copy()
    for before, after in itertools.pairwise(qvel[:61]):
        mujoco.mj_integratePos(model, moved, (before + after) / 2, 1 / fps)
    np.testing.assert_allclose(moved, qpos[60], atol=0.06)


@pytest.mark.parametrize("changes", [{"unit": 0.01}, {"z_up": True}, {"t_pose": 1}, {"t_pose": 12}])
def test_units_axes_and_a_leading_t_pose_change_nothing(humanoid, changes):
    plain, changed = (onto(humanoid.rig, mocap.bvh(**one)) for one in ({}, changes))
    np.testing.assert_allclose(changed.qpos, plain.qpos, atol=2e-3)


def test_copies_at_30_60_and_120_hz_give_the_same_pairs(humanoid):
    libraries = [
        MotionLibrary([onto(humanoid.rig, mocap.bvh(fps))], humanoid.rig, 0.015)
        for fps in (30, 60, 120)
    ]
    first, *others = (
        library.sample(500, torch.Generator().manual_seed(0)) for library in libraries
    )
    for other in others:
        for key in ("state", "next_state"):
            gap = (getattr(first, key) - getattr(other, key)).abs()
            assert gap[:, :22].max() < 0.01 and gap[:, 22:].mean() < 0.01


def test_the_built_in_walk_loops_with_planted_feet(humanoid):
    clip = pipeline.clip_for(walk_cycle(), humanoid.rig, JointMapping())
    assert_sound(humanoid.model, clip.qpos)
    np.testing.assert_allclose(clip.qpos[-1, 2:], clip.qpos[0, 2:], atol=1e-6)
    np.testing.assert_allclose(clip.qvel[-1], clip.qvel[0], atol=1e-6)
    heights, places = played(humanoid.model, clip.qpos)
    foot = humanoid.model.geom("left_foot").id - 1
    down = (heights[1:, foot] < 0.003) & (heights[:-1, foot] < 0.003)
    speed = np.linalg.norm(np.diff(places[:, foot, :2], axis=0), axis=1) * clip.fps
    assert 0.45 < down.mean() < 0.65 and speed[down].mean() < 0.05 and clip.qvel[:, 0].mean() > 1.3


def test_a_mapping_file_names_an_unknown_skeleton(cli, humanoid):
    Path("odd.bvh").write_text(mocap.bvh(names=ODD_NAMES))
    assert "Its joints are Hips, aLeft" in cli.refuses("retarget", "odd.bvh", "--out", "odd.npz")
    roles = dict(zip(["hip", "knee", "ankle", "shoulder", "elbow", "wrist"], "abcefg", strict=True))
    lines = [
        f"  {side.lower()}_{role}: {name}{side}"
        for role, name in roles.items()
        for side in ("Left", "Right")
    ]
    Path("map.yaml").write_text("\n".join(["joints:", *lines]))
    cli("retarget", "odd.bvh", "--out", "odd.npz", "--mapping", "map.yaml")
    np.testing.assert_allclose(
        np.load("odd.npz")["qpos"], onto(humanoid.rig, mocap.bvh()).qpos, atol=1e-9
    )
    Path("map.yaml").write_text("joints: {left_nee: bLeft}")
    assert "Did you mean left_knee?" in cli.refuses(
        "retarget", "odd.bvh", "--out", "x.npz", "--mapping", "map.yaml"
    )


def ball_jointed_body():
    def link(name, pos, inner="", joint='type="ball"'):
        return f'<body name="{name}" pos="{pos}"><joint {joint}/><geom size="0.03"/>{inner}</body>'

    limbs = ""
    for side, y in (("l", 1), ("r", -1)):
        foot = (
            f'<body name="foot_{side}" pos="0 0 -0.3"><joint axis="0 1 0"/><geom type="box" '
            'pos="0.03 0 -0.02" size="0.07 0.03 0.02"/></body>'
        )
        limbs += link(
            f"thigh_{side}",
            f"0 {0.07 * y} 0",
            link(f"calf_{side}", "0 0 -0.3", foot, 'axis="0 1 0" range="0 150"'),
        )
        hand = f'<geom name="hand_{side}" pos="0 0 -0.2" size="0.03"/>'
        limbs += link(
            f"upperarm_{side}",
            f"0 {0.15 * y} 0.35",
            link(f"lowerarm_{side}", "0 0 -0.2", hand, 'axis="0 1 0" range="-150 0"'),
        )
    return (
        '<mujoco><worldbody><geom type="plane" size="0 0 1"/><body pos="0 0 1"><freejoint/><geom '
        f'size="0.04"/>{limbs}</body></worldbody></mujoco>'
    )


def test_any_mjcf_body_takes_a_clip_and_gives_its_clips_to_another(cli, humanoid):
    Path("small.xml").write_text(ball_jointed_body())
    Path("walk.bvh").write_text(mocap.bvh())
    assert (
        cli("retarget", "walk.bvh", "--env", "small.xml", "--out", "small.npz", "--json")["error_m"]
        < 0.02
    )
    assert played(load_mjcf(Path("small.xml")), np.load("small.npz")["qpos"])[
        0
    ].min() == pytest.approx(0, abs=0.003)
    Path("map.yaml").write_text("skeleton: small.xml")
    cli("retarget", "small.npz", "--mapping", "map.yaml", "--out", "back.npz")
    direct = onto(humanoid.rig, mocap.bvh()).qpos
    assert np.abs(np.load("back.npz")["qpos"] - direct).mean() < 0.06


@pytest.mark.slow
def test_train_caches_its_retargeting_and_survives_a_damaged_cache(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MAGAIL_CACHE", "cache")
    Path("walk.bvh").write_text(mocap.bvh(seconds=0.5))
    calls, real = [], pipeline.retarget
    monkeypatch.setattr(pipeline, "retarget", lambda *args: calls.append(1) or real(*args))
    for expected in (1, 1):
        assert "retargeting left 0.0" in cli(*AMP, "--expert", "walk.bvh")
        assert len(calls) == expected
    (cached,) = Path("cache/clips").iterdir()
    cached.write_bytes(b"PK damaged")
    cli(*AMP, "--expert", "walk.bvh")
    assert len(calls) == 2


@pytest.mark.slow
def test_one_bad_clip_stops_a_folder_unless_it_is_skipped(cli):
    os.mkdir("clips")
    Path("clips/good.bvh").write_text(mocap.bvh())
    Path("clips/cut.bvh").write_text(mocap.bvh()[:4000])
    Path("clips/README.md").write_text("Our clips.")
    for command in (
        [*AMP, "--expert", "clips", "--out", "run"],
        ["retarget", "clips", "--out", "made"],
    ):
        message = cli.refuses(*command)
        assert "clips/cut.bvh is cut short" in message and "--skip-bad" in message
        assert "cut.bvh" in cli(*command, "--skip-bad")
    assert os.listdir("made") == ["good.npz"]
    # The folder is searched for the clips that the model learned from.
    assert (
        cli("eval", "--model", "run", "--expert", ".", "--episodes", 1, "--json")["pose_error"][
            "body"
        ]
        > 0.05
    )
    assert "pose_error" not in cli("eval", "--model", "run", "--episodes", 1, "--json")


@pytest.mark.parametrize(
    "path",
    [
        "accad/Male1_C11_RunTurnLeft90.bvh",
        "cmu/16_36.bvh",
        "cmu/141_16.bvh",
        "cmu/02_01.amc",
        "deepmimic/humanoid3d_kick.txt",
        "deepmimic/humanoid3d_backflip.txt",
        "mimickit/humanoid_run.pkl",
    ],
)
@pytest.mark.parametrize("body", ["gymnasium", "mimickit"])
@pytest.mark.slow
def test_real_clips_need_no_mapping(data, humanoid, path, body):
    rig = (
        humanoid.rig
        if body == "gymnasium"
        else Rig(load_mjcf(data / "motion/mimickit/humanoid.xml"), body)
    )
    motion = read_any(data / "motion" / path, JointMapping())
    clip = pipeline.clip_for(motion, rig, JointMapping())
    assert_sound(rig.model, clip.qpos)
    assert clip.error < 0.06 and clip.duration == pytest.approx(motion.duration, abs=0.1)
    is_twisted = body == "mimickit" and "kick" in path
    assert any("twisted" in note for note in clip.notes) == is_twisted
    assert bool(clip.notes) == ("16_36" in path or is_twisted)
