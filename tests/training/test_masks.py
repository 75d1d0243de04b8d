"""Envs that forbid some of their discrete actions. These raise an error if one is taken."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from support import TINY, log_of

import magail

PLACES = ["obs", "info", "method"]


class Doors(gymnasium.Env):
    """Two of four doors are open, and others at every step. Opening door 3 pays."""

    def __init__(self, place="obs", several=False):
        self.place, self.several = place, several
        self.action_space = spaces.MultiDiscrete([4, 2]) if several else spaces.Discrete(4, start=1)
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)
        if place == "obs":
            mask = spaces.MultiBinary(6 if several else 4)
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=mask)
        if place == "method":
            self.action_masks = lambda: self.open.tolist()

    def _observe(self):
        self.open = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        obs = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        mask = (self.open, np.int8([0, 1])) if self.several else self.open
        if self.place == "obs":
            return {"seen": obs, "action_mask": np.hstack(mask)}, {}
        return obs, {"action_mask": mask} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe()

    def step(self, action):
        door = action[0] if self.several else action - 1
        assert self.open[door] and (not self.several or action[1] == 1)
        self.time += 1
        obs, info = self._observe()
        return obs, float(door == 3), False, self.time >= 5, info


class SharedDoors(ParallelEnv):
    metadata = {"name": "doors"}  # noqa: RUF012

    def __init__(self, place="obs"):
        self.possible_agents = ["a_0", "a_1"]
        self.envs = {agent: Doors(place) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def _by_agent(self, results):
        obs, *rest = (dict(zip(self.envs, one, strict=True)) for one in zip(*results, strict=True))
        return obs | {"common": np.zeros(7)}, *rest

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [None, None] if seed is None else [seed, seed + 1]
        each = zip(self.envs.values(), seeds, strict=True)
        return self._by_agent([env.reset(seed=own) for env, own in each])

    def step(self, actions):
        results = self._by_agent([env.step(actions[agent]) for agent, env in self.envs.items()])
        self.agents = [agent for agent in self.agents if not results[3][agent]]
        return results


CASES = [(Doors, {"place": place}) for place in PLACES]
CASES += [(Doors, {"place": place, "several": True}) for place in PLACES[:2]]
CASES += [(SharedDoors, {"place": place}) for place in PLACES[:2]]


@pytest.mark.parametrize(("env", "kwargs"), CASES)
def test_training_scoring_and_recording_take_only_allowed_actions(env, kwargs):
    where = {"env": env, "env_kwargs": kwargs}
    expert = magail.train(algo="ppo", steps=128, out="expert", lr_actor=1e-9, **where, **TINY)
    # An update that ignored the masks would find another distribution than the rollout had.
    assert abs(float(log_of("expert")[0]["Policy/kl"])) < 1e-6
    magail.collect(expert.model, episodes=3, sample=True, **where).save("demos.pth")
    copy = magail.train(expert="demos.pth", algo="gail", steps=64, out="copy", **where, **TINY)
    assert magail.evaluate(copy.model, episodes=3, **where)["length_mean"] == 5


def test_a_loaded_policy_obeys_the_mask_that_it_is_given():
    policy = magail.Trainer(Doors, algo="ppo", env_kwargs={"place": "info"}, **TINY).policy
    assert policy(np.zeros((4, 2)), action_mask=np.eye(4)).tolist() == [1, 2, 3, 4]
    with pytest.raises(magail.InputError, match="each of its 4 choices"):
        policy(np.zeros(2), action_mask=[1, 0])


def test_a_teams_policy_passes_over_entries_that_are_no_agents():
    policy = magail.Trainer(SharedDoors, algo="ppo", **TINY).policy
    assert list(policy(SharedDoors().reset(seed=0)[0])) == ["a_0", "a_1"]


def test_a_run_that_resumes_at_new_episodes_says_so(capsys):
    for steps in (64, 128):
        magail.train(SharedDoors, algo="ppo", steps=steps, out="run", resume=True, **TINY)
    assert capsys.readouterr().out.count("episodes cannot be saved") == 1


@pytest.mark.parametrize("env", [Doors, SharedDoors])
@pytest.mark.parametrize("place", PLACES[:2])
@pytest.mark.slow
def test_an_exported_policy_obeys_the_mask(env, place):
    runtime = pytest.importorskip("onnxruntime")
    where = {"env": env, "env_kwargs": {"place": place}}
    magail.export(magail.Trainer(algo="ppo", **where, **TINY).save("."), "policy.onnx", **where)
    inputs = {"obs": np.zeros((4, 2), np.float32), "action_mask": np.eye(4, dtype=bool)}
    if place == "obs":
        space = Doors().observation_space
        rows = [{"seen": np.zeros(2), "action_mask": mask} for mask in np.eye(4)]
        inputs = {"obs": np.float32([spaces.flatten(space, row) for row in rows])}
    assert runtime.InferenceSession("policy.onnx").run(None, inputs)[0].tolist() == [1, 2, 3, 4]
