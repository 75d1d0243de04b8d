"""A robot is what its file and its config say, or it is refused by name."""

import contextlib
import dataclasses
import struct
from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from magail import InputError
from magail.buffers.motion.clip import Clip
from magail.buffers.retarget.sources import on_body
from magail.envs import EnvSource
from magail.envs.body.file import is_same_body, read_body
from magail.envs.body.meshes import read_text_stl
from magail.envs.body.rig import Rig
from magail.envs.body.robot import Robot
from magail.envs.body.servos import Character
from magail.envs.features.reference import Reference

CALVES = [name for name in robots.NAMES if name.endswith("calf")]
CALF_LIMIT = '<limit lower="-2.6" upper="-0.7" effort="40" velocity="21"/>'
MOTOR = '<motor joint="{}" ctrlrange="-20 20"/>'
BOTH_KINDS = pytest.mark.parametrize("kind", [Robot, Character])


def body_of(text, config="", revision=5):
    is_urdf = "<robot" in text
    name = "dog.urdf" if is_urdf else "dog.xml"
    Path(name).write_text(text)
    Path("dog.yaml").write_text(f"{'urdf' if is_urdf else 'mjcf'}: {name}\n{config}")
    return read_body("dog.yaml", revision)


def robot_of(text, config=""):
    return Robot(body_of(text, config))


def mjcf_with(part, **options):
    return robots.mjcf(**options).replace("</mujoco>", f"{part}</mujoco>")


def with_mimics(leader="{}_thigh"):
    text = robots.urdf()
    for leg in robots.LEGS:
        mimic = f'<mimic joint="{leader.format(leg)}" multiplier="-2" offset="-0.1"/>'
        text = text.replace(f"{CALF_LIMIT}</joint>", f"{CALF_LIMIT}{mimic}</joint>", 1)
    return text


def stand(robot, steps=50):
    """`qpos` after that many steps without an action, or None if it falls."""
    with EnvSource("Robot", {"body": robot}).plain() as env:
        env.reset(seed=0)
        for _ in range(steps):
            if env.step(np.zeros(len(robot.joints)))[2]:
                return None
        return env.unwrapped.data.qpos.copy()


def test_a_mimic_joint_has_no_servo_and_follows_under_load():
    robot = robot_of(with_mimics(), "pose: {'*thigh': 0.7}\nstiffness: 200")
    assert robot.joint_names == [name for name in robots.NAMES if name not in CALVES]
    assert robot.model.nu == 8
    assert any("FL_calf follows FL_thigh" in note for note in robot.notes)
    assert robot.stance[9] == pytest.approx(-1.5)
    qpos = stand(robot)
    assert qpos[9::3] == pytest.approx(-2 * qpos[8::3] - 0.1, abs=0.01)


def test_a_followers_ratio_and_speed_limit_reach_its_leader():
    robot = robot_of(with_mimics())
    assert robot.transmission[6:9, 1].tolist() == [0, 1, -2]
    assert robot.speed[:2].tolist() == [21, 10.5]


def test_a_references_targets_carry_the_load_on_a_follower():
    robot = robot_of(with_mimics(), "pose: {'*thigh': 0.7}\nstiffness: 40")
    qpos = torch.tensor(robot.stance).float().expand(60, -1)
    reference = Reference(("stand",), (60,), (1.0,), qpos, torch.zeros(60, 18))
    with EnvSource("Robot", {"body": robot, "reference": reference}).plain() as env:
        env.reset(seed=0)
        for _ in range(50):
            env.step(np.zeros(8))
        held = env.unwrapped.data.qpos[2]
    sag = robot.stance[2] - stand(robot)[2]
    assert abs(held - robot.stance[2]) < sag / 3


def test_a_clips_followers_are_set_from_their_leaders():
    robot = robot_of(with_mimics())
    qpos, notes = robot.own_poses(robots.trot()[0])
    assert qpos[:, 9] == pytest.approx(-2 * qpos[:, 8] - 0.1)
    assert "_calf by up to" in notes[0]
    assert robot.own_poses(qpos)[1] == []


