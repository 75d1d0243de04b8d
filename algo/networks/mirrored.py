"""Layers that answer a mirrored observation with the mirrored action, or with the same value.

So what a body learns on its left holds on its right too, from half as many steps. They work on the
even and the odd part of their input, which a mirror leaves alone and negates. Each layer is then
two small matrices in place of one large one, at half the cost (van der Pol et al., 2020).
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from magail.envs.protocol import Mirror


class EvenAndOdd(nn.Module):
    """Turns columns into as many sums and differences of twins, with the even ones first.

    Attributes:
        sizes: How many are even, and how many odd.
    """

    matrix: Tensor  # a product with it takes a quarter of the time that picking the columns does

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        twins, signs = torch.tensor(mirror).T
        columns = torch.eye(len(mirror))
        images = signs[:, None] * columns[twins]
        is_first = torch.arange(len(mirror)) <= twins  # of its pair
        parts = [(columns + images)[is_first] / 2, (columns - images)[is_first] / 2]
        parts = [part[part.any(dim=1)] for part in parts]
        self.sizes = [len(part) for part in parts]
        self.register_buffer("matrix", torch.cat(parts), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.linear(rows, self.matrix)


class MirroredTrunk(nn.Module):
    """Hidden layers whose units come in pairs, which change places in a mirror.

    Args:
        inputs: What gave each block of its input.
        hidden: The units of each layer, both of a pair counted.
        invariant: Whether to give the sum of each of the last pairs, which a mirror leaves alone.
            Otherwise it gives the first unit of each, and then the second.
    """

    def __init__(
        self, inputs: Sequence[EvenAndOdd], hidden: tuple[int, ...], invariant: bool = False
    ) -> None:
        super().__init__()
        self.sizes = [size for block in inputs for size in block.sizes]
        self.invariant = invariant
        pairs = [math.ceil(units / 2) for units in hidden]
        of_even = itertools.pairwise([sum(self.sizes[::2]), *pairs])
        of_odd = itertools.pairwise([sum(self.sizes[1::2]), *pairs])
        self.even = nn.ModuleList(nn.Linear(*shape) for shape in of_even)
        self.odd = nn.ModuleList(nn.Linear(*shape, bias=False) for shape in of_odd)
        self.width = pairs[-1] if invariant else 2 * pairs[-1]

    def forward(self, encoded: Tensor) -> Tensor:
        blocks = encoded.split(self.sizes, dim=-1)
        even = torch.cat(blocks[::2], dim=-1)
        odd = torch.cat(blocks[1::2], dim=-1)
        for depth in range(len(self.even) - 1):
            first, second = self._pairs(depth, even, odd)
            even = first + second
            odd = first - second
        first, second = self._pairs(-1, even, odd)
        return first + second if self.invariant else torch.cat([first, second], dim=-1)

    def _pairs(self, depth: int, even: Tensor, odd: Tensor) -> tuple[Tensor, Tensor]:
        even = self.even[depth](even)
        odd = self.odd[depth](odd)
        return nn.functional.silu(even + odd), nn.functional.silu(even - odd)


class MirroredOutput(nn.Linear):
    """The actions from the first units of a `MirroredTrunk`, plus the others' mirror image."""

    twins: Tensor
    signs: Tensor

    def __init__(self, width: int, mirror: Mirror) -> None:
        super().__init__(width // 2, len(mirror))
        twins, signs = torch.tensor(mirror).T.contiguous()
        self.register_buffer("twins", twins, persistent=False)
        self.register_buffer("signs", signs.float(), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        first, second = input.chunk(2, dim=-1)
        weight = self.signs[:, None] * self.weight[self.twins]
        bias = self.signs * self.bias[self.twins]
        return super().forward(first) + nn.functional.linear(second, weight, bias)
