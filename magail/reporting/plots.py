"""The report's figures, as SVG."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from torch import Tensor

from magail.evaluation.metrics import column_distances
from magail.evaluation.robustness import UNCHANGED, UNITS
from magail.reporting.runs import Group, Run
from magail.reporting.statistics import Study
from magail.reporting.table import interval

CURVES = {
    "Eval/return": "Return in evaluation",
    "Eval/success_rate": "Success rate in evaluation",
    "Eval/distance": "Distance from the expert",
    "Episode/length": "Length of training episodes",
    "Reward/rewards_i": "Imitation reward",
    "Acc/acc_pi": "Accuracy on the policy",
    "Acc/acc_exp": "Accuracy on the expert",
}
AGAINST_TIME = ("Eval/return", "Eval/success_rate", "Eval/distance")
AXES = {"steps": "env steps", "seconds": "seconds of training"}
POINTS, SHOWN_COLUMNS = 150, 12
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    memory = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "magail"}):
        figure.savefig(memory, format="svg", metadata={"Date": None, "Creator": None})
    return memory.getvalue()


def _series(run: Run, key: str, axis: str) -> np.ndarray:
    """The axis and the values [2, points]. A long log is averaged down."""
    points = np.array([(row[axis], row[key]) for row in run.log if key in row and axis in row])
    if not len(points := points[np.isfinite(points).all(axis=-1)] if len(points) else points):
        return np.zeros((2, 0))
    parts = np.array_split(points, min(len(points), POINTS))
    return np.stack([part.mean(axis=0) for part in parts]).T


def _band(axes: Any, each: Sequence[np.ndarray], shade: str, marked: bool = False) -> None:
    """Each series faintly, and as far as all of them go their mean and its interval."""
    axes.add_collection(LineCollection([s.T for s in each], color=shade, alpha=0.3, linewidth=0.7))
    places = min(each, key=lambda series: series[0, -1])[0]
    mean, half = interval(np.stack([np.interp(places, *series) for series in each]))
    axes.plot(places, mean, color=shade, marker="o" * (marked or len(places) < 3), markersize=4)
    if len(each) > 2:  # the interval of two seeds would dwarf the curves
        limits = axes.dataLim.frozen()
        axes.fill_between(places, mean - half, mean + half, color=shade, alpha=0.15, linewidth=0)
        axes.dataLim.set(limits)


def curves(groups: Sequence[Group], first: int = 0) -> bytes:
    """Against steps, and the evaluations also against time. `first` shifts the colours."""
    wanted = [
        (key, axis) for key in CURVES for axis in AXES if axis == "steps" or key in AGAINST_TIME
    ]
    found = {
        pair: [[s for run in group.runs if (s := _series(run, *pair)).size] for group in groups]
        for pair in wanted
    }
    found = {pair: each for pair, each in found.items() if any(each)}
    rows = max(-(-len(found) // 4), 1)
    figure = Figure((11, 2.5 * rows))
    figure.subplots_adjust(0.055, 0.2 / rows, 0.985, 1 - 0.12 / rows, 0.3, 0.55)
    for place, ((key, axis), by_group) in enumerate(found.items(), 1):
        axes = figure.add_subplot(rows, 4, place, xlabel=AXES[axis])
        axes.set_title(CURVES[key], fontsize=9)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for group, each in zip(groups, by_group, strict=True):
            if each:
                _band(axes, each, colour(first + group.number))
        if key.startswith(("Acc/", "Eval/success")):
            axes.set_ylim(-0.02, 1.02)
    return _svg(figure)


def interquartile_means(study: Study) -> bytes:
    """Each method's, with its interval."""
    methods = [method for method in study.methods if method.name in study.means]
    figure = Figure((11, 0.8 + 0.3 * len(methods)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"interquartile mean of {study.measure.replace('_', ' ')}")
    for row, method in enumerate(methods):
        mean, shade = study.means[method.name], colour(next(iter(method.groups.values())).number)
        axes.hlines(row, mean.low, mean.high, color=shade, alpha=0.5, linewidth=10)
        axes.plot(mean.value, row, "|", color=shade, markersize=14, markeredgewidth=2)
    names = [textwrap.shorten(method.name, 70) for method in methods]
    axes.set_yticks(range(len(methods)), names, parse_math=False)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    return _svg(figure)


def robustness(groups: Sequence[Group]) -> bytes:
    """Survival, and below it the score or else the return, against each kind of change."""
    tried = [run for group in groups for run in group.runs if run.robustness]
    kinds = [k for k in UNITS if any(row["change"] == k for r in tried for row in r.robustness)]
    earned = "score" if all("score" in run.robustness[0] for run in tried) else "return_mean"
    figure = Figure((11, 4.2), layout="constrained")
    grid = figure.subplots(2, len(kinds), sharex="col", sharey="row", squeeze=False)
    for column, kind in zip(grid.T, kinds, strict=True):
        for axes, key in zip(column, ("survival", earned), strict=True):
            for group in groups:
                if each := [_against(run, kind, key) for run in group.runs if run.robustness]:
                    _band(axes, each, colour(group.number), marked=True)
        column[0].set(title=kind, ylim=(-0.04, 1.04))
        column[1].set_xlabel(UNITS[kind])
    grid[0, 0].set_ylabel("survival")
    grid[1, 0].set_ylabel(earned.removesuffix("_mean"))
    return _svg(figure)


def _against(run: Run, kind: str, key: str) -> np.ndarray:
    usual, *rows = run.robustness
    points = [(row["amount"], row[key]) for row in rows if row["change"] == kind]
    return np.array(sorted([(UNCHANGED[kind], usual[key]), *points])).T


def distributions(names: Sequence[str], policy: Tensor, expert: Tensor, index: int) -> bytes:
    """The columns in which the two differ most."""
    distances = column_distances(policy, expert)
    shown = distances.argsort(descending=True)[:SHOWN_COLUMNS].tolist()
    rows = -(-len(shown) // 4)
    figure = Figure((11, 1.7 * rows + 0.3), layout="constrained")
    for place, column in enumerate(shown, 1):
        axes = figure.add_subplot(rows, 4, place, yticks=[])
        axes.set_title(f"{names[column]} ({distances[column]:.2f})", fontsize=9, parse_math=False)
        both = [each[:, column].double().numpy() for each in (expert, policy)]
        span = np.quantile(np.concatenate(both), (0.002, 0.998)) + np.array([-1e-6, 1e-6])
        shades = {"expert": "#888888", "policy": colour(index)}
        for values, (label, shade) in zip(both, shades.items(), strict=True):
            shares = np.full(len(values), 1 / len(values))
            style: Any = {"histtype": "stepfilled", "alpha": 0.55, "color": shade, "label": label}
            axes.hist(values, 40, range=tuple(span), weights=shares, **style)
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=2, frameon=False)
    return _svg(figure)
