"""Finds the changes of an observation that make no difference to the expert.

They multiply the demonstrations. A change counts if it keeps the data's means and covariances, and
if a model of the expert then predicts episodes that it has not seen as well as before.
"""

import functools
from collections.abc import Iterator, Sequence

import scipy  # which loads `optimize` only once it is used
import torch
from torch import Tensor, nn

from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.demos.symmetric import Entities, Mirror
from magail.envs.protocol import EnvSpec

from ..networks.trunks import Trunk
from ..pretrain.fit import BATCH_SIZE, LEARNING_RATE, fit, linear_decay

# Beyond these three limits, nothing is looked for.
WIDEST_BLOCK = 16
WIDEST_STATE = 256
FEWEST_EPISODES = 30
ROWS = 20_000  # the most that are used
HELD_OUT = 0.25  # the share of episodes on which a change is tested
HIDDEN = (128, 64)
STEPS = 600
SAME_MOMENT = 0.25  # in standard deviations, or their squares
SAME_ERROR = (1.25, 0.03)  # of each prediction: a factor, and a share of its variance on top
AXES = "xyz"


def symmetries(
    demos: Demonstrations, spec: EnvSpec
) -> tuple[tuple[Entities, ...], tuple[Mirror, ...]]:
    """Neighbouring blocks that may be swapped, and if those are vectors, the mirrors of space."""
    if demos.width > WIDEST_STATE or len(demos.lengths) < FEWEST_EPISODES:
        return (), ()
    steps = _Steps(demos, spec)
    blocks = _joined(list(_swappable(steps)))
    if demos.action is not None and spec.discrete:
        return blocks, ()
    return blocks, tuple(_mirrors(steps, blocks))


class _Steps:
    """Rows of the state, its change and any action, on which changes are tried."""

    def __init__(self, demos: Demonstrations, spec: EnvSpec) -> None:
        rows = torch.randperm(len(demos), generator=torch.Generator().manual_seed(0))[:ROWS]
        self.size = demos.width
        self.table = _table(demos, rows, spec.discrete)
        self.middle = ((torch.tensor(spec.action_low) + torch.tensor(spec.action_high)) / 2).float()
        self.mean = self.table.mean(dim=0)
        self.scale = self.table.std(dim=0) + 1e-6
        self.covariance = self.table.T.cov()
        self.held_out = demos.episode[rows] >= (1 - HELD_OUT) * len(demos.lengths)

    def keeps_moments(self, order: Tensor, signs: Tensor) -> bool:
        """Whether the columns in that `order` and with those `signs` are like the first ones."""
        own = torch.arange(len(order))
        scale = self.scale[: len(order)]
        moved = own[(order != own) | (signs < 0)]
        shifts = (signs * self.mean[order] - self.mean[own]) / scale
        changed = signs[moved, None] * self.covariance[order[moved]][:, order] * signs
        changes = (changed - self.covariance[moved][:, own]) / scale[moved, None] / scale
        return bool(max(shifts.abs().max(), changes.abs().max()) < SAME_MOMENT)

    @functools.cached_property
    def _model(self) -> nn.Module:
        return _fitted((self.table[~self.held_out] - self.mean) / self.scale, self.size)

    def predicted(self, states: Tensor) -> Tensor:
        """The later columns, standardised."""
        return self._model((states - self.mean[: self.size]) / self.scale[: self.size])

    def _errors(self, rows: Tensor) -> Tensor:
        later = ((rows - self.mean) / self.scale)[:, self.size :]
        return (self.predicted(rows[:, : self.size]) - later).square().mean(dim=0)

    @functools.cached_property
    def _allowed(self) -> Tensor:
        return SAME_ERROR[0] * self._errors(self.table[self.held_out]) + SAME_ERROR[1]

    def predicts(self, changed: Tensor) -> bool:
        """Whether those rows are predicted as well as the held-out ones that they were made of."""
        return bool((self._errors(changed) < self._allowed).all())


