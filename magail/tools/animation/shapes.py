"""MuJoCo's geoms as triangles."""

import itertools

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from magail.envs.body.rig import GEOM

AROUND, RINGS = 20, 6  # points on a circle, and circles from a pole to the equator


def surface_of(
    model: mujoco.MjModel, geom: int
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Points [n, 3] in the link's frame, their normals if it is round, and faces [m, 3]."""
    if (mesh := model.geom_dataid[geom]) >= 0:
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        normals = None
    else:
        points, normals = _primitive(GEOM(model.geom_type[geom]), model.geom_size[geom])
        faces = ConvexHull(points).simplices
        inwards = np.linalg.det(points[faces]) < 0
        faces[inwards] = faces[inwards, ::-1]
    turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True).as_matrix().T
    return points @ turn + model.geom_pos[geom], None if normals is None else normals @ turn, faces


def _primitive(kind: mujoco.mjtGeom, size: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if kind == GEOM.mjGEOM_BOX:
        return np.array(list(itertools.product((-1, 1), repeat=3))) * size, None
    angles = np.linspace(0, 2 * np.pi, AROUND, endpoint=False)
    circle, z = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1), np.eye(3)[2]
    if kind == GEOM.mjGEOM_CYLINDER:
        return np.vstack([size[0] * circle + end * size[1] * z for end in (-1, 1)]), None
    tilts = np.linspace(0, np.pi / 2, RINGS, endpoint=False)
    upper = np.vstack([*(np.cos(tilt) * circle + np.sin(tilt) * z for tilt in tilts), z])
    ball = np.vstack([upper, upper * (1, 1, -1)])
    if kind == GEOM.mjGEOM_CAPSULE:
        return size[0] * ball + np.outer(np.repeat([1, -1], len(upper)), size[1] * z), ball
    radii = size if kind == GEOM.mjGEOM_ELLIPSOID else np.full(3, size[0])
    normals = ball / radii
    return ball * radii, normals / np.linalg.norm(normals, axis=1, keepdims=True)
