"""The floor that a body stands on."""

import mujoco
import numpy as np

from magail.base.errors import InputError

from .rig import Rig

ALL_BITS = 2**31 - 1  # of `contype` and `conaffinity`
TILES = "magail_floor"
DARK_TILE = (0.2, 0.2, 0.2)
LIGHT_TILE = (0.9, 0.9, 0.9)
SKY = (0.8, 0.86, 0.92)


def lay_floor(spec: mujoco.MjSpec, keep_contacts: bool = False) -> None:
    """A tiled plane at height 0. With `keep_contacts`, the file's own collides as it did."""
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    planes = [geom for geom in spec.worldbody.geoms if geom.type == plane]
    floor = planes[0] if planes else spec.worldbody.add_geom(type=plane)
    floor.pos = (0, 0, 0)
    floor.size = (0, 0, 1)
    floor.rgba = (1, 1, 1, 1)
    floor.group = 0
    floor.material = _add_tiles(spec)
    if not (planes and keep_contacts):
        floor.contype = ALL_BITS
        floor.conaffinity = ALL_BITS
        floor.condim = max(floor.condim, 3)
    if all(texture.type != mujoco.mjtTexture.mjTEXTURE_SKYBOX for texture in spec.textures):
        _add_sky(spec)


def _add_tiles(spec: mujoco.MjSpec) -> str:
    """Add a chequered material, and return its name."""
    if spec.material(TILES):  # as in a robot that was exported
        return TILES
    tiles = spec.add_texture(name=TILES, width=64, height=64)
    tiles.type = mujoco.mjtTexture.mjTEXTURE_2D
    tiles.builtin = mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    tiles.rgb1 = DARK_TILE
    tiles.rgb2 = LIGHT_TILE
    material = spec.add_material(name=tiles.name)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = tiles.name
    return material.name


def _add_sky(spec: mujoco.MjSpec) -> None:
    sky = spec.add_texture(name="magail_sky", width=8, height=48)
    sky.type = mujoco.mjtTexture.mjTEXTURE_SKYBOX
    sky.builtin = mujoco.mjtBuiltin.mjBUILTIN_FLAT
    sky.rgb1 = SKY
    sky.rgb2 = SKY


def check_feet_meet_floor(rig: Rig, feet: list[int]) -> None:
    """Refuse a body that would sink through the floor that `lay_floor` has given it."""
    model = rig.model
    off = mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    if model.opt.disableflags & int(off):
        raise InputError(
            f"{rig.name} would fall through the floor, as its <flag> disables contacts or "
            "constraints. Remove that flag."
        )
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    floor = is_plane.argmax()
    if not np.allclose(model.geom_quat[floor, 1:3], 0, atol=1e-4):
        raise InputError(
            f"{rig.name} has a tilted floor, the plane {model.geom(floor).name or floor}, but "
            "every task needs a level one. Level that plane, or remove it."
        )
    meeting = set()
    for ground in np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0):
        by_bits = model.geom_contype & model.geom_conaffinity[ground]
        by_bits |= model.geom_conaffinity & model.geom_contype[ground]
        meeting.update(model.geom_bodyid[by_bits != 0])
        meeting.update(model.geom_bodyid[model.pair_geom2[model.pair_geom1 == ground]])
        meeting.update(model.geom_bodyid[model.pair_geom1[model.pair_geom2 == ground]])
    for foot in feet:
        if meeting.isdisjoint(rig.below(model.body_weldid[foot])):
            raise InputError(
                f"{rig.name} would fall through the floor: the `contype` and `conaffinity` of its "
                f"foot {model.body(foot).name or foot} meet no floor, and no <pair> joins them. "
                "Pass the scene's file that has the floor and its pairs, such as scene.xml, as "
                '--body, or give the feet contype="1".'
            )
