"""Any MJCF body with a free root, put on a floor and under PD control."""

import fnmatch
from collections.abc import Sequence
from typing import Self

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError, first_line, suggest

from .file import CONTROL_RATE, BodyFile
from .kinematics import BALL, FREE, has_free_root
from .rig import Rig

JOINT = mujoco.mjtJoint
STANCES = ("stand", "home")  # keyframes that are taken for the standing pose
LAG = 0.06  # seconds: damping over stiffness, where the body gives no damping
OVERREACH = 1.0  # radians by which a target may lead its joint past a limit
FOOT_HEIGHT = 0.05  # of the root's: links that reach below this when standing are feet


class Character:
    """The compiled body. Its actuators are position servos, one on each driven joint."""

    def __init__(self, file: BodyFile, ground_links: Sequence[str] | None = None) -> None:
        self.file, self.name = file, file.name
        try:
            spec = file.spec()
            original = spec.compile()
            driven = _driven_joints(original, file.name)
            self.model, sources = _with_servos(spec, driven)
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{file.name} does not compile: {first_line(error)}.") from error
        model = self.model
        self.rig = Rig(model, file.name, file.links)
        self.joints = model.actuator_trnid[:, 0].copy()
        self.stance = self._stance(original)
        self.feet = self._feet()
        allowed = file.ground_links if ground_links is None else ground_links
        named = None if allowed is None else self.rig.links_named(allowed, "ground_links")
        self.ground = self.feet if named is None else named
        if not self.ground:
            raise InputError("ground_links is empty, so every step would be a fall. Name the feet.")
        self.stiffness, self.damping, self.torque = self._gains(original, sources)
        self._install_gains()
        limited = model.jnt_limited[self.joints, None] > 0
        limits = np.where(limited, model.jnt_range[self.joints], (-np.pi, np.pi))
        self.low, self.high = (limits + np.array([-OVERREACH, OVERREACH])).T

    def __deepcopy__(self, _: object) -> Self:
        return self  # Gymnasium copies an env's arguments, and nothing changes this one

    def _stance(self, original: mujoco.MjModel) -> np.ndarray:
        qpos = self.model.qpos0.copy()
        for key in range(original.nkey):
            if original.key(key).name in STANCES and original.nq == len(qpos):
                qpos = original.key_qpos[key].copy()
        qpos[:2] = 0
        qpos[2] -= float(self.rig.lowest(torch.from_numpy(qpos)))
        return qpos

    def _feet(self) -> list[int]:
        heights, bodies = self.rig.heights(torch.from_numpy(self.stance))
        return np.unique(bodies[heights.numpy() < FOOT_HEIGHT * self.stance[2]]).tolist()

    def _gains(self, original: mujoco.MjModel, sources: list[int]) -> list[np.ndarray]:
        """From the config, else from the MJCF if it has gains that can carry it, else by weight."""
        needed = self._stiffness_by_weight()
        stiffness, damping, torque = np.array([_own_gains(original, j) for j in sources]).T
        weak = stiffness < 0.2 * needed  # a passive spring, not a gain
        stiffness = self._override(np.where(weak, needed, stiffness), "stiffness")
        damping = np.where(weak | (damping < 0.2 * LAG * stiffness), LAG * stiffness, damping)
        return [stiffness, self._override(damping, "damping"), self._override(torque, "torque")]

    def _stiffness_by_weight(self) -> np.ndarray:
        """A leg must hold the whole body upright, and any other joint what hangs from it."""
        model, data = self.model, mujoco.MjData(self.model)
        data.qpos[:] = self.stance
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        weight = 9.81 * model.body_subtreemass
        upright = weight[self.rig.root] * data.subtree_com[self.rig.root, 2]
        bodies = model.jnt_bodyid[self.joints]
        lever = np.linalg.norm(data.subtree_com[bodies] - data.xanchor[self.joints], axis=1)
        in_leg = [bool(set(self.rig.below(body)) & set(self.feet)) for body in bodies]
        hanging = (25 * weight[bodies] * lever).clip(0.1 * upright, 1.5 * upright)
        return np.where(in_leg, upright, hanging)

    def _override(self, values: np.ndarray, key: str) -> np.ndarray:
        names = [self.model.joint(joint).name for joint in self.joints]
        for pattern, value in getattr(self.file, key).items():
            if not any(matches := [fnmatch.fnmatchcase(name, pattern) for name in names]):
                raise InputError(
                    f"{key} names {pattern}, but {self.name} has no such driven joint."
                    f"{suggest(pattern, names)}"
                )
            values = np.where(matches, value, values)
        return values

    def _install_gains(self) -> None:
        """The damping is the joint's own, which Euler's method integrates implicitly."""
        model, dofs = self.model, self.model.jnt_dofadr[self.joints]
        model.opt.timestep = 1 / self.file.physics_rate
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        model.opt.solver, model.opt.iterations = mujoco.mjtSolver.mjSOL_PGS, 20
        model.opt.tolerance, model.opt.cone = 1e-4, mujoco.mjtCone.mjCONE_PYRAMIDAL
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = self.stiffness, -self.stiffness
        model.jnt_stiffness[self.joints], model.jnt_actfrclimited[self.joints] = 0, False
        model.dof_damping[dofs] = self.damping
        # The contact solver does not see that damping, and would let a light foot sink and slide.
        least = 0.4 * self.damping * model.opt.timestep
        model.dof_armature[dofs] = np.maximum(model.dof_armature[dofs], least)
        mujoco.mj_setConst(model, mujoco.MjData(model))

    @property
    def substeps(self) -> int:
        return self.file.physics_rate // CONTROL_RATE


