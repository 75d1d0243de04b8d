"""The motion that a body tracks, as tables with a row for each control step."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from magail.base.errors import InputError, suggest
from magail.base.progress import with_progress
from magail.base.spans import stem_of

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from .dynamics import Dynamics, dynamics_of, falling_seconds
from .layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR

LOOK_AHEAD = (0.0, 0.1, 0.3)  # seconds
# Feedback on the capture point's error shifts the centre of pressure and a foot in the air: by so
# many times that error, and by so many heights of the root at most.
FEEDBACK_GAINS = (3.0, 1.0)
FEEDBACK_LIMITS = (0.13, 0.4)
TILT_GAIN = 0.9  # the share of the root's tilt that a leg in the air makes up for
# Of the last residual. So exploration lasts long enough to move a leg, and noise is filtered.
CARRIED_OVER = 0.4
HOLD_SECONDS = 3.0  # for which a played episode goes on in a last frame that stands
PIECE_FRAMES = 4096  # that are posed at once, as a pose of every link takes much memory


@dataclass(frozen=True, eq=False)
class Reference:
    """Clips one after another. Loops are already repeated."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    weights: tuple[float, ...]  # how often training starts in each
    qpos: Tensor  # [frames, nq]
    qvel: Tensor  # [frames, nv]
    standing_ends: bool = False  # whether the clips were given a lead-in and a lead-out

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def of(cls, stored: "Reference | Mapping[str, Any]") -> "Reference":
        """From what `to_dict` gave, or from itself."""
        if isinstance(stored, Reference):
            return stored
        return cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        """What a model stores."""
        return {field.name: vars(self)[field.name] for field in fields(self)}

    @functools.cached_property
    def firsts(self) -> Tensor:
        """Each clip's first row."""
        return torch.tensor([0, *self.lengths[:-1]]).cumsum(0)

    @functools.cached_property
    def clips(self) -> Tensor:
        """Each row's clip."""
        return torch.arange(len(self.names)).repeat_interleave(torch.tensor(self.lengths))

    @functools.cached_property
    def is_last(self) -> Tensor:
        """Whether each row ends its clip."""
        return self.shifted(1) == torch.arange(len(self.qpos))

    @functools.cached_property
    def waits(self) -> Tensor:
        """Whether each row is a standing end of its clip, in which a controller may wait."""
        is_first = self.shifted(-1) == torch.arange(len(self.qpos))
        at_rest = ~self.qvel.any(dim=1)
        return (is_first | self.is_last) & at_rest & self.standing_ends

    def played_steps(self, dt: float) -> Tensor:
        """For each clip, the steps of an episode that plays all of it and holds a standing end."""
        holds = round(HOLD_SECONDS / dt) * self.waits[self.is_last]
        return torch.tensor(self.lengths) - 1 + holds

    def shifted(self, steps: int) -> Tensor:
        """For each row, the one that many steps later in its clip, or the nearest that there is."""
        first = self.firsts[self.clips]
        last = first + torch.tensor(self.lengths)[self.clips] - 1
        return (torch.arange(len(self.qpos)) + steps).clamp(first, last)

    def index(self, clip: str | None) -> int:
        """By name, with or without its ending. Of one clip there is no need to say."""
        stems = [stem_of(name) for name in self.names]
        for known in (self.names, stems):
            if clip is not None and clip in known:
                return known.index(clip)
        if clip is None and len(self.names) == 1:
            return 0
        wrong = f"has no clip {clip}.{suggest(clip, stems)}" if clip else "tracks several clips."
        raise InputError(f"This policy {wrong} Name one with --clip: {', '.join(stems)}.")

    def only(self, clip: int) -> "Reference":
        """The reference of that one clip."""
        rows = self.rows(clip)
        return replace(
            self,
            names=(self.names[clip],),
            lengths=(self.lengths[clip],),
            weights=(1.0,),
            qpos=self.qpos[rows],
            qvel=self.qvel[rows],
        )

    def table(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """What a function of `qpos` [frames, nq], in double precision, gives for every row."""
        return torch.cat([function(piece.double()) for piece in self.qpos.split(PIECE_FRAMES)])

    def rows(self, clip: int) -> slice:
        """Where that clip lies in `qpos` and `qvel`."""
        first = int(self.firsts[clip])
        return slice(first, first + self.lengths[clip])


def link_positions(body: DrivenBody, qpos: Tensor) -> Tensor:
    """The links' positions in the world [..., links, 3], in metres."""
    pose = body.rig.pose(qpos)
    return torch.stack([pose.position[link] for link in body.links], dim=-2)


def _dynamics(body: DrivenBody, reference: Reference) -> Dynamics:
    every = [reference.rows(clip) for clip in range(len(reference.names))]
    qpos = reference.qpos.double()
    qvel = reference.qvel.double()
    clips = with_progress(every, "preparing the reference", "clips")
    return Dynamics.joined([dynamics_of(body, qpos[rows], qvel[rows]) for rows in clips])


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


@functools.lru_cache(2)  # every evaluation of a run makes its envs anew, and they share these
def _tables(body: DrivenBody, reference: Reference) -> dict[str, Tensor]:
    """The buffers of `TrackingInputs`, which nothing changes."""
    dynamics = _dynamics(body, reference)
    feedforward = _feedforward(body, reference, dynamics).float()
    cues = _cues(body, reference, dynamics).float()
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


class TrackingInputs(nn.Module):
    """From what a controller of the BeyondMimic convention observes, to what the actor sees.

    Training and the exported graph both go through it. It adds what the reference alone tells, and
    takes the reference from the measurements, as the small differences are what the actor acts on.
    It also gives the base action, to which the actor's own is added, times `weights`.

    Attributes:
        sizes: The columns of each of `TERMS`, with the command's angles and speeds apart.
        width: The columns that the actor sees.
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
        # Besides, it sees the vertical, the centre of mass's errors and the shift that they cause.
        self.width = sum(self.sizes) + 3 + 2 * self.com_jacobian.shape[1] + 3 + cues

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

        begun = last.abs().sum(dim=1, keepdim=True) > 0  # a controller starts with zeros
        residual = (last - last_feedforward) * begun
        base_action = self.feedforward.index_select(0, rows) + feedback + CARRIED_OVER * residual
        measured = [orientation, gyro, angle_errors, speed_errors, residual]
        derived = [up, com_errors.flatten(1), shifts[:, 0]]
        return torch.cat([angles, speeds, *measured, *derived, cues], dim=1), base_action


def cross(a: Tensor, b: Tensor) -> Tensor:
    """The cross product of rows [N, 3], in operations that every ONNX runtime has."""
    return (a * b.roll(-1, dims=1) - a.roll(-1, dims=1) * b).roll(-1, dims=1)


def as_columns(indices: Sequence[int] | np.ndarray, device: torch.device) -> slice | Tensor:
    """An index for tensors on `device`: a slice where the indices allow it, as that copies nothing.

    A list would be sent to the device at each use, which makes the host wait for a GPU.
    """
    listed = [int(index) for index in indices]
    if listed == list(range(listed[0], listed[-1] + 1)):
        return slice(listed[0], listed[-1] + 1)
    return torch.tensor(listed, device=device)
