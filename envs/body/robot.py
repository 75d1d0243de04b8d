"""A maker's robot under position control, with its own gains, limits and time step."""

import math

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError

from .actuators import (
    Drive,
    add_servo,
    by_values,
    clear_controls,
    drives_of,
    dropped_features,
    joint_of,
    joint_torque_range,
    working_actuators,
)
from .anatomy import Anatomy
from .couplings import JOINT_EQUALITY, coupling_notes, hold_still, joint_name, without_followers
from .driven import SAME_ANGLE, DrivenBody
from .earlier import named_key_links
from .file import BodyFile
from .floor import check_feet_meet_floor, lay_floor
from .gains import Gains, by_load, by_motor, loads
from .kinematics import SLIDE, Point, has_free_root
from .rig import Rig
from .root import RaisedRoot, turned_root
from .stance import check_above_floor, feet_of, robot_stance, soles_of

CONTROL_RATE = 50.0
# Radians for a unit of action. By its torque alone, a stiff leg would get so few that no
# exploration moves its foot, and the policy would not find the step that saves a fall.
LEAST_LEG_SCALE = 0.25
USUAL_LEGS = (0.6, 0.4)  # metres, of a biped and of any other robot: see `DrivenBody.size`


class Robot(DrivenBody):
    """A robot's file, with a position servo on each driven joint, standing on a floor.

    Its `links` are the root, and then one for each group of joints, such as a hip.

    Args:
        control_rate: Actions a second.

    Attributes:
        spec: What `model` is compiled from.
        speed: [joints], each one's limit in rad/s, which may be infinite.
        guessed: [joints], whether the armature is a guess, as neither file nor config gives it.
    """

    clearance = 0.07  # robots' clips are mostly retargeted by others, and their feet often slide
    free_weight = 0.6  # its arms follow well enough, and their noise hides what the legs do

    def __init__(self, file: BodyFile, control_rate: float = CONTROL_RATE) -> None:
        self.file = file
        self.name = file.name
        self.dt = 1 / control_rate
        notes = self._build_on_trunk(self._build)
        rig = self.rig
        self.feet = soles_of(rig, self.stance, feet_of(rig, self.stance, file.revision))
        if file.strict:
            check_feet_meet_floor(rig, self.feet)
            check_above_floor(rig, self.stance)
        if file.strict and file.ground_links is not None:
            rig.links_named(file.ground_links, "ground_links")
            notes.append("has no use for `ground_links`: any link of a robot may touch the floor.")
        self.speed = self._configured("speed", self._rated_speeds())
        if file.by_structure:
            anatomy = self.anatomy
            self.links = sorted({rig.root, *anatomy.key_links()})
            self.size = min(anatomy.leg_length / USUAL_LEGS[len(anatomy.legs) > 2], 1.0)
            notes += anatomy.described(self.model)
        else:
            self.links = named_key_links(self.model, rig.root)
        self.notes = [f"{self.name}: {note}" for note in notes]

    @property
    def torso(self) -> int:
        """The link that carries its arms, or else the root. It is among `links`."""
        anatomy = self.rig.anatomy
        if anatomy and anatomy.torso in self.links:
            return anatomy.torso
        return self.rig.root

    @property
    def anatomy(self) -> Anatomy:
        """Its legs, arms and trunk. Only the robot of an older model may have none."""
        anatomy = self.rig.anatomy
        assert anatomy is not None
        return anatomy

    def _least_scale(self) -> np.ndarray:
        least = super()._least_scale()
        for leg in self.anatomy.legs if self.file.by_structure else ():
            least[np.isin(self.joints, leg.joints)] = LEAST_LEG_SCALE
        return least

    def _turned_root(self) -> RaisedRoot | None:
        return turned_root(self.anatomy.root_axes) if self.file.by_structure else None

    def _build(self, file: BodyFile) -> list[str]:
        """Make the model with its servos and its floor, and stand it up. Returns notes."""
        spec = file.spec()
        original = spec.compile()
        drives = _drives(original, file)
        self.couplings = []
        if file.strict:
            drives, self.couplings = without_followers(original, drives, file.name)
        self.rig = Rig(original, file.name, file.links, file.revision)
        self.stance, on_stance = robot_stance(self.rig, list(drives), self.couplings, file)
        notes = [*file.notes, *dropped_features(original, file.strict)]
        notes += coupling_notes(original, self.couplings)
        if file.by_structure:
            self.rig = Rig(original, file.name, file.links, file.revision)
            self.rig.stance = self.stance
            notes += self._hold_fingers(spec, drives)
        self.joints = np.array(list(drives))
        self.joint_names = [joint_name(original, joint) for joint in drives]
        notes += self._install_servos(spec, original, list(drives.values()))
        notes += self._set_options(spec, original)
        lay_floor(spec, keep_contacts=True)
        self.spec = spec
        self.model = spec.compile()
        self.rig.use_model(self.model)
        self.rig.followers = [coupling.follower for coupling in self.couplings]
        notes += on_stance + self._strained_followers()
        if not original.nactuator:
            notes += self._exclude_overlaps(spec)
        return notes

    def _hold_fingers(self, spec: mujoco.MjSpec, drives: dict[int, Drive]) -> list[str]:
        """Take the fingers out of `drives`: a hand has a controller of its own. Returns notes."""
        model = self.rig.model
        fingers = self.anatomy.fingers
        gears = [one.leader for one in self.couplings if one.follower not in fingers]
        held = [joint for joint in fingers if joint in drives and joint not in gears]
        self.finger_names = [joint_name(model, joint) for joint in held]
        for joint in held:
            del drives[joint]
            self.couplings.insert(0, hold_still(spec, model, joint, self.stance))
        if not held:
            return []
        names = ", ".join(self.finger_names)
        return [f"holds these fingers in their default pose, with no servo or action: {names}."]

    def _rated_speeds(self) -> np.ndarray:
        """[joints]: the most that a URDF allows each joint, and those that follow it."""
        model = self.model
        names = [joint_name(model, joint) for joint in model.dof_jntid]
        rated = np.array([self.file.rated_speed.get(name, np.inf) for name in names])
        with np.errstate(divide="ignore"):
            return (rated[:, None] / np.abs(self.transmission)).min(axis=0)

    @property
    def front_feet(self) -> list[Point]:
        """Where the foremost foot on the left, and that on the right, touch the floor."""
        pose = self.rig.pose(torch.from_numpy(self.stance))
        soles = []
        for foot in self.feet:
            points, radii = self.rig.surface([foot])
            soles.append(points[int((pose.locate(points)[:, 2] - radii).argmin())])
        x, y, _ = pose.locate(soles).T
        return [soles[int(corner.argmax())] for corner in (x + y, x - y)]

    def _install_servos(
        self, spec: mujoco.MjSpec, original: mujoco.MjModel, drives: list[Drive]
    ) -> list[str]:
        """Put servos in the place of the file's actuators. Returns notes on what it chose."""
        dofs = original.jnt_dofadr[self.joints]
        kp = np.array([drive.stiffness for drive in drives])
        kd = np.array([drive.damping for drive in drives])
        torque = np.array([drive.torque for drive in drives])
        armature = original.dof_armature[dofs] + [drive.armature for drive in drives]
        stated = np.stack([kp, kd, torque, armature])
        self._set_torque_limits(drives)
        armature = self._choose_gains(original, Gains(kp, kd, armature))

        ranges = _target_ranges(original, self.file.strict)
        clear_controls(spec)
        for index, joint_id in enumerate(self.joints):
            joint = spec.joints[joint_id]
            joint.name = self.joint_names[index]
            joint.armature = armature[index]
            joint.damping[0] += drives[index].passive_damping
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
            servo = add_servo(spec, joint.name, self.file.strict)
            servo.set_to_position(kp=self.stiffness[index], kv=self.damping[index])
            servo.ctrllimited = joint_id in ranges
            servo.ctrlrange = ranges.get(joint_id, (0, 0))
            has_limit = bool(np.isfinite(self.torque[index]))
            servo.forcelimited = has_limit
            servo.forcerange = self.torque_range[index] if has_limit else (0, 0)

        chosen = np.stack([self.stiffness, self.damping, self.torque, armature])
        text = "chose stiffness {:.4g}, damping {:.3g}, torque limit {:.4g} and armature {:.3g}"
        texts = [""] * len(drives)
        for index in np.flatnonzero(~np.isclose(chosen, stated).all(axis=0)).tolist():
            texts[index] = text.format(*chosen[:, index])
        return by_values(self.joint_names, texts)

    def _choose_gains(self, original: mujoco.MjModel, own: Gains) -> np.ndarray:
        """Set `stiffness` and `damping`, and return the armature. All are [joints].

        Each comes from the config, else from the file's `own`, else from the motor and its load.
        """
        stated = Gains(
            self._configured("stiffness", own.stiffness),
            own.damping,
            self._configured("armature", own.armature),
        )
        gains = by_motor(stated, self.torque, has_servo=own.stiffness > 0)
        if self.file.by_structure:
            needed, inertia = loads(original, self.anatomy, self.stance, self.joints)
            # A config that gives a motor's armature asks for BeyondMimic's rule alone.
            is_chosen = self._configured("armature", np.zeros(len(needed))) > 0
            needed[is_chosen | (stated.stiffness > 0)] = 0
            gains = by_load(stated, gains, needed, inertia)
        if not gains.stiffness.all():
            raise InputError(
                f"{self.name} gives {self.joint_names[gains.stiffness.argmin()]} no gain, armature "
                'or torque limit to derive one from. Give it <limit effort="..."> in a URDF, '
                "`actuatorfrcrange` in an MJCF, or `stiffness` in a body config."
            )
        self.guessed = (stated.armature == 0) & (gains.armature > 0)
        self.stiffness = gains.stiffness
        self.damping = self._configured("damping", gains.damping)
        return gains.armature

    def _set_options(self, spec: mujoco.MjSpec, original: mujoco.MjModel) -> list[str]:
        """Check the time step, and change what servos cannot work with. Returns notes."""
        option = spec.option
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
        notes = []
        own_servos = original.actuator_biastype.any()
        if option.integrator == mujoco.mjtIntegrator.mjINT_EULER and not own_servos:
            option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
            notes.append("steps by implicitfast, as Euler's method is unstable with servos.")
        sleep = int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        if option.enableflags & sleep:
            option.enableflags &= ~sleep
            notes.append("turned sleep off.")
        return notes

    def _strained_followers(self) -> list[str]:
        notes = []
        for follower in self.rig.followers:
            joint = self.model.joint(follower)
            angle = self.stance[joint.qposadr[0]]
            if joint.limited[0] and abs(angle - np.clip(angle, *joint.range)) > SAME_ANGLE:
                notes.append(
                    f"stands with {joint.name} at {angle:.3g}, outside its range, where the joint "
                    "that it follows puts it. Give that one another `pose` in a body config."
                )
        return notes

    def _exclude_overlaps(self, spec: mujoco.MjSpec) -> list[str]:
        """A file without actuators was not made for MuJoCo, and its shapes often overlap."""
        model = self.model
        data = mujoco.MjData(model)
        data.qpos[:] = self.stance
        mujoco.mj_forward(model, data)
        pairs = [pair for pair in model.geom_bodyid[data.contact.geom] if pair.all()]
        names = sorted({tuple(model.body(link).name for link in pair) for pair in pairs})
        if not names:
            return []
        for first, second in names:
            spec.add_exclude(bodyname1=first, bodyname2=second)
        self.model = spec.compile()
        self.rig.use_model(self.model)
        overlaps = ", ".join(map(" and ".join, names))
        return [f"these links overlap as it stands, and do not collide: {overlaps}."]


