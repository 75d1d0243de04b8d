"""A geom as a few spheres, whose lowest point is the geom's own in any orientation."""

import itertools
import math

import mujoco
import numpy as np
import torch

from .kinematics import rotation

GEOM = mujoco.mjtGeom
ROUNDNESS = 0.002  # metres by which a round shape may reach below the points that stand for it


def mesh_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """[vertices, 3], in the frame of a geom that has the mesh."""
    return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]


def spheres_of(model: mujoco.MjModel, geom: int, round_shapes: bool) -> tuple[np.ndarray, float]:
    """Their centres [spheres, 3] in the link's frame, and the radius that all of them have.

    Without `round_shapes`, a cylinder or an ellipsoid counts as its box.
    """
    kind = GEOM(model.geom_type[geom])
    size = model.geom_size[geom]
    radius = 0.0
    if kind == GEOM.mjGEOM_MESH:
        centres = _outermost(mesh_vertices(model, model.geom_dataid[geom]))
    elif kind == GEOM.mjGEOM_CYLINDER and round_shapes:
        centres = _rims(*size[:2])
    elif kind == GEOM.mjGEOM_ELLIPSOID and round_shapes:
        radius = size.min()
        centres = _ellipsoid_core(size)
    else:
        if kind in (GEOM.mjGEOM_SPHERE, GEOM.mjGEOM_CAPSULE):
            radius = size[0]
        half_sizes = model.geom_aabb[geom, 3:] - radius
        centres = np.unique(half_sizes * list(itertools.product((-1, 1), repeat=3)), axis=0)
    to_link = rotation(torch.tensor(model.geom_quat[geom])).numpy()
    return model.geom_pos[geom] + centres @ to_link.T, radius


def _outermost(vertices: np.ndarray) -> np.ndarray:
    """Those that reach farthest along an axis or a diagonal."""
    directions = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    return vertices[np.unique((vertices @ directions.T).argmax(axis=0))]


def _circle(radius: float) -> np.ndarray:
    """Points [points, 2] on a circle, with one at each end of both axes."""
    widest = 2 * np.arccos(max(1 - ROUNDNESS / max(radius, ROUNDNESS), 0))
    count = 4 * min(math.ceil(np.pi / 2 / widest), 8)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _rims(radius: float, half_length: float) -> np.ndarray:
    """Points [points, 3] on both rims of a cylinder along z."""
    return np.array([[x, y, z] for x, y in _circle(radius) for z in (-half_length, half_length)])


def _ellipsoid_core(radii: np.ndarray) -> np.ndarray:
    """The centres [points, 3] of spheres of the least radius, which together nearly fill it."""
    longer = np.argsort(radii)[1:]
    ring = _circle(radii.max()) / radii.max()
    centres = np.zeros((len(ring), 3))
    centres[:, longer] = ring * (radii[longer] - radii.min())
    return centres
