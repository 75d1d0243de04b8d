"""The first stage, in which each action lasts several env steps, and the warm start before it."""

import numpy as np
import pytest
import torch
from support import ROOT, TINY, Slider, log_of, same_weights, slider_expert

import magail
from magail.envs import EnvSource
from magail.envs.interactions import Tally
from magail.envs.protocol import Stage

ALL = torch.ones(3, dtype=torch.bool)


@pytest.mark.parametrize("name", ["Hopper", "Humanoid", "CharacterHeading", "Pendulum"])
def test_a_held_step_is_the_same_action_twice(name):
    held, plain = (EnvSource(name).batched(3, physics="exact") for _ in range(2))
    held.set_stage(Stage(action_repeat=2)), held.reset(ALL), plain.reset(ALL)
    action = torch.full((3, held.spec.action_dim), 0.01)
    once, (first, second) = held.step(action), [plain.step(action) for _ in range(2)]
    torch.testing.assert_close(once.next_state, second.next_state)
    torch.testing.assert_close(once.reward, first.reward + second.reward, atol=5e-3, rtol=0)


def test_coarser_physics_lasts_only_while_actions_are_held(humanoid):
    was_held, never = humanoid.batched(3), humanoid.batched(3)
    was_held.set_stage(Stage(action_repeat=2))
    assert was_held.substeps == 4
    was_held.set_stage(Stage(action_repeat=1)), was_held.reset(ALL), never.reset(ALL)
    steps = [env.step(torch.zeros(3, 17)) for env in (was_held, never)]
    assert torch.equal(steps[0].next_state, steps[1].next_state)


def test_a_held_action_stops_at_the_end_of_an_episode():
    env = EnvSource(Slider).batched(3)
    env.set_stage(Stage(action_repeat=4)), env.reset(ALL)
    ended = [bool(env.step(torch.zeros(3, 1)).truncated.all()) for _ in range(8)]
    assert ended == [False] * 7 + [True] and env.envs[0].t == 30


def test_expert_pairs_are_as_far_apart_as_the_policys_and_span_no_reset():
    counting = [
        {"obs": np.arange(8.0)[:, None] + 100 * n, "acts": np.arange(7.0) / 8} for n in (0, 1)
    ]
    options = TINY | {"hold_actions": 3, "hold_until": 1, "check": "off"}
    algo = magail.Trainer(Slider, counting, "gail", **options).algo
    algo.collect()
    pairs = algo.buffer_exp.sample(200, algo.generator)
    assert (pairs.next_state - pairs.state == 3).all()
    assert set(pairs.state.flatten().tolist()) == {*range(5), *range(100, 105)}
    assert torch.allclose(pairs.action, (pairs.state % 100 + 1) / 8)
    moved = algo.buffer.next_state - algo.buffer.state
    assert torch.allclose(moved, 0.3 * algo.buffer.action, atol=1e-6)
    algo.collect()
    pairs = algo.buffer_exp.sample(20, algo.generator)
    assert (pairs.next_state - pairs.state == 1).all() and len(algo.replay) == 64


@pytest.mark.slow
def test_clips_are_sampled_as_far_apart_too():
    clips = magail.Trainer("HumanoidDirection", algo="amp", **TINY).expert.data
    pairs = clips.spaced(2).sample(300, torch.Generator())
    rise, speed = (
        (pairs.next_state - pairs.state)[:, 0],
        (pairs.state + pairs.next_state)[:, 24] / 2,
    )
    assert float(rise @ speed / (speed @ speed)) == pytest.approx(2 * 0.015, rel=0.15)


def test_thinned_pairs_are_not_held_and_the_run_says_so(cli):
    demos = magail.read_demonstrations(ROOT / "buffers/expert.pth")
    np.savez("thin.npz", obs=demos.state[::20], next_obs=demos.next_state[::20])
    options = TINY | {"hold_actions": 2, "steps": 1, "out": "run"}
    magail.train("Humanoid", "thin.npz", **options)
    assert "actions will not be held" in cli.capsys.readouterr().out
    assert torch.load("run/last.pth")["progress"]["collector"]["hold"] == 1


