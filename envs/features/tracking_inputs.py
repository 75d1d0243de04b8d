"""What a tracking actor sees, and the base action to which its own is added."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from magail.base.progress import with_progress

from ..body.driven import DrivenBody
from ..body.file import BALANCE_REVISION
from ..body.kinematics import rotation
from ..body.robot import Robot
from ..protocol import Mirror
from .balance import Balance, Footing, footing_of, level_frame, preview, preview_mirror
from .chain import cross
from .dynamics import Dynamics, dynamics_of, falling_seconds
from .layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR
from .reference import Reference, link_positions
from .symmetry import AXIS, FLOOR_VECTOR, SAME, VECTOR, Symmetry, joined, swapped

LOOK_AHEAD = (0.0, 0.1, 0.3)  # seconds
# Feedback on the capture point's error shifts the centre of pressure and a foot in the air: by so
# many times that error, and by so many heights of the root at most.
FEEDBACK_GAINS = (3.0, 1.0)
FEEDBACK_LIMITS = (0.13, 0.4)
TILT_GAIN = 0.9  # the share of the root's tilt that a leg in the air makes up for
# Of the last residual. So exploration lasts long enough to move a leg, and noise is filtered.
CARRIED_OVER = 0.4


def sees_balance(body: DrivenBody) -> bool:
    """Whether its actor is given a `Footing`. A character's sees all, and needs none."""
    return isinstance(body, Robot) and body.file.revision >= BALANCE_REVISION


def tracking_inputs(body: DrivenBody, reference: Reference) -> "TrackingInputs":
    """Those that suit the body."""
    kind = BalanceInputs if sees_balance(body) else TrackingInputs
    return kind(body, reference)


def _dynamics(body: DrivenBody, reference: Reference) -> Dynamics:
    every = [reference.rows(clip) for clip in range(len(reference.names))]
    qpos = reference.qpos.double()
    qvel = reference.qvel.double()
    clips = with_progress(every, "preparing the reference", "clips")
    each = (dynamics_of(body, qpos[rows], qvel[rows]) for rows in clips)
    return Dynamics.joined(each, len(qpos))


def _feedforward(body: DrivenBody, reference: Reference, dynamics: Dynamics) -> Tensor:
    """[frames, joints]: the action that would follow the reference, were the body balanced."""
    angles = reference.qpos.double()[:, body.angles]
    speeds = reference.qvel.double()[:, body.speeds]
    # Half a step ahead, and by as much as the servo's damping would hold the joint back.
    lead_seconds = angles.new_tensor(body.dt / 2 + body.damping / body.stiffness)
    mean_speeds = (speeds + speeds[reference.shifted(1)]) / 2
    sag = torch.from_numpy(dynamics.torque / body.stiffness)
    targets = angles + lead_seconds * mean_speeds + sag + torch.from_numpy(dynamics.lift)
    return (targets - angles.new_tensor(body.default)) / angles.new_tensor(body.scale)


def _cues(body: DrivenBody, reference: Reference, dynamics: Dynamics) -> Tensor:
    """[frames, cues]: what the actor is told of the reference alone. Its vertical is first."""
    qpos = reference.qpos.double()
    qvel = reference.qvel.double()
    root_rotation = rotation(qpos[:, QPOS_QUAT])
    end_heights = reference.table(lambda rows: link_positions(body, rows)[:, body.ends, 2])
    cues = [root_rotation[:, 2], qpos[:, QPOS_HEIGHT], torch.from_numpy(dynamics.bearing)]
    for seconds in LOOK_AHEAD:
        later = reference.shifted(round(seconds / body.dt))
        velocity = (qvel[later, None, QVEL_LINEAR] @ root_rotation)[:, 0]
        cues += [velocity, qvel[later, QVEL_ANGULAR], end_heights[later]]
    return torch.cat(cues, dim=1)


def _balance_cues(body: DrivenBody, reference: Reference, dynamics: Dynamics) -> Tensor:
    """Likewise, for `BalanceInputs`. The reference's own `Footing` is last."""
    footing = footing_of(body, reference)
    up = rotation(reference.qpos[:, QPOS_QUAT])[:, 2]
    bearing = torch.from_numpy(dynamics.bearing).float()
    ahead = preview(reference, footing, body.dt)
    return torch.cat([up, reference.qvel[:, QVEL_ANGULAR], bearing, ahead, footing.columns()], 1)


