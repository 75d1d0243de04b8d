"""The replay memory of an off-policy method: past steps, in the order that each env took them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions

from .learner import StateDict


@dataclass(frozen=True)
class Chains:
    """B steps, each with the n - 1 that followed it in its episode."""

    rows: Tensor  # [n, B], in the memory. A chain that ends early repeats its last row
    counts: Tensor  # [n, B], false for those repeats
    next_legal: Tensor  # [B, choices], the discrete actions that were allowed after the chain


class StepMemory:
    """A ring of whole rollouts [T, N, ...], kept flat, that overwrites the oldest.

    Attributes:
        fields: Each [capacity, ...], by the names of `RolloutBuffer`. An env's next step is
            `num_envs` rows further on.
    """

    def __init__(self, capacity: int, num_envs: int, device: torch.device) -> None:
        self.device = device
        self.num_envs = num_envs
        self.capacity = max(capacity // num_envs, 1) * num_envs
        self.fields: dict[str, Tensor] = {}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def __getitem__(self, name: str) -> Tensor:
        return self.fields[name]

    def add(self, **rollout: Tensor) -> None:
        """Take a rollout's fields [T, N, ...], among them `valid`, `done`, `age` and `legal`."""
        flat = {name: field.flatten(0, 1)[-self.capacity :] for name, field in rollout.items()}
        count = len(flat["valid"])
        rows = torch.arange(self.added, self.added + count) % self.capacity
        for name, field in flat.items():
            if name not in self.fields:
                shape = (self.capacity, *field.shape[1:])
                self.fields[name] = field.new_zeros(shape, device=self.device)
            self.fields[name][rows] = field.to(self.device)
        self.added += count

    def recent(self, count: int) -> Tensor:
        """The rows of the valid steps among the newest `count`, or else among all."""
        rows = self._newest(count)
        rows = rows[self["valid"][rows].cpu()]
        if not len(rows) and count < len(self):
            return self.recent(len(self))
        return rows

    def sample(self, count: int, generator: torch.Generator, newest: int | None = None) -> Tensor:
        """That many rows of valid steps, among the `newest` if that is given."""
        rows = self.recent(newest or len(self))
        return rows[torch.randint(len(rows), (count,), generator=generator)]

    def transitions(self, rows: Tensor) -> Transitions:
        """The steps in those rows."""
        names = ("state", "next_state", "action", "terminated")
        return Transitions(*(self[name][rows] for name in names))

    def chains(self, first_rows: Tensor, length: int) -> Chains:
        """Up to `length` successive steps from each row. An episode's end cuts a chain short."""
        rows = [first_rows.to(self.device)]
        counts = [torch.ones_like(rows[0], dtype=torch.bool)]
        for _ in range(length - 1):
            following, continues = self._successors(rows[-1])
            counts.append(counts[-1] & continues)
            rows.append(torch.where(counts[-1], following, rows[-1]))
        following, continues = self._successors(rows[-1])
        next_legal = self["legal"][following] | ~continues[:, None]
        return Chains(torch.stack(rows), torch.stack(counts), next_legal)

    def _newest(self, count: int) -> Tensor:
        """The rows of the newest `count` steps at most, oldest first."""
        return torch.arange(self.added - min(count, len(self)), self.added) % self.capacity

    def _successors(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The row of each one's next step, or its own if it has none, and whether it has one."""
        added_since = (self.added - 1 - rows) % self.capacity
        has_successor = added_since >= self.num_envs
        following = (rows + self.num_envs) % self.capacity
        continues = ~self["done"][rows] & has_successor & self["valid"][following]
        # A resumed run may begin new episodes, whose first steps continue nothing.
        continues &= self["age"][following] > 0
        return torch.where(continues, following, rows), continues

    def state_dict(self) -> StateDict:
        order = self._newest(len(self))
        fields = {name: field[order] for name, field in self.fields.items()}
        return {"fields": fields, "added": self.added, "num_envs": self.num_envs}

    def load_state_dict(self, saved: StateDict) -> None:
        """Under another number of ranks the rows would not line up, and it stays empty."""
        if saved["num_envs"] != self.num_envs or not saved["fields"]:
            return
        self.added = saved["added"] - len(saved["fields"]["valid"])
        fields = saved["fields"].items()
        self.add(**{name: one.unflatten(0, (-1, self.num_envs)) for name, one in fields})
