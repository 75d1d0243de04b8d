"""The learners against hand computations, and against mistakes that published code has made."""

import inspect
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, Slider, random_episodes, slider_expert
from torch.nn.functional import softplus

import magail
from magail.algo import MAGAIL, PPO, DiscConfig, GAILDiscrim, Normalizer, PPOConfig
from magail.algo.curriculum import without_pushed_steps
from magail.algo.networks.critic import Critic
from magail.algo.ppo import estimate_advantages
from magail.buffers import ReplayBuffer, RolloutBuffer


@pytest.fixture(scope="module")
def hops():
    return random_episodes("Hopper-v5", 6)


def hopper(expert, algo="magail", **options):
    usual = {"rollout_steps": 40, "absorbing": algo == "airl"}
    return magail.Trainer("Hopper", expert, algo, **TINY | usual | options)


def test_time_limit_bootstraps_but_a_fall_does_not():
    buffer = RolloutBuffer(3)
    for ended, cut in ([[0, 0], [0, 0]], [[1, 0], [0, 1]], [[0, 0], [0, 0]]):
        buffer.add(
            terminated=torch.tensor(ended) > 0,
            truncated=torch.tensor(cut) > 0,
            valid=torch.ones(2) > 0,
        )
    ones = torch.ones(3, 2, 1)
    found = estimate_advantages(ones, 2 * ones, 10 * ones, buffer, gamma=0.5, gae_lambda=0.5)
    # A step's own error is 1 + 0.5 * 10 - 2 = 4, or 1 - 2 after a fall.
    assert found[..., 0].T.tolist() == [[4 - 0.25, -1, 4], [4 + 1, 4, 4]]


def test_an_excused_step_has_no_advantage_and_passes_on_only_later_ones():
    buffer, never = RolloutBuffer(3), torch.zeros(1) > 0
    for _ in range(3):
        buffer.add(terminated=never, truncated=never, valid=~never)
    ones, pushed = torch.ones(3, 1, 1), torch.tensor([[False], [True], [False]])
    rewards = torch.tensor([1.0, -100, 1])[:, None, None]
    buffer.pushed = pushed

    def gae(paid):
        return estimate_advantages(paid, 2 * ones, 10 * ones, buffer, 0.5, 0.5)

    found = without_pushed_steps(gae, rewards, 2 * ones, 10 * ones, buffer, 0.5)
    assert found.flatten().tolist() == [4 + 4 / 16, 0, 4]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
@pytest.mark.slow
def test_normalizer_matches_numpy_however_the_rows_are_batched(sizes):
    rows = np.random.default_rng(0).normal(50, 3, (sum(sizes), 2))
    normalizer = Normalizer(2)
    for batch in torch.from_numpy(rows).split(sizes):
        normalizer.update(batch)
    np.testing.assert_allclose(normalizer.mean, rows.mean(0))
    np.testing.assert_allclose(normalizer.var, rows.var(0), atol=1e-9)
    assert normalizer.normalize_torch(torch.tensor([1e6, -1e6])).tolist() == [10, -10]


def test_rescaling_the_critic_keeps_its_values():
    critic, inputs = Critic(3, (8,)), torch.randn(5, 3)
    critic.rescale(torch.randn(100, 1))
    before = critic(inputs)
    critic.rescale(40 + 9 * torch.randn(100, 1))
    torch.testing.assert_close(critic(inputs), before, atol=1e-4, rtol=0)


def test_magail_has_the_documented_defaults():
    defaults = {k: p.default for k, p in inspect.signature(MAGAIL).parameters.items()}
    wanted = {"disc_coef": 20, "disc_grad_penalty": 0.1, "disc_logit_reg": 0.25, "lr_disc": 1e-3}
    wanted |= {
        "disc_weight_decay": 5e-4,
        "epoch_disc": 50,
        "batch_size": 1000,
        "use_gail_norm": True,
    }
    assert wanted.items() <= defaults.items() and next(iter(defaults)) == "buffer_exp"
    assert issubclass(MAGAIL, PPO)


