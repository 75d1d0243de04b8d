"""LeRobot's datasets: `meta/info.json`, and Parquet files with a row for each frame.

Version 2 has a file for each episode, and version 3 many episodes in a file. Both keep them as
`data/chunk-N/*.parquet`, with the same columns.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np

from magail.base import limits, memory, storage
from magail.base.errors import InputError, require
from magail.base.text import read_text

from ..demos.arrays import from_arrays
from ..demos.demonstrations import LEROBOT, Demonstrations
from .arrow import Arrow, to_numpy

INFO = "meta/info.json"
OBSERVATION = "observation."
NUMERIC = ("float", "int", "uint", "bool")  # how the types of features that are read begin
OTHER_COLUMNS = ("action", "next.reward", "next.done", "next.truncated")
PLACE_COLUMNS = ("episode_index", "frame_index")


def read_lerobot(folder: Path) -> Demonstrations:
    """The dataset's states and actions. Its images and videos are never opened."""
    with storage.reading(folder, "a LeRobot dataset"):
        info = json.loads(read_text(folder / INFO, limits.MOTION_BYTES))
        observed = [
            key
            for key, feature in info["features"].items()
            if key.startswith(OBSERVATION)
            and feature["dtype"].startswith(NUMERIC)
            and len(feature["shape"]) < 3
        ]
        if not observed:
            raise InputError(
                f"{folder} is a LeRobot dataset without observation.state, and magail does not "
                "learn from images. Record the state too."
            )
        fps = float(info["fps"])
        if not 0 < fps <= limits.FRAME_RATES[1]:
            raise ValueError(f"its fps is {fps:g}")
        columns = _columns(folder, observed)
        demos = from_arrays(_arrays(columns, observed, folder), str(folder), LEROBOT)
        demos = dataclasses.replace(demos, dt=1 / fps)
        listed = int(info.get("total_episodes", 0))
    if listed > len(demos.lengths):  # LeRobot downloads only the episodes that are asked for
        return demos.noted(f"holds {len(demos.lengths)} of the {listed} episodes that it lists.")
    return demos


def _columns(folder: Path, observed: list[str]) -> dict[str, np.ndarray]:
    """The columns that are used, of all files, sorted by episode and frame."""
    parquet = require("pyarrow.parquet", "formats", f"Reading {folder}")
    paths = sorted(folder.glob("data/*/[!.]*.parquet"))
    if not paths:
        raise InputError(f"{folder} is a LeRobot dataset without its data folder. Download that.")
    parts = []
    count = 0
    for path in paths:
        storage.read_head(path)
        with storage.reading(path, "LeRobot's Parquet"), parquet.ParquetFile(path) as file:
            present = [key for key in OTHER_COLUMNS if key in file.schema_arrow.names]
            keys = [*observed, *PLACE_COLUMNS, *present]
            count += _count_values(file.metadata, keys)
            limits.check(folder, count, limits.VALUES, "values", "Use a part of it.")
            memory.require(2 * count * limits.BYTES_A_VALUE, folder, "Use a part of it.")
            table = file.read(keys)
            if table.num_rows:
                parts.append({key: to_numpy(table[key].combine_chunks()) for key in keys})
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    order = np.lexsort((columns["frame_index"].ravel(), columns["episode_index"].ravel()))
    return {key: values[order] for key, values in columns.items()}


def _count_values(metadata: Arrow, keys: list[str]) -> int:
    """How many values those columns of a Parquet file hold, without unpacking them."""
    count = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema.startswith(tuple(keys)):
                count += chunk.num_values
    return count


def _arrays(columns: dict[str, np.ndarray], observed: list[str], folder: Path) -> dict[str, object]:
    """The columns under the names that `from_arrays` knows."""
    episode = columns["episode_index"].ravel()
    is_last = np.append(np.diff(episode) != 0, True)
    broken = (np.diff(columns["frame_index"].ravel()) != 1) & ~is_last[:-1]
    if broken.any():
        raise InputError(
            f"{folder} lacks or repeats frames in episode {episode[broken.argmax()]}. Copy the "
            "dataset again, into an empty folder."
        )
    entries = {key.removeprefix(OBSERVATION): columns[key] for key in observed}
    state: object = entries
    if len(entries) == 1:
        state = columns[observed[0]]
    arrays = {
        "state": state,
        "action": columns.get("action"),
        "reward": columns.get("next.reward"),
        "episode": episode,
    }
    # `episode_index` says where an episode ends. These only say how.
    for key, role in (("next.done", "done"), ("next.truncated", "timeout")):
        if key in columns:
            arrays[role] = is_last & (columns[key].ravel() > 0)
    if "done" in arrays and "timeout" in arrays:
        arrays["done"] = is_last & (columns["next.done"] > columns["next.truncated"]).ravel()
    return arrays
