"""Methods compared over several envs, as Agarwal et al. (2021) recommend."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from magail.reporting.runs import Group

RESAMPLES, CONFIDENCE = 10_000, 0.95
BATCH_VALUES = 1_000_000  # resampled at once
ALL_PAIRS = 6  # with more methods than this, each is compared with the first-ranked alone


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = math.nan  # there is no interval if an env has a single run
    high: float = math.nan


def _estimate(samples: Sequence[np.ndarray], statistic: Callable[..., Any]) -> Estimate:
    """A stratified bootstrap: each sample is drawn again from its own values."""
    value = float(statistic(*samples, axis=-1))
    if min(map(len, samples)) < 2:
        return Estimate(value)
    found = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=max(BATCH_VALUES // sum(map(len, samples)), 1),
        vectorized=True,
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return Estimate(value, *map(float, found.confidence_interval))


def interquartile_mean(by_env: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs' scores."""

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        ordered = np.sort(np.concatenate(samples, axis), axis)
        cut = ordered.shape[-1] // 4
        return ordered[..., cut : ordered.shape[-1] - cut].mean(axis)

    return _estimate(by_env, statistic)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """That a run of ours beats one of theirs, in an env drawn at random. A tie counts half."""

    def in_env(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        count = one.shape[-1]
        ranks = stats.rankdata(np.concatenate([one, other], -1), axis=-1)[..., :count]
        return (ranks.mean(-1) - (count + 1) / 2) / other.shape[-1]  # Mann and Whitney's U

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.mean(list(map(in_env, samples[: len(ours)], samples[len(ours) :])), axis=0)

    return _estimate([*ours, *theirs], statistic)


@dataclass(frozen=True)
class Method:
    """An algorithm with one set of options, and its group of runs in each env."""

    name: str
    groups: dict[str, Group]

    def values(self, measure: str) -> dict[str, np.ndarray]:
        """By env, where every run has that figure."""
        found = {
            env: np.array([run.scores.get(measure, np.nan) for run in group.runs])
            for env, group in self.groups.items()
        }
        return {env: values for env, values in found.items() if np.isfinite(values).all()}


@dataclass(frozen=True)
class Study:
    measure: str  # the key of `eval` that the methods are ranked by
    envs: list[str]
    methods: list[Method]
    means: dict[str, Estimate]  # the interquartile mean of each that has the measure in every env
    comparisons: list[tuple[str, str, int, Estimate]]  # one, the other, the envs that they share


def study_of(groups: Sequence[Group]) -> Study:
    by_name: dict[str, dict[str, Group]] = {}
    for group in groups:
        by_name.setdefault(group.method, {})[group.env] = group
    methods = [Method(name, own) for name, own in by_name.items()]
    envs = list(dict.fromkeys(group.env for group in groups))
    measures = ("score", "success_rate", "return_mean")
    measure = next((key for key in measures if any(m.values(key) for m in methods)), measures[-1])
    means = {}
    if measure != "return_mean" or len(envs) == 1:  # different envs' returns have no common scale
        complete = {m.name: own for m in methods if len(own := m.values(measure)) == len(envs)}
        means = {name: interquartile_mean(list(own.values())) for name, own in complete.items()}
    ranked = sorted(methods, key=lambda m: -means[m.name].value if m.name in means else math.inf)
    pairs = itertools.combinations(ranked, 2)
    some = pairs if len(ranked) <= ALL_PAIRS else itertools.islice(pairs, len(ranked) - 1)
    compared = (_compare(*pair, measure) for pair in some)
    return Study(measure, envs, methods, means, [one for one in compared if one])


def _compare(one: Method, other: Method, measure: str) -> tuple[str, str, int, Estimate] | None:
    """Within an env returns rank runs as scores do, and need no expert."""
    key = "return_mean" if measure == "score" else measure
    ours, theirs = one.values(key), other.values(key)
    if not (shared := [env for env in ours if env in theirs]):
        return None
    chance = probability_of_improvement(*([own[env] for env in shared] for own in (ours, theirs)))
    return one.name, other.name, len(shared), chance
