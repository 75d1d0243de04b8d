"""The HDF5, Arrow and Parquet datasets of D4RL, Minari and `imitation`."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from magail.base import storage
from magail.base.errors import InputError, require

from ..demos.arrays import ROLES, SHORT_NAMES, check_count, from_episodes
from ..demos.demonstrations import Demonstrations
from ..demos.episodes import AGENT_KEYS, LENGTH_KEYS
from ..demos.layouts import from_named
from . import lerobot
from .arrow import to_numpy

STORAGES = {".arrow": "Arrow", ".parquet": "Parquet"}
HDF5_KEYS = {*ROLES, *SHORT_NAMES, *LENGTH_KEYS, *AGENT_KEYS}


def read_hdf5(path: Path) -> Demonstrations:
    h5py = require("h5py", "formats", f"Reading {path}")
    budget = storage.MAX_BYTES

    def load(group: Any, key: str) -> Any:
        nonlocal budget
        outside = isinstance(group.get(key, getlink=True), h5py.ExternalLink)
        node = None if outside else group[key]
        if isinstance(node, h5py.Group):
            return {name: load(node, name) for name in node}
        if node is None or node.external or node.is_virtual:
            raise InputError(f"{path} keeps {key} in another file. Copy the data into it.")
        if (budget := budget - node.nbytes) < 0:
            raise InputError(f"{path} unpacks past the limit of {storage.MAX_BYTES:,} bytes.")
        check_count(node, f"{path}: {key}")
        return node[()]

    def known(group: Any) -> dict[str, Any]:
        return {key: load(group, key) for key in group if key.lower() in HDF5_KEYS}

    with storage.reading(path, "HDF5"), h5py.File(path, "r") as file:
        numbers = sorted(int(k[8:]) for k in file if k.startswith("episode_") and k[8:].isdigit())
        if numbers:
            episodes = [known(file[f"episode_{number}"]) for number in numbers]
            return from_episodes(episodes, str(path), "Minari HDF5")
        return from_named(known(file) or dict.fromkeys(file), str(path), "D4RL HDF5")


def read_imitation_npz(arrays: Mapping[str, Any], name: str) -> Demonstrations:
    with storage.reading(name, "imitation's .npz"):
        obs, acts, terminal = arrays["obs"], arrays["acts"], arrays["terminal"]
        rews, cuts = arrays.get("rews"), np.asarray(arrays["indices"], int)
        sizes = {"obs": len(obs) - len(cuts) - 1, "rews": len(acts if rews is None else rews)}
        for key, size in sizes.items():
            if size != len(acts):
                raise InputError(
                    f"{name} has arrays of unequal length: {key} is for {size:,} steps, but acts "
                    f"for {len(acts):,}. Record it again."
                )
        episodes = zip(
            np.split(obs, cuts + np.arange(1, len(cuts) + 1)),
            np.split(acts, cuts),
            [None] * len(terminal) if rews is None else np.split(rews, cuts),
            terminal,
            strict=True,
        )
        return from_episodes([trajectory(*one) for one in episodes], name, "imitation .npz")


def trajectory(obs: Any, acts: Any, rews: Any, terminal: Any) -> dict[str, Any]:
    """One of `imitation`'s episodes, whose `terminal` is one flag for its last step."""
    done = (np.arange(len(acts)) == len(acts) - 1) & bool(terminal)
    return {"obs": obs, "acts": acts, "rews": rews, "terminal": done}


def read_folder(folder: Path) -> Demonstrations | None:
    """The dataset that `folder` is, or None if it is an ordinary folder."""
    if (folder / lerobot.INFO).is_file():
        return lerobot.read_lerobot(folder)
    if (folder / "state.json").is_file():
        return _read_imitation_folder(folder)
    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").is_file():
            return _with_minari_env(read_hdf5(data / "main_data.hdf5"), data)
        if shards := [
            path
            for path in data.glob("*/part-0.*")
            if path.suffix in STORAGES and path.parent.name.isdigit()
        ]:
            shards.sort(key=lambda path: int(path.parent.name))
            episodes = [_minari_episode(shard.parent, shard.suffix) for shard in shards]
            format = f"Minari {STORAGES[shards[0].suffix]}"
            return _with_minari_env(from_episodes(episodes, str(folder), format), data)
    return None


def _with_minari_env(demos: Demonstrations, data: Path) -> Demonstrations:
    if not (path := data / "metadata.json").is_file():
        return demos
    with storage.reading(path, "JSON"):
        about = json.loads(path.read_bytes())
        env_id = json.loads(about.get("env_spec") or "{}").get("id", "")
    if about.get("total_episodes", 0) > len(demos.lengths):
        raise InputError(
            f"{data} holds {len(demos.lengths)} episodes, but its metadata.json counts "
            f"{about['total_episodes']}. Copy the dataset again."
        )
    return dataclasses.replace(demos, env_id=env_id)


def _table(paths: list[Path]) -> Any:
    arrow = require("pyarrow", "formats", f"Reading {paths[0]}")
    tables = []
    for path in paths:
        if path.suffix == ".parquet":
            tables.append(require("pyarrow.parquet", "formats", f"Reading {path}").read_table(path))
            continue
        seekable = storage.read_head(path).startswith(b"ARROW1")
        with storage.reading(path, "Arrow"), arrow.OSFile(str(path)) as file:
            opener = arrow.ipc.open_file if seekable else arrow.ipc.open_stream
            tables.append(opener(file).read_all())
    return arrow.concat_tables(tables)


def _minari_episode(folder: Path, ending: str) -> dict[str, Any]:
    with storage.reading(folder, "a Minari episode"):
        table = _table(sorted(folder.glob(f"part-*{ending}"), key=lambda path: int(path.stem[5:])))
        # Every column but the observations is padded with one last row.
        columns = {key: table[key][:-1] for key in table.column_names if key in ROLES}
        columns["observations"] = table["observations"]
        return {key: to_numpy(column.combine_chunks()) for key, column in columns.items()}


def _read_imitation_folder(folder: Path) -> Demonstrations:
    with storage.reading(folder, "imitation's dataset folder"):
        shards = json.loads((folder / "state.json").read_bytes())["_data_files"]
        table = _table([folder / Path(shard["filename"]).name for shard in shards])

        def cell(key: str, row: int) -> Any:
            return to_numpy(table[key][row].values) if key in table.column_names else None

        episodes = [
            trajectory(cell("obs", row), cell("acts", row), cell("rews", row), terminal)
            for row, terminal in enumerate(table["terminal"].to_pylist())
        ]
        return from_episodes(episodes, str(folder), "imitation dataset folder")
