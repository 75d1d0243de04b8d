"""The poses in which a robot goes from its default pose into a given state."""

from typing import NamedTuple

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.envs.body.couplings import follow
from magail.envs.body.kinematics import limited_joints
from magail.envs.body.robot import Robot
from magail.envs.features.dynamics import ANKLED_LEG, BEARING_SPEED, SOLE
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT, QVEL_ANGULAR, QVEL_FLOOR
from magail.experts.leads.footsteps import Arrival, Footsteps, plan_footsteps

LEAST_SECONDS = 0.6
JOINT_SPEED = 1.5  # rad/s, on average, of the joint that has farthest to go
GATHERING_SECONDS = 0.1  # the time constant with which the clip's first velocities build up
SETTLING_SECONDS = 0.15  # in which a foot on the floor takes the clip's tilt and height

# The inverse kinematics. Its errors are in heights of the root, and these are their weights.
TURN_WEIGHT = 0.25  # of a radian of a foot
JOINT_WEIGHT = 0.03  # of a radian between a joint and the plain blend of the two poses
HEIGHT_WEIGHT = 0.4  # likewise of the root's height, which yields where a leg cannot reach
ITERATIONS = 6  # at most
SMALLEST_CHANGE = 1e-3  # radians, after which it has converged
LARGEST_CHANGE = 0.3  # radians in one iteration


class Placement(NamedTuple):
    """The body's centre and then each sole's, with the feet's orientations.

    The body's centre is the point of the root at which the standing robot has its centre of mass.
    """

    positions: np.ndarray  # [1 + feet, 3]
    jacobians: np.ndarray  # [1 + feet, 3, nv]
    quats: np.ndarray  # [feet, 4]
    turn_jacobians: np.ndarray  # [feet, 3, nv]

    @property
    def turns(self) -> Rotation:
        return Rotation.from_quat(self.quats, scalar_first=True)


