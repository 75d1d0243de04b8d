"""Any MJCF body with a free root, put on a floor and under PD control."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from magail.base.errors import InputError

from .actuators import (
    ON_A_JOINT,
    Drive,
    add_servo,
    by_values,
    clear_controls,
    drives_of,
    dropped_features,
    joint_torque_range,
)
from .couplings import coupling_notes, couplings_of, without_followers
from .driven import DrivenBody
from .file import CONTROL_RATE, BodyFile
from .floor import check_feet_meet_floor, lay_floor
from .kinematics import BALL, FREE, has_free_root
from .rig import Rig
from .stance import feet_of, standing_pose

JOINT = mujoco.mjtJoint
LAG = 0.06  # seconds: damping over stiffness, where the body gives no damping
OVERREACH = 1.0  # radians by which a target may lead its joint past a limit
WEAK = 0.2  # a gain below this share of what is needed is a passive spring or friction
GRAVITY = 9.81
SOLVER_ITERATIONS = 20
SOLVER_TOLERANCE = 1e-4


class Gains(NamedTuple):
    """What drives the joints, in the order of the servos. Each field is [joints]."""

    stiffness: np.ndarray
    damping: np.ndarray
    torque: np.ndarray
    armature: np.ndarray


@dataclass(frozen=True)
class Source:
    """A character's file as MuJoCo compiles it, with the joint and the drive behind each servo."""

    model: mujoco.MjModel
    joints: list[int]
    drives: list[Drive]
    notes: tuple[str, ...]


