"""AMP: adversarial motion priors (Peng et al. 2021)."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions
from magail.envs.features.style import StyleFeatures

from .learner import Inputs, Losses
from .magail import MAGAIL, GAILDiscrim

LOSS_SETTINGS: dict[str, Any] = {
    "disc_coef": 1.0,
    "disc_grad_penalty": 5.0,
    "disc_logit_reg": 0.0,
    "disc_weight_decay": 0.0,
    "disc_score_reg": 1e-4,
    "disc_max_grad_norm": 1.0,
    "lr_disc": 1e-4,
    "replay_size": 100_000,
}
PAPER_SETTINGS: dict[str, Any] = LOSS_SETTINGS | {"epoch_disc": 8, "batch_size": 512}


class AMP(MAGAIL):
    """Adversarial motion priors: MAGAIL with a least-squares discriminator of a motion's style.

    Args:
        style: A function from states to the features that the discriminator sees of each frame,
            such as an env's `StyleFeatures`. Without it the discriminator sees the states.
    """

    preset_sections = "magail amp"
    defaults = LOSS_SETTINGS
    expert_kind = "motion"
    disc_ignores_actor = True

    def __init__(
        self, *args: Any, style: Callable[[Tensor], Tensor] | None = None, **options: Any
    ) -> None:
        self.style = style
        super().__init__(*args, **PAPER_SETTINGS | options)

    @classmethod
    def build(cls, inputs: Inputs, **more: Any) -> Self:
        if inputs.rig:
            more["style"] = StyleFeatures(inputs.rig)
        return super().build(inputs, **more)

    def make_disc(self, width: int) -> GAILDiscrim:
        return GAILDiscrim(width, self.disc_config, "least-squares")

    def features(self, batch: Transitions) -> Tensor:
        if self.style is None:
            return super().features(batch)
        return self.style(torch.stack([batch.state, batch.next_state], dim=-2)).flatten(-2)

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> Losses:
        metrics = super().score_metrics(scores_pi, scores_exp)
        reward = self.disc.objective.reward
        return metrics | {
            "amp/disc_acc": (metrics["Acc/acc_pi"] + metrics["Acc/acc_exp"]) / 2,
            "amp/real_score": scores_exp.mean(),
            "amp/fake_score": scores_pi.mean(),
            "amp/real_reward": reward(scores_exp).mean(),
            "amp/fake_reward": reward(scores_pi).mean(),
        }

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> Losses:
        metrics = super().update_disc(pairs, pairs_exp)
        return metrics | {"amp/loss": metrics["Loss/disc"]}
