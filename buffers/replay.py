"""The policy's recent samples, for the discriminator or the inverse dynamics model."""

from typing import Any

import torch
from torch import Tensor


class ReplayBuffer:
    """A ring of `capacity` rows, each of `width` values, that overwrites the oldest."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        self.rows = torch.zeros(capacity, width, device=device)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, rows: Tensor) -> None:
        """Store rows [N, width]."""
        rows = rows[-len(self.rows) :]
        slots = torch.arange(self.added, self.added + len(rows), device=rows.device)
        self.rows[slots % len(self.rows)] = rows
        self.added += len(rows)

    def clear(self) -> None:
        """Forget every row."""
        self.added = 0

    @property
    def stored(self) -> Tensor:
        """Every row that it holds, in no particular order."""
        return self.rows[: len(self)]

    def sample(self, count: int, generator: torch.Generator, newest: int | None = None) -> Tensor:
        """Rows [count, width], drawn uniformly with replacement, from the `newest` if given."""
        if newest is None:
            return self.rows[torch.randint(len(self), (count,), generator=generator)]
        ages = torch.randint(min(newest, len(self)), (count,), generator=generator)
        return self.rows[(self.added - 1 - ages) % len(self.rows)]

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.stored.clone(), "added": self.added}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        rows = saved["rows"][: len(self.rows)]
        self.rows[: len(rows)] = rows
        # Under another number of ranks the ring has another size, and may not be full.
        if len(rows) == len(self.rows):
            self.added = saved["added"]
        else:
            self.added = len(rows)
