"""A body's motion as a BVH or a glTF file, for Blender and other tools of animators."""

from pathlib import Path

import numpy as np

from magail.base import storage
from magail.base.errors import InputError
from magail.buffers.formats.mapping import JointMapping
from magail.envs.body.rig import Rig

from .armature import armature_of
from .bvh import bvh_of
from .figure import Figure, read_figure
from .gltf import glb_of_links, glb_of_skin
from .transfer import on_figure

__all__ = ["ENDINGS", "Figure", "figure_for", "is_animation", "write_animation"]

ENDINGS = (".bvh", ".glb")


def is_animation(path: Path | str) -> bool:
    """Whether the path's ending names a format that `write_animation` writes."""
    return Path(path).suffix.lower() in ENDINGS


def figure_for(
    out: Path | str, skeleton: Path | str | None, mapping: JointMapping
) -> Figure | None:
    """The skeleton of the clip `skeleton`, if one is given, for an animation named `out`."""
    if not skeleton:
        return None
    if not is_animation(out) or Path(out).is_dir():
        raise InputError(f"--skeleton is for an animation, and {out} is none. Name a .bvh or .glb.")
    return read_figure(skeleton, mapping)


def write_animation(
    path: Path, rig: Rig, qpos: np.ndarray, fps: float, figure: Figure | None = None
) -> None:
    """Write the frames `qpos` [frames, nq], in the format that the path's ending names.

    Args:
        figure: The skeleton to put them on, at its own rate. By default it is the body's links.
    """
    if figure is None:
        armature = armature_of(rig, qpos, fps)
    else:
        armature = on_figure(figure, rig, qpos, fps)
    if path.suffix.lower() == ".bvh":
        content = bvh_of(armature)
    elif figure is None:
        content = glb_of_links(armature, rig)
    else:
        content = glb_of_skin(armature, figure)
    storage.write_atomically(path, content)
