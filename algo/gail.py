"""GAIL (Ho and Ermon 2016)."""

import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.buffers.transitions import Transitions

from .magail import MAGAIL


def actions_of(batch: Transitions) -> Tensor:
    """The actions [B, action] of steps that must have them."""
    if batch.action is None:
        raise InputError("These samples have no actions, and this method needs them. Use MAGAIL.")
    return batch.action


class GAIL(MAGAIL):
    """Generative adversarial imitation: the discriminator sees a state and the executed action."""

    preset_sections = "magail gail"
    needs_actions = True

    def features(self, batch: Transitions) -> Tensor:
        action = self.actor.distribution.features(actions_of(batch))
        return torch.cat([self.state_features(batch.state), action], dim=-1)
