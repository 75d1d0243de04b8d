"""Motion back on the skeleton that it came from, against kinematics of the tests' own."""

from pathlib import Path

import mocap
import numpy as np
import pytest
from bvh_player import play
from scipy.spatial.transform import Rotation
from support import ROOT
from test_animation import read_glb

from magail.buffers.formats.detect import read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.bones import Bone
from magail.buffers.retarget.pipeline import clip_for
from magail.envs import EnvSource
from magail.tools.animation import write_animation
from magail.tools.animation.armature import Armature
from magail.tools.animation.bvh import bvh_of
from magail.tools.animation.figure import read_figure

ENDS = ("LeftHand", "RightHand", "LeftFoot", "RightFoot")
MOVES = ["Xposition", "Yposition", "Zposition"]


def person(fps, extras):
    """Each joint's parent, offset in cm and rotation vectors in degrees, with y up, facing z."""
    root, angles = mocap.stroll(fps, seconds=1)
    wave = np.sin(2 * np.pi * np.arange(len(root)) / fps)[:, None]
    joints = {
        "Hips": (None, (0, 0, 0), wave * (0, 5, 0)),
        "Spine": ("Hips", (0, 12, 0), wave * (0, -5, 2)),
        "Spine1": ("Spine", (0, 14, 0), 0 * wave * (1, 1, 1)),
        "Spine2": ("Spine1", (0, 14, 0), wave * (2, -5, 0)),
        "Neck": ("Spine2", (0, 14, 0), wave * (1, 0, 0)),
        "Head": ("Neck", (0, 10, 0), wave * (1, 0, 0)),
    }
    for side, x, own in (("Left", 1, angles[:, :7]), ("Right", -1, angles[:, 7:])):
        chains = {
            "Hips": [("UpLeg", (9 * x, 0, 0), 0), ("UpLegRoll", (0, -21, 0), 2)],
            f"{side}UpLegRoll": [("Leg", (0, -21, 0), 1), ("Foot", (0, -42, 0), 2)],
            f"{side}Foot": [("ToeBase", (0, -5, 12), 2)],
            "Spine2": [("Shoulder", (3 * x, 8, 0), 3), ("Arm", (15 * x, 0, 0), 4)],
            f"{side}Arm": [("ForeArm", (4 * x, -30, 0), 5), ("ForeArmRoll", (0, -12, 0), 6)],
            f"{side}ForeArmRoll": [("Hand", (0, -12, 0), 6), ("HandIndex1", (0, -9, 2), 5)],
            f"{side}Hand": [("HandThumb1", (0, -3, 3), 5)],
        }
        for parent, chain in chains.items():
            for name, offset, column in chain:
                joints[side + name] = (parent, offset, own[:, [column]] * (1, 0, 0))
                parent = side + name
    if not extras:
        for name in [name for name in joints if name.endswith(("Roll", "1"))]:
            above, offset, _ = joints.pop(name)
            for child, (parent, own, turns) in joints.items():
                if parent == name:
                    joints[child] = (above, np.add(offset, own), turns)
    return root, joints