class Character(DrivenBody):
    """An MJCF body with a position servo on each actuated joint, standing on a floor.

    Args:
        ground_links: Names of the links that may touch the floor, in the place of the file's.

    Attributes:
        ground: Those links. By default they are the feet.
        low: [joints], the least target of each servo in radians, and likewise `high`.
    """

    dt = 1 / CONTROL_RATE

    def __init__(self, file: BodyFile, ground_links: Sequence[str] | None = None) -> None:
        self.file = file
        self.name = file.name
        if file.physics_rate % CONTROL_RATE or not file.physics_rate:
            raise InputError(
                f"{file.name}: physics_rate must be a multiple of {CONTROL_RATE}, not "
                f"{file.physics_rate}."
            )
        source = self._build_on_trunk(self._build)
        model = self.model
        self.feet = feet_of(self.rig, self.stance, file.revision)
        if file.strict:
            check_feet_meet_floor(self.rig, self.feet)
            self._configured("speed", np.zeros(len(self.joints)))  # refuses unknown joints
        if ground_links is None:
            ground_links = file.ground_links
        if ground_links is None:
            self.ground = self.feet
        else:
            self.ground = self.rig.links_named(ground_links, "ground_links")
        if not self.ground:
            raise InputError("ground_links is empty, so every step would be a fall. Name the feet.")
        own = _own_gains(source)
        self.stiffness, self.damping = self._gains(own.stiffness, own.damping)
        self._set_torque_limits(source.drives)
        self._set_options()
        self._install_gains(own.armature)
        notes = [*source.notes, *self._changes(source.model, own)]
        self.notes = [f"{self.name}: {note}" for note in notes]
        limited = model.jnt_limited[self.joints, None] > 0
        limits = np.where(limited, model.jnt_range[self.joints], (-np.pi, np.pi))
        self.low, self.high = (limits + np.array([-OVERREACH, OVERREACH])).T

    def _build(self, file: BodyFile) -> Source:
        """Make the model with its servos and its floor, and stand it up."""
        spec = file.spec()
        original = spec.compile()
        drives = _drives(original, file)
        if file.strict:
            drives, _ = without_followers(original, drives, file.name)
        self.model, sources = _with_servos(spec, list(drives), file.strict)
        self.joints = self.model.actuator_trnid[:, 0].copy()
        self.joint_names = [self.model.joint(joint).name for joint in self.joints]
        self.couplings = []
        if file.strict:  # of this model, as ball joints that became hinges number the joints anew
            self.couplings = couplings_of(self.model, self.joints.tolist(), file.name)
        self.rig = Rig(self.model, file.name, file.links, file.revision)
        self.rig.followers = [coupling.follower for coupling in self.couplings]
        self.links = self.rig.bodies
        self.stance = standing_pose(self.rig, original, self.joints, self.couplings, file)
        return Source(original, sources, [drives[joint] for joint in sources], file.notes)

    @property
    def limits_substeps(self) -> bool:
        """A body that an older model holds bounds a torque only as each control step begins."""
        return self.file.revision > 2

    def _gains(self, stiffness: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the config, else from the MJCF if it has gains that can carry it, else by weight."""
        needed = self._stiffness_by_weight()
        weak = stiffness < WEAK * needed
        stiffness = self._configured("stiffness", np.where(weak, needed, stiffness))
        damping = np.where(weak | (damping < WEAK * LAG * stiffness), LAG * stiffness, damping)
        return stiffness, self._configured("damping", damping)

    def _stiffness_by_weight(self) -> np.ndarray:
        """A leg must hold the whole body upright, and any other joint what hangs from it."""
        model = self.model
        data = mujoco.MjData(model)
        data.qpos[:] = self.stance
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        weight = GRAVITY * model.body_subtreemass
        upright = weight[self.rig.root] * data.subtree_com[self.rig.root, 2]
        bodies = model.jnt_bodyid[self.joints]
        lever = np.linalg.norm(data.subtree_com[bodies] - data.xanchor[self.joints], axis=1)
        in_leg = [bool(set(self.rig.below(body)) & set(self.feet)) for body in bodies]
        hanging = (25 * weight[bodies] * lever).clip(0.1 * upright, 1.5 * upright)
        return np.where(in_leg, upright, hanging)

    def _changes(self, original: mujoco.MjModel, own: Gains) -> list[str]:
        """All in which the simulated body differs from its file."""
        model = self.model
        option = original.opt
        armature = model.dof_armature[model.jnt_dofadr[self.joints]]
        now = Gains(self.stiffness, self.damping, self.torque, armature)

        def changed(joint: int) -> str:
            return ", ".join(
                f"{key} {before[joint]:.3g} -> {after[joint]:.3g}"
                for key, before, after in zip(Gains._fields, own, now, strict=True)
                if not np.isclose(before[joint], after[joint])
            )

        notes = [*self.rig.notes, *dropped_features(original, self.file.strict)]
        notes += by_values(self.joint_names, [changed(joint) for joint in range(len(self.joints))])
        notes += coupling_notes(model, self.couplings)
        if self.file.speed:
            notes.append("has no use for `speed`, which only --env Robot holds its clips to.")
        if model.njnt > original.njnt:
            notes.append("made three hinges of each driven ball joint.")
        if option.enableflags != model.opt.enableflags:
            notes.append("turned sleep off.")
        step = f"{model.opt.timestep:.4g} s (the file has {option.timestep:.4g})"
        method = f"steps by {'implicitfast' if self.limits_substeps else 'Euler'} and PGS"
        return [*notes, f"{method}, at {step}. --env Robot keeps the file's physics."]

    def _set_options(self) -> None:
        option = self.model.opt
        option.timestep = 1 / self.file.physics_rate
        option.solver = mujoco.mjtSolver.mjSOL_PGS
        option.iterations = SOLVER_ITERATIONS
        option.tolerance = SOLVER_TOLERANCE
        option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
        option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        if self.limits_substeps:
            option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        else:
            option.integrator = mujoco.mjtIntegrator.mjINT_EULER

    def _install_gains(self, armature: np.ndarray) -> None:
        """Write the gains and limits into the model. `armature` [joints] is the file's own."""
        model = self.model
        dofs = model.jnt_dofadr[self.joints]
        model.actuator_gainprm[:, 0] = self.stiffness
        model.actuator_biasprm[:, 1] = -self.stiffness
        model.jnt_stiffness[self.joints] = 0
        model.jnt_actfrclimited[self.joints] = False
        if self.limits_substeps:
            model.dof_damping[dofs] = 0
            model.actuator_biasprm[:, 2] = -self.damping
            limited = np.isfinite(self.torque)
            model.actuator_forcelimited[:] = limited
            model.actuator_forcerange[limited] = self.torque_range[limited]
        else:
            model.dof_damping[dofs] = self.damping
        # The contact solver does not see implicit damping, and would let a light foot sink and
        # slide. At its limit a servo damps nothing, and a lighter joint would swing between limits.
        least = (0.5 if self.limits_substeps else 0.4) * self.damping * model.opt.timestep
        model.dof_armature[dofs] = self._configured("armature", np.maximum(armature, least))
        mujoco.mj_setConst(model, mujoco.MjData(model))

    @property
    def substeps(self) -> int:
        """Physics steps for each action."""
        return self.file.physics_rate // CONTROL_RATE


def _drives(model: mujoco.MjModel, file: BodyFile) -> dict[int, Drive]:
    if not has_free_root(model):
        raise InputError(f"{file.name} has no free root. Give its first body a <freejoint/>.")
    drives = drives_of(model, file.name, file.strict) if file.revision > 1 else _first_drives(model)
    if not drives:
        raise InputError(
            f"{file.name} has no actuators on its joints. Add a <motor> for each one that should "
            "move, or use --env Robot, which adds its own."
        )
    return drives


def _first_drives(model: mujoco.MjModel) -> dict[int, Drive]:
    """As bodies of revision 1 were read: each joint's first actuator, taken for a plain one."""
    drives: dict[int, Drive] = {}
    for index in np.flatnonzero(np.isin(model.actuator_trntype, ON_A_JOINT)):
        joint = int(model.actuator_trnid[index, 0])
        gear = np.abs(model.actuator_gear[index]).max()
        has_bias = model.actuator_biastype[index] > 0
        stiffness, damping = -model.actuator_biasprm[index, 1:3] * gear**2 * has_bias
        limits = [joint_torque_range(model, joint, two_ended=False)[1]]
        if model.actuator_forcelimited[index]:
            limits.append(gear * np.abs(model.actuator_forcerange[index]).max())
        if model.actuator_ctrllimited[index] and not stiffness:
            force = model.actuator_gainprm[index, 0] * model.actuator_ctrlrange[index]
            limits.append(gear * np.abs(force).max())
        if model.jnt_type[joint] != FREE:
            drives.setdefault(joint, Drive(stiffness, damping, (-min(limits), min(limits))))
    return dict(sorted(drives.items()))


def _own_gains(source: Source) -> Gains:
    """What the MJCF gives each joint, by its actuators and by itself."""
    model = source.model
    rows = []
    for joint, drive in zip(source.joints, source.drives, strict=True):
        dof = model.jnt_dofadr[joint]
        stiffness = drive.stiffness + model.jnt_stiffness[joint]
        damping = drive.damping + drive.passive_damping + model.dof_damping[dof]
        armature = drive.armature + model.dof_armature[dof]
        rows.append((stiffness, damping, drive.torque, armature))
    return Gains(*np.array(rows).T)


def _with_servos(
    spec: mujoco.MjSpec, driven: list[int], strict: bool
) -> tuple[mujoco.MjModel, list[int]]:
    """The model, and for each of its servos the original's joint."""
    joints = {index: spec.joints[index] for index in driven}
    clear_controls(spec)
    sources = []
    for index, joint in joints.items():
        joint.name = joint.name or f"joint{index}"
        axes = _as_hinges(joint) if int(joint.type) == BALL else [joint]
        for axis in axes:
            servo = add_servo(spec, axis.name, strict)
            servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
            servo.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
            sources.append(index)
    lay_floor(spec)
    return spec.compile(), sources


def _as_hinges(ball: mujoco.MjsJoint) -> list[mujoco.MjsJoint]:
    """A servo follows one angle, so a ball joint becomes three hinges."""
    name = ball.name
    limit = ball.range[1]
    hinges = [ball, ball.parent.add_joint(), ball.parent.add_joint()]
    for hinge, letter in zip(hinges, "yxz", strict=True):
        hinge.name = f"{name}_{letter}"
        hinge.type = JOINT.mjJNT_HINGE
        hinge.pos = ball.pos
        hinge.axis = np.eye(3)["xyz".index(letter)]
        hinge.range = (-limit, limit)
        hinge.limited = ball.limited
        hinge.armature = ball.armature
    return hinges
