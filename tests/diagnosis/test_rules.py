"""Each warning is raised by a run that is broken on purpose, and a healthy run raises none."""

import numpy as np
import pytest
from support import TINY, Slider, same_weights, slider_expert

import magail
from magail.diagnosis.rules import LONG, SHORT, Diagnosis
from magail.envs import source

QUICK = TINY | {"task_weight": 0, "quiet": True, "out": "run", "eval_every": "1M"}
STEPS = TINY["num_envs"] * TINY["rollout_steps"]


class Ledge(Slider):
    """Falls when it is pushed backwards."""

    def step(self, action):
        obs, reward, _, truncated, info = super().step(action)
        return obs, reward, bool(action[0] < -0.3), truncated, info


class Stuck(Slider):
    """Moves a fiftieth as far."""

    def step(self, action):
        return super().step(action / 50)


def warnings(env, updates, **options):
    options = QUICK | {"steps": updates * STEPS, "check": "off"} | options
    return {one.kind: one for one in magail.train(env, slider_expert(), **options).warnings}


@pytest.mark.slow
def test_a_discriminator_that_wins_for_good_is_named_with_what_gives_the_policy_away(capsys):
    found = warnings(Stuck, 2 * LONG, lr_disc=1e-2, disc_grad_penalty=0.03, disc_penalty_min=0.03)
    assert "--disc-grad-penalty" in found["discriminator-wins"].remedy
    assert found["discriminator-wins"].largest_gaps[0].startswith("column 0 (-0.")
    assert capsys.readouterr().err.count("[discriminator-wins]") == 1


def test_a_flat_reward():
    found = warnings(Stuck, 2 * SHORT, disc_logit_reg=1e4, disc_weight_decay=1e3, lr_disc=1e-2)
    assert "learns nothing" in found["flat-reward"].remedy


@pytest.mark.slow
def test_a_policy_that_stands_still():
    assert "of the expert's speed" in warnings(Stuck, LONG + 5)["standing-still"].evidence


@pytest.mark.slow
def test_falling_that_pays():
    class Costly(magail.MAGAIL):
        def rewards(self):
            rewards, metrics = super().rewards()
            return rewards - 2, metrics

    assert "--absorbing" in warnings(Ledge, LONG, algo=Costly)["falling-pays"].remedy


def test_a_collapsed_deviation_is_reported_once_across_a_resume(capsys):
    assert warnings(Slider, SHORT - 5, log_std=-6) == {}
    for updates in (SHORT + 2, SHORT + 9):
        assert warnings(Slider, updates, resume=True)["collapsed-deviation"].steps == SHORT * STEPS
    assert capsys.readouterr().err.count("[collapsed-deviation]") == 1


@pytest.mark.slow
def test_a_widening_gap_between_fast_and_exact_physics(monkeypatch):
    def ever_lighter(model, count, threads):
        model.opt.gravity[2] = -0.3 / (1 + len(made))
        made.append(model)
        return real(model, count, threads)

    made, real = [], source.CpuPhysics
    monkeypatch.setattr(source, "CpuPhysics", ever_lighter)
    options = QUICK | {
        "task_weight": 1,
        "eval_every": STEPS,
        "lr_actor": 1e-6,
        "kl_target": 0,
        "log_std": -3,
    }
    (warning,) = magail.train("Hopper", algo="ppo", steps=4 * STEPS, **options).warnings
    assert warning.kind == "physics-gap" and "--physics exact" in warning.remedy


@pytest.mark.slow
def test_a_healthy_run_raises_none_and_watching_changes_nothing():
    assert warnings(Slider, 2 * LONG, check="warn") == {}
    warnings(Slider, 2 * LONG, diagnose=False, out="unwatched")
    assert same_weights("run/last.pth", "unwatched/last.pth")


@pytest.mark.parametrize(
    ("distances", "expected"),
    [((3, 3), ["discriminator-wins"]), ((6, 1.5), []), ((0.3, 0.3), [])],
    ids=["stalled", "improving", "arrived"],
)
def test_high_accuracy_alone_is_normal(distances, expected):
    diagnosis, accurate = Diagnosis(True), {"Acc/acc_pi": 1.0, "Acc/acc_exp": 1.0}
    rows = [
        accurate | {"steps": i, "Check/distance": d}
        for i, d in enumerate(np.linspace(*distances, 3 * LONG))
    ]
    assert [one.kind for row in rows for one in diagnosis.observe(row)] == expected


class Restless(Slider):
    """Pays for a change of action, which a blank policy makes only by its noise."""

    before = 0.0

    def step(self, action):
        obs, _, *rest = super().step(action)
        reward = abs(float(action[0]) - self.before)
        self.before = float(action[0])
        return obs, reward, *rest


def test_a_policy_that_is_far_worse_without_its_noise_is_named(capsys):
    options = TINY | {"algo": "ppo", "steps": 1, "confirm_episodes": 2}
    (finding,) = magail.train(Restless, out="restless", **options).warnings
    assert finding.kind == "needs-noise" and "deterministic=False" in capsys.readouterr().err
    assert not magail.train(Slider, out="calm", **options | {"log_std": -3}).warnings
