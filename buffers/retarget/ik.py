"""Inverse kinematics with mink: joint angles, within their limits, that reach the targets."""

import copy
from dataclasses import dataclass

import mink
import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from magail.envs.body.file import STRUCTURE_REVISION
from magail.envs.body.kinematics import SLIDE, Point, limited_joints
from magail.envs.body.rig import Rig
from magail.envs.features.layout import QPOS_QUAT

from . import quadrupeds
from .paths import Paths, across, direction, leg_length, limbs_in, rate, trunk
from .targets import Targets, rest_landmarks

COSTS = {
    "hip": 1.0,
    "knee": 0.3,
    "ankle": 2.0,
    "toe": 1.5,
    "shoulder": 1.0,
    "elbow": 0.6,
    "wrist": 0.4,
}
PLANTED_COST = 8.0  # of a foot or a hand while it stands
OVERLAP_COST = 2.0
# In metres a radian. The posture settles what the targets leave open, such as a limb's twist.
POSTURE_COST = 0.03
DAMPING = 0.003
USUAL_LEG = 0.8  # metres, for which those two are. A robot's are in proportion to its leg.
# Of the posture's cost, which would straighten a character's arm. A robot's would snap without it.
ELBOW_SHARE = 0.25
EQUALITY_COST = 10.0
QUADRUPED_COSTS = (3.0, 0.0, 4.0)  # of a hip, a knee and a foot
HELD = 1e-6  # radians of room for a joint that is to stay as it stands
LEAST_BENT = 0.05  # radians that a robot's knee stays on its own side of straight
FIRST_DAMPING = 0.3  # small steps at first, as the guess is far off
SETTLING_STEPS = 60  # in the first frame
STEPS = 6  # in each later one
TOLERANCE = 2e-3  # a step that changes no joint by more is the last
FREE_SPEED = 8.0  # rad/s at which any joint may move
FREE_TWIST = 3.0  # rad/s, for a joint that twists its limb
ROBOT_ARM_FREEDOM = 0.2  # of both: its motors are slow, and its hands often brush its hips
ARM_SECONDS = 0.03  # over which such an arm is smoothed, as it snaps when it is nearly straight
SPEED_RATIO = 2.0  # times the speed of the source's limb, which is allowed on top
ALONG = 0.85  # the cosine between a joint's axis and its bone, above which it twists the limb
LEAST_BEND = 0.3  # the sine of a knee's or an elbow's angle, below which its plane is unsure
SPEED_FRAMES = 7  # a limb's speed counts by its greatest in so many frames


class ReachTask(mink.Task):
    """Points of the body go to their targets, and its limbs stay out of each other.

    Set `targets` [points, 3] and `weights` [points] for each frame.
    """

    def __init__(self, points: list[Point]) -> None:
        super().__init__(cost=np.zeros(0))
        self.bodies = np.array([point.body for point in points])
        self.offsets = np.array([point.offset for point in points])
        self.targets = np.zeros((len(points), 3))
        self.weights = np.ones(len(points))

    def _positions(self, data: mujoco.MjData) -> np.ndarray:
        rotated = data.xmat[self.bodies].reshape(-1, 3, 3) @ self.offsets[..., None]
        return data.xpos[self.bodies] + rotated[..., 0]

    def _overlaps(self, configuration: mink.Configuration) -> np.ndarray:
        """The indices of the contacts in which the body penetrates itself."""
        contacts = configuration.data.contact
        with_itself = configuration.model.geom_bodyid[contacts.geom].all(axis=1)
        return np.flatnonzero(with_itself & (contacts.dist < 0))

    def prepare(self, configuration: mink.Configuration) -> None:
        """Find the overlaps, each of which adds a row to the task. Call it before every step."""
        mujoco.mj_collision(configuration.model, configuration.data)
        overlaps = np.full(len(self._overlaps(configuration)), OVERLAP_COST)
        self.cost = np.concatenate([self.weights.repeat(3), overlaps])

    def compute_error(self, configuration: mink.Configuration) -> np.ndarray:
        """[3 x points + overlaps], in metres."""
        data = configuration.data
        depths = data.contact.dist[self._overlaps(configuration)]
        return np.concatenate([(self._positions(data) - self.targets).ravel(), depths])

    def compute_jacobian(self, configuration: mink.Configuration) -> np.ndarray:
        """[3 x points + overlaps, nv]."""
        model = configuration.model
        data = configuration.data

        def jacobian(position: np.ndarray, body: int) -> np.ndarray:
            rows = np.empty((3, model.nv))
            mujoco.mj_jac(model, data, rows, None, position, body)
            return rows

        blocks = list(map(jacobian, self._positions(data), self.bodies))
        for index in self._overlaps(configuration):
            contact = data.contact[index]
            first, second = model.geom_bodyid[contact.geom]
            relative = jacobian(contact.pos, second) - jacobian(contact.pos, first)
            blocks.append(contact.frame[None, :3] @ relative)
        return np.concatenate(blocks)