def person_bvh(
    fps=30,
    extras=True,
    heap=False,
    orders=("ZXY",),
    axes=(0, 0, 0),
    unit=1.0,
    above=None,
    six=False,
    biped=False,
):
    """One walk, as files of different habits hold it.

    Args:
        heap: Whether each bone has random axes, so that the rest pose is a heap.
        axes: The rotation vector of the whole scene, in degrees.
        above: A further root, that "stays" at the origin or "follows" along the floor.
        biped: Whether the legs hang from the spine and the arms from the neck, as in 3ds Max.
    """
    root, joints = person(fps, extras)
    if biped:
        for side in ("Left", "Right"):
            for name, parent in ((f"{side}UpLeg", "Spine"), (f"{side}Shoulder", "Neck")):
                _, offset, turns = joints[name]
                inherited = joints[parent][2]
                joints[name] = (parent, np.subtract(offset, joints[parent][1]), turns - inherited)
    scene = Rotation.from_rotvec(axes, degrees=True)
    places = {"Hips": root + np.array([30, 0, -70])}
    if above:
        joints = {"Root": (None, (0, 0, 0), 0 * root), **joints}
        joints["Hips"] = ("Root", (0, 90, 0), joints["Hips"][2])
        places["Root"] = places["Hips"] * (1, 0, 1) * (above == "follows")
        places["Hips"] = places["Hips"] - places["Root"]
    random = np.random.default_rng(0)
    frames = {name: Rotation.random(random_state=random) if heap else scene for name in joints}
    frames[None] = scene
    columns = []

    def text(values):
        return " ".join(f"{value:.7g}" for value in values)

    def block(name):
        parent, offset, turns = joints[name]
        order = orders[list(joints).index(name) % len(orders)]
        channels = [f"{axis}rotation" for axis in order]
        if six or name in places:
            place = places.get(name, np.tile(offset, (len(root), 1)))
            columns.append(frames[parent].apply(place) * unit)
            channels = MOVES + channels
        local = frames[parent] * Rotation.from_rotvec(turns, degrees=True) * frames[name].inv()
        columns.append(local.as_euler(order, degrees=True))
        inside = "".join(block(child) for child in joints if joints[child][0] == name)
        tip = text(frames[name].apply(np.divide(offset, 3) * (1, "Toe" not in name, 1)) * unit)
        inside = inside or f"End Site\n{{\nOFFSET {tip}\n}}\n"
        return (
            f"{'JOINT' if parent else 'ROOT'} {name}\n{{\n"
            f"OFFSET {text(frames[parent].apply(offset) * unit)}\n"
            f"CHANNELS {len(channels)} {' '.join(channels)}\n{inside}}}\n"
        )

    head = f"HIERARCHY\n{block(next(iter(joints)))}MOTION\nFrames: {len(root)}\n"
    return f"{head}Frame Time: {1 / fps:.7f}\n" + "\n".join(map(text, np.hstack(columns)))


@pytest.fixture(scope="module")
def rig():
    return EnvSource("Character").rig


@pytest.fixture
def walk(rig):
    """The plainest of those files, on the character."""
    Path("plain.bvh").write_text(person_bvh())
    return clip_for(read_any("plain.bvh", JointMapping()), rig, JointMapping())


def written(out, skeleton, rig, clip):
    write_animation(Path(out), rig, clip.qpos, clip.fps, read_figure(skeleton, JointMapping()))
    return out


def gaps_about_the_root(source, result):
    """[ends, frames], in the file's units."""
    theirs, ours = (
        np.stack([one.at(end) - one.at("Hips") for end in ENDS]) for one in (source, result)
    )
    return np.linalg.norm(theirs - ours, axis=2)


HABITS = {
    "plain": {},
    "no extra joints": {"extras": False},
    "a heap at rest": {"heap": True, "orders": ("XYZ", "YZX", "ZYX", "XZY", "YXZ")},
    "z up in metres": {"axes": (90, 0, 0), "unit": 0.01, "orders": ("XYZ",), "fps": 24},
    "x up in inches": {"axes": (0, 0, -90), "unit": 1 / 2.54, "fps": 100},
    "facing back": {"axes": (0, 160, 0), "six": True},
    "a biped": {"biped": True, "heap": True},
    "a root at the origin": {"above": "stays", "heap": True},
    "a root on the floor": {"above": "follows", "unit": 10},
}


@pytest.mark.parametrize("habits", HABITS.values(), ids=HABITS)
def test_a_walk_comes_back_as_its_file_had_it(habits, rig, walk):
    Path("in.bvh").write_text(person_bvh(**habits))
    source, result = play("in.bvh"), play(written("out.bvh", "in.bvh", rig, walk))
    assert result.hierarchy == source.hierarchy and result.values.shape == source.values.shape
    np.testing.assert_allclose(result.offsets, source.offsets, atol=1e-9)
    assert result.frame_time == pytest.approx(source.frame_time, abs=1e-7)
    cm = habits.get("unit", 1)
    assert gaps_about_the_root(source, result).max() < 4 * cm
    for name, wanted in source.matrices.items():
        assert np.linalg.norm(result.at(name) - source.at(name), axis=1).max() < 6 * cm, name
        # A twisted bone has its ends in place, and would wring a character's mesh.
        turns = wanted[:, :3, :3].swapaxes(1, 2) @ result.matrices[name][:, :3, :3]
        assert np.degrees(Rotation.from_matrix(turns).magnitude()).max() < 20, name


