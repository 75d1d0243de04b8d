"""What a robot's tasks share, and the one in which it follows a joystick.

An observation is the state (`qpos[2:]`, `qvel`), what only a simulator knows, then what the actor
sees. That last part is made from the IMU, the encoders, the last action and the command alone.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.robot import Robot
from ..features.dynamics import standing_torques
from ..features.layout import QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT, QVEL_LINEAR, QVEL_SPIN, qpos_of
from ..features.reference import as_columns
from ..physics.engine import Physics
from .base import POSITION_NOISE, SPEED_NOISE, Outcome, Task
from .goals import Joystick
from .randomise import uniform

ACTION_LIMIT = 10.0
EPISODE_SECONDS = 10.0
RESET_NOISE = 0.03  # radians
TILT_NOISE, GYRO_NOISE = 0.05, 0.2  # the most that --sensor-noise 1 adds
FALLEN_HEIGHT, FALLEN_UP = 0.55, 0.6  # of the standing height, and the cosine of the tilt
VELOCITY_WIDTH, TURN_WIDTH = 0.4, 0.5  # m/s and rad/s of error at which the reward halves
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


def action_bounds(body: DrivenBody) -> Tensor:
    """The least and the greatest action [2, joints] whose targets the servos' `ctrlrange` allows.

    They are infinite for a servo that has no such range.
    """
    limited = body.model.actuator_ctrllimited.astype(bool)
    targets = np.where(limited, body.model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
    return torch.from_numpy((targets - body.default) / body.scale)


class RobotTask(Task):
    """`DrivenBody` says how an action becomes the joints' targets. The keywords are `Task`'s."""

    CARRIED: tuple[str, ...] = ("last",)

    def __init__(self, body: DrivenBody, physics: Physics, **options: Any) -> None:
        super().__init__(physics, body.dt, body.stance, QPOS_FLOOR.stop, **options)
        self.body, self.randomisers = body, [self._reset_noise]
        self._angles = as_columns(body.angles, physics.qpos.device)
        self._speeds = as_columns(body.speeds, physics.qpos.device)
        self._default, self._scale = map(physics.qpos.new_tensor, (body.default, body.scale))
        self._to_rotation = physics.qpos.new_tensor(ROTATION_FROM_PRODUCTS, dtype=torch.float32)
        self._bounds = action_bounds(body).to(physics.qpos)
        self._cuts_actions = isinstance(body, Robot) and body.file.revision >= CUTS_ACTIONS_SINCE
        self.last = torch.zeros_like(physics.qpos[:, self._angles]).float()  # action
        count = len(body.joints)
        noises = [GYRO_NOISE] * 3 + [POSITION_NOISE] * count + [SPEED_NOISE] * count
        self._noises = self.last.new_tensor(noises)

    def _reset_noise(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        qpos[:, self._angles] += uniform(qpos[:, self._angles], RESET_NOISE, generator)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        self.last = self.last.masked_fill(mask.to(self.last.device)[:, None], 0)
        return super().reset(mask, state)

    def _cut(self, action: Tensor) -> Tensor:
        """The action as an exported policy gives it, and as its controller passes it back."""
        if not self._cuts_actions:
            return action
        return action.clamp(self._bounds[0], self._bounds[1])

    def _control(self, action: Tensor) -> Tensor:
        action = self._cut(action)
        self.last = action.float()
        return self._default - self._zeros[:, self._angles] + self._scale * action

    def _root_turn(self) -> Tensor:
        """The root's rotation [N, 3, 3], in fewer operations than `rotation` takes."""
        quat = self.physics.qpos[:, QPOS_QUAT].float()
        products = (quat[:, :, None] * quat[:, None]).flatten(1)
        squared_length = products[:, ::5].sum(1, keepdim=True)
        return (products @ self._to_rotation / squared_length).view(-1, 3, 3)

    def _state(self) -> Tensor:
        return torch.cat([self.physics.qpos[:, QPOS_FLOOR.stop :], self.physics.qvel], 1).float()

    def _measured(self, orientation: Tensor) -> list[Tensor]:
        """`orientation`, then the gyro and the joints' angles and speeds, with their noise."""
        qpos, qvel = self.physics.qpos, self.physics.qvel
        angles = qpos[:, self._angles] + self._zeros[:, self._angles] - self._default
        rest = torch.cat([qvel[:, QVEL_SPIN], angles, qvel[:, self._speeds]], dim=1).float()
        if noise := self.randomisation.sensor_noise:
            orientation = orientation + uniform(orientation, noise * TILT_NOISE, self.generator)
            rest.addcmul_(uniform(rest, noise, self.generator), self._noises)
        return [orientation, rest]


