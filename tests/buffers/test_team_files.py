"""Recordings of several agents in the layouts of other programs, and each team's score."""

import contextlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import magail
from magail.config.run import RunConfig
from magail.envs.teams.source import source_of
from magail.evaluation.foreign import ForeignPolicy
from magail.experts.team_files import tracks_in
from magail.experts.teams import TeamExpert, load_teams
from magail.scenarios.base import Scoring
from magail.scenarios.team import TeamScenario

pytest.importorskip("mpe2")

SPREAD = "mpe2.simple_spread_v4:parallel_env"
RANDOM = np.random.default_rng(0)
OBS = RANDOM.normal(size=(2, 5, 3, 18)).round(3).astype("f")  # [episodes, steps, agents, values]
ACTS = RANDOM.integers(5, size=(2, 5, 3))


@pytest.fixture(scope="module")
def spread():
    return source_of(SPREAD)


def long_table(names, by_agent=False):
    places = sorted(np.ndindex(ACTS.shape), key=lambda place: place[2] if by_agent else 0)
    lines = [",".join(["episode,step,agent", *(f"obs_{i}" for i in range(18)), "action"])]
    for episode, step, agent in places:
        cells = [*OBS[episode, step, agent], ACTS[episode, step, agent]]
        lines.append(",".join(map(str, [episode, step, names[agent], *cells])))
    Path("t.csv").write_text("\n".join(lines))
    return "t.csv"


def long_arrays():
    episode, _, agent = np.indices(ACTS.shape).reshape(3, -1)
    return {"obs": OBS.reshape(-1, 18), "acts": ACTS.ravel(), "episode": episode, "agent": agent}


LAYOUTS = {
    "long table": lambda: long_table(["agent_0", "agent_1", "agent_2"]),
    "numbered from 1": lambda: long_table([1, 2, 3]),
    "sorted by agent": lambda: long_table(["Agent_0", "Agent_1", "Agent_2"], by_agent=True),
    "long arrays": long_arrays,
    "steps first": lambda: {"obs": OBS, "acts": ACTS, "rews": np.ones((2, 5))},
    "agents first": lambda: {"obs": OBS.swapaxes(1, 2), "acts": ACTS.swapaxes(1, 2)},
    "episodes": lambda: [{"obs": obs, "acts": acts} for obs, acts in zip(OBS, ACTS, strict=True)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_agent_gets_its_own_steps(spread, layout):
    tracks, _ = tracks_in(LAYOUTS[layout](), "data", spread)
    found = {(track.episode, track.agent): track.steps for track in tracks}
    assert len(found) == 6
    for episode, agent in np.ndindex(2, 3):
        steps = found[episode, f"agent_{agent}"]
        np.testing.assert_allclose(steps.next_state, OBS[episode, 1:, agent])
        assert steps.action[:, 0].tolist() == ACTS[episode, :-1, agent].tolist()


def test_as_many_steps_as_agents_are_refused(spread):
    with pytest.raises(magail.InputError, match="which axis of its arrays counts the 3 agents"):
        tracks_in({"obs": OBS[:, :3]}, "data", spread)


def test_song_et_als_lists_by_agent_may_differ_in_width():
    obs = [OBS[0, :, 0, :3], OBS[0, :, 1, :11]]
    one_hot = [np.eye(3)[[0, 1, 2, 1, 0]], np.eye(5)[[4, 3, 2, 1, 0]]]
    episode = {"ob": obs, "ac": one_hot, "rew": [np.ones(5), np.zeros(5)], "ep_ret": [5, 0]}
    Path("a.pkl").write_bytes(pickle.dumps([episode | {"all_ob": np.hstack(obs)}]))
    env = source_of("mpe2.simple_speaker_listener_v4:parallel_env")
    expert = load_teams(["a.pkl"], env, RunConfig(), use_actions=True)[1]
    assert expert.return_by_team == {"speaker": 5, "listener": 0}
    assert expert.data[1].action[:, 0].tolist() == [4, 3, 2, 1]
    np.testing.assert_allclose(expert.data[1].state, obs[1][:-1])


SHAPES = st.lists(st.sampled_from([0, 1, 2, 3, 18]), max_size=4).map(lambda s: np.ones(s))
VALUES = SHAPES | st.lists(SHAPES | st.none(), max_size=3)
KEYS = st.sampled_from(["acts", "rews", "done", "next_obs", "lengths", "agent", "episode"])


@settings(max_examples=60)
@given(
    obs=VALUES | st.just(OBS) | st.just(OBS[0]), others=st.dictionaries(KEYS, VALUES, max_size=2)
)
def test_any_arrays_give_tracks_or_a_message(spread, obs, others):
    with contextlib.suppress(magail.InputError):
        tracks, _ = tracks_in({"obs": obs} | others, "data", spread)
        assert all(len(track.steps) for track in tracks)


def test_rival_teams_get_a_score_each():
    env = source_of("mpe2.simple_tag_v4:parallel_env", {"max_cycles": 2})

    def still(observations):
        return dict.fromkeys(observations, 0)

    policy = ForeignPolicy(still)
    scoring = Scoring(seeds=range(20))
    returns = TeamScenario(env).evaluate(policy, scoring)["return_by_team"]
    experts = {"agent": returns["agent"], "adversary": 1e6}
    expert = TeamExpert([], [], (), 1.0, return_by_team=experts)
    scores = TeamScenario(env, expert=expert).evaluate(policy, scoring)
    assert scores["score_by_team"] == pytest.approx({"agent": 1, "adversary": 0}, abs=1e-4)