@functools.lru_cache(2)  # every evaluation of a run makes its envs anew, and they share these
def _tables(body: DrivenBody, reference: Reference) -> dict[str, Tensor]:
    """The buffers of `TrackingInputs`, which nothing changes."""
    dynamics = _dynamics(body, reference)
    feedforward = _feedforward(body, reference, dynamics).float()
    cues = (_balance_cues if sees_balance(body) else _cues)(body, reference, dynamics).float()
    qpos = reference.qpos
    qvel = reference.qvel
    scale = torch.tensor(body.scale).float()
    known = [feedforward[reference.shifted(-1)], qvel[:, QVEL_ANGULAR], cues]
    tables = {
        "command": torch.cat([qpos[:, body.angles], qvel[:, body.speeds]], dim=1),
        "feedforward": feedforward,
        "known": torch.cat(known, dim=1),
        "weights": torch.from_numpy(np.where(dynamics.supports, 1, body.free_weight)),
        "default": torch.tensor(body.default),
        "com_jacobian": torch.from_numpy(dynamics.com_jacobian),
        "feedback": torch.from_numpy(dynamics.feedback).div_(scale[:, None]),
        "gains": torch.tensor(FEEDBACK_GAINS)[:, None],
        "limits": float(body.stance[2]) * torch.tensor(FEEDBACK_LIMITS)[:, None],
    }
    return {name: table.float() for name, table in tables.items()}


def _has_begun(last: Tensor) -> Tensor:
    """[N, 1]: whether there has been a `last` action. A controller starts with zeros."""
    return last.abs().sum(dim=1, keepdim=True) > 0


class Sensed(NamedTuple):
    """What a controller observes of N bodies, and what follows from it and the reference."""

    angles: Tensor  # [N, joints], of the reference, as are `speeds`
    speeds: Tensor
    axes: Tensor  # [N, 3, 3], of the reference's root in the frame of the body's
    gyro: Tensor  # [N, 3]
    angle_errors: Tensor  # [N, joints], the body's less the reference's, as are `speed_errors`
    speed_errors: Tensor
    residual: Tensor  # [N, joints], the last action less its feedforward
    up: Tensor  # [N, 3], the vertical in the frame of the body's root
    com_errors: Tensor  # [N, 2 x 3 x (1 + feet)], see `Dynamics.com_jacobian`
    shift: Tensor  # [N, 3], by which the reflex moves the centre of pressure
    cues: Tensor  # [N, cues], of the reference alone


