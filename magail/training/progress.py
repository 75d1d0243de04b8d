"""What a run prints: a bar on a terminal, and plain lines anywhere else."""

import shutil
import sys
import time
from collections.abc import Iterable

from tqdm import tqdm

from magail.base.terminal import printable

LINE_SECONDS = 10.0  # between plain lines
SHOWN = {"Episode/return": "return", "Eval/return": "eval", "Eval/success_rate": "success"}


class Progress:
    """Shows how far a run is. A `quiet` one prints only what must always be said."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._bar: tqdm | None = None
        self._latest: dict[str, float] = {}
        self._printed = -LINE_SECONDS

    def start(self, steps: int, total: int, seconds_left: float) -> None:
        """Begin at `steps`, for a run that ends at `total` steps or after that many seconds."""
        self._first_steps = steps
        self._total_steps = total
        self._started = time.monotonic()
        self._deadline = self._started + seconds_left
        if not self.quiet and sys.stdout.isatty():
            size = shutil.get_terminal_size()  # tqdm draws nothing where a terminal reports 0 x 0
            self._bar = tqdm(
                total=1.0,
                bar_format="{percentage:3.0f}%|{bar}| {desc}",
                file=sys.stdout,
                ncols=size.columns - 1,
                nrows=size.lines,
            )

    def say(self, message: str, always: bool = False) -> None:
        """Print a line above the bar."""
        if always or not self.quiet:
            tqdm.write(printable(message, sys.stdout), file=sys.stdout)
            sys.stdout.flush()

    def say_all(self, lines: Iterable[str]) -> None:
        """Print several lines above the bar."""
        for line in lines:
            self.say(line)

    def update(self, row: dict[str, float]) -> None:
        """Take a row of the log."""
        self._latest |= row
        now = time.monotonic()
        steps = int(row["steps"])
        elapsed = max(now - self._started, 1e-9)
        rate = (steps - self._first_steps) / elapsed
        to_last_step = (self._total_steps - steps) / max(rate, 1e-9)
        left = max(min(to_last_step, self._deadline - now), 0.0)
        parts = [f"{steps:,} steps", f"{rate:,.0f} steps/s"]
        for key, label in SHOWN.items():
            if key in self._latest:
                parts.append(f"{label} {rounded(self._latest[key])}")
        line = ", ".join([*parts, f"{tqdm.format_interval(left)} left"])
        if self._bar is not None:
            self._bar.n = elapsed / (elapsed + left)
            self._bar.set_description_str(line)
        elif "Eval/return" in row or elapsed - self._printed >= LINE_SECONDS:
            self._printed = elapsed
            self.say(line)

    def close(self) -> None:
        """Leave the bar as it stands."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def rounded(value: float) -> str:
    """A figure with as many digits as a reader needs."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
