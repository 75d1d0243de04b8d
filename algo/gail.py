"""GAIL (Ho and Ermon 2016)."""

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions

from .magail import MAGAIL


class GAIL(MAGAIL):
    """Generative adversarial imitation: the discriminator sees a state and the executed action."""

    preset_sections = "magail gail"
    needs_actions = True

    def features(self, batch: Transitions) -> Tensor:
        action = self.actor.distribution.features(batch.known_action)
        return torch.cat([self.state_features(batch.state), action], dim=-1)