@BOTH_KINDS
def test_an_mjcfs_equalities_make_followers_along_a_chain_or_hold_a_joint(kind):
    equalities = (
        '<equality><joint joint1="RR_hip" joint2="RL_hip" polycoef="0 -1"/>'
        '<joint joint1="RL_hip" joint2="FL_hip" polycoef="0.1 2"/>'
        '<joint joint1="FR_hip" polycoef="0.2 0"/>'
        '<joint joint1="FR_calf" joint2="FL_calf" active="false"/></equality>'
    )
    body = kind(body_of(mjcf_with(equalities), "pose: {FL_hip: 0.1}"))
    assert set(robots.NAMES) - set(body.joint_names) == {"FR_hip", "RL_hip", "RR_hip"}
    assert body.stance[7::3] == pytest.approx([0.1, 0.2, 0.3, -0.3])


def test_the_joint_with_the_motor_leads_whichever_way_an_equality_is_written():
    equality = '<equality><joint joint1="FL_hip" joint2="FR_hip" polycoef="0.1 2"/></equality>'
    text = mjcf_with(equality, actuator=MOTOR).replace(MOTOR.format("FR_hip"), "")
    robot = robot_of(text, "pose: {FL_hip: 0.3}")
    assert "FL_hip" in robot.joint_names
    assert robot.stance[10] == pytest.approx(0.1)


def footprint(inside="", turn="0 0 0"):
    return robots.urdf(
        more=f'<link name="base_footprint">{inside}</link><joint name="up" type="fixed">'
        f'<parent link="base_footprint"/><child link="trunk"/>'
        f'<origin xyz="0.02 0 0.35" rpy="{turn}"/></joint>'
    )


MARKER = (
    '<collision><geometry><box size="0.001 0.001 0.001"/></geometry></collision><inertial>'
    '<mass value="1e-6"/><inertia ixx="1e-9" iyy="1e-9" izz="1e-9" ixy="0" ixz="0" iyz="0"/>'
    "</inertial>"
)
STANDING = "pose: {'*thigh': 0.8, '*calf': -1.6}\nstiffness: 40"


@pytest.mark.parametrize("inside", ["", MARKER], ids=["bare", "marked"])
def test_a_root_link_on_the_floor_makes_no_difference(inside):
    plain = robot_of(robots.urdf(), STANDING)
    robot = robot_of(footprint(inside), STANDING)
    assert robot.model.body(robot.links[0]).name == "trunk"
    assert robot.feet == plain.feet
    assert robot.stance == pytest.approx(plain.stance)
    assert stand(robot)[2:] == pytest.approx(stand(plain)[2:], abs=1e-3)
    assert any("base_footprint" in note for note in robot.notes)


def test_a_clip_may_place_the_trunk_or_the_frame_on_the_floor():
    robot = robot_of(footprint(turn="0 0 1"))
    of_trunk = robots.trot()[0]
    assert on_body(Clip("trot", of_trunk, None, 50), robot.rig).notes == ()
    back = Rotation.from_euler("z", -1)
    of_footprint = of_trunk.copy()
    of_footprint[:, :3] -= back.apply([0.02, 0, 0.35])
    of_footprint[:, 3:7] = back.as_quat(scalar_first=True)
    clip = on_body(Clip("trot", of_footprint, None, 50), robot.rig)
    np.testing.assert_allclose(clip.qpos, of_trunk, atol=1e-6)


@BOTH_KINDS
def test_an_mjcf_drawn_from_the_floor_gets_its_root_at_the_hips(kind):
    text = robots.mjcf().replace("<freejoint/>", '<freejoint/><frame pos="0 0 0.3">')
    text = text.replace("</body></worldbody>", "</frame></body></worldbody>")
    plain = kind(body_of(robots.mjcf()))
    body = kind(body_of(text))
    assert body.stance == pytest.approx(plain.stance)
    assert body.feet == plain.feet
    assert body.model.body_pos[2:] == pytest.approx(plain.model.body_pos[2:])
    for field in ("body_ipos", "body_inertia", "geom_pos"):
        np.testing.assert_allclose(
            getattr(body.model, field), getattr(plain.model, field), atol=1e-6
        )


