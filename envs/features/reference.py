"""The motion that a body tracks, as tables with a row for each control step."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from magail.base.errors import InputError, suggest
from magail.base.progress import with_progress

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from .dynamics import Dynamics, dynamics_of, falling_seconds
from .layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_LINEAR, QVEL_SPIN

LOOK_AHEAD = (0.0, 0.1, 0.3)  # seconds
# The reflexes answer the capture point's error: by how many times as much they shift the centre of
# pressure and a foot in the air, and by how many heights of the root at most.
REFLEX_GAINS, REFLEX_LIMITS = (3.0, 1.0), (0.13, 0.4)
TILT_GAIN = 0.9  # the share of the root's tilt that a leg in the air makes up for
# Of the last correction. So exploration lasts long enough to move a leg, and noise is filtered.
CARRIED_OVER = 0.4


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
    every = [reference.rows(clip) for clip in range(len(reference.names))]
    clips = with_progress(every, "preparing the reference", "clips")
    qpos, qvel = reference.qpos.double(), reference.qvel.double()
    each = [vars(dynamics_of(body, qpos[rows], qvel[rows])).values() for rows in clips]
    return Dynamics(*map(np.concatenate, zip(*each, strict=True)))


class TrackingInputs(nn.Module):
    """From what a controller of the BeyondMimic convention observes, to what the actor sees.

    Training and the exported graph both go through it. It adds what the reference alone tells, and
    takes the reference from the measurements, as the small differences are what the actor acts on.
    It also gives the action that the actor's own is added to, times `weights`.
    """

    TERMS = ("command", "motion_anchor_ori_b", "base_ang_vel", "joint_pos", "joint_vel", "actions")
    command: Tensor  # [frames, 2 x joints]: the reference's angles and speeds
    nominal: Tensor  # [frames, joints]: the action that follows the reference, were it balanced
    weights: Tensor  # [frames, joints]: of the actor's action, as it is added
    known: Tensor
    sway: Tensor  # see `Dynamics`
    reflex: Tensor  # likewise, but in units of action
    gains: Tensor
    limits: Tensor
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
        targets += torch.from_numpy(dynamics.lift)
        nominal = (targets - qpos.new_tensor(body.default)) / qpos.new_tensor(body.scale)
        turn, heights = rotation(qpos[:, QPOS_QUAT]), link_places(body, qpos)[:, body.ends, 2]
        cues = [qpos[:, QPOS_HEIGHT], torch.from_numpy(dynamics.bearing)]
        for seconds in LOOK_AHEAD:
            later = reference.shifted(round(seconds / body.dt))
            velocity = (qvel[later, None, QVEL_LINEAR] @ turn)[:, 0]
            cues += [velocity, qvel[later, QVEL_SPIN], heights[later]]
        known = [nominal[reference.shifted(-1)], qvel[:, QVEL_SPIN], turn[:, 2], *cues]
        tables = {"command": [angles, speeds], "nominal": [nominal], "known": known}
        tables["weights"] = [torch.from_numpy(np.where(dynamics.supports, 1, body.free_weight))]
        for name, columns in tables.items():
            self.register_buffer(name, torch.cat(columns, dim=1).float())
        self.register_buffer("default", torch.tensor(body.default).float())
        self.register_buffer("sway", torch.from_numpy(dynamics.sway))
        self.register_buffer("reflex", torch.tensor(dynamics.reflex / body.scale[:, None]).float())
        self.register_buffer("gains", torch.tensor(REFLEX_GAINS)[:, None])
        self.register_buffer("limits", float(body.stance[2]) * torch.tensor(REFLEX_LIMITS)[:, None])
        self.falling_seconds = falling_seconds(body)
        self.sizes = [count, count, 6, 3, count, count, count]
        self.width = sum(self.sizes) + self.known.shape[1] - count + 2 * self.sway.shape[1] + 3

    def forward(self, obs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """[N, width] and [N, joints], from the `TERMS` side by side and the reference's `rows`."""
        angles, speeds, turn, spin, own_angles, own_speeds, last = obs.split(self.sizes, dim=1)
        tables = self.known, self.sway, self.reflex, self.nominal
        known, to_sway, to_reflex, nominal = (table.index_select(0, rows) for table in tables)
        widths = [self.sizes[0], 3, self.known.shape[1] - self.sizes[0] - 3]
        last_nominal, its_spin, cues = known.split(widths, dim=1)
        x, y = turn[:, 0::2], turn[:, 1::2]
        axes = torch.stack([x, y, _cross(x, y)], dim=2)
        up = (axes * cues[:, None, :3]).sum(dim=2)
        begun = last.abs().sum(dim=1, keepdim=True) > 0  # a controller starts with zeros
        errors = [own_angles + self.default - angles, own_speeds - speeds]
        # To first order, where the centre of mass is and how it moves, against the reference's.
        of_root = [_cross(up, cues[:, :3]), spin - its_spin]
        turns = torch.stack([torch.cat(both, 1) for both in zip(of_root, errors, strict=True)], 1)
        sway = turns @ to_sway.mT
        capture = sway[:, :1, :3] + self.falling_seconds * sway[:, 1:, :3]
        shifts = self.limits * (capture * (self.gains / self.limits)).tanh()
        causes = torch.cat([shifts.flatten(1), TILT_GAIN * of_root[0]], dim=1)
        reflex = (causes[:, None] @ to_reflex.mT)[:, 0]
        residual = (last - last_nominal) * begun
        seen = [angles, speeds, turn, spin, *errors, residual, up, sway.flatten(1), shifts[:, 0]]
        return torch.cat([*seen, cues], 1), nominal + reflex + CARRIED_OVER * residual


def _cross(a: Tensor, b: Tensor) -> Tensor:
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
