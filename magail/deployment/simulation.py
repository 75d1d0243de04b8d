"""An exported policy on a robot in plain MuJoCo, called as BeyondMimic's controller calls it."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError, suggest
from magail.deployment.exported import ExportedPolicy
from magail.envs.body.couplings import follow, joint_name
from magail.envs.body.file import BodyFile
from magail.envs.body.mjcf import compiling
from magail.envs.body.robot import Robot
from magail.envs.features.heading import turn_quat, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR
from magail.envs.features.reference import HOLD_SECONDS, Reference
from magail.envs.physics.cpu import BLOWN_UP
from magail.envs.physics.engine import quiet_mujoco
from magail.envs.tasks.commands import Joystick
from magail.envs.tasks.robot import EPISODE_SECONDS, FALLEN_HEIGHT, FALLEN_TILT_COSINE, RESET_NOISE
from magail.envs.tasks.tracking import HEIGHT_ERROR, TILT_COSINE
from magail.evaluation.trajectory import Trajectory

PUSH_SECONDS = 2.0  # between two pushes. The first comes after half of that.
RESTING_SPEED = 0.01  # rad/s and m/s: a motion that ends more slowly is held at its end


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The options of `magail.evaluate` that make an exported policy's episodes harder."""

    stand: bool = False
    push: float = 0.0
    delay: float = 0.0


def robot_for(policy: ExportedPolicy, file: BodyFile, control_rate: float) -> Robot:
    """The body with the policy's gains and default pose, as a controller would set them."""
    with compiling(file.name):
        model = file.spec().compile()
    joints = [joint_name(model, joint) for joint in range(model.njnt)]
    _require(policy, policy.joint_names, joints, f"{file.name} has no joint")
    if policy.frames:
        links = [model.body(link).name for link in range(model.nbody)]
        if policy.anchor_name not in file.trunk_links:
            _require(policy, [policy.anchor_name], links, f"{file.name} has no link")

    def with_policys(own: dict[str, float], values: np.ndarray) -> dict[str, float]:
        others = {key: value for key, value in own.items() if key not in policy.joint_names}
        return others | dict(zip(policy.joint_names, values.tolist(), strict=True))

    file = dataclasses.replace(
        file,
        stiffness=with_policys(file.stiffness, policy.stiffness),
        damping=with_policys(file.damping, policy.damping),
        pose=with_policys(file.pose, policy.default),
    )
    return Robot(file, control_rate)


def _require(policy: ExportedPolicy, names: list[str], known: list[str], lack: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"{lack} {name}, which {policy.path} needs.{suggest(name, known)} Pass the robot "
                "that the policy was trained for as --body."
            )


