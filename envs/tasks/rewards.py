"""Rewards and penalties as named terms, which are weighted, added up and logged.

The penalties stay apart from the task's reward, as a method that only imitates pays them too.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from magail.base.errors import InputError, suggest
from magail.base.text import option_name

from ..physics.engine import Physics

REWARD_TAG = "RewardTerm"
PENALTY_TAG = "PenaltyTerm"
PENDING_STEPS = 64  # whose values the log adds up together, so that one step costs it nothing


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one step of N simulations did. Every term is a function of it."""

    physics: Physics  # after the step: `qpos` [N, nq], `qvel` [N, nv] and `model`
    action: Tensor  # [N, action]
    previous_action: Tensor  # [N, action], which means nothing where `age` is 0
    ctrl: Tensor  # [N, nu], what the action asked of the actuators
    before: Tensor  # [N, 1 or 2], where the body was on the floor, in metres
    after: Tensor  # [N, 1 or 2], and where it is now
    dt: float  # the seconds that the step took
    age: Tensor  # [N], the episode's env steps before this one
    fallen: Tensor  # [N]


@dataclass(frozen=True)
class Term:
    """One named part of a reward or of a penalty.

    Attributes:
        name: What `--reward-weights` and the log call it.
        function: From a step's outcome to a value [N] for each simulation.
        weight: What that value is multiplied by. A term of weight 0 is not computed.
        parts: If there are any, `function` gives a column for each [N, parts], and the value is
            their mean under these weights.
    """

    name: str
    function: Callable[[Outcome], Tensor]
    weight: float = 1.0
    parts: Mapping[str, float] = field(default_factory=dict)


class Remembering(abc.ABC):
    """A term's function that carries `values` [N, ...] from step to step."""

    key: str  # of those values in a checkpoint
    values: Tensor

    @abc.abstractmethod
    def __call__(self, step: Outcome) -> Tensor: ...

    @abc.abstractmethod
    def restart(self, mask: Tensor, physics: Physics, from_state: bool) -> None:
        """Begin again under `mask` [N]. `from_state` is set if the reset was to given states."""


class TermSum:
    """Terms that are added up, in their order. `tag` opens their names in the log."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.terms: dict[str, Term] = {}
        self._shares: dict[str, Tensor] = {}  # of the parts, on the terms' device

    def put(self, term: Term, device: torch.device) -> None:
        """Add a term, or replace the one of its name."""
        self.terms[term.name] = term
        if term.parts:
            weights = torch.tensor(list(term.parts.values()), dtype=torch.float32, device=device)
            self._shares[term.name] = weights / weights.sum()

    @property
    def active(self) -> list[Term]:
        """The terms that count."""
        return [term for term in self.terms.values() if term.weight]

    def __call__(self, step: Outcome, logged: dict[str, Tensor]) -> Tensor | None:
        """The weighted sum [N], or None if no term counts. Each term is written to `logged`."""
        total = None
        for term in self.active:
            tag = f"{self.tag}/{term.name}"
            value = term.function(step)
            if term.parts:
                for part, column in zip(term.parts, value.unbind(dim=1), strict=True):
                    logged[f"{tag}/{part}"] = column
                value = value @ self._shares[term.name]
            _check_shape(term, value, len(step.age))
            logged[tag] = term.weight * value
            total = logged[tag] if total is None else total + logged[tag]
        return total


def _check_shape(term: Term, value: object, count: int) -> None:
    if isinstance(value, Tensor) and value.shape == (count,):
        return
    given = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
    raise InputError(
        f"The term {term.name} returned {given}. It must return a tensor with one value for each "
        f"simulation, of the shape [{count}]."
    )


class TermLog:
    """The means of the terms over the steps that did not diverge. Only `means` waits for a GPU."""

    def __init__(self) -> None:
        self._pending: list[dict[str, Tensor]] = []
        self._diverged: list[Tensor] = []
        self._sums: dict[str, Tensor] = {}
        self._counts: dict[str, Tensor] = {}

    def add(self, values: dict[str, Tensor], diverged: Tensor) -> None:
        """Take in one step's values [N], by tag."""
        if self._pending and values.keys() != self._pending[0].keys():
            self._add_up()
        self._pending.append(values)
        self._diverged.append(diverged)
        if len(self._pending) >= PENDING_STEPS:
            self._add_up()

    def _add_up(self) -> None:
        if not self._pending:
            return
        diverged = torch.stack(self._diverged)
        count = (~diverged).sum()
        for tag in self._pending[0]:
            values = torch.stack([step[tag] for step in self._pending])
            self._sums[tag] = values.masked_fill(diverged, 0).sum() + self._sums.get(tag, 0)
            self._counts[tag] = count + self._counts.get(tag, 0)
        self._pending.clear()
        self._diverged.clear()

    def means(self) -> dict[str, float]:
        """Of the steps since the last call."""
        self._add_up()
        means = {}
        for tag, total in self._sums.items():
            if self._counts[tag]:
                means[tag] = float(total / self._counts[tag])
        self._sums.clear()
        self._counts.clear()
        return means


