"""Recorded tracks of people, and what a person among them observes."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

DT = 0.4  # seconds a step
NEIGHBOURS, SIGHT = 6, 4.0  # the most that a person sees, and how far in metres
TOP_SPEED, TOP_CHANGE = 3.5, 1.0  # m/s, and m/s a step along each axis
FAR, LONG = 6.0, 64  # metres and steps: a goal that is farther or later looks no different
STROLL = 0.4  # m/s
AT_ONCE = 2048  # people whose columns are made together, which bounds the memory
OWN_COLUMNS, WIDTH = 12, 12 + 5 * NEIGHBOURS


@dataclass(frozen=True)
class Scene:
    """Tracks on one clock. Their rows lie one track after another, a row for each step.

    Places and velocities are complex numbers, x + iy, so that turning them is a product.
    """

    name: str
    people: tuple[str, ...]
    entries: np.ndarray  # [people], the step of each one's first row
    lengths: np.ndarray  # [people], in rows
    places: np.ndarray  # [rows], in metres

    @functools.cached_property
    def person(self) -> np.ndarray:
        """Of each row, as are the next six."""
        return np.repeat(np.arange(len(self.people)), self.lengths)

    @functools.cached_property
    def left(self) -> np.ndarray:
        """The steps to the track's end."""
        return self.lengths.cumsum()[self.person] - 1 - np.arange(len(self.places))

    @functools.cached_property
    def time(self) -> np.ndarray:
        return (self.entries + self.lengths - 1)[self.person] - self.left

    @functools.cached_property
    def goals(self) -> np.ndarray:
        return self.places[np.arange(len(self.places)) + self.left]

    @functools.cached_property
    def velocities(self) -> np.ndarray:
        """Of the step that led there. A person enters with that of their first step."""
        velocities, firsts = np.diff(self.places, prepend=0) / DT, self.firsts
        velocities[firsts] = velocities[firsts + 1]
        return velocities

    @functools.cached_property
    def schedule(self) -> np.ndarray:
        """Where they would be on a straight line from start to goal, at a constant speed.

        One who would be slower than a stroll waits half way: nothing tells where they did stop.
        """
        way = (self.goals - self.places)[self.firsts][self.person]
        steps = self.lengths[self.person] - 1
        pace = np.maximum(STROLL * DT / (np.abs(way) + 1e-6), 1 / steps)
        to_go = np.minimum(pace * self.left, np.maximum(0.5, 1 - pace * (steps - self.left)))
        return self.goals - way * to_go

    @functools.cached_property
    def headings(self) -> np.ndarray:
        """From the track's start to its goal. All that a person sees and does is in this frame."""
        way = (self.goals - self.places)[self.firsts]
        return np.exp(1j * np.angle(way))[self.person]

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @functools.cached_property
    def _by_time(self) -> tuple[np.ndarray, np.ndarray]:
        return np.argsort(self.time, kind="stable"), np.bincount(self.time + 1).cumsum()

    @property
    def steps(self) -> int:
        return len(self._by_time[1]) - 1

    @property
    def most_at_once(self) -> int:
        return int(np.diff(self._by_time[1]).max())

    def rows_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows at each of these steps, and for each of them which of the steps it is at."""
        order, bounds = self._by_time
        counts = bounds[times + 1] - bounds[times]
        which = np.repeat(np.arange(len(times)), counts)
        return order[np.arange(len(which)) + (bounds[times + 1] - counts.cumsum())[which]], which

    def arrays(self) -> list[np.ndarray]:
        return [self.entries, self.lengths, self.places]

    def to_dict(self) -> dict[str, Any]:
        arrays = {key: torch.tensor(getattr(self, key)) for key in ("entries", "lengths", "places")}
        return {"name": self.name, "people": self.people} | arrays

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Scene":
        arrays = (stored[key].numpy() for key in ("entries", "lengths", "places"))
        return cls(stored["name"], tuple(stored["people"]), *arrays)


def in_sequence(scenes: Sequence[Scene]) -> Scene:
    """One after another on one clock, without the steps at which nobody is there."""
    entries, people, start = [], [], 0
    for number, scene in enumerate(scenes, 1):
        times = np.unique(scene.time)
        entries.append(start + np.searchsorted(times, scene.entries))
        people += [f"{name}_of_{number}" if len(scenes) > 1 else name for name in scene.people]
        start += len(times)
    columns = (entries, [one.lengths for one in scenes], [one.places for one in scenes])
    return Scene(", ".join(s.name for s in scenes), tuple(people), *map(np.concatenate, columns))


def neighbours(places: np.ndarray, groups: np.ndarray, of: Any, count: int) -> tuple[Any, Any]:
    """The distances and indices [of, count] of the nearest in the same group. inf is nobody."""
    points = np.column_stack([places.real, places.imag, groups * (2 * SIGHT)])
    tree, own = KDTree(points), np.arange(len(places))[of]
    # Asked in the tree's own order, a large crowd's queries stay in the processor's cache.
    order = tree.indices.argsort()[own].argsort()
    distances, indices = np.empty((len(own), count + 1)), np.empty((len(own), count + 1), int)
    distances[order], indices[order] = tree.query(points[own[order]], count + 1, 0, 2, SIGHT)
    # Of two in one place, the other may come first.
    indices[:, 1:] = np.where(indices[:, 1:] == own[:, None], indices[:, :1], indices[:, 1:])
    return distances[:, 1:], indices[:, 1:].clip(max=len(places) - 1)


def observe(
    scene: Scene, rows: np.ndarray, groups: np.ndarray, places: Any, velocities: Any, of: Any
) -> tuple[np.ndarray, np.ndarray]:
    """What the people `of` see [of, WIDTH], and how far the nearest other is.

    Everyone is given by their row of the scene, their copy of it, and where and how they now move.
    """
    around = others_around(scene, rows, groups, places, velocities, of)
    obs = np.empty((len(of), WIDTH), np.float32)
    for first in range(0, len(of), AT_ONCE):
        who = of[some := slice(first, first + AT_ONCE)]
        plan = scene.left[rows[who]], scene.schedule[rows[who]]
        obs[some, :OWN_COLUMNS] = own_columns(scene, rows[who], places[who], velocities[who], *plan)
        obs[some, OWN_COLUMNS:] = neighbour_columns(*(part[some] for part in around))
    return obs, around[0][:, 0]


def others_around(
    scene: Scene, rows: np.ndarray, groups: np.ndarray, places: Any, velocities: Any, of: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances [of, NEIGHBOURS] of the nearest, and their places and velocities from there."""
    distances, others = neighbours(places, groups, of, NEIGHBOURS)
    turn = scene.headings[rows[of]].conj()[:, None]
    offsets, closing = (turn * (each[others] - each[of, None]) for each in (places, velocities))
    return distances, offsets, closing


