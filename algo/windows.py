"""Rewards for windows of link poses. A raw row is a flattened window, then its length in frames."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from magail.buffers.motion.composition import MotionPart
from magail.buffers.rollout import RolloutBuffer

from .config import DiscConfig
from .discriminator import Scorer
from .networks.recurrent import WindowEncoder, valid_first
from .networks.trunks import Trunk
from .normalizer import Normalizer
from .objectives import OBJECTIVES, Ensemble, Margin
from .rewards import RewardTerm

OUTPUTS = 32


class WindowDiscrim(Scorer):
    """An ensemble of scores for raw windows [B, H, F], of which the last `lengths` frames count."""

    def __init__(self, inputs: int, config: DiscConfig) -> None:
        super().__init__()
        self.config, self.objective = config, Ensemble(OBJECTIVES.get(config.objective, Margin()))
        self.normalizer = Normalizer(inputs)
        self.encoder = WindowEncoder(inputs, config.disc_gru)
        self.trunk = Trunk(config.disc_gru, config.disc_hidden, nn.ReLU)
        self.linear = nn.Linear(self.trunk.width, OUTPUTS)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # the outputs begin unlike each other
                nn.init.orthogonal_(layer.weight, 1 if layer is self.linear else 2**0.5)
                nn.init.zeros_(layer.bias)

    def normalize(self, windows: Tensor, lengths: Tensor) -> Tensor:
        frames = valid_first(windows, lengths)
        return self.normalizer.normalize_torch(frames) if self.config.use_gail_norm else frames

    def score(self, normalized: Tensor, lengths: Tensor) -> Tensor:
        return self.linear(self.trunk(self.encoder(normalized, lengths)))

    def forward(self, windows: Tensor, lengths: Tensor) -> Tensor:
        return self.score(self.normalize(windows, lengths), lengths)

    def penalty(self, real: Tensor, fake: Tensor, lengths: Tensor, shares: Tensor) -> Tensor:
        """How far from 1 the summed scores' slope is, at blends of the two."""
        real, fake = self.normalize(real, lengths), self.normalize(fake, lengths)
        blend = real.lerp(fake, shares[:, None, None]).requires_grad_()
        (slope,) = torch.autograd.grad(self.score(blend, lengths).sum(), blend, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()


def as_rows(windows: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat([windows.flatten(1), lengths[:, None]], dim=1)


def as_windows(rows: Tensor, part: MotionPart) -> tuple[Tensor, Tensor]:
    return rows[:, :-1].unflatten(1, (part.horizon, -1)), rows[:, -1].long()


@dataclass
class WindowTerm(RewardTerm):
    """Its replay has one more column, for whether the part counted at that step."""

    part: MotionPart
    windows: tuple[Tensor, Tensor] = field(init=False)  # of the latest rollout, and their lengths

    def observe(self, buffer: RolloutBuffer) -> None:
        *self.windows, counts = self.features(self.part)  # type: ignore[assignment]
        self.replay.add(torch.cat([as_rows(*self.windows), counts[:, None]], dim=1))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Rows of the policy and of the expert, which the normaliser sees too."""
        kept = self.replay.rows[: len(self.replay)]
        chosen = torch.multinomial(kept[:, -1].cpu() + 1e-9, count, True, generator=self.generator)
        policy = kept[chosen, :-1]
        (fake, lengths), real = as_windows(policy, self.part), self.draw_expert(count)
        frames = valid_first(torch.cat([fake, real]), lengths.repeat(2))
        self.disc.normalizer.update(frames.flatten(0, 1))
        # The reference is cut to the policy's lengths, or a short window would give it away.
        return policy, as_rows(real, lengths)

    def score(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (fake, lengths), (real, _) = as_windows(policy, self.part), as_windows(expert, self.part)
        scores_pi, scores_exp = self.disc(torch.cat([fake, real]), lengths.repeat(2)).chunk(2)
        blends = torch.rand(len(fake), generator=self.generator).to(fake.device)
        return scores_pi, scores_exp, self.disc.penalty(real, fake, lengths, blends)


class PartDiscrims(nn.ModuleList):
    """A discriminator for each part, as one that scores all parts' rows laid side by side."""

    def __init__(self, parts: list[MotionPart], config: DiscConfig) -> None:
        super().__init__(WindowDiscrim(part.group.width, config) for part in parts)
        self.parts, self.widths = parts, [part.horizon * part.group.width + 1 for part in parts]

    def forward(self, rows: Tensor) -> Tensor:
        """[B, parts x 32]"""
        each = zip(self, rows.split(self.widths, dim=1), self.parts, strict=True)
        return torch.cat([disc(*as_windows(own, part)) for disc, own, part in each], dim=1)
