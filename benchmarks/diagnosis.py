"""The share of the default run's time that the check and the diagnosis take."""

import argparse
import tempfile
import time
from typing import Any

import magail
from magail.training import trainer
from magail.training.watchdog import Watchdog

from .common import hardware


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", help="By default the whole preset run.")
    spent = {"check_data": 0.0, "watch": 0.0}

    def clock(owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def timed(*args: Any) -> Any:
            started = time.perf_counter()
            result = function(*args)
            spent[name] += time.perf_counter() - started
            return result

        setattr(owner, name, timed)

    clock(trainer, "check_data")
    clock(Watchdog, "watch")
    with tempfile.TemporaryDirectory() as folder:
        run = magail.train("Humanoid", out=folder, quiet=True, **vars(parser.parse_args()))
    seconds = run.metrics["seconds"]
    print(hardware())
    print(
        f"check {spent['check_data']:.2f} s, diagnosis {spent['watch']:.2f} s, run {seconds:.0f} s"
    )
    print(f"{sum(spent.values()) / seconds:.1%} in all, and {len(run.warnings)} warnings")


if __name__ == "__main__":
    main()