def test_the_skeleton_does_what_the_body_does_and_not_what_its_clip_did(rig, walk):
    """From rest: a left arm raised ahead, a head turned left, and a right knee bent, in a squat."""
    qpos = np.tile(rig.model.qpos0, (2, 1))
    for joint, degrees in {"left_elbow": -90, "neck_z": 60, "right_knee": 90}.items():
        qpos[1, rig.model.joint(joint).qposadr] = np.radians(degrees)
    write_animation(Path("a.bvh"), rig, qpos, 30, read_figure("plain.bvh", JointMapping()))
    result = play("a.bvh")
    forearm, shin = (
        result.at(end) - result.at(start)
        for start, end in (("LeftForeArm", "LeftHand"), ("RightLeg", "RightFoot"))
    )
    np.testing.assert_allclose(forearm, [(0, -24, 0), (0, 0, 24)], atol=1)
    np.testing.assert_allclose(shin, [(0, -42, 0), (0, 0, -42)], atol=1.5)
    before, after = Rotation.from_matrix(result.matrices["Head"][:, :3, :3])
    np.testing.assert_allclose((after * before.inv()).as_rotvec(degrees=True), (0, 60, 0), atol=2)
    assert result.at("LeftFoot")[:, 1] == pytest.approx(
        play("plain.bvh").at("LeftFoot")[:, 1].min(), abs=2
    )


def test_a_skeleton_that_never_moves_bends_as_a_person_does(rig, walk):
    """Its knees are straight and its arms hang, so the file does not show how they bend."""
    head, _, _ = person_bvh().partition("MOTION")
    still = " ".join(["0 90 0"] + ["0"] * (play("plain.bvh").values.shape[1] - 3))
    Path("in.bvh").write_text(f"{head}MOTION\nFrames: 2\nFrame Time: 0.0333333\n{still}\n{still}")
    source, result = play("plain.bvh"), play(written("out.bvh", "in.bvh", rig, walk))
    assert gaps_about_the_root(source, result).max() < 5
    for name in ("LeftUpLeg", "RightLeg", "RightFoot", "LeftArm", "RightForeArm"):
        sideways = (source.matrices[name][:, :3, 0] * result.matrices[name][:, :3, 0]).sum(axis=1)
        assert sideways.min() > 0.9, name


def test_smpl_and_asf_skeletons_keep_their_names(rig, walk):
    poses = np.zeros((3, 72))
    poses[:, 0] = np.pi / 2  # AMASS has z up
    np.savez("in.npz", poses=poses, trans=np.tile([0, 0, 1.0], (3, 1)), mocap_framerate=60)
    result = play(written("out.bvh", "in.npz", rig, walk))
    assert len(result.values) == 61 and "left_wrist end" in result.matrices
    assert (result.at("head") - result.at("left_ankle"))[:, 2].min() > 1.3

    Path("a.asf").write_text(mocap.ASF.replace("lower", "LowerLeg"))
    Path("a.amc").write_text(mocap.AMC)
    bones = read_any("a.amc", JointMapping()).bones
    assert [bone.name for bone in bones] == ["root", "upper", "LowerLeg", "LowerLeg tip"]


