"""Motion out, against MuJoCo's own kinematics."""

import json
import struct
from pathlib import Path

import mocap
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT

import magail
from magail.buffers.formats.bvh import read_bvh
from magail.envs.body.rig import Rig
from magail.tools.animation import write_animation

# Turned frames, joints away from their links' origins, every kind of joint and geom, and odd names.
ODD = """<mujoco><asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .2 0 0 0 .3"/></asset><worldbody>
<body name="my root" pos="0 0 1" euler="10 20 30"><freejoint/><geom type="box" size=".1 .2 .3"/>
<body name="my_root" pos=".1 .2 0" euler="0 90 0"><joint type="ball" pos="0 0 .1"/>
<geom type="capsule" size=".05" fromto="0 0 0 .3 0 .1" rgba="1 0 0 1"/>
<body pos=".3 0 0"><joint axis="1 1 0"/><joint pos=".1 0 0"/><geom type="mesh" mesh="m"/></body>
</body><body name="{}" pos="0 -.2 0"><joint type="slide"/><geom type="cylinder" size=".1 .2"/>
<geom size="1" group="3"/><body name="é"><geom type="ellipsoid" size=".1 .2 .3"/></body></body>
</body></worldbody></mujoco>"""


@pytest.fixture(params=["odd", "humanoid"])
def moving(request, humanoid):
    """A rig, random poses of it, and each frame's `MjData`."""
    rig = Rig(mujoco.MjModel.from_xml_string(ODD), "it") if request.param == "odd" else humanoid.rig
    qpos, frames = np.random.default_rng(0).normal(size=(5, rig.model.nq)), []
    qpos[0] = rig.model.qpos0
    qpos[0, 3:7] = 1, 0, 1, 0  # in gimbal lock
    for row in qpos:
        mujoco.mj_normalizeQuat(rig.model, row)
        frames.append(data := mujoco.MjData(rig.model))
        data.qpos[:] = row
        mujoco.mj_kinematics(rig.model, data)
    return rig, qpos, frames


def test_a_bvh_has_every_link_where_mujoco_has_it(moving):
    rig, qpos, frames = moving
    write_animation(Path("a.BVH"), rig, qpos, 1 / 0.015)
    motion = read_bvh(Path("a.BVH").read_text("utf-8"), "a")
    links = [index for index, name in enumerate(motion.joints) if not name.endswith(" tip")]
    wanted = np.stack([data.xpos[1:, [1, 2, 0]] for data in frames])
    np.testing.assert_allclose(motion.positions[:, links], wanted, atol=1e-4)
    assert len(set(motion.joints)) == len(motion.joints) and motion.duration == pytest.approx(0.06)


def read_glb(path):
    content = Path(path).read_bytes()
    magic, version, length, size, kind = struct.unpack_from("<4sIII4s", content)
    assert (magic, version, length, kind) == (b"glTF", 2, len(content), b"JSON")
    file = json.loads(content[20 : 20 + size])

    def array(index):
        accessor = file["accessors"][index]
        view = file["bufferViews"][accessor["bufferView"]]
        raw = content[28 + size + view["byteOffset"] :][: view["byteLength"]]
        values = np.frombuffer(raw, {5126: "<f4", 5125: "<u4"}[accessor["componentType"]])
        return values.reshape(accessor["count"], -1).copy()

    return file, array


def test_a_glb_has_every_shape_where_mujoco_has_it(moving):
    rig, qpos, frames = moving
    write_animation(Path("a.glb"), rig, qpos, 50)
    (file, array), model = read_glb("a.glb"), rig.model
    samplers = file["animations"][0]["samplers"]
    assert array(samplers[0]["input"])[-1] == pytest.approx(0.08)
    for channel in file["animations"][0]["channels"]:
        node, path = channel["target"]["node"], channel["target"]["path"]
        file["nodes"][node][path] = array(samplers[channel["sampler"]]["output"])[-1]

    def shapes(index, place, turn):
        node = file["nodes"][index]
        place = place + turn.apply(node["translation"])
        turn = turn * Rotation.from_quat(node["rotation"])
        for part in file["meshes"][node["mesh"]]["primitives"]:
            points = place + turn.apply(array(part["attributes"]["POSITION"]))
            yield points[array(part["indices"]).reshape(-1, 3)]
        for child in node.get("children", ()):
            yield from shapes(child, place, turn)

    geoms = np.flatnonzero((model.geom_bodyid > 0) & (model.geom_group < 3))
    for geom, triangles in zip(geoms, shapes(0, np.zeros(3), Rotation.identity()), strict=True):
        volumes = np.linalg.det(triangles) / 6  # positive in sum if the faces look outwards
        centre = volumes @ triangles.sum(axis=1) / 4 / volumes.sum()
        assert volumes.sum() > 0
        np.testing.assert_allclose(centre, frames[-1].geom_xpos[geom, [1, 2, 0]], atol=1e-3)
        reach = np.linalg.norm(triangles - centre, axis=2).max()
        assert reach == pytest.approx(model.geom_rbound[geom], rel=0.25)


@pytest.mark.slow
def test_collect_writes_what_the_policy_did(cli):
    model = ROOT / "weights/character_walk.pth"
    Path("walk.bvh").write_text("earlier")
    assert "walk.previous-1.bvh" in cli("collect", "--model", model, "--out", "walk.bvh")
    heights = read_bvh(Path("walk.bvh").read_text(), "it").positions[:, 0, 1]
    np.testing.assert_allclose(
        heights, magail.collect(model, episodes=1).next_state[:, 0], atol=1e-5
    )
    cli("collect", "--model", model, "--out", "walk.glb", "--episodes", 2)
    assert read_glb("walk-1.glb")[0] != read_glb("walk-2.glb")[0]


def test_an_env_without_such_a_body_is_refused(cli):
    model = ROOT / "tests/stored/v1/last.pth"
    assert "free root" in cli.refuses("collect", "--model", model, "--out", "a.glb")


def test_a_retargeted_clip_goes_out_and_comes_back(cli):
    Path("in.bvh").write_text(mocap.bvh(seconds=0.5))
    for source, out in (("in.bvh", "a.npz"), ("in.bvh", "out.bvh"), ("out.bvh", "b.npz")):
        cli("retarget", source, "--env", "Character", "--out", out)
    direct, again = (np.load(name)["qpos"] for name in ("a.npz", "b.npz"))
    assert np.abs(direct - again)[:, 2].max() < 0.02 and np.abs(direct - again)[:, 7:].mean() < 0.05