def _drives(model: mujoco.MjModel, file: BodyFile) -> dict[int, Drive]:
    """By joint. A file without actuators is taken to have a motor on every joint."""
    name = file.name
    if not has_free_root(model):
        raise InputError(f"{name} has a fixed base. Give its first <body> a <freejoint/>.")
    unsupported = np.flatnonzero(model.jnt_type[1:] < SLIDE) + 1
    if len(unsupported):
        raise InputError(
            f"{name} has the ball or free joint {joint_name(model, unsupported[0])} beside its "
            "root, which no motor drives. Remove it, or use --env Character."
        )
    if model.njnt == 1:
        raise InputError(f"{name} has no joint but its root, so nothing can move it.")
    drives = drives_of(model, name, file.strict)
    if drives:
        return drives
    if file.strict and (model.eq_active0 & (model.eq_type != JOINT_EQUALITY)).any():
        raise InputError(
            f"{name} closes a loop with an <equality>, and has no actuator on a joint, so its "
            "motors cannot be told from its passive joints. Add a <motor> for each motor."
        )
    for joint in range(1, model.njnt):
        drives[joint] = Drive(torque_range=joint_torque_range(model, joint, file.strict))
    return drives


def _target_ranges(model: mujoco.MjModel, strict: bool) -> dict[int | None, np.ndarray]:
    """By joint, where the file's own position servo limits its target."""
    ranges = {}
    for actuator in working_actuators(model, strict):
        control = model.actuator_ctrladr[actuator]
        if model.actuator_biasprm[actuator, 1] < 0 and model.actuator_ctrllimited[control]:
            gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
            gain = model.actuator_gainprm[actuator, 0] / -model.actuator_biasprm[actuator, 1] or 1
            targets = model.actuator_ctrlrange[control] * gain / gear
            ranges[joint_of(model, actuator)] = np.sort(targets)
    return ranges
