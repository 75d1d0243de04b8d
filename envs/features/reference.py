"""The motion that a body tracks, as tables with a row for each control step."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from magail.base.errors import InputError, suggest

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from .dynamics import Dynamics, dynamics_of
from .layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_LINEAR, QVEL_SPIN

LOOK_AHEAD = (0.0, 0.1, 0.3)  # seconds


@dataclass(frozen=True, eq=False)
class Reference:
    """Clips one after another. Loops are already repeated."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    weights: tuple[float, ...]  # how often training starts in each
    qpos: Tensor  # [frames, nq]
    qvel: Tensor  # [frames, nv]

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def of(cls, stored: "Reference | Mapping[str, Any]") -> "Reference":
        return stored if isinstance(stored, Reference) else cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @functools.cached_property
    def firsts(self) -> Tensor:
        """Each clip's first row."""
        return torch.tensor([0, *self.lengths[:-1]]).cumsum(0)

    @functools.cached_property
    def clips(self) -> Tensor:
        """Each row's clip."""
        return torch.arange(len(self.names)).repeat_interleave(torch.tensor(self.lengths))

    def shifted(self, steps: int) -> Tensor:
        """For each row, the one that many steps later in its clip, or the nearest that there is."""
        first = self.firsts[self.clips]
        last = first + torch.tensor(self.lengths)[self.clips] - 1
        return (torch.arange(len(self.qpos)) + steps).clamp(first, last)

    def index(self, clip: str | None) -> int:
        """By name, with or without its ending. Of one clip there is no need to say."""
        stems = [name.rsplit(".", 1)[0] for name in self.names]
        for known in (self.names, stems):
            if clip is not None and clip in known:
                return known.index(clip)
        if clip is None and len(self.names) == 1:
            return 0
        wrong = f"has no clip {clip}.{suggest(clip, stems)}" if clip else "tracks several clips."
        raise InputError(f"This policy {wrong} Name one with --clip: {', '.join(stems)}.")

    def only(self, clip: int) -> "Reference":
        one, rows = slice(clip, clip + 1), self.rows(clip)
        return Reference(
            self.names[one], self.lengths[one], (1.0,), self.qpos[rows], self.qvel[rows]
        )

    def rows(self, clip: int) -> slice:
        return slice(int(self.firsts[clip]), int(self.firsts[clip]) + self.lengths[clip])


def link_places(body: DrivenBody, qpos: Tensor) -> Tensor:
    """[..., links, 3] in the world."""
    pose = body.rig.pose(qpos)
    return torch.stack([pose.position[link] for link in body.links], dim=-2)


@functools.lru_cache(2)  # every evaluation of a run makes its envs anew
def _dynamics(body: DrivenBody, reference: Reference) -> Dynamics:
    clips = map(reference.rows, range(len(reference.names)))
    qpos, qvel = reference.qpos.double(), reference.qvel.double()
    each = [vars(dynamics_of(body, qpos[rows], qvel[rows])).values() for rows in clips]
    return Dynamics(*map(np.concatenate, zip(*each, strict=True)))


class TrackingInputs(nn.Module):
    """From what a controller of the BeyondMimic convention observes, to what the actor sees.

    Training and the exported graph both go through it. It adds what the reference alone tells, and
    takes the reference from the measurements, as the small differences are what the actor acts on.
    """

    TERMS = ("command", "motion_anchor_ori_b", "base_ang_vel", "joint_pos", "joint_vel", "actions")
    command: Tensor  # [frames, 2 x joints]: the reference's angles and speeds
    nominal: Tensor  # [frames, joints]: the action that follows the reference, were it balanced
    known: Tensor
    sway: Tensor  # see `Dynamics`
    default: Tensor

    def __init__(self, body: DrivenBody, reference: Reference) -> None:
        super().__init__()
        qpos, qvel, count = reference.qpos.double(), reference.qvel.double(), len(body.joints)
        angles, speeds = qpos[:, body.angles], qvel[:, body.speeds]
        # Half a step ahead, and by as much as the servo's damping would hold the joint back.
        lead = qpos.new_tensor(body.dt / 2 + body.damping / body.stiffness)
        smooth = (speeds + speeds[reference.shifted(1)]) / 2
        dynamics = _dynamics(body, reference)
        targets = angles + lead * smooth + torch.from_numpy(dynamics.torque / body.stiffness)
        nominal = (targets - qpos.new_tensor(body.default)) / qpos.new_tensor(body.scale)
        turn, heights = rotation(qpos[:, QPOS_QUAT]), link_places(body, qpos)[:, body.ends, 2]
        cues = [qpos[:, QPOS_HEIGHT], torch.from_numpy(dynamics.bearing)]
        for seconds in LOOK_AHEAD:
            later = reference.shifted(round(seconds / body.dt))
            velocity = (qvel[later, None, QVEL_LINEAR] @ turn)[:, 0]
            cues += [velocity, qvel[later, QVEL_SPIN], heights[later]]
        known = [nominal[reference.shifted(-1)], qvel[:, QVEL_SPIN], turn[:, 2], *cues]
        tables = {"command": [angles, speeds], "nominal": [nominal], "known": known}
        for name, columns in tables.items():
            self.register_buffer(name, torch.cat(columns, dim=1).float())
        self.register_buffer("default", torch.tensor(body.default).float())
        self.register_buffer("sway", torch.from_numpy(dynamics.sway))
        self.sizes = [count, count, 6, 3, count, count, count]
        self.width = sum(self.sizes) + self.known.shape[1] - count + 2 * self.sway.shape[1]

    def forward(self, obs: Tensor, rows: Tensor) -> Tensor:
        """[N, width], from the `TERMS` side by side and each one's row of the reference."""
        angles, speeds, turn, spin, own_angles, own_speeds, last = obs.split(self.sizes, dim=1)
        widths = [self.sizes[0], 3, self.known.shape[1] - self.sizes[0] - 3]
        last_nominal, its_spin, cues = self.known[rows].split(widths, dim=1)
        x, y = turn[:, 0::2], turn[:, 1::2]
        axes = torch.stack([x, y, _cross(x, y)], dim=2)
        up = (axes * cues[:, None, :3]).sum(dim=2)
        begun = last.abs().sum(dim=1, keepdim=True) > 0  # a controller starts with zeros
        errors = [own_angles + self.default - angles, own_speeds - speeds]
        # To first order, where the centre of mass is and how it moves, against the reference's.
        of_root = [_cross(up, cues[:, :3]), spin - its_spin]
        turns = torch.stack([torch.cat(both, 1) for both in zip(of_root, errors, strict=True)], 1)
        sway = (turns @ self.sway[rows].mT).flatten(1)
        residual = (last - last_nominal) * begun
        return torch.cat([angles, speeds, turn, spin, *errors, residual, up, sway, cues], dim=1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    first, second = [1, 2, 0], [2, 0, 1]
    return a[:, first] * b[:, second] - a[:, second] * b[:, first]


def as_columns(indices: Sequence[int] | np.ndarray) -> slice | list[int]:
    """A slice where the indices allow it, as that copies nothing."""
    listed = [int(index) for index in indices]
    whole = listed == list(range(listed[0], listed[-1] + 1))
    return slice(listed[0], listed[-1] + 1) if whole else listed
