"""Every method really learns something small."""

import runpy

import gymnasium
import numpy as np
import pytest
from support import ROOT, Slider, record, slider_expert, slider_return

import magail

QUICK = {"steps": 25_000, "hidden": 32, "disc_hidden": 32, "rollout_steps": 30, "threads": 1}
QUICK |= {"gamma": 0.9, "lr_disc": 3e-3, "epoch_disc": 4, "batch_size": 128, "eval_every": 5000}


def score(policy):
    expert = np.mean([one["reward"].sum() for one in slider_expert(50)])
    idle = slider_return(lambda _: np.zeros(1, np.float32))
    return (slider_return(policy) - idle) / (expert - idle)


@pytest.mark.parametrize("algo", ["magail", "gail", "amp", "bc"])
@pytest.mark.slow
def test_imitation_learns_from_an_env_that_pays_nothing(algo):
    run = magail.train(lambda: Slider(pay=0), slider_expert(), algo, task_weight=0, **QUICK)
    assert score(run.policy) > 0.85


@pytest.mark.slow
def test_the_manuals_own_method_is_short_and_learns():
    file = ROOT / "docs/examples/vail.py"
    assert len(file.read_text().splitlines()) < 40
    run = magail.train(Slider, slider_expert(), runpy.run_path(str(file))["VAIL"], **QUICK)
    assert score(magail.load_policy(run.model)) > 0.85 and run.metrics["VAIL/kl"] > 0


@pytest.mark.slow
def test_ppo_learns_from_the_task():
    assert score(magail.train(Slider, algo="ppo", **QUICK).policy) > 0.85


@pytest.mark.slow
def test_airls_reward_teaches_a_new_policy_and_wraps_an_env():
    first = magail.train(
        lambda: Slider(pay=0), slider_expert(), "airl", state_only_reward=True, **QUICK
    )
    assert score(first.policy) > 0.8
    second = magail.train(lambda: Slider(pay=0), algo="ppo", reward=first.model, **QUICK)
    assert score(second.policy) > 0.7

    wrapped = magail.LearnedRewardWrapper(Slider(), first.model)
    good, bad = (
        record(wrapped, act, 1)[0]["reward"].sum()
        for act in (first.policy, lambda _: np.float32([-1]))
    )
    assert good > bad
    wrapped.reset(seed=0)
    obs, *_, info = wrapped.step(np.float32([1]))
    assert info["task_reward"] == pytest.approx(-abs(obs[0] - 1))


def test_cloning_warm_starts_another_method():
    cloned = magail.train(Slider, slider_expert(), "bc", **QUICK)
    warm = magail.train(Slider, slider_expert(), "gail", init=cloned.model, **QUICK | {"steps": 1})
    assert score(warm.policy) > 0.8


@pytest.mark.slow
def test_a_discrete_policy_learns_to_balance_a_pole():
    env = gymnasium.make("CartPole-v1")
    expert = record(env, lambda obs: int(obs @ (0.1, 0.3, 3, 1) > 0), 2)
    policy = magail.train(
        "CartPole", expert, "gail", steps=30_000, eval_every=10_000, eval_episodes=2, threads=1
    ).policy
    assert np.mean([len(one["reward"]) for one in record(env, policy, 5, seed=100)]) > 150