def neighbour_columns(distances: np.ndarray, offsets: Any, closing: Any) -> np.ndarray:
    nearness = np.exp(-distances)  # so that nobody is the same as someone far away
    directions = nearness * offsets / np.maximum(np.abs(offsets), 1e-6)
    seen = np.stack([nearness, *_parts(directions), *_parts(nearness * closing)], axis=2)
    return seen.reshape(len(seen), WIDTH - OWN_COLUMNS)


def own_columns(
    scene: Scene, rows: np.ndarray, places: Any, velocities: Any, left: Any, due: Any
) -> np.ndarray:
    """What a person knows of themselves, with `left` steps to go. docs/teams.md lists it.

    `due` is where a straight walk would have them now.
    """
    turn, left = scene.headings[rows].conj(), np.maximum(left, 1)
    goal, velocity = turn * (scene.goals[rows] - places), turn * velocities
    needed = limited(goal / (left * DT), TOP_SPEED)
    behind = limited(turn * (due - places), FAR)
    vectors = (velocity, limited(goal, FAR), needed, (needed - velocity) / left, behind)
    times = np.log(np.minimum(left, LONG)), 1 / left
    return np.stack([*(part for vector in vectors for part in _parts(vector)), *times], axis=1)


def _parts(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return vectors.real, vectors.imag


def limited(vectors: np.ndarray, length: float) -> np.ndarray:
    return vectors * (length / np.maximum(np.abs(vectors), length))


def as_actions(changes: np.ndarray) -> np.ndarray:
    """From changes of velocity in each person's frame."""
    return np.stack(_parts(changes), axis=1).clip(-TOP_CHANGE, TOP_CHANGE).astype(np.float32)


def recorded(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's observation, the action taken there, and the distance to the nearest other."""
    rows = np.arange(len(scene.places))
    obs, nearest = observe(scene, rows, scene.time, scene.places, scene.velocities, rows)
    changes = np.diff(scene.velocities, append=0) * scene.headings.conj() * (scene.left > 0)
    return obs, as_actions(changes), nearest
