"""What a run measures of itself for the diagnosis. It is logged as `Check/...`."""

from typing import Any

import torch
from torch import Tensor

from magail.algo.learner import Metrics
from magail.algo.ppo import PPO
from magail.envs.columns import column_names
from magail.envs.features.heading import remove_heading
from magail.envs.source import EnvSource
from magail.evaluation.episodes import UNLIMITED_HORIZON
from magail.evaluation.metrics import column_distances
from magail.evaluation.trials import play_batched
from magail.experts.load import ExpertSet

ROWS = 1024  # of the policy and of the expert that are compared
EVERY = 5  # updates between comparisons
FAST_EPISODES = 4
SUSPICIOUS = 0.6  # of what training promises: an evaluation below it is played on fast physics too


class Measurements:
    """Draws on no random numbers but its own, so that it cannot change a run."""

    def __init__(self, algo: Any, source: EnvSource, data: ExpertSet | None, physics: str) -> None:
        self.algo, self.source, self.physics = algo, source, physics
        self.expert: Tensor | None = None
        # Whether an episode that terminates has failed. In some envs that is how it succeeds.
        self.ending_is_falling = source.spec.settable
        if data is not None:
            steps = data.sample(ROWS, torch.Generator().manual_seed(0))
            self.expert = self._seen(steps.state)
            self.expert_speed = self._speed(steps.state, steps.next_state)
            self.ending_is_falling = data.terminating_share < 0.5

    def _seen(self, state: Tensor) -> Tensor:
        spec = self.source.spec
        return remove_heading(state, spec.position_dim)[0] if self.source.rig else state

    def _speed(self, state: Tensor, next_state: Tensor) -> float:
        """Of the root along the floor, or else of the state, in the expert's deviations."""
        if spec_positions := self.source.spec.position_dim:
            velocity = state[:, spec_positions:][:, : 2 if self.source.rig else 1]
            return float(velocity.norm(dim=1).mean())
        spread = (state if self.expert is None else self.expert).std(dim=0).clamp(min=1e-3)
        return float(((next_state - state).abs() / spread).mean())

    def _rollout(self, algo: PPO) -> tuple[Tensor, Tensor]:
        steps = algo.buffer.transitions()[algo.buffer.valid.flatten()]
        # An odd stride, so that every env is seen.
        some = slice(None, None, len(steps) // ROWS | 1)
        return steps.state[some].cpu(), steps.next_state[some].cpu()

    def measure(self, metrics: Metrics) -> Metrics:
        algo = self.algo
        if not isinstance(algo, PPO):
            return {}
        measured = {}
        if self.expert is not None and algo.updates % EVERY == 0 and algo.buffer.valid.any():
            state, next_state = self._rollout(algo)
            distances = column_distances(self._seen(state), self.expert)
            measured["Check/distance"] = float(distances.square().mean().sqrt())
            if self.expert_speed > (0.5 if self.source.spec.position_dim else 0.01):
                measured["Check/speed_ratio"] = self._speed(state, next_state) / self.expert_speed
        if self._looks_like_a_gap(metrics):
            measured["Check/fast_return"] = self._fast_return()
        return measured

    def largest_gaps(self) -> tuple[str, ...]:
        """The columns in which the last rollout is farthest from the expert."""
        if self.expert is None or not (isinstance(self.algo, PPO) and self.algo.buffer.valid.any()):
            return ()
        policy, names = self._seen(self._rollout(self.algo)[0]), column_names(self.source)
        worst = column_distances(policy, self.expert).argsort(descending=True)[:3]

        def spread(rows: Tensor, column: int) -> str:
            return f"{rows[:, column].mean():.2f} +- {rows[:, column].std():.2f}"

        both = {j: (spread(policy, j), spread(self.expert, j)) for j in worst.tolist()}
        return tuple(f"{names[j]} ({ours}, the expert's {its})" for j, (ours, its) in both.items())

    def _looks_like_a_gap(self, metrics: Metrics) -> bool:
        if not (self.source.body and self.physics != "exact"):
            return False
        if "Eval/return" not in metrics:
            return False
        buffer, horizon = self.algo.buffer, self.source.spec.horizon
        lifetime = min(
            buffer.valid.numel() / max(int(buffer.terminated.sum()), 1e-9),
            horizon / self.algo.action_repeat,
        )
        promised = float(buffer.task_reward.sum(dim=-1).mean()) * lifetime
        return metrics["Eval/return"] < SUSPICIOUS * promised

    def _fast_return(self) -> float:
        """What the evaluated policy earns from ordinary resets, on the training physics."""
        algo, steps = self.algo, self.source.spec.horizon or UNLIMITED_HORIZON
        env = self.source.batched(
            FAST_EPISODES, physics=self.physics, device=algo.device, threads=1
        )
        return float(play_batched(env, algo.policy, steps)[0].mean())
