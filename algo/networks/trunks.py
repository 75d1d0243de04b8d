"""Hidden layers."""

import copy
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from magail.buffers.demos.symmetric import Entities

from .recurrent import WindowEncoder, valid_first


class Trunk(nn.Sequential):
    """Linear layers of the `hidden` widths, each with its activation. `width` is the last's."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], activation: type[nn.Module]) -> None:
        super().__init__()
        for before, after in itertools.pairwise((inputs, *hidden)):
            self.extend([nn.Linear(before, after), activation()])
        self.width = (inputs, *hidden)[-1]


class RecurrentTrunk(nn.Module):
    """A GRU over the frames of an encoded window, then hidden layers, where the goal joins."""

    def __init__(
        self, frame: int, history: int, goal: int, gru: int, hidden: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.sizes = [frame * history, goal, 1]
        self.history = history
        self.encoder = WindowEncoder(frame, gru)
        self.layers = Trunk(gru + goal, hidden, nn.SiLU)
        self.width = self.layers.width

    def forward(self, encoded: Tensor) -> Tensor:
        frames, goal, missing = encoded.reshape(-1, encoded.shape[-1]).split(self.sizes, dim=1)
        lengths = self.history - missing[:, 0].long()
        read = self.encoder(valid_first(frames.unflatten(1, (self.history, -1)), lengths), lengths)
        return self.layers(torch.cat([read, goal], dim=1)).reshape(*encoded.shape[:-1], self.width)


class BlockTrunk(nn.Module):
    """Chooses among the first of the `blocks`, such as landmarks, whatever their order.

    Each candidate is paired with each of the other blocks, or else with its own kind. The same
    layers, half as wide as `hidden`, serve all pairs and all candidates, so few examples go far.
    """

    def __init__(self, inputs: int, blocks: Sequence[Entities], hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.candidates = blocks[0]
        self.partners = blocks[1:] or blocks
        self.rest = [c for c in range(inputs) if not any(c in one.columns for one in blocks)]
        own_width = len(self.rest) + self.candidates.width
        halved = tuple(math.ceil(width / 2) for width in hidden)
        pair_layers = halved[:-1] or halved
        self.width = halved[-1]
        self.pairs = nn.ModuleList(
            Trunk(own_width + partner.width, pair_layers, nn.SiLU) for partner in self.partners
        )
        self.each = Trunk(own_width + 2 * pair_layers[-1] * len(self.pairs), halved[-1:], nn.SiLU)
        self.score = nn.Linear(self.width, 1, bias=False)

    def forward(self, encoded: Tensor) -> Tensor:
        rows = encoded.reshape(-1, encoded.shape[-1])
        count = self.candidates.count
        rest = rows[:, None, self.rest].expand(-1, count, -1)
        own = torch.cat([rest, self.candidates.of(rows)], dim=2)  # [B, candidates, columns]
        parts = [own]
        for layers, partner in zip(self.pairs, self.partners, strict=True):
            theirs = partner.of(rows)[:, None].expand(-1, count, -1, -1)
            pairs = torch.cat([own[:, :, None].expand(-1, -1, partner.count, -1), theirs], dim=3)
            related = layers(pairs).mean(dim=2)
            parts += [related, related.mean(dim=1, keepdim=True).expand(-1, count, -1)]
        each = self.each(torch.cat(parts, dim=2))
        chosen = (self.score(each).softmax(dim=1) * each).sum(dim=1)
        return chosen.reshape(*encoded.shape[:-1], self.width)


@torch.no_grad()
def output_width(trunk: nn.Module, inputs: int) -> int:
    """The columns that a trunk gives. A user's is found by a trial on a copy."""
    if isinstance(trunk, Trunk | RecurrentTrunk | BlockTrunk):
        return trunk.width
    with torch.random.fork_rng(devices=[]):
        return copy.deepcopy(trunk).cpu()(torch.zeros(2, inputs)).shape[-1]
