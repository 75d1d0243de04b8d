"""Crowd: people who enter where and when their recorded tracks do, and must reach their ends."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import interactions
from ..protocol import EnvSpec, ObsPart, Step
from ..source import CROWD
from .corrections import corrections
from .scene import DT, TOP_CHANGE, TOP_SPEED, WIDTH, Scene, limited, observe

SPEC = EnvSpec(
    id=CROWD,
    state_dim=WIDTH,
    obs_parts=(ObsPart((), (WIDTH,)),),
    action_low=(-TOP_CHANGE, -TOP_CHANGE),
    action_high=(TOP_CHANGE, TOP_CHANGE),
    action_shape=(2,),
    action_dtype="float32",
    dt=DT,
)
CLOSE = 0.3  # metres between two people, below which the penalty is whole
CLEAR = 0.5  # metres, above which there is none
SPARE = 1.15  # people in all copies for each slot of the batch, so that few slots are ever idle
LEAST_DENSITY = 0.05  # acting people in a copy, which bounds the number of copies
IDLE = -1  # the scene's row of a slot that holds nobody


def collision_penalty(nearest: np.ndarray) -> np.ndarray:
    """A reward from -1 to 0, for each distance to the nearest other person in metres."""
    return -((CLEAR - nearest) / (CLEAR - CLOSE)).clip(0, 1)


class Crowd:
    """Copies of a scene, each at its own time, which share the slots of a batch among their people.

    A person without a slot replays their track, until one is free.

    Args:
        count: The number of slots.
        replay: The share of people who replay their track throughout, or their names.
        copies: How many copies, the first of which begins at the scene's start. With 0 there are
            enough to fill the slots.

    Attributes:
        clocks: [copies], the step of the scene that each copy is at.
        copy: [count], the copy that each slot's person is in.
        row: [count], that person's row of the scene, or `IDLE`.
        position: [count], complex, in metres. `velocity` is likewise, in m/s.
        moved: The rows of the scene that the last step reached, and the positions there.
    """

    slots: Sequence[int] = (1,)

    def __init__(
        self,
        scene: Scene,
        count: int,
        replay: float | Sequence[str] = 0.0,
        seed: int = 0,
        copies: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.scene = scene
        self.device = torch.device(device)
        self.specs = [SPEC]
        self.steps = 0
        self.seconds_simulating = 0.0

        random = np.random.default_rng(seed)
        if isinstance(replay, int | float):
            self._replay_share = float(replay)
            self._person_draws = random.random(len(scene.people))
            self._always_replays = np.zeros(len(scene.people), bool)
        else:
            self._replay_share = 0.0
            self._person_draws = np.zeros(len(scene.people))
            self._always_replays = np.isin(scene.people, replay)
        copy_count = copies or self._copies_to_fill(count)
        self._copy_draws = random.random(copy_count)
        first = 0 if copies else random.integers(scene.steps)
        self.clocks = (first + np.arange(copy_count) * scene.steps // copy_count) % scene.steps

        self.copy = np.zeros(count, np.int64)
        self.row = np.full(count, IDLE)
        self.position = np.zeros(count, complex)
        self.velocity = np.zeros(count, complex)
        self._obs = np.zeros((count, WIDTH), np.float32)
        self._observe_and_refill()

    def _copies_to_fill(self, slots: int) -> int:
        scene = self.scene
        acting = (scene.left > 0) & ~self._always_replays[scene.person]
        density = max(acting.sum() / scene.steps * (1 - self._replay_share), LEAST_DENSITY)
        return int(np.ceil(SPARE * slots / density))

    def _observe_and_refill(self) -> tuple[np.ndarray, np.ndarray]:
        """Free the slots of those who have arrived, and give free slots to those who wait.

        Returns:
            What each slot's person saw before that [count, WIDTH], and their distance to the
            nearest other [count].
        """
        scene = self.scene
        busy = np.flatnonzero(self.row != IDLE)

        # Everyone in every copy moves as recorded, but for those who have a slot.
        rows, copies = scene.rows_at(self.clocks)
        sorted_keys = copies * len(scene.positions) + rows
        seated = np.searchsorted(
            sorted_keys, self.copy[busy] * len(scene.positions) + self.row[busy]
        )
        positions = scene.positions[rows]
        velocities = scene.velocities[rows]
        positions[seated] = self.position[busy]
        velocities[seated] = self.velocity[busy]

        arrived = busy[scene.left[self.row[busy]] == 0]
        self.row[arrived] = IDLE
        waiting = self._waiting(rows, copies, seated)
        free = np.flatnonzero(self.row == IDLE)[: len(waiting)]
        newcomers = waiting[: len(free)]
        self.copy[free] = copies[newcomers]
        self.row[free] = rows[newcomers]
        self.position[free] = positions[newcomers]
        self.velocity[free] = velocities[newcomers]

        observers = np.append(seated, newcomers)
        obs, distances = observe(scene, rows, copies, positions, velocities, observers)
        next_obs = np.zeros_like(self._obs)
        next_obs[busy] = obs[: len(seated)]
        nearest = np.full(len(self.row), np.inf)
        nearest[busy] = distances[: len(seated)]
        self._obs = next_obs.copy()
        self._obs[free] = obs[len(seated) :]
        return next_obs, nearest

    def _waiting(self, rows: np.ndarray, copies: np.ndarray, seated: np.ndarray) -> np.ndarray:
        """The indices into `rows` of those who need a slot, with the latest to enter first."""
        scene = self.scene
        person = scene.person[rows]
        needs_slot = (scene.left[rows] > 0) & ~self._replays(person, copies)
        needs_slot[seated] = False
        waiting = np.flatnonzero(needs_slot)
        steps_walked = rows[waiting] - scene.firsts[person[waiting]]
        return waiting[np.argsort(steps_walked, kind="stable")]

    def controlled(self) -> list[str]:
        """The people of the first copy who do not replay."""
        people = self.scene.people
        replaying = self._replays(np.arange(len(people)), 0)
        return [name for name, replays in zip(people, replaying, strict=True) if not replays]

    def _replays(self, person: np.ndarray, copies: np.ndarray | int) -> np.ndarray:
        """A person replays in a copy if their two draws, added and wrapped, are under the share."""
        draws = (self._person_draws[person] + self._copy_draws[copies]) % 1
        return (draws < self._replay_share) | self._always_replays[person]

    def observe(self, team: int = 0) -> tuple[Tensor, Tensor]:
        """Each slot's observation and state [count, WIDTH], which are the same."""
        obs = torch.tensor(self._obs, device=self.device)
        return obs, obs

    def legal_actions(self, team: int) -> None:
        """Its actions are continuous."""

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """Move everyone on by `DT`.

        Args:
            actions: One tensor [count, 2] of changes of velocity in m/s, forwards and to the left
                in each person's own frame.
        """
        started = time.perf_counter()
        acting = self.row != IDLE
        change = actions[0].cpu().numpy().clip(-TOP_CHANGE, TOP_CHANGE) @ np.array([1, 1j])
        velocity = self.velocity + np.where(acting, change, 0) * self.scene.headings[self.row]
        self.velocity = limited(velocity, TOP_SPEED)
        self.position = self.position + DT * self.velocity
        self.row = self.row + acting
        self.clocks = (self.clocks + 1) % self.scene.steps
        self.moved = (self.row[acting], self.position[acting])
        arrived = acting & (self.scene.left[self.row] == 0)
        next_obs, nearest = self._observe_and_refill()
        people = int(acting.sum())
        self.steps += people
        interactions.count(people)
        self.seconds_simulating += time.perf_counter() - started

        obs = self._tensor(next_obs)
        reward = self._tensor(collision_penalty(nearest).astype(np.float32)[:, None])
        terminated = self._tensor(arrived)
        never = torch.zeros_like(terminated)
        idle = self._tensor(~acting)
        return [Step(obs, obs, reward, terminated, truncated=never, diverged=never, idle=idle)]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def examples(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Observations [count, WIDTH] and the right actions [count, 2], for behaviour cloning."""
        seed = int(torch.randint(2**62, (), generator=generator))
        obs, actions = corrections(self.scene, count, np.random.default_rng(seed))
        return torch.from_numpy(obs), torch.from_numpy(actions)

    def state_dict(self) -> dict[str, Any]:
        return {
            "clocks": torch.tensor(self.clocks),
            "copy": torch.tensor(self.copy),
            "row": torch.tensor(self.row),
            "place": torch.tensor(self.position),
            "velocity": torch.tensor(self.velocity),
            "_obs": torch.tensor(self._obs),
            "steps": self.steps,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        """Returns True, as every episode goes on from where it was."""
        self.clocks = saved["clocks"].numpy().copy()
        self.copy = saved["copy"].numpy().copy()
        self.row = saved["row"].numpy().copy()
        self.position = saved["place"].numpy().copy()
        self.velocity = saved["velocity"].numpy().copy()
        self._obs = saved["_obs"].numpy().copy()
        self.steps = saved["steps"]
        return True

    def close(self) -> None:
        """There is nothing to release."""
