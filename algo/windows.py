"""ICCGAN's discriminators, which score windows of link poses.

Shapes are written with B windows of H frames of F features. As a raw row, a window is flattened,
and followed by the number of its frames that belong to the episode.
"""

import torch
from torch import Tensor, nn

from magail.buffers.motion.composition import MotionPart

from .config import DiscConfig
from .discriminator import Scorer
from .magail import OBJECTIVES
from .networks.recurrent import WindowEncoder, valid_first
from .networks.trunks import Trunk
from .normalizer import Normalizer

OUTPUTS = 32  # of each discriminator, which is so an ensemble


class WindowDiscrim(Scorer):
    """An ensemble of scores for raw windows [B, H, F], of which the last `lengths` frames count."""

    def __init__(self, inputs: int, config: DiscConfig) -> None:
        super().__init__()
        self.config = config
        self.objective = OBJECTIVES.get(config.objective, OBJECTIVES["hinge"])
        self.normalizer = Normalizer(inputs)
        self.encoder = WindowEncoder(inputs, config.disc_gru)
        self.trunk = Trunk(config.disc_gru, config.disc_hidden, nn.ReLU)
        self.linear = nn.Linear(self.trunk.width, OUTPUTS)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # so that the outputs begin unlike each other
                gain = 1 if layer is self.linear else 2**0.5
                nn.init.orthogonal_(layer.weight, gain)
                nn.init.zeros_(layer.bias)

    def forward(self, windows: Tensor, lengths: Tensor) -> Tensor:
        """The scores [B, 32]."""
        return self.score(self.normalize(windows, lengths), lengths)

    def reward(self, windows: Tensor, lengths: Tensor) -> Tensor:
        """The mean [B] of the ensemble's rewards."""
        return self.objective.reward(self(windows, lengths)).mean(dim=-1)

    def normalize(self, windows: Tensor, lengths: Tensor) -> Tensor:
        """The windows normalised, with the frames that count in front."""
        frames = valid_first(windows, lengths)
        return self.normalizer.normalize_torch(frames) if self.config.use_gail_norm else frames

    def score(self, normalized: Tensor, lengths: Tensor) -> Tensor:
        """The scores [B, 32] of what `normalize` gave."""
        return self.linear(self.trunk(self.encoder(normalized, lengths)))

    def penalty(self, real: Tensor, fake: Tensor, lengths: Tensor, shares: Tensor) -> Tensor:
        """How far from 1 the summed scores' slope is, at blends with those `shares` [B] of fake."""
        real = self.normalize(real, lengths)
        fake = self.normalize(fake, lengths)
        blend = real.lerp(fake, shares[:, None, None]).requires_grad_()
        (slope,) = torch.autograd.grad(self.score(blend, lengths).sum(), blend, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()


def as_rows(windows: Tensor, lengths: Tensor) -> Tensor:
    """Windows [B, H, F] and their lengths [B] as raw rows."""
    return torch.cat([windows.flatten(1), lengths[:, None]], dim=1)


def as_windows(rows: Tensor, part: MotionPart) -> tuple[Tensor, Tensor]:
    """The reverse of `as_rows`."""
    return rows[:, :-1].unflatten(1, (part.horizon, -1)), rows[:, -1].long()


class PartDiscrims(nn.ModuleList):
    """A discriminator for each body part, as one that scores all parts' rows side by side."""

    def __init__(self, parts: list[MotionPart], config: DiscConfig) -> None:
        super().__init__(WindowDiscrim(part.group.width, config) for part in parts)
        self.parts = parts
        self.widths = [part.horizon * part.group.width + 1 for part in parts]

    def by_part(self, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each part's windows and their lengths."""
        each = zip(rows.split(self.widths, dim=1), self.parts, strict=True)
        return [as_windows(own, part) for own, part in each]

    def forward(self, rows: Tensor) -> Tensor:
        """The scores [B, parts x 32]."""
        each = zip(self, self.by_part(rows), strict=True)
        return torch.cat([disc(windows, lengths) for disc, (windows, lengths) in each], dim=1)
