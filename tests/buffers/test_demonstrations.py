"""Every format gives back the episodes that were written into it."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pyarrow
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from support import ROOT, random_episodes

from magail import InputError, read_demonstrations
from magail.base import storage
from magail.buffers import fit
from magail.envs import EnvSource

EPISODES = random_episodes("Hopper-v5", 12)
FLAT = {key: np.concatenate([one[key] for one in EPISODES]) for key in EPISODES[0]}
LENGTHS = [len(one["obs"]) for one in EPISODES]
LAST = np.cumsum(LENGTHS) - 1
WHOLE = [np.concatenate([one["obs"], one["next_obs"][-1:]]) for one in EPISODES]
HOPPER = EnvSource("Hopper").spec


def buffer(**changes):
    arrays = {"state": FLAT["obs"], "next_state": FLAT["next_obs"], "action": FLAT["action"]}
    arrays |= {"reward": FLAT["reward"][:, None], "done": FLAT["terminated"][:, None]} | changes
    return {key: torch.tensor(value).float() for key, value in arrays.items() if value is not None}


def write_pth(path):
    torch.save(buffer(), path)


def write_own(path):
    read_demonstrations(EPISODES).save(path)


def write_pickle(path, protocol=4):
    names = {"observation": "obs", "next_observation": "next_obs", "terminal": "terminated"}
    names |= {"action": "action", "reward": "reward"}
    episodes = [{name: one[key] for name, key in names.items()} for one in EPISODES]
    path.write_bytes(pickle.dumps(episodes, protocol))


def write_old_pickle(path):
    write_pickle(path, protocol=2)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))


def write_imitation_npz(path):
    with open(path, "wb") as file:
        np.savez_compressed(
            file,
            obs=np.concatenate(WHOLE),
            acts=FLAT["action"],
            rews=FLAT["reward"],
            terminal=np.ones(12, bool),
            indices=LAST[:-1] + 1,
            infos=np.array([Path("never loaded")] * len(FLAT["obs"])),
        )


def write_imitation_folder(path):
    path.mkdir()
    rows = [
        {
            "obs": obs.tolist(),
            "acts": one["action"].tolist(),
            "rews": one["reward"].tolist(),
            "terminal": True,
        }
        for obs, one in zip(WHOLE, EPISODES, strict=True)
    ]
    for name, some in (("b.arrow", rows[:5]), ("a.arrow", rows[5:])):
        table = pyarrow.Table.from_pylist(some)
        with pyarrow.ipc.new_stream(str(path / name), table.schema) as writer:
            writer.write_table(table)
    (path / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]})
    )


def write_d4rl(path):
    names = {
        "observations": "obs",
        "next_observations": "next_obs",
        "actions": "action",
        "rewards": "reward",
    }
    with h5py.File(path, "w") as file:
        for name, key in names.items():
            file[name] = FLAT[key]
        file["terminals"], file["timeouts"] = FLAT["terminated"][:, None], FLAT["truncated"]
        file["infos/qpos"] = FLAT["obs"]


def write_minari(path, data_format="hdf5"):
    buffers = [
        EpisodeBuffer(
            observations=obs,
            actions=one["action"],
            rewards=list(one["reward"]),
            terminations=list(one["terminated"]),
            truncations=list(one["truncated"]),
        )
        for obs, one in zip(WHOLE, EPISODES, strict=True)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(path.parent))
        minari.create_dataset_from_buffers(
            "made-v0", buffers, gymnasium.make("Hopper-v5"), data_format=data_format
        )
    (path.parent / "made-v0").rename(path)


def write_minari_arrow(path):
    write_minari(path, "arrow")


FILES = [write_pth, write_own, write_pickle, write_old_pickle, write_imitation_npz, write_d4rl]


def assert_pairs(demos, rows=slice(None)):
    np.testing.assert_allclose(demos.state, FLAT["obs"][rows], rtol=1e-6)
    np.testing.assert_allclose(demos.next_state, FLAT["next_obs"][rows], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "write", [*FILES, write_imitation_folder, write_minari, write_minari_arrow]
)
def test_a_format_is_told_by_its_content(cli, tmp_path, write):
    write(tmp_path / "misnamed.txt")
    demos = read_demonstrations("misnamed.txt")
    assert_pairs(demos)
    np.testing.assert_array_equal(demos.action, FLAT["action"])
    np.testing.assert_array_equal(demos.terminated, FLAT["terminated"])
    report = cli("inspect", "misnamed.txt", "--env", "Hopper", "--json")
    assert (report["episodes"], report["transitions"], report["fits"]) == (12, sum(LENGTHS), True)
    assert report["return_mean"] == pytest.approx(FLAT["reward"].sum() / 12)


@pytest.mark.parametrize("write", FILES)
@given(share=st.floats(0, 0.99))
def test_a_cut_file_is_refused_by_name(tmp_path, write, share):
    path = tmp_path / "cut"
    write(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=str(path)):
        read_demonstrations(path)


def test_episodes_are_found_without_any_marks():
    assert read_demonstrations(buffer(done=None, action=None, reward=None)).lengths == tuple(
        LENGTHS
    )


def test_an_unmarked_reset_is_told_from_a_sharp_correction():
    t = np.arange(400)[:, None] % 200
    drifting = np.hstack([t * 0.01, t * -0.02])
    with pytest.raises(InputError, match="leaps back to its first state after row 199"):
        read_demonstrations(drifting)
    settling = np.random.default_rng(0).normal(0, 0.01, (2000, 2))
    settling[1:6] += np.array([[0.5], [1.0], [0.9], [0.4], [0.1]])
    assert len(read_demonstrations(settling)) == 1999


def test_a_false_first_pair_after_each_reset_is_dropped():
    state = FLAT["obs"].copy()
    state[LAST[:-1] + 1] = FLAT["next_obs"][LAST[:-1]]
    demos = read_demonstrations(buffer(state=state))
    assert_pairs(demos, np.setdiff1d(np.arange(len(state)), LAST[:-1] + 1))
    assert "dropped 11 false pairs" in demos.notes[0]


@pytest.mark.parametrize("with_next", [True, False])
def test_stable_baselines_files_lose_their_reset_pairs_and_time_column(with_next):
    clock = np.concatenate([1 - np.arange(n) / 1000 for n in LENGTHS])
    obs = np.column_stack([FLAT["obs"], clock])
    starts = np.array([True if c == 1 else np.array([False]) for c in clock], object)
    more = {"next_obs": np.roll(obs, -1, axis=0)} if with_next else {}
    np.savez("sb.npz", obs=obs, actions=FLAT["action"], episode_starts=starts, **more)
    demos = fit(read_demonstrations("sb.npz"), HOPPER)
    assert_pairs(demos, np.setdiff1d(np.arange(len(obs)), LAST))
    assert "time column" in demos.notes[-1]


@pytest.mark.parametrize(
    ("env", "width"),
    [
        ("Humanoid", 45),
        ("Humanoid", 348),
        ("Humanoid", 376),
        ("Ant", 27),
        ("Ant", 105),
        ("Ant", 111),
    ],
)
def test_every_versions_layout_gives_positions_and_velocities(env, width):
    spec, states = (
        EnvSource(env).spec,
        np.random.default_rng(0).normal(size=(20, width)).astype("f"),
    )
    assert torch.equal(
        fit(read_demonstrations(states), spec).state,
        torch.from_numpy(states[:-1, : spec.state_dim]),
    )


def test_a_fall_at_the_time_limit_is_the_time_limit():
    episodes = [
        {"obs": np.zeros((n + 1, 11)), "terminal": np.arange(n) == n - 1} for n in (1000, 40)
    ]
    demos = fit(read_demonstrations(episodes), HOPPER)
    assert demos.terminated.nonzero().tolist() == [[1039]] and "time limit" in demos.notes[0]


@pytest.mark.parametrize(
    ("peak", "units", "wanted"),
    [
        (3, "auto", 0.3),
        (1, "auto", 0.04),
        (0.7, "env", 0.07),
        (0.7, "unit", 0.028),
        (0.7, "auto", None),
    ],
)
def test_actions_are_clipped_or_scaled_unless_that_is_ambiguous(humanoid, peak, units, wanted):
    action = np.outer([peak, peak / 10], np.ones(17))
    demos = read_demonstrations({"obs": np.zeros((3, 45)), "action": action})
    if wanted is None:
        with pytest.raises(InputError, match="--expert-actions"):
            fit(demos, humanoid.spec, use_actions=True)
        return
    fitted = fit(demos, humanoid.spec, use_actions=True, action_units=units)
    assert (
        float(fitted.action[1, 0]) == pytest.approx(wanted)
        and fitted.action.max() <= 0.4 + 1e-6
        and fitted.notes
    )


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def in_npz(path):
    with open(path, "wb") as file:
        np.savez(file, obs=np.array([Payload()]))


def in_npy(path):
    with open(path, "wb") as file:
        np.save(file, np.array([Payload()]))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: torch.save({"state": Payload()}, path),
        lambda path: torch.save({"state": Payload()}, path, _use_new_zipfile_serialization=False),
        lambda path: path.write_bytes(pickle.dumps([Payload()])),
        lambda path: path.write_bytes(pickle.dumps(Payload(), 0)),
        in_npz,
        in_npy,
    ],
)
def test_no_file_can_run_code(cli, tmp_path, write):
    write(tmp_path / "file")
    assert "could run code" in cli.refuses("train", "--expert", "file")
    cli.refuses("eval", "--model", "file")
    assert not Path("ran").exists()


def with_nan():
    state = FLAT["obs"].copy()
    state[17, 3] = np.nan
    return buffer(state=state)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            buffer(action=FLAT["action"][:-3]),
            f"state has {sum(LENGTHS)}, next_state has {sum(LENGTHS)}, action has "
            f"{sum(LENGTHS) - 3}",
        ),
        (with_nan(), "state is not finite in row 17"),
        (
            {"state": torch.randn(9, 17)},
            "17 values a state, but Hopper-v5 has 11. It fits Walker2d-v5",
        ),
        ({"state": torch.randn(9, 12)}, "not a clock"),
        ({"weights": torch.ones(3)}, "holds weights, but none of state"),
        (buffer() | {"format": storage.DEMONSTRATIONS, "version": 99}, "format version 99"),
    ],
)
def test_bad_demonstrations_are_refused_before_training(cli, content, words):
    torch.save(content, "bad.pth")
    assert words in cli.refuses("train", "--env", "Hopper", "--expert", "bad.pth")
    assert not Path("runs").exists()


def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(cli):
    Path("lfs.pth").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in cli.refuses("train", "--expert", "lfs.pth")
    assert "does not exist" in cli.refuses("train", "--expert", "missing.pth")
    assert "does not exist" in cli.refuses("eval", "--model", "missing.pth")
    assert "is a model" in cli.refuses("train", "--expert", ROOT / "weights/model.pth")
    assert "holds demonstrations" in cli.refuses("eval", "--model", ROOT / "buffers/expert.pth")


def test_an_array_past_the_size_limit_is_refused_unread(cli):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**10, 11)}
    )
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("observations", (10**10, 11), "f", chunks=True)
    for name in ("huge.npz", "huge.h5"):
        assert "past the limit" in cli.refuses("inspect", name)


@pytest.mark.parametrize(
    ("path", "env", "episodes", "pairs", "mean"),
    [
        ("humanoid_runner/states.pth", "Humanoid", 10, 10_000, None),
        ("humanoid_runner/full.pth", "Humanoid", 1, 1000, 9516.3),
        ("berkeley/expert_data_Hopper-v4.pkl", "Hopper", 2, 2000, 3717.5),
        ("berkeley/expert_data_Walker2d-v4.pkl", "Walker2d", 2, 2000, 5383.3),
        ("berkeley/expert_data_HalfCheetah-v4.pkl", "HalfCheetah", 2, 2000, 4034.8),
        ("imitation/cartpole_final.npz", "CartPole", 57, 26_964, 473.05),
        ("imitation/pendulum_final.npz", "Pendulum", 56, 11_200, -189.4),
        ("opolo/expert_data_no_img_Hopper_scores_3500_episodes_4.npz", "Hopper", 4, 3996, 3589.9),
        (
            "opolo/expert_data_no_img_InvertedPendulum_scores_900_episodes_4.npz",
            "InvertedPendulum",
            4,
            3996,
            1000,
        ),
        ("minari/hopper/hdf5-v0", "Hopper", 2, 2000, 3717.5),
        ("minari/hopper/arrow-v0", "Hopper", 2, 2000, 3717.5),
    ],
)
def test_other_peoples_files(cli, data, path, env, episodes, pairs, mean):
    report = cli("inspect", data / "demos" / path, "--env", env, "--json")
    assert (report["episodes"], report["transitions"], report["fits"]) == (episodes, pairs, True)
    assert report.get("return_mean") == pytest.approx(mean, abs=0.06)
