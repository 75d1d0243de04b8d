"""VAIL (Peng et al., 2019): GAIL whose discriminator sees through an information bottleneck."""

import torch
from torch import Tensor, nn

import magail


class Encoder(nn.Module):
    def __init__(self, inputs: int, code: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 2 * code))
        self.register_buffer("beta", torch.zeros(()))  # the bottleneck's Lagrange multiplier

    def forward(self, rows: Tensor) -> Tensor:
        mean, log_var = self.layers(rows).chunk(2, dim=-1)
        noisy = torch.is_grad_enabled()  # rewards are paid on the mean
        return mean + noisy * torch.randn_like(mean) * (log_var / 2).exp()


class VAIL(magail.GAIL):
    bottleneck: float = magail.option(0.5, "The nats that a code may carry.", low=0)
    code: int = magail.option(32, "The width of the code.", low=1)

    def make_disc(self, width: int) -> magail.GAILDiscrim:
        return super().make_disc(width).use_trunk(Encoder(width, self.code))

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss, metrics = super().disc_loss(policy, expert)
        encoder, rows = self.disc.trunk, self.disc.normalize(torch.cat([policy, expert]))
        mean, log_var = encoder.layers(rows[:, : self.disc.inputs]).chunk(2, dim=-1)
        kl = 0.5 * (mean.square() + log_var.exp() - log_var - 1).sum(dim=-1).mean()
        encoder.beta = (encoder.beta + 1e-4 * (kl.detach() - self.bottleneck)).relu()
        return loss + encoder.beta * kl, metrics | {"VAIL/kl": kl, "VAIL/beta": encoder.beta}
