"""Joints that follow others: a URDF's <mimic>, and an MJCF's joint equality."""

from collections.abc import Collection
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from magail.base.errors import InputError

from .actuators import Drive

JOINT_EQUALITY = int(mujoco.mjtEq.mjEQ_JOINT)
HELD_IMPEDANCE = 0.999  # MuJoCo's default of 0.9 would let a touch bend a light finger
GROUND = -1  # the leader of a joint that an equality holds still


@dataclass(frozen=True)
class Coupling:
    """The angle of the joint `follower` is `law` of that of `leader`, both less `qpos0`."""

    follower: int
    leader: int
    law: Polynomial


def joint_name(model: mujoco.MjModel, joint: int) -> str:
    """A joint's name, or for one that has none, the name that its servo gives it."""
    return model.joint(joint).name or f"joint{joint}"


def couplings_of(model: mujoco.MjModel, motors: Collection[int], name: str) -> list[Coupling]:
    """The joint equalities of the body `name`, each after the one that moves its leader.

    An equality binds both ways, so a joint that is among `motors` leads one that is not.
    """
    active = np.flatnonzero((model.eq_type == JOINT_EQUALITY) & model.eq_active0)
    pending = [_stated(model, equality) for equality in active.tolist()]
    followers = {coupling.follower for coupling in pending}
    joints = followers | {coupling.leader for coupling in pending}

    def precedence(joint: int) -> tuple[bool, bool, bool, int]:
        return joint != GROUND, joint not in motors, joint in followers, joint

    couplings = []
    for first in sorted(joints, key=precedence):
        reached = [first]
        for leader in reached:
            for stated in [one for one in pending if leader in (one.leader, one.follower)]:
                pending.remove(stated)
                coupling = _led_by(leader, stated, model, name)
                if coupling.follower in reached or coupling.follower == GROUND:
                    raise InputError(
                        f"{name} couples the joint {joint_name(model, leader)} to others in a "
                        "ring. Remove one <mimic> or joint equality of that ring."
                    )
                reached.append(coupling.follower)
                couplings.append(coupling)
    return couplings


def without_followers(
    model: mujoco.MjModel, drives: dict[int, Drive], name: str
) -> tuple[dict[int, Drive], list[Coupling]]:
    """The `drives`, by joint, of the joints that follow no other, and the others' couplings."""
    couplings = couplings_of(model, drives, name)
    followers = {coupling.follower for coupling in couplings}
    leaders = {joint: drive for joint, drive in drives.items() if joint not in followers}
    if not leaders:
        raise InputError(f"{name} has equalities that hold all of its motors still. Remove them.")
    return leaders, couplings


def hold_still(
    spec: mujoco.MjSpec, model: mujoco.MjModel, joint: int, qpos: np.ndarray
) -> Coupling:
    """Add an equality to the `spec` of `model` that holds a joint where `qpos` has it."""
    column = model.jnt_qposadr[joint]
    angle = qpos[column] - model.qpos0[column]
    spec.joints[joint].name = joint_name(model, joint)
    equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint_name(model, joint))
    equality.data[:5] = (angle, 0, 0, 0, 0)
    equality.solimp[:2] = HELD_IMPEDANCE
    equality.active = True
    return Coupling(joint, GROUND, Polynomial([angle]))


def _stated(model: mujoco.MjModel, equality: int) -> Coupling:
    follower = int(model.eq_obj1id[equality])
    leader = int(model.eq_obj2id[equality])
    law = Polynomial(model.eq_data[equality, :5]).trim()
    if leader == GROUND or law.degree() == 0:
        return Coupling(follower, GROUND, law.cutdeg(0))
    return Coupling(follower, leader, law)


def _led_by(leader: int, stated: Coupling, model: mujoco.MjModel, name: str) -> Coupling:
    if stated.leader == leader:
        return stated
    if stated.law.degree() != 1:
        raise InputError(
            f"{name}: the joint {joint_name(model, leader)} is the `joint1` of an equality that is "
            "not linear, so it can only follow, but it has a motor or follows another joint too. "
            "Put the motor on that equality's `joint2`."
        )
    offset, ratio = stated.law.coef.tolist()
    return Coupling(stated.leader, leader, Polynomial([-offset / ratio, 1 / ratio]))


def follow(model: mujoco.MjModel, couplings: list[Coupling], qpos: np.ndarray) -> np.ndarray:
    """`qpos` [..., nq], with each follower where its leader puts it."""
    qpos = qpos.copy()
    for coupling in couplings:
        column = model.jnt_qposadr[coupling.follower]
        qpos[..., column] = model.qpos0[column] + coupling.law(_lead(model, coupling, qpos))
    return qpos


def transmission(
    model: mujoco.MjModel, couplings: list[Coupling], joints: np.ndarray, qpos: np.ndarray
) -> np.ndarray:
    """[nv, joints]: `qvel` in the pose `qpos`, when one of `joints` turns at 1 rad/s."""
    dofs = model.jnt_dofadr
    matrix = np.eye(model.nv)[:, dofs[joints]]
    for coupling in couplings:
        if coupling.leader != GROUND:
            ratio = coupling.law.deriv()(_lead(model, coupling, qpos))
            matrix[dofs[coupling.follower]] = ratio * matrix[dofs[coupling.leader]]
    return matrix


def _lead(model: mujoco.MjModel, coupling: Coupling, qpos: np.ndarray) -> np.ndarray:
    if coupling.leader == GROUND:
        return np.zeros(qpos.shape[:-1])
    column = model.jnt_qposadr[coupling.leader]
    return qpos[..., column] - model.qpos0[column]


def coupling_notes(model: mujoco.MjModel, couplings: list[Coupling]) -> list[str]:
    """A note that names the followers, if there are any."""
    if not couplings:
        return []
    described = []
    for coupling in couplings:
        follower = joint_name(model, coupling.follower)
        if coupling.leader == GROUND:
            described.append(f"{follower} is held still")
        else:
            described.append(f"{follower} follows {joint_name(model, coupling.leader)}")
    return [f"these joints get no servo and no action: {', '.join(described)}."]