@dataclass(frozen=True)
class Limb:
    """An arm or a leg of the body, and how its targets move."""

    dofs: np.ndarray
    upper_dofs: np.ndarray  # those above the knee or the elbow
    upper_bone: np.ndarray  # [frames, 3], its direction
    swing: np.ndarray  # [frames], rad/s in any way
    twist: np.ndarray  # [frames], rad/s about the upper bone
    freedom: float  # its share of the free speeds


def _limb(rig: Rig, paths: Paths, roles: tuple[str, ...], fps: float) -> Limb:
    top, middle, end = roles
    upper = direction(paths, top, middle)
    lower = direction(paths, middle, end)
    normal = np.cross(upper, lower)
    bend = np.linalg.norm(normal, axis=1).clip(min=LEAST_BEND)
    twist = np.abs((np.gradient(lower, axis=0) * normal).sum(axis=1)) * fps / bend**2
    swing = rate(upper, fps) + rate(lower, fps) + twist
    trunk_speed = rate(trunk(paths), fps) + rate(across(paths), fps)

    first = rig.landmarks[top].body
    if rig.stance is not None and rig.anatomy:  # a robot's hip is seldom its leg's first link
        first = next((limb.links[0] for limb in rig.anatomy.limbs if first in limb.links), first)
    in_limb = np.isin(rig.model.dof_bodyid, rig.below(first))
    in_lower = np.isin(rig.model.dof_bodyid, rig.below(rig.landmarks[middle].body))
    return Limb(
        dofs=np.flatnonzero(in_limb),
        upper_dofs=np.flatnonzero(in_limb & ~in_lower),
        upper_bone=upper,
        swing=maximum_filter1d(swing + trunk_speed, SPEED_FRAMES),
        twist=maximum_filter1d(twist + trunk_speed, SPEED_FRAMES),
        freedom=ROBOT_ARM_FREEDOM if rig.stance is not None and end.endswith("wrist") else 1.0,
    )


class SpeedLimit(mink.Limit):
    """No joint moves much faster than the targets do, and no limb twists unless they twist.

    The targets hardly tell a limb's twist, so a small push could otherwise snap it round.
    """

    def __init__(self, rig: Rig, paths: Paths, fps: float) -> None:
        self.model = rig.model
        self.fps = fps
        self.limbs = [_limb(rig, paths, roles, fps) for roles in limbs_in(paths)]
        self.last_qpos: np.ndarray | None = None  # of the frame before
        self.max_speed = np.full(self.model.nv, np.inf)

    def begin(self, configuration: mink.Configuration, frame: int) -> None:
        """Set the limits for the way from the present pose to that frame."""
        self.last_qpos = configuration.q
        for limb in self.limbs:
            self.max_speed[limb.dofs] = limb.freedom * FREE_SPEED + SPEED_RATIO * limb.swing[frame]
            axes = configuration.data.cdof[limb.upper_dofs, :3]
            twisting = limb.upper_dofs[np.abs(axes @ limb.upper_bone[frame]) > ALONG]
            self.max_speed[twisting] = limb.freedom * FREE_TWIST + SPEED_RATIO * limb.twist[frame]

    def compute_qp_inequalities(
        self, configuration: mink.Configuration, dt: float
    ) -> mink.Constraint:
        """Bound a step by what is left of this frame's allowance, in both directions."""
        if self.last_qpos is None:
            return mink.Constraint()
        moved = np.empty(self.model.nv)
        mujoco.mj_differentiatePos(self.model, moved, 1.0, self.last_qpos, configuration.q)
        limited = np.isfinite(self.max_speed)
        rows = np.eye(self.model.nv)[limited]
        allowed = self.max_speed[limited] / self.fps
        room = np.append(allowed - moved[limited], allowed + moved[limited])
        return mink.Constraint(np.vstack([rows, -rows]), room.clip(min=0))