def test_the_joints_of_a_skin_are_where_the_bvh_has_them(rig, walk):
    Path("in.bvh").write_text(person_bvh(heap=True, axes=(90, 0, 0), above="follows"))
    wanted = play(written("a.bvh", "in.bvh", rig, walk))
    file, array = read_glb(written("a.glb", "in.bvh", rig, walk))
    (skin,), nodes = file["skins"], file["nodes"]
    names = [nodes[joint]["name"] for joint in skin["joints"]]
    assert names == [name for name in wanted.matrices if not name.endswith(" end")]

    def in_scene(index, above):
        node, own = nodes[index], np.eye(4)
        turn = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
        own[:3] = np.c_[turn * node.get("scale", 1), node.get("translation", (0, 0, 0))]
        found = {node["name"]: above @ own}
        for child in node.get("children", ()):
            found |= in_scene(child, above @ own)
        return found

    top = file["scenes"][0]["nodes"][0]
    inverse_binds = array(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
    at_rest = in_scene(top, np.eye(4))
    for name, inverse_bind in zip(names, inverse_binds, strict=True):
        np.testing.assert_allclose(at_rest[name] @ inverse_bind, np.eye(4), atol=1e-5)

    samplers = file["animations"][0]["samplers"]
    np.testing.assert_allclose(array(samplers[0]["input"])[:, 0], np.arange(31) / 30, atol=1e-6)
    for channel in file["animations"][0]["channels"]:
        node, path = channel["target"]["node"], channel["target"]["path"]
        nodes[node][path] = array(samplers[channel["sampler"]]["output"])[-1]
    posed = in_scene(top, np.eye(4))
    for name in names:
        x, y, z = wanted.at(name)[-1] / 100
        np.testing.assert_allclose(posed[name][:3, 3], (x, z, -y), atol=1e-5)


def test_curves_have_no_jumps_and_a_joint_gains_only_the_channels_that_it_needs():
    flip = Rotation.from_euler("X", np.linspace(5, 715, 72)[:, None], degrees=True)
    tilted = Rotation.from_euler("Z", 20, degrees=True) * flip
    down = np.array([0.0, -1, 0])
    bones = [
        Bone("flips", -1, 0 * down, None, tilted),
        Bone("hinge", 0, down, None, flip, ("xrotation", "xscale")),
        Bone("free", 1, down, None, tilted, ("zrotation",)),
        Bone("zeros", 2, down, None, None, ("yposition",), zeroed=("yposition",)),
    ]
    Path("a.bvh").write_bytes(bvh_of(Armature(bones, 72, 30)))
    result = play("a.bvh")
    channels = [channels for _, _, channels in result.hierarchy[1:]]
    assert channels == [["Xrotation", "Xscale"], ["Zrotation", "Xrotation"], ["Yposition"]]
    assert np.abs(np.diff(result.values, axis=0)).max() < 10.1
    assert (result.values[:, [4, -1]] == (1, 0)).all()
    wanted = (tilted * flip * tilted).as_matrix()
    np.testing.assert_allclose(result.matrices["free"][:, :3, :3], wanted, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "root", "ends", "cm"),
    [
        ("accad/Male1_B3_Walk.bvh@1-2.5", "Hips", ENDS, 1),
        ("cmu/16_15.bvh@1-2.5", "hip", ("lHand", "rHand", "lFoot", "rFoot"), 1),
        ("cmu/02_01.amc@1-2.5", "root", ("lwrist", "rwrist", "lfoot", "rfoot"), 0.45 / 2.54),
        ("deepmimic/humanoid3d_walk.txt", "root", ("left_wrist", "right_ankle"), 0.01),
    ],
)
def test_real_walks_come_back_with_hands_and_feet_within_5_cm(cli, data, file, root, ends, cm):
    path = data / "motion" / file
    cli("retarget", path, "--env", "Character", "--skeleton", path, "--out", "out.bvh")
    source, result = read_any(path, JointMapping()), play("out.bvh")
    assert (
        result.frame_time == pytest.approx(1 / source.fps) and len(result.values) == source.frames
    )
    for end in ends:
        hand, hips = (source.positions[:, source.joints.index(name)] for name in (end, root))
        gaps = np.linalg.norm(result.at(end) - result.at(root) - (hand - hips), axis=1)
        assert gaps.mean() < 5 * cm, end


@pytest.mark.slow
def test_collect_starts_at_the_first_pose_and_keeps_the_skeletons_rate(cli):
    Path("in.bvh").write_text(mocap.bvh(fps=60, t_pose=5, names=("Joint{}_a", *mocap.MIXAMO[1:])))
    words = ["collect", "--model", ROOT / "weights/character_walk.pth", "--skeleton", "in.bvh"]
    assert "--mapping" in cli.refuses(*words, "--out", "a.bvh")
    Path("names.yaml").write_text("{left_hip: JointLeft_a, right_hip: JointRight_a}")
    assert "starts at its frame 5" in cli(*words, "--mapping", "names.yaml", "--out", "a.bvh")
    result = play("a.bvh")
    assert len(result.values) == 601 and result.hierarchy == play("in.bvh").hierarchy
    np.testing.assert_allclose(result.at("Hips")[0, [0, 2]], 0, atol=0.5)


def test_a_skeleton_is_refused_where_it_has_no_use(cli, walk):
    walk.save(Path("clip.npz"))
    words = ["retarget", "plain.bvh", "--env", "Character", "--skeleton"]
    assert "is for an animation" in cli.refuses(*words, "plain.bvh", "--out", "a.npz")
    assert "no skeleton" in cli.refuses(*words, "clip.npz", "--out", "a.bvh")
    assert not list(Path().glob("a.*"))
