"""What a robot's tasks share, and the one in which it follows a joystick.

An observation is the state (`qpos[2:]`, `qvel`), what only a simulator knows, then what the actor
sees. That last part is made from the IMU, the encoders, the last action and the command alone.
"""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.robot import Robot
from ..features.dynamics import standing_torques
from ..features.layout import QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR, qpos_of
from ..features.reference import as_columns
from ..physics.engine import Physics
from .base import Task, TaskKeywords
from .commands import Joystick
from .events import Event, PositionNoise, uniform
from .footwork import Shuffling
from .hardware import GYRO_NOISE, POSITION_NOISE, SPEED_NOISE, TILT_NOISE
from .randomise import Randomisation, vary_guesses
from .rewards import Outcome, Term

ACTION_LIMIT = 10.0
EPISODE_SECONDS = 10.0
RESET_NOISE = 0.03  # radians
FALLEN_HEIGHT = 0.55  # of the standing height
FALLEN_TILT_COSINE = 0.6
VELOCITY_WIDTH = 0.4  # m/s of error at which its term halves
TURN_WIDTH = 0.5  # likewise in rad/s
ROCKING = 0.1  # what roll and pitch count for there. Were bouncing free, a robot would hop.
SMOOTHING_SECONDS = 0.2  # a gait sways, so it is the velocity over about this long that counts
# What each product of a unit quaternion's components adds to its rotation matrix, row by row.
ROTATION_FROM_PRODUCTS = (
    (1, 0, 0, 0, 1, 0, 0, 0, 1),  # ww
    (0, 0, 0, 0, 0, -1, 0, 1, 0),  # wx
    (0, 0, 1, 0, 0, 0, -1, 0, 0),  # wy
    (0, -1, 0, 1, 0, 0, 0, 0, 0),  # wz
    (0, 0, 0, 0, 0, -1, 0, 1, 0),  # xw
    (1, 0, 0, 0, -1, 0, 0, 0, -1),  # xx
    (0, 1, 0, 1, 0, 0, 0, 0, 0),  # xy
    (0, 0, 1, 0, 0, 0, 1, 0, 0),  # xz
    (0, 0, 1, 0, 0, 0, -1, 0, 0),  # yw
    (0, 1, 0, 1, 0, 0, 0, 0, 0),  # yx
    (-1, 0, 0, 0, 1, 0, 0, 0, -1),  # yy
    (0, 0, 0, 0, 0, 1, 0, 1, 0),  # yz
    (0, -1, 0, 1, 0, 0, 0, 0, 0),  # zw
    (0, 0, 1, 0, 0, 0, 1, 0, 0),  # zx
    (0, 0, 0, 0, 0, 1, 0, 1, 0),  # zy
    (-1, 0, 0, 0, -1, 0, 0, 0, 1),  # zz
)
# Policies for bodies of earlier revisions learned to see their last action uncut.
CUTS_ACTIONS_SINCE = 4

Rows = Tensor | slice  # some of the simulations
ALL = slice(None)


