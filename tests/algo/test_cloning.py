"""Cloning beside PPO in an env that cannot be put into a state, and starting from a clone."""

import numpy as np
import pytest
import torch
from goals import Switches
from support import TINY, Slider, log_of, same_weights, slider_expert, slider_return

import magail
from magail.algo.pretrain import inverse_dynamics

CLONING = TINY | {"algo": "magail", "task_weight": 0, "rehearse": 2000, "hidden": 32}


@pytest.fixture(autouse=True)
def short_warmup(monkeypatch):
    monkeypatch.setattr(inverse_dynamics, "WARMUP_UPDATES", 100)


def test_it_is_on_by_default_in_an_env_without_a_preset_but_not_as_published():
    assert "cloning" in magail.Trainer(Slider, slider_expert(), "magail", num_envs=2).aids
    assert "cloning" in magail.Trainer(Slider, slider_expert(), "dac", num_envs=2).aids
    assert not magail.Trainer(Slider, slider_expert(), "gail", num_envs=2, preset="paper").aids


@pytest.mark.parametrize("options", [{}, {"history": 3}, {"hold_actions": 2}], ids=str)
@pytest.mark.slow
def test_actions_are_inferred_from_the_agents_own_steps(options):
    trainer = magail.Trainer(Slider, slider_expert(), expert_actions="ignore", **CLONING | options)
    metrics = trainer.iterate()
    assert {"Loss/inverse", "Loss/cloning"} <= metrics.keys()
    assert trainer.algo.steps > 0.1 * CLONING["rehearse"]  # the exploring steps count
    assert slider_return(trainer.policy) > -12  # standing still earns about -45


def test_recorded_actions_are_used_as_they_are():
    trainer = magail.Trainer(Slider, slider_expert(), **CLONING | {"rehearse": 8})
    assert "Loss/inverse" not in trainer.iterate()
    examples = trainer.algo.cloning
    assert torch.allclose(examples.targets, (2 * (1 - examples.obs)).clamp(-1, 1), atol=1e-5)


def test_several_discrete_choices_are_labelled():
    expert = magail.collect(lambda obs: obs, env=Switches, episodes=3)
    trainer = magail.Trainer(Switches, expert, **CLONING | {"rehearse": 8})
    trainer.iterate()
    examples = trainer.algo.cloning
    assert torch.equal(examples.targets + torch.tensor([0, -1, 5]), examples.obs)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_inverse_model_and_does_not_pretrain_again():
    magail.collect(lambda obs: np.clip(4 * (1 - obs), -2, 2), env=Slider).save("demos.pth")
    options = CLONING | {"expert_actions": "ignore", "out": "run", "resume": True}
    first = magail.train(Slider, "demos.pth", steps=1, **options)
    magail.train(Slider, "demos.pth", steps=first.steps + 1, **options)
    labeller = torch.load("run/last.pth")["progress"]["rehearsal labeller"]
    assert labeller["own_steps"]["added"] == first.steps + 64
    assert float(log_of("run")[-1]["Loss/inverse"]) < 0.2


@pytest.fixture
def clone():
    options = {"steps": 6000, "hidden": 16, "lr_actor": 1e-2, "threads": 1, "eval_episodes": 1}
    return magail.train(Slider, slider_expert(), "bc", out="bc", **options).model


@pytest.mark.slow
def test_a_run_from_a_clone_goes_on_cloning_and_one_from_another_model_does_not(clone):
    options = {key: value for key, value in TINY.items() if key != "rehearse"} | {"algo": "magail"}
    run = magail.train(Slider, slider_expert(), init=clone, out="next", steps=1, **options)
    assert "Loss/cloning" in run.metrics
    assert same_weights(clone, "next/last.pth", ["policy"], tolerance=0.05)  # not pretrained anew
    later = magail.Trainer(Slider, slider_expert(), init="next/last.pth", **options)
    assert "Loss/cloning" not in later.iterate()


@pytest.mark.slow
def test_the_clone_that_a_run_starts_from_is_kept_if_training_only_harms_it(clone):
    harmful = TINY | {"lr_actor": 1.0, "kl_target": 0, "policy_average": 0, "steps": 128}
    run = magail.train(Slider, algo="ppo", init=clone, out="next", **harmful)
    assert slider_return(magail.load_policy("next/last.pth")) < slider_return(run.policy) - 1
    assert same_weights(clone, run.model, ["policy"])
