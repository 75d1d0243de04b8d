"""The policy's recent samples, for the discriminator."""

from typing import Any

import torch
from torch import Tensor


class ReplayBuffer:
    """A ring of rows that overwrites the oldest."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        self.rows = torch.zeros(capacity, width, device=device)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, rows: Tensor) -> None:
        rows = rows[-len(self.rows) :]
        places = torch.arange(self.added, self.added + len(rows), device=rows.device)
        self.rows[places % len(self.rows)] = rows
        self.added += len(rows)

    def clear(self) -> None:
        """Forget every row."""
        self.added = 0

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return self.rows[torch.randint(len(self), (count,), generator=generator)]

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows[: len(self)].clone(), "added": self.added}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        rows = saved["rows"][: len(self.rows)]
        self.rows[: len(rows)] = rows
        # Under another number of ranks the ring has another size, and may not be full.
        self.added = saved["added"] if len(rows) == len(self.rows) else len(rows)