def by_hand(disc, rows):
    """A one-layer discriminator's scores, and their gradients at the normalised input."""
    x = ((rows - disc.normalizer.mean) / disc.normalizer.var.sqrt()).float().clamp(-10, 10)
    hidden = x @ disc.trunk[0].weight.T + disc.trunk[0].bias
    out = disc.linear.weight[0]
    return hidden.relu() @ out + disc.linear.bias, ((hidden > 0) * out) @ disc.trunk[0].weight


def test_the_loss_is_logistic_with_its_three_penalties(hops):
    options = {
        "disc_coef": 3,
        "disc_grad_penalty": 5,
        "disc_logit_reg": 7,
        "disc_weight_decay": 0.1,
    }
    algo = hopper(hops, **options).algo
    policy, expert = 3 + torch.randn(9, 22), 2 * torch.randn(9, 22)
    algo.disc.update_normalizer(torch.cat([policy, expert]))
    (on_policy, _), (on_expert, slopes) = by_hand(algo.disc, policy), by_hand(algo.disc, expert)
    last, first = algo.disc.linear.weight.square().sum(), algo.disc.trunk[0].weight.square().sum()
    wanted = 3 * 0.5 * (softplus(on_policy).mean() + softplus(-on_expert).mean())
    wanted += 5 * slopes.square().sum(1).mean() + 7 * last + 0.1 * (last + first)
    torch.testing.assert_close(algo.disc_loss(policy, expert)[0], wanted)


def test_amps_loss_and_reward_are_least_squares(hops):
    algo = hopper(hops, "amp", disc_grad_penalty=5).algo
    policy, expert = torch.randn(9, 22), torch.randn(9, 22)
    (fake, _), (real, slopes) = by_hand(algo.disc, policy), by_hand(algo.disc, expert)
    wanted = 0.5 * ((real - 1).square().mean() + (fake + 1).square().mean())
    wanted += 5 * slopes.square().sum(1).mean() + 1e-4 * (
        real.square().mean() + fake.square().mean()
    )
    torch.testing.assert_close(algo.disc_loss(policy, expert)[0], wanted)
    assert algo.disc.objective.reward(torch.tensor([-3.0, -1, 0, 1, 2])).tolist() == [
        0,
        0,
        0.75,
        1,
        0.75,
    ]


def test_the_reward_normalises_as_training_does():
    config = DiscConfig(
        disc_hidden=(8,), task_weight=0.25, imitation_weight=2, balance_rewards=False
    )
    disc, rows, task = GAILDiscrim(4, config), 100 + 30 * torch.randn(20, 4), torch.randn(20)
    disc.update_normalizer(rows)
    wanted = -(1 - by_hand(disc, rows)[0].sigmoid()).clamp(min=1e-4).log()
    rewards, rewards_t, rewards_i = disc.calculate_reward(rows, task)
    torch.testing.assert_close(
        (rewards, rewards_t, rewards_i), (0.25 * task + 2 * wanted, task, wanted)
    )
    disc.linear.bias.data += 1000
    assert float(disc.calculate_reward(rows, task)[2].max()) == pytest.approx(-math.log(1e-4))


@pytest.mark.parametrize("pay", [1e-3, 1e3])
def test_neither_reward_swamps_the_other(pay):
    trainer = magail.Trainer(lambda: Slider(pay), slider_expert(), **TINY)
    metrics = trainer.iterate()
    assert 0.5 < abs(metrics["Reward/rewards_t"]) / metrics["Reward/rewards_i"] < 2


