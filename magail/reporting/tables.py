"""A study's figures, and its tables as text for people to read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from magail.reporting.groups import Group
from magail.reporting.measures import SCORE
from magail.reporting.runs import Run
from magail.reporting.statistics import Estimate, mean_and_interval
from magail.reporting.study import Study, Task

# The scores that tables show begin with one of these.
SHOWN = (
    "return_mean",
    "score",
    "command_score",
    "motion_score",
    "crowd_score",
    "success_rate",
    "fall_rate",
    "speed_mean",
    "goal_reward",
    "pose_error/",
    "link_error",
    "speed_error",
    "turn_error",
    "travel_speed",
    "clip_speed",
    "cycle_time",
    "clip_cycle_time",
    "close_rate",
    "arrival_rate",
    "displacement_error",
    "return_by_team/",
)


@dataclass(frozen=True)
class Table:
    """A table of text, for the page, Markdown, LaTeX or the terminal."""

    caption: str
    heading: list[str]
    rows: list[list[str]]


def number(mean: float, half_interval: float = math.nan) -> str:
    """A figure with about three digits and any interval, or nothing if it is not finite."""
    if not math.isfinite(mean):
        return ""
    if abs(mean) >= 100:
        layout = ",.0f"
    elif abs(mean) >= 10:
        layout = ".1f"
    else:
        layout = ".3f"
    if half_interval > 0:
        return f"{mean:{layout}} ± {half_interval:{layout}}"
    return f"{mean:{layout}}"


def figures(run: Run) -> dict[str, float]:
    """A run's length, and those of its scores that tables show."""
    length = {"steps": run.saved["steps"], "seconds": run.saved.get("seconds", math.nan)}
    if "total_steps" in run.saved:
        length["total_steps"] = run.saved["total_steps"]
    return length | {key: value for key, value in run.scores.items() if key.startswith(SHOWN)}


def figure_names(runs: Iterable[Run]) -> list[str]:
    """The names of the figures that any of the runs has."""
    return list(dict.fromkeys(name for run in runs for name in figures(run)))


def summarise(group: Group) -> dict[str, tuple[float, float]]:
    """The mean and half the interval of each figure that all of a group's counted runs have."""
    each = [figures(run) for run in group.counted]
    summary = {}
    for name in figure_names(group.counted):
        if all(name in own for own in each):
            mean, half_interval = mean_and_interval(np.array([own[name] for own in each], float))
            summary[name] = (float(mean), float(half_interval))
    return summary


def summary_names(groups: Sequence[Group]) -> list[str]:
    """The names of the figures that any group's summary has."""
    return list(dict.fromkeys(name for group in groups for name in summarise(group)))


def study_tables(study: Study) -> list[Table]:
    """The results, and then any comparisons and any runs that are left out."""
    tables = [results_table(study)]
    if study.comparisons:
        caption = (
            "The probability that a run of the first method beats one of the second, over the "
            "envs that they share."
        )
        rows = [
            [one.method, one.against, str(one.envs), _with_interval(one.probability)]
            for one in study.comparisons
        ]
        tables.append(Table(caption, ["Method", "Against", "Envs", "Probability [95% CI]"], rows))
    if study.left_out:
        rows = [[str(folder), why] for folder, why in study.left_out.items()]
        tables.append(Table("These runs are left out of every statistic.", ["Run", "Why"], rows))
    return tables


def results_table(study: Study) -> Table:
    """Each method's headline figure in each task, and its mean over the tasks."""
    heading = ["Method"]
    for task in study.tasks:
        heading.append(task.name if study.measure else f"{task.name}: {task.measure.title}")
    if study.means:
        heading.append("IQM [95% CI]")
    rows = []
    for method in study.methods:
        row = [method, *(_cell(task, method) for task in study.tasks)]
        if study.means:
            row.append(_with_interval(study.means.get(method)))
        rows.append(row)
    return Table(_results_caption(study), heading, rows)


def _results_caption(study: Study) -> str:
    title = study.measure.title if study.measure else "The headline figure"
    sentences = [f"{title} of the selected models: the mean, and each seed's."]
    if study.means:
        sentences.append(
            "IQM is the interquartile mean over all envs and seeds, with a stratified bootstrap "
            "interval. A method that lacks an env has none."
        )
    elif len(study.tasks) > 1:
        sentences.append("For a mean over envs, a method needs the same kind of score in each.")
    for task in study.tasks:
        runs = [run for group in task.groups.values() for run in group.counted]
        experts = {run.scores.get("expert_return") for run in runs} - {None}
        if task.measure == SCORE and len(experts) > 1:
            sentences.append(f"In {task.name}, each run is scored against its own expert.")
        if not task.measure.ranks:
            sentences.append(f"{task.name} ranks nothing, as a run has no clips to compare with.")
    return " ".join(sentences)


def _cell(task: Task, method: str) -> str:
    if method not in task.groups:
        return ""
    group = task.groups[method]
    if not group.counted:
        return "unfinished"
    values = task.values(method)
    if values is None:
        return "not scored"
    text = number(values.mean())
    if len(values) > 1:
        text += f" ({', '.join(map(number, values))})"
    if len(group.counted) < len(group.runs):
        text += f", {len(group.runs) - len(group.counted)} left out"
    return text


def _with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if not math.isfinite(estimate.low):
        return number(estimate.value)
    return f"{number(estimate.value)} [{number(estimate.low)}, {number(estimate.high)}]"
