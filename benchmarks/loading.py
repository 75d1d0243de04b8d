"""Time and memory of loading 100,000 and 1,000,000 transitions, in each bulk format."""

import pickle
import tempfile
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import torch

from magail.buffers import fit, read_demonstrations
from magail.envs import EnvSource

from .common import hardware, print_table


def write(kind: str, path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(count // 1000, 1001, 11)).cumsum(axis=1).astype("f")
    arrays = {
        "observations": walks[:, :-1].reshape(count, 11),
        "next_observations": walks[:, 1:].reshape(count, 11),
        "actions": rng.uniform(-1, 1, (count, 3)).astype("f"),
    }
    if kind == ".pth":
        torch.save({key: torch.from_numpy(value) for key, value in arrays.items()}, path)
    elif kind == "pickle":
        path.write_bytes(
            pickle.dumps(
                [{k: v[i : i + 1000] for k, v in arrays.items()} for i in range(0, count, 1000)]
            )
        )
    elif kind == "HDF5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        table = np.column_stack([np.arange(count) // 1000, arrays["observations"]])
        np.savetxt(path, table, "%.5g", ",", header="episode" + ",x" * 11, comments="")


def cost(kind: str, count: int) -> tuple[float, float]:
    """Seconds, and the peak in MB of what Python and NumPy allocate."""
    spec = EnvSource("Hopper").spec
    with tempfile.TemporaryDirectory() as folder:
        write(kind, path := Path(folder, "demos"), count)
        started = time.process_time()
        fit(read_demonstrations(path), spec)
        seconds = time.process_time() - started
        tracemalloc.start()
        fit(read_demonstrations(path), spec)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return seconds, peak


def main() -> None:
    torch.set_num_threads(1)
    rows = []
    for kind in (".pth", "pickle", "HDF5", "CSV"):
        small, large = (cost(kind, count) for count in (100_000, 1_000_000))
        sizes = [f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (small, large)]
        rows.append([kind, *sizes, f"{large[0] / small[0]:.1f}, {large[1] / small[1]:.1f}"])
    print(hardware())
    print_table(["Format", "100,000", "1,000,000", "Ratios"], rows)


if __name__ == "__main__":
    main()
