"""What a run prints: a bar on a terminal, and plain lines anywhere else."""

import shutil
import sys
import time
from typing import Any

from tqdm import tqdm

from magail.base.terminal import printable

LINE_SECONDS = 10.0
SHOWN = {"Episode/return": "return", "Eval/return": "eval", "Eval/success_rate": "success"}


class Progress:
    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._bar: tqdm | None = None
        self._latest: dict[str, float] = {}
        self._printed = -LINE_SECONDS

    def start(self, steps: int, total: int, seconds_left: float) -> None:
        self._first, self._total, self._started = steps, total, time.monotonic()
        self._deadline = self._started + seconds_left
        if not self.quiet and sys.stdout.isatty():
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            size = shutil.get_terminal_size()  # tqdm draws nothing where a terminal reports 0 x 0
            room: Any = {"ncols": size.columns - 1, "nrows": size.lines}
            self._bar = tqdm(total=1.0, bar_format=layout, file=sys.stdout, **room)

    def say(self, message: str, always: bool = False) -> None:
        if always or not self.quiet:
            tqdm.write(printable(message, sys.stdout), file=sys.stdout)
            sys.stdout.flush()

    def update(self, row: dict[str, float]) -> None:
        self._latest |= row
        now, steps = time.monotonic(), int(row["steps"])
        elapsed = max(now - self._started, 1e-9)
        rate = (steps - self._first) / elapsed
        left = max(min((self._total - steps) / max(rate, 1e-9), self._deadline - now), 0.0)
        parts = [f"{steps:,} steps", f"{rate:,.0f} steps/s"]
        for key, label in SHOWN.items():
            if key in self._latest:
                value = self._latest[key]
                parts.append(
                    f"{label} {value:,.0f}" if abs(value) >= 100 else f"{label} {value:.3g}"
                )
        line = ", ".join([*parts, f"{tqdm.format_interval(left)} left"])
        if self._bar is not None:
            self._bar.n = elapsed / (elapsed + left)
            self._bar.set_description_str(line)
        elif "Eval/return" in row or elapsed - self._printed >= LINE_SECONDS:
            self._printed = elapsed
            self.say(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
