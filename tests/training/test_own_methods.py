"""A user's subclass with options and networks of its own."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from goals import Deep
from support import (
    TINY,
    TINY_FLAGS,
    Slider,
    same_weights,
    slider_expert,
    slider_return,
)

import magail
from magail.algo.magail import OBJECTIVES

DEEP = ["train", "--algo", "goals:Deep", *TINY_FLAGS, "--steps", 1]


@pytest.mark.slow
def test_a_declared_option_is_a_flag_and_a_key_and_is_stored(cli):
    cli(*DEEP, "--env", "HalfCheetah", "--expert", short_demos(), "--width", 5, "--out", "run")
    saved = torch.load("run/model.pth")
    assert saved["config"]["method_options"] == {"width": 5, "scale": 1.0}
    assert all(len(saved[part]["trunk.first.bias"]) == 5 for part in ("policy", "critic", "disc"))
    cli("train", "--config", "run/config.yaml", "--out", "again", "--steps", 1)
    assert same_weights("run/last.pth", "again/last.pth")
    Path("c.yaml").write_text("algo: goals:Deep\nWidth: 3\nscale: 2")
    algo = magail.Trainer(Slider, slider_expert(), config="c.yaml", scale=0.5, **TINY).algo
    assert (algo.width, algo.scale, Deep.width) == (3, 0.5, 8)
    assert "--width 5, not 6" in cli.refuses(*DEEP, "--out", "run", "--resume", "--width", 6)
    assert "--width must be 1 or more" in cli.refuses(*DEEP, "--width", 0)
    assert "Did you mean --width?" in cli.refuses(*DEEP, "--widht", 3)
    assert "not an option" in cli.refuses("train", "--width", 3)


def short_demos():
    states = np.random.default_rng(0).normal(size=(20, 17))
    magail.read_demonstrations(states).save("demos.pth")
    return "demos.pth"


def test_a_subclass_may_change_an_options_default_but_not_take_one_of_our_names():
    class Wider(Deep):
        width = 12

    class Clashing(magail.MAGAIL):
        gamma: float = magail.option(0.5, "Ours.")

    assert magail.Trainer(Slider, slider_expert(), Wider, **TINY).algo.width == 12
    assert magail.Trainer(Slider, slider_expert(), Wider, width=2, **TINY).algo.width == 2
    with pytest.raises(magail.InputError, match="declares gamma"):
        magail.Trainer(Slider, slider_expert(), Clashing)


@pytest.mark.slow
def test_an_own_actor_loads_and_exports_once_its_class_is_named(cli):
    run = magail.train(Slider, slider_expert(), Deep, out="run", steps=128, width=5, **TINY)
    obs, env = np.float32([[0.3], [-0.8]]), ["--env", "support:Slider"]
    assert "Pass --algo goals:Deep" in cli.refuses("eval", "--model", "run", *env)
    assert "builds another" in cli.refuses("eval", "--model", "run", *env, "--algo", "magail")
    assert (magail.load_policy("run", Deep)(obs) == run.policy(obs)).all()
    assert cli("eval", "--model", "run", *env, "--algo", "goals:Deep", "--episodes", 1)
    warm = magail.Trainer(Slider, slider_expert(), Deep, init="run", width=5, **TINY)
    assert (warm.policy(obs) == run.policy(obs)).all()
    runtime = pytest.importorskip("onnxruntime")
    cli("export", "--model", "run", *env, "--algo", "goals:Deep")
    exported = runtime.InferenceSession("policy.onnx").run(None, {"obs": obs})[0]
    np.testing.assert_allclose(exported, run.policy(obs), atol=1e-6)


def test_a_learner_gets_the_expert_and_the_env():
    class Regression(magail.Learner):
        expert_kind, needs_actions, uses_env = "steps", True, True

        def iterate(self):
            batch = self.expert.sample(64, self.generator)
            obs, _ = self.env.reset(torch.ones(self.env.num_envs, dtype=torch.bool))
            paid = self.env.step(self.policy(obs)).reward.mean()
            self.optim_actor.descend((self.actor(batch.state) - batch.action).square().mean())
            self.steps += 64
            return {"Own/reward": float(paid), "Own/plain": isinstance(self.make_env(), Slider)}

    run = magail.train(Slider, slider_expert(), Regression, steps=9000, lr_actor=0.02, **TINY)
    assert slider_return(run.policy) > -9 and run.metrics["Own/plain"] == 1


def test_fairls_reward_is_the_papers():
    scores = torch.tensor([-1.0, 0.0, 2.0])
    assert OBJECTIVES["fairl"].reward(scores).tolist() == pytest.approx(
        [1 / math.e, 0, -2 * math.e**2]
    )


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_objective_replaces_the_methods_own(name):
    trainer = magail.Trainer(
        Slider, slider_expert(), "amp", objective=name, absorbing=False, **TINY
    )
    trainer.iterate()
    disc, rows = trainer.algo.disc, torch.randn(4, 2)
    paid = disc.calculate_reward(rows, torch.zeros(4))[2]
    assert torch.equal(paid, OBJECTIVES[name].reward(disc(rows))) and paid.shape == (4,)


def test_iccgan_takes_an_objective_too():
    trainer = magail.Trainer(algo="iccgan", objective="logistic", disc_gru=4, **TINY)
    trainer.iterate()
    reward = trainer.algo.disc[0].objective.reward(torch.zeros(3))
    assert reward.tolist() == pytest.approx([math.log(2)] * 3)
