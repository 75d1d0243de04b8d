"""One recording in the many layouts that people keep it in."""

import pickle
from collections import namedtuple
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import ReshapeObservation
from support import TINY, random_episodes

import magail
from magail import InputError, read_demonstrations

PENDULUM = random_episodes("Pendulum-v1", 2)
POLE = random_episodes("CartPole-v1", 3)
Transition = namedtuple("Transition", "state action next_state reward done")


def steps(episode, *keys):
    return list(zip(*(episode[key] for key in keys), strict=True))


def assert_same(found, episodes, flags=True):
    wanted = read_demonstrations(episodes)
    for key in ("state", "next_state", "action", "reward", "episode", *["terminated"] * flags):
        np.testing.assert_allclose(getattr(found, key), getattr(wanted, key), err_msg=key)


@pytest.mark.parametrize("episodes", [PENDULUM, POLE], ids=["continuous", "discrete"])
@pytest.mark.parametrize(
    "keys",
    [
        "obs action reward next_obs terminated",
        "obs action next_obs reward terminated",
        "obs action reward next_obs terminated truncated",
        "obs action reward terminated next_obs",
    ],
)
def test_step_tuples(episodes, keys):
    by_episode = [steps(episode, *keys.split()) for episode in episodes]
    assert_same(read_demonstrations(by_episode), episodes)
    Path("steps.pkl").write_bytes(pickle.dumps([step for one in by_episode for step in one]))
    assert_same(read_demonstrations("steps.pkl"), episodes)


def test_steps_with_names():
    keys = ("obs", "action", "next_obs", "reward", "terminated")
    every = [step for episode in POLE for step in steps(episode, *keys)]
    assert_same(read_demonstrations([Transition(*step) for step in every]), POLE)
    assert_same(read_demonstrations([dict(zip(keys, step, strict=True)) for step in every]), POLE)


def test_a_step_with_a_part_too_many_is_refused():
    with pytest.raises(InputError, match="done is not 0 or 1"):
        read_demonstrations(steps(POLE[0], "obs", "action", "reward", "next_obs", "obs"))


@pytest.mark.parametrize("axis", [0, 1])
def test_an_episode_axis_first_or_second(axis):
    names = {"obs": "obs", "next_obs": "next_obs", "acs": "action", "rews": "reward"}
    np.savez("a.npz", **{k: np.stack([e[v] for e in PENDULUM], axis) for k, v in names.items()})
    assert_same(read_demonstrations("a.npz"), PENDULUM)


def test_ragged_episodes():
    arrays = {key: np.array([episode[key] for episode in POLE], object) for key in POLE[0]}
    np.savez("a.npz", **arrays)
    assert_same(read_demonstrations("a.npz"), POLE)
    assert_same(read_demonstrations({key: list(value) for key, value in arrays.items()}), POLE)


def test_arrays_that_are_passed_over_are_named_if_no_actions_are_found():
    demos = read_demonstrations({"obs": POLE[0]["obs"], "torques": POLE[0]["action"]})
    assert "torques" in demos.notes[0]


def square_pole():
    return ReshapeObservation(gymnasium.make("CartPole-v1"), (2, 2))


def test_observations_in_the_envs_own_shape():
    square = [e | {key: e[key].reshape(-1, 2, 2) for key in ("obs", "next_obs")} for e in POLE]
    assert_same(read_demonstrations(square), POLE)
    assert_same(read_demonstrations(square[0]), POLE[:1])
    demos = magail.Trainer(square_pole, square[0]["obs"], **TINY).expert.data
    np.testing.assert_allclose(demos.state, POLE[0]["obs"][:-1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("storage", ["hdf5", "parquet"])
def test_minari_with_matrices_in_each_storage(storage, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = square_pole()
    first = env.reset(seed=0)[0]
    seen = np.stack([first, *(env.step(0)[0] for _ in range(5))])
    ends = {"terminations": np.zeros(5, bool), "truncations": np.arange(5) == 4}
    episode = minari.data_collector.EpisodeBuffer(
        observations=seen, actions=np.zeros(5, int), rewards=np.ones(5), infos={}, **ends
    )
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("pole-v0", [episode], data_format=storage, **spaces)
    demos = read_demonstrations("pole-v0")
    assert len(demos) == 5 and demos.state[0].tolist() == first.ravel().tolist()
