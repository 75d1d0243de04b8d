"""What the benchmarks share. Run them from the clone's root: python -m benchmarks.NAME"""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from magail.base.cores import usable_cores

RUNNER_RETURN = 9721.0  # of states.pth, which holds no rewards


def data_folder() -> Path:
    if not (folder := os.environ.get("MAGAIL_DATA")):
        raise SystemExit(
            "Set MAGAIL_DATA to the folder with demos/ and motion/: see docs/benchmarks.md."
        )
    return Path(folder)


def runner() -> Path:
    return data_folder().resolve() / "demos/humanoid_runner/states.pth"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.processor()}, {usable_cores()} cores"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
