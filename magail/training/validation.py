"""The evaluations during a run, by which its model is selected."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from magail.algo import distributed
from magail.algo.learner import Learner, Metrics
from magail.config.run import RunConfig
from magail.evaluation.metrics.returns import normalised_score
from magail.evaluation.trajectory import Episode
from magail.policy import Policy, TeamPolicy
from magail.scenarios.base import Scenario
from magail.training import parallel

SELECTION_SEED = 2**31  # `eval` counts its seeds up from 0, and training's are higher still
STRESS_ROUNDS = 4  # so that the stress episodes can end early, once the policy is out

Promising = Callable[[Metrics], bool]  # whether a policy with these metrics would be selected


def scores_of(metrics: Metrics, ranges: Mapping[str, tuple[float, float]]) -> Metrics:
    """The normalised score of each return, on the scales of `Scenario.score_ranges`."""
    return {
        f"{tag.removesuffix('return')}score": normalised_score(metrics[tag], at_random, expert)
        for tag, (at_random, expert) in ranges.items()
        if tag in metrics and expert != at_random
    }


@dataclass(frozen=True)
class Validator:
    """Scores a policy of a learner's. Every rank gets the same metrics."""

    scenario: Scenario
    learner: Learner
    policy: Policy | TeamPolicy
    run: RunConfig
    threads: int
    score_ranges: Mapping[str, tuple[float, float]]  # as the scenario gives them

    def evaluate(self, promising: Promising | None = None) -> Metrics:
        """Play `eval_episodes`, and for as long as the result is `promising`, look closer.

        A few episodes miss a rare fall. So `confirm_episodes` more follow, and then the stress
        episodes.
        """
        run = self.run
        seeds = range(SELECTION_SEED, SELECTION_SEED + run.eval_episodes + run.confirm_episodes)
        episodes = self._play(seeds[: run.eval_episodes])
        metrics = self._measure(episodes)
        if promising is None:
            return metrics
        if self._can_confirm(metrics) and promising(self._at_best(metrics)):
            episodes += self._play(seeds[run.eval_episodes :])
            metrics = self._measure(episodes)
        if run.trial_episodes and promising(metrics):
            metrics = self._stressed(metrics, promising)
        return metrics

    def _play(self, seeds: range) -> list[Episode]:
        scenario = self.scenario
        policy = self.policy
        if not scenario.has_independent_episodes:
            return scenario.play_to_validate(policy, seeds, self.threads)
        ranks = distributed.world_size()
        own = scenario.play_to_validate(policy, seeds[distributed.rank() :: ranks], self.threads)
        shares = distributed.gather(own)
        return [shares[index % ranks][index // ranks] for index in range(len(seeds))]

    def _measure(self, episodes: list[Episode]) -> Metrics:
        metrics = self.scenario.measure(episodes, self.learner.uses_task_reward)
        return distributed.broadcast(metrics | scores_of(metrics, self.score_ranges))

    def _at_best(self, metrics: Metrics) -> Metrics:
        """What the first episodes' metrics could become with the rest.

        Few episodes differ from the expert's by chance alone, and that shrinks as 1 / sqrt(n).
        """
        if "Eval/distance" not in metrics:
            return metrics
        share = self.run.eval_episodes / (self.run.eval_episodes + self.run.confirm_episodes)
        return metrics | {"Eval/distance": metrics["Eval/distance"] * math.sqrt(share)}

    def _can_confirm(self, metrics: Metrics) -> bool:
        if not (self.run.confirm_episodes and self.scenario.has_independent_episodes):
            return False
        always_falls = self.scenario.source.spec.settable and metrics["Eval/fall_rate"] == 1
        return not always_falls

    def _stressed(self, metrics: Metrics, promising: Promising) -> Metrics:
        seeds = [parallel.rank_seed(SELECTION_SEED + index) for index in range(STRESS_ROUNDS)]
        fall_rate = metrics.get("Eval/fall_rate", 0.0)
        for result in self.scenario.stress(self.learner, self.run, fall_rate, seeds, self.threads):
            metrics = metrics | distributed.broadcast(result)
            if not promising(metrics):
                break
        return metrics
