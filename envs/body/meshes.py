"""The meshes and textures that MuJoCo cannot open as they are."""

import io
from pathlib import Path

import mujoco
import numpy as np

from magail.base import limits
from magail.base.errors import InputError
from magail.base.storage import read_head, reading

# A binary STL is a header that ends with the number of triangles, and then those.
HEADER_BYTES = 84
TRIANGLE_BYTES = 50


def asset_path(spec: mujoco.MjSpec, folder: Path, directory: str, name: str) -> Path:
    """Where MuJoCo looks for the file `name` of a model in `folder`, under its `directory`."""
    if spec.strippath:
        name = Path(name).name
    return folder / directory / name


def inline_text_meshes(spec: mujoco.MjSpec, folder: Path) -> None:
    """Put the triangles of each STL in text into `spec`, as MuJoCo reads only the binary kind."""
    for mesh in spec.meshes:
        path = asset_path(spec, folder, spec.meshdir, mesh.file)
        if path.suffix.lower() != ".stl" or not path.is_file() or _is_binary_stl(path):
            continue
        corners = read_text_stl(path)
        vertices, faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
        mesh.name = mesh.name or path.stem
        mesh.file = ""
        mesh.content_type = ""
        mesh.uservert = vertices.ravel()
        mesh.userface = faces.ravel()


def _is_binary_stl(path: Path) -> bool:
    """Only the size tells: many binary files begin with `solid` too."""
    header = read_head(path, size=HEADER_BYTES)
    triangles = int.from_bytes(header[-4:], "little")
    return path.stat().st_size == HEADER_BYTES + TRIANGLE_BYTES * triangles


def read_text_stl(path: Path) -> np.ndarray:
    """The corners [triangles, 3, 3] of all the solids of an STL in text."""
    from trimesh.exchange.stl import load_stl_ascii  # it takes a while to import

    read_head(path, limits.MOTION_BYTES)
    with reading(path, "an STL"):
        loaded = load_stl_ascii(io.BytesIO(path.read_bytes()))
        solids = loaded.get("geometry", {"": loaded}).values()
        corners = [solid["vertices"][solid["faces"]] for solid in solids]
    if not corners or not all(np.isfinite(solid).all() for solid in corners):
        raise InputError(f"{path} is cut short or damaged, or is no STL. Export it again.")
    return np.concatenate(corners)


def blank_missing_textures(spec: mujoco.MjSpec, folder: Path) -> list[str]:
    """Make plain each texture whose picture is missing, as it is only for looks. Returns notes."""
    missing = []
    for texture in spec.textures:
        if not texture.file or asset_path(spec, folder, spec.texturedir, texture.file).exists():
            continue
        missing.append(texture.file)
        texture.name = texture.name or Path(texture.file).stem
        texture.file = ""
        texture.content_type = ""
        texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_FLAT
        texture.width = 1
        texture.height = 1
    if not missing:
        return []
    return [f"left out {len(missing)} textures that are missing, such as {missing[0]}."]
