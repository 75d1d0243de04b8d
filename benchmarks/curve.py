"""Plots the learning curves of run folders: python -m benchmarks.curve OUT.png LABEL=FOLDER..."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from magail.training.logger import read_log

PANELS = {"Eval/return": "Return in Humanoid-v5", "Eval/speed": "Speed (m/s)"}


def main() -> None:
    out, *runs = sys.argv[1:]
    figure = Figure((8, 2.8), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for label, folder in (run.rsplit("=", 1) for run in runs):
            rows = [row for row in read_log(Path(folder, "progress.csv")) if row[key]]
            axes.plot(
                [int(row["steps"]) / 1e6 for row in rows],
                [float(row[key]) for row in rows],
                label=label,
            )
        axes.set(xlabel="Million env steps", ylabel=title, xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.axes[0].legend(frameon=False, fontsize="small")
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main()
