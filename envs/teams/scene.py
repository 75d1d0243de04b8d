"""Recorded tracks of people, and what a person among them observes."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

DT = 0.4  # seconds a step
NEIGHBOURS = 6  # the most others that a person sees
SIGHT = 4.0  # metres within which they do
TOP_SPEED = 3.5  # m/s
TOP_CHANGE = 1.0  # m/s a step, along each axis
FAR = 6.0  # metres: a goal that is farther looks no different
LONG = 64  # steps: nor does one that is later
STROLL = 0.4  # m/s
AT_ONCE = 2048  # people whose columns are made together, which bounds the memory
OWN_COLUMNS = 12
WIDTH = OWN_COLUMNS + 5 * NEIGHBOURS  # of an observation


@dataclass(frozen=True)
class Scene:
    """Tracks on one clock. Their rows lie one track after another, a row for each step.

    Positions and velocities are complex numbers, x + iy, so that rotating them is a product.
    """

    name: str
    people: tuple[str, ...]
    entries: np.ndarray  # [people], the step of each one's first row
    lengths: np.ndarray  # [people], in rows
    positions: np.ndarray  # [rows], positions in metres

    @functools.cached_property
    def person(self) -> np.ndarray:
        """[rows]: the index in `people` of the one whose track it is."""
        return np.repeat(np.arange(len(self.people)), self.lengths)

    @functools.cached_property
    def left(self) -> np.ndarray:
        """[rows]: the steps to the track's end."""
        return self.lengths.cumsum()[self.person] - 1 - np.arange(len(self.positions))

    @functools.cached_property
    def time(self) -> np.ndarray:
        """[rows]: the step on the scene's clock."""
        return (self.entries + self.lengths - 1)[self.person] - self.left

    @functools.cached_property
    def goals(self) -> np.ndarray:
        """[rows]: the position at which the track ends."""
        return self.positions[np.arange(len(self.positions)) + self.left]

    @functools.cached_property
    def velocities(self) -> np.ndarray:
        """[rows]: of the step that led there, in m/s. A person enters with that of their first."""
        velocities = np.diff(self.positions, prepend=0) / DT
        velocities[self.firsts] = velocities[self.firsts + 1]
        return velocities

    @functools.cached_property
    def schedule(self) -> np.ndarray:
        """[rows]: the position on a straight walk from start to goal, at a constant speed.

        One who would be slower than a stroll waits half way: nothing tells where they did stop.
        """
        way = (self.goals - self.positions)[self.firsts][self.person]
        steps = self.lengths[self.person] - 1
        pace = np.maximum(STROLL * DT / (np.abs(way) + 1e-6), 1 / steps)
        to_go = np.minimum(pace * self.left, np.maximum(0.5, 1 - pace * (steps - self.left)))
        return self.goals - way * to_go

    @functools.cached_property
    def headings(self) -> np.ndarray:
        """[rows]: the unit vector from start to goal, in whose frame a person sees and acts."""
        way = (self.goals - self.positions)[self.firsts]
        return np.exp(1j * np.angle(way))[self.person]

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        """[people]: the first row of each track."""
        return self.lengths.cumsum() - self.lengths

    @functools.cached_property
    def _rows_by_time(self) -> np.ndarray:
        return np.argsort(self.time, kind="stable")

    @functools.cached_property
    def _time_bounds(self) -> np.ndarray:
        """[steps + 1]: where each step's rows begin in `_rows_by_time`."""
        return np.bincount(self.time + 1).cumsum()

    @property
    def steps(self) -> int:
        """How long the scene lasts."""
        return len(self._time_bounds) - 1

    @property
    def most_at_once(self) -> int:
        """The most people who are there at one step."""
        return int(np.diff(self._time_bounds).max())

    def rows_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows at each of these steps, and for each of them which of the steps it is at."""
        ends = self._time_bounds[times + 1]
        counts = ends - self._time_bounds[times]
        which = np.repeat(np.arange(len(times)), counts)
        indices = np.arange(len(which)) + (ends - counts.cumsum())[which]
        return self._rows_by_time[indices], which

    def arrays(self) -> list[np.ndarray]:
        """All that holds its tracks, in the order of its fields."""
        return [self.entries, self.lengths, self.positions]

    def to_dict(self) -> dict[str, Any]:
        """As a model stores it."""
        return {
            "name": self.name,
            "people": self.people,
            "entries": torch.tensor(self.entries),
            "lengths": torch.tensor(self.lengths),
            "places": torch.tensor(self.positions),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Scene":
        """The inverse of `to_dict`."""
        arrays = (stored[key].numpy() for key in ("entries", "lengths", "places"))
        return cls(stored["name"], tuple(stored["people"]), *arrays)


def in_sequence(scenes: Sequence[Scene]) -> Scene:
    """One after another on one clock, without the steps at which nobody is there."""
    entries = []
    people = []
    start = 0
    for number, scene in enumerate(scenes, 1):
        times = np.unique(scene.time)
        entries.append(start + np.searchsorted(times, scene.entries))
        suffix = f"_of_{number}" if len(scenes) > 1 else ""
        people += [name + suffix for name in scene.people]
        start += len(times)
    return Scene(
        ", ".join(scene.name for scene in scenes),
        tuple(people),
        np.concatenate(entries),
        np.concatenate([scene.lengths for scene in scenes]),
        np.concatenate([scene.positions for scene in scenes]),
    )


class Neighbours(NamedTuple):
    """The others around each observer, relative to them and in their frame. All are [people, n]."""

    distances: np.ndarray  # inf where there is nobody
    offsets: np.ndarray
    velocities: np.ndarray

    def of(self, people: slice) -> "Neighbours":
        """Those of some of the observers."""
        return Neighbours(*(values[people] for values in self))

    def nearest_first(self) -> "Neighbours":
        """The same, sorted by distance."""
        order = self.distances.argsort()
        return Neighbours(*(np.take_along_axis(values, order, axis=1) for values in self))


def neighbours(
    positions: np.ndarray, groups: np.ndarray, observers: np.ndarray | slice, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices [observers, count] of the nearest others. inf is nobody.

    Args:
        positions: [people], complex.
        groups: [people], whole numbers. People see only those of their own group.
        observers: An index into the people.
    """
    points = np.column_stack([positions.real, positions.imag, groups * (2 * SIGHT)])
    tree = KDTree(points)
    own = np.arange(len(positions))[observers]
    # Asked in the tree's own order, a large crowd's queries stay in the processor's cache.
    order = tree.indices.argsort()[own].argsort()
    distances = np.empty((len(own), count + 1))
    indices = np.empty((len(own), count + 1), int)
    distances[order], indices[order] = tree.query(
        points[own[order]], count + 1, distance_upper_bound=SIGHT
    )
    # Of two in one place, the other may come first.
    indices[:, 1:] = np.where(indices[:, 1:] == own[:, None], indices[:, :1], indices[:, 1:])
    return distances[:, 1:], indices[:, 1:].clip(max=len(positions) - 1)


