"""The table of results: a row for each config, with confidence intervals over its seeds."""

import csv
import io
import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from magail.reporting.runs import Group, Run

LEADING = ("config", "env", "algo", "runs", "seeds")
MEASURES: tuple[str, ...] = ("return_mean", "score", "success_rate", "fall_rate", "speed_mean")
MEASURES += ("goal_reward", "pose_error/", "link_error", "speed_error", "turn_error")
MEASURES += ("travel_speed", "clip_speed", "cycle_time", "clip_cycle_time")
MEASURES += ("close_rate", "arrival_rate", "displacement_error", "return_by_team/")


def number(mean: float, half: float = math.nan) -> str:
    if not math.isfinite(mean):
        return ""
    layout = ",.0f" if abs(mean) >= 100 else ".3f" if abs(mean) < 10 else ".1f"
    return f"{mean:{layout}}" + (f" ± {half:{layout}}" if half > 0 else "")


def interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis, and half the width of its 95% interval by Student's t.

    One seed has no interval, which is NaN.
    """
    mean, count = values.mean(axis=0), len(values)
    if count < 2:
        return mean, np.full_like(mean, np.nan)
    return mean, stats.t.ppf(0.975, count - 1) * values.std(axis=0, ddof=1) / count**0.5


def figures(run: Run) -> dict[str, float]:
    own = {key: value for key, value in run.scores.items() if key.startswith(MEASURES)}
    return {"steps": run.saved["steps"], "seconds": run.saved.get("seconds", np.nan)} | own


def summarise(group: Group) -> dict[str, tuple[float, float]]:
    """The figures that every run of the group has."""
    each = [figures(run) for run in group.runs]
    shared = [key for key in each[0] if all(key in other for other in each)]
    means, halves = interval(np.array([[one[key] for key in shared] for one in each], float))
    return dict(zip(shared, zip(means.tolist(), halves.tolist(), strict=True), strict=True))


def columns(groups: Sequence[Group]) -> list[str]:
    return list(dict.fromkeys(key for group in groups for key in summarise(group)))


def as_csv(groups: Sequence[Group]) -> str:
    keys, text = columns(groups), io.StringIO()
    writer = csv.writer(text)
    headings = [name for key in keys for name in (key, f"{key}_ci95")]
    writer.writerow(map(as_text, [*LEADING, *headings, "warnings", "folders"]))
    for group in groups:
        summary, config = summarise(group), group.runs[0].saved["config"]
        numbers = [x for key in keys for x in summary.get(key, (np.nan, np.nan))]
        seeds = " ".join(str(run.seed) for run in group.runs)
        kinds = dict.fromkeys(one.kind for run in group.runs for one in run.findings)
        names = map(as_text, (group.label, config["env"], config["algo"]))
        cells = (f"{value:.8g}" if np.isfinite(value) else "" for value in numbers)
        texts = map(as_text, (" ".join(kinds), "; ".join(str(run.folder) for run in group.runs)))
        writer.writerow([*names, len(group.runs), seeds, *cells, *texts])
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return "'" + cell if formula else cell
