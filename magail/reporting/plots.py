"""The report's figures, as SVG."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from torch import Tensor

from magail.evaluation.metrics import column_distances
from magail.reporting.runs import Group, Run
from magail.reporting.table import interval

CURVES = {
    "Eval/return": "Return in evaluation",
    "Eval/distance": "Distance from the expert",
    "Episode/length": "Length of training episodes",
    "Reward/rewards_i": "Imitation reward",
    "Acc/acc_pi": "Discriminator accuracy on the policy",
    "Acc/acc_exp": "Discriminator accuracy on the expert",
}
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


def _series(run: Run, key: str) -> np.ndarray:
    """Steps and values [2, points]. A long log is averaged down."""
    rows = [row for row in run.log if np.isfinite(row.get(key, np.nan))]
    points = np.array([(row["steps"], row[key]) for row in rows])
    if not len(points):
        return np.zeros((2, 0))
    parts = np.array_split(points, min(len(points), POINTS))
    return np.stack([part.mean(axis=0) for part in parts]).T


def curves(groups: Sequence[Group], first: int) -> bytes:
    """Each seed faintly, their mean, and its interval. `first` is the first group's number."""
    keys = [key for key in CURVES if any(_series(run, key).size for g in groups for run in g.runs)]
    rows = max(-(-len(keys) // 3), 1)
    figure = Figure((11, 2.7 * rows), layout="constrained")
    for place, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, 3, place, xlabel="env steps")
        axes.set_title(CURVES[key], fontsize=10)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for index, group in enumerate(groups, first):
            if not (each := [s for s in (_series(run, key) for run in group.runs) if s.size]):
                continue
            for series in each:
                axes.plot(*series, color=colour(index), alpha=0.3, linewidth=0.7)
            steps = min(each, key=lambda series: series[0, -1])[0]  # as far as every seed got
            mean, half = interval(np.stack([np.interp(steps, *series) for series in each]))
            axes.plot(steps, mean, color=colour(index), marker="o" * (len(steps) < 3))
            if len(each) > 2:  # the interval of two seeds would dwarf the curves
                band = {"color": colour(index), "alpha": 0.15, "linewidth": 0}
                axes.fill_between(steps, mean - half, mean + half, **band)  # type: ignore[arg-type]
        if key.startswith("Acc/"):
            axes.set_ylim(-0.02, 1.02)
    return _svg(figure)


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
