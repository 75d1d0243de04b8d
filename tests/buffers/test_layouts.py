"""One recording in the many layouts that people keep it in."""

import collections
import dataclasses
import pickle
from collections import namedtuple
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import ReshapeObservation
from support import TINY, random_episodes

import magail
from magail import InputError, read_demonstrations
from magail.buffers import fit
from magail.envs.protocol import EnvSpec, ObsPart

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


def padded(key, rows, fill=np.nan):
    """The episodes of POLE along a first axis."""
    shape = np.shape(POLE[0][key])[1:]
    array = np.full((len(POLE), rows, *shape), fill, float)
    for index, episode in enumerate(POLE):
        array[index, : len(episode[key])] = episode[key]
    return array


LENGTHS = [len(episode["obs"]) for episode in POLE]


@pytest.mark.parametrize("axis", [0, 1])
def test_padding_is_cut_off_by_the_lengths(axis):
    arrays = {key: padded(key, max(LENGTHS) + 2).swapaxes(0, axis) for key in POLE[0]}
    np.savez("a.npz", lengths=LENGTHS, **arrays)
    assert_same(read_demonstrations("a.npz"), POLE)


def test_lengths_count_steps_where_the_states_have_a_row_more():
    states = padded("obs", max(LENGTHS) + 1)
    for index, episode in enumerate(POLE):
        states[index, LENGTHS[index]] = episode["next_obs"][-1]
    others = {key: padded(key, max(LENGTHS)) for key in ("action", "reward", "terminated")}
    assert_same(read_demonstrations({"obs": states, "lengths": LENGTHS} | others), POLE)


def test_padded_states_alone():
    states = torch.arange(48.0).reshape(2, 8, 3)
    torch.save({"states": states, "lengths": torch.tensor([8, 5])}, "a.pt")
    demos = read_demonstrations("a.pt")
    assert len(demos) == 11 and demos.next_state[-1].tolist() == states[1, 4].tolist()
    listed = [{"obs": states[0], "length": 8}, {"obs": states[1], "length": 5}]
    assert len(read_demonstrations(listed)) == 11
    assert len(read_demonstrations({"states": states.flatten(0, 1), "lengths": [9, 7]})) == 14
    with pytest.raises(InputError, match="episode 1 the length 9, but it has only 8 rows"):
        read_demonstrations({"states": states, "lengths": [8, 9]})


def test_iq_learns_defaultdict_of_tuples():
    experts = collections.defaultdict(list)
    names = {"states": "obs", "next_states": "next_obs", "actions": "action"}
    names |= {"rewards": "reward", "dones": "terminated"}
    for episode in POLE:
        experts["lengths"].append(len(episode["obs"]))
        for theirs, ours in names.items():
            experts[theirs].append(tuple(episode[ours]))
    Path("a.pkl").write_bytes(pickle.dumps(experts))
    assert_same(read_demonstrations("a.pkl"), POLE)


@pytest.mark.parametrize("episodes", [PENDULUM, POLE], ids=["continuous", "discrete"])
def test_a_pair_of_states_and_actions(episodes):
    pairs = [(np.array(episode["obs"]), np.array(episode["action"])) for episode in episodes]
    Path("a.pkl").write_bytes(pickle.dumps(pairs[0]))
    wanted = read_demonstrations([{"obs": states, "acts": actions} for states, actions in pairs])
    for found, count in ((read_demonstrations("a.pkl"), 1), (read_demonstrations(pairs), 9)):
        assert torch.equal(found.state, wanted.first(count).state)
        assert torch.equal(found.action, wanted.first(count).action)


def test_a_pair_that_could_be_two_episodes_is_refused_where_the_env_does_not_tell():
    pair = (np.arange(5.0)[:, None], np.ones((5, 1)))
    spec = EnvSpec("Line", 1, (ObsPart((), (1,)),), (-1.0,), (1.0,))
    with pytest.raises(InputError, match="states and actions, or two episodes"):
        fit(read_demonstrations(pair), spec)
    two_actions = dataclasses.replace(spec, action_low=(-1.0, -1.0))
    assert fit(read_demonstrations(pair), two_actions).lengths == (5, 5)


def test_an_array_of_agents_keeps_their_steps_apart():
    demos = read_demonstrations({"obs": [[1], [10], [2], [20]], "agent": ["a", "b", "a", "b"]})
    assert (demos.state.tolist(), demos.next_state.tolist()) == ([[1], [10]], [[2], [20]])
