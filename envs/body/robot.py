"""A maker's robot under position control, with its own gains, limits and time step."""

import math
import re

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError

from .actuators import (
    Drive,
    by_values,
    drives_of,
    dropped_features,
    joint_of,
    joint_torque,
    overridden,
)
from .driven import DrivenBody, is_end
from .file import BodyFile
from .floor import lay_floor
from .kinematics import SLIDE, Point, has_free_root
from .mjcf import compiling
from .rig import Rig
from .stance import feet_of, soles_of, standing_pose

CONTROL_RATE = 50.0
# BeyondMimic's rule: the rotor alone would swing at 10 Hz, with a damping ratio of 2.
FREQUENCY, DAMPING_RATIO = 2 * math.pi * 10, 2.0
ARMATURE_A_TORQUE = 1.5e-4  # kg m^2 for each N m: about that of Unitree's motors
LIGHT = 0.01  # of the robot's mass


class Robot(DrivenBody):
    """Its `links` are the root, and then one for each group of joints, such as a hip."""

    clearance = 0.07  # robots' clips are mostly retargeted by others, and their feet often slide
    free_weight = 0.6  # its arms follow well enough, and their noise hides what the legs do

    def __init__(self, file: BodyFile, control_rate: float = CONTROL_RATE) -> None:
        self.file, self.name, self.dt = file, file.name, 1 / control_rate
        with compiling(file.name):
            spec = file.spec()
            original = spec.compile()
            drives = _drives(original, file.name)
            self.joints = np.array(list(drives))
            self.joint_names = [original.joint(j).name or f"joint{j}" for j in drives]
            notes = [*file.notes, *dropped_features(original)]
            notes += self._install_servos(spec, original, list(drives.values()))
            notes += self._set_options(spec, original)
            lay_floor(spec, keep_contacts=True)
            self.model = spec.compile()
            self.rig = Rig(self.model, file.name, file.links)
            self.stance = self._stance(original)
            if not original.nactuator and (overlaps := self._exclude_overlaps(spec)):
                notes.append(f"these links overlap as it stands, and do not collide: {overlaps}.")
                self.model = self.rig.model = spec.compile()
        self.feet = soles_of(self.rig, self.stance, feet_of(self.rig, self.stance, file.revision))
        speed = {name: limit for name, limit in file.speed.items() if _is_pattern(name, self)}
        self.speed = overridden(np.full(len(drives), np.inf), self.joint_names, speed, "speed", "")
        self.links = _key_links(self.rig)
        self.notes = [f"{self.name}: {note}" for note in notes]

    @property
    def front_feet(self) -> list[Point]:
        """Where the foremost foot on the left, and that on the right, touch the floor."""
        pose, soles = self.rig.pose(torch.from_numpy(self.stance)), []
        for foot in self.feet:
            points, radii = self.rig.surface([foot])
            soles.append(points[int((pose.locate(points)[:, 2] - radii).argmin())])
        x, y, _ = pose.locate(soles).T
        return [soles[int(corner.argmax())] for corner in (x + y, x - y)]

    def _configured(self, values: np.ndarray, key: str) -> np.ndarray:
        return overridden(values, self.joint_names, getattr(self.file, key), key, self.name)

    def _install_servos(
        self, spec: mujoco.MjSpec, original: mujoco.MjModel, drives: list[Drive]
    ) -> list[str]:
        """Gains come from the config, else from the file, else from the rule."""
        dofs = original.jnt_dofadr[self.joints]
        kp, kd, torque, added, friction = np.array([list(vars(one).values()) for one in drives]).T
        stated = np.stack([kp, kd, torque, original.dof_armature[dofs] + added])
        self.torque = self._configured(torque, "torque")
        armature, kp = self._configured(stated[3], "armature"), self._configured(kp, "stiffness")
        if (unknown := (kp == 0) & (armature == 0) & np.isinf(self.torque)).any():
            raise InputError(
                f"{self.name} gives {self.joint_names[unknown.argmax()]} no gain, armature or "
                'torque limit to derive one from. Give it <limit effort="..."> in a URDF, '
                "`actuatorfrcrange` in an MJCF, or `stiffness` in a body config."
            )
        derived = stated[0] == 0
        guessed = np.where(
            np.isinf(self.torque), kp / FREQUENCY**2, ARMATURE_A_TORQUE * self.torque
        )
        armature = np.where(derived & (armature == 0), guessed, armature)
        self.stiffness = np.where(kp > 0, kp, armature * FREQUENCY**2)
        kd = np.where(derived & (kd == 0), 2 * DAMPING_RATIO * self.stiffness / FREQUENCY, kd)
        self.damping = self._configured(kd, "damping")

        ranges = _target_ranges(original)
        for unused in (*spec.sensors, *spec.keys, *spec.actuators):
            spec.delete(unused)
        for index, joint in enumerate(self.joints):
            own, limit = spec.joints[joint], self.torque[index]
            own.name, own.armature = self.joint_names[index], armature[index]
            own.damping[0] += friction[index]
            own.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
            servo = spec.add_actuator(target=own.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=self.stiffness[index], kv=self.damping[index])
            servo.dyntype, servo.gear[:] = mujoco.mjtDyn.mjDYN_NONE, (1, 0, 0, 0, 0, 0)
            servo.armature = servo.damping[:] = 0
            servo.ctrllimited, servo.ctrlrange = joint in ranges, ranges.get(joint, (0, 0))
            servo.forcelimited = bool(np.isfinite(limit))
            servo.forcerange = (-limit, limit) if np.isfinite(limit) else (0, 0)
        chosen = np.stack([self.stiffness, self.damping, self.torque, armature])
        layout = "stiffness {:.4g}, damping {:.3g}, torque limit {:.4g} and armature {:.3g}"
        changed = ~np.isclose(chosen, stated).all(axis=0)
        texts = [
            f"chose {layout.format(*one)}" * new
            for one, new in zip(chosen.T, changed.tolist(), strict=True)
        ]
        return by_values(self.joint_names, texts)

    def _set_options(self, spec: mujoco.MjSpec, original: mujoco.MjModel) -> list[str]:
        option, notes = spec.option, []
        option.timestep = self.file.timestep or option.timestep
        substeps = self.dt / option.timestep
        if abs(substeps - round(substeps)) > 1e-3 or substeps < 0.5:
            rate = 1 / option.timestep
            counts = sorted({max(math.floor(substeps), 1), math.ceil(substeps)})
            raise InputError(
                f"--control-rate {1 / self.dt:g} does not divide the {rate:g} physics steps a "
                f"second of {self.name}. Use {' or '.join(f'{rate / n:.6g}' for n in counts)}, or "
                "change <option timestep>, or `physics_rate` in a body config."
            )
        own_servos = original.actuator_biastype.any()
        if option.integrator == mujoco.mjtIntegrator.mjINT_EULER and not own_servos:
            option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
            notes.append("steps by implicitfast, as Euler's method is unstable with servos.")
        if option.enableflags & (sleep := int(mujoco.mjtEnableBit.mjENBL_SLEEP)):
            option.enableflags &= ~sleep
            notes.append("turned sleep off.")
        return notes

    def _stance(self, original: mujoco.MjModel) -> np.ndarray:
        """A joint that cannot be at its default, as a dog's knee, stands in its range's middle."""
        model, stance = self.model, standing_pose(self.rig, original, self.joints, self.file)
        columns, (low, high) = model.jnt_qposadr[self.joints], model.jnt_range[self.joints].T
        outside = (low < high) & ((stance[columns] < low) | (stance[columns] > high))
        stance[columns] = np.where(outside, (low + high) / 2, stance[columns])
        stance[2] -= float(self.rig.lowest(torch.from_numpy(stance)))
        return stance

    def _exclude_overlaps(self, spec: mujoco.MjSpec) -> str:
        """A file without actuators was not made for MuJoCo, and its shapes often overlap."""
        model, data = self.model, mujoco.MjData(self.model)
        data.qpos[:] = self.stance
        mujoco.mj_forward(model, data)
        pairs = model.geom_bodyid[data.contact.geom]
        named = sorted({tuple(model.body(b).name for b in pair) for pair in pairs if pair.all()})
        for first, second in named:
            spec.add_exclude(bodyname1=first, bodyname2=second)
        return ", ".join(map(" and ".join, named))