class LeadIn:
    """Plans steps, blends the rest of the body, and fits the legs to both."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self._data = mujoco.MjData(robot.model)
        self._links = [robot.rig.root, *robot.feet]
        soles = [_sole_centre(robot, foot) for foot in robot.feet]
        self._offsets = np.stack([_standing_centre(robot), *soles])
        standing = self._place(robot.stance)
        self._groups = _stepping_groups(standing.positions[1:] - standing.positions[0])
        leg_joints = standing.turn_jacobians[..., robot.speeds].any(axis=1).sum(axis=1)
        self._turn_weights = TURN_WEIGHT * (leg_joints >= ANKLED_LEG)
        self._clearance = robot.clearance * robot.stance[2]
        self._limits = limited_joints(robot.model)
        # The unknowns of a fit are the root's position, in its own heights, and the driven joints.
        of_root = robot.stance[2] * np.eye(robot.model.nv)[:, : QVEL_ANGULAR.start]
        self._to_qvel = np.hstack([of_root, robot.transmission])
        joints = [JOINT_WEIGHT] * robot.model.nu
        self._stiffness = np.diag([*np.zeros(QVEL_FLOOR.stop), HEIGHT_WEIGHT, *joints]) ** 2

    def __call__(self, qpos: np.ndarray, qvel: np.ndarray, spare_steps: int = 0) -> np.ndarray:
        """`qpos` [frames, nq], from the default pose to the frame before that state."""
        robot = self.robot
        stance = _facing_as(robot.stance, qpos)
        first = self._place(stance)
        last = self._place(qpos)
        velocities = last.jacobians @ qvel
        raised = last.positions[1:, 2] - first.positions[1:, 2] > self._clearance
        foot_speeds = np.linalg.norm(velocities[1:], axis=1)
        farthest = np.abs(qpos - stance)[robot.angles].max()
        mass, mass_velocity = _centre_of_mass(robot, qpos, qvel)
        arrival = Arrival(
            positions=np.vstack([mass, last.positions[1:]])[:, :2],
            velocities=np.vstack([mass_velocity, velocities[1:]])[:, :2],
            standing=first.positions[1:, :2] - first.positions[0, :2],
            groups=self._groups,
            raised=raised,
            swinging=raised | (foot_speeds > BEARING_SPEED * robot.size),
            height=first.positions[0, 2],
            least_seconds=max(LEAST_SECONDS, farthest / JOINT_SPEED),
            spare_steps=spare_steps,
        )
        plan = plan_footsteps(arrival, robot.dt)
        stance[QPOS_FLOOR] += plan.paths[0, 0] - first.positions[0, :2]

        blends = self._blend(stance, qpos, qvel, len(plan.paths))
        # The limbs take the centre of mass away from the body's centre as they take their pose.
        shares, wind_up = _approach(len(blends), robot.dt)
        plan.paths[:, 0] += shares * (last.positions[0] - mass)[:2]
        plan.paths[:, 0] += wind_up * (velocities[0] - mass_velocity)[:2]
        heights, quats = self._carry_feet(plan, first, last, arrival.swinging)
        points = np.dstack([plan.paths, np.pad(heights, ((0, 0), (1, 0)))])
        poses = [stance]
        for frame in range(1, len(blends) - 1):
            guess = blends[frame].copy()
            guess[robot.angles] += (poses[-1] - blends[frame - 1])[robot.angles]
            guess[QPOS_FLOOR] = poses[-1][QPOS_FLOOR]
            poses.append(self._fit(guess, blends[frame], points[frame], quats[frame]))
        return np.stack(poses)

    def _place(self, qpos: np.ndarray) -> Placement:
        model = self.robot.model
        data = self._data
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        offsets = data.xmat[self._links].reshape(-1, 3, 3) @ self._offsets[..., None]
        positions = data.xpos[self._links] + offsets[..., 0]
        moving, turning = np.empty((2, len(positions), 3, model.nv))
        for index, link in enumerate(self._links):
            mujoco.mj_jac(model, data, moving[index], turning[index], positions[index], link)
        return Placement(positions, moving, data.xquat[self._links[1:]], turning[1:])

    def _blend(
        self, stance: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, frames: int
    ) -> np.ndarray:
        """[frames, nq]: each coordinate by itself, from rest in `stance` to that state."""
        model = self.robot.model
        change = np.empty(model.nv)
        mujoco.mj_differentiatePos(model, change, 1.0, stance, qpos)
        shares, wind_up = _approach(frames, self.robot.dt)
        blends = np.tile(stance, (frames, 1))
        for blend, share, wound in zip(blends, shares, wind_up, strict=True):
            mujoco.mj_integratePos(model, blend, share * change + wound * qvel, 1.0)
        return blends

    def _carry_feet(
        self, plan: Footsteps, first: Placement, last: Placement, swinging: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The soles' heights [frames, feet], and the feet's quaternions [frames, feet, 4]."""
        frames = len(plan.swings)
        seconds_left = (frames - 1 - np.arange(frames)) * self.robot.dt
        heights = np.empty_like(plan.swings)
        turns = []
        for foot, swing in enumerate(plan.swings.T):
            settled = _eased(1 - seconds_left / SETTLING_SECONDS)
            lift = np.sin(np.pi * swing) ** 2
            if swinging[foot] and swing[-1]:
                lift_off = np.flatnonzero(swing == 0)[-1]
                settled = _eased((np.arange(frames) - lift_off) / (frames - 1 - lift_off))
                lift[lift_off:] /= 2
            low = first.positions[1 + foot, 2]
            rise = last.positions[1 + foot, 2] - low
            heights[:, foot] = low + self._clearance * lift + rise * settled

            # A foot changes its heading while it is in the air, if it ever is.
            turned = np.linspace(0, 1, frames)
            if lift.any():
                turned = lift.cumsum() / lift.sum()
            whole = last.turns[foot] * first.turns[foot].inv()
            heading = _about_vertical(whole)
            tilt = (whole * heading.inv()).as_rotvec()
            turns.append(
                Rotation.from_rotvec(settled[:, None] * tilt)
                * Rotation.from_rotvec(turned[:, None] * heading.as_rotvec())
                * first.turns[foot]
            )
        return heights, np.stack([turn.as_quat(scalar_first=True) for turn in turns], axis=1)

    def _fit(
        self, qpos: np.ndarray, blend: np.ndarray, points: np.ndarray, quats: np.ndarray
    ) -> np.ndarray:
        """From `qpos` on, the pose near `blend` that has those `Placement.positions` and `quats`.

        The root's orientation stays, and the height of the body's centre is free.
        """
        robot = self.robot
        model = robot.model
        size = robot.stance[2]
        limits = self._limits
        to_qvel = self._to_qvel
        weights = np.concatenate([np.full(points.size, 1 / size), self._turn_weights.repeat(3)])
        weights[2] = 0  # the height of the body's centre
        for _ in range(ITERATIONS):
            now = self._place(qpos)
            jacobian = np.concatenate([now.jacobians, now.turn_jacobians]).reshape(-1, model.nv)
            rows = weights[:, None] * (jacobian @ to_qvel)
            errors = weights * np.append(points - now.positions, _turns_between(now.quats, quats))
            to_blend = blend - qpos
            pull = self._stiffness @ np.append(to_blend[:3] / size, to_blend[robot.angles])
            change = np.linalg.solve(rows.T @ rows + self._stiffness, rows.T @ errors + pull)
            change *= LARGEST_CHANGE / max(np.abs(change).max(), LARGEST_CHANGE)
            mujoco.mj_integratePos(model, qpos, to_qvel @ change, 1.0)
            qpos[limits.columns] = qpos[limits.columns].clip(limits.low, limits.high)
            qpos = follow(model, robot.couplings, qpos)
            if np.abs(change).max() < SMALLEST_CHANGE:
                break
        return qpos


