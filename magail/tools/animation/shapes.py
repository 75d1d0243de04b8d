"""MuJoCo's geoms as triangles."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from magail.envs.body.surface import GEOM, mesh_vertices

AROUND = 20  # points on a circle
RINGS = 6  # circles from a pole to the equator
UP = np.array([0.0, 0.0, 1.0])


class Mesh(NamedTuple):
    """A surface of triangles."""

    points: np.ndarray  # [points, 3]
    normals: np.ndarray | None  # [points, 3], for a round shape
    faces: np.ndarray  # [faces, 3], indices of points, anticlockwise from outside


def mesh_of(model: mujoco.MjModel, geom: int) -> Mesh:
    """A geom's surface, in its link's frame."""
    mesh = model.geom_dataid[geom]
    if mesh >= 0:
        points = mesh_vertices(model, mesh)
        normals = None
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    else:
        points, normals = _primitive(GEOM(model.geom_type[geom]), model.geom_size[geom])
        faces = ConvexHull(points).simplices
        inwards = np.linalg.det(points[faces]) < 0
        faces[inwards] = faces[inwards, ::-1]
    rotation = Rotation.from_quat(model.geom_quat[geom], scalar_first=True).as_matrix().T
    if normals is not None:
        normals = normals @ rotation
    return Mesh(points @ rotation + model.geom_pos[geom], normals, faces)


def _primitive(kind: mujoco.mjtGeom, size: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Points on a convex shape, and their normals if it is round."""
    if kind == GEOM.mjGEOM_BOX:
        return np.array(list(itertools.product((-1, 1), repeat=3))) * size, None
    angles = np.linspace(0, 2 * np.pi, AROUND, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles), np.zeros(AROUND)], axis=1)
    if kind == GEOM.mjGEOM_CYLINDER:
        return np.vstack([size[0] * circle + end * size[1] * UP for end in (-1, 1)]), None
    tilts = np.linspace(0, np.pi / 2, RINGS, endpoint=False)
    upper = np.vstack([*(np.cos(tilt) * circle + np.sin(tilt) * UP for tilt in tilts), UP])
    sphere = np.vstack([upper, upper * (1, 1, -1)])
    if kind == GEOM.mjGEOM_CAPSULE:
        return size[0] * sphere + np.outer(np.repeat([1, -1], len(upper)), size[1] * UP), sphere
    radii = size if kind == GEOM.mjGEOM_ELLIPSOID else np.full(3, size[0])
    normals = sphere / radii
    return sphere * radii, normals / np.linalg.norm(normals, axis=1, keepdims=True)
