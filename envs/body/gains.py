"""A robot's servo gains and armature, where its file and its config give none."""

from dataclasses import dataclass

import mujoco
import numpy as np

from .anatomy import Anatomy
from .cheap import LONGEST_STEP

GRAVITY = 9.81
# BeyondMimic's rule: the rotor alone would swing at 10 Hz, with a damping ratio of 2.
FREQUENCY = 2 * np.pi * 10  # rad/s
DAMPING_RATIO = 2.0
ARMATURE_A_TORQUE = 1.5e-4  # kg m^2 for each N m: about that of Unitree's motors
LOAD_LAG = 0.025  # seconds, for a stiffness that the load asks for: about what makers choose
SIDEWAYS = 0.3  # of a leg's stiffness, for a joint that turns it, or that rolls its foot
LEG_SAG = 0.1  # radians by which a joint of a bent leg gives way, at most
SAG = 0.25  # and by which any other joint gives way, with its load held out level
# A servo at its torque limit is no longer damped implicitly. It chatters unless the inertia that it
# moves is at least this share of its damping times a step, as under BeyondMimic's rule.
LEAST_INERTIA = 0.4


@dataclass(frozen=True)
class Gains:
    """Each field is [joints]. As a file or a config states them, 0 stands for none."""

    stiffness: np.ndarray
    damping: np.ndarray
    armature: np.ndarray


def by_motor(stated: Gains, torque: np.ndarray, has_servo: np.ndarray) -> Gains:
    """BeyondMimic's rule, for the joints whose file does not say that it `has_servo`."""
    guessed = np.where(
        np.isinf(torque), stated.stiffness / FREQUENCY**2, ARMATURE_A_TORQUE * torque
    )
    armature = np.where(~has_servo & (stated.armature == 0), guessed, stated.armature)
    stiffness = np.where(stated.stiffness > 0, stated.stiffness, armature * FREQUENCY**2)
    derived = 2 * DAMPING_RATIO * stiffness / FREQUENCY
    damping = np.where(~has_servo & (stated.damping == 0), derived, stated.damping)
    return Gains(stiffness, damping, armature)


def by_load(stated: Gains, motor: Gains, needed: np.ndarray, inertia: np.ndarray) -> Gains:
    """The `motor`'s gains, raised to the `needed` stiffness as far as that stays stable.

    Args:
        needed: [joints], and 0 for a joint whose gains are to stay.
        inertia: [joints], that each moves in the free body, without its armature.
    """
    most_damping = (inertia + stated.armature) / (LEAST_INERTIA * LONGEST_STEP)
    most_damping[stated.armature == 0] = np.inf  # that is a guess, and can be a larger one
    wanted = np.minimum(_rounded(needed), _rounded(most_damping / LONGEST_STEP))
    is_raised = wanted > motor.stiffness
    stiffness = np.where(is_raised, wanted, motor.stiffness)
    damping = np.maximum(motor.damping, _rounded(np.minimum(LOAD_LAG * stiffness, most_damping)))
    damping = np.where(is_raised & (stated.damping == 0), damping, motor.damping)
    least = _rounded(np.maximum(LEAST_INERTIA * LONGEST_STEP * damping - inertia, 0))
    is_guessed = is_raised & (stated.armature == 0)
    armature = np.where(is_guessed, np.maximum(motor.armature, least), motor.armature)
    return Gains(stiffness, damping, armature)


def loads(
    model: mujoco.MjModel, anatomy: Anatomy, stance: np.ndarray, joints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`by_load`'s needed stiffness and inertia, for a body that stands on the floor in `stance`.

    A standing body is an inverted pendulum, which topples unless its legs together are stiffer than
    its weight times its height. They get twice that, as their joints give way one after another.
    """
    data = mujoco.MjData(model)
    data.qpos[:] = stance
    mujoco.mj_fwdPosition(model, data)
    root = model.jnt_bodyid[0]
    weights = GRAVITY * model.body_subtreemass
    toppling = weights[root] * data.subtree_com[root, 2]
    links = model.jnt_bodyid
    levers = np.linalg.norm(data.subtree_com[links] - data.xanchor, axis=1)
    needed = np.minimum(weights[links] * levers / SAG, toppling)
    for leg in anatomy.legs:
        foot = data.xpos[leg.end.body] + data.xmat[leg.end.body].reshape(3, 3) @ leg.end.offset
        for joint in leg.joints:
            _, sideways, upwards = np.abs(data.xaxis[joint])
            is_in_foot = leg.ankle is not None and joint >= leg.ankle
            is_light = upwards > 0.9 or (is_in_foot and sideways < 0.5)
            against_toppling = 2 * toppling * (SIDEWAYS if is_light else 1)
            bearing = weights[root] * abs(
                np.cross(foot - data.xanchor[joint], data.xaxis[joint])[2]
            )
            needed[joint] = max(against_toppling, bearing / LEG_SAG) / len(anatomy.legs)
        if leg.knee:  # as a knee gives way, the load moves onto the hip
            swinging = np.abs(data.xaxis[leg.upper_joints] @ data.xaxis[leg.knee.joint]) > 0.9
            hips = np.compress(swinging, leg.upper_joints).astype(int)
            needed[hips] = np.maximum(needed[hips], needed[leg.knee.joint])

    mobility = np.empty((model.nv, model.nv))
    mujoco.mj_solveM(model, data, mobility, np.eye(model.nv))
    inertia = (1 / mobility.diagonal() - model.dof_armature).clip(min=0)
    return needed[joints], inertia[model.jnt_dofadr[joints]]


def _rounded(values: np.ndarray) -> np.ndarray:
    """To two digits, so that a left and a right joint get the same."""
    return np.array([float(f"{value:.2g}") for value in values])
