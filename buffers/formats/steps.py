"""A table with a row for each step, as demonstrations of one agent or of several."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from magail.base import units
from magail.base.errors import InputError

from ..demos.arrays import from_arrays
from ..demos.demonstrations import Demonstrations, Heading, Track
from ..demos.roles import ALIASES, VECTORS
from .columns import numbered_order, role_of
from .legacy_columns import legacy_role_of
from .table import Column, Table

COUNTERS = ("time", "frame", "index")
STEADY_SHARE = 0.9  # of a clock's ticks that must be alike for it to be the simulation's


class _Episode(NamedTuple):
    """One agent's rows in one episode."""

    number: int  # from 0, in the order in which episodes begin. Its agents share it.
    agent: str  # empty if the table names none
    rows: np.ndarray


def _role(column: Column, legacy: bool) -> str:
    if not column.table.has_header:
        if column.is_text:
            return "text"
        return "state"
    role = legacy_role_of(column.heading) if legacy else role_of(column.heading)
    if role in ("agent", "scene") and (np.nan_to_num(column.values, posinf=0, neginf=0) % 1).any():
        return "state"  # a measurement, not an id
    if role in ("state", *COUNTERS) and column.is_text:
        return "text"
    return role


def _heading(column: Column) -> Heading:
    """Brackets that touch the name hold an argument, as in cos(theta), or else a known unit."""
    is_call = column.heading.startswith(f"{column.name}(") or column.key in ("cos", "sin")
    if is_call and units.size_of(column.unit) is None:
        return Heading(column.heading, "")
    return Heading(column.name, column.unit)


def _by_role(table: Table, legacy: bool = False) -> dict[str, list[Column]]:
    columns: dict[str, list[Column]] = {}
    for column in table.columns:
        columns.setdefault(_role(column, legacy), []).append(column)
    return columns


def state_columns(table: Table) -> list[Column]:
    """The columns of numbers that have no other role, in the file's order."""
    return _by_role(table).get("state", [])


def has_only_states(table: Table) -> bool:
    """Whether nothing but clocks, indices and text stands beside the state."""
    return set(_by_role(table)) <= {"state", "text", *COUNTERS}


def demonstrations(table: Table, legacy: bool = False) -> Demonstrations:
    """The table's episodes. Where it has several agents, each one's steps are episodes.

    Args:
        legacy: As in `JointMapping`. The table's clock, units and agents are not read.
    """
    steps = _Steps(table, legacy)
    rows = np.concatenate([episode.rows for episode in steps.episodes])
    demos = steps.of_rows(rows, table.name)
    for note in steps.notes():
        demos = demos.noted(note)
    if len(steps.agents) > 1:
        demos = demos.noted(f"read each of its {len(steps.agents)} agents' steps as episodes.")
    return demos


def agent_tracks(table: Table) -> tuple[list[Track], list[str]]:
    """Each agent's steps in each episode of a table with an agent column, and notes."""
    steps = _Steps(table)
    tracks = []
    for episode, agent, rows in steps.episodes:
        if len(rows) > 1 or "next_state" in steps.arrays:
            name = f"{table.name}, episode {episode}, agent {agent}"
            tracks.append(Track(episode, agent, steps.of_rows(rows, name)))
    notes = steps.notes()
    if len(tracks) < len(steps.episodes):
        short = len(steps.episodes) - len(tracks)
        notes.append(f"passed over {short} agents that were there for one step.")
    return tracks, [f"{table.name}: {note}" for note in notes]


def has_agents(table: Table) -> bool:
    """Whether a column says which agent each row is of."""
    return "agent" in _by_role(table)


