"""The motion that a body tracks, as tables with a row for each control step."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError, suggest
from magail.base.spans import stem_of

from ..body.driven import DrivenBody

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
    lead_ins: tuple[int, ...] = ()  # the frames of each one's, where that is known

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

    def frame_in_clip(self, row: int) -> int:
        """That row's frame of its clip as it was given, which is negative in a lead-in."""
        clip = int(self.clips[row])
        lead_in = self.lead_ins[clip] if self.lead_ins else 0
        return row - int(self.firsts[clip]) - lead_in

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
            lead_ins=self.lead_ins[clip : clip + 1],
        )

    def excerpts(self, count: int, frames: int) -> "Reference":
        """That many stretches of up to so many frames, spread evenly over all, each as a clip."""
        spans = []
        names: list[str] = []
        for middle in ((torch.arange(count) + 0.5) * len(self.qpos) / count).long().tolist():
            clip = int(self.clips[middle])
            rows = self.rows(clip)
            first = max(min(middle - frames // 2, rows.stop - frames), rows.start)
            spans.append(torch.arange(first, min(first + frames, rows.stop)))
            names.append(f"{len(names)}-{self.names[clip]}")
        chosen = torch.cat(spans)
        lengths = tuple(map(len, spans))
        return Reference(
            tuple(names), lengths, (1.0,) * count, self.qpos[chosen], self.qvel[chosen]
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


def as_columns(indices: Sequence[int] | np.ndarray, device: torch.device) -> slice | Tensor:
    """An index for tensors on `device`: a slice where the indices allow it, as that copies nothing.

    A list would be sent to the device at each use, which makes the host wait for a GPU.
    """
    listed = [int(index) for index in indices]
    if listed == list(range(listed[0], listed[-1] + 1)):
        return slice(listed[0], listed[-1] + 1)
    return torch.tensor(listed, device=device)
