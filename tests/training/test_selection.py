"""Choosing the model by its falls too, and ending a run that has stopped improving."""

import dataclasses
from pathlib import Path

import pytest
from support import ROOT, TINY, Slider, log_of

import magail
from magail.training.selection import Selection

STEADY = {"Eval/return": 1000.0, "Eval/distance": 0.3, "Eval/fall_rate": 0.0}
BOLD = {"Eval/return": 1040.0, "Eval/distance": 0.2, "Eval/fall_rate": 0.0}


@pytest.mark.parametrize("criterion", ["return", "imitation"])
def test_one_fall_in_twenty_outweighs_a_slightly_better_gait(criterion):
    rank = Selection(criterion).rank_of
    assert rank(BOLD | {"Eval/trial_fall_rate": 0.05}, 0) < rank(STEADY, 0) < rank(BOLD, 0)


@pytest.mark.slow
def test_the_trials_count_falls_as_the_plain_env_does():
    options = TINY | {"trial_episodes": 8, "trial_steps": 100, "hidden": None}
    trained = magail.Trainer("Humanoid", init=ROOT / "weights/model.pth", **options)
    assert trained.evaluate(lambda _: True)["Eval/trial_fall_rate"] == 0
    assert "Eval/trial_fall_rate" not in trained.evaluate(lambda _: False)
    trained.algo.policy.linear.weight.zero_(), trained.algo.policy.linear.bias.zero_()
    assert trained.evaluate()["Eval/fall_rate"] == 1
    rounds = trained.scenario.stress(trained.algo, trained.config.run, 0, [0, 1], 1)
    assert list(rounds) == [{"Eval/trial_fall_rate": 1}]


def test_only_a_real_gain_or_a_policy_that_falls_keeps_a_run_going():
    selection = Selection("return")
    selection.accept(1000, STEADY, 100)
    selection.accept(1001, STEADY, 200)
    assert selection.has_stalled(300, 200) and not selection.has_stalled(299, 200)
    assert not selection.has_stalled(10**9, 0)
    selection.accept(1040, BOLD | {"Eval/trial_fall_rate": 0.1}, 300)
    assert selection.improved == (1040, 300) and not selection.has_stalled(10**9, 200)


def test_an_imitation_that_is_still_far_from_the_expert_has_not_stalled():
    selection = Selection("imitation")
    selection.accept(-5.0, STEADY | {"Eval/distance": 5.0}, 100)
    assert not selection.has_stalled(10**9, 200)
    selection.accept(-0.5, STEADY | {"Eval/distance": 0.5}, 200)
    assert selection.has_stalled(400, 200)


def test_a_thrifty_run_tries_only_a_clear_gain_over_a_model_that_stays_up():
    def prefers(earned, thrifty=True, score=0.9):
        return selection.prefers({"Eval/return": earned, "Eval/score": score}, 0, thrifty)

    selection = Selection("return")
    assert prefers(-1e9)
    selection.accept(1000, STEADY, 100)
    assert prefers(1020) and not prefers(1019)
    assert prefers(1000, thrifty=False) and not prefers(999, thrifty=False)
    assert prefers(1001, score=1) and not prefers(999, score=1)
    selection.accept(1000, STEADY | {"Eval/trial_fall_rate": 0.1}, 200)
    assert prefers(1000)


@pytest.mark.parametrize(
    ("criterion", "evaluation", "ends"),
    [
        ("return", {"Eval/score": 1.0, "Eval/trial_fall_rate": 0.0}, True),
        ("return", {"Eval/score": 0.99, "Eval/trial_fall_rate": 0.0}, False),
        ("return", {"Eval/score": 1.005, "Eval/trial_fall_rate": 0.01}, False),
        ("return", {"Eval/score": 1.2, "Eval/trial_fall_rate": 0.05}, False),
        ("return", {"Eval/score": 1.2}, False),
        ("imitation", {"Eval/score": 1.2, "Eval/trial_fall_rate": 0.0}, False),
    ],
)
def test_a_run_ends_at_once_with_a_proven_model_that_earns_the_experts_return(
    criterion, evaluation, ends
):
    selection = Selection(criterion)
    selection.accept(1000, {"Eval/fall_rate": 0.0} | evaluation, 100)
    assert selection.has_stalled(100, patience=500) == ends
    assert not selection.has_stalled(100, patience=0)


def test_a_stalled_run_ends_says_so_and_goes_on_when_given_steps(capsys):
    options = TINY | {"env_kwargs": {"pay": 0}, "eval_every": 64, "out": "run"}
    assert magail.train(Slider, algo="ppo", patience=192, **options).steps == 256
    assert "has not improved since step 64" in capsys.readouterr().out
    before = Path("run/last.pth").read_bytes()
    assert magail.train(Slider, out="run", resume=True).steps == 256
    assert Path("run/last.pth").read_bytes() == before
    assert magail.train(Slider, out="run", resume=True, steps=640).steps == 640
    assert len(log_of("run")) == 10


def test_of_robots_that_all_fall_when_pushed_the_better_one_is_kept():
    def rank(earned, tried):
        metrics = {"Eval/return": earned, "Eval/trial_return": tried, "Eval/trial_fall_rate": 1}
        return Selection("return").rank_of(metrics, 0)

    assert rank(900, 0) < rank(1000, 0) < rank(950, 400) < rank(950, 2000) == 950


@pytest.mark.slow
def test_a_run_whose_first_policy_earns_the_experts_return_ends_there_and_says_so(capsys):
    options = {"eval_every": 1, "eval_episodes": 1, "trial_episodes": 4, "trial_steps": 20}
    model = ROOT / "weights/model.pth"
    modest = magail.read_demonstrations(ROOT / "buffers/expert.pth")
    modest = dataclasses.replace(modest, reward=modest.reward / 2, returns=(4800.0,) * 10)
    run = magail.train("Humanoid", modest, init=model, num_envs=4, lr_actor=1e-6, **options)
    assert run.steps == 4 * 16
    assert "as the selected policy earns as much as the expert" in capsys.readouterr().out
