"""Motion goes onto any biped, between quadrupeds and between robots. MuJoCo judges the result."""

import dataclasses
from pathlib import Path

import made_up
import mocap
import mujoco
import numpy as np
import pytest
import robots
from made_up import BIPEDS, QUADRUPEDS, SHIN, SIDES, THIGH, biped, quadruped, robot
from scipy.spatial.transform import Rotation

from magail import InputError
from magail.buffers.formats.detect import read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion import walk
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.robot import in_file_frame
from magail.buffers.retarget import verify
from magail.buffers.retarget.paths import plumb_paths
from magail.buffers.retarget.pipeline import clip_for, retarget
from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot

WALK = dataclasses.replace(walk.walk_cycle(), loop=False)


def played(qpos, called):
    """Each link's positions and rotations in the robot's own file, by what it really is."""
    model = mujoco.MjModel.from_xml_path("it.xml")
    data = mujoco.MjData(model)
    positions, rotations = [], []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        positions.append(data.xpos.copy())
        rotations.append(data.xmat.reshape(-1, 3, 3).copy())
    ids = {name: model.body(own).id for name, own in called.items()}
    return [{name: np.array(of)[:, i] for name, i in ids.items()} for of in (positions, rotations)]


@pytest.mark.parametrize("kind", BIPEDS)
def test_a_walk_goes_onto_any_biped(kind):
    built, drawn = BIPEDS[kind]
    links = biped(**built)
    body = robot(links, **drawn)
    clip = retarget(WALK, body.rig, JointMapping()).clip
    assert clip.notes == ()
    called = made_up.names_of(links, drawn.get("names", "own"))
    at, turned = played(in_file_frame(clip, body.rig).qpos, called)
    frame = Rotation.from_euler("xyz", drawn.get("frame", (0, 0, 0)), degrees=True)
    forward, left, up = frame.apply(np.eye(3))

    stride = walk.STRIDE * drawn.get("size", 1) * (THIGH + SHIN) / (walk.THIGH + walk.SHIN)
    assert np.ptp(at["left_thigh"][[0, -1], 0]) == pytest.approx(stride, rel=0.03)
    assert (turned["pelvis"] @ up)[:, 2].min() > np.cos(np.radians(8))
    assert (turned["pelvis"] @ forward)[:, 0].min() > 0.97
    for side in SIDES:
        assert (turned[f"{side}_shin"] @ left)[:, 1].min() > 0.95
    gap = at["left_shin"] - at["right_shin"]
    assert gap[:, 1].min() > 0
    if "left_ankle" in at:
        source = WALK.positions[:, [WALK.joints.index(f"{side}_ankle") for side in SIDES], 0]
        assert (
            np.corrcoef((at["left_ankle"] - at["right_ankle"])[:, 0], source @ (1, -1))[0, 1] > 0.99
        )
    if "left_forearm" in at:
        elbow = clip.qpos[:, body.model.joint(called["left_forearm"]).qposadr[0]]
        assert np.ptp(elbow) == pytest.approx(0.3, abs=0.1)  # as in the source
    for name in {"left_thumb0", "head", "tail0"} & called.keys():
        assert not clip.qpos[:, body.model.joint(called[name]).qposadr[0]].any()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"left_hip_roll": -0.4, "right_hip_roll": -0.4}, "legs cross"),
        ({"left_thigh": 1.2}, "a leg is twisted"),
        ({"waist": -0.6, "left_hip_pitch": -0.6, "right_hip_pitch": -0.6}, "pelvis tilts 3"),
    ],
)
def test_the_last_check_catches_what_the_landmarks_hide(changes, words):
    body = robot(biped(ankles=0))
    clip = retarget(WALK, body.rig, JointMapping()).clip
    qpos = clip.qpos.copy()
    for joint, change in changes.items():
        qpos[:, body.model.joint(joint).qposadr[0]] += change
    root = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    root = root * Rotation.from_euler("y", -changes.get("waist", 0))
    qpos[:, 3:7] = root.as_quat(scalar_first=True)
    spoiled = dataclasses.replace(clip, qpos=qpos)
    measured = verify.differences(plumb_paths(body.rig, clip.qpos), spoiled, body.rig)
    try:
        said = " ".join(verify.verify(measured, spoiled, body.rig)[1])
    except InputError as error:
        said = str(error)
    assert words in said


