"""Cloning beside PPO in any env, also one that cannot be put into an expert's state."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Expert, Sequential, Transitions

from ..learner import Learner, Metrics
from .cloning import CloningLoss, pretrain
from .inverse_dynamics import Labeller

EXPLORED_SHARE = 0.1  # of `--rehearse`: the steps that the inverse model first learns from
EXPLORING_LOG_STD = 0.7  # as the expert's actions may be as far out as the bounds
MAX_ROLLOUTS = 50  # that are spent on those steps, as a team may hardly appear
STEPS_AN_UPDATE = 128  # of the agent, for each later update of the inverse model
USUAL_WEIGHT = 0.5  # what the usual action counts for in resampling, against the mean of all
INPUT_NOISE = 0.02  # in standard deviations


class Cloner:
    """Makes examples of the expert's steps, with the actions that a `Labeller` gives them.

    Args:
        buffer: Where the learner's rollouts go.
    """

    def __init__(self, learner: Learner, expert: Expert, buffer: RolloutBuffer) -> None:
        self.learner = learner
        self.expert = expert
        self.buffer = buffer
        spans_steps = learner.actor.history > 1 or learner.config.hold_actions > 1
        self.windows = expert if spans_steps and isinstance(expert, Sequential) else None
        has_actions = expert.sample(1, torch.Generator()).action is not None
        self.labeller = Labeller(learner, infers=self.windows is not None or not has_actions)

    def observe(self) -> None:
        """Show the labeller the rollout that is in the buffer."""
        self.labeller.observe(self.buffer.transitions()[self.buffer.valid.flatten()])

    def learn(self) -> Metrics:
        """Bring the labeller up to date with the rollout that is in the buffer."""
        self.observe()
        return self.labeller.learn(math.ceil(self.buffer.valid.numel() / STEPS_AN_UPDATE))

    def warm_up(self) -> None:
        """Make the labeller ready, and pretrain the actor unless it comes from a model."""
        count = self.learner.config.rehearse
        _, steps = self._draw(max(len(self.labeller.own_steps), 1))
        self.labeller.warm_up(steps)
        if self.learner.actor.is_blank:
            pretrain(self.learner, self.examples(count))

    @torch.no_grad()
    def examples(self, count: int) -> CloningLoss:
        """That many, drawn at random and labelled as well as is now possible."""
        obs, steps = self._draw(count)
        labels = self.labeller.labels(steps)
        targets = self.learner.actor.distribution.from_features(labels)
        rows = self._favouring_unusual(targets)
        inferred = steps.action is None
        return CloningLoss(
            obs[rows], targets[rows], INPUT_NOISE, charbonnier=True, inferred=inferred
        )

    def _draw(self, count: int) -> tuple[Tensor, Transitions]:
        """What the actor would have seen before some of the expert's steps, and those steps."""
        learner = self.learner
        actor = learner.actor
        if self.windows is None:
            steps = self.expert.sample(count, learner.generator).to(learner.device)
            return actor.stack_frames(steps.state), steps
        repeat = learner.action_repeat
        states = self.windows.state_windows(count, actor.history * repeat + 1, learner.generator)
        *seen, following = states[:, ::repeat].to(learner.device).unbind(dim=1)
        obs = None
        for state in seen:
            obs = actor.stack_frames(state, obs)
        assert obs is not None
        return obs, Transitions(seen[-1], following)

    def _favouring_unusual(self, targets: Tensor) -> Tensor:
        """Rows drawn by how far each action is from the usual one, as an expert may mostly rest."""
        if self.learner.spec.discrete:
            return torch.arange(len(targets))
        targets = targets.cpu()
        distances = (targets - targets.median(dim=0).values).square().sum(dim=1)
        weights = distances + USUAL_WEIGHT * distances.mean() + 1e-9
        generator = self.learner.generator
        return torch.multinomial(weights, len(weights), replacement=True, generator=generator)


def warm_up_together(cloners: Sequence[Cloner], collect: Callable[[], object]) -> None:
    """Explore for the sake of the labellers, and then warm each cloner up.

    Args:
        collect: Fills the buffers of all of them with a rollout.
    """
    inferring = [one for one in cloners if one.labeller.infers]
    if inferring:
        _explore(inferring, collect)
    for cloner in cloners:
        if len(cloner.labeller.own_steps) or not cloner.labeller.infers:
            cloner.warm_up()


def _explore(cloners: Sequence[Cloner], collect: Callable[[], object]) -> None:
    """A blank actor acts wildly. One from a model is near the expert already, and acts as usual."""
    actors = [one.learner.actor for one in cloners if one.learner.actor.is_blank]
    for actor in actors:
        actor.distribution.set_noise(EXPLORING_LOG_STD)

    config = cloners[0].learner.config
    for _ in range(MAX_ROLLOUTS):
        collect()
        for cloner in cloners:
            cloner.observe()
        if min(one.labeller.own_steps.added for one in cloners) >= EXPLORED_SHARE * config.rehearse:
            break

    for actor in actors:
        actor.distribution.set_noise(config.log_std)
