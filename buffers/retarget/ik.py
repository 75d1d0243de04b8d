"""Inverse kinematics with mink: joint angles, within their limits, that reach the targets."""

import mink
import mujoco
import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation

from magail.envs.body.kinematics import SLIDE, Point
from magail.envs.body.rig import Rig
from magail.envs.body.roles import LIMBS, SIDES
from magail.envs.features.layout import QPOS_QUAT

from .paths import Paths, across, direction, rate, trunk
from .targets import Targets, rest_landmarks

COSTS = {"hip": 1.0, "knee": 0.3, "ankle": 2.0, "toe": 1.5}
COSTS |= {"shoulder": 1.0, "elbow": 0.6, "wrist": 0.4}
PLANTED_COST, OVERLAP_COST = 8.0, 2.0
# In metres a radian. The posture settles what the targets leave open, such as a limb's twist.
POSTURE_COST, DAMPING = 0.03, 0.003
SETTLING_STEPS, STEPS, TOLERANCE = 60, 6, 2e-3
# A joint may move at these rad/s, and so many times the speed of the source's limb on top.
FREE_SPEED, FREE_TWIST, SPEED_RATIO = 8.0, 3.0, 2.0
ALONG = 0.85  # the cosine between a joint's axis and its bone, above which it twists the limb
LEAST_BEND = 0.3  # the sine of a knee's or an elbow's angle, below which its plane is unsure


class ReachTask(mink.Task):
    """Points of the body go to their targets, and its limbs stay out of each other."""

    def __init__(self, points: list[Point]) -> None:
        super().__init__(cost=np.zeros(0))
        self.bodies = np.array([point.body for point in points])
        self.offsets = np.array([point.offset for point in points])
        self.targets, self.weights = np.zeros((len(points), 3)), np.ones(len(points))

    def _places(self, data: mujoco.MjData) -> np.ndarray:
        turned = data.xmat[self.bodies].reshape(-1, 3, 3) @ self.offsets[..., None]
        return data.xpos[self.bodies] + turned[..., 0]

    def _overlaps(self, configuration: mink.Configuration) -> np.ndarray:
        contacts = configuration.data.contact
        own = configuration.model.geom_bodyid[contacts.geom].all(axis=1)
        return np.flatnonzero(own & (contacts.dist < 0))

    def prepare(self, configuration: mink.Configuration) -> None:
        mujoco.mj_collision(configuration.model, configuration.data)
        overlaps = np.full(len(self._overlaps(configuration)), OVERLAP_COST)
        self.cost = np.concatenate([self.weights.repeat(3), overlaps])

    def compute_error(self, configuration: mink.Configuration) -> np.ndarray:
        data = configuration.data
        depths = data.contact.dist[self._overlaps(configuration)]
        return np.concatenate([(self._places(data) - self.targets).ravel(), depths])

    def compute_jacobian(self, configuration: mink.Configuration) -> np.ndarray:
        model, data = configuration.model, configuration.data

        def jacobian(place: np.ndarray, body: int) -> np.ndarray:
            rows = np.empty((3, model.nv))
            mujoco.mj_jac(model, data, rows, None, place, body)
            return rows

        blocks = list(map(jacobian, self._places(data), self.bodies))
        for index in self._overlaps(configuration):
            contact = data.contact[index]
            first, second = (jacobian(contact.pos, b) for b in model.geom_bodyid[contact.geom])
            blocks.append(contact.frame[None, :3] @ (second - first))
        return np.concatenate(blocks)


class SpeedLimit(mink.Limit):
    """No joint moves much faster than the targets do, and no limb twists unless they twist.

    The targets hardly tell a limb's twist, so a small push could otherwise snap it round.
    """

    def __init__(self, rig: Rig, paths: Paths, fps: float) -> None:
        self.model, self.fps, self.limbs = rig.model, fps, []
        turning = rate(trunk(paths), fps) + rate(across(paths), fps)
        for top, middle, end in ([f"{side}_{j}" for j in limb] for side in SIDES for limb in LIMBS):
            upper, lower = direction(paths, top, middle), direction(paths, middle, end)
            normal = np.cross(upper, lower)
            bend = np.linalg.norm(normal, axis=1).clip(min=LEAST_BEND)
            twist = np.abs((np.gradient(lower, axis=0) * normal).sum(axis=1)) * fps / bend**2
            swing = rate(upper, fps) + rate(lower, fps) + twist
            links = rig.below(rig.landmarks[top].body)
            above = set(links) - set(rig.below(rig.landmarks[middle].body))
            dofs = [
                np.flatnonzero(np.isin(self.model.dof_bodyid, list(some)))
                for some in (links, above)
            ]
            speeds = [maximum_filter1d(one + turning, 7) for one in (swing, twist)]
            self.limbs.append((*dofs, *speeds, upper))
        self.before: np.ndarray | None = None  # the last frame's `qpos`

    def begin(self, configuration: mink.Configuration, frame: int) -> None:
        self.before, self.most = configuration.q, np.full(self.model.nv, np.inf)
        for dofs, upper_dofs, swing, twist, bone in self.limbs:
            self.most[dofs] = FREE_SPEED + SPEED_RATIO * swing[frame]
            along = np.abs(configuration.data.cdof[upper_dofs, :3] @ bone[frame]) > ALONG
            self.most[upper_dofs[along]] = FREE_TWIST + SPEED_RATIO * twist[frame]

    def compute_qp_inequalities(
        self, configuration: mink.Configuration, dt: float
    ) -> mink.Constraint:
        if self.before is None:
            return mink.Constraint()
        moved, limited = np.empty(self.model.nv), np.isfinite(self.most)
        mujoco.mj_differentiatePos(self.model, moved, 1.0, self.before, configuration.q)
        rows, most, moved = (
            np.eye(self.model.nv)[limited],
            self.most[limited] / self.fps,
            moved[limited],
        )
        return mink.Constraint(
            np.vstack([rows, -rows]), np.append(most - moved, most + moved).clip(min=0)
        )


