"""A study: methods, the tasks that they were run on, and how they compare."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from magail.reporting.groups import Group
from magail.reporting.measures import RETURN, SCORE, Measure, add_headline_scores, headline, kind_of
from magail.reporting.statistics import Estimate, interquartile_mean, probability_of_improvement

ALL_PAIRS = 6  # with more methods than this, each is compared with the first-ranked alone


@dataclass(frozen=True)
class Task:
    """An env, or one kind of task in an env that has several, with each method's group in it."""

    name: str
    measure: Measure
    groups: dict[str, Group]

    def values(self, method: str, measure: Measure | None = None) -> np.ndarray | None:
        """The figure [seeds] of a method's counted runs, unless one of them lacks it."""
        key = (measure or self.measure).key
        runs = self.groups[method].counted if method in self.groups else []
        values = np.array([run.scores.get(key, np.nan) for run in runs])
        return values if runs and np.isfinite(values).all() else None


class Comparison(NamedTuple):
    """The probability that a run of `method` beats one of `against`, over so many `envs`."""

    method: str
    against: str
    envs: int
    probability: Estimate


@dataclass(frozen=True)
class Study:
    """All that a report shows.

    Attributes:
        measure: The headline figure, if all tasks have the same one.
        means: The interquartile mean of each method that has that figure in every task.
        left_out: For the folder of each run that counts in no statistic, why not.
    """

    groups: Sequence[Group]
    methods: list[str]
    tasks: list[Task]
    measure: Measure | None
    means: dict[str, Estimate]
    comparisons: list[Comparison]
    left_out: dict[Path, str]


def study_of(groups: Sequence[Group], failures: Mapping[Path, str] | None = None) -> Study:
    """Compare groups whose runs have their scores. `failures` are runs that gave none, and why."""
    runs = [run for group in groups for run in group.runs]
    add_headline_scores(runs)
    methods = list(dict.fromkeys(group.method for group in groups))
    tasks = _tasks(groups)
    measures = {task.measure for task in tasks}
    measure = measures.pop() if len(measures) == 1 else None
    means = {}
    if measure and measure.ranks and (measure.normalised or len(tasks) == 1):
        means = _interquartile_means(methods, tasks)
    left_out = {run.folder: run.left_out for run in runs if run.left_out}
    left_out |= {folder: f"failed: {cause}" for folder, cause in (failures or {}).items()}
    comparisons = _comparisons(methods, tasks, means)
    return Study(groups, methods, tasks, measure, means, comparisons, left_out)


def _tasks(groups: Sequence[Group]) -> list[Task]:
    played = {group.env: kind_of(group.example) for group in groups if group.example.scores}
    by_task: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in groups:
        kind = kind_of(group.example) if group.example.scores else played.get(group.env, "")
        by_task[group.env, kind].append(group)
    kinds = Counter(env for env, _ in by_task)
    tasks = []
    for (env, kind), same in by_task.items():
        counted = [run for group in same for run in group.counted if run.scores]
        examples = [group.example for group in same if group.example.scores]
        name = env if kinds[env] == 1 else f"{env} {kind}"
        tasks.append(Task(name, headline(counted or examples), {one.method: one for one in same}))
    return tasks


def _interquartile_means(methods: Sequence[str], tasks: Sequence[Task]) -> dict[str, Estimate]:
    means = {}
    for method in methods:
        found = [task.values(method) for task in tasks]
        by_task = [values for values in found if values is not None]
        if len(by_task) == len(tasks):
            means[method] = interquartile_mean(by_task)
    return means


def _comparisons(
    methods: Sequence[str], tasks: Sequence[Task], means: Mapping[str, Estimate]
) -> list[Comparison]:
    ranked = sorted(methods, key=lambda name: -means[name].value if name in means else math.inf)
    pairs = list(itertools.combinations(ranked[:ALL_PAIRS], 2))
    if len(ranked) > ALL_PAIRS:
        pairs = [(ranked[0], other) for other in ranked[1:]]
    comparisons = []
    for method, against in pairs:
        ours = []
        theirs = []
        for task in tasks:
            # Returns rank runs as their scores do, even if those are against different experts.
            measure = RETURN if task.measure == SCORE else task.measure
            one = task.values(method, measure)
            other = task.values(against, measure)
            if measure.ranks and one is not None and other is not None:
                ours.append(one)
                theirs.append(other)
        if ours:
            probability = probability_of_improvement(ours, theirs)
            comparisons.append(Comparison(method, against, len(ours), probability))
    return comparisons