def _swappable(steps: _Steps) -> Iterator[Entities]:
    size = steps.size
    signs = torch.ones(steps.table.shape[1])
    for width in range(1, WIDEST_BLOCK + 1):
        for start in range(size - 2 * width + 1):
            pair = Entities(start, width, 2)
            order = torch.arange(len(signs))
            for columns in (torch.tensor(pair.columns), torch.tensor(pair.columns) + size):
                order[columns] = columns.roll(width)
            if (
                steps.scale[[start, pair.columns[-1]]].min() > 1e-5
                and steps.keeps_moments(order, signs)
                and steps.predicts(steps.table[steps.held_out][:, order])
            ):
                yield pair


def _mirrors(steps: _Steps, blocks: Sequence[Entities]) -> Iterator[Mirror]:
    """Takes the whole state to be vectors that are as wide as the blocks."""
    if not blocks:
        return
    size = steps.size
    width = blocks[0].width
    if width not in (2, 3) or size % width or any(one.start % width for one in blocks):
        return
    same = torch.eye(width)
    tried = {f"-{AXES[axis]}": same - 2 * same[axis].diag() for axis in range(width)}
    tried["x and y swapped"] = same[[1, 0, 2][:width]]
    states, changes, actions = steps.table[steps.held_out].tensor_split([size, 2 * size], dim=1)
    for name, of_vector in tried.items():
        of_state = torch.block_diag(*[of_vector] * (size // width))
        both = torch.block_diag(of_state, of_state)
        if not steps.keeps_moments(both.abs().argmax(dim=0), both.sum(dim=0)):
            continue
        of_action = _matched(actions, steps.predicted(states @ of_state)[:, size:])
        middle = steps.middle[: actions.shape[1]]
        reflected = [states @ of_state, changes @ of_state, middle + (actions - middle) @ of_action]
        if steps.predicts(torch.cat(reflected, dim=1)):
            yield Mirror(name, of_state, of_action, middle)


def _matched(given: Tensor, wanted: Tensor) -> Tensor:
    """The signed permutation that makes the columns of the one most like those of the other."""
    given, wanted = (nn.functional.normalize(t - t.mean(dim=0), dim=0) for t in (given, wanted))
    likeness = given.T @ wanted
    pairs = scipy.optimize.linear_sum_assignment(likeness.abs(), maximize=True)
    matrix = torch.zeros_like(likeness)
    matrix[pairs] = torch.where(likeness[pairs] < 0, -1.0, 1.0)
    return matrix


def _table(demos: Demonstrations, rows: Tensor, discrete: bool) -> Tensor:
    """The state, its change, and any action."""
    columns = [demos.state[rows], (demos.next_state - demos.state)[rows]]
    if demos.action is not None and discrete:
        columns += map(nn.functional.one_hot, demos.action[rows].long().T)
    elif demos.action is not None:
        columns.append(demos.action[rows])
    return torch.cat(columns, dim=1).float()


@torch.enable_grad()
def _fitted(table: Tensor, inputs: int) -> nn.Module:
    """Predicts the later columns from the first."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        trunk = Trunk(inputs, HIDDEN, nn.SiLU)
        model = nn.Sequential(trunk, nn.Linear(trunk.width, table.shape[1] - inputs))
        batches = torch.randint(len(table), (STEPS, BATCH_SIZE))

    def loss(batch: Tensor) -> Tensor:
        rows = table[batch]
        return (model(rows[:, :inputs]) - rows[:, inputs:]).square().mean()

    fit(loss, model.parameters(), batches, linear_decay(LEARNING_RATE, STEPS))
    return model.requires_grad_(False)


def _joined(pairs: list[Entities]) -> tuple[Entities, ...]:
    """Chains of pairs that share a block. Of those that overlap, the one with most blocks stays."""
    chains: list[Entities] = []
    for pair in pairs:
        count = 2
        while Entities(pair.start + (count - 1) * pair.width, pair.width, 2) in pairs:
            count += 1
        chains.append(Entities(pair.start, pair.width, count))
    kept: list[Entities] = []
    for chain in sorted(chains, key=lambda one: -one.count):
        if not any(set(chain.columns) & set(other.columns) for other in kept):
            kept.append(chain)
    return tuple(sorted(kept, key=lambda one: one.start))
