"""Parsing MJCF, and gathering the files that it names."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import mujoco

from magail.base import limits
from magail.base.errors import InputError, first_line
from magail.base.storage import read_head
from magail.base.text import read_text

from ..physics.engine import quiet_mujoco

MAX_MJCF_BYTES = limits.MJCF_BYTES


@contextlib.contextmanager
def compiling(name: object) -> Iterator[None]:
    """Turn MuJoCo's refusal of a model into a message that names it."""
    try:
        with quiet_mujoco():
            yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} does not compile as MJCF: {first_line(error)}.") from error


def read_xml(path: Path) -> str:
    """Without its declaration, which may name an encoding that the text no longer has."""
    return re.sub(r"\A\s*<\?xml[^>]*>", "", read_text(path, MAX_MJCF_BYTES))


def read_mjcf(path: Path) -> mujoco.MjSpec:
    """Parse a body. Files written for Isaac Gym name materials that they never define."""
    head = read_head(path, MAX_MJCF_BYTES)
    with compiling(path):
        # MuJoCo chooses a file's parser by its ending, and reads no UTF-16.
        if path.suffix in (".xml", ".urdf") and b"\0" not in head:
            spec = mujoco.MjSpec.from_file(str(path))
        else:
            text, folder = read_xml(path), path.parent.resolve()
            with contextlib.chdir(folder):  # where its includes are
                spec = mujoco.MjSpec.from_string(text)
            spec.modelfiledir = f"{folder}/"
    defined = {"", *(material.name for material in spec.materials)}
    for name in sorted({geom.classname.geom.material for geom in spec.geoms} - defined):
        defined.add(spec.add_material(name=name).name)  # a geom cannot unset its class's
    for geom in spec.geoms:
        geom.material = geom.material if geom.material in defined else ""
    return spec


def load_mjcf(path: Path) -> mujoco.MjModel:
    spec = read_mjcf(path)
    with compiling(path):
        return spec.compile()


def gather_assets(spec: mujoco.MjSpec, folder: Path) -> dict[str, bytes]:
    """Move the files that `spec` names into it, under numbers."""
    assets: dict[str, bytes] = {}

    def embedded(directory: str, name: str) -> str:
        if not name:
            return name
        file = folder / directory / (Path(name).name if spec.strippath else name)
        assets[key := f"{len(assets)}{file.suffix}"] = file.read_bytes()
        return key

    for user in (*spec.meshes, *spec.textures, *spec.hfields, *spec.skins):
        is_texture = isinstance(user, mujoco.MjsTexture)
        directory = spec.texturedir if is_texture else spec.meshdir
        user.file = embedded(directory, user.file)
        if is_texture:
            user.cubefiles = [embedded(directory, name) for name in user.cubefiles]
    spec.meshdir = spec.texturedir = ""
    spec.assets = assets
    return assets