def _is_pattern(name: str, robot: Robot) -> bool:
    """A URDF has limits for its fixed joints too."""
    return name in robot.joint_names or "*" in name


def _drives(model: mujoco.MjModel, name: str) -> dict[int, Drive]:
    if not has_free_root(model):
        raise InputError(f"{name} has a fixed base. Give its first <body> a <freejoint/>.")
    for joint in np.flatnonzero(model.jnt_type[1:] < SLIDE) + 1:
        raise InputError(
            f"{name} has the ball or free joint {model.joint(joint).name or joint} beside its "
            "root, which no motor drives. Remove it, or use --env Character."
        )
    every = {joint: Drive(torque=joint_torque(model, joint)) for joint in range(1, model.njnt)}
    if not every:
        raise InputError(f"{name} has no joint but its root, so nothing can move it.")
    return drives_of(model, name) or every


def _target_ranges(model: mujoco.MjModel) -> dict[int | None, np.ndarray]:
    """By joint, where the file's own position servo limits its target."""
    ranges = {}
    for actuator in np.flatnonzero(model.actuator_biasprm[:, 1] < 0).tolist():
        if model.actuator_ctrllimited[control := model.actuator_ctrladr[actuator]]:
            gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
            gain = model.actuator_gainprm[actuator, 0] / -model.actuator_biasprm[actuator, 1] or 1
            targets = model.actuator_ctrlrange[control] * gain / gear
            ranges[joint_of(model, actuator)] = np.sort(targets)
    return ranges


def _key_links(rig: Rig) -> list[int]:
    """Of the links that differ only in pitch, roll and yaw: a limb's last, and else the middle."""
    model, groups = rig.model, dict[str, list[int]]()
    moved = [body for body in rig.bodies[1:] if model.body_jntnum[body]]
    for body in moved:
        name = model.body(body).name or str(body)
        groups.setdefault(re.sub("pitch|roll|yaw", "", name.lower()), []).append(body)
    links = [rig.root]
    for group in groups.values():
        if is_end(rig, group[-1], moved):
            links.append(group[-1])
        elif model.body_mass[group].sum() > LIGHT * model.body_subtreemass[rig.root]:
            links.append(group[len(group) // 2])
    return links
