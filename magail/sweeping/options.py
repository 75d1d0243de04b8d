"""The options of a sweep itself, beside those of its runs. No torch here."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from magail.base import limits
from magail.base.errors import InputError
from magail.base.options import TRUTH, option, read_value


@dataclass(frozen=True)
class _Declared:
    episodes: int = option(
        20, "Number of episodes over which each model is scored.", low=1, high=limits.EPISODES
    )
    expert_return: float = option(
        0.0,
        "The return that counts as a score of 1. By default it is the mean return of the expert's "
        "data.",
    )
    robustness: dict[str, Any] = option(
        {},
        "Also score under pushes, other masses and friction, observation noise and delayed "
        'actions. Give no value for all of these, or choose as JSON, such as {"mass": [1.1, '
        "1.2]}.",
    )
    jobs: int = option(
        0,
        "Number of runs that train at once. With 0, they fill the CPU cores.",
        low=0,
        high=limits.THREADS,
    )
    cluster: str = option(
        "local",
        "Submit the runs through submitit: to slurm, or to local for a trial on this machine. By "
        "default they are plain processes here.",
        choices=("slurm", "local"),
    )
    cluster_options: dict[str, Any] = option(
        {}, 'Options that are passed to submitit, as JSON such as {"timeout_min": 600}.'
    )


SWEEP_FIELDS = {field.name: field for field in dataclasses.fields(_Declared)}


@dataclass(frozen=True)
class SweepOptions:
    """Where a sweep's runs are carried out, and how they are scored. See `magail.sweep`."""

    jobs: int = 0
    cluster: str = ""
    cluster_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    episodes: int = 20
    expert_return: float | None = None
    robustness: bool | Mapping[str, Any] = False

    def __post_init__(self) -> None:
        if self.cluster_options and not self.cluster:
            raise InputError("--cluster-options needs --cluster slurm, or local to try them here.")

    @property
    def scoring(self) -> dict[str, Any]:
        """The keywords with which `evaluate` scores each run."""
        return {name: getattr(self, name) for name in ("episodes", "expert_return", "robustness")}


def read_sweep_option(name: str, value: object) -> object:
    """Check one of `SWEEP_FIELDS` and convert it to its type."""
    word = str(value).strip().lower()
    if name == "robustness" and word in TRUTH:  # the usual changes, or none
        return TRUTH[word]
    if name == "cluster" and not word:
        return ""
    return read_value(SWEEP_FIELDS[name], value)
