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
REMEMBERED_VISITS = 20  # of each frame, at least
MOST_FAILURES = 1.0  # a second, that count. So a stretch that no policy can do draws few starts.


class StartSampler:
    """Draws start frames of a reference whose rows are `dt` seconds apart.

    Attributes:
        failures: How many episodes have lately failed at each frame.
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

    def _failed_frames(self, quantile: Tensor) -> Tensor:
        """Frames of past failures, for random numbers from 0 to 1."""
        return _at_quantile(self.failures.cumsum(0), quantile)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """That many frames."""
        kind, quantile, lead = torch.rand(3, count, generator=generator, device=generator.device)
        anywhere = _at_quantile(self._cumulative_chances, quantile)
        failed = self._failed_frames(quantile)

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
    """Each second of the reference counts by its failures a visit, as pushes leave some in all.

    By their plain number, the second that is practised most would draw ever more starts.

    Attributes:
        failures: How many episodes have lately failed in each second.
        visits: How many steps have lately reached each.
    """

    def __init__(self, reference: Reference, dt: float, device: torch.device) -> None:
        super().__init__(reference, dt, device)
        self._failed_share = FAILED_SHARE
        self._frames = len(reference.qpos)
        # A second lies in one clip, so that a failure draws no start in the clip beside it.
        in_clip = torch.arange(self._frames, device=device) - self._first_frames
        opens = in_clip % max(round(1 / dt), 1) == 0
        self._second_of = opens.cumsum(0) - 1
        self._middles = self._in_seconds(torch.arange(self._frames, device=device).double())
        self._middles = (self._middles / self._second_of.bincount()).long()
        self.failures = self._in_seconds(self.failures)
        self.visits = torch.zeros_like(self.failures)

    def _in_seconds(self, of_frames: Tensor) -> Tensor:
        sums = of_frames.new_zeros(int(self._second_of[-1]) + 1)
        return sums.index_add_(0, self._second_of, of_frames)

    def record(self, frames: Tensor, failed: Tensor) -> None:
        decay = max(FAILURE_DECAY, 1 - len(frames) / (REMEMBERED_VISITS * self._frames))
        seconds = self._second_of[frames]
        self.failures = (decay * self.failures).index_add_(0, seconds, failed.float())
        self.visits = (decay * self.visits).index_add_(
            0, seconds, self.visits.new_ones(len(frames))
        )

    def _failed_frames(self, quantile: Tensor) -> Tensor:
        rates = self.failures / (self.visits + FEW_VISITS) / self._dt
        return self._middles[_at_quantile(rates.clamp(max=MOST_FAILURES).cumsum(0), quantile)]

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"visits": self.visits.clone()}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        super().load_state_dict(saved)
        self.visits = saved.get("visits", torch.zeros_like(self.failures)).to(self.visits)
        if len(self.failures) == self._frames:  # until version 4, they were counted by the frame
            self.failures = self._in_seconds(self.failures)
            self.visits = self._in_seconds(self.visits)


def _at_quantile(cumulative_weights: Tensor, quantile: Tensor) -> Tensor:
    return torch.searchsorted(cumulative_weights, quantile * cumulative_weights[-1])
