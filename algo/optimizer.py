"""The one place where weights change."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Optimizer(torch.optim.Adam):
    """Adam with gradient clipping."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, max_norm: float) -> None:
        super().__init__(parameters, lr, fused=True)
        self.max_norm = max_norm

    @property
    def lr(self) -> float:
        return float(self.param_groups[0]["lr"])

    @lr.setter
    def lr(self, value: float) -> None:
        self.param_groups[0]["lr"] = value

    def descend(self, loss: Tensor) -> None:
        self.zero_grad()
        loss.backward()
        if self.max_norm:
            nn.utils.clip_grad_norm_(self.param_groups[0]["params"], self.max_norm, foreach=True)
        self.step()
