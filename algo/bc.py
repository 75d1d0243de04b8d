"""Behaviour cloning: a baseline, and a warm start for the other methods."""

from typing import Self

import torch

from magail.buffers.transitions import Expert
from magail.envs.protocol import EnvSpec

from . import distributed
from .config import PPOConfig
from .learner import Inputs, Learner, Metrics, mean_metrics


class BC(Learner):
    """Behaviour cloning, by maximum likelihood of the expert's actions.

    It uses no env, so its `steps` count the expert's samples.
    """

    preset_sections = "bc"
    options = frozenset(
        {"seed", "num_envs", "rollout_steps", "minibatch_size", "hidden", "log_std", "lr_actor"}
        | {"max_grad_norm", "policy_average", "optimizer"}
    )
    expert_kind = "steps"
    needs_actions = True
    acts_on_expert_states = True

    def __init__(
        self,
        buffer_exp: Expert,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(spec, config, device)
        self.buffer_exp = buffer_exp
        # A fitted deviation would be near 0, and leave a warm-started run nothing to explore with.
        self.actor.distribution.requires_grad_(False)

    @classmethod
    def build(cls, inputs: Inputs) -> Self:
        return cls(inputs.expert, inputs.spec, inputs.config, inputs.device)

    def iterate(self) -> Metrics:
        count = self.config.num_envs * self.config.rollout_steps
        batch = self.buffer_exp.sample(count, self.generator).to(self.device)
        self.actor.update_normalizer(batch.state)
        distribution = self.actor.distribution
        size = self.config.minibatch_size
        inputs = self.actor.network_input(batch.state)
        targets = distribution.from_env(batch.known_action)
        logs = []
        for encoded, target in zip(inputs.split(size), targets.split(size), strict=True):
            loss = -distribution.log_prob(self.actor.params(encoded), target).mean()
            self.optim_actor.descend(loss)
            logs.append({"Loss/actor": loss.detach()})
        self.steps += count * distributed.world_size()
        self.finish_update()
        return mean_metrics(logs)
