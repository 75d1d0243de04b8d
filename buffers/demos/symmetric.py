"""Demonstrations that stay valid when like entities are permuted, or in a mirror."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..transitions import Transitions
from .demonstrations import Demonstrations


@dataclass(frozen=True)
class Entities:
    """Interchangeable entities in a state, such as landmarks or other agents.

    There are `count` of them, each `width` columns wide, side by side from the column `start`.
    """

    start: int
    width: int
    count: int

    @property
    def columns(self) -> range:
        """The columns of the state that the entities take."""
        return range(self.start, self.start + self.count * self.width)

    def of(self, rows: Tensor) -> Tensor:
        """The entities [N, count, width] in states [N, state]."""
        return rows[:, self.start : self.columns.stop].reshape(-1, self.count, self.width)


@dataclass(frozen=True, eq=False)
class Mirror:
    """Matrices that reflect a state, and an action about the `middle` of its bounds."""

    name: str
    of_state: Tensor  # [state, state]
    of_action: Tensor  # [action, action]
    middle: Tensor  # [action]

    def __call__(self, steps: Transitions, mask: Tensor) -> Transitions:
        """Reflect the steps where `mask` [N, 1] is set."""
        state = torch.where(mask, steps.state @ self.of_state, steps.state)
        next_state = torch.where(mask, steps.next_state @ self.of_state, steps.next_state)
        action = steps.action
        if action is not None:
            reflected = self.middle + (action - self.middle) @ self.of_action
            action = torch.where(mask, reflected, action)
        return Transitions(state, next_state, action, steps.terminated)


@dataclass(frozen=True)
class SymmetricDemonstrations(Demonstrations):
    """Demonstrations whose samples are augmented by the symmetries of the task."""

    blocks: tuple[Entities, ...] = ()
    mirrors: tuple[Mirror, ...] = ()

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        """Steps whose entities are each in a random order. Each mirror reflects half of them."""
        steps = super().sample(count, generator)
        for mirror in self.mirrors:
            steps = mirror(steps, torch.rand(count, 1, generator=generator) < 0.5)
        order = torch.arange(self.width).repeat(count, 1)
        for entities in self.blocks:
            permutations = torch.rand(count, entities.count, generator=generator).argsort(dim=1)
            columns = torch.tensor(entities.columns).view(entities.count, -1)
            order[:, entities.columns] = columns[permutations].flatten(1)
        state = steps.state.gather(1, order)
        next_state = steps.next_state.gather(1, order)
        return Transitions(state, next_state, steps.action, steps.terminated)
