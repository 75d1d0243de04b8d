"""Statistics over seeds and envs, as Agarwal et al. (2021) recommend."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 10_000
CONFIDENCE = 0.95
BATCH_VALUES = 1_000_000  # resampled at once


class Estimate(NamedTuple):
    """A statistic and its confidence interval, which is NaN if an env has a single run."""

    value: float
    low: float = math.nan
    high: float = math.nan


def mean_and_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `values` [seeds, ...], and half the width of its interval by Student's t.

    One seed has no interval, which is NaN.
    """
    mean = values.mean(axis=0)
    count = len(values)
    if count < 2:
        return mean, np.full_like(mean, np.nan)
    standard_error = values.std(axis=0, ddof=1) / math.sqrt(count)
    return mean, stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * standard_error


def interquartile_mean(by_env: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs' scores, which come as [seeds] for each env."""

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis=axis)

    return _bootstrap(by_env, statistic)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """The probability that a run of ours beats one of theirs, in an env drawn at random.

    Both have scores [seeds] for each of the same envs. A tie counts half.
    """

    def in_env(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        wins = stats.mannwhitneyu(one, other, axis=-1, method="asymptotic").statistic
        return wins / (one.shape[-1] * other.shape[-1])

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.mean(list(map(in_env, samples[: len(ours)], samples[len(ours) :])), axis=0)

    return _bootstrap([*ours, *theirs], statistic)


def _bootstrap(samples: Sequence[np.ndarray], statistic: Callable[..., np.ndarray]) -> Estimate:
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
