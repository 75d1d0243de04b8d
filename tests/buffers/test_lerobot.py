"""LeRobot's datasets, in the layouts of its versions 2 and 3."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from magail import InputError, read_demonstrations
from magail.buffers import fit
from magail.envs.protocol import EnvSpec, ObsPart

arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

STATES = np.arange(30.0).reshape(10, 3)
PAIRS = [0, 1, 2, 3, 5, 6, 7, 8]


def write_dataset(version, more=None, total_episodes=2):
    """Two episodes of five frames. LeRobot stores a feature of one value as a plain column."""
    observed = {"observation.state": STATES} | (more or {})
    columns = {key: values.tolist() for key, values in observed.items()}
    columns |= {"action": STATES[:, 0] / 100, "next.reward": np.ones(10)}
    columns |= {"episode_index": np.arange(10) // 5, "frame_index": np.arange(10) % 5}
    columns["next.done"] = np.arange(10) >= 8
    table = arrow.table(columns)
    Path("set/data/chunk-000").mkdir(parents=True, exist_ok=True)
    if version == 3:
        parquet.write_table(table, "set/data/chunk-000/file-000.parquet")
    else:
        for index in range(2):
            path = f"set/data/chunk-000/episode_{index:06d}.parquet"
            parquet.write_table(table.slice(5 * index, 5), path)
    features = {key: {"dtype": "float32", "shape": [v.shape[1]]} for key, v in observed.items()}
    features["observation.images.top"] = {"dtype": "video", "shape": [48, 64, 3]}
    info = {"fps": 20, "total_episodes": total_episodes, "features": features}
    Path("set/meta").mkdir(exist_ok=True)
    Path("set/meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize("version", [2, 3])
def test_both_layouts_give_the_episodes(version):
    write_dataset(version)
    demos = read_demonstrations("set")
    assert demos.state.tolist() == STATES[PAIRS].tolist()
    assert demos.action[:, 0].tolist() == pytest.approx(STATES[PAIRS, 0] / 100)
    assert (demos.dt, demos.returns, demos.notes) == (0.05, (5, 5), ())
    assert demos.terminated.tolist() == [False] * 7 + [True]


def test_the_env_chooses_among_several_observations():
    write_dataset(3, {"observation.environment_state": -STATES[:, :2]})
    demos = read_demonstrations("set")
    bounds = ((-1.0,), (1.0,))
    box = EnvSpec("Box", 3, (ObsPart((), (3,)),), *bounds)
    assert fit(demos, box).state.tolist() == STATES[PAIRS].tolist()
    parts = (ObsPart(("agent_pos",), (3,)), ObsPart(("environment_state",), (2,)))
    assert fit(demos, EnvSpec("Dict", 5, parts, *bounds)).state[1].tolist() == [3, 4, 5, -3, -4]


def test_a_part_of_a_dataset_is_read_with_a_note():
    write_dataset(2, total_episodes=50)
    assert "2 of the 50 episodes" in read_demonstrations("set").notes[0]


@settings(max_examples=40)
@given(
    name=st.sampled_from(["meta/info.json", "data/chunk-000/file-000.parquet"]),
    place=st.floats(0, 1),
    new=st.binary(max_size=3),
)
def test_any_bytes_give_data_or_a_message(name, place, new):
    write_dataset(3)
    content = bytearray(Path("set", name).read_bytes())
    start = round(place * len(content))
    content[start : start + 1] = new
    Path("set", name).write_bytes(content)
    with contextlib.suppress(InputError):
        assert read_demonstrations("set").state.isfinite().all()
