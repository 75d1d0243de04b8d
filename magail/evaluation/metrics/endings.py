"""Telling a fall from an arrival. An env terminates on a crash and on a landing alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np

from magail.buffers.demos.demonstrations import Demonstrations
from magail.evaluation.trajectory import Trajectory
from magail.experts.load import ExpertSet

# The share of demonstrations that terminate, from which terminating is how the expert succeeds.
MOSTLY = 0.5
MARGIN = 1.5  # around the expert's last states, in standard deviations of all its states


@dataclass(frozen=True)
class ExpertEndings:
    """The box of states in which the expert's episodes terminate. It is empty if few of them do."""

    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @classmethod
    def of(cls, data: ExpertSet) -> Self:
        """Those of an expert's data. Motion clips have none."""
        if not isinstance(data, Demonstrations) or data.terminating_share < MOSTLY:
            return cls()
        last_states = data.next_state[data.terminated]
        margin = MARGIN * data.next_state.std(dim=0, correction=0) + 1e-6
        low = last_states.amin(dim=0) - margin
        high = last_states.amax(dim=0) + margin
        return cls(tuple(low.tolist()), tuple(high.tolist()))

    @classmethod
    def stored_in(cls, model: Mapping[str, Any]) -> list[Self]:
        """Those of each of a model's policies. A model without demonstrations has none."""
        return [cls(**one) for one in model.get("expert_endings", ())]

    @property
    def terminates(self) -> bool:
        """Whether terminating is how the expert succeeds."""
        return bool(self.low)

    def include(self, obs: np.ndarray) -> bool:
        """Whether a flat observation's state lies in the box."""
        state = obs[: len(self.low)]
        return self.terminates and bool(np.all((self.low <= state) & (state <= self.high)))


def with_arrival(
    trajectory: Trajectory, endings: Sequence[ExpertEndings], by_reward: bool = True
) -> Trajectory:
    """The trajectory with `arrived` set, where its env does not say why it terminated.

    Args:
        endings: Those of each team's expert, or none if there is no expert.
        by_reward: Whether the env's rewards may be looked at.
    """
    if not trajectory.terminated or "success" in trajectory.signals:
        return trajectory
    return dataclasses.replace(trajectory, arrived=_arrived(trajectory, endings, by_reward))


def _arrived(trajectory: Trajectory, endings: Sequence[ExpertEndings], by_reward: bool) -> bool:
    rewards = trajectory.rewards.tolist()
    *earlier, last = rewards
    if by_reward and earlier:
        usual_size = max(map(abs, earlier))
        if last > max(earlier) + usual_size:  # a prize
            return True
        if last < min(earlier) - usual_size:  # a fine
            return False
    # An env that charges for every step wants its episodes to end.
    charges = by_reward and max(rewards) <= 0 and fmean(rewards) < 0
    if not endings:
        return charges
    expert = endings[trajectory.team]
    return expert.terminates and (charges or expert.include(trajectory.obs[-1].numpy()))
