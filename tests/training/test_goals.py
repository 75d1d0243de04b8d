"""Tasks that end in success, and actions of several choices."""

import numpy as np
import pytest
import torch
from goals import Reach, Switches
from support import TINY, Slider, log_of, record, slider_expert

import magail
from magail.algo.networks.distributions import distribution_for
from magail.envs import EnvSource


def forwards(obs):
    return np.float32([2])


@pytest.mark.parametrize("key", ["is_success", "success"])
def test_reaching_the_goal_is_success_and_no_fall(key):
    scores = magail.evaluate(forwards, env=Reach, env_kwargs={"key": key}, episodes=3)
    assert (scores["success_rate"], scores["fall_rate"]) == (1, 0)
    assert magail.evaluate(lambda _: [0.0], env=Reach, episodes=3)["success_rate"] == 0
    assert "success_rate" not in magail.evaluate(forwards, env=Slider, episodes=1)


def test_a_goal_that_is_reached_and_left_counts_but_not_at_the_end():
    class Passing(Slider):
        def step(self, action):
            return *super().step(action)[:4], {"success": abs(self.x - 1) < 0.2}

    scores = magail.evaluate(forwards, env=Passing, episodes=2)
    assert (scores["success_rate"], scores["final_success_rate"]) == (1, 0)


def test_absorbing_states_come_on_where_the_data_or_the_objective_needs_them():
    def absorbs(env, expert, **options):
        trainer = magail.Trainer(env, expert, **TINY | options)
        assert trainer.config.disc.absorbing == trainer.algo.absorbing
        assert any("absorbing" in note for note in trainer.notes) == trainer.algo.absorbing
        return trainer.algo.absorbing

    arrivals = magail.collect(forwards, env=Reach)
    assert absorbs(Reach, arrivals)
    assert absorbs(Reach, arrivals, algo="gail")
    assert absorbs(Slider, slider_expert(), objective="logit")
    assert not absorbs(Slider, slider_expert())
    assert not absorbs(Reach, arrivals, absorbing=False)


def test_they_come_on_for_a_few_arrivals_too_and_for_dac():
    arrivals = record(Reach(), forwards, 1) + record(Reach(), lambda _: np.float32([0]), 3)
    for algo in ("magail", "dac"):
        assert magail.Trainer(Reach, arrivals, algo, num_envs=2).algo.absorbing


class Edges(Reach):
    """It also ends, and fails, at the other side."""

    def step(self, action):
        obs, reward, arrived, truncated, info = super().step(action)
        return obs, reward, arrived or self.x < -1.2, truncated, info


@pytest.mark.parametrize("algo", ["magail", "gail", "dac"])
def test_an_ending_like_the_experts_is_worth_much_and_another_little(algo):
    options = TINY | {"epoch_disc": 60, "batch_size": 256, "lr_disc": 1e-2, "rollout_steps": 64}
    learner = magail.Trainer(Edges, record(Edges(), forwards, 10), algo, **options).algo
    learner.actor.linear.bias.data.fill_(-1.0)
    learner.collect()
    learner.train_disc()
    states = torch.tensor([[0.9], [-1.1]])
    moves = torch.tensor([[0.2], [-0.2]])
    rows = learner.rows(magail.Transitions(states, states + moves, 10 * moves))
    arrival, crash = learner.disc.ending_rewards(rows, torch.tensor([True, True]), 0.9)
    assert arrival > 9 * 0.7 > 3 * crash  # an undecided discriminator pays 0.7 a step


def test_a_run_that_turned_absorbing_states_on_resumes_with_them():
    magail.collect(forwards, env=Reach).save("demos.pth")
    for steps in (64, 128):
        run = magail.train(Reach, "demos.pth", steps=steps, out="run", resume=True, **TINY)
    assert (run.warnings, torch.load(run.model)["config"]["absorbing"]) == ((), True)


def test_the_check_asks_for_absorbing_states_that_were_turned_off():
    trainer = magail.Trainer(Reach, magail.collect(forwards, env=Reach), absorbing=False, **TINY)
    assert [one.kind for one in trainer.findings] == ["needs-absorbing"]


def test_success_is_logged_and_selects_the_model(cli):
    class Guided(Reach):
        """Pays for each step towards the goal, as a short run may never stumble on it."""

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(action[0]), *rest

    options = {"steps": 1500, "eval_every": 128, "select": "success", "lr_actor": 2e-3}
    magail.train(Guided, algo="ppo", out="run", **TINY | options | {"log_std": 0.5})
    rows = log_of("run")
    rates = [float(row["Eval/success_rate"]) for row in rows if row["Eval/return"]]
    assert torch.load("run/model.pth")["evaluation"]["Eval/success_rate"] == max(rates) == 1
    ended = [row for row in rows if row["Episode/length"]]
    assert all(row["Episode/success_rate"] == row["Episode/terminated"] for row in ended)
    assert "has none" in cli.refuses(
        "train", "--env", "Hopper", "--algo", "ppo", "--select", "success"
    )


def test_several_choices_are_independent_categoricals():
    ours = distribution_for(EnvSource(Switches).spec)
    outputs = torch.randn(2, 5, 9, generator=torch.Generator().manual_seed(0))
    old, new = map(ours, outputs)
    parts = [
        [torch.distributions.Categorical(logits=x) for x in o.split([2, 3, 4], 1)] for o in outputs
    ]
    sample = ours.sample(old, torch.Generator().manual_seed(0))
    wanted = sum(part.log_prob(column) for part, column in zip(parts[0], sample.T, strict=True))
    assert torch.allclose(ours.log_prob(old, sample), wanted)
    assert torch.allclose(ours.kl(old, new), sum(map(torch.distributions.kl_divergence, *parts)))
    assert torch.allclose(ours.entropy(old), sum(part.entropy() for part in parts[0]).mean())
    assert torch.equal(ours.from_features(ours.features(sample)), sample)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.slow
def test_several_choices_are_cloned_trained_and_exported(binary):
    where = {"env": Switches, "env_kwargs": {"binary": binary}}
    magail.collect(lambda obs: obs, episodes=20, **where).save("demos.pth")
    options = TINY | {"steps": 8000, "minibatch_size": 32, "lr_actor": 2e-2, "hidden": 32}
    run = magail.train(expert="demos.pth", algo="bc", out="bc", **where, **options)
    assert magail.evaluate(run.model, episodes=3, **where)["return_mean"] == 10
    for algo in ("gail", "airl"):
        assert magail.train(expert="demos.pth", algo=algo, out=algo, steps=1, **where, **TINY).steps
    if not binary:
        runtime = pytest.importorskip("onnxruntime")
        magail.export(run.model, "policy.onnx", **where)
        asked = np.float32([[1, -1, 8], [0, 1, 5]])
        assert (runtime.InferenceSession("policy.onnx").run(None, {"obs": asked})[0] == asked).all()


def test_a_choice_that_the_env_lacks_is_refused():
    demos = {
        "obs": np.zeros((5, 3)),
        "next_obs": np.ones((5, 3)),
        "acts": np.tile([0, 2, 5], (5, 1)),
    }
    with pytest.raises(magail.InputError, match="action 2 in row 0, which is not one of the 3"):
        magail.Trainer(Switches, demos, "bc")
