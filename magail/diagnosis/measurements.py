"""What a run measures of itself for the diagnosis. It is logged as `Check/...`."""

from dataclasses import dataclass

import torch
from torch import Tensor

from magail.algo.learner import Learner, Metrics, mean_metrics
from magail.algo.rollouts import RolloutLearner
from magail.buffers.rollout import RolloutBuffer
from magail.envs.columns import column_names
from magail.envs.features.heading import remove_heading
from magail.envs.source import EnvSource
from magail.evaluation.metrics.endings import MOSTLY
from magail.evaluation.metrics.imitation import column_distances
from magail.evaluation.metrics.returns import mean_return
from magail.evaluation.rollout.batched import play_batched
from magail.experts.load import ExpertSet

ROWS = 1024  # of the policy and of the expert that are compared
EVERY = 5  # updates between comparisons
FAST_EPISODES = 4
SUSPICIOUS = 0.6  # of what training promises: an evaluation below it is played on fast physics too
# The expert's speed from which a policy can be said to stand still.
MOVING_BODY = 0.5  # m/s
MOVING_STATE = 0.01  # standard deviations a step
LARGEST_GAPS = 3


class Measurements:
    """Compares a learner's rollouts with the expert's `data`, and its `physics` with exact physics.

    It draws on no random numbers but its own, so that it cannot change a run.

    Attributes:
        ending_is_falling: Whether an episode that terminates has failed. In some envs that is how
            it succeeds.
    """

    def __init__(
        self, algo: Learner, source: EnvSource, data: ExpertSet | None, physics: str
    ) -> None:
        self.algo = algo
        self.source = source
        self.physics = physics
        self.expert: Tensor | None = None
        self.ending_is_falling = source.spec.settable
        if data is not None:
            steps = data.sample(ROWS, torch.Generator().manual_seed(0))
            self.expert = self._without_heading(steps.state)
            self.expert_speed = self._speed(steps.state, steps.next_state)
            self.ending_is_falling = data.terminating_share < MOSTLY

    def measure(self, metrics: Metrics) -> Metrics:
        """What there is to add to the metrics of the update that has just been made."""
        algo = self.algo
        if not isinstance(algo, RolloutLearner):
            return {}
        measured = {}
        if self.expert is not None and algo.updates % EVERY == 0 and algo.buffer.valid.any():
            state, next_state = _some_steps(algo.buffer)
            distances = column_distances(self._without_heading(state), self.expert)
            measured["Check/distance"] = float(distances.square().mean().sqrt())
            moving = MOVING_BODY if self.source.spec.position_dim else MOVING_STATE
            if self.expert_speed > moving:
                measured["Check/speed_ratio"] = self._speed(state, next_state) / self.expert_speed
        if self._looks_like_a_gap(algo.buffer, metrics):
            measured["Check/fast_return"] = self._fast_return()
        return measured

    def largest_gaps(self) -> tuple[str, ...]:
        """The columns in which the last rollout is farthest from the expert, in words."""
        algo = self.algo
        if self.expert is None or not (
            isinstance(algo, RolloutLearner) and algo.buffer.valid.any()
        ):
            return ()
        policy = self._without_heading(_some_steps(algo.buffer)[0])
        names = column_names(self.source)
        worst = column_distances(policy, self.expert).argsort(descending=True)[:LARGEST_GAPS]
        gaps = []
        for column in worst.tolist():
            ours = _mean_and_std(policy[:, column])
            theirs = _mean_and_std(self.expert[:, column])
            gaps.append(f"{names[column]} ({ours}, the expert's {theirs})")
        return tuple(gaps)

    def _without_heading(self, state: Tensor) -> Tensor:
        if self.source.rig:
            return remove_heading(state, self.source.spec.position_dim)[0]
        return state

    def _speed(self, state: Tensor, next_state: Tensor) -> float:
        """Of the root along the floor, or else of the state, in standard deviations a step."""
        positions = self.source.spec.position_dim
        if positions:
            axes = 2 if self.source.rig else 1
            return float(state[:, positions : positions + axes].norm(dim=1).mean())
        assert self.expert is not None
        std = self.expert.std(dim=0).clamp(min=1e-3)
        return float(((next_state - state).abs() / std).mean())

    def _looks_like_a_gap(self, buffer: RolloutBuffer, metrics: Metrics) -> bool:
        """Whether an evaluation earned much less than the rollout on fast physics promises."""
        if not self.source.body or self.physics == "exact" or "Eval/return" not in metrics:
            return False
        steps_between_falls = buffer.valid.numel() / max(int(buffer.terminated.sum()), 1e-9)
        lifetime = min(steps_between_falls, self.source.spec.horizon / self.algo.action_repeat)
        promised = float(buffer.task_reward.sum(dim=-1).mean()) * lifetime
        return metrics["Eval/return"] < SUSPICIOUS * promised

    def _fast_return(self) -> float:
        """What the evaluated policy earns from ordinary resets, on the training physics."""
        device = self.algo.device
        env = self.source.batched(FAST_EPISODES, physics=self.physics, device=device, threads=1)
        return mean_return(play_batched(env, self.algo.policy))


def _some_steps(buffer: RolloutBuffer) -> tuple[Tensor, Tensor]:
    """About `ROWS` states of a rollout, and their next states."""
    steps = buffer.transitions()[buffer.valid.flatten()]
    stride = len(steps) // ROWS | 1  # odd, so that every env is seen
    return steps.state[::stride].cpu(), steps.next_state[::stride].cpu()


def _mean_and_std(values: Tensor) -> str:
    return f"{values.mean():.2f} +- {values.std():.2f}"


@dataclass(frozen=True)
class TeamMeasurements:
    """`Measurements` of each team, by its name. The diagnosis reads their mean."""

    teams: dict[str, Measurements]

    @property
    def ending_is_falling(self) -> bool:
        """Whether that holds for every team."""
        return all(team.ending_is_falling for team in self.teams.values())

    def measure(self, metrics: Metrics) -> Metrics:
        """The mean of what the teams measure."""
        return mean_metrics([team.measure(metrics) for team in self.teams.values()])

    def largest_gaps(self) -> tuple[str, ...]:
        """Those of each team."""
        return tuple(
            f"{name}'s {gap}" for name, team in self.teams.items() for gap in team.largest_gaps()
        )
