"""Running statistics."""

import torch
from torch import Tensor, nn

from . import distributed


def moments(batch: Tensor) -> tuple[Tensor, Tensor, int]:
    """Mean and variance over the rows of all ranks, and their count.

    Every batch statistic comes from here.
    """
    mean = batch.mean(dim=0)
    var = (batch - mean).square().mean(dim=0)
    if distributed.world_size() == 1:
        return mean, var, len(batch)
    sums = torch.stack([torch.ones_like(mean), mean, var]).double()
    sums[2] += sums[1].square()
    sums = distributed.all_reduce(sums * len(batch) if len(batch) else torch.zeros_like(sums))
    mean, square = sums[1:] / sums[0]
    return mean.to(var), (square - mean.square()).clamp(min=0).to(var), int(sums[0].max())


class Normalizer(nn.Module):
    """Running mean and variance of rows of `size` columns, whose results are cut at +-`clip`.

    Until the first `update` it only cuts. The last `odd` columns are taken to have a mean of 0.
    """

    mean: Tensor
    var: Tensor
    count: Tensor

    def __init__(self, size: int, clip: float = 10.0, odd: int = 0) -> None:
        super().__init__()
        self.size = size
        self.clip = clip
        self.odd = odd
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("var", torch.ones(size, dtype=torch.float64))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    @torch.no_grad()
    def update(self, batch: Tensor) -> None:
        """Take raw rows [B, size] into the statistics."""
        mean, var, count = moments(torch.as_tensor(batch, device=self.mean.device))
        if not count:
            return
        if self.odd:
            var[-self.odd :] += mean[-self.odd :].square()
            mean[-self.odd :] = 0
        self.count += count
        share = count / self.count
        shift = mean - self.mean
        self.var += share * (var - self.var + (1 - share) * shift.square())
        self.mean += share * shift

    def normalize_torch(self, rows: Tensor) -> Tensor:
        """Rows [..., size] in standard deviations from the mean."""
        scale = (self.var + 1e-8).rsqrt().to(rows.dtype)
        return ((rows - self.mean.to(rows.dtype)) * scale).clamp(-self.clip, self.clip)
