"""Where in its clips a tracking episode starts: anywhere, but more often before past failures."""

import torch
from torch import Tensor

from ..features.reference import Reference

FAILED_SHARE = 0.45  # of the starts, which come just before where episodes have failed
OPENING_SHARE = 0.04  # which are at a clip's first frame
# In a clip of twice this length, a quarter as many starts are left to chance. Or its easy
# stretches, in which episodes last, would take most of the steps.
SHORT_SECONDS = 10.0
LEAD_SECONDS = (0.1, 1.8)  # by which such a start comes before the failure: toppling is slow
FAILURE_DECAY = 0.995  # a step
FEW_FAILURES = 20.0  # the fewer than this that are remembered, the fewer starts go by them
FEW_VISITS = 200.0  # steps, which are added to a second's, so that one failure there says little


class StartSampler:
    """Draws start frames of a reference whose rows are `dt` seconds apart.

    Attributes:
        failures: [frames], how many episodes have lately failed at each.
    """

    def __init__(self, reference: Reference, dt: float, device: torch.device) -> None:
        self.failures = torch.zeros(len(reference.qpos), dtype=torch.float32, device=device)
        self._dt = dt
        self._first_frames = reference.firsts[reference.clips].to(device)

        shares = torch.tensor(reference.weights) / torch.tensor(reference.lengths)
        chances = shares[reference.clips].to(self.failures) * ~reference.is_last.to(device)
        self._cumulative_chances = chances.cumsum(0)

        times_longer = max((max(reference.lengths) - 1) * dt / SHORT_SECONDS, 1)
        by_chance = 1 - FAILED_SHARE - OPENING_SHARE
        self._failed_share = FAILED_SHARE + by_chance * (1 - 1 / times_longer**2)

    def record(self, frames: Tensor, failed: Tensor) -> None:
        """Take in a step that reached those `frames` [N], and which of its episodes failed [N]."""
        self.failures = (FAILURE_DECAY * self.failures).index_add_(0, frames, failed.float())

    def _failure_weights(self) -> Tensor:
        """Of each frame, as the failure that a start comes before."""
        return self.failures

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """That many frames."""
        kind, quantile, lead = torch.rand(3, count, generator=generator, device=generator.device)
        anywhere = _at_quantile(self._cumulative_chances, quantile)
        failed = _at_quantile(self._failure_weights().cumsum(0), quantile)

        shortest, longest = LEAD_SECONDS
        lead_steps = (shortest + lead * (longest - shortest)) / self._dt
        before_failure = torch.maximum(failed - lead_steps.long(), self._first_frames[failed])

        total = self.failures.sum()
        failed_share = self._failed_share * total / (total + FEW_FAILURES)
        frames = torch.where(kind < failed_share, before_failure, anywhere)
        return torch.where(kind > 1 - OPENING_SHARE, self._first_frames[anywhere], frames)

    def state_dict(self) -> dict[str, Tensor]:
        return {"failures": self.failures.clone()}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        self.failures = saved["failures"].to(self.failures)


class FailureRateSampler(StartSampler):
    """Each second counts by the cube of its failures a visit, as pushes leave some in all.

    By their plain number, the second that is practised most would draw ever more starts.

    Attributes:
        visits: [frames], how many steps have lately reached each.
    """

    def __init__(self, reference: Reference, dt: float, device: torch.device) -> None:
        super().__init__(reference, dt, device)
        self.visits = torch.zeros_like(self.failures)

    def record(self, frames: Tensor, failed: Tensor) -> None:
        super().record(frames, failed)
        ones = self.visits.new_ones(len(frames))
        self.visits = (FAILURE_DECAY * self.visits).index_add_(0, frames, ones)

    def _failure_weights(self) -> Tensor:
        frames = len(self.failures)
        frames_a_second = max(round(1 / self._dt), 1)
        both = torch.stack([self.failures, self.visits])
        in_whole_seconds = torch.nn.functional.pad(both, (0, -frames % frames_a_second))
        failures, visits = in_whole_seconds.view(2, -1, frames_a_second)
        seen = visits.sum(dim=1, keepdim=True) + FEW_VISITS
        rate = failures.sum(dim=1, keepdim=True) / seen
        return (failures / seen * rate.square()).flatten()[:frames]

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"visits": self.visits.clone()}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        super().load_state_dict(saved)
        self.visits = saved.get("visits", self.visits).to(self.visits)


def _at_quantile(cumulative_weights: Tensor, quantile: Tensor) -> Tensor:
    return torch.searchsorted(cumulative_weights, quantile * cumulative_weights[-1])
