"""The figure by which the runs of each kind of task are ranked.

Where a task pays for staying up or for keeping apart, a body that stands still has the best
success rate or return. Those tasks are ranked by figures that are 0 for standing still.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from magail.envs.tasks.registry import CHARACTER
from magail.evaluation.metrics.crowd import crowd_distance
from magail.reporting.runs import Run


@dataclass(frozen=True)
class Measure:
    """A figure of which more is better.

    Attributes:
        key: Its name among a run's scores.
        normalised: Whether it has one scale in all envs, so that it can be averaged over them.
        ranks: False for a figure that is shown for want of a better one, and compares nothing.
    """

    key: str
    title: str
    normalised: bool = True
    ranks: bool = True


SCORE = Measure("score", "Normalised score")
SUCCESS = Measure("success_rate", "Success rate")
RETURN = Measure("return_mean", "Return", normalised=False)
COMMAND = Measure("command_score", "Command score")
MOTION = Measure("motion_score", "Motion score")
CROWD = Measure("crowd_score", "Crowd score")
SURVIVAL = Measure("return_mean", "Steps without a fall", normalised=False, ranks=False)

# For each kind of task, the first of these that all its runs have is its headline.
HEADLINES = {
    "joystick": (COMMAND, RETURN),
    "tracking": (MOTION, RETURN),
    "imitation": (MOTION, SURVIVAL),
    "crowd": (CROWD, RETURN),
    "reward": (SCORE, SUCCESS, RETURN),
}


def kind_of(run: Run) -> str:
    """Which of `HEADLINES` a run's task is, as its scores show."""
    if "turn_error" in run.scores:
        return "joystick"
    if "link_error" in run.scores:
        return "tracking"
    if "arrival_rate" in run.scores:
        return "crowd"
    if run.config["env"] == CHARACTER:  # its reward is 1 for each step without a fall
        return "imitation"
    return "reward"


def headline(runs: Sequence[Run]) -> Measure:
    """The measure for runs of one kind of task in one env."""
    if not runs:
        return RETURN
    measures = HEADLINES[kind_of(runs[0])]
    for measure in measures:
        if all(math.isfinite(run.scores.get(measure.key, math.nan)) for run in runs):
            return measure
    return measures[-1]


def add_headline_scores(runs: Sequence[Run]) -> None:
    """Add to the runs' scores those that follow from `evaluate`'s."""
    for run in runs:
        scores = run.scores
        kind = kind_of(run)
        if kind == "crowd":
            scores[CROWD.key] = scores["arrival_rate"] / (1 + crowd_distance(scores))
        if kind in ("tracking", "imitation") and _pose_errors(scores):
            scores[MOTION.key] = _motion_score(scores)
    _share_experts(runs)


def _pose_errors(scores: Mapping[str, float]) -> list[tuple[float, float]]:
    """For the body or each of its parts, the policy's error and that of standing still."""
    pairs = []
    for key, standing in scores.items():
        if key.startswith(("link_error_standing", "pose_error_standing")):
            pairs.append((scores[key.replace("_standing", "", 1)], standing))
    return pairs


def _motion_score(scores: Mapping[str, float]) -> float:
    """The share of standing still's error that is gone, times the share of episodes not lost."""
    errors, standing = map(sum, zip(*_pose_errors(scores), strict=True))
    if not errors < standing:  # as is an error of NaN, from episodes too short to measure
        return 0.0
    not_lost = scores.get("success_rate", 1 - scores["fall_rate"])  # a skipped move loses one too
    return (1 - errors / standing) * not_lost


def _share_experts(runs: Sequence[Run]) -> None:
    """Score a run that has no expert, such as PPO's, against the one expert of its task."""
    by_task: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if RETURN.key in run.scores:
            task = (run.config["env"], run.config.get("env_kwargs"), kind_of(run))
            by_task[repr((task, run.identity.contents.get("body")))].append(run)
    for same in by_task.values():
        counted = [run.scores for run in same if not run.left_out]
        scored = [scores for scores in counted if math.isfinite(scores.get(SCORE.key, math.nan))]
        experts = {scores.get("expert_return") for scores in scored}
        if len(experts) != 1:
            continue
        (expert,) = experts
        # A score is linear in the return and 1 at the expert's, so one other point fixes it.
        known = max(scored, key=lambda scores: abs(scores[SCORE.key] - 1))
        if expert is None or known[RETURN.key] == expert:
            continue
        slope = (known[SCORE.key] - 1) / (known[RETURN.key] - expert)
        for run in same:
            run.scores.setdefault(SCORE.key, 1 + slope * (run.scores[RETURN.key] - expert))
