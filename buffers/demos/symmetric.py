"""Demonstrations that hold as well in another order of like things, or in a mirror."""

from dataclasses import dataclass

import torch
from torch import Tensor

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

    def of(self, rows: Tensor) -> Tensor:
        """[N, count, width]"""
        return rows[:, self.start : self.columns.stop].reshape(-1, self.count, self.width)


@dataclass(frozen=True, eq=False)
class Mirror:
    """Matrices that reflect a state, and an action about the `middle` of its bounds."""

    name: str
    of_state: Tensor
    of_action: Tensor
    middle: Tensor

    def __call__(self, steps: Transitions, mask: Tensor) -> Transitions:
        """Reflects the steps where `mask` [N, 1] is set."""
        states = (steps.state, steps.next_state)
        before, after = (torch.where(mask, state @ self.of_state, state) for state in states)
        if (action := steps.action) is not None:
            reflected = self.middle + (action - self.middle) @ self.of_action
            action = torch.where(mask, reflected, action)
        return Transitions(before, after, action, steps.terminated)


@dataclass(frozen=True)
class SymmetricDemonstrations(Demonstrations):
    """Each sampled step has the `blocks` in an order of its own, and half are in each mirror."""

    blocks: tuple[Blocks, ...] = ()
    mirrors: tuple[Mirror, ...] = ()

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        steps, order = super().sample(count, generator), torch.arange(self.width).repeat(count, 1)
        for mirror in self.mirrors:
            steps = mirror(steps, torch.rand(count, 1, generator=generator) < 0.5)
        for one in self.blocks:
            shuffled = torch.rand(count, one.count, generator=generator).argsort(dim=1)
            order[:, one.columns] = (
                torch.tensor(one.columns).view(one.count, -1)[shuffled].flatten(1)
            )
        before, after = (state.gather(1, order) for state in (steps.state, steps.next_state))
        return Transitions(before, after, steps.action, steps.terminated)
