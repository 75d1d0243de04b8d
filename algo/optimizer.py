"""The one place where weights change."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from . import distributed


class Optimizer(torch.optim.Adam):
    """Adam on the mean gradient of all ranks, clipped.

    Attributes:
        decay: Each step shrinks the weight matrices by this share of the learning rate, as AdamW's.
    """

    decay = 0.0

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
        """One step down the gradient of `loss`."""
        parameters = self.param_groups[0]["params"]
        for one in parameters:
            one.grad = None
        loss.backward()
        if self.max_norm or distributed.world_size() > 1:
            self._average_and_clip(parameters)
        self.step()
        if self.decay:
            with torch.no_grad():
                matrices = [one for one in parameters if one.ndim == 2 and one.grad is not None]
                torch._foreach_mul_(matrices, 1 - self.lr * self.decay)

    def _average_and_clip(self, parameters: list[Any]) -> None:
        if distributed.world_size() > 1:  # what one rank's batch left out may be in another's
            for unused in (one for one in parameters if one.grad is None and one.requires_grad):
                unused.grad = torch.zeros_like(unused)
        used = [one for one in parameters if one.grad is not None]
        # In one piece, so that the ranks exchange one message and the clip is one operation.
        flat = torch.cat([one.grad.flatten() for one in used])
        if distributed.world_size() > 1:
            distributed.all_reduce(flat).div_(distributed.world_size())
        if self.max_norm:
            flat *= (self.max_norm / (flat.norm() + 1e-6)).clamp(max=1)
        for one, part in zip(used, flat.split([one.numel() for one in used]), strict=True):
            one.grad = part.view_as(one)