class JoystickTask(RobotTask):
    """Pays for the commanded forward, sideways and turning speeds, within `limits` [3, 2]."""

    TERMS = ("base_ang_vel", "projected_gravity", "joint_pos", "joint_vel", "actions", "command")
    CARRIED = ("last", "velocity")
    PRIVILEGED = 7
    goal: Joystick
    rehearsal_noise = 0.3

    def __init__(self, body: DrivenBody, physics: Physics, limits: Any, **options: Any) -> None:
        super().__init__(body, physics, **options)
        self.goal = Joystick(physics.qpos, limits, self.generator)
        self.reward_terms = [self._velocity_reward]
        self.velocity = torch.zeros_like(self.last[:, :3])  # as commanded, smoothed
        self._lag = physics.qpos.new_tensor(body.damping / body.stiffness)  # of each servo

    def _own_velocity(self, turn: Tensor) -> Tensor:
        """Forward and sideways over the floor, and about the vertical."""
        qvel = self.physics.qvel.float()
        x, y = torch.nn.functional.normalize(turn[:, :2, 0], dim=1).T
        turning = (turn[:, 2] * qvel[:, QVEL_SPIN]).sum(dim=1)
        return torch.stack(
            [x * qvel[:, 0] + y * qvel[:, 1], x * qvel[:, 1] - y * qvel[:, 0], turning], 1
        )

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        super().reset(mask, state)
        fresh = mask.to(self.last.device)[:, None]
        self.velocity = torch.where(fresh, self._own_velocity(self._root_turn()), self.velocity)
        if state is not None:
            self._go_on(fresh)
        return self.observe()

    def _go_on(self, fresh: Tensor) -> None:
        """A start in mid-stride is told to keep its speed, and has a last action that fits."""
        physics, forward = self.physics, self.goal.command[:, :1]
        own = self.velocity[:, :1].clamp(*self.goal.limits[0]).to(forward)
        forward.copy_(torch.where(fresh, own, forward))
        targets = physics.qpos[:, self._angles] + self._lag * physics.qvel[:, self._speeds]
        last = self._cut((targets - self._default) / self._scale)
        self.last = torch.where(fresh, last.float(), self.last)

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        return state  # `rehearsal_noise` is enough

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The targets that would move the joints so, while the lowest points bear the weight."""
        body, positions = self.body, len(self._stance) - QPOS_FLOOR.stop
        before, after = (qpos_of(one.cpu().double(), positions) for one in (state, next_state))
        angles, moves = before[:, body.angles], (after - before)[:, body.angles]
        lead = torch.from_numpy(0.5 + body.damping / body.stiffness / body.dt)
        sag = standing_torques(body, before) / torch.from_numpy(body.stiffness)
        targets = (angles + lead * moves + sag).to(self._default)
        return (targets - self._default) / self._scale

    def _advance(self) -> None:
        now = self._own_velocity(self._root_turn())
        self.velocity = self.velocity.lerp(now, min(self.dt / SMOOTHING_SECONDS, 1))

    def _velocity_reward(self, step: Outcome) -> Tensor:
        errors = (self.velocity - self.goal.command).square()
        own = self.physics.qvel[:, 2:5].float().square()  # the root's rising, roll and pitch
        linear = (errors[:, :2].sum(dim=1) + own[:, 0]) / VELOCITY_WIDTH**2
        turning = (errors[:, 2] + ROCKING * own[:, 1:].sum(dim=1)) / TURN_WIDTH**2
        return 0.6 / (1 + linear) + 0.4 / (1 + turning)

    def _fallen(self) -> Tensor:
        low = self.physics.qpos[:, 2] < FALLEN_HEIGHT * self._stance[2]
        return low | (self._root_turn()[:, 2, 2] < FALLEN_UP)

    def observe(self) -> tuple[Tensor, Tensor]:
        state, turn, physics = self._state(), self._root_turn(), self.physics
        velocity = (physics.qvel[:, None, QVEL_LINEAR].float() @ turn)[:, 0]
        privileged = [velocity, self.velocity, physics.qpos[:, QPOS_HEIGHT].float()]
        gravity, rest = self._measured(-turn[:, 2])
        sensors = [rest[:, :3], gravity, rest[:, 3:], self.last, self.goal.command.float()]
        obs = torch.cat([state, *privileged, *sensors], dim=1)
        return obs.to(self.device), state.to(self.device)
