"""Many clips as one source of reference states."""

import abc
import copy
import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.envs.body.kinematics import quat_columns
from magail.envs.body.rig import Rig
from magail.envs.features.heading import turn_quat, turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT, QVEL_LINEAR

from ..transitions import Transitions
from .clip import Clip


def check_length(clip: Clip, seconds: float) -> None:
    """Refuse a clip that has no window of that many seconds. A loop has windows of any length."""
    if not clip.loop and clip.duration < seconds * (1 - 1e-9):
        raise InputError(
            f"{clip.name} is too short: it lasts {clip.duration:.4g} s, and the window that is "
            f"sampled from it {seconds:.4g} s. Leave it out."
        )


class ClipExpert(abc.ABC):
    """An expert made of clips on `rig`, which are sampled `dt` apart. Clips never terminate."""

    rig: Rig
    dt: float
    terminating_share = 0.0

    @abc.abstractmethod
    def state_windows(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Successive states [count, frames, state]."""

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        """Random pairs of a state and the next."""
        return Transitions(*self.state_windows(count, 2, generator).unbind(dim=1))

    def sample_states(self, count: int, generator: torch.Generator) -> Tensor:
        """Random states [count, state]."""
        return self.state_windows(count, 1, generator)[:, 0]

    def typical_states(self, count: int) -> Tensor:
        """States [count, state] that are the same in every call."""
        return self.sample_states(count, torch.Generator().manual_seed(0))

    def time_lost(self, horizon: int) -> float:
        """The share of a time limit that is lost to terminations, of which clips have none."""
        return 0.0


class MotionLibrary(ClipExpert):
    """Samples fitted clips at the control step `dt`, whatever their own frame rates.

    Args:
        weights: How often each clip is sampled. A weight of None goes by length: the clip's
            duration over the mean of all.
        mirror: Whether each clip's mirror image takes half of its weight. Those then follow the
            clips in `weights`, `durations` and `loops`.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        rig: Rig,
        dt: float,
        weights: Sequence[float | None] | None = None,
        mirror: bool = False,
    ) -> None:
        self.rig = rig
        self.dt = dt
        for clip in clips:
            check_length(clip, dt)
        mean = np.mean([clip.duration for clip in clips])
        given = zip(clips, weights or [None] * len(clips), strict=True)
        shares = [clip.duration / mean if weight is None else weight for clip, weight in given]
        if not sum(shares) > 0:
            raise InputError("The weights of the clips are all 0. Raise one of them.")
        nq = rig.model.nq
        frames = np.empty((sum(clip.frames for clip in clips), nq + rig.model.nv))
        self.clips: list[Clip] = []  # as views of `frames`, so that a data set is held only once
        ends = np.cumsum([clip.frames for clip in clips])
        for clip, rows in zip(clips, np.split(frames, ends[:-1]), strict=True):
            rows[:, :nq] = clip.qpos
            rows[:, nq:] = clip.qvel
            self.clips.append(dataclasses.replace(clip, qpos=rows[:, :nq], qvel=rows[:, nq:]))
        self._frames = torch.from_numpy(frames)
        if mirror:
            mirrored = rig.mirror(*self._frames.tensor_split([nq], dim=1))
            self._frames = torch.cat([self._frames, torch.cat(mirrored, dim=1)])

        def per_clip(values: list[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float64).repeat(2 if mirror else 1)

        self.weights = per_clip(shares) / per_clip(shares).sum()
        self.durations = per_clip([clip.duration for clip in clips])
        self.loops = per_clip([clip.loop for clip in clips]) > 0
        self._fps = per_clip([clip.fps for clip in clips])
        lengths = per_clip([clip.frames for clip in clips]).long()
        self._steps = lengths - 1
        self._first = lengths.cumsum(0) - lengths  # each clip's first row of `_frames`
        self._quats = quat_columns(rig.model)

    def spaced(self, steps: int) -> "MotionLibrary":
        """The same clips, sampled that many control steps apart."""
        library = copy.copy(self)
        library.dt = steps * self.dt
        for clip in self.clips:
            check_length(clip, library.dt)
        return library

    def paths(self, loop_seconds: float) -> list[Tensor]:
        """Each clip's `qpos` at every control step, for so long if it loops."""
        paths = []
        for index, clip in enumerate(self.clips):
            seconds = loop_seconds if clip.loop else clip.duration
            times = torch.arange(int(seconds / self.dt + 1e-9) + 1) * self.dt
            qpos, _ = self.at(torch.tensor(index), times)
            paths.append(qpos)
        return paths

    def at(self, clips: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` of the clips with those indices at those seconds, which broadcast."""
        clips, times = torch.broadcast_tensors(clips, times.double())
        cycles = (times / self.durations[clips]).floor() * self.loops[clips]
        exact_frame = (times - cycles * self.durations[clips]) * self._fps[clips]
        frame = torch.minimum(exact_frame.long(), self._steps[clips] - 1).clamp(min=0)
        rows = self._first[clips] + frame
        share = (exact_frame - frame).clamp(0, 1)[..., None]
        values = self._frames[rows].lerp_(self._frames[rows + 1], share)
        for start in self._quats:
            quat = values[..., start : start + 4]
            quat /= quat.norm(dim=-1, keepdim=True)
        qpos, qvel = values.split([self.rig.model.nq, self.rig.model.nv], dim=-1)
        if cycles.any():
            self._advance(qpos, qvel, clips, cycles)
        return qpos, qvel

    def _advance(self, qpos: Tensor, qvel: Tensor, clips: Tensor, cycles: Tensor) -> None:
        """Carry poses on by whole cycles: along the floor and about z only, so nothing drifts."""
        start, end = self._frames[torch.stack([self._first, self._first + self._steps])[:, clips]]
        cycle_yaw = yaw(end[..., QPOS_QUAT]) - yaw(start[..., QPOS_QUAT])
        cycle_yaw = (cycle_yaw + torch.pi) % math.tau - torch.pi
        total_yaw = cycles * cycle_yaw
        # The sum of the strides so far, each rotated a little more than the last.
        strides = cycles * torch.sinc(total_yaw / math.tau) / torch.sinc(cycle_yaw / math.tau)
        mean_stride = turn_vector((end - start)[..., :2], (cycles - 1) * cycle_yaw / 2)
        within = turn_vector(qpos[..., QPOS_FLOOR] - start[..., QPOS_FLOOR], total_yaw)
        qpos[..., QPOS_FLOOR] = start[..., QPOS_FLOOR] + mean_stride * strides[..., None] + within
        qpos[..., QPOS_QUAT] = turn_quat(qpos[..., QPOS_QUAT], total_yaw)
        qvel[..., QVEL_LINEAR] = turn_vector(qvel[..., QVEL_LINEAR], total_yaw)

    def sample_windows(
        self,
        count: int,
        frames: int,
        generator: torch.Generator,
        playback: tuple[float, float] = (1, 1),
    ) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` [count, frames, ...] exactly `dt` apart. Each starts facing along x.

        Each is played at a speed of its own, between the two of `playback`.
        """
        slowest, fastest = playback
        if frames > 2:
            for clip in self.clips:
                check_length(clip, (frames - 1) * self.dt * fastest)
        speeds = torch.full((count, 1), slowest, dtype=torch.float64)
        if fastest > slowest:
            speeds.uniform_(slowest, fastest, generator=generator)
        offsets = speeds * self.dt * torch.arange(frames)
        clips = torch.multinomial(self.weights, count, replacement=True, generator=generator)
        room = self.durations[clips] - offsets[:, -1] * ~self.loops[clips]
        starts = room * torch.rand(count, generator=generator, dtype=torch.float64)
        qpos, qvel = self.at(clips[:, None], starts[:, None] + offsets)
        qvel *= speeds[..., None]

        back = -yaw(qpos[:, :1, QPOS_QUAT]).expand(count, frames)
        qpos[..., QPOS_FLOOR] = turn_vector(qpos[..., QPOS_FLOOR] - qpos[:, :1, QPOS_FLOOR], back)
        qpos[..., QPOS_QUAT] = turn_quat(qpos[..., QPOS_QUAT], back)
        qpos[..., QPOS_QUAT] *= torch.where(qpos[:, :1, 3:4] < 0, -1, 1)
        qvel[..., QVEL_LINEAR] = turn_vector(qvel[..., QVEL_LINEAR], back)
        return qpos, qvel

    def state_windows(
        self,
        count: int,
        frames: int,
        generator: torch.Generator,
        playback: tuple[float, float] = (1, 1),
    ) -> Tensor:
        """`sample_windows` as states [count, frames, state]."""
        qpos, qvel = self.sample_windows(count, frames, generator, playback)
        return torch.cat([qpos[..., 2:], qvel], dim=-1).float()