class TrackingInputs(nn.Module):
    """From what a controller of the BeyondMimic convention observes, to what the actor sees.

    Training and the exported graph both go through it. It adds what the reference alone tells, and
    takes the reference from the measurements, as the small differences are what the actor acts on.
    It also gives the base action, to which the actor's own is added, times `weights`.

    Attributes:
        sizes: The columns of each of `TERMS`, with the command's angles and speeds apart.
    """

    TERMS = ("command", "motion_anchor_ori_b", "base_ang_vel", "joint_pos", "joint_vel", "actions")
    command: Tensor  # [frames, 2 x joints]: the reference's angles and speeds
    feedforward: Tensor  # [frames, joints]
    weights: Tensor  # [frames, joints]: of the actor's action, as it is added
    known: Tensor  # [frames, ...]: the last feedforward, the root's angular velocity, and the cues
    com_jacobian: Tensor  # see `Dynamics`
    feedback: Tensor  # likewise, but in units of action
    gains: Tensor
    limits: Tensor
    default: Tensor  # [joints]: the angles from which a controller measures

    def __init__(self, body: DrivenBody, reference: Reference) -> None:
        super().__init__()
        for name, table in _tables(body, reference).items():
            self.register_buffer(name, table)
        self.falling_seconds = falling_seconds(body)

        joints = len(body.joints)
        cues = self.known.shape[1] - joints - 3
        self.sizes = [joints, joints, 6, 3, joints, joints, joints]
        self._known_sizes = [joints, 3, cues]

    def forward(self, obs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """What the actor sees [N, width], and the base action [N, joints].

        Args:
            obs: The `TERMS`, side by side.
            rows: [N], of the reference.
        """
        angles, speeds, orientation, gyro, own_angles, own_speeds, last = obs.split(self.sizes, 1)
        known = self.known.index_select(0, rows)
        last_feedforward, wanted_gyro, cues = known.split(self._known_sizes, dim=1)

        # The reference's root has these axes in the frame of the body's.
        x_axis = orientation[:, 0::2]
        y_axis = orientation[:, 1::2]
        axes = torch.stack([x_axis, y_axis, cross(x_axis, y_axis)], dim=2)
        up = (axes * cues[:, None, :3]).sum(dim=2)
        tilt = cross(up, cues[:, :3])
        angle_errors = own_angles + self.default - angles
        speed_errors = own_speeds - speeds

        # To first order, where the centre of mass is and how it moves, against the reference's.
        of_positions = torch.cat([tilt, angle_errors], dim=1)
        of_velocities = torch.cat([gyro - wanted_gyro, speed_errors], dim=1)
        errors = torch.stack([of_positions, of_velocities], dim=1)
        com_errors = errors @ self.com_jacobian.index_select(0, rows).mT
        capture_error = com_errors[:, :1, :3] + self.falling_seconds * com_errors[:, 1:, :3]
        shifts = self.limits * (capture_error * (self.gains / self.limits)).tanh()
        causes = torch.cat([shifts.flatten(1), TILT_GAIN * tilt], dim=1)
        feedback = (causes[:, None] @ self.feedback.index_select(0, rows).mT)[:, 0]

        residual = (last - last_feedforward) * _has_begun(last)
        base_action = self.feedforward.index_select(0, rows) + feedback + CARRIED_OVER * residual
        sensed = Sensed(
            angles=angles,
            speeds=speeds,
            axes=axes,
            gyro=gyro,
            angle_errors=angle_errors,
            speed_errors=speed_errors,
            residual=residual,
            up=up,
            com_errors=com_errors.flatten(1),
            shift=shifts[:, 0],
            cues=cues,
        )
        return torch.cat(self._seen(sensed, last), dim=1), base_action

    def _seen(self, sensed: Sensed, last: Tensor) -> tuple[Tensor, ...]:
        """The actor's columns: those of `Sensed`, with only the first two `axes`."""
        return sensed._replace(axes=sensed.axes[..., :2].flatten(1))

    @functools.cached_property
    def width(self) -> int:
        """The columns that the actor sees."""
        obs = self.default.new_ones(1, sum(self.sizes))
        return int(self(obs, obs.new_zeros(1, dtype=torch.long))[0].shape[1])


class BalanceInputs(TrackingInputs):
    """A robot's actor also sees its own `Footing`, and how that differs from the reference's.

    The first-order errors mislead once a foot is not where the clip has it, as in a step that saves
    a fall. The footing is exact wherever the feet are.
    """

    servos: Tensor  # [3, joints]: the radians of a unit of action, the stiffness and the damping

    def __init__(self, body: DrivenBody, reference: Reference) -> None:
        super().__init__(body, reference)
        self.balance = Balance(body)
        servos = np.stack([body.scale, body.stiffness, body.damping])
        self.register_buffer("servos", torch.from_numpy(servos).float())

    def _seen(self, sensed: Sensed, last: Tensor) -> tuple[Tensor, ...]:
        root = level_frame(nn.functional.normalize(sensed.up, dim=1))
        angles = sensed.angles + sensed.angle_errors
        speeds = sensed.speeds + sensed.speed_errors
        sag = self.default + self.servos[0] * last - angles
        torques = (self.servos[1] * sag - self.servos[2] * speeds) * _has_begun(last)
        footing = self.balance(root, sensed.gyro, angles, speeds, torques).columns()
        cues = sensed.cues[:, : -footing.shape[1]]
        wanted_footing = sensed.cues[:, -footing.shape[1] :]

        # Of the `axes`, `up` leaves untold only where the reference faces, in the level frame.
        wanted_forward = level_frame(cues[:, :3])[:, :1]
        in_root = (sensed.axes * wanted_forward).sum(dim=2)
        heading = (root[:, :2] * in_root[:, None]).sum(dim=2)
        return (*sensed._replace(axes=heading, cues=cues), footing, footing - wanted_footing)

    @staticmethod
    def mirror(symmetry: Symmetry) -> Mirror:
        """That of the actor's columns."""
        joints = symmetry.joints
        measured = joined(joints, joints, FLOOR_VECTOR, AXIS, joints, joints, joints, VECTOR)
        com_error = joined(VECTOR, swapped(symmetry.feet, VECTOR))
        cues = joined(VECTOR, AXIS, swapped(symmetry.feet, SAME), preview_mirror(symmetry))
        footing = Footing.mirror(symmetry)
        return joined(measured, com_error, com_error, VECTOR, cues, footing, footing)
