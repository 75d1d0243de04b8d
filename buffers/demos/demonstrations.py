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
from .values import EntryKey

COLUMNS = ("state", "next_state", "action", "reward", "terminated", "episode", "time")
LEAST_TIME_LOST = 0.1  # the share of the time limit that even a late fall counts as
OPENING_SHARE = 0.2  # of an episode
LEROBOT = "LeRobot"  # a format whose entries are chosen by the env's
TWO_ALIKE = "pair of arrays"  # one that could as well be states and actions as two episodes


class Heading(NamedTuple):
    """What a table says of one of its columns."""

    name: str
    unit: str  # empty if it states none


@dataclass(frozen=True)
class Demonstrations:
    """M steps of an expert, in the order recorded. Pairs that span a reset are left out."""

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
    env_id: str = ""  # empty if the file names none
    dt: float = 0.0  # seconds a step, or 0 if the file does not say
    trusted_ends: bool = False  # whether the format tells a fall from a time limit
    # The width of each entry of Dict observations, in the order of the state's columns.
    layout: dict[EntryKey, int] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()  # on what was repaired or assumed, for the user
    # The headings of a table's columns, under "state" and "next_state".
    headings: dict[str, tuple[Heading, ...]] = dataclasses.field(default_factory=dict)

    rig: ClassVar[None] = None  # unlike clips, they are not tied to a body

    def __len__(self) -> int:
        return len(self.state)

    @property
    def width(self) -> int:
        """The number of values in a state."""
        return self.state.shape[1]

    @property
    def return_mean(self) -> float | None:
        """The mean return of an episode, or None if there are no rewards."""
        if not self.returns:
            return None
        return sum(self.returns) / len(self.returns)

    @property
    def transitions(self) -> Transitions:
        """All the steps as one batch."""
        return Transitions(self.state, self.next_state, self.action, self.terminated)

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        """That many steps, drawn uniformly with replacement."""
        return self.transitions[torch.randint(len(self), (count,), generator=generator)]

    def sample_states(self, count: int, generator: torch.Generator) -> Tensor:
        """States [count, state], drawn uniformly with replacement."""
        return self.state[torch.randint(len(self), (count,), generator=generator)]

    def sample_starts(self, count: int, opening_prob: float, generator: torch.Generator) -> Tensor:
        """As `sample_states`, but each is moved into its episode's opening with that probability.

        Every real episode must get through its opening, as from a stand to a run. Of uniform
        starts few would, as each passes only through what follows it.
        """
        rows = torch.randint(len(self), (count,), generator=generator)
        time = self.time[rows]
        in_opening = (rows - time + (OPENING_SHARE * time).long()).clamp(min=0)
        moved = torch.rand(count, generator=generator) < opening_prob
        return self.state[torch.where(moved, in_opening, rows)]

    @functools.cached_property
    def _breaks(self) -> Tensor:
        """For each row, how many before it do not lead to their successor."""
        close = torch.isclose(self.next_state[:-1], self.state[1:], rtol=1e-5, atol=1e-6)
        is_break = ~close.all(dim=1) | (self.episode.diff() != 0)
        return torch.nn.functional.pad(is_break.cumsum(0), (1, 0))

    def _unbroken(self, steps: int) -> Tensor:
        """The rows that begin that many successive pairs."""
        first = torch.arange(max(len(self) - steps + 1, 0))
        return first[self._breaks[first] == self._breaks[first + steps - 1]]

    def sample_chains(
        self, count: int, length: int, generator: torch.Generator
    ) -> tuple[Transitions, Tensor]:
        """Steps that are drawn uniformly, each with those that followed it. See `Chained`."""
        first = torch.randint(len(self), (count,), generator=generator)
        rows = first + torch.arange(length)[:, None]
        unbroken = self._breaks[rows.clamp(max=len(self) - 1)] == self._breaks[first]
        counts = unbroken & (rows < len(self))
        last = first + counts.sum(dim=0) - 1
        return self.transitions[rows.minimum(last).flatten()], counts

    def state_windows(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Successive states [count, frames, state]."""
        first = self._unbroken(frames - 1)
        if not len(first):
            raise InputError(f"{self.name} has no {frames} successive states. Use --rehearse 0.")
        rows = first[torch.randint(len(first), (count,), generator=generator)]
        later = self.next_state[rows[:, None] + torch.arange(frames - 1)]
        return torch.cat([self.state[rows, None], later], dim=1)

    def spaced(self, steps: int) -> "Demonstrations":
        """Pairs that many steps apart, from the unbroken stretches, with their mean action."""
        first = self._unbroken(steps)
        if len(first) < max(len(self) / 2, 1):
            raise InputError(f"{self.name} has few states that are {steps} steps apart.")
        last = first + steps - 1
        spaced = self.with_rows(first)
        action = spaced.action
        if self.action is not None and (self.action % 1).any():  # choices have no mean
            action = torch.stack([self.action[first + k] for k in range(steps)]).mean(dim=0)
        return dataclasses.replace(
            spaced,
            next_state=self.next_state[last],
            terminated=self.terminated[last],
            action=action,
        )

    def typical_states(self, count: int) -> Tensor:
        """About that many states, evenly spread over the data, to compare a policy's with."""
        return self.state[:: max(len(self) // count, 1)]

    @property
    def terminating_share(self) -> float:
        """The share of the episodes that terminate, and do not reach a time limit."""
        return int(self.terminated.sum()) / len(self.lengths)

    def time_lost(self, horizon: int) -> float:
        """The share of a time limit of `horizon` steps that episodes lose by terminating."""
        lengths = torch.tensor(self.lengths)[self.episode[self.terminated]]
        lost = (1 - lengths / horizon).clamp(min=LEAST_TIME_LOST)
        return float(lost.sum()) / len(self.lengths)

    def noted(self, note: str, **changes: object) -> "Demonstrations":
        """A copy with those fields changed, and with a note that tells the user so."""
        return self._with(notes=(*self.notes, f"{self.name}: {note}"), **changes)

    def first(self, episodes: int) -> "Demonstrations":
        """Only the first so many episodes."""
        kept = self.with_rows(self.episode < episodes)
        return kept._with(lengths=self.lengths[:episodes], returns=self.returns[:episodes])

    def columns(self) -> dict[str, Tensor]:
        """The fields that have a row for each step, by name. Those that are None are left out."""
        fields = vars(self)
        return {name: fields[name] for name in COLUMNS if fields[name] is not None}

    def with_rows(self, keep: Tensor) -> "Demonstrations":
        """Only the steps under a mask or at those indices. The episodes' lengths stay."""
        return self._with(**{name: column[keep] for name, column in self.columns().items()})

    def _with(self, **changes: Any) -> "Demonstrations":
        return dataclasses.replace(self, **changes)

    def save(self, path: Path | str) -> None:
        """Write a `.pth` buffer that also holds the env, the time step and the episode bounds."""
        reward = self.reward
        if reward is not None:
            reward = reward[:, None]
        content = {
            "state": self.state.clone(),  # a view would bring its whole base into the file
            "next_state": self.next_state.clone(),
            "action": self.action,
            "reward": reward,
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
    part_columns = []
    earlier_episodes = 0
    for part in parts:
        part_columns.append(part.columns() | {"episode": part.episode + earlier_episodes})
        earlier_episodes += len(part.lengths)
    joined = {}
    for name in COLUMNS:
        if all(name in columns for columns in part_columns):
            joined[name] = torch.cat([columns[name] for columns in part_columns])
    returns: tuple[float, ...] = ()
    if "reward" in joined:
        returns = tuple(value for part in parts for value in part.returns)
    return Demonstrations(
        state=joined["state"],
        next_state=joined["next_state"],
        terminated=joined["terminated"],
        episode=joined["episode"],
        time=joined["time"],
        lengths=tuple(length for part in parts for length in part.lengths),
        action=joined.get("action"),
        reward=joined.get("reward"),
        returns=returns,
        name=", ".join(part.name for part in parts),
        format=", ".join(dict.fromkeys(part.format for part in parts)),
        env_id=parts[0].env_id,
        dt=parts[0].dt,
        layout=parts[0].layout,
        trusted_ends=all(part.trusted_ends for part in parts),
        notes=tuple(note for part in parts for note in part.notes),
    )
