"""The off-policy method: its memory, its returns and its endings, by hand, and that it learns."""

import dataclasses

import numpy as np
import pytest
import torch
from goals import Reach, Switches
from support import HingeMAGAIL, Slider, log_of, same_weights, slider_expert, slider_return

import magail
from magail.algo import dac, exploration
from magail.algo.pretrain import inverse_dynamics
from magail.algo.step_memory import StepMemory

SMALL = {"num_envs": 4, "rollout_steps": 16, "hidden": 16, "disc_hidden": 16, "threads": 1}
SMALL |= {"minibatch_size": 32, "batch_size": 32, "epoch_disc": 2, "replay_ratio": 2}
SMALL |= {"eval_episodes": 1, "confirm_episodes": 0, "algo": "dac"}


@pytest.fixture(autouse=True)
def short_warmup(monkeypatch):
    monkeypatch.setattr(dac, "WARMUP_STEPS", 128)
    monkeypatch.setattr(dac, "WARMUP_UPDATES", 10)
    monkeypatch.setattr(inverse_dynamics, "WARMUP_UPDATES", 10)


def states_of(episodes):
    return [{key: one[key] for key in ("obs", "next_obs")} for one in episodes]


def memory_of(done, capacity):
    """Of two envs, in which step t of env n has the state 10 n + t. `done` is for env 0."""
    memory = StepMemory(capacity, 2, torch.device("cpu"))
    age = 0
    for step, ended in enumerate(done):
        memory.add(
            state=torch.tensor([[step, 10 + step]]),
            done=torch.tensor([[ended, False]]),
            age=torch.tensor([[age, step]]),
            valid=torch.ones(1, 2, dtype=torch.bool),
            legal=torch.tensor([[[step % 2 == 0, step % 2 == 1]] * 2]),
        )
        age = 0 if ended else age + 1
    return memory


def test_a_chain_stops_at_an_episodes_end_and_at_the_present_also_around_the_ring():
    memory = memory_of([False, False, False, True, False, False, False], capacity=10)
    assert sorted(memory["state"].tolist()) == [2, 3, 4, 5, 6, 12, 13, 14, 15, 16]
    firsts = torch.tensor([memory["state"].tolist().index(one) for one in (2, 4, 12, 15)])
    chains = memory.chains(firsts, 3)
    assert memory["state"][chains.rows].T.tolist() == [
        [2, 3, 3],
        [4, 5, 6],
        [12, 13, 14],
        [15, 16, 16],
    ]
    assert chains.counts.sum(dim=0).tolist() == [2, 3, 3, 2]
    # Only the third chain has a step after it, whose mask is then known.
    assert chains.next_legal.tolist() == [[True, True], [True, True], [False, True], [True, True]]


def test_a_saved_memory_goes_on_as_the_first_one_does():
    memory = memory_of([False] * 7, capacity=10)
    loaded = StepMemory(10, 2, torch.device("cpu"))
    loaded.load_state_dict(memory.state_dict())
    assert loaded.added == memory.added
    assert all(torch.equal(loaded[name], memory[name]) for name in memory.fields)


def paid_one_for_every_step():
    expert = magail.collect(lambda obs: [2.0], env=Reach)
    options = SMALL | {"task_weight": 0, "imitation_weight": 1, "gamma": 0.5, "objective": "hinge"}
    algo = magail.Trainer(Reach, expert, **options).algo
    algo.actor.linear.bias.data.fill_(1.0)
    for layer in (algo.disc.linear, algo.disc.ending[-1]):
        layer.weight.data.zero_()
        layer.bias.data.fill_(1.0)
    algo.collect()
    return algo


@pytest.mark.parametrize("whose", ["own", "expert"])
def test_the_critics_target_is_three_rewards_and_an_ending_is_paid_for_ever(whose):
    algo = paid_one_for_every_step()
    batch = algo._draw_own_batch(500)[0] if whose == "own" else algo._draw_expert_batch(500, 0)
    ends = batch.discounts == 0
    assert ends.any() and (batch.returns[ends] == 1 / (1 - 0.5)).all()
    assert 0.125 in batch.discounts and set(batch.discounts.tolist()) <= {0, 0.5, 0.25, 0.125}
    assert torch.equal(batch.returns[~ends], 2 * (1 - batch.discounts[~ends]))


def test_an_ending_far_from_the_expert_is_no_way_out():
    algo = paid_one_for_every_step()
    algo.expert_range.weight.fill_(1.0)
    far = torch.full((2, 1), exploration.FAR + exploration.PENALTY_DISTANCE / 2)
    steps = magail.Transitions(far, far, terminated=torch.tensor([False, True]))
    going_on, ending = algo.rewards_of(steps, torch.zeros(2))[0].tolist()
    assert (going_on, ending) == (1 - 0.5, going_on / (1 - algo.config.gamma))


