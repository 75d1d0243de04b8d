"""Which policy becomes model.pth, and when a run has stopped finding better ones."""

import math
from dataclasses import dataclass
from typing import Any

from magail.algo.learner import Metrics
from magail.base.errors import InputError
from magail.envs.source import CROWD
from magail.evaluation.metrics import FALL_COST
from magail.training.trainer import Trainer

# The relative gain that counts as an improvement. Less is within the noise of an evaluation.
GAINS = {"return": 0.03, "imitation": 0.05, "success": 0.0, "last": 0.0}
WORTH_TRIALS = 0.02  # the least gain in return for which a run with --patience pays for trials
FEW_FALLS = 0.02  # a run whose model falls more often than this goes on


def criterion_of(trainer: Trainer) -> str:
    run, algo = trainer.config.run, trainer.algo
    if run.select == "imitation" and trainer.expert is None:
        raise InputError("--select imitation needs demonstrations. Pass them as --expert.")
    if run.select == "success" and trainer.source.task and not trainer.source.plays_batched:
        raise InputError(f"--select success needs an env with a goal, and {run.env} has none.")
    if run.select != "auto":
        return run.select
    if run.env == CROWD:  # its reward alone would choose a crowd that scatters
        return "imitation"
    if algo.uses_task_reward and not run.reward:
        return "return"
    return "last" if trainer.expert is None else "imitation"


@dataclass
class Selection:
    """What is known of the selected model. It is kept in model.pth, so a resumed run has it too."""

    criterion: str
    rank: float = -math.inf  # higher is better
    improved: tuple[float, int] = (-math.inf, 0)  # the rank and the step of the last real gain
    fall_rate: float = 1.0

    def rank_of(self, metrics: Metrics, steps: int) -> float:
        """An episode that falls in the trials counts as lost altogether.

        Not so where they are pushed, and have a return: in a long clip, every policy may fall.
        """
        falls, earned = metrics.get("Eval/trial_fall_rate", 0.0), metrics["Eval/return"]
        tried = metrics.get("Eval/trial_return")
        lost = falls * abs(earned) if tried is None else max(earned - tried, 0) / 2
        rank = {
            "return": earned - lost,
            "imitation": -metrics.get("Eval/distance", math.inf) - FALL_COST * falls,
            "success": metrics.get("Eval/success_rate", 0.0) - falls,
            "last": float(steps),
        }[self.criterion]
        return -math.inf if math.isnan(rank) else rank

    def rank_to_beat(self, thrifty: bool) -> float:
        """Trials cost as much as 100k steps, which a `thrifty` run spends only on a clear gain."""
        if thrifty and self.criterion == "return" and self.fall_rate <= FEW_FALLS:
            return self.rank + WORTH_TRIALS * abs(self.rank)
        return self.rank

    def accept(self, rank: float, metrics: Metrics, steps: int) -> dict[str, Any]:
        """Note a new model, and return what its file should say of the choice."""
        if rank - GAINS[self.criterion] * abs(rank) > self.improved[0]:
            self.improved = (rank, steps)
        entries = {"rank": rank, "evaluation": metrics, "improved": self.improved}
        self.restore(entries)
        return entries

    def restore(self, model: dict[str, Any]) -> None:
        metrics = model.get("evaluation", {})
        self.rank, self.improved = (
            model.get("rank", -math.inf),
            model.get("improved", self.improved),
        )
        self.fall_rate = max(
            metrics.get("Eval/fall_rate", 1), metrics.get("Eval/trial_fall_rate", 0)
        )

    def has_stalled(self, steps: int, patience: int) -> bool:
        """A policy that still falls has not: its curve is flat for long before it rises."""
        return 0 < patience <= steps - self.improved[1] and self.fall_rate <= FEW_FALLS