def test_a_root_on_the_floor_may_float_from_another_link():
    floating = '<link name="odom"/><joint name="free" type="floating">'
    floating += '<parent link="odom"/><child link="base_footprint"/></joint></robot>'
    robot = robot_of(footprint().replace("</robot>", floating))
    assert robot.model.body(robot.rig.root).name == "trunk"


@BOTH_KINDS
def test_servos_take_nothing_from_actuators_that_are_off_or_from_a_default_delay(kind):
    actuators = (
        '<motor joint="{0}" ctrlrange="-9 9"/><motor joint="{0}" group="1" ctrlrange="-5 5"/>'
    )
    options = (
        '<option actuatorgroupdisable="0"/><default><general delay="0.01" nsample="3"/></default>'
    )
    body = kind(
        body_of(robots.mjcf(actuator=actuators).replace("<worldbody>", f"{options}<worldbody>"))
    )
    assert set(body.torque) == {5}
    assert body.model.opt.disableactuator == 0
    assert not body.model.actuator_delay.any()


PAIRS = "".join(f'<pair geom1="floor" geom2="{leg}"/>' for leg in robots.LEGS)


def without_contact_bits(part=""):
    text = mjcf_with(part).replace("<geom ", '<geom contype="0" conaffinity="0" ')
    text = text.replace('type="plane"', 'name="floor" type="plane"')
    for leg in robots.LEGS:
        text = text.replace('conaffinity="0" size=', f'conaffinity="0" name="{leg}" size=', 1)
    return text


def test_feet_may_meet_the_floor_by_pairs_alone():
    assert stand(robot_of(without_contact_bits(f"<contact>{PAIRS}</contact>"))) is not None


@BOTH_KINDS
@pytest.mark.parametrize(
    ("actuator", "ends"),
    [
        ('<position joint="{}" kp="40" forcerange="-5 23.5"/>', [-5, 23.5]),
        ('<motor joint="{}" gear="-2" ctrlrange="-5 10"/>', [-20, 10]),
        ('<motor joint="{0}" ctrlrange="0 9"/><motor joint="{0}" ctrlrange="-7 0"/>', [-7, 9]),
    ],
)
def test_both_ends_of_a_torque_limit_hold(kind, actuator, ends):
    body = kind(body_of(robots.mjcf(actuator=actuator), "torque: {FL_hip: 3}"))
    assert body.model.actuator_forcerange[:2].tolist() == [[-3, 3], ends]


def test_the_mass_that_mujoco_adds_is_noted():
    ball = '<collision><geometry><sphere radius="0.05"/></geometry></collision>'
    lamp = f'<link name="lamp">{ball}</link><joint name="mount" type="fixed">'
    lamp += '<parent link="trunk"/><child link="lamp"/></joint>'
    notes = " ".join(robot_of(robots.urdf(more=lamp)).notes)
    assert "weighs 0.524 kg more than its file's 10.8 kg" in notes  # a ball of water
    assert "shapes: lamp." in notes


def test_an_end_of_a_range_that_is_left_out_is_zero():
    robot = robot_of(robots.urdf().replace('lower="-0.5" ', ""))
    assert robot.model.joint("FL_thigh").limited
    assert robot.model.joint("FL_thigh").range.tolist() == [0, 2]


