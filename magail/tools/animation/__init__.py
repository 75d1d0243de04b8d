"""A body's motion as a BVH or a glTF file, for Blender and other tools of animators."""

from pathlib import Path

import numpy as np

from magail.base import storage
from magail.envs.body.rig import Rig

from .armature import armature_of
from .bvh import bvh_of
from .gltf import glb_of

WRITERS = {".bvh": bvh_of, ".glb": glb_of}


def is_animation(path: Path | str) -> bool:
    """Whether the path's ending names a format that `write_animation` writes."""
    return Path(path).suffix.lower() in WRITERS


def write_animation(path: Path, rig: Rig, qpos: np.ndarray, fps: float) -> None:
    """Write the frames `qpos` [frames, nq], in the format that the path's ending names."""
    encode = WRITERS[path.suffix.lower()]
    storage.write_atomically(path, encode(armature_of(rig, qpos, fps)))
