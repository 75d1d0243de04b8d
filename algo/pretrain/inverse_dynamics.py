"""The expert's actions: those that were recorded, or else those that its states imply.

They are inferred by a model of the agent's own steps, as in behavioural cloning from observation
(Torabi et al., 2018). The model goes on learning, so it improves as the agent nears the expert.
"""

import torch
from torch import Tensor, nn

from magail.buffers.replay import ReplayBuffer
from magail.buffers.transitions import Transitions

from .. import distributed
from ..learner import Learner, Metrics, StateDict, mean_metrics
from ..networks.trunks import Trunk
from ..normalizer import Normalizer
from ..soap import Soap
from .fit import BATCH_SIZE, LEARNING_RATE

HIDDEN = (128, 64)
MEMORY = 50_000  # of the agent's steps, from which half of a batch comes
RECENT = 5_000  # the newest of those, from which the other half comes
WARMUP_UPDATES = 300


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

    def forward(self, features: Tensor) -> Tensor:
        normalized = self.normalizer.normalize_torch(features)
        return self.head(self.trunk(normalized)) + self.shortcut(normalized)


class Labeller:
    """Gives the expert's steps their actions, for one learner to clone.

    Attributes:
        infers: Whether steps without actions are to come. If not, it learns nothing.
        is_ready: Whether it has been through `warm_up`.
    """

    def __init__(self, learner: Learner, infers: bool) -> None:
        self.learner = learner
        self.infers = infers
        self.is_ready = False
        self.sizes = [2 * learner.spec.state_dim, learner.actor.distribution.size]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(learner.config.seed)
            self.model = InverseDynamics(learner.spec.state_dim, self.sizes[1]).to(learner.device)
        self.optimizer = Soap(self.model.parameters(), LEARNING_RATE, max_norm=0)
        capacity = distributed.per_rank(MEMORY) if infers else 0
        self.own_steps = ReplayBuffer(capacity, sum(self.sizes), learner.device)

    def observe(self, steps: Transitions) -> None:
        """Remember steps that the agent took, with their actions."""
        if self.infers:
            taken = self.learner.actor.distribution.features(steps.known_action)
            self.own_steps.add(torch.cat([InverseDynamics.features(steps), taken], dim=1))

    def warm_up(self, expert: Transitions) -> None:
        """Fix the input statistics, from the agent's steps and these, and learn a first time."""
        self.is_ready = True
        if self.infers:
            self.model.normalizer.update(self.own_steps.stored[:, : self.sizes[0]])
            self.model.normalizer.update(InverseDynamics.features(expert))
            self.learn(WARMUP_UPDATES)

    def learn(self, updates: int) -> Metrics:
        """Take that many optimiser steps, on old and on new steps of the agent's."""
        if not self.infers:
            return {}
        distribution = self.learner.actor.distribution
        generator = self.learner.generator
        half = distributed.per_rank(BATCH_SIZE // 2)
        recent = distributed.per_rank(RECENT)
        logs = []
        for _ in range(updates):
            old = self.own_steps.sample(half, generator)
            new = self.own_steps.sample(half, generator, newest=recent)
            features, taken = torch.cat([old, new]).split(self.sizes, dim=1)
            params = distribution(self.model(features))
            loss = distribution.regression_loss(params, taken, robust=True)
            self.optimizer.descend(loss)
            logs.append({"Loss/inverse": loss.detach()})
        return mean_metrics(logs)

    @torch.no_grad()
    def labels(self, steps: Transitions) -> Tensor:
        """The features [B, size] of the steps' actions. Inferred choices are probabilities."""
        distribution = self.learner.actor.distribution
        if steps.action is not None:
            return distribution.features(steps.action)
        params = distribution(self.model(InverseDynamics.features(steps)))
        if self.learner.spec.discrete:
            return distribution.expected_features(params)
        return distribution.features(distribution.to_env(distribution.mode(params)))

    def state_dict(self) -> StateDict:
        return {
            "is_ready": self.is_ready,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "own_steps": self.own_steps.state_dict(),
        }

    def load_state_dict(self, saved: StateDict) -> None:
        """Nothing is saved of a run of version 3, which goes on with the labels that it has."""
        if saved:
            self.is_ready = saved["is_ready"]
            self.model.load_state_dict(saved["model"])
            self.optimizer.load_state_dict(saved["optimizer"])
            self.own_steps.load_state_dict(saved["own_steps"])