@pytest.mark.parametrize("shape", ['"cylinder" size="0.1 0.02"', '"ellipsoid" size="0.1 0.08 0.1"'])
def test_a_round_shapes_lowest_point_is_where_mujoco_finds_it(shape):
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><geom type="plane" size="0 0 1"/><body><freejoint/>'
        f"<geom type={shape}/></body></worldbody></mujoco>"
    )
    data = mujoco.MjData(model)
    for quat in Rotation.random(30, 0).as_quat():
        data.qpos[:] = (0, 0, 1, *quat)
        mujoco.mj_kinematics(model, data)
        lowest = float(Rig(model, "it").lowest(torch.tensor(data.qpos)))
        assert lowest == pytest.approx(
            mujoco.mj_geomDistance(model, data, 0, 1, 2, None), abs=0.005
        )


@pytest.mark.parametrize("text", [robots.urdf(), robots.mjcf()], ids=["urdf", "mjcf"])
@pytest.mark.parametrize("key", ["stiffness", "damping", "torque", "armature", "speed", "pose"])
def test_under_every_key_the_later_pattern_wins_and_an_unknown_joint_is_refused(text, key):
    def first_hips(patterns):
        robot = robot_of(text, f"{key}: {patterns}")
        derived = {"armature": robot.model.dof_armature[6:], "pose": robot.default}
        return (vars(robot) | derived)[key][[0, 3]].tolist()

    assert first_hips("{'*hip': 0.5, FL_hip: 0.25}") == [0.25, 0.5]
    assert first_hips("{FL_hip: 0.25, '*hip': 0.5}") == [0.5, 0.5]
    with pytest.raises(InputError, match=f"{key} names FL_hpi, .* Did you mean FL_hip"):
        first_hips("{FL_hpi: 0.5}")


def test_a_pose_that_is_rounded_past_its_range_stands_at_that_end():
    assert robot_of(robots.urdf(), "pose: {FL_hip: 0.602}").default[0] == 0.6


@BOTH_KINDS
@pytest.mark.parametrize(
    ("text", "config", "words"),
    [
        (robots.mjcf(), "pose: {'*thigh': 52}", "FL_thigh .* -0.5 to 2 radians.* write 0.908"),
        (robots.mjcf(), "speed: {FL_hpi: 1}", "speed names FL_hpi"),
        (robots.mjcf(), "ground_links: [paw]", "ground_links names the link paw"),
        (without_contact_bits(), "", "foot FL_calf meet no floor.* scene"),
        (mjcf_with('<option><flag contact="disable"/></option>'), "", "disables contacts"),
        (
            robots.mjcf().replace('"plane"', '"plane" name="ramp" euler="0 0.2 0"'),
            "",
            "tilted.* ramp",
        ),
        (
            mjcf_with(
                '<equality><joint joint1="FL_hip" joint2="FR_hip"/>'
                '<joint joint1="FR_hip" joint2="FL_hip"/></equality>'
            ),
            "",
            "FL_hip to others in a ring",
        ),
    ],
    ids=range(7),
)
def test_what_no_body_can_honour_is_refused_by_name(kind, text, config, words):
    with pytest.raises(InputError, match=words):
        kind(body_of(text, config))


LOOP = '<equality><connect body1="FL_calf" body2="trunk" anchor="0 0 0"/></equality>'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_mimics("{}_thihg"), "FL_calf mimics FL_thihg.* Did you mean FL_thigh"),
        (robots.urdf().replace('"-0.5" upper="2"', '"0" upper="0"'), "FL_thigh has no room"),
        (robots.urdf().replace("collision>", "visual>"), "no shape to stand on.*<collision>"),
        (
            robots.urdf()
            .replace('<sphere radius="0.02"/></geometry></collision>', "@")
            .replace('<collision><origin xyz="0 0 -0.2"/><geometry>@', ""),
            "link FL_calf under the floor",
        ),
        (robots.urdf().replace('ixx="0.01"', 'ixx="0.05"', 1), "inertia of the link trunk"),
        (mjcf_with(LOOP, actuator=""), "closes a loop"),
        ('<robot name="dog"/>', "dog.urdf"),
        (robots.urdf(more='<link name="stray"/>'), "hang from no joint: stray, trunk"),
        (robots.urdf().replace('"-0.5"', '"-0,5"'), 'FL_thigh has lower="-0,5"'),
    ],
    ids=range(9),
)
def test_what_a_robot_cannot_honour_is_refused_by_name(text, words):
    with pytest.raises(InputError, match=words):
        robot_of(text)


