"""An episode that terminates has either fallen or arrived."""

import numpy as np
import pytest
from support import TINY, Slider

import magail


class Cliff(Slider):
    """It terminates at a goal on the right and at a cliff on the left, and says nothing of it."""

    def __init__(self, pay=0.0, prize=0.0):
        super().__init__()
        self.pay, self.prize = pay, prize

    def step(self, action):
        obs, _, _, truncated, info = super().step(action)
        side = int(self.x > 1) - int(self.x < -2)
        return obs, self.pay + side * self.prize, bool(side), truncated, info


def right(obs):
    return [2.0]


def left(obs):
    return [-2.0]


def fall_rates(**options):
    return [magail.evaluate(way, episodes=2, **options)["fall_rate"] for way in (right, left)]


def test_an_ending_like_the_experts_is_no_fall():
    assert fall_rates(env=Cliff, expert=magail.collect(right, env=Cliff)) == [0, 1]
    assert fall_rates(env=Cliff, expert=magail.collect(left, env=Cliff)) == [1, 0]


def test_a_prize_or_a_fine_tells_without_an_expert():
    assert fall_rates(env=Cliff, env_kwargs={"pay": 0.5, "prize": 100}) == [0, 1]


@pytest.mark.parametrize(
    ("env", "policy", "fall_rate"),
    [
        ("MountainCar", lambda obs: 2 * int(obs[1] >= 0), 0),
        ("CartPole", lambda obs: 0, 1),
    ],
)
def test_an_env_that_charges_for_each_step_wants_an_ending(env, policy, fall_rate):
    scores = magail.evaluate(policy, env=env, episodes=2)
    assert scores["length_mean"] < 200 and scores["fall_rate"] == fall_rate


def test_a_model_remembers_where_its_expert_ended():
    trainer = magail.Trainer(Cliff, magail.collect(right, env=Cliff), **TINY)
    rates = []
    for way in (right, left):
        trainer.algo.policy.linear.bias.data.fill_(np.sign(way(None)[0]))
        scores = magail.evaluate(trainer.save(way.__name__), env=Cliff, episodes=2)
        rates.append((scores["fall_rate"], trainer.evaluate()["Eval/fall_rate"]))
    assert rates == [(0, 0), (1, 1)]


def test_a_goal_that_is_reached_at_another_speed_than_the_experts_is_no_fall():
    def swing(obs):
        return 2 * int(obs[1] >= 0)

    def brake_at_the_top(obs):
        return 0 if obs[0] > 0 and obs[1] > 0.02 else swing(obs)

    expert = magail.collect(brake_at_the_top, env="MountainCar", episodes=4)
    assert expert.terminating_share == 1
    assert magail.evaluate(swing, env="MountainCar", expert=expert, episodes=4)["fall_rate"] == 0