def test_the_discriminator_sees_raw_state_pairs_that_never_span_a_reset(hops):
    algo = hopper(hops, episode_steps=25, expert_start_prob=0).algo
    algo.collect()
    buffer = algo.buffer
    assert torch.equal(
        algo.replay.rows, torch.cat([buffer.state, buffer.next_state], -1).flatten(0, 1)
    )
    done = (buffer.terminated | buffer.truncated)[:-1]
    assert buffer.terminated.any() and (buffer.truncated & ~buffer.terminated).any()
    assert torch.equal((buffer.next_state[:-1] != buffer.state[1:]).any(-1), done)
    # Positions move by their velocity for one step of 8 ms, also in an episode's last pair.
    moved = (buffer.next_state - buffer.state)[..., :5]
    assert (moved - 0.004 * (buffer.state + buffer.next_state)[..., 6:]).abs().max() < 0.02
    healthy = (buffer.next_state[..., 0] > 0.7) & (buffer.next_state[..., 1].abs() < 0.2)
    assert torch.equal(buffer.terminated, ~healthy)


def test_the_normalizer_learns_from_raw_pairs(hops):
    algo = hopper(hops).algo
    rows = 500 + torch.randn(64, 22)
    for _ in range(3):
        algo.update_disc(rows[:32], rows[32:])
    torch.testing.assert_close(algo.normalizer.mean.float(), rows.mean(0))


@pytest.mark.parametrize("algo", ["magail", "gail", "airl", "amp"])
def test_expert_and_policy_features_come_from_one_function(hops, algo):
    learner = hopper(hops, algo, absorbing=False).algo
    learner.collect()
    batch = learner.buffer.transitions()
    own = {key: value.numpy() for key, value in vars(batch).items()} | {
        "timeout": np.ones(len(batch))
    }
    learner.buffer_exp = magail.read_demonstrations(own)
    assert (
        torch.cdist(learner.sample_expert(20).double(), learner.replay.rows.double()).amin(1) < 1e-4
    ).all()


def test_the_logged_reward_is_the_one_that_ppo_receives(hops):
    algo, seen = hopper(hops).algo, []
    algo.update_ppo = lambda rewards: seen.append(rewards) or {}
    metrics = algo.iterate()
    assert metrics["Reward/rewards"] == pytest.approx(float(seen[0].mean()))
    mixed = 0.5 * metrics["Reward/rewards_t"] + 0.5 * metrics["Reward/rewards_i"]
    assert metrics["Reward/rewards"] == pytest.approx(mixed, rel=1e-5)


def test_fewer_samples_than_a_minibatch_still_update_everything(hops):
    algo = hopper(hops, num_envs=1, rollout_steps=3, minibatch_size=4096, batch_size=4096).algo
    networks = (algo.actor, algo.critic, algo.disc)
    before = [network.trunk[0].weight.clone() for network in networks]
    algo.iterate()
    assert not any(
        torch.equal(old, new.trunk[0].weight) for old, new in zip(before, networks, strict=True)
    )


def test_the_first_ratio_of_an_update_is_one(hops):
    algo, gaps = hopper(hops).algo, []
    algo.iterate()
    losses = algo.actor_losses

    def spy(batch):
        now = algo.actor.distribution.log_prob(algo.actor.params(batch.inputs), batch.samples)
        gaps.append(float((now.detach() - batch.old_log_prob).abs().max()))
        return losses(batch)

    algo.actor_losses = spy
    algo.iterate()
    assert gaps[0] < 1e-5 < gaps[1]


@pytest.mark.parametrize(("target", "rises"), [(10.0, True), (1e-9, False)])
def test_the_learning_rate_follows_the_kl(hops, target, rises):
    algo = hopper(hops, kl_target=target).algo
    algo.iterate()
    assert (algo.optim_actor.lr > algo.config.lr_actor) == rises


def test_the_effort_penalty_shrinks_the_actions(hops):
    sizes = []
    for effort in (0, 100):
        algo = hopper(hops, effort_coef=effort, lr_actor=3e-3, epoch_ppo=20).algo
        algo.actor.linear.bias.data += 0.5
        algo.iterate()
        sizes.append(float(algo.actor(algo.buffer.obs).detach().mean()))
    assert sizes[1] < sizes[0] - 0.05