class Solver:
    """Moves a body, frame after frame, so that its `points` follow their targets.

    Args:
        qpos: The first guess.
        leg: The length of its legs, in metres.
        limits: Besides the joints' ranges.
    """

    def __init__(
        self, rig: Rig, points: list[Point], qpos: np.ndarray, leg: float, limits: list[mink.Limit]
    ) -> None:
        model = rig.model
        self._size = 1.0
        self._held: list[int] = []  # columns of `qpos`
        self._rest = model.qpos0
        if rig.stance is not None:
            self._size = leg / USUAL_LEG
            self._rest = rig.stance
            held = _unguided_joints(rig, points)
            self._held = model.jnt_qposadr[held].tolist()
            model = _with_narrower_ranges(rig, held)
        _, columns, low, high = limited_joints(model)
        margin = 0.1 * (high - low) if rig.stance is None else 0
        qpos[columns] = qpos[columns].clip(low + margin, high - margin)
        self.configuration = mink.Configuration(model, qpos)

        self._reach = ReachTask(points)
        costs = np.full(model.nv, POSTURE_COST * self._size)
        if rig.revision >= STRUCTURE_REVISION and rig.anatomy and rig.stance is None:
            elbows = [arm.knee.joint for arm in rig.anatomy.arms if arm.knee]
            costs[model.jnt_dofadr[elbows]] *= ELBOW_SHARE
        posture = mink.PostureTask(model, costs)
        posture.set_target(self._rest)
        self._tasks: list[mink.Task] = [self._reach, posture]
        if rig.stance is not None and model.eq_active0.any():
            active = np.flatnonzero(model.eq_active0).tolist()
            self._tasks.append(mink.EqualityConstraintTask(model, EQUALITY_COST, active))
        self._limits = [mink.ConfigurationLimit(model), *limits]

    def settle(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """Come from the first guess to the first frame."""
        self.follow(targets, weights, SETTLING_STEPS // 3, FIRST_DAMPING)
        self.follow(targets, weights, SETTLING_STEPS)

    def follow(
        self, targets: np.ndarray, weights: np.ndarray, steps: int = STEPS, damping: float = DAMPING
    ) -> np.ndarray:
        """`qpos` for `targets` [points, 3], which count by their `weights` [points]."""
        configuration = self.configuration
        self._reach.targets = targets
        self._reach.weights = weights
        damping *= self._size**2
        for _ in range(steps):
            self._reach.prepare(configuration)
            change = mink.solve_ik(
                configuration, self._tasks, 1.0, "daqp", damping, limits=self._limits
            )
            configuration.integrate_inplace(change, 1.0)
            if np.abs(change).max() < TOLERANCE:
                break
        qpos = configuration.q
        qpos[self._held] = self._rest[self._held]
        return qpos


def _unguided_joints(rig: Rig, points: list[Point]) -> list[int]:
    """Those of a robot that no target guides, such as a neck's. An overlap must not move them."""
    assert rig.anatomy is not None
    model = rig.model
    guided = {point.body for point in points}
    is_biped = len(rig.anatomy.legs) == 2
    joints = []
    for limb in rig.anatomy.limbs:
        joints += limb.toes
        if guided.isdisjoint(limb.links):
            joints += limb.joints
        elif limb.knee and not (is_biped and any(limb is leg for leg in rig.anatomy.legs)):
            joints += [joint for joint in limb.joints if joint > limb.knee.joint]
    if not rig.anatomy.arms and is_biped:
        joints += rig.anatomy.waist
    return [joint for joint in joints + rig.anatomy.fingers if model.jnt_type[joint] >= SLIDE]


def _with_narrower_ranges(rig: Rig, held: list[int]) -> mujoco.MjModel:
    """A robot's model in which the `held` joints stay, and no knee bends the wrong way."""
    assert rig.anatomy is not None
    model = copy.copy(rig.model)
    standing = rig.rest[model.jnt_qposadr]
    ranges = np.where(
        model.jnt_limited[:, None], model.jnt_range, standing[:, None] + (-np.pi, np.pi)
    )
    for leg in rig.anatomy.legs:
        if leg.knee and leg.knee.sign:
            ends = leg.knee.straight + leg.knee.sign * np.array([LEAST_BENT, np.pi])
            ranges[leg.knee.joint] = np.sort(ends).clip(*ranges[leg.knee.joint])
    ranges[held] = standing[held, None] + (-HELD, HELD)
    own = np.isin(model.jnt_bodyid, rig.bodies[1:])
    model.jnt_range[own] = ranges[own]
    model.jnt_limited[own] = True
    return model


def solve(rig: Rig, targets: Targets, frames: int, fps: float = 60.0) -> np.ndarray:
    """`qpos` [frames, nq] for a biped's first frames, each starting from the one before."""
    roles = list(targets.paths)
    points = [rig.landmarks[role] for role in roles] + [guide.point for guide in targets.guides]
    positions = np.stack([*targets.paths.values(), *(one.path for one in targets.guides)], axis=1)
    costs = [COSTS[role.split("_")[1]] for role in roles] + [one.cost for one in targets.guides]
    weights = np.tile(costs, (len(positions), 1))
    for role, standing in targets.standing.items():
        weights[standing, roles.index(role)] = PLANTED_COST

    rest = rest_landmarks(rig)
    corners = [role for role in roles if role.endswith(("hip", "shoulder"))]
    at_rest, wanted = (
        np.stack([one[role][0] for role in corners]) for one in (rest, targets.paths)
    )
    speed_limit = SpeedLimit(rig, targets.paths, fps)
    solver = Solver(rig, points, _laid_over(rig, at_rest, wanted), leg_length(rest), [speed_limit])
    solver.settle(positions[0], weights[0])
    poses = []
    for frame in range(frames):
        speed_limit.begin(solver.configuration, frame)
        poses.append(solver.follow(positions[frame], weights[frame]))
    qpos = np.stack(poses)
    on_hands = any(role.endswith("wrist") for role in targets.standing)
    if rig.stance is not None and rig.anatomy and not on_hands:
        joints = [joint for arm in rig.anatomy.arms for joint in arm.joints]
        arms = rig.model.jnt_qposadr[joints]
        qpos[:, arms] = gaussian_filter1d(qpos[:, arms], ARM_SECONDS * fps, axis=0, mode="nearest")
    return qpos


def solve_quadruped(rig: Rig, targets: quadrupeds.Paths) -> np.ndarray:
    """`qpos` [frames, nq] that follows the hips and the feet. The knees bend their own way."""
    rest = quadrupeds.paths_of(rig, rig.rest[None])
    guess = _laid_over(rig, rest.hips[0], targets.hips[0])
    solver = Solver(rig, quadrupeds.landmarks(rig), guess, rest.leg_length, [])
    weights = np.tile(QUADRUPED_COSTS, quadrupeds.LEGS)
    positions = targets.stacked()
    solver.settle(positions[0], weights)
    return np.stack([solver.follow(frame, weights) for frame in positions])


def _laid_over(rig: Rig, at_rest: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The resting `qpos`, turned so that its trunk's corners [points, 3] lie as `wanted`."""
    centre = wanted.mean(axis=0)
    rotation = Rotation.align_vectors(wanted - centre, at_rest - at_rest.mean(axis=0))[0]
    qpos = rig.rest.copy()
    qpos[:3] = centre
    if rig.stance is not None:
        qpos[:3] += rotation.apply(rig.stance[:3] - at_rest.mean(axis=0))
    upright = Rotation.from_quat(qpos[QPOS_QUAT], scalar_first=True)
    qpos[QPOS_QUAT] = (rotation * upright).as_quat(canonical=True, scalar_first=True)
    return qpos


def close_loop(model: mujoco.MjModel, qpos: np.ndarray, cycle_yaw: float) -> None:
    """Spread the last gap between a cycle's final pose and its first over the whole cycle.

    Args:
        qpos: [frames, nq], which is changed in place.
        cycle_yaw: The radians by which one cycle rotates the body about z.
    """
    next_start = qpos[0].copy()
    next_start[:2] = qpos[-1, :2]
    about_z = np.array([np.cos(cycle_yaw / 2), 0, 0, np.sin(cycle_yaw / 2)])
    mujoco.mju_mulQuat(next_start[QPOS_QUAT], about_z, qpos[0, QPOS_QUAT])
    gap = np.empty(model.nv)
    mujoco.mj_differentiatePos(model, gap, 1.0, qpos[-1], next_start)
    for share, frame in zip(np.linspace(0, 1, len(qpos)), qpos, strict=True):
        mujoco.mj_integratePos(model, frame, gap, share)