class _Steps:
    """A table's columns by role, and its rows by episode and agent."""

    def __init__(self, table: Table, legacy: bool = False) -> None:
        self.table = table
        self.legacy = legacy
        self.columns = _by_role(table, legacy)
        for role, columns in self.columns.items():
            if role in VECTORS:
                order = numbered_order([column.name for column in columns])
                self.columns[role] = [columns[place] for place in order]
            elif role not in ("text", *COUNTERS) and len(columns) > 1:
                names = " and ".join(column.heading for column in columns)
                raise InputError(
                    f"{table.name} has more than one {role} column: {names}. Keep one."
                )
        self.agents = [""]
        self.episodes = self._find_episodes()
        self.episode_index = np.zeros(len(table), int)  # each row's index in `episodes`
        is_last = np.zeros(len(table), bool)
        for index, episode in enumerate(self.episodes):
            self.episode_index[episode.rows] = index
            is_last[episode.rows[-1]] = "next_state" not in self.columns
        self.arrays = {}
        for role in ALIASES:
            if role not in self.columns or role == "episode":
                continue
            # An episode's last state has no action or reward, so those may be empty.
            may_be_empty = None if role == "state" else is_last
            values = [column.numbers(may_be_empty) for column in self.columns[role]]
            self.arrays[ALIASES[role][0]] = np.column_stack(values)
        self.dt, self.before_gap = self._read_clock()

    def notes(self) -> list[str]:
        """What was passed over."""
        notes = list(self.table.notes)
        for roles, what in ((COUNTERS, "time or index"), (("text",), "text")):
            columns = [column for role in roles for column in self.columns.get(role, [])]
            names = [repr(column.heading or column.index + 1) for column in columns]
            if names:
                notes.append(f"left out the {what} column {', '.join(names)}.")
        return notes

    def of_rows(self, rows: np.ndarray, name: str) -> Demonstrations:
        """The demonstrations in those rows, which are whole episodes."""
        arrays = {role: values[rows] for role, values in self.arrays.items()}
        if "episode" in self.columns or len(self.episodes) > 1:
            arrays["episode"] = self.episode_index[rows]
        demos = from_arrays(arrays, name, "CSV")
        if self.legacy:
            return demos
        headings: dict[str, tuple[Heading, ...]] = {
            role: tuple(map(_heading, self.columns[role]))
            for role in ("state", "next_state")
            if role in self.columns and self.table.has_header
        }
        demos = dataclasses.replace(demos, dt=self.dt, headings=headings)
        firsts = np.cumsum([0, *demos.lengths])
        false_pairs = self.before_gap[rows][firsts[demos.episode.numpy()] + demos.time.numpy()]
        if "next_state" in arrays or false_pairs.all() or not false_pairs.any():
            return demos
        note = f"dropped {false_pairs.sum()} false pairs that span missing rows."
        return demos.with_rows(torch.from_numpy(~false_pairs)).noted(note)

    def _labels(self, role: str) -> tuple[np.ndarray, list[str]]:
        columns = self.columns.get(role, [])
        if not columns or (role != "episode" and not self._has_cells(columns[0])):
            return np.zeros(len(self.table), int), [""]
        return columns[0].labels()

    def _has_cells(self, column: Column) -> bool:
        return any(map(column.cell, range(len(self.table))))

    def _find_episodes(self) -> list[_Episode]:
        """In the order in which they begin. A label that comes again begins a new episode."""
        agent, self.agents = self._labels("agent")
        scene = self._labels("scene")[0]
        label = scene * len(self.table) + self._labels("episode")[0]
        order = np.argsort(agent, kind="stable")
        found = []
        for rows in np.split(order, np.flatnonzero(np.diff(agent[order])) + 1):
            repeats: dict[int, Iterator[int]] = {}
            for piece in self._split(rows, label[rows]):
                own = int(label[piece[0]])
                repeat = next(repeats.setdefault(own, itertools.count()))
                found.append(((own, repeat), self.agents[agent[piece[0]]], piece))
        found.sort(key=lambda entry: entry[2][0])
        numbers: dict[tuple[int, int], int] = {}
        episodes = []
        for key, name, rows in found:
            number = numbers.setdefault(key, len(numbers))
            episodes.append(_Episode(number, name, rows))
        return episodes

    def _split(self, rows: np.ndarray, label: np.ndarray) -> list[np.ndarray]:
        """One agent's rows by episode. Pairs come from successive rows, so they must be sorted."""
        begins = np.append(True, label[1:] != label[:-1])
        self._refuse_shared_steps(rows, begins)
        back = np.zeros(len(rows), bool)
        counters = [column for role in COUNTERS for column in self.columns.get(role, [])]
        for column in counters:
            counts = column.values[rows]
            known = np.flatnonzero(np.isfinite(counts))
            back[known[1:]] |= np.diff(counts[known]) < 0
        if "episode" in self.columns:
            again = begins.copy()
            again[np.unique(label, return_index=True)[1]] = False
            self._refuse_order(rows[again], "returns to an earlier episode")
            self._refuse_order(rows[back & ~begins], "goes back in time")
        return np.split(rows, np.flatnonzero(begins | back)[1:])

    def _refuse_shared_steps(self, rows: np.ndarray, begins: np.ndarray) -> None:
        """Rows that share a step are of several agents, and their pairs would be false."""
        clocks = [*self.columns.get("frame", []), *self.columns.get("time", [])]
        if "frame" not in self.columns or "next_state" in self.columns:
            return
        values = np.column_stack([column.values[rows] for column in clocks])
        stands = (values[1:] == values[:-1]).all(axis=1)[~begins[1:]]
        if len(stands) / 3 < stands.sum() < len(stands):
            line = self.table.lines[rows[1:][~begins[1:]][stands.argmax()]]
            raise InputError(
                f"{self.table.name} has several rows for one {clocks[0].heading}, first on line "
                f"{line}. Tell them apart by a column named agent, or remove {clocks[0].heading}."
            )

    def _refuse_order(self, rows: np.ndarray, fault: str) -> None:
        if len(rows):
            raise InputError(
                f"{self.table.name} {fault} on line {self.table.lines[rows[0]]}. Sort the rows by "
                "episode, then by time."
            )

    def _read_clock(self) -> tuple[float, np.ndarray]:
        """The seconds a step, or 0, and the mask [rows] of those after which rows are missing."""
        try:
            seconds = self.table.times()
        except InputError:  # the steps can be read without their clock
            seconds = None
        rate = self.table.preamble.rate
        clocks = [column.values for column in self.columns.get("frame", [])]
        if seconds is not None:
            clocks.insert(0, seconds)
        order = np.argsort(self.episode_index, kind="stable")
        within = np.diff(self.episode_index[order]) == 0
        before_gap = np.zeros(len(self.table), bool)
        for clock in clocks:
            with np.errstate(all="ignore"):
                ticks = np.diff(clock[order])[within]
                if not len(ticks):
                    continue
                tick = np.sort(ticks)[len(ticks) // 2]
                steady = np.abs(ticks - tick) < 0.01 * tick
            if not steady.any() or steady.mean() < STEADY_SHARE:
                continue
            before_gap[order[:-1][within]] = ticks > 1.5 * tick
            if clock is seconds:
                return float(f"{ticks[steady].mean():.6g}"), before_gap
            return _seconds(tick, rate), before_gap
        return _seconds(1, rate), before_gap


def _seconds(frames: float, rate: float | None) -> float:
    """How long that many frames last, or 0 if the frames a second are not known."""
    if not rate:
        return 0.0
    return float(frames / rate)