def action_bounds(body: DrivenBody) -> Tensor:
    """The least and the greatest action [2, joints] whose targets the servos' `ctrlrange` allows.

    They are infinite for a servo that has no such range.
    """
    limited = body.model.actuator_ctrllimited.astype(bool)
    targets = np.where(limited, body.model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
    return torch.from_numpy((targets - body.default) / body.scale)


class RobotTask(Task):
    """`DrivenBody` says how an action becomes the joints' targets.

    Attributes:
        last: [N, joints], the last action, as a controller passes it back to the policy.
    """

    STATE_KEYS = Task.STATE_KEYS | {"last": "last"}

    def __init__(
        self, body: DrivenBody, physics: Physics, **keywords: Unpack[TaskKeywords]
    ) -> None:
        super().__init__(physics, body.dt, body.stance, QPOS_FLOOR.stop, **keywords)
        self.body = body
        self._angles = as_columns(body.angles, physics.qpos.device)
        self._speeds = as_columns(body.speeds, physics.qpos.device)
        self._default = physics.qpos.new_tensor(body.default)
        self._scale = physics.qpos.new_tensor(body.scale)
        self._to_rotation = physics.qpos.new_tensor(ROTATION_FROM_PRODUCTS, dtype=torch.float32)
        self._low, self._high = action_bounds(body).to(physics.qpos)
        self._cuts_actions = isinstance(body, Robot) and body.file.revision >= CUTS_ACTIONS_SINCE
        self.last = torch.zeros_like(physics.qpos[:, self._angles]).float()
        joints = len(body.joints)
        sizes = np.repeat([GYRO_NOISE, POSITION_NOISE, SPEED_NOISE], [3, joints, joints])
        self._noise_sizes = self.last.new_tensor(sizes)
        self.add_event(Event(PositionNoise(self._angles, RESET_NOISE), "reset"))

    def randomise(self, options: Randomisation, seed: int) -> None:
        super().randomise(options, seed)
        body = self.body
        if options.random_guesses and isinstance(body, Robot) and body.guessed.any():
            vary = partial(vary_guesses, robot=body, factor=1 + options.random_guesses)
            self.add_event(Event(vary, "startup"))

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        self.last = self.last.masked_fill(mask.to(self.last.device)[:, None], 0)
        return super().reset(mask, state)

    def _cut(self, action: Tensor) -> Tensor:
        """The action as an exported policy gives it, and as its controller passes it back."""
        if not self._cuts_actions:
            return action
        return action.clamp(self._low, self._high)

    def _control(self, action: Tensor) -> Tensor:
        action = self._cut(action)
        self.last = action.float()
        return self._default - self.sensors.offsets[:, self._angles] + self._scale * action

    def _root_rotation(self, rows: Rows = ALL) -> Tensor:
        return self._rotation(self.physics.qpos[rows, QPOS_QUAT])

    def _rotation(self, quat: Tensor) -> Tensor:
        """[N, 3, 3], in fewer operations than `kinematics.rotation` takes."""
        quat = quat.float()
        products = (quat[:, :, None] * quat[:, None]).flatten(1)
        squared_length = products[:, ::5].sum(1, keepdim=True)  # ww, xx, yy and zz
        return (products @ self._to_rotation / squared_length).view(-1, 3, 3)

    def _state(self) -> Tensor:
        return torch.cat([self.physics.qpos[:, QPOS_FLOOR.stop :], self.physics.qvel], 1).float()

    def _measure(self, orientation: Tensor, rows: Rows = ALL) -> tuple[Tensor, Tensor]:
        """`orientation`, and the gyro with the joints' angles and speeds, as sensors give them."""
        qpos = self.physics.qpos[rows] + self.sensors.offsets[rows]
        qvel = self.physics.qvel[rows]
        angles = qpos[:, self._angles] - self._default
        readings = torch.cat([qvel[:, QVEL_ANGULAR], angles, qvel[:, self._speeds]], dim=1).float()
        noise = self.sensors.noise
        if noise:
            orientation = orientation + uniform(orientation, noise * TILT_NOISE, self.generator)
            readings.addcmul_(uniform(readings, noise, self.generator), self._noise_sizes)
        return orientation, readings


class JoystickTask(RobotTask):
    """Pays for the commanded forward, sideways and turning speeds, within `limits` [3, 2].

    Attributes:
        velocity: [N, 3], the robot's own three speeds, smoothed.
    """

    # What the actor sees, under the names that robot controllers use.
    TERMS = ("base_ang_vel", "projected_gravity", "joint_pos", "joint_vel", "actions", "command")
    STATE_KEYS = RobotTask.STATE_KEYS | {"velocity": "velocity"}
    PRIVILEGED = 7  # columns: the root's velocity in its own frame, `velocity`, and the height
    goal: Joystick
    cloning_noise = 0.3

    def __init__(
        self,
        body: DrivenBody,
        physics: Physics,
        limits: Sequence[Sequence[float]],
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        super().__init__(body, physics, **keywords)
        self.goal = Joystick(physics.qpos, limits, self.generator)
        self.velocity = torch.zeros_like(self.last[:, :3])
        self._lag = physics.qpos.new_tensor(body.damping / body.stiffness)  # of each servo
        self.add_reward(Term("linear_velocity", self._linear_velocity_reward, 0.6))
        self.add_reward(Term("angular_velocity", self._angular_velocity_reward, 0.4))
        self.shuffling = Shuffling(body, physics, self.goal)
        self.add_penalty(Term("shuffling", self.shuffling, 0.15))

    def _linear_velocity_reward(self, step: Outcome) -> Tensor:
        """From 0 to 1. Rising and sinking count as errors too."""
        error = (self.velocity[:, :2] - self.goal.command[:, :2]).square().sum(dim=1)
        rising = self.physics.qvel[:, 2].float().square()
        return (1 + (error + rising) / VELOCITY_WIDTH**2).reciprocal()

    def _angular_velocity_reward(self, step: Outcome) -> Tensor:
        """From 0 to 1. Rolling and pitching count as errors too."""
        error = (self.velocity[:, 2] - self.goal.command[:, 2]).square()
        rocking = self.physics.qvel[:, 3:5].float().square().sum(dim=1)
        return (1 + (error + ROCKING * rocking) / TURN_WIDTH**2).reciprocal()

    def _current_velocity(self) -> Tensor:
        """[N, 3]: forward and sideways over the floor, and about the vertical."""
        rotation = self._root_rotation()
        qvel = self.physics.qvel.float()
        cos, sin = torch.nn.functional.normalize(rotation[:, :2, 0], dim=1).T
        forward = cos * qvel[:, 0] + sin * qvel[:, 1]
        sideways = cos * qvel[:, 1] - sin * qvel[:, 0]
        turning = (rotation[:, 2] * qvel[:, QVEL_ANGULAR]).sum(dim=1)
        return torch.stack([forward, sideways, turning], dim=1)

    def _advance(self) -> None:
        share = min(self.dt / SMOOTHING_SECONDS, 1)
        self.velocity = self.velocity.lerp(self._current_velocity(), share)

    def _fallen(self) -> Tensor:
        low = self.physics.qpos[:, 2] < FALLEN_HEIGHT * self.stance[2]
        return low | (self._root_rotation()[:, 2, 2] < FALLEN_TILT_COSINE)

    def observe(self) -> tuple[Tensor, Tensor]:
        physics = self.physics
        state = self._state()
        rotation = self._root_rotation()
        root_velocity = (physics.qvel[:, None, QVEL_LINEAR].float() @ rotation)[:, 0]
        critic = [root_velocity, self.velocity, physics.qpos[:, QPOS_HEIGHT].float()]
        gravity, readings = self._measure(-rotation[:, 2])
        gyro, joints = readings.tensor_split([3], dim=1)
        actor = [gyro, gravity, joints, self.last, self.goal.command.float()]
        obs = torch.cat([state, *critic, *actor], dim=1)
        return obs.to(self.device), state.to(self.device)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        super().reset(mask, state)
        restarted = mask.to(self.last.device)[:, None]
        self.velocity = torch.where(restarted, self._current_velocity(), self.velocity)
        if state is not None:
            self._continue_stride(restarted)
        return self.observe()

    def _continue_stride(self, restarted: Tensor) -> None:
        """A start in mid-stride is told to keep its speed, and has a last action that fits."""
        physics = self.physics
        commanded = self.goal.command[:, :1]
        forward = self.velocity[:, :1].clamp(*self.goal.limits[0]).to(commanded)
        commanded.copy_(torch.where(restarted, forward, commanded))
        targets = physics.qpos[:, self._angles] + self._lag * physics.qvel[:, self._speeds]
        last = self._cut((targets - self._default) / self._scale)
        self.last = torch.where(restarted, last.float(), self.last)

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """Unchanged: the noise on the actor's inputs is enough."""
        return state

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The targets that would move the joints so, while the lowest points bear the weight."""
        body = self.body
        positions = len(self.stance) - QPOS_FLOOR.stop
        before = qpos_of(state.cpu().double(), positions)
        after = qpos_of(next_state.cpu().double(), positions)
        moves = (after - before)[:, body.angles]
        lead_steps = torch.from_numpy(0.5 + body.damping / body.stiffness / body.dt)
        sag = standing_torques(body, before) / torch.from_numpy(body.stiffness)
        targets = (before[:, body.angles] + lead_steps * moves + sag).to(self._default)
        return (targets - self._default) / self._scale
