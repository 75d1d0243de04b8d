"""Which policy becomes model.pth, and when a run has stopped finding better ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from magail.algo.learner import Metrics, StateDict
from magail.base.errors import InputError
from magail.evaluation.metrics.imitation import FALL_COST
from magail.training.trainer import Trainer

WORTH_STRESS = 0.02  # the least gain in return that a thrifty run plays stress episodes for
FEW_FALLS = 0.02  # a run whose model falls more often than this goes on
FAR_FROM_EXPERT = 1.0  # likewise a model whose `Eval/distance` is greater


@dataclass(frozen=True)
class Criterion:
    """A value of `--select`.

    Attributes:
        rank: Of a policy, from its evaluation's metrics and its steps. Higher is better.
        least_gain: The relative gain that counts as an improvement. Less is within the noise.
    """

    rank: Callable[[Metrics, int], float]
    least_gain: float = 0.0


def _stress_falls(metrics: Metrics) -> float:
    return metrics.get("Eval/trial_fall_rate", 0.0)


def _by_return(metrics: Metrics, steps: int) -> float:
    """A stress episode that falls counts as lost altogether.

    Not so where they are pushed, and have a return: in a long clip, every policy may fall.
    """
    earned = metrics["Eval/return"]
    if "Eval/trial_return" in metrics:
        return earned - max(earned - metrics["Eval/trial_return"], 0) / 2
    return earned - _stress_falls(metrics) * abs(earned)


def _reaches_expert(metrics: Metrics) -> bool:
    """Whether its return is the expert's or more, if the stress episodes that fall earn nothing."""
    return metrics.get("Eval/score", 0.0) * (1 - _stress_falls(metrics)) >= 1


def _by_imitation(metrics: Metrics, steps: int) -> float:
    return -metrics.get("Eval/distance", math.inf) - FALL_COST * _stress_falls(metrics)


def _by_success(metrics: Metrics, steps: int) -> float:
    return metrics.get("Eval/success_rate", 0.0) - _stress_falls(metrics)


def _by_steps(metrics: Metrics, steps: int) -> float:
    return float(steps)


CRITERIA = {
    "return": Criterion(_by_return, least_gain=0.03),
    "imitation": Criterion(_by_imitation, least_gain=0.05),
    "success": Criterion(_by_success),
    "last": Criterion(_by_steps),
}


def criterion_of(trainer: Trainer) -> str:
    """The name of the criterion that a run selects by. One that it cannot have is refused."""
    run = trainer.config.run
    scenario = trainer.scenario
    if run.select == "imitation" and scenario.expert is None:
        raise InputError("--select imitation needs demonstrations. Pass them as --expert.")
    if run.select == "success" and not scenario.may_report_success:
        raise InputError(f"--select success needs an env with a goal, and {run.env} has none.")
    if run.select != "auto":
        return run.select
    if scenario.selects_by_reward and trainer.algo.uses_task_reward and not run.reward:
        return "return"
    return "last" if scenario.expert is None else "imitation"


@dataclass
class Selection:
    """What is known of the selected model. It is kept in model.pth, so a resumed run has it too."""

    criterion: str
    rank: float = -math.inf  # higher is better
    improved: tuple[float, int] = (-math.inf, 0)  # the rank and the step of the last real gain
    fall_rate: float = 1.0
    distance: float = 0.0  # from the expert
    matches_expert: bool = False  # in its return, and with stress episodes to show it

    def rank_of(self, metrics: Metrics, steps: int) -> float:
        """The rank of a policy with this evaluation, after that many steps."""
        rank = CRITERIA[self.criterion].rank(metrics, steps)
        return -math.inf if math.isnan(rank) else rank

    def prefers(self, metrics: Metrics, steps: int, thrifty: bool) -> bool:
        """Whether a policy with this evaluation should replace the model.

        Stress episodes are costly. A `thrifty` run saves them for clear gains, and for a policy
        that could end the run.
        """
        margin = 0.0
        stays_up = self.fall_rate <= FEW_FALLS
        if thrifty and self.criterion == "return" and stays_up and not _reaches_expert(metrics):
            margin = WORTH_STRESS * abs(self.rank)
        return self.rank_of(metrics, steps) >= self.rank + margin

    def accept(self, rank: float, metrics: Metrics, steps: int) -> StateDict:
        """Note a new model, and return what its file should say of the choice."""
        if rank - CRITERIA[self.criterion].least_gain * abs(rank) > self.improved[0]:
            self.improved = (rank, steps)
        entries = {"rank": rank, "evaluation": metrics, "improved": self.improved}
        self.restore(entries)
        return entries | {"criterion": self.criterion}

    def restore(self, model: StateDict) -> None:
        """Take up what `accept` put into a model's file."""
        metrics = model.get("evaluation", {})
        self.rank = model.get("rank", -math.inf)
        self.improved = model.get("improved", self.improved)
        self.fall_rate = max(metrics.get("Eval/fall_rate", 1), _stress_falls(metrics))
        self.distance = metrics.get("Eval/distance", 0.0)
        was_stressed = "Eval/trial_fall_rate" in metrics
        by_return = self.criterion == "return"
        is_proven = was_stressed and self.fall_rate <= FEW_FALLS
        self.matches_expert = by_return and is_proven and _reaches_expert(metrics)

    def has_stalled(self, steps: int, patience: int) -> bool:
        """Whether `patience` steps have passed without a gain, or none is left to wait for.

        A policy that still falls, or that is to imitate and is still far from the expert, has not
        stalled: its curve is flat for long before it rises.
        """
        if self.criterion == "imitation" and self.distance > FAR_FROM_EXPERT:
            return False
        has_waited = self.matches_expert or steps - self.improved[1] >= patience
        return patience > 0 and has_waited and self.fall_rate <= FEW_FALLS
