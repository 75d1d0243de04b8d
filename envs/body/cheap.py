"""A robot's model, made cheap to step. Gains, armature and torque limits stay as they are."""

import copy
import itertools
import math

import mujoco
import numpy as np

from .surface import GEOM

LONGEST_STEP = 0.01  # seconds
ITERATIONS = 10  # of PGS
TOLERANCE = 1e-4
KEPT_CAPSULES = 2  # of a sole that is made of many


def cheap_model(model: mujoco.MjModel, dt: float) -> mujoco.MjModel:
    """Longer steps, the PGS solver, and fewer contacts under each foot. `dt` is the control step.

    Self-collisions stay: they cost little, and a policy that has never met them does not transfer.
    """
    model = copy.copy(model)
    option = model.opt
    option.timestep = max(dt / math.ceil(dt / LONGEST_STEP - 1e-9), option.timestep)
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # A file asks for elliptic cones where its feet would otherwise creep, as ANYmal's do. It keeps
    # its solver's iterations too, as a step of Newton's method that is cut short can explode.
    if option.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL:
        option.solver = mujoco.mjtSolver.mjSOL_PGS
        option.iterations = ITERATIONS
    option.tolerance = TOLERANCE
    option.noslip_iterations = 0
    for body in range(1, model.nbody):
        spare = _spare_capsules(model, body)
        model.geom_contype[spare] = 0
        model.geom_conaffinity[spare] = 0
    return model


def _spare_capsules(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Of thin capsules side by side in one plane, all but the two that span the largest area."""
    solid = (model.geom_contype | model.geom_conaffinity) > 0
    own = solid & (model.geom_bodyid == body) & (model.geom_type == int(GEOM.mjGEOM_CAPSULE))
    geoms = np.flatnonzero(own)
    if len(geoms) <= KEPT_CAPSULES:
        return geoms[:0]
    ends = np.empty((len(geoms), 2, 3))
    for pair, geom in zip(ends, geoms, strict=True):
        half = np.empty(3)
        mujoco.mju_rotVecQuat(half, model.geom_size[geom, 1] * np.eye(3)[2], model.geom_quat[geom])
        pair[:] = model.geom_pos[geom] + half, model.geom_pos[geom] - half
    points = ends.reshape(-1, 3)
    thickness = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[2]
    if thickness > 1e-3:
        return geoms[:0]

    def area(pair: tuple[int, ...]) -> float:
        """By the diagonals between the capsules' ends, whichever way round they lie."""
        (a, b), (c, d) = ends[list(pair)]
        return float(np.linalg.norm(np.cross([c - a, d - a], [d - b, c - b]), axis=1).max())

    kept = max(itertools.combinations(range(len(geoms)), KEPT_CAPSULES), key=area)
    return np.delete(geoms, kept)