def _turns_between(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Rotation vectors [N, 3] in the world's axes, from quaternions [N, 4] to others."""
    turns = np.empty((len(starts), 3))
    in_own_axes = np.empty(3)
    for turn, start, end in zip(turns, starts, ends, strict=True):
        mujoco.mju_subQuat(in_own_axes, end, start)
        mujoco.mju_rotVecQuat(turn, in_own_axes, start)
    return turns


def _eased(share: np.ndarray) -> np.ndarray:
    """From 0 to 1 as `share` goes, but with no speed at either end."""
    share = share.clip(0, 1)
    return share**2 * (3 - 2 * share)


def _approach(frames: int, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """Two curves [frames, 1] from rest at 0. One ends at rest at 1, and one at 0 with speed 1."""
    seconds = (np.arange(frames)[:, None] - (frames - 1)) * dt
    shares = _eased(np.linspace(0, 1, frames))[:, None]
    return shares, shares * seconds * np.exp(seconds / GATHERING_SECONDS)


def _about_vertical(turn: Rotation) -> Rotation:
    """What is left of a rotation without its tilt."""
    w, _, _, z = turn.as_quat(scalar_first=True)
    return Rotation.from_rotvec([0, 0, 2 * np.arctan2(z, w)])


def root_turn(stance: np.ndarray, qpos: np.ndarray) -> Rotation:
    """What turns the root from how it is in `stance` to how it is in `qpos`, in world axes."""
    standing, posed = Rotation.from_quat([stance[QPOS_QUAT], qpos[QPOS_QUAT]], scalar_first=True)
    return posed * standing.inv()


def _facing_as(stance: np.ndarray, qpos: np.ndarray) -> np.ndarray:
    standing = Rotation.from_quat(stance[QPOS_QUAT], scalar_first=True)
    turned = stance.copy()
    quat = (_about_vertical(root_turn(stance, qpos)) * standing).as_quat(scalar_first=True)
    turned[QPOS_QUAT] = np.copysign(1, quat @ qpos[QPOS_QUAT]) * quat
    return turned


def _centre_of_mass(
    robot: Robot, qpos: np.ndarray, qvel: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Its position and its velocity, in the world."""
    data = mujoco.MjData(robot.model)
    data.qpos[:] = qpos
    data.qvel[:] = qvel
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel, mujoco.mj_subtreeVel):
        stage(robot.model, data)
    return data.subtree_com[robot.rig.root], data.subtree_linvel[robot.rig.root]


def _standing_centre(robot: Robot) -> np.ndarray:
    """In the root's frame: the centre of mass in the default pose."""
    position, _ = _centre_of_mass(robot, robot.stance, np.zeros(robot.model.nv))
    root = Rotation.from_quat(robot.stance[QPOS_QUAT], scalar_first=True)
    return root.inv().apply(position - robot.stance[:3])


def _sole_centre(robot: Robot, foot: int) -> np.ndarray:
    """In the foot's frame: the middle of the spheres of its surface that touch the floor."""
    points, radii = robot.rig.surface([foot])
    heights = robot.rig.pose(torch.from_numpy(robot.stance)).locate(points)[:, 2] - radii
    offsets = np.array([point.offset for point in points])
    return offsets[(heights < heights.min() + SOLE).numpy()].mean(axis=0)


def _stepping_groups(feet: np.ndarray) -> np.ndarray:
    """For feet [feet, 3] about the centre of mass: left and right, or the diagonals of a trot."""
    is_left = feet[:, 1] > feet[:, 1].mean()
    same_side = is_left[:, None] == is_left
    feet_ahead = (same_side & (feet[:, :1] < feet[:, 0])).sum(axis=1)
    return (feet_ahead + is_left) % 2