class Rewards:
    """All that a task pays: the terms of its reward, those of its penalty, and their log."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.reward = TermSum(REWARD_TAG)
        self.penalty = TermSum(PENALTY_TAG)
        self.log = TermLog()

    @property
    def names(self) -> list[str]:
        """Of every term and every part of one."""
        terms = [*self.reward.terms.values(), *self.penalty.terms.values()]
        return [name for term in terms for name in (term.name, *term.parts)]

    def add(self, term: Term, to: TermSum) -> None:
        """Add a new term to `reward` or to `penalty`."""
        for name in (term.name, *term.parts):
            if option_name(name) in map(option_name, self.names):
                raise InputError(f"This task has a term named {name}. Give yours another name.")
        to.put(term, self.device)

    def reweight(self, weights: Mapping[str, object]) -> None:
        """Give the terms and the parts that `weights` names those weights."""
        checked = _checked_weights(weights, self.names)
        for group in (self.reward, self.penalty):
            for term in list(group.terms.values()):
                parts = {part: checked.get(part, weight) for part, weight in term.parts.items()}
                if parts and (min(parts.values()) < 0 or not any(parts.values())):
                    raise InputError(
                        f"--reward-weights: {term.name} is a mean of {', '.join(parts)}, so their "
                        f"weights must be 0 or more, and not all 0. To drop it, set {term.name} "
                        "itself to 0."
                    )
                weight = checked.get(term.name, term.weight)
                group.put(dataclasses.replace(term, weight=weight, parts=parts), self.device)

    def __call__(self, step: Outcome, diverged: Tensor) -> tuple[Tensor, Tensor | None]:
        """The reward [N] of a step, and its penalty [N] if any term of that counts."""
        logged: dict[str, Tensor] = {}
        reward = self.reward(step, logged)
        penalty = self.penalty(step, logged)
        self.log.add(logged, diverged)
        if reward is None:
            reward = torch.zeros_like(step.after[:, 0])
        return reward, penalty

    @property
    def remembering(self) -> list[Remembering]:
        """The functions that count, and that have values to restart and to save."""
        functions = [term.function for term in (*self.reward.active, *self.penalty.active)]
        return [function for function in functions if isinstance(function, Remembering)]


def _checked_weights(given: Mapping[str, object], names: list[str]) -> dict[str, float]:
    """A user's weights, under the terms' own spelling of their names."""
    spellings = {option_name(name): name for name in names}
    weights: dict[str, float] = {}
    for typed, weight in given.items():
        name = spellings.get(option_name(typed))
        if name is None:
            raise InputError(
                f"--reward-weights: this task has no term {typed}.{suggest(str(typed), names)} "
                f"Its terms are {', '.join(names)}."
            )
        if name in weights:
            raise InputError(f"--reward-weights: {name} is set twice. Keep one.")
        if isinstance(weight, bool) or not isinstance(weight, int | float):
            raise InputError(f"--reward-weights: {name} must be a number, but got {weight!r}.")
        if not math.isfinite(weight):
            raise InputError(f"--reward-weights: {name} must be finite, but got {weight}.")
        weights[name] = float(weight)
    return weights