@pytest.mark.parametrize("cut", [128, 192, 256], ids=["before", "at", "after"])
@pytest.mark.slow
def test_a_run_resumes_exactly_across_the_switch(cut):
    options = TINY | {"optimizer": "soap", "hold_actions": 2, "hold_until": 192, "replay_size": 500}
    options |= {"rehearse": 32, "rehearse_coef": 1, "epoch_ppo": 5, "epoch_disc": 5}
    options |= {"refine_from": 192, "push_speed": 1, "start_noise": 0.1, "episode_steps": 20}
    magail.train("Humanoid", out="whole", steps=448, **options)
    magail.train("Humanoid", out="parts", steps=cut, **options)
    magail.train(out="parts", steps=448, resume=True)
    assert same_weights("whole/last.pth", "parts/last.pth")
    assert [int(row["steps"]) for row in log_of("parts")] == list(range(64, 449, 64))


def test_a_policy_saved_while_actions_are_held_acts_at_every_step():
    run = magail.train(Slider, slider_expert(), steps=1, hold_actions=2, **TINY)
    assert run.policy(np.float32([0])) != run.policy(np.float32([5]))


@pytest.mark.parametrize("name", ["Hopper", "Ant"])
def test_inverse_dynamics_finds_the_actions_between_two_states(name):
    env, every = EnvSource(name).batched(200), torch.ones(200, dtype=torch.bool)
    _, state = env.reset(every)
    action = torch.rand(200, env.spec.action_dim, generator=torch.Generator()) - 0.5
    found = env.actions_between(state, env.step(action).next_state)
    assert (found - action).abs().median() < 0.01


@pytest.mark.slow
def test_rehearsal_from_states_alone_teaches_much_of_the_experts_actions():
    options = TINY | {"num_envs": 64, "hidden": 64, "rehearse": 4096, "hold_actions": 1}
    algo = magail.Trainer("Humanoid", **options).algo
    demos = magail.read_demonstrations(ROOT / "buffers/expert.pth")
    algo.collect()
    both = torch.stack([algo.policy(demos.state).flatten(), demos.action.flatten()])
    assert torch.corrcoef(both)[0, 1] > 0.7


def test_a_subclass_that_samples_the_expert_itself_gets_spaced_pairs_too():
    algo = magail.Trainer("Humanoid", hold_actions=2, **TINY).algo
    whole = algo.buffer_exp
    algo.collect()
    assert torch.equal(algo.buffer_exp.next_state[0], whole.next_state[1])


def test_inverse_dynamics_follows_a_runner_through_its_contacts():
    demos = magail.read_demonstrations(ROOT / "buffers/expert.pth")
    rows = torch.arange(300, 400).repeat(2)
    tally = Tally()
    with tally.counting():
        found = (
            EnvSource("Humanoid")
            .batched(1)
            .actions_between(demos.state[rows], demos.next_state[rows])
        )
    assert (found - demos.action[rows]).abs().median() < 0.02  # of motors whose bound is 0.4
    assert tally.steps == 100 * (1 + 17 + 4)  # each distinct pair's probes and corrections


def test_held_actions_are_cloned_from_the_mean_of_the_recorded_ones():
    demos = magail.read_demonstrations(ROOT / "buffers/expert.pth")
    algo = magail.Trainer("Humanoid", **TINY | {"rehearse": 64, "hold_actions": 2}).algo
    algo.collect()
    rows = torch.cdist(algo.cloning.obs.double(), demos.state.double()).argmin(dim=1)
    recorded = (demos.action[rows] + demos.action[rows + 1]) / 2
    assert torch.allclose(algo.actor.distribution.to_env(algo.cloning.targets), recorded, atol=1e-6)