def observe(
    scene: Scene,
    rows: np.ndarray,
    groups: np.ndarray,
    positions: np.ndarray,
    velocities: np.ndarray,
    observers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What some people see [observers, WIDTH], and how far the nearest other is [observers].

    Args:
        rows: [people], each one's row of the scene.
        groups: [people], each one's copy of the scene.
        positions: [people], as they are now, and likewise `velocities`.
        observers: Indices into the people.
    """
    others = others_around(scene, rows, groups, positions, velocities, observers)
    obs = np.empty((len(observers), WIDTH), np.float32)
    for first in range(0, len(observers), AT_ONCE):
        chunk = slice(first, first + AT_ONCE)
        people = observers[chunk]
        own_rows = rows[people]
        steps_left = scene.left[own_rows]
        due = scene.schedule[own_rows]
        own = own_columns(scene, own_rows, positions[people], velocities[people], steps_left, due)
        obs[chunk, :OWN_COLUMNS] = own
        obs[chunk, OWN_COLUMNS:] = neighbour_columns(others.of(chunk))
    return obs, others.distances[:, 0]


def others_around(
    scene: Scene,
    rows: np.ndarray,
    groups: np.ndarray,
    positions: np.ndarray,
    velocities: np.ndarray,
    observers: np.ndarray,
) -> Neighbours:
    """The `NEIGHBOURS` nearest to each observer. The arguments are those of `observe`."""
    distances, others = neighbours(positions, groups, observers, NEIGHBOURS)
    to_own_frame = scene.headings[rows[observers]].conj()[:, None]

    def relative(vectors: np.ndarray) -> np.ndarray:
        return to_own_frame * (vectors[others] - vectors[observers, None])

    return Neighbours(distances, relative(positions), relative(velocities))


def neighbour_columns(others: Neighbours) -> np.ndarray:
    """[people, 5 x NEIGHBOURS]: each other's nearness, and direction and velocity times that."""
    nearness = np.exp(-others.distances)  # so that nobody is the same as someone far away
    directions = nearness * others.offsets / np.maximum(np.abs(others.offsets), 1e-6)
    columns = np.stack([nearness, *_xy(directions), *_xy(nearness * others.velocities)], axis=2)
    return columns.reshape(len(columns), WIDTH - OWN_COLUMNS)


def own_columns(
    scene: Scene,
    rows: np.ndarray,
    positions: np.ndarray,
    velocities: np.ndarray,
    steps_left: np.ndarray,
    due: np.ndarray,
) -> np.ndarray:
    """What people know of themselves [people, OWN_COLUMNS], which docs/crowds.md lists.

    All arrays are [people], and vectors are in the world's frame. `due` is where a straight walk
    would have them now.
    """
    to_own_frame = scene.headings[rows].conj()
    steps_left = np.maximum(steps_left, 1)
    goal = to_own_frame * (scene.goals[rows] - positions)
    velocity = to_own_frame * velocities
    needed_velocity = limited(goal / (steps_left * DT), TOP_SPEED)
    lag = limited(to_own_frame * (due - positions), FAR)
    columns = [
        *_xy(velocity),
        *_xy(limited(goal, FAR)),
        *_xy(needed_velocity),
        *_xy((needed_velocity - velocity) / steps_left),
        *_xy(lag),
        np.log(np.minimum(steps_left, LONG)),
        1 / steps_left,
    ]
    return np.stack(columns, axis=1)


def _xy(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return vectors.real, vectors.imag


def limited(vectors: np.ndarray, length: float) -> np.ndarray:
    """Complex vectors, shortened where they are longer than `length`."""
    return vectors * (length / np.maximum(np.abs(vectors), length))


def as_actions(changes: np.ndarray) -> np.ndarray:
    """Actions [people, 2], from complex changes of velocity in each person's frame."""
    return np.stack(_xy(changes), axis=1).clip(-TOP_CHANGE, TOP_CHANGE).astype(np.float32)


def recorded(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's observation, the action taken there, and the distance to the nearest other."""
    rows = np.arange(len(scene.positions))
    obs, nearest = observe(scene, rows, scene.time, scene.positions, scene.velocities, rows)
    changes = np.diff(scene.velocities, append=0) * scene.headings.conj() * (scene.left > 0)
    return obs, as_actions(changes), nearest
