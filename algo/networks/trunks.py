"""Hidden layers."""

import copy
import itertools

import torch
from torch import Tensor, nn

from .recurrent import WindowEncoder, valid_first


class Trunk(nn.Sequential):
    """Hidden layers."""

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
        self.sizes, self.history = [frame * history, goal, 1], history
        self.encoder = WindowEncoder(frame, gru)
        self.layers = Trunk(gru + goal, hidden, nn.SiLU)
        self.width = self.layers.width

    def forward(self, encoded: Tensor) -> Tensor:
        frames, goal, missing = encoded.reshape(-1, encoded.shape[-1]).split(self.sizes, dim=1)
        lengths = self.history - missing[:, 0].long()
        read = self.encoder(valid_first(frames.unflatten(1, (self.history, -1)), lengths), lengths)
        return self.layers(torch.cat([read, goal], dim=1)).reshape(*encoded.shape[:-1], self.width)


@torch.no_grad()
def output_width(trunk: nn.Module, inputs: int) -> int:
    """Found by a trial, which leaves no trace in the layers."""
    if isinstance(trunk, Trunk | RecurrentTrunk):
        return trunk.width
    with torch.random.fork_rng(devices=[]):
        return copy.deepcopy(trunk).cpu()(torch.zeros(2, inputs)).shape[-1]