@pytest.mark.slow
@pytest.mark.parametrize("other", ["torso as root", "no arms, a tail", "bird"])
def test_a_robots_clip_goes_onto_another_robot(other):
    built, drawn = BIPEDS[other]
    source = robot(biped(**built), **drawn)
    clip = in_file_frame(retarget(WALK, source.rig, JointMapping()).clip, source.rig)
    Path("it.xml").rename("source.xml")
    body = robot(biped(head=True))
    direct = retarget(WALK, body.rig, JointMapping()).clip
    result = clip_for(clip, body.rig, JointMapping(skeleton=Path("source.xml")))
    legs = body.model.jnt_qposadr[[joint for leg in body.anatomy.legs for joint in leg.joints]]
    assert result.notes == ()
    assert np.abs(result.qpos - direct.qpos)[:, legs].mean() < 0.04


@pytest.mark.parametrize("kind", QUADRUPEDS)
def test_a_trot_goes_onto_any_quadruped_by_where_its_legs_are(kind):
    built, drawn = QUADRUPEDS[kind]
    links = quadruped(**built)
    body = robot(links, **drawn)
    qpos, toes = robots.trot()
    qpos[:, 7] += 0.2  # the front left foot steps wide
    Path("dog.xml").write_text(robots.mjcf())
    clip = clip_for(Clip("trot", qpos, None, 50), body.rig, JointMapping(skeleton=Path("dog.xml")))
    called = made_up.names_of(links, drawn.get("names", "own"))
    at, turned = played(in_file_frame(clip, body.rig).qpos, called)
    bone = built.get("bone", 0.25)
    scale = bone / robots.BONE
    down = Rotation.from_euler("xyz", drawn.get("frame", (0, 0, 0)), degrees=True).apply(
        [0, 0, -bone]
    )
    assert clip.qpos[-1, 0] == pytest.approx(scale * qpos[-1, 0], rel=0.02)
    legs = [f"{side}_{end}" for end in ("front", "hind") for side in SIDES]
    for index, leg in enumerate(legs):
        span = at[f"{leg}_shin"] + turned[f"{leg}_shin"] @ down - at[f"{leg}_thigh"]
        ahead = toes[:, index, 0] - 0.2 * (1 if index < 2 else -1)
        assert span[:, 0] == pytest.approx(scale * ahead, abs=0.012)
        assert (np.abs(span[:, 1]).mean() > 0.1 * bone) == (index == 0)


def test_motion_of_another_number_of_legs_is_refused_without_naming_what_it_lacks():
    with pytest.raises(InputError, match="stands on 4 legs") as refusal:
        retarget(WALK, robot(quadruped()).rig, JointMapping())
    assert "wrist" not in str(refusal.value)


@pytest.mark.parametrize("name", ["go1.xml", "anymal_c.xml"])
def test_the_go2s_trot_needs_no_mapping_and_keeps_its_sides(data, name):
    found = read_any(data / "robots/go2/clips/go2_trot.pkl", JointMapping())
    go2 = Robot(read_body(data / "robots/go2/go2_primitives.xml"))
    assert np.array_equal(clip_for(found, go2.rig, JointMapping()).qpos[:, 7:], found.qpos[:, 7:])
    body = Robot(read_body(data / "robots/others" / name))
    clip = clip_for(found, body.rig, JointMapping())
    assert "retargeted from" in clip.notes[0]
    front_left = body.model.joint("FL_thigh_joint" if name == "go1.xml" else "LF_HFE").qposadr[0]
    assert np.corrcoef(clip.qpos[:, front_left], found.qpos[:, 8])[0, 1] > 0.95


def test_the_command_says_what_it_found_and_writes_a_clip_for_the_robots_own_file(cli):
    Path("it.xml").write_text(made_up.mjcf(biped(), on_floor=True, frame=(0, 0, 90)))
    Path("walk.bvh").write_text(mocap.bvh(seconds=0.5))
    assert "knee left_shin" in cli("retarget", "walk.bvh", "--env", "it.xml", "--out", "walk.npz")
    at, _ = played(np.load("walk.npz")["qpos"], {f"{side}_foot": f"{side}_foot" for side in SIDES})
    lower = np.minimum(at["left_foot"], at["right_foot"])[:, 2]
    assert np.median(lower) == pytest.approx(made_up.ANKLE, abs=0.03)
    report = cli("inspect", "walk.npz", "--env", "Robot", "--body", "it.xml", "--json")
    assert report["fits"] and not any("onto the floor" in note for note in report["notes"])
