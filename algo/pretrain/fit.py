"""The one loop of supervised learning."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from ..optimizer import Optimizer
from ..soap import Soap

BATCH_SIZE = 256
LEARNING_RATE = 2e-3


def fit(
    loss: Callable[[Tensor], Tensor],
    weights: Iterable[nn.Parameter],
    batches: Iterable[Tensor],
    schedule: Callable[[int], float],
    optimizer_type: type[Optimizer] = Soap,
) -> None:
    """Take one optimiser step for each batch.

    Args:
        loss: Of a batch.
        batches: The row indices of each.
        schedule: The learning rate at a step, which is counted from 0.
    """
    optimizer = optimizer_type(weights, schedule(0), max_norm=0)
    for step, rows in enumerate(batches):
        optimizer.lr = schedule(step)
        optimizer.descend(loss(rows))


def linear_decay(first_rate: float, steps: int) -> Callable[[int], float]:
    """The schedule that falls from `first_rate` to 0 over that many steps."""
    return lambda step: first_rate * (1 - step / steps)