def _actuators_of(model: mujoco.MjModel, joint: int) -> np.ndarray:
    kinds = [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
    on_joints = np.isin(model.actuator_trntype, kinds)
    return np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == joint))


def _driven_joints(model: mujoco.MjModel, name: str) -> list[int]:
    if not has_free_root(model):
        raise InputError(f"{name} has no free root. Give its first body a <freejoint/>.")
    joints = [j for j in range(model.njnt) if model.jnt_type[j] != FREE]
    if not (driven := [joint for joint in joints if len(_actuators_of(model, joint))]):
        raise InputError(
            f"{name} has no actuators on its joints. Add a <motor> for each one that should move."
        )
    return driven


def _own_gains(model: mujoco.MjModel, joint: int) -> tuple[float, float, float]:
    """The stiffness, damping and torque limit that the MJCF gives a joint."""
    actuator = _actuators_of(model, joint)[0]
    gear = np.abs(model.actuator_gear[actuator]).max()
    biased = model.actuator_biastype[actuator] > 0
    servo = -model.actuator_biasprm[actuator, 1:3] * gear**2 * biased
    limits = [np.inf]
    if model.jnt_actfrclimited[joint]:
        limits.append(np.abs(model.jnt_actfrcrange[joint]).max())
    if model.actuator_forcelimited[actuator]:
        limits.append(gear * np.abs(model.actuator_forcerange[actuator]).max())
    if model.actuator_ctrllimited[actuator] and not servo[0]:
        force = model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[actuator]
        limits.append(gear * np.abs(force).max())
    stiffness = servo[0] + model.jnt_stiffness[joint]
    return stiffness, servo[1] + model.dof_damping[model.jnt_dofadr[joint]], min(limits)


def _with_servos(spec: mujoco.MjSpec, driven: list[int]) -> tuple[mujoco.MjModel, list[int]]:
    """The model, and for each of its servos the original's joint."""
    joints, sources = {index: spec.joints[index] for index in driven}, []
    for unused in (*spec.sensors, *spec.keys, *spec.actuators):
        spec.delete(unused)
    for index, joint in joints.items():
        joint.name = joint.name or f"joint{index}"
        for axis in _as_hinges(joint) if int(joint.type) == BALL else [joint]:
            servo = spec.add_actuator(target=axis.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=1)
            servo.dyntype = mujoco.mjtDyn.mjDYN_NONE
            servo.gear[:] = (1, 0, 0, 0, 0, 0)
            servo.ctrllimited = servo.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
            sources.append(index)
    _lay_floor(spec)
    return spec.compile(), sources


def _as_hinges(ball: mujoco.MjsJoint) -> list[mujoco.MjsJoint]:
    """A servo follows one angle, so a ball joint becomes three hinges."""
    name, hinges = ball.name, [ball, ball.parent.add_joint(), ball.parent.add_joint()]
    limit = ball.range[1]
    for hinge, letter in zip(hinges, "yxz", strict=True):
        hinge.name, hinge.type, hinge.pos = f"{name}_{letter}", JOINT.mjJNT_HINGE, ball.pos
        hinge.axis, hinge.range = np.eye(3)["xyz".index(letter)], (-limit, limit)
        hinge.limited, hinge.armature = ball.limited, ball.armature
    return hinges


def _lay_floor(spec: mujoco.MjSpec) -> None:
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    planes = [geom for geom in spec.worldbody.geoms if geom.type == plane]
    floor = planes[0] if planes else spec.worldbody.add_geom(type=plane)
    floor.pos, floor.size, floor.rgba, floor.group = (0, 0, 0), (0, 0, 1), (1, 1, 1, 1), 0
    floor.contype = floor.conaffinity = 2**31 - 1
    floor.condim = max(floor.condim, 3)
    tiles = spec.add_texture(name="magail_floor", width=64, height=64)
    tiles.type, tiles.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    tiles.rgb1, tiles.rgb2 = (0.2, 0.2, 0.2), (0.9, 0.9, 0.9)
    material = spec.add_material(name=tiles.name)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = floor.material = tiles.name
    if all(texture.type != mujoco.mjtTexture.mjTEXTURE_SKYBOX for texture in spec.textures):
        sky = spec.add_texture(name="magail_sky", width=8, height=48)
        sky.type, sky.builtin = mujoco.mjtTexture.mjTEXTURE_SKYBOX, mujoco.mjtBuiltin.mjBUILTIN_FLAT
        sky.rgb1 = sky.rgb2 = (0.8, 0.86, 0.92)
