"""Inferring the expert's actions from its states, by a model of the agent's own steps.

This is the method of behavioural cloning from observation (Torabi et al., 2018).
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from magail.buffers.transitions import Transitions

from ..gail import actions_of
from ..learner import Learner
from ..networks.trunks import Trunk
from ..normalizer import Normalizer
from .fit import BATCH_SIZE, LEARNING_RATE, fit, linear_decay

HIDDEN = (128, 64)
STEPS = 800


class InverseDynamics(nn.Module):
    """From a state and its change to the output that an actor would have for the step's action."""

    def __init__(self, state_dim: int, outputs: int) -> None:
        super().__init__()
        self.normalizer = Normalizer(2 * state_dim)
        self.trunk = Trunk(2 * state_dim, HIDDEN, nn.SiLU)
        self.head = nn.Linear(self.trunk.width, outputs)
        # The linear path carries over to the expert's steps, which lie beyond those tried.
        self.shortcut = nn.Linear(2 * state_dim, outputs)

    @staticmethod
    def features(steps: Transitions) -> Tensor:
        """The raw inputs [B, 2 x state]."""
        return torch.cat([steps.state, steps.next_state - steps.state], dim=-1)

    def forward(self, normalized: Tensor) -> Tensor:
        return self.head(self.trunk(normalized)) + self.shortcut(normalized)

    def predict(self, steps: Transitions) -> Tensor:
        """The output [B, outputs] for raw steps."""
        return self(self.normalizer.normalize_torch(self.features(steps)))


def infer_actions(learner: Learner, tried: Sequence[Transitions], expert: Transitions) -> Tensor:
    """The likeliest action [B, action] of each of the expert's steps, in the env's units.

    Args:
        tried: The learner's own steps, with their actions.
    """
    distribution = learner.actor.distribution
    features = torch.cat([InverseDynamics.features(steps) for steps in tried])
    actions = distribution.from_env(torch.cat([actions_of(steps) for steps in tried]))
    with learner.seeded():
        model = InverseDynamics(learner.spec.state_dim, distribution.size).to(features.device)
    model.normalizer.update(features)
    inputs = model.normalizer.normalize_torch(features)

    def loss(rows: Tensor) -> Tensor:
        return -distribution.log_prob(distribution(model(inputs[rows])), actions[rows]).mean()

    batches = (
        torch.randint(len(inputs), (BATCH_SIZE,), generator=learner.generator) for _ in range(STEPS)
    )
    fit(loss, model.parameters(), batches, linear_decay(2 * LEARNING_RATE, STEPS))

    with torch.no_grad():
        output = model.predict(expert)
        return distribution.to_env(distribution.mode(distribution(output)))
