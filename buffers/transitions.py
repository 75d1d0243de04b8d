"""The unit that discriminators learn from, and where expert ones come from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from magail.base.errors import InputError


@dataclass(frozen=True)
class Transitions:
    """A batch of single steps, unnormalised."""

    state: Tensor  # [B, state]
    next_state: Tensor  # [B, state], never a reset state
    action: Tensor | None = None  # [B, action], as executed, in the env's units
    terminated: Tensor | None = None  # [B]; None means that none did

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: Tensor | slice) -> "Transitions":
        return self._map(lambda field: field[rows])

    def to(self, device: torch.device) -> "Transitions":
        """The same steps on that device."""
        return self._map(lambda field: field.to(device))

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Transitions":
        present = {name: field for name, field in vars(self).items() if field is not None}
        return Transitions(**{name: change(field) for name, field in present.items()})

    @property
    def known_action(self) -> Tensor:
        """`action`, of steps that must have it."""
        if self.action is None:
            raise InputError("These steps have no actions, and this method needs them. Use MAGAIL.")
        return self.action

    @property
    def ended(self) -> Tensor:
        """`terminated`, also where it was left out."""
        if self.terminated is None:
            return self.state.new_zeros(len(self), dtype=torch.bool)
        return self.terminated


class Expert(Protocol):
    """Demonstrations or motion clips. Samples are drawn on the CPU."""

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        """That many steps, drawn at random."""

    def sample_states(self, count: int, generator: torch.Generator) -> Tensor:
        """States [count, state] for episodes to start from."""


@runtime_checkable
class Sequential(Protocol):
    """An expert whose states are in order."""

    def state_windows(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Successive states [count, frames, state]."""


@runtime_checkable
class Episodic(Protocol):
    """An expert whose episodes begin where the env's do."""

    def sample_starts(self, count: int, opening_prob: float, generator: torch.Generator) -> Tensor:
        """States [count, state], each from the opening of an episode with that probability."""


@runtime_checkable
class Chained(Protocol):
    """An expert that can give steps together with those that followed them."""

    def sample_chains(
        self, count: int, length: int, generator: torch.Generator
    ) -> tuple[Transitions, Tensor]:
        """Steps [length x count], and which of them [length, count] count.

        A chain that its episode's end cuts short repeats its last step, and repeats do not count.
        """


@runtime_checkable
class Spaceable(Protocol):
    """An expert that can give pairs of states that are several steps apart."""

    def spaced(self, steps: int) -> Expert:
        """The same data, with the states of a pair that many env steps apart."""
