"""Retargeting keeps the motion, says where it could not, or asks."""

import dataclasses
from pathlib import Path

import mocap
import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from support import ROOT, TINY

import magail
from magail import InputError
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.walk import walk_cycle
from magail.buffers.retarget.pipeline import retarget
from magail.envs import EnvSource
from magail.envs.body.rig import Rig

WALK = dataclasses.replace(walk_cycle(), loop=False)
BODY = (ROOT / "envs/assets/character.xml").read_text()
Y_UP = Rotation.from_euler("x", -90, degrees=True).as_matrix().T


def column(name):
    return WALK.joints.index(name)


def onto(motion, rig=None, **mapping):
    return retarget(motion, rig or EnvSource("Character").rig, JointMapping(**mapping))


def posed(positions, **changes):
    return dataclasses.replace(WALK, positions=positions, **changes)


def on_hands(degrees, shift=(0.0, 0.0, 0.0)):
    """A straight body that leans so far from upright, on its hands. In the file y is up."""
    pose = WALK.positions[:1].repeat(WALK.frames, axis=0)
    pose[..., 0] = 0.13 * np.char.endswith(WALK.joints, "toe")
    pose = pose @ Rotation.from_euler("y", degrees, degrees=True).as_matrix().T
    for side in ("left", "right"):
        for joint, drop in (("elbow", (0.02, 0, -0.28)), ("wrist", (0, 0, -0.55))):
            pose[:, column(f"{side}_{joint}")] = pose[:, column(f"{side}_shoulder")] + drop
    pose[..., 2] += 0.03 - pose[..., 2].min()
    pose[..., 0] -= pose[..., 0].mean()
    return posed((pose + shift) @ Y_UP, up="")


def tilt(clip):
    return np.degrees(np.arccos(1 - 2 * (clip.qpos[:, 4:6] ** 2).sum(axis=1))).mean()


@pytest.mark.parametrize("degrees", [68, 170])
def test_a_push_up_and_a_handstand_are_not_stood_upright(degrees):
    result, rig = onto(on_hands(degrees)), EnvSource("Character").rig
    ends = [rig.landmarks[f"{s}_{part}"] for part in ("hip", "shoulder") for s in ("left", "right")]
    places = rig.pose(torch.tensor(result.clip.qpos)).locate(ends).mean(dim=0).numpy()
    trunk = places[2:].mean(axis=0) - places[:2].mean(axis=0)
    assert np.degrees(np.arctan2(trunk[0], trunk[2])) == pytest.approx(degrees, abs=10)
    assert result.differences["contact_m"] < 0.03


def test_where_the_floor_does_not_tell_the_up_axis_it_asks():
    motion = on_hands(80, (5, 5, 5))
    with pytest.raises(InputError, match="which way is up.*`up: "):
        onto(motion)
    assert tilt(onto(motion, up="y").clip) == pytest.approx(80, abs=10)


@pytest.mark.parametrize("speed", [0, 3])
def test_hands_on_the_floor_are_named_before_training(speed):
    positions = on_hands(170).positions.copy()
    positions[..., 0] += speed * WALK.times[:, None]
    for side in ("left", "right"):  # arms that are longer than the body's
        positions[:, column(f"{side}_wrist"), 1] -= 0.12
    motion = posed(positions - (0, positions[..., 1].min() - 0.03, 0), up="y")
    assert onto(motion).differences["contact_m"] < 0.03
    assert (
        "left_hand"
        in magail.Trainer("Character", [motion], "amp", **TINY).source.kwargs["ground_links"]
    )
    with pytest.raises(InputError, match="hand.*ground_links"):
        magail.Trainer("Character", [motion], "amp", env_kwargs={"ground_links": "*foot"}, **TINY)


