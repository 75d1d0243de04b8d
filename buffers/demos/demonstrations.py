"""Recorded episodes, whatever file they came from."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from magail.base import storage
from magail.base.errors import InputError

from ..transitions import Transitions

COLUMNS = ("state", "next_state", "action", "reward", "terminated", "episode", "time")
LEROBOT = "LeRobot"  # a format whose entries are chosen by the env's
TWO_ALIKE = "pair of arrays"  # one that could as well be states and actions as two episodes


class Heading(NamedTuple):
    """What a table says of one of its columns."""

    name: str
    unit: str  # empty if it states none


@dataclass(frozen=True)
class Demonstrations:
    """True pairs only, in the order recorded."""

    state: Tensor  # [M, width]
    next_state: Tensor  # [M, width]
    terminated: Tensor  # [M]
    episode: Tensor  # [M], counted from 0
    time: Tensor  # [M], the step within its episode, from 0
    lengths: tuple[int, ...]  # of the episodes as recorded, false pairs included
    action: Tensor | None = None  # [M, action]
    reward: Tensor | None = None  # [M]
    returns: tuple[float, ...] = ()  # of the episodes as recorded; empty without rewards
    name: str = "the demonstrations"
    format: str = "arrays"
    env_id: str = ""  # where the file says
    dt: float = 0.0
    trusted_ends: bool = False  # whether the format tells a fall from a time limit
    layout: dict[tuple[str, ...], int] = dataclasses.field(default_factory=dict)  # a Dict's widths
    notes: tuple[str, ...] = ()  # what was mended
    # A table's, under "state" and "next_state".
    headings: dict[str, tuple[Heading, ...]] = dataclasses.field(default_factory=dict)

    rig: ClassVar[None] = None  # unlike clips, they are not tied to a body

    def __len__(self) -> int:
        return len(self.state)

    @property
    def width(self) -> int:
        return self.state.shape[1]

    @property
    def return_mean(self) -> float | None:
        return sum(self.returns) / len(self.returns) if self.returns else None

    @property
    def transitions(self) -> Transitions:
        return Transitions(self.state, self.next_state, self.action, self.terminated)

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        return self.transitions[torch.randint(len(self), (count,), generator=generator)]

    def sample_states(self, count: int, generator: torch.Generator) -> Tensor:
        return self.state[torch.randint(len(self), (count,), generator=generator)]

    @functools.cached_property
    def _breaks(self) -> Tensor:
        """For each row, how many before it do not lead to their successor."""
        joined = torch.isclose(self.next_state[:-1], self.state[1:], 1e-5, 1e-6).all(dim=1)
        return torch.nn.functional.pad((~joined | (self.episode.diff() != 0)).cumsum(0), (1, 0))

    def _unbroken(self, steps: int) -> Tensor:
        """The rows that begin that many successive pairs."""
        first = torch.arange(max(len(self) - steps + 1, 0))
        return first[self._breaks[first] == self._breaks[first + steps - 1]]

    def state_windows(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Successive states [count, frames, state]."""
        if not len(first := self._unbroken(frames - 1)):
            raise InputError(f"{self.name} has no {frames} successive states. Use --rehearse 0.")
        rows = first[torch.randint(len(first), (count,), generator=generator)]
        later = self.next_state[rows[:, None] + torch.arange(frames - 1)]
        return torch.cat([self.state[rows, None], later], dim=1)

    def spaced(self, steps: int) -> "Demonstrations":
        """Pairs that many steps apart, from the unbroken stretches, with their mean action."""
        if len(first := self._unbroken(steps)) < max(len(self) / 2, 1):
            raise InputError(f"{self.name} has few states that are {steps} steps apart.")
        rows, last = self.rows(first), first + steps - 1
        rows |= {"next_state": self.next_state[last], "terminated": self.terminated[last]}
        if self.action is not None and (self.action % 1).any():  # choices have no mean
            rows["action"] = torch.stack([self.action[first + k] for k in range(steps)]).mean(dim=0)
        return dataclasses.replace(self, **rows)

    def typical_states(self, count: int) -> Tensor:
        """About that many, always the same, to compare a policy's with."""
        return self.state[:: max(len(self) // count, 1)]

    @property
    def terminating_share(self) -> float:
        return int(self.terminated.sum()) / len(self.lengths)

    def time_lost(self, horizon: int) -> float:
        """The share of the time limit that episodes lose by terminating."""
        lengths = torch.tensor(self.lengths)[self.episode[self.terminated]]
        lost = (1 - lengths / horizon).clamp(min=0.1)  # a late fall counts too
        return float(lost.sum()) / len(self.lengths)

    def mended(self, note: str, **changes: Any) -> "Demonstrations":
        return dataclasses.replace(self, notes=(*self.notes, f"{self.name}: {note}"), **changes)

    def rows(self, keep: Tensor) -> dict[str, Any]:
        """The columns, cut to the rows under `keep`."""
        return {k: getattr(self, k)[keep] for k in COLUMNS if getattr(self, k) is not None}

    def first(self, episodes: int) -> "Demonstrations":
        kept: Any = {"lengths": self.lengths[:episodes], "returns": self.returns[:episodes]}
        return dataclasses.replace(self, **kept | self.rows(self.episode < episodes))

    def save(self, path: Path | str) -> None:
        """Write a `.pth` buffer that also holds the env, the time step and the episode bounds."""
        content = {
            "state": self.state.clone(),  # a view would bring its whole base into the file
            "next_state": self.next_state.clone(),
            "action": self.action,
            "reward": None if self.reward is None else self.reward[:, None],
            "done": self.terminated[:, None].float(),
            "episode_ends": self.episode.bincount().cumsum(0),
            "env_id": self.env_id,
            "dt": self.dt,
        }
        present = {key: value for key, value in content.items() if value is not None}
        storage.save(Path(path), storage.DEMONSTRATIONS, present)


@dataclass(frozen=True)
class Track:
    """One agent's steps in one episode."""

    episode: int
    agent: str  # empty where the file names none
    steps: Demonstrations


def join(parts: list[Demonstrations]) -> Demonstrations:
    """One set from several of one width. Actions and rewards stay only if every part has them."""
    if len(parts) == 1:
        return parts[0]
    numbered, offset = [], 0
    for part in parts:
        numbered.append(dataclasses.replace(part, episode=part.episode + offset))
        offset += len(part.lengths)
    columns = {key: [getattr(part, key) for part in numbered] for key in COLUMNS}
    joined: Any = {k: torch.cat(c) for k, c in columns.items() if all(x is not None for x in c)}
    return Demonstrations(
        lengths=sum((part.lengths for part in parts), ()),
        returns=sum((part.returns for part in parts), ()) if "reward" in joined else (),
        name=", ".join(part.name for part in parts),
        format=", ".join(dict.fromkeys(part.format for part in parts)),
        env_id=parts[0].env_id,
        dt=parts[0].dt,
        layout=parts[0].layout,
        trusted_ends=all(part.trusted_ends for part in parts),
        notes=sum((part.notes for part in parts), ()),
        **joined,
    )
