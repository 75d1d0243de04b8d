"""The report's figures, as SVG."""

import io
import math
import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from magail.evaluation.metrics.imitation import column_distances
from magail.evaluation.robustness import UNCHANGED, UNITS
from magail.reporting.groups import Group
from magail.reporting.runs import Run, States
from magail.reporting.statistics import mean_and_interval
from magail.reporting.study import Study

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
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
EXPERT_COLOUR = "#888888"
WIDTH = 11  # inches
PANELS_ACROSS = 4
POINTS = 150  # of a curve, at most
SHOWN_COLUMNS = 12


def colour(index: int) -> str:
    """The colour of the method with that number."""
    return COLOURS[index % len(COLOURS)]


def curves(groups: Sequence[Group]) -> bytes:
    """Learning curves against steps, and those of the evaluations also against time."""
    runs = [run for group in groups for run in group.runs]
    panels = [
        (key, axis)
        for key in CURVES
        for axis in AXES
        if (axis == "steps" or key in AGAINST_TIME) and _curves_of(runs, key, axis)
    ]
    rows = max(math.ceil(len(panels) / PANELS_ACROSS), 1)
    figure = Figure((WIDTH, 2.5 * rows))
    figure.subplots_adjust(0.055, 0.2 / rows, 0.985, 1 - 0.12 / rows, wspace=0.3, hspace=0.55)
    for place, (key, axis) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, PANELS_ACROSS, place, xlabel=AXES[axis])
        axes.set_title(CURVES[key], fontsize=9)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for group in groups:
            shade = colour(group.number)
            _draw_mean(axes, _curves_of(group.counted, key, axis), shade)
            for curve in _curves_of([run for run in group.runs if run.left_out], key, axis):
                axes.plot(*curve, ":x", color=shade, linewidth=1, markersize=4, markevery=[-1])
        if key.startswith(("Acc/", "Eval/success")):
            axes.set_ylim(-0.02, 1.02)
    return _svg(figure)


def _curves_of(runs: Sequence[Run], key: str, axis: str) -> list[np.ndarray]:
    """The axis and the values [2, points] of each run that has any. A long log is averaged down."""
    found = []
    for run in runs:
        pairs = [(row[axis], row[key]) for row in run.log if key in row and axis in row]
        points = np.array(pairs).reshape(-1, 2)
        points = points[np.isfinite(points).all(axis=1)]
        if len(points):
            parts = np.array_split(points, min(len(points), POINTS))
            found.append(np.stack([part.mean(axis=0) for part in parts]).T)
    return found


def _draw_mean(axes: Axes, each: Sequence[np.ndarray], shade: str, marked: bool = False) -> None:
    """Each curve [2, points] faintly, and as far as all of them go their mean and its interval."""
    if not each:
        return
    lines = [curve.T for curve in each]
    axes.add_collection(LineCollection(lines, color=shade, alpha=0.3, linewidth=0.7))
    x = min(each, key=lambda curve: curve[0, -1])[0]
    mean, half = mean_and_interval(np.stack([np.interp(x, *curve) for curve in each]))
    marker = "o" if marked or len(x) < 3 else ""
    axes.plot(x, mean, color=shade, marker=marker, markersize=4)
    if len(each) > 2:  # the interval of two seeds would dwarf the curves
        limits = axes.dataLim.frozen()
        axes.fill_between(x, mean - half, mean + half, color=shade, alpha=0.15, linewidth=0)
        axes.dataLim.set(limits)


def interquartile_means(study: Study) -> bytes:
    """Each method's interquartile mean, with its interval."""
    assert study.measure is not None
    numbers = {group.method: group.number for group in study.groups}
    figure = Figure((WIDTH, 0.8 + 0.3 * len(study.means)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"interquartile mean of the {study.measure.title.lower()}")
    for row, (method, mean) in enumerate(study.means.items()):
        shade = colour(numbers[method])
        axes.hlines(row, mean.low, mean.high, color=shade, alpha=0.5, linewidth=10)
        axes.plot(mean.value, row, "|", color=shade, markersize=14, markeredgewidth=2)
    names = [textwrap.fill(method, 70, max_lines=2) for method in study.means]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    return _svg(figure)


def robustness(groups: Sequence[Group]) -> bytes:
    """Survival, and below it the score or else the return, against each kind of change."""
    tried = [run for group in groups for run in group.counted if run.robustness]
    changes = {row["change"] for run in tried for row in run.robustness}
    kinds = [kind for kind in UNITS if kind in changes]
    earned = "score" if all("score" in run.robustness[0] for run in tried) else "return_mean"
    figure = Figure((WIDTH, 4.2), layout="constrained")
    grid = figure.subplots(2, len(kinds), sharex="col", sharey="row", squeeze=False)
    for column, kind in zip(grid.T, kinds, strict=True):
        for axes, key in zip(column, ("survival", earned), strict=True):
            for group in groups:
                each = [_against(run, kind, key) for run in group.counted if run.robustness]
                _draw_mean(axes, each, colour(group.number), marked=True)
        column[0].set(title=kind, ylim=(-0.04, 1.04))
        column[1].set_xlabel(UNITS[kind])
    grid[0, 0].set_ylabel("survival")
    grid[1, 0].set_ylabel(earned.removesuffix("_mean"))
    return _svg(figure)


def _against(run: Run, kind: str, key: str) -> np.ndarray:
    """The amounts of one kind of change, and a figure at each [2, points]."""
    usual, *rows = run.robustness
    points = [(row["amount"], row[key]) for row in rows if row["change"] == kind]
    return np.array(sorted([(UNCHANGED[kind], usual[key]), *points])).T


def distributions(states: States, number: int) -> bytes:
    """Histograms of the columns in which the expert and method `number` differ most."""
    distances = column_distances(states.policy, states.expert)
    shown = distances.argsort(descending=True)[:SHOWN_COLUMNS].tolist()
    rows = math.ceil(len(shown) / PANELS_ACROSS)
    figure = Figure((WIDTH, 1.7 * rows + 0.3), layout="constrained")
    for place, column in enumerate(shown, 1):
        axes = figure.add_subplot(rows, PANELS_ACROSS, place, yticks=[])
        title = f"{states.names[column]} ({distances[column]:.2f})"
        axes.set_title(title, fontsize=9, parse_math=False)
        expert = states.expert[:, column].double().numpy()
        policy = states.policy[:, column].double().numpy()
        low, high = np.quantile(np.concatenate([expert, policy]), (0.002, 0.998))
        for label, values, shade in (
            ("expert", expert, EXPERT_COLOUR),
            ("policy", policy, colour(number)),
        ):
            axes.hist(
                values,
                bins=40,
                range=(low - 1e-6, high + 1e-6),
                weights=np.full(len(values), 1 / len(values)),
                histtype="stepfilled",
                alpha=0.55,
                color=shade,
                label=label,
            )
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=2, frameon=False)
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    memory = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "magail"}):
        figure.savefig(memory, format="svg", metadata={"Date": None, "Creator": None})
    return memory.getvalue()
