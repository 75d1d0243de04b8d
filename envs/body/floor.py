"""The floor that a body stands on."""

import mujoco


def lay_floor(spec: mujoco.MjSpec, keep_contacts: bool = False) -> None:
    """A tiled plane at height 0. With `keep_contacts`, the file's own collides as it did."""
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    planes = [geom for geom in spec.worldbody.geoms if geom.type == plane]
    floor = planes[0] if planes else spec.worldbody.add_geom(type=plane)
    floor.pos, floor.size, floor.rgba, floor.group = (0, 0, 0), (0, 0, 1), (1, 1, 1, 1), 0
    if not (planes and keep_contacts):
        floor.contype = floor.conaffinity = 2**31 - 1
        floor.condim = max(floor.condim, 3)
    tiles = spec.add_texture(name="magail_floor", width=64, height=64)
    tiles.type, tiles.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    tiles.rgb1, tiles.rgb2 = (0.2, 0.2, 0.2), (0.9, 0.9, 0.9)
    material = spec.add_material(name=tiles.name)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = floor.material = tiles.name
    if all(texture.type != mujoco.mjtTexture.mjTEXTURE_SKYBOX for texture in spec.textures):
        sky = spec.add_texture(name="magail_sky", width=8, height=48)
        sky.type, sky.builtin = mujoco.mjtTexture.mjTEXTURE_SKYBOX, mujoco.mjtBuiltin.mjBUILTIN_FLAT
        sky.rgb1 = sky.rgb2 = (0.8, 0.86, 0.92)
