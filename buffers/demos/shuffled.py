"""Demonstrations whose observations list like things, such as landmarks, in no special order."""

import dataclasses
from dataclasses import dataclass

import torch

from ..transitions import Transitions
from .demonstrations import Demonstrations


@dataclass(frozen=True)
class Blocks:
    """`count` blocks of `width` columns, side by side from the column `start`."""

    start: int
    width: int
    count: int

    @property
    def columns(self) -> range:
        return range(self.start, self.start + self.count * self.width)


@dataclass(frozen=True)
class ShuffledDemonstrations(Demonstrations):
    """Each sampled step has the `blocks` in an order of its own."""

    blocks: tuple[Blocks, ...] = ()

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        steps, order = super().sample(count, generator), torch.arange(self.width).repeat(count, 1)
        for one in self.blocks:
            shuffled = torch.rand(count, one.count, generator=generator).argsort(dim=1)
            order[:, one.columns] = (
                torch.tensor(one.columns).view(one.count, -1)[shuffled].flatten(1)
            )
        before, after = (state.gather(1, order) for state in (steps.state, steps.next_state))
        return dataclasses.replace(steps, state=before, next_state=after)
