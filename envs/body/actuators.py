"""What an MJCF's actuators give each joint, whatever their kind."""

import fnmatch
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from magail.base.errors import InputError, suggest

from .kinematics import FREE

TRANSMISSION, GAIN = mujoco.mjtTrn, mujoco.mjtGain
ON_A_JOINT = [int(TRANSMISSION.mjTRN_JOINT), int(TRANSMISSION.mjTRN_JOINTINPARENT)]
LINEAR = (GAIN.mjGAIN_FIXED, GAIN.mjGAIN_AFFINE)
SERVOS = (GAIN.mjGAIN_PID, GAIN.mjGAIN_SO3)
VOLTAGE = 8  # of mjINPUT: a DC motor that takes nothing else


@dataclass(frozen=True)
class Drive:
    """At the joint, after the gear, and added up over the joint's actuators."""

    stiffness: float = 0.0
    damping: float = 0.0  # of the servo, which counts against `torque`
    torque: float = math.inf
    armature: float = 0.0  # which the actuators add to the joint's own
    passive_damping: float = 0.0  # likewise


def joint_of(model: mujoco.MjModel, actuator: int) -> int | None:
    """None for one that pulls on a tendon, a site or a body."""
    kind, (target, reference) = model.actuator_trntype[actuator], model.actuator_trnid[actuator]
    on_ball = kind == int(TRANSMISSION.mjTRN_SO3) and reference < 0
    return int(target) if kind in ON_A_JOINT or on_ball else None


def drives_of(model: mujoco.MjModel, name: str) -> dict[int, Drive]:
    """By joint, in their order."""
    parts: dict[int, list[list[float]]] = {}
    for actuator in range(model.nactuator):
        joint = joint_of(model, actuator)
        if joint is not None and model.jnt_type[joint] != FREE:
            parts.setdefault(joint, []).append(_drive(model, actuator, name))
    drives = {}
    for joint in sorted(parts):
        stiffness, damping, torque, *rest = np.sum(parts[joint], axis=0).tolist()
        drives[joint] = Drive(stiffness, damping, min(torque, joint_torque(model, joint)), *rest)
    return drives


def joint_torque(model: mujoco.MjModel, joint: int) -> float:
    limited = model.jnt_actfrclimited[joint]
    return float(np.abs(model.jnt_actfrcrange[joint]).max()) if limited else math.inf


def _drive(model: mujoco.MjModel, actuator: int, name: str) -> list[float]:
    # An actuator may have several controls and several outputs, so those have their own indices.
    control, output = model.actuator_ctrladr[actuator], model.actuator_outadr[actuator]
    gear, kind = np.abs(model.actuator_gear[output]).max(), GAIN(model.actuator_gaintype[actuator])
    gain, (stiffness, damping) = model.actuator_gainprm[actuator], (0.0, 0.0)
    if kind == GAIN.mjGAIN_DCMOTOR and model.actuator_ctrlspec[actuator] == VOLTAGE:
        resistance, constant = gain[:2]
        force_a_control, damping = constant / resistance, constant**2 / resistance
    elif kind in LINEAR + SERVOS and model.actuator_plugin[actuator] < 0:
        if model.actuator_biastype[actuator] > 0:
            stiffness, damping = -model.actuator_biasprm[actuator, 1:3]
        force_a_control = math.inf if stiffness or kind in SERVOS else abs(gain[0])
    else:
        element = "plugin" if kind in LINEAR else kind.name.removeprefix("mjGAIN_").lower()
        raise InputError(
            f"{name}: the actuator {model.actuator(actuator).name or actuator} is a <{element}> "
            "whose gains and limit cannot be told. Make it a <motor> or a <position>."
        )
    limits = [math.inf]
    if model.actuator_forcelimited[actuator]:
        limits.append(np.abs(model.actuator_forcerange[actuator]).max())
    if model.actuator_ctrllimited[control]:
        limits.append(force_a_control * np.abs(model.actuator_ctrlrange[control]).max())
    added = [model.actuator_armature[actuator], model.actuator_damping[actuator]]
    at_joint = gear**2 * np.array([stiffness, damping, *added])
    return [*at_joint[:2], gear * min(limits), *at_joint[2:]]


def dropped_features(model: mujoco.MjModel) -> list[str]:
    """Notes on what is lost when each joint's actuators become one position servo."""
    lost: dict[str, list[str]] = {}
    for actuator in range(model.nactuator):
        joint, name = joint_of(model, actuator), model.actuator(actuator).name or f"#{actuator}"
        if joint is None or model.jnt_type[joint] == FREE:
            lost.setdefault("left out the actuators that drive no joint", []).append(name)
        elif model.actuator_actnum[actuator] or model.actuator_delay[actuator]:
            lost.setdefault("left out the filter, integrator or delay of", []).append(name)
    return [f"{what}: {', '.join(names)}." for what, names in lost.items()]


def overridden(
    values: np.ndarray, joints: Sequence[str], patterns: Mapping[str, float], key: str, body: str
) -> np.ndarray:
    """`values` [joints], with those that a body config's `key` sets by patterns of names."""
    for pattern, value in patterns.items():
        if not any(matches := [n == pattern or fnmatch.fnmatchcase(n, pattern) for n in joints]):
            raise InputError(
                f"{key} names {pattern}, but {body} has no such driven joint."
                f"{suggest(pattern, joints)}"
            )
        values = np.where(matches, value, values)
    return values


def by_values(joints: Sequence[str], texts: Sequence[str]) -> list[str]:
    """A line for each different text that is not empty, with its joints."""
    groups: dict[str, list[str]] = {}
    for joint, text in zip(joints, texts, strict=True):
        groups.setdefault(text, []).append(joint)
    return [f"{text} for {', '.join(names)}." for text, names in groups.items() if text]