def solve(rig: Rig, targets: Targets, frames: int, fps: float = 60.0) -> np.ndarray:
    """`qpos` [frames, nq], each frame starting from the one before."""
    model, roles = rig.model, list(targets.paths)
    places = np.stack([targets.paths[role] for role in roles], axis=1)
    weights = np.tile([COSTS[role.split("_")[1]] for role in roles], (len(places), 1))
    for role, standing in targets.standing.items():
        weights[standing, roles.index(role)] = PLANTED_COST

    configuration = mink.Configuration(model, _first_guess(rig, targets.paths))
    reach = ReachTask([rig.landmarks[role] for role in roles])
    posture = mink.PostureTask(model, POSTURE_COST)
    posture.set_target(model.qpos0)
    speed_limit = SpeedLimit(rig, targets.paths, fps)
    limits = [mink.ConfigurationLimit(model), speed_limit]

    def follow(frame: int, steps: int, damping: float = DAMPING) -> np.ndarray:
        reach.targets, reach.weights = places[frame], weights[frame]
        for _ in range(steps):
            reach.prepare(configuration)
            tasks = [reach, posture]
            change = mink.solve_ik(configuration, tasks, 1.0, "daqp", damping, limits=limits)
            configuration.integrate_inplace(change, 1.0)
            if np.abs(change).max() < TOLERANCE:
                break
        return configuration.q

    follow(0, SETTLING_STEPS // 3, damping=0.3)  # small steps first: the guess is far off
    follow(0, SETTLING_STEPS)
    poses = []
    for frame in range(frames):
        speed_limit.begin(configuration, frame)
        poses.append(follow(frame, STEPS))
    return np.stack(poses)


def _first_guess(rig: Rig, paths: Paths) -> np.ndarray:
    """The default pose, slightly bent, with its trunk laid over the first frame's."""
    model, rest = rig.model, rest_landmarks(rig)
    trunk = [role for role in paths if role.endswith(("hip", "shoulder"))]
    here, there = (np.stack([each[role][0] for role in trunk]) for each in (rest, paths))
    turn = Rotation.align_vectors(there - there.mean(axis=0), here - here.mean(axis=0))[0]
    qpos = rig.upright.copy()
    qpos[:3] = there.mean(axis=0)
    upright = Rotation.from_quat(qpos[QPOS_QUAT], scalar_first=True)
    qpos[QPOS_QUAT] = (turn * upright).as_quat(canonical=True, scalar_first=True)
    columns, (low, high) = limited(model)
    qpos[columns] = qpos[columns].clip(low + 0.1 * (high - low), high - 0.1 * (high - low))
    return qpos


def limited(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """The `qpos` columns that have limits, and those limits [2, columns]."""
    joints = (model.jnt_limited > 0) & (model.jnt_type >= SLIDE)
    return model.jnt_qposadr[joints], model.jnt_range[joints].T


def close_loop(model: mujoco.MjModel, qpos: np.ndarray, turn: float) -> None:
    """Spread the last gap between a cycle's final pose and its first over the whole cycle."""
    again, gap = qpos[0].copy(), np.empty(model.nv)
    again[:2] = qpos[-1, :2]
    about_z = np.array([np.cos(turn / 2), 0, 0, np.sin(turn / 2)])
    mujoco.mju_mulQuat(again[QPOS_QUAT], about_z, qpos[0, QPOS_QUAT])
    mujoco.mj_differentiatePos(model, gap, 1.0, qpos[-1], again)
    for share, frame in zip(np.linspace(0, 1, len(qpos)), qpos, strict=True):
        mujoco.mj_integratePos(model, frame, gap, share)