@pytest.mark.parametrize("held", [0, 10])
def test_a_walk_with_spread_arms_is_no_t_pose(held):
    positions = WALK.positions.copy()
    for side, sign in (("left", 1), ("right", -1)):
        shoulder = positions[:, column(f"{side}_shoulder")]
        for joint, out in (("elbow", (0, 0.29, 0)), ("wrist", (0.02, 0.55, 0))):
            positions[:, column(f"{side}_{joint}")] = shoulder + np.multiply(out, (1, sign, 1))
    positions[..., 0] *= 0.6  # short steps, in which the legs stay nearly upright
    positions[-5:, column("left_wrist"), 2] -= 0.35
    positions = np.concatenate([positions[:1].repeat(held, axis=0), positions])
    motion = posed(positions, times=np.arange(len(positions)) * 0.03)
    assert onto(motion).clip.duration == pytest.approx(1.5)


def test_legs_that_brush_past_each_other_do_not_twist(humanoid):
    positions = WALK.positions.copy()
    positions[
        :, np.char.endswith(WALK.joints, "knee") | np.char.endswith(WALK.joints, "ankle"), 1
    ] *= 0.2
    clip = onto(posed(positions), humanoid.rig).clip
    twists = [humanoid.model.joint(f"{side}_hip_z").dofadr[0] for side in ("left", "right")]
    # The thighs must turn a little to pass each other. A snap is faster than 15 rad/s.
    assert np.abs(clip.qvel[:, twists]).max() < 10


def rig_of(change):
    spec = mujoco.MjSpec.from_string(BODY)
    change(spec)
    return Rig(spec.compile(), "it")


@pytest.mark.parametrize("quat", [(1, -1, 0, 0), (1, 0, 0, 1), (0, 0, 0, 1)])
def test_a_body_that_is_stored_facing_another_way_moves_the_same(quat):
    rig = rig_of(lambda spec: setattr(spec.worldbody.first_body(), "quat", quat))
    clip = onto(WALK, rig).clip
    np.testing.assert_allclose(clip.qpos, onto(WALK).clip.qpos, atol=1e-4)
    assert "turned it to stand upright" in clip.notes[0]


def test_a_body_with_left_and_right_named_the_wrong_way_round_moves_the_same():
    text = BODY.replace("left", "\0").replace("right", "left").replace("\0", "right")
    clip = onto(WALK, Rig(mujoco.MjModel.from_xml_string(text), "it")).clip
    np.testing.assert_allclose(clip.qpos, onto(WALK).clip.qpos, atol=1e-6)


def test_a_geoms_name_does_not_hide_a_links():
    def rename(spec):
        for side in ("left", "right"):
            spec.body(f"{side}_shin").add_geom(name=f"{side}_calf", size=(0.01, 0.01, 0))
            spec.body(f"{side}_shin").name = f"{side}_tibia"

    assert onto(WALK, rig_of(rename)).clip.error < 0.01


def test_what_the_body_cannot_follow_is_noted_and_a_gross_miss_refused():
    def stiff_arms(spec):
        for joint in spec.joints:
            joint.range = (
                (-1, 1) if "shoulder" in joint.name or "elbow" in joint.name else joint.range
            )

    def arms_up(frames):
        positions = WALK.positions.copy()
        for joint in ("elbow", "wrist"):
            reach = positions[frames, column(f"left_{joint}")]
            reach[:, 2] = 2 * positions[frames, column("left_shoulder"), 2] - reach[:, 2]
        return posed(positions, times=3 * WALK.times)

    with pytest.raises(InputError, match="on average, an arm or a leg points"):
        onto(arms_up(slice(None)), rig_of(stiff_arms))
    assert (
        "an arm or a leg points" in onto(arms_up(slice(43, None)), rig_of(stiff_arms)).clip.notes[0]
    )


def test_the_command_reports_the_differences(cli):
    Path("walk.bvh").write_text(mocap.bvh(seconds=0.5))
    report = cli("retarget", "walk.bvh", "--out", "walk.npz", "--json")
    assert report["trunk_degrees"] < 5 and report["facing_degrees"] < 5 and report["notes"] == []
