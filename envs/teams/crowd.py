"""Crowd: people who enter where and when their recorded tracks do, and must reach their ends."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..protocol import EnvSpec, ObsPart, Step
from ..source import CROWD
from . import scene as seen
from .corrections import corrections
from .scene import DT, TOP_CHANGE, TOP_SPEED, WIDTH, Scene

SPEC = EnvSpec(
    CROWD, WIDTH, (ObsPart((), (WIDTH,)),), (-TOP_CHANGE,) * 2, (TOP_CHANGE,) * 2, (2,), dt=DT
)
CLOSE, CLEAR = 0.3, 0.5  # metres: the penalty is whole below the first, and ends at the second
SPARE = 1.15  # people in all copies for each row of the batch, so that few rows are ever idle


def collision_penalty(nearest: np.ndarray) -> np.ndarray:
    return -((CLEAR - nearest) / (CLEAR - CLOSE)).clip(0, 1)


class Crowd:
    """Copies of a scene, each at its own time, which share `count` rows among their people.

    A person without a row replays their track, until a row is free. So does the share `replay` of
    them throughout, or those whom it names. Without `copies` there are enough to fill the rows.
    """

    slots: Sequence[int] = (1,)
    CARRIED = ("clocks", "copy", "row", "place", "velocity", "_obs")

    def __init__(
        self,
        scene: Scene,
        count: int,
        replay: float | Sequence[str] = 0.0,
        seed: int = 0,
        copies: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.scene, self.device, self.specs = scene, torch.device(device), [SPEC]
        self.steps, self.seconds_simulating, random = 0, 0.0, np.random.default_rng(seed)
        # A person replays in a copy if their two draws, added and wrapped, are under the share.
        if isinstance(replay, int | float):
            self._share, self._draws = float(replay), random.random(len(scene.people))
            self._never = np.zeros(len(scene.people), bool)
        else:
            self._share, self._draws = 0.0, np.zeros(len(scene.people))
            self._never = np.isin(scene.people, replay)
        acting = (scene.left > 0) & ~self._never[scene.person]
        density = max(acting.sum() / scene.steps * (1 - self._share), 0.05)
        many = copies or int(np.ceil(SPARE * count / density))
        self._copy_draws = random.random(many)
        first = 0 if copies else random.integers(scene.steps)
        self.clocks = (first + np.arange(many) * scene.steps // many) % scene.steps
        self.copy, self.row = np.zeros(count, np.int64), np.full(count, -1)  # -1 is idle
        self.place, self.velocity = np.zeros(count, complex), np.zeros(count, complex)
        self._obs = np.zeros((count, WIDTH), np.float32)
        self._look()

    def _look(self) -> tuple[np.ndarray, np.ndarray]:
        """What each row's person sees, and their distance to the nearest. Then fill free rows."""
        scene, busy = self.scene, np.flatnonzero(self.row >= 0)
        rows, copies = scene.rows_at(self.clocks)
        places, velocities = scene.places[rows], scene.velocities[rows]
        keys = copies * len(scene.places) + rows  # which rise
        at = np.searchsorted(keys, self.copy[busy] * len(scene.places) + self.row[busy])
        places[at], velocities[at] = self.place[busy], self.velocity[busy]
        self.row[busy[scene.left[self.row[busy]] == 0]] = -1

        person = scene.person[rows]
        waiting = (scene.left[rows] > 0) & ~self._replays(person, copies)
        waiting[at] = False
        new = np.flatnonzero(waiting)
        new = new[np.argsort(rows[new] - scene.firsts[person[new]], kind="stable")]  # newest first
        free = np.flatnonzero(self.row < 0)[: len(new)]
        new = new[: len(free)]
        self.copy[free], self.row[free] = copies[new], rows[new]
        self.place[free], self.velocity[free] = places[new], velocities[new]

        obs, near = seen.observe(scene, rows, copies, places, velocities, np.append(at, new))
        after, nearest = np.zeros_like(self._obs), np.full(len(self.row), np.inf)
        after[busy], nearest[busy] = obs[: len(at)], near[: len(at)]
        self._obs = after.copy()
        self._obs[free] = obs[len(at) :]
        return after, nearest

    def controlled(self) -> list[str]:
        """The people of the first copy who do not replay."""
        replaying = self._replays(np.arange(len(self.scene.people)), 0)
        return [name for name, its in zip(self.scene.people, replaying, strict=True) if not its]

    def _replays(self, person: np.ndarray, copies: Any) -> np.ndarray:
        drawn = (self._draws[person] + self._copy_draws[copies]) % 1 < self._share
        return drawn | self._never[person]

    def observe(self, team: int = 0) -> tuple[Tensor, Tensor]:
        obs = torch.tensor(self._obs, device=self.device)
        return obs, obs

    def legal_actions(self, team: int) -> None:
        """Its actions are continuous."""

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """An action changes the velocity, forwards and to the left in the person's own frame."""
        started, acting = time.perf_counter(), self.row >= 0
        change = actions[0].cpu().numpy().clip(-TOP_CHANGE, TOP_CHANGE) @ np.array([1, 1j])
        velocity = self.velocity + np.where(acting, change, 0) * self.scene.headings[self.row]
        self.velocity = seen.limited(velocity, TOP_SPEED)
        self.place, self.row = self.place + DT * self.velocity, self.row + acting
        self.clocks = (self.clocks + 1) % self.scene.steps
        self.moved = self.row[acting], self.place[acting]  # the rows of the scene that were reached
        arrived = acting & (self.scene.left[self.row] == 0)
        after, nearest = self._look()
        self.steps += int(acting.sum())
        self.seconds_simulating += time.perf_counter() - started
        paid = collision_penalty(nearest).astype(np.float32)[:, None]
        obs, reward, ended, idle = (
            torch.from_numpy(one).to(self.device) for one in (after, paid, arrived, ~acting)
        )
        never = torch.zeros_like(ended)
        return [Step(obs, obs, reward, ended, never, never, idle=idle)]

    def examples(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """What people see, and should do, for rehearsal."""
        seed = int(torch.randint(2**62, (), generator=generator))
        obs, actions = corrections(self.scene, count, np.random.default_rng(seed))
        return torch.from_numpy(obs), torch.from_numpy(actions)

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: torch.tensor(getattr(self, name)) for name in self.CARRIED}
        return arrays | {"steps": self.steps}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        for name in self.CARRIED:
            setattr(self, name, saved[name].numpy().copy())
        self.steps = saved["steps"]
        return True

    def close(self) -> None:
        """There is nothing to release."""