CORNERS = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3]])
TRIANGLES = CORNERS[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]]


def text_stl(triangles):
    lines = ["solid hull"]
    for triangle in triangles:
        corners = [f"vertex {x:e} {y:e} {z:e}" for x, y, z in triangle]
        lines += ["facet normal 0 0 0", "outer loop", *corners, "endloop", "endfacet"]
    return "\n".join([*lines, "endsolid hull", ""])


def binary_stl(triangles):
    facets = [struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles]
    return b"solid, but binary".ljust(80) + struct.pack("<I", len(facets)) + b"".join(facets)


MESH_MJCF = mjcf_with('<asset><mesh file="hull.stl"/></asset>').replace(
    'type="box" size="0.2 0.08 0.04"', 'type="mesh" mesh="hull"'
)


@pytest.mark.parametrize(
    "text", [robots.urdf('<mesh filename="hull.stl" scale="1 1 0.5"/>'), MESH_MJCF], ids=range(2)
)
@pytest.mark.parametrize(
    "stl",
    [
        text_stl(TRIANGLES),
        text_stl(TRIANGLES).upper().replace("\n", "\r\n"),
        text_stl(TRIANGLES[:1]) + text_stl(TRIANGLES[1:]),
    ],
    ids=["plain", "capitals", "two solids"],
)
def test_an_stl_in_text_is_the_same_shape_as_a_binary_one(text, stl):
    Path("hull.stl").write_bytes(binary_stl(TRIANGLES))
    wanted = robot_of(text).model
    Path("hull.stl").write_bytes(stl.encode())
    stored = body_of(text).to_dict()
    Path("hull.stl").unlink()
    model = Robot(read_body(stored)).model
    np.testing.assert_allclose(model.geom_aabb, wanted.geom_aabb, atol=1e-5)
    np.testing.assert_allclose(model.geom_pos, wanted.geom_pos, atol=1e-5)


def test_any_bytes_are_an_stl_or_an_input_error():
    whole = text_stl(TRIANGLES).encode()

    @settings(max_examples=100, derandomize=True, database=None, deadline=None)
    @given(st.integers(0, len(whole)), st.integers(0, len(whole)), st.binary(max_size=20))
    def check(start, end, noise):
        Path("hull.stl").write_bytes(whole[:start] + noise + whole[end:])
        with contextlib.suppress(InputError):
            corners = read_text_stl(Path("hull.stl"))
            assert corners.shape[1:] == (3, 3)
            assert np.isfinite(corners).all()

    check()


def test_a_missing_texture_is_left_out_with_a_note():
    asset = '<asset><texture type="2d" file="fur.png"/><material name="m" texture="fur"/></asset>'
    assert "such as fur.png" in robot_of(mjcf_with(asset)).notes[0]


def test_a_body_that_an_older_model_holds_is_built_as_it_was():
    config = "pose: {'*thigh': 52}\nspeed: {FL_hpi: 1}"
    body = body_of(with_mimics(), config, revision=3)
    stored = dataclasses.replace(body, speed=body.rated_speed | body.speed, rated_speed={})
    robot = Robot(stored)
    assert robot.joint_names == robots.NAMES
    assert robot.default[1] == 0.75
    assert set(robot.speed) == {21}
    assert is_same_body("dog.yaml", stored.to_dict())


def test_a_config_whose_patterns_are_in_another_order_is_another_body():
    stored = body_of(robots.urdf(), "torque: {'*': 9, FL_hip: 5}").to_dict()
    assert is_same_body("dog.yaml", stored)
    body_of(robots.urdf(), "torque: {FL_hip: 5, '*': 9}")
    assert not is_same_body("dog.yaml", stored)
