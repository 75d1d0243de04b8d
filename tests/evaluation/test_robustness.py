"""`eval --robustness`, held against bodies whose motion can be worked out by hand."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import robots
from gymnasium import spaces
from support import TINY

import magail


class Puck(gymnasium.Env):
    """2 kg on a rail, for 2 s. It earns its last speed, or with `drag` the friction of its geom."""

    dt = 0.03
    observation_space = spaces.Dict({"t": spaces.Box(-np.inf, np.inf, (1,))})
    action_space = spaces.Box(-99, 99, (1,))

    def __init__(self, drag=False):
        self.model = mujoco.MjModel.from_xml_string(
            '<mujoco><option timestep=".01"/><worldbody><body><joint type="slide" axis="1 0 0"/>'
            '<geom size="1" mass="2" friction=".6"/></body></worldbody></mujoco>'
        )
        self.data, self.drag = mujoco.MjData(self.model), drag

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        return {"t": np.zeros(1)}, {}

    def step(self, action):
        self.data.qfrc_applied[:] = action
        mujoco.mj_step(self.model, self.data, 3)
        over = self.data.time > 2
        paid = self.model.geom_friction[0, 0] if self.drag else abs(self.data.qvel[0])
        return {"t": np.array([self.data.time])}, paid * over, False, over, {}


def returns(policy, tried, **kwargs):
    scores = magail.evaluate(policy, env=Puck, env_kwargs=kwargs, episodes=2, robustness=tried)
    return [row["return_mean"] for row in scores["robustness"]]


def test_each_change_is_what_it_says():
    assert returns(lambda _: [0], {"push": 30}) == pytest.approx([0, 30 * 0.1 / 2])
    assert returns(lambda _: [4], {"mass": [2, 0.5]}) == pytest.approx([4.02, 2.01, 8.04])
    assert returns(lambda _: [0], {"friction": 0.5}, drag=True) == pytest.approx([0.6, 0.3])
    usual, late = returns(lambda obs: 2 * (obs["t"] > 1), {"delay": 3})
    assert usual - late == pytest.approx(3 * Puck.dt)


def test_noise_goes_by_each_columns_spread():
    seen = []
    returns(lambda obs: seen.append(obs["t"][0]) or [0], {"noise": 0.5})
    usual, noisy = np.split(np.array(seen), 2)
    assert (noisy - usual).std() == pytest.approx(0.5 * usual.std(), rel=0.15)


@pytest.mark.slow
def test_a_robots_shared_model_is_left_as_it_was(cli):
    Path("dog.xml").write_text(robots.mjcf())
    robots.write_mimickit("trot.pkl", robots.trot()[0])
    magail.Trainer("Robot", "trot.pkl", body="dog.xml", standing_ends=False, **TINY).save("run")
    tried = '{"mass": [9, 1], "delay": [0, 8]}'
    scores = cli("eval", "--model", "run", "--episodes", 2, "--robustness", tried, "--json")
    usual, heavy, same, prompt, late = (row["return_mean"] for row in scores["robustness"])
    assert usual == same == prompt and max(heavy, late) < usual


def test_the_table_is_printed_and_bad_requests_are_refused(cli):
    magail.Trainer("Hopper", algo="ppo", **TINY).save("run")
    command = ["eval", "--model", "run", "--episodes", 1, "--expert-return", 3000, "--robustness"]
    lines = [line.split() for line in cli(*command).splitlines()]
    assert ["change", "amount", "unit", "survival", "return_mean", "score"] in lines
    assert {"push", "mass", "friction", "noise", "delay"} < {line[0] for line in lines}
    assert "Did you mean mass?" in cli.refuses(*command, '{"mas": 2}')
    assert "whole steps" in cli.refuses(*command, '{"delay": 0.5}')
    with pytest.raises(magail.InputError, match="is for MuJoCo envs"):
        magail.evaluate(abs, env="Pendulum", robustness=True)