def test_first_episodes_are_cut_at_different_steps_and_later_ones_are_whole():
    expert = magail.collect(lambda obs: [0.0], env="Pendulum", episodes=1)
    algo = magail.Trainer("Pendulum", expert, **SMALL | {"rollout_steps": 420}).algo
    algo.collect()
    ends = [column.nonzero()[:, 0].tolist() for column in algo.buffer.truncated.T]
    assert len({first for first, *_ in ends}) == 4
    assert all(second - first == 200 for first, second, *_ in ends)


@pytest.mark.slow
def test_it_learns_from_states_alone_and_logs_the_discriminators_accuracy():
    options = SMALL | {"replay_ratio": 8, "lr_actor": 5e-3, "task_weight": 0}
    run = magail.train(Slider, states_of(slider_expert()), steps=1000, out="run", **options)
    assert slider_return(run.policy) > -12  # standing still earns about -45
    assert {"Acc/acc_pi", "Acc/acc_exp", "Loss/inverse"} <= run.metrics.keys()


def test_recorded_actions_are_cloned_and_need_no_inverse_model():
    trainer = magail.Trainer(Slider, slider_expert(), **SMALL)
    trainer.train(192)
    assert "Loss/inverse" not in trainer.iterate()
    inputs, labels = trainer.algo._draw_examples(100)
    normalizer = trainer.algo.actor.normalizer
    states = inputs * normalizer.var.sqrt() + normalizer.mean
    assert (labels - (2 * (1 - states)).clamp(-1, 1)).abs().max() < 0.4


def test_recorded_actions_can_be_ignored(cli):
    trainer = magail.Trainer(Slider, slider_expert(), expert_actions="ignore", **SMALL)
    assert trainer.algo.buffer_exp.action is None and not trainer.ignored
    with pytest.raises(magail.InputError, match="needs the expert's actions"):
        magail.Trainer(Slider, slider_expert(), "gail", expert_actions="ignore")


@pytest.mark.slow
def test_several_discrete_choices_are_learned():
    expert = magail.collect(lambda obs: obs, env=Switches, episodes=20)
    options = SMALL | {"replay_ratio": 16, "lr_actor": 2e-2, "hidden": 32}
    run = magail.train(Switches, expert, steps=1000, out="run", **options)
    assert magail.evaluate(run.model, env=Switches, episodes=3)["return_mean"] >= 9


def test_a_subclasss_loss_trains_its_discriminator():
    class Hinge(magail.DAC):
        disc_loss = HingeMAGAIL.disc_loss

    trainer = magail.Trainer(Slider, slider_expert(), **SMALL | {"algo": Hinge})
    trainer.train(192)
    metrics = trainer.iterate()
    assert metrics["Loss/hinge"] == metrics["Loss/disc"]


@pytest.mark.parametrize("cut", [64, 256], ids=["warming up", "learning"])
@pytest.mark.slow
def test_a_run_resumes_exactly_and_on_two_threads(cut):
    expert = magail.collect(lambda obs: np.zeros(3), env="Hopper", episodes=2)
    dataclasses.replace(expert, action=None).save("states.pth")
    options = SMALL | {"replay_size": 200}
    magail.train("Hopper", "states.pth", out="whole", steps=448, **options)
    magail.train("Hopper", "states.pth", out="parts", steps=cut, **options)
    magail.train(out="parts", steps=448, resume=True, threads=2)
    assert same_weights("whole/last.pth", "parts/last.pth")
    assert len(log_of("parts")) == 7


def test_with_no_task_weight_the_envs_reward_reaches_nothing():
    for folder, pay in (("a", 1.0), ("b", np.nan)):
        options = SMALL | {"steps": 256, "task_weight": 0, "env_kwargs": {"pay": pay}}
        magail.train(Slider, slider_expert(), out=folder, **options)
    assert same_weights("a/last.pth", "b/last.pth")


def test_teams_learn_with_it():
    env = "mpe2.simple_spread_v4:parallel_env"
    expert = magail.collect(lambda obs: dict.fromkeys(obs, 1), env=env, episodes=2)
    run = magail.train(env, expert, steps=192, out="run", **SMALL)
    assert "Loss/critic" in run.metrics


@pytest.mark.slow
def test_it_is_the_default_only_where_there_is_no_preset_and_no_option_of_ppo(cli):
    def method(env, expert=None, **options):
        return magail.Trainer(env, expert, num_envs=2, **options).config.run.algo

    assert method(Slider, slider_expert(), gamma=0.9) == "dac"
    assert method(Slider, slider_expert(), history=2) == "magail"
    assert method("Humanoid") == "magail"
    magail.collect(lambda obs: [0.0], env="Pendulum", episodes=1).save("demos.pth")
    command = ("train", "--env", "Pendulum", "--expert", "demos.pth", "--out", "run", "--resume")
    assert "the method is dac" in cli(*command, "--steps", 1, "--eval-episodes", 1)
    assert "training dac" in cli(*command, "--steps", 600)
