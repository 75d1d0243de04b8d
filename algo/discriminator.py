"""The discriminator's network. `magail.py` has its loss and the reward that it pays."""

from typing import Self

import torch
from torch import Tensor, nn

from .config import DiscConfig
from .networks.trunks import Trunk, output_width
from .normalizer import Normalizer
from .objectives import Objective


class Scorer(nn.Module):
    """What the loss needs of any discriminator."""

    linear: nn.Linear  # the output layer
    config: DiscConfig
    objective: Objective

    def get_disc_logit_weights(self) -> Tensor:
        """The output layer's weights, flat."""
        return self.linear.weight.flatten()

    def get_disc_weights(self) -> list[Tensor]:
        """The weights of each linear layer, flat."""
        return [layer.weight.flatten() for layer in self.modules() if isinstance(layer, nn.Linear)]


class Discriminator(Scorer):
    """Scores raw rows. It normalises them itself, so training and reward cannot disagree.

    Args:
        inputs: The columns of a row. With `config.absorbing` there is one more, which is 1 in the
            absorbing state that follows a termination (Kostrikov et al., 2019). That state keeps
            the other columns of the episode's last step, so a landing differs from a crash.
    """

    gain: Tensor | None  # [inputs], multiplies each normalised column
    # All absorbing states share a part of their score, which is a single number. It must move about
    # as fast as a whole network's output does, and stay finite when only one side ever ends.
    ABSORBING_GAIN = 5.0
    ABSORBING_LIMIT = 6.0

    def __init__(self, inputs: int, config: DiscConfig) -> None:
        super().__init__()
        self.config = config
        self.inputs = inputs
        self.normalizer = Normalizer(inputs)
        self.use_trunk(Trunk(inputs, config.disc_hidden, nn.ReLU))
        self.absorbing = nn.Parameter(torch.zeros(())) if config.absorbing else None
        self.ending = None
        if config.absorbing and config.absorbing_hidden:
            hidden = Trunk(inputs, (config.absorbing_hidden,), nn.ReLU)
            self.ending = nn.Sequential(hidden, nn.Linear(hidden.width, 1))
        self.register_buffer("gain", None, persistent=False)

    def use_trunk(self, trunk: nn.Module) -> Self:
        """Take these hidden layers, for `inputs` normalised columns, and a new output layer."""
        self.trunk = trunk
        self.linear = nn.Linear(output_width(trunk, self.inputs), 1)
        return self

    def forward(self, rows: Tensor) -> Tensor:
        """The scores [B] of raw rows."""
        return self.score(self.normalize(rows))

    def update_normalizer(self, rows: Tensor) -> None:
        """Let the normaliser see raw rows."""
        if self.absorbing is not None:
            rows = rows[rows[:, -1] == 0]
        if self.config.use_gail_norm:
            self.normalizer.update(rows[:, : self.normalizer.size])

    def normalize(self, rows: Tensor) -> Tensor:
        """Normalise the leading columns that the normaliser covers."""
        if not self.config.use_gail_norm:
            return rows
        size = self.normalizer.size
        normalized = self.normalizer.normalize_torch(rows[..., :size])
        if self.gain is not None:
            normalized = self.gain * normalized
        if rows.shape[-1] == size:
            return normalized
        return torch.cat([normalized, rows[..., size:]], dim=-1)

    def score(self, normalized: Tensor) -> Tensor:
        """The scores [B] of normalised rows."""
        if self.absorbing is None:
            return self.network(normalized)
        absorbed = normalized[..., -1] > 0
        features = normalized[..., :-1]
        scores = self.network(features)
        return scores.index_put((absorbed,), self.absorbing_score(features[absorbed]))

    def network(self, normalized: Tensor) -> Tensor:
        """The scores [B] of normalised rows that are not absorbing, without that mark."""
        return self.linear(self.trunk(normalized))[..., 0]

    def absorbing_score(self, normalized: Tensor) -> Tensor:
        """The scores [B] of the absorbing states after those last steps, without that mark."""
        assert self.absorbing is not None
        shared = self.ABSORBING_LIMIT * (self.ABSORBING_GAIN * self.absorbing).tanh()
        if self.ending is None:
            return shared.expand(len(normalized))
        return shared + self.ending(normalized)[..., 0]

    def unmarked(self, features: Tensor) -> Tensor:
        """Raw features [B, inputs] as the rows of steps that are not absorbing."""
        return features if self.absorbing is None else nn.functional.pad(features, (0, 1))

    def with_endings(self, rows: Tensor, terminated: Tensor) -> Tensor:
        """`rows`, and then the absorbing state of each step that `terminated`."""
        if self.absorbing is None:
            return rows
        absorbed = nn.functional.pad(rows[terminated, :-1], (0, 1), value=1.0)
        return torch.cat([rows, absorbed])
