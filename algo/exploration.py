"""How an off-policy method explores, and finds its way back to where the expert has been.

Demonstrations may never show a body on its back. There the discriminator's reward is flat, and
small noise does not even rock the body. So far from the expert's states the noise is wild, episodes
are short, and a penalty on the distance gives the critic a slope.
"""

import torch
from torch import Tensor, nn

from magail.buffers.transitions import Transitions

from . import distributed
from .collector import Collector, Draw
from .networks.actor import Actor
from .normalizer import moments

MOST_CORRELATION = 0.9  # of the noise, between one step and the next
FAR = 10.0  # a distance from the expert's range, below which there is no penalty and no wildness
WILDEST_AT = 30.0  # the distance
WILDEST_SCALE = 4.0  # on the noise
WILDEST_STEPS = 200  # for which an episode goes on that far away, on average
MANY_WILD = 0.4  # the share of wild envs from which every env's episodes are that short
PENALTY_DISTANCE = 30.0  # beyond `FAR`, at which the penalty is 1 against the imitation reward
MOST_PENALTY = 6.0
LEAST_SCALE = 0.01  # of a column's spread in random steps: its unit, if the expert holds it still


class ExpertRange(nn.Module):
    """The box that holds the expert's states. Until `fit`, every state is inside."""

    low: Tensor
    high: Tensor
    weight: Tensor

    def __init__(self, state_dim: int) -> None:
        super().__init__()
        for name in ("low", "high", "weight"):
            self.register_buffer(name, torch.zeros(state_dim))

    def fit(self, expert: Transitions, own: Transitions) -> None:
        """Measure it from steps of the expert's, and random ones of the agent's."""
        states = torch.cat([expert.state, expert.next_state])
        extremes = torch.cat(distributed.gather(torch.stack(states.cpu().aminmax(dim=0))))
        self.low.copy_(extremes.amin(dim=0))
        self.high.copy_(extremes.amax(dim=0))
        _, expert_variance, _ = moments(states)
        _, own_variance, _ = moments(own.state)
        change, _, _ = moments((own.next_state - own.state).abs())
        variance = expert_variance + LEAST_SCALE**2 * own_variance
        # No action helps with a column that stays as the reset drew it, such as a goal.
        self.weight.copy_(torch.where(change > 0, (variance + 1e-12).rsqrt(), 0.0))

    def distance(self, states: Tensor) -> Tensor:
        """How far states [B, state] lie outside, in the expert's standard deviations."""
        return ((states - states.clamp(self.low, self.high)) * self.weight).norm(dim=-1)

    def penalty(self, states: Tensor) -> Tensor:
        """[B]. It is 0 up to `FAR`, and then grows in proportion."""
        return ((self.distance(states) - FAR) / PENALTY_DISTANCE).clamp(0, MOST_PENALTY)

    def wildness(self, states: Tensor) -> Tensor:
        """[B], from 0 at `FAR` to 1."""
        return ((self.distance(states) - FAR) / (WILDEST_AT - FAR)).clamp(0, 1)


class Explorer(Collector):
    """A collector whose noise lasts, and that is wilder in the envs that have strayed."""

    expert_range: ExpertRange

    def draw(self, actor: Actor, steps: int) -> list[Draw]:
        draws = super().draw(actor, steps)
        wildness = self.expert_range.wildness(self.state)
        noise = torch.stack([draw.noise for draw in draws])
        if not actor.spec.discrete:
            noise = correlated_noise(noise, wildness)
        # The way back is learned from starts that are half way there, so those must come often.
        cut_rate = wildness.maximum((wildness.mean() / MANY_WILD).clamp(max=1))
        chance = torch.rand(len(cut_rate), generator=self.generator).to(self.device)
        draws[-1] = draws[-1]._replace(cut=chance < cut_rate * steps / WILDEST_STEPS)
        return [draw._replace(noise=own) for draw, own in zip(draws, noise, strict=True)]


def correlated_noise(noise: Tensor, wildness: Tensor) -> Tensor:
    """Independent noise [T, N, action] made to last, as a body's inertia would average it away.

    It lasts longer from the first env to the last. `wildness` [N] makes it longer and larger.
    """
    usual = torch.linspace(0, MOST_CORRELATION, len(wildness), device=noise.device)
    correlation = usual.lerp(torch.full_like(usual, MOST_CORRELATION), wildness)[:, None]
    fresh_share = (1 - correlation.square()).sqrt()
    steps = [noise[0]]
    for fresh in noise[1:]:
        steps.append(correlation * steps[-1] + fresh_share * fresh)
    return torch.stack(steps) * (1 + (WILDEST_SCALE - 1) * wildness[:, None])
