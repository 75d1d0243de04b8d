"""Finds the blocks of an observation whose order makes no difference to the expert.

Shuffling them multiplies the demonstrations. Two neighbouring blocks count as interchangeable if
swapping them keeps the data's means and covariances, and if a model of the expert then predicts
episodes that it has not seen as well as before.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.demos.shuffled import Blocks

from .networks.trunks import Trunk
from .soap import Soap
from .warm_start import BATCH, RATE

WIDEST_BLOCK, WIDEST_STATE, FEWEST_EPISODES = 16, 256, 30  # beyond these, nothing is looked for
ROWS, HELD_OUT = 20_000, 0.25  # that are used at most, and the share of episodes that test
HIDDEN, STEPS = (128, 64), 600
SAME_MOMENT = 0.25  # in standard deviations, or their squares
SAME_ERROR = (1.25, 0.03)  # of each prediction: a factor, and a share of its variance on top


def interchangeable_blocks(demos: Demonstrations, discrete: bool) -> tuple[Blocks, ...]:
    size = demos.width
    if size > WIDEST_STATE or len(demos.lengths) < FEWEST_EPISODES:
        return ()
    rows = torch.randperm(len(demos), generator=torch.Generator().manual_seed(0))[:ROWS]
    table = _table(demos, rows, discrete)
    mean, covariance, scale = table.mean(dim=0), table.T.cov(), table.std(dim=0) + 1e-6
    pairs = [
        Blocks(start, width, 2)
        for width in range(1, WIDEST_BLOCK + 1)
        for start in range(size - 2 * width + 1)
    ]

    def swap(pair: Blocks) -> Tensor:
        order = torch.arange(table.shape[1])
        for columns in (torch.tensor(pair.columns), torch.tensor(pair.columns) + size):
            order[columns] = columns.roll(pair.width)
        return order

    def keeps_moments(pair: Blocks) -> bool:
        order = swap(pair)
        moved = (order != torch.arange(len(order))).nonzero()[:, 0]
        shifts = (mean[order] - mean) / scale
        changes = (covariance[order[moved]][:, order] - covariance[moved]) / scale[moved, None]
        varies = scale[[pair.columns[0], pair.columns[-1]]].min() > 1e-5
        return bool(varies and max(shifts.abs().max(), (changes / scale).abs().max()) < SAME_MOMENT)

    if not (pairs := list(filter(keeps_moments, pairs))):
        return ()
    held_out = demos.episode[rows] >= (1 - HELD_OUT) * len(demos.lengths)
    errors = _fitted((table[~held_out] - mean) / scale, size)
    allowed = SAME_ERROR[0] * errors((table[held_out] - mean) / scale) + SAME_ERROR[1]
    swapped = ((table[held_out][:, swap(pair)] - mean) / scale for pair in pairs)
    return _joined([p for p, s in zip(pairs, swapped, strict=True) if (errors(s) < allowed).all()])


def _table(demos: Demonstrations, rows: Tensor, discrete: bool) -> Tensor:
    """The state, its change, and any action."""
    columns = [demos.state[rows], (demos.next_state - demos.state)[rows]]
    if demos.action is not None and discrete:
        columns += map(nn.functional.one_hot, demos.action[rows].long().T)
    elif demos.action is not None:
        columns.append(demos.action[rows])
    return torch.cat(columns, dim=1).float()


@torch.enable_grad()
def _fitted(table: Tensor, inputs: int) -> Callable[[Tensor], Tensor]:
    """Predicts the later columns from the first. Returns what gives each one's squared error."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        trunk = Trunk(inputs, HIDDEN, nn.SiLU)
        model = nn.Sequential(trunk, nn.Linear(trunk.width, table.shape[1] - inputs))
        batches = torch.randint(len(table), (STEPS, BATCH))

    def errors(rows: Tensor) -> Tensor:
        return (model(rows[:, :inputs]) - rows[:, inputs:]).square().mean(dim=0)

    optimizer = Soap(model.parameters(), RATE, 0)
    for step, batch in enumerate(batches):
        optimizer.lr = RATE * (1 - step / STEPS)
        optimizer.descend(errors(table[batch]).mean())
    model.requires_grad_(False)
    return errors


def _joined(pairs: list[Blocks]) -> tuple[Blocks, ...]:
    """Chains of pairs that share a block. Of those that overlap, the one with most blocks stays."""
    chains: list[Blocks] = []
    for pair in pairs:
        count = 2
        while Blocks(pair.start + (count - 1) * pair.width, pair.width, 2) in pairs:
            count += 1
        chains.append(Blocks(pair.start, pair.width, count))
    kept: list[Blocks] = []
    for chain in sorted(chains, key=lambda one: -one.count):
        if not any(set(chain.columns) & set(other.columns) for other in kept):
            kept.append(chain)
    return tuple(sorted(kept, key=lambda one: one.start))
