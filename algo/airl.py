"""AIRL (Fu et al. 2018), and the reward that it leaves behind."""

import dataclasses
from pathlib import Path

import torch
from torch import Tensor, nn

from magail.base import storage
from magail.base.errors import InputError
from magail.buffers.transitions import Transitions
from magail.envs.protocol import EnvSpec

from .config import HOLD_OPTIONS, DiscConfig
from .learner import read_model
from .magail import MAGAIL, GAILDiscrim
from .networks.distributions import distribution_for
from .networks.trunks import Trunk
from .normalizer import Normalizer


class AIRLDiscrim(GAILDiscrim):
    """The logit `g(s, a) + gamma * (1 - terminated) * h(s') - h(s) - log pi(a|s)`.

    A row is s, s', a, terminated, log pi, and the absorbing mark if that is on. `trunk` and
    `linear` are g. One normaliser serves s and s', as h must mean the same for both.
    """

    def __init__(self, spec: EnvSpec, config: DiscConfig, gamma: float) -> None:
        actions = distribution_for(spec).size
        inputs = spec.state_dim + (0 if config.state_only_reward else actions)
        # Its endings share one score, which must mean the same without the policy's log pi.
        super().__init__(inputs, dataclasses.replace(config, absorbing_hidden=0), "logit")
        self.sizes = [spec.state_dim, spec.state_dim, actions, 1, 1]
        self.gamma = gamma
        self.normalizer = Normalizer(spec.state_dim)
        self.potential = Trunk(spec.state_dim, config.disc_hidden, nn.ReLU)
        self.potential_linear = nn.Linear(self.potential.width, 1)

    def normalize(self, rows: Tensor) -> Tensor:
        size = self.sizes[0]
        halves = rows.tensor_split([size], dim=-1)
        return torch.cat(list(map(super().normalize, halves)), dim=-1)

    def g(self, state: Tensor, action: Tensor) -> Tensor:
        """The reward that transfers, of a raw state and an action's features."""
        return self._g(super().normalize(state), action)

    def _g(self, state: Tensor, action: Tensor) -> Tensor:
        if self.config.state_only_reward:
            return super().network(state)
        return super().network(torch.cat([state, action], dim=-1))

    def network(self, normalized: Tensor) -> Tensor:
        state, next_state, action, terminated, log_prob = normalized.split(self.sizes, dim=-1)
        terminated = terminated.detach()[..., 0]
        log_prob = log_prob.detach()[..., 0]
        potentials = self.potential_linear(self.potential(torch.stack([state, next_state])))
        here, there = potentials[..., 0]
        return self._g(state, action) + self.gamma * (1 - terminated) * there - here - log_prob


class AIRL(MAGAIL):
    """Adversarial inverse reinforcement learning, which recovers a reward from states and actions.

    The policy is paid the logit itself, so it maximises the learned reward plus its entropy.
    """

    preset_sections = "magail airl"
    # Its reward is for one step, and must mean the same when it is loaded alone.
    options = MAGAIL.options - {*HOLD_OPTIONS, "disc_speed_gain", "absorbing_hidden"}
    options |= {"state_only_reward"}
    needs_actions = True
    acts_on_expert_states = True
    disc: AIRLDiscrim

    def make_disc(self, width: int) -> GAILDiscrim:
        return AIRLDiscrim(self.spec, self.disc_config, self.config.gamma)

    def features(self, batch: Transitions) -> Tensor:
        action = self.actor.distribution.features(batch.known_action)
        log_prob = self._log_prob(batch.state, action)
        columns = [batch.state, batch.next_state, action, batch.ended[:, None], log_prob]
        return torch.cat(columns, dim=-1)

    @torch.no_grad()
    def _log_prob(self, state: Tensor, action: Tensor) -> Tensor:
        sample = self.actor.distribution.from_features(action)
        params = self.actor.params(self.actor.network_input(state))
        return self.actor.distribution.log_prob(params, sample)[:, None]

    def sample_policy(self, count: int) -> Tensor:
        """Replayed rows, with the log probability that the present policy gives them."""
        rows = super().sample_policy(count)
        state, _, action, _, log_prob = rows[:, : sum(self.disc.sizes)].split(self.disc.sizes, 1)
        log_prob[:] = self._log_prob(state, action)
        return rows


class LearnedReward(nn.Module):
    """The g of a saved AIRL run, plus what it learned that terminating is worth."""

    def __init__(self, path: Path | str) -> None:
        super().__init__()
        saved = read_model(Path(path))
        if "potential_linear.weight" not in saved.get("disc", {}):
            raise InputError(f"{path} holds no AIRL reward. Train one with --algo airl.")
        with storage.reading(path, "an AIRL model"), torch.random.fork_rng(devices=[]):
            self.spec = EnvSpec.from_dict(saved["spec"])
            config = DiscConfig.pick(saved["config"])
            self.disc = AIRLDiscrim(self.spec, config, saved["config"]["gamma"])
            self.disc.load_state_dict(saved["disc"])
        self.distribution = distribution_for(self.spec)

    @torch.no_grad()
    def forward(self, batch: Transitions) -> Tensor:
        state = batch.state[:, : self.spec.state_dim]
        reward = self.disc.g(state, self.distribution.features(batch.known_action))
        any_rows = self.disc.unmarked(state.new_zeros(len(state), sum(self.disc.sizes)))
        return reward + self.disc.ending_rewards(any_rows, batch.ended, self.disc.gamma)
