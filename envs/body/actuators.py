"""What an MJCF's actuators give each joint, whatever their kind."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from magail.base.errors import InputError

from ..protocol import Range
from .kinematics import BALL, FREE

TRANSMISSION = mujoco.mjtTrn
GAIN = mujoco.mjtGain
ON_A_JOINT = [int(TRANSMISSION.mjTRN_JOINT), int(TRANSMISSION.mjTRN_JOINTINPARENT)]
LINEAR = (GAIN.mjGAIN_FIXED, GAIN.mjGAIN_AFFINE)
SERVOS = (GAIN.mjGAIN_PID, GAIN.mjGAIN_SO3)
VOLTAGE = 8  # of mjINPUT: a DC motor that takes nothing else
GROUPS = 31  # of actuators, that a file can turn off
UNLIMITED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Drive:
    """What drives one joint, in N m and radians: after the gear, added up over its actuators."""

    stiffness: float = 0.0
    damping: float = 0.0  # of the servo, which counts against `torque`
    torque_range: Range = UNLIMITED
    armature: float = 0.0  # which the actuators add to the joint's own
    passive_damping: float = 0.0  # likewise

    @property
    def torque(self) -> float:
        """The largest size that the torque may have."""
        return max(map(abs, self.torque_range))


def joint_of(model: mujoco.MjModel, actuator: int) -> int | None:
    """The joint that an actuator drives. None for one that pulls on a tendon, a site or a body."""
    kind = model.actuator_trntype[actuator]
    target, reference = model.actuator_trnid[actuator]
    on_ball = kind == int(TRANSMISSION.mjTRN_SO3) and reference < 0
    return int(target) if kind in ON_A_JOINT or on_ball else None


def working_actuators(model: mujoco.MjModel, strict: bool) -> list[int]:
    """With `strict`, not those whose group the file's `actuatorgroupdisable` turns off."""
    disabled = []
    if strict:
        disabled = [group for group in range(GROUPS) if model.opt.disableactuator & (1 << group)]
    return np.flatnonzero(~np.isin(model.actuator_group, disabled)).tolist()


def clear_controls(spec: mujoco.MjSpec) -> None:
    """Delete the file's actuators, and the sensors and keyframes that may refer to them."""
    for element in (*spec.sensors, *spec.keys, *spec.actuators):
        spec.delete(element)


def add_servo(spec: mujoco.MjSpec, joint: str, strict: bool) -> mujoco.MjsActuator:
    """A position servo of gain 1 on `joint`, without what the file's <default> would give it."""
    servo = spec.add_actuator(target=joint, trntype=TRANSMISSION.mjTRN_JOINT)
    servo.set_to_position(kp=1)
    servo.dyntype = mujoco.mjtDyn.mjDYN_NONE
    servo.gear[:] = (1, 0, 0, 0, 0, 0)
    servo.armature = 0
    servo.damping[:] = 0
    if strict:
        servo.delay = 0
        servo.nsample = 0
        spec.option.disableactuator = 0
    return servo


def drives_of(model: mujoco.MjModel, name: str, strict: bool) -> dict[int, Drive]:
    """By joint, in their order. Unless `strict`, a limit's larger end holds both ways."""
    parts: dict[int, list[list[float]]] = {}
    for actuator in working_actuators(model, strict):
        joint = joint_of(model, actuator)
        if joint is not None and model.jnt_type[joint] != FREE:
            # A ball joint's limit is on the size of its torque.
            signed = strict and model.jnt_type[joint] != BALL
            parts.setdefault(joint, []).append(_drive(model, actuator, name, signed))
    drives = {}
    for joint in sorted(parts):
        stiffness, damping, least, greatest, *added = np.sum(parts[joint], axis=0).tolist()
        torque_range = _within((least, greatest), joint_torque_range(model, joint, strict))
        drives[joint] = Drive(stiffness, damping, torque_range, *added)
    return drives


def joint_torque_range(model: mujoco.MjModel, joint: int, two_ended: bool) -> Range:
    """The joint's own limit on all of its actuators together."""
    if not model.jnt_actfrclimited[joint]:
        return UNLIMITED
    return _ends(model.jnt_actfrcrange[joint], two_ended)


def _ends(values: np.ndarray, two_ended: bool) -> Range:
    if two_ended:
        return float(values.min()), float(values.max())
    size = float(np.abs(values).max())
    return -size, size


def _within(inner: Range, outer: Range) -> Range:
    least, greatest = np.clip(inner, *outer).tolist()
    return least, greatest


def _drive(model: mujoco.MjModel, actuator: int, name: str, two_ended: bool) -> list[float]:
    """The fields of `Drive` for one actuator, with both ends of its range."""
    # An actuator may have several controls and several outputs, so those have their own indices.
    control = model.actuator_ctrladr[actuator]
    gears = model.actuator_gear[model.actuator_outadr[actuator]]
    gear = gears[np.abs(gears).argmax()]
    kind = GAIN(model.actuator_gaintype[actuator])
    gain = model.actuator_gainprm[actuator]
    stiffness = 0.0
    damping = 0.0
    if kind == GAIN.mjGAIN_DCMOTOR and model.actuator_ctrlspec[actuator] == VOLTAGE:
        resistance, constant = gain[:2]
        force_a_control = constant / resistance
        damping = constant**2 / resistance
    elif kind in LINEAR + SERVOS and model.actuator_plugin[actuator] < 0:
        if model.actuator_biastype[actuator] > 0:
            stiffness, damping = -model.actuator_biasprm[actuator, 1:3]
        force_a_control = math.inf if stiffness or kind in SERVOS else gain[0]
    else:
        element = "plugin" if kind in LINEAR else kind.name.removeprefix("mjGAIN_").lower()
        raise InputError(
            f"{name}: the actuator {model.actuator(actuator).name or actuator} is a <{element}> "
            "whose gains and limit cannot be told. Make it a <motor> or a <position>."
        )
    forces = UNLIMITED
    if model.actuator_ctrllimited[control] and math.isfinite(force_a_control):
        # Where the force falls with the speed, it can brake whatever the control's sign.
        one_way = two_ended and not damping
        forces = _ends(force_a_control * model.actuator_ctrlrange[control], one_way)
    if model.actuator_forcelimited[actuator]:
        forces = _within(forces, _ends(model.actuator_forcerange[actuator], two_ended))
    added = [model.actuator_armature[actuator], model.actuator_damping[actuator]]
    at_joint = gear**2 * np.array([stiffness, damping, *added])
    return [*at_joint[:2], *np.sort(gear * np.array(forces)), *at_joint[2:]]


def dropped_features(model: mujoco.MjModel, strict: bool) -> list[str]:
    """Notes on what is lost when each joint's actuators become one position servo."""
    lost: dict[str, list[str]] = {}
    for actuator in working_actuators(model, strict):
        joint = joint_of(model, actuator)
        name = model.actuator(actuator).name or f"#{actuator}"
        if joint is None or model.jnt_type[joint] == FREE:
            lost.setdefault("left out the actuators that drive no joint", []).append(name)
        elif model.actuator_actnum[actuator] or model.actuator_delay[actuator]:
            lost.setdefault("left out the filter, integrator or delay of", []).append(name)
    return [f"{what}: {', '.join(names)}." for what, names in lost.items()]


def by_values(joints: Sequence[str], texts: Sequence[str]) -> list[str]:
    """A line for each different text that is not empty, with its joints."""
    groups: dict[str, list[str]] = {}
    for joint, text in zip(joints, texts, strict=True):
        groups.setdefault(text, []).append(joint)
    return [f"{text} for {', '.join(names)}." for text, names in groups.items() if text]
