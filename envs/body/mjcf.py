"""Parsing MJCF, and gathering the files that it names."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import limits
from magail.base.errors import InputError, first_line
from magail.base.storage import read_head
from magail.base.text import read_text

from ..physics.engine import quiet_mujoco
from .meshes import asset_path, blank_missing_textures, inline_text_meshes


@contextlib.contextmanager
def compiling(name: object) -> Iterator[None]:
    """Turn MuJoCo's refusal of a model into a message that names it."""
    try:
        with quiet_mujoco():
            yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(_refusal(name, error)) from error


def _refusal(name: object, error: ValueError) -> str:
    cause = first_line(error).removeprefix("Error: ")
    element = re.search(r"Element name '(.+?)', id", str(error))
    if element is None:
        return f"{name} does not compile in MuJoCo: {cause}."
    if "A + B >= C" in cause:
        return (
            f"{name}: the inertia of the link {element[1]} is impossible, as one principal moment "
            "is above the sum of the other two. Mend it, or let MuJoCo average the three with "
            '<compiler balanceinertia="true"/>, which a URDF takes inside a <mujoco> element.'
        )
    return f"{name} does not compile in MuJoCo, because of {element[1]}: {cause}."


def read_xml(path: Path) -> str:
    """Without its declaration, which may name an encoding that the text no longer has."""
    return re.sub(r"\A\s*<\?xml[^>]*>", "", read_text(path, limits.MJCF_BYTES))


def read_mjcf(path: Path) -> mujoco.MjSpec:
    """Parse a body. Files written for Isaac Gym name materials that they never define."""
    head = read_head(path, limits.MJCF_BYTES)
    with compiling(path):
        # MuJoCo chooses a file's parser by its ending, and reads no UTF-16.
        if path.suffix in (".xml", ".urdf") and b"\0" not in head:
            spec = mujoco.MjSpec.from_file(str(path))
        else:
            text = read_xml(path)
            folder = path.parent.resolve()
            with contextlib.chdir(folder):  # where its includes are
                spec = mujoco.MjSpec.from_string(text)
            spec.modelfiledir = f"{folder}/"
    defined = {"", *(material.name for material in spec.materials)}
    for name in sorted({geom.classname.geom.material for geom in spec.geoms} - defined):
        defined.add(spec.add_material(name=name).name)  # a geom cannot unset its class's
    for geom in spec.geoms:
        if geom.material not in defined:
            geom.material = ""
    return spec


def repair_assets(spec: mujoco.MjSpec, folder: Path) -> list[str]:
    """Let `spec` compile with text meshes, and without its missing textures. Returns notes."""
    inline_text_meshes(spec, folder)
    return blank_missing_textures(spec, folder)


def load_mjcf(path: Path) -> mujoco.MjModel:
    """The compiled model of an MJCF."""
    spec = read_mjcf(path)
    with compiling(path):
        repair_assets(spec, path.parent)
        return spec.compile()


def gather_assets(spec: mujoco.MjSpec, folder: Path) -> dict[str, bytes]:
    """Move the files that `spec` names into it, under numbers."""
    assets: dict[str, bytes] = {}

    def embedded(directory: str, name: str) -> str:
        if not name:
            return name
        file = asset_path(spec, folder, directory, name)
        key = f"{len(assets)}{file.suffix}"
        assets[key] = file.read_bytes()
        return key

    for user in (*spec.meshes, *spec.textures, *spec.hfields, *spec.skins):
        is_texture = isinstance(user, mujoco.MjsTexture)
        directory = spec.texturedir if is_texture else spec.meshdir
        user.file = embedded(directory, user.file)
        if is_texture:
            user.cubefiles = [embedded(directory, name) for name in user.cubefiles]
    spec.meshdir = ""
    spec.texturedir = ""
    spec.assets = assets
    return assets


def trunk_links_of(spec: mujoco.MjSpec) -> dict[str, list[float]]:
    """`BodyFile.trunk_links`, of a `spec` that is not compiled yet."""
    links: dict[str, list[float]] = {}
    position = np.zeros(3)
    rotation = Rotation.identity()
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    if not free:
        return links
    carriers = _with_joints(free[0].parent.bodies)
    while len(carriers) == 1 and not carriers[0].joints and not carriers[0].frame:
        link = carriers[0]
        carriers = _with_joints(link.bodies)
        quat = link.quat
        if link.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
            quat = spec.resolve_orientation(spec.compiler.degree, spec.compiler.eulerseq, link.alt)
        position = position + rotation.apply(link.pos)
        rotation = rotation * Rotation.from_quat(quat, scalar_first=True)
        links[link.name] = [*position.tolist(), *rotation.as_quat(scalar_first=True).tolist()]
    return links


def _with_joints(bodies: list[mujoco.MjsBody]) -> list[mujoco.MjsBody]:
    return [body for body in bodies if body.find_all(mujoco.mjtObj.mjOBJ_JOINT)]