def test_a_diverged_step_is_counted_reset_and_not_learned_from(hops):
    trainer = hopper(hops)
    algo = trainer.algo
    trainer.env.physics.qvel[1] = float("nan")
    assert algo.collect()["Episode/diverged"] == 1
    assert (~algo.buffer.valid).nonzero().tolist() == [[0, 1]] and len(algo.replay) == 159
    algo.buffer.sample[0, 1] = float("nan")
    assert all(map(math.isfinite, algo.update().values()))


def test_episodes_start_from_expert_states_as_often_as_asked(hops):
    trainer = hopper(hops, num_envs=400, expert_start_prob=0.3)
    gaps = torch.cdist(trainer.algo.collector.state.double(), trainer.expert.data.state.double())
    assert float((gaps.amin(dim=1) < 1e-6).float().mean()) == pytest.approx(0.3, abs=0.07)


def test_save_models_and_load_models_restore_everything(hops, tmp_path):
    trainer = hopper(hops)
    trainer.train(300)
    path = trainer.algo.save_models(tmp_path)
    saved = torch.load(path, weights_only=True)
    assert {"actor", "critic", "disc", "optim_actor", "optim_critic", "optim_d"} <= saved.keys()
    fresh = MAGAIL(
        trainer.expert.data, trainer.source.spec, PPOConfig(hidden=(16,)), disc_hidden=(16,)
    )
    fresh.load_models(path, load_optimizer=False)
    rows, obs = torch.randn(5, 22), torch.randn(5, 11)
    assert torch.equal(fresh.disc(rows), trainer.algo.disc(rows)) and fresh.steps == 320
    assert torch.equal(fresh.actor(obs), trainer.algo.actor(obs)) and not fresh.optim_d.state
    fresh.load_models(path)
    assert fresh.optim_d.state
    with pytest.raises(magail.InputError, match="does not exist"):
        fresh.load_models(tmp_path / "other.pth")


def test_airls_logit_is_shaped_reward_minus_log_probability(hops):
    algo = hopper(hops, "airl", absorbing=False).algo
    algo.iterate()
    algo.collect()
    batch, disc = algo.buffer.transitions(), algo.disc

    def h(state):
        return disc.potential_linear(disc.potential(disc.normalizer.normalize_torch(state)))[:, 0]

    mean, log_std = algo.actor.params(algo.actor.network_input(batch.state)).chunk(2, -1)
    log_pi = torch.distributions.Normal(mean, log_std.exp()).log_prob(batch.action).sum(1)
    shaping = algo.config.gamma * ~batch.terminated * h(batch.next_state) - h(batch.state)
    wanted = disc.g(batch.state, batch.action) + shaping - log_pi
    assert batch.terminated.any()
    torch.testing.assert_close(algo.rewards()[0].flatten(), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("algo", ["magail", "gail", "airl", "amp"])
def test_absorbing_states_pay_for_ending_only_if_the_expert_ends(hops, algo):
    worth = []
    endless = [
        one | {"terminated": one["terminated"] & False, "truncated": one["terminated"]}
        for one in hops
    ]
    short = [{key: value[-2:] for key, value in one.items()} for one in hops]
    for expert in (endless, short):
        trainer = hopper(expert, algo, absorbing=True, epoch_disc=20, lr_disc=3e-3)
        worth.append([trainer.iterate()["Reward/ending"] for _ in range(2)][-1])
    undecided = float(trainer.algo.disc.objective.reward(torch.zeros(()))) / (
        1 / trainer.algo.config.gamma - 1
    )
    assert worth[0] < undecided < worth[1]


def test_the_replay_buffer_keeps_the_newest_rows():
    replay = ReplayBuffer(5, 1, torch.device("cpu"))
    for rows in torch.arange(12.0)[:, None].split([2, 7, 3]):
        replay.add(rows)
    assert set(replay.sample(200, torch.Generator()).flatten().tolist()) == {7, 8, 9, 10, 11}