class Simulation:
    """Plays one episode at a time. A joint that the policy does not name holds its default.

    Args:
        commands: The ranges [3, 2] of a joystick's forward, sideways and turning speeds.

    Attributes:
        data: The state, as `states` has left it.
        step: The steps of the episode so far.
        pushed_at: The step of the episode's last push, and `push` [2] what that added, in m/s.
    """

    def __init__(
        self, policy: ExportedPolicy, robot: Robot, commands: list[list[float]], trial: Trial
    ) -> None:
        if not 0 <= trial.delay <= robot.dt:
            raise InputError(f"--delay may be one step at most, which is {robot.dt:g} s here.")
        self.policy = policy
        self.robot = robot
        self.trial = trial
        self.data = mujoco.MjData(robot.model)
        self.joystick = Joystick(torch.zeros(1, 1), commands, torch.Generator())
        self.step = 0
        self.pushed_at = -math.inf
        self.push = np.zeros(2)
        self._failed = False
        self._signals: dict[str, list[np.ndarray]] = defaultdict(list)
        self._driven = [robot.joint_names.index(name) for name in policy.joint_names]
        self._angles = robot.angles[self._driven]
        self._speeds = robot.speeds[self._driven]
        self._action = np.zeros(len(self._driven))
        self._check_terms()

    # The reference

    @functools.cached_property
    def _anchor(self) -> int:
        """Compiling a URDF fuses the links that are fixed to its root."""
        if self.policy.anchor_name in self.robot.file.trunk_links:
            return self.robot.rig.root
        return int(self.robot.model.body(self.policy.anchor_name).id)

    @functools.cached_property
    def reference(self) -> Reference | None:
        """The file's motion on this body, placed by its anchor."""
        if not self.policy.frames:
            return None
        data = mujoco.MjData(self.robot.model)
        states = [self._reference_state(data, frame) for frame in self.policy.frames]
        qpos, qvel = (torch.from_numpy(np.stack(column)) for column in zip(*states, strict=True))
        return Reference((self.policy.path.name,), (len(qpos),), (1.0,), qpos, qvel)

    def _reference_state(
        self, data: mujoco.MjData, frame: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        robot = self.robot
        model = robot.model
        anchor = self.policy.anchor
        qpos = robot.stance.copy()
        qpos[self._angles] = frame["joint_pos"]
        qpos[: QPOS_QUAT.stop] = (0, 0, 0, 1, 0, 0, 0)
        data.qpos[:] = follow(model, robot.couplings, qpos)
        mujoco.mj_kinematics(model, data)
        in_root = data.body(self._anchor)
        turn = _rotation(frame["body_quat_w"][anchor]) * _rotation(in_root.xquat).inv()
        data.qpos[:3] = frame["body_pos_w"][anchor] - turn.apply(in_root.xpos)
        data.qpos[QPOS_QUAT] = turn.as_quat(scalar_first=True)

        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        jacobian = np.empty((6, model.nv))
        mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], self._anchor)
        qvel = robot.transmission[:, self._driven] @ frame["joint_vel"]
        wanted = np.r_[frame["body_lin_vel_w"][anchor], frame["body_ang_vel_w"][anchor]]
        root = slice(QVEL_ANGULAR.stop)
        qvel[root] = np.linalg.solve(jacobian[:, root], wanted - jacobian @ qvel)
        return data.qpos.copy(), qvel

    @property
    def _frame(self) -> int:
        return min(self.step, len(self.policy.frames) - 1)

    @property
    def wanted_pose(self) -> np.ndarray | None:
        """The `qpos` that is being tracked."""
        return self.reference.qpos[self._frame].numpy() if self.reference else None

    @property
    def horizon(self) -> int:
        """The steps of an episode. One that ends standing goes on for a while in its last frame."""
        if self.reference is None:
            return round(EPISODE_SECONDS / self.robot.dt)
        holds = self.trial.stand or bool(self.reference.qvel[-1].abs().max() < RESTING_SPEED)
        return len(self.reference.qpos) - 1 + (round(HOLD_SECONDS / self.robot.dt) if holds else 0)

    # Observations

    def _terms(self) -> dict[str, np.ndarray]:
        """Every part of an observation that a file may name."""
        data = self.data
        root = data.xmat[self.robot.rig.root].reshape(3, 3)
        terms = {
            "base_lin_vel": data.qvel[QVEL_LINEAR] @ root,
            "base_ang_vel": data.qvel[QVEL_ANGULAR],
            "projected_gravity": -root[2],
            "joint_pos": data.qpos[self._angles] - self.policy.default,
            "joint_vel": data.qvel[self._speeds],
            "actions": self._action,
        }
        if not self.policy.frames:
            return terms | {"command": self.joystick.command[0].numpy()}
        frame = self.policy.frames[self._frame]
        own = data.xmat[self._anchor].reshape(3, 3)
        wanted = _rotation(frame["body_quat_w"][self.policy.anchor]).as_matrix()
        gap = frame["body_pos_w"][self.policy.anchor] - data.xpos[self._anchor]
        return terms | {
            "command": np.r_[frame["joint_pos"], frame["joint_vel"]],
            "motion_anchor_pos_b": gap @ own,
            "motion_anchor_ori_b": (own.T @ wanted)[:, :2].ravel(),
        }

    def _check_terms(self) -> None:
        policy = self.policy
        known = self._terms()
        for term in policy.terms:
            if term not in known:
                raise InputError(
                    f"{policy.path} observes {term}, which magail cannot compute. It plays files "
                    f"that observe only {', '.join(known)}."
                )
        width = sum(len(known[term]) for term in policy.terms)
        if width != policy.width:
            raise InputError(
                f"{policy.path} takes {policy.width} values, but its `observation_names` make "
                f"{width}. A policy that sees a history of observations cannot be played."
            )

    # Episodes

    def states(self, seed: int, endless: bool = False) -> Iterator[None]:
        """Play an episode, and pause in its first state and after each step."""
        random = np.random.default_rng(seed)
        self._reset(seed, random)
        horizon = math.inf if endless else self.horizon
        yield
        while self.step < horizon and not self._failed:
            self._advance(random)
            yield

    def play(self, seed: int) -> Trajectory:
        """One episode, with the signals of the batched driver, and with no rewards."""
        poses = [self.data.qpos.copy() for _ in self.states(seed)]
        signals = {name: torch.from_numpy(np.stack(rows)) for name, rows in self._signals.items()}
        return Trajectory(
            rewards=torch.zeros(self.step),
            terminated=self._failed,
            qpos=torch.from_numpy(np.stack(poses)),
            signals=signals,
        )

    def _reset(self, seed: int, random: np.random.Generator) -> None:
        robot = self.robot
        data = self.data
        mujoco.mj_resetData(robot.model, data)
        data.qpos[:] = robot.stance
        if self.reference and self.trial.stand:
            first = self.reference.qpos[0]
            standing = torch.from_numpy(robot.stance[QPOS_QUAT])
            data.qpos[QPOS_FLOOR] = first[QPOS_FLOOR]
            data.qpos[QPOS_QUAT] = turn_quat(standing, yaw(first[QPOS_QUAT]) - yaw(standing))
        elif self.reference:
            data.qpos[:] = self.reference.qpos[0]
            data.qvel[:] = self.reference.qvel[0]
        data.qpos[2] -= min(float(robot.rig.lowest(torch.from_numpy(data.qpos))), 0)
        data.ctrl[:] = data.qpos[robot.angles]
        data.qpos[self._angles] += random.uniform(-RESET_NOISE, RESET_NOISE, len(self._angles))
        mujoco.mj_kinematics(robot.model, data)

        self.joystick.generator.manual_seed(seed)
        self.joystick.restart(torch.ones(1, dtype=torch.bool), torch.zeros(1, 2))
        self.step = 0
        self.pushed_at = -math.inf
        self._failed = False
        self._action = np.zeros_like(self._action)
        self._signals.clear()

    def _advance(self, random: np.random.Generator) -> None:
        robot = self.robot
        data = self.data
        terms = self._terms()
        obs = np.concatenate([terms[name] for name in self.policy.terms])
        self._action = self.policy(obs, self.step + 1)
        targets = robot.default.copy()
        targets[self._driven] = self.policy.default + self.policy.scale * self._action
        self._record(targets)

        between_pushes = round(PUSH_SECONDS / robot.dt)
        if self.step % between_pushes == between_pushes // 2:
            direction = random.uniform(0, 2 * np.pi)
            self.pushed_at = self.step
            self.push = self.trial.push * np.array([np.cos(direction), np.sin(direction)])
            data.qvel[:2] += self.push
        timestep = robot.model.opt.timestep
        late_substeps = round(self.trial.delay / timestep)
        with quiet_mujoco():
            mujoco.mj_step(robot.model, data, late_substeps)
            data.ctrl[:] = targets
            mujoco.mj_step(robot.model, data, round(robot.dt / timestep) - late_substeps)
        mujoco.mj_kinematics(robot.model, data)
        self.step += 1
        if self.reference is None:
            self.joystick.advance(torch.zeros(1, 2), robot.dt)
        has_diverged = data.warning.number[BLOWN_UP].any() or not np.isfinite(targets).all()
        self._failed = bool(has_diverged or self._has_fallen())

    def _record(self, targets: np.ndarray) -> None:
        robot = self.robot
        model = robot.model
        within = targets.clip(*model.actuator_ctrlrange.T)
        served = np.where(model.actuator_ctrllimited, within, targets)
        speeds = self.data.qvel[robot.speeds]
        torques = robot.stiffness * (served - self.data.qpos[robot.angles]) - robot.damping * speeds
        signals = {
            "torque": torques,
            "joint_speed": speeds,
            "target": served,
            "cut": served != targets,
            "command": self.joystick.command[0].numpy().copy(),
        }
        for name, row in signals.items():
            self._signals[name].append(row)

    def _has_fallen(self) -> bool:
        height = self.data.qpos[2]
        up = self.data.xmat[self.robot.rig.root, 6:]
        pose = self.wanted_pose
        if pose is None:
            return bool(height < FALLEN_HEIGHT * self.robot.stance[2] or up[2] < FALLEN_TILT_COSINE)
        wanted_anchor = self.policy.frames[self._frame]["body_quat_w"][self.policy.anchor]
        return bool(
            abs(height - pose[2]) > HEIGHT_ERROR
            or self._is_tilted(self.robot.rig.root, pose[QPOS_QUAT])
            or self._is_tilted(self._anchor, wanted_anchor)
        )

    def _is_tilted(self, link: int, wanted_quat: np.ndarray) -> bool:
        up = self.data.xmat[link, 6:]
        wanted_up = _rotation(wanted_quat).as_matrix()[2]
        return bool(up @ wanted_up < TILT_COSINE)


def _rotation(quat: np.ndarray) -> Rotation:
    return Rotation.from_quat(quat, scalar_first=True)
