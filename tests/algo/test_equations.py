"""PPO's losses, the schedules and the curriculum, each against a hand computation."""

import math

import pytest
import torch
from support import ROOT, TINY, Slider, slider_expert

import magail
from magail.algo import DiscConfig, PPOConfig, schedules
from magail.algo.curriculum import per_decision, scheduled_stage
from magail.algo.optimizer import Optimizer
from magail.algo.ppo import ActorBatch, clipped_surrogate, value_loss
from magail.algo.pretrain.cloning import CloningLoss
from magail.algo.pretrain.fit import fit, linear_decay
from magail.envs.protocol import Stage


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "is_learned_from"),
    [
        (1.1, 2.0, -2.2, True),
        (1.5, 2.0, -2.4, False),  # a good action that is already much likelier
        (0.5, 2.0, -1.0, True),
        (1.5, -2.0, 3.0, True),
        (0.5, -2.0, 1.6, False),  # a bad action that is already much rarer
    ],
)
def test_the_surrogate_stops_only_a_change_that_has_gone_far_enough(
    ratio, advantage, loss, is_learned_from
):
    log_prob = torch.tensor([math.log(ratio) - 3], requires_grad=True)
    found = clipped_surrogate(log_prob, torch.tensor([-3.0]), torch.tensor([[advantage]]), 0.2)
    found.backward()
    assert found.item() == pytest.approx(loss)
    assert bool(log_prob.grad) == is_learned_from


def test_the_surrogate_is_clipped_for_each_head_before_they_are_summed():
    log_prob = torch.tensor([math.log(1.5)])
    found = clipped_surrogate(log_prob, torch.zeros(1), torch.tensor([[1.0, -1.0]]), 0.2)
    assert found.item() == pytest.approx(-1.2 + 1.5)


def test_the_value_loss_is_the_mean_squared_error():
    assert value_loss(torch.tensor([[1.0], [5.0]]), torch.tensor([[0.0], [2.0]])) == (1 + 9) / 2


def actor_that_answers(mean, **options):
    """A learner whose policy has that mean and a standard deviation of 1, whatever it sees."""
    algo = magail.Trainer(Slider, slider_expert(), log_std=0, **TINY | options).algo
    algo.actor.linear.weight.data.zero_()
    algo.actor.linear.bias.data.fill_(mean)
    return algo


def test_each_of_the_actors_losses_has_its_weight():
    options = {"bounds_coef": 2, "effort_coef": 3, "entropy_coef": 5, "rehearse_coef": 7}
    algo = actor_that_answers(1.6, **options)
    algo.cloning = CloningLoss(obs=torch.zeros(4, 1), targets=torch.ones(4, 1))
    log_prob = torch.tensor([-math.log(math.tau) / 2])
    batch = ActorBatch(
        inputs=torch.zeros(1, 1),
        legal=torch.zeros(1, 0),
        samples=torch.tensor([[1.6]]),
        old_log_prob=log_prob,
        advantages=torch.tensor([[0.25]]),
    )
    losses = algo.actor_losses(batch)
    wanted = {
        "surrogate": -0.25,
        "bounds": 2 * (1.6 - 1.1) ** 2,
        "effort": 3 * 1.6**2,
        "entropy": -5 * math.log(math.tau * math.e) / 2,
        "cloning": 7 * (1.6 - 1) ** 2,
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(wanted, rel=1e-5)
    logged = algo.descend_actor(losses)
    assert logged["Loss/actor"].item() == pytest.approx(sum(wanted.values()), rel=1e-5)


def test_the_charbonnier_loss_forgives_going_past_a_bound_that_the_expert_is_at():
    examples = CloningLoss(torch.zeros(2, 1), torch.tensor([[1.0], [0.0]]), charbonnier=True)
    loss = examples(actor_that_answers(1.6).actor, torch.arange(2))
    assert loss.item() == pytest.approx((0.1 + math.hypot(1.6, 0.1)) / 2)


@pytest.mark.parametrize(("inferred", "best"), [(False, 0.4), (True, 0.8)])
def test_inferred_labels_that_agree_outweigh_more_that_scatter(inferred, best):
    targets = torch.tensor([0.8, 0.8, 0.8, 0.8, 0.4, 0.1, -0.2, -0.6, -0.9])[:, None]
    examples = CloningLoss(torch.zeros(9, 1), targets, charbonnier=True, inferred=inferred)

    def loss(answer):
        return examples(actor_that_answers(answer).actor, torch.arange(9)).item()

    assert min((0.0, 0.4, 0.8), key=loss) == best


@pytest.mark.parametrize(
    ("lr", "kl", "wanted"),
    [
        (1e-3, 0.0625, 0.8e-3),
        (1e-3, 1.0, 0.5e-3),  # at most halved
        (1e-3, 0.0, 1.5e-3),  # at most raised by half
        (1.9e-3, 0.0, 2e-3),  # never above --lr-actor-max
        (1e-6, 1.0, 1e-6),
    ],
)
def test_the_learning_rate_goes_with_the_root_of_the_kls_ratio(lr, kl, wanted):
    assert schedules.kl_adapted_rate(lr, kl, 0, PPOConfig(kl_target=0.04)) == pytest.approx(wanted)
    assert schedules.kl_adapted_rate(lr, kl, 0, PPOConfig(kl_target=0)) == lr


def test_the_kl_that_the_rate_aims_for_halves_four_times():
    config = PPOConfig(kl_target=0.16, kl_half_life=100)
    for steps, target in {0: 0.16, 100: 0.08, 400: 0.01, 900: 0.01}.items():
        assert schedules.kl_adapted_rate(1e-3, target, steps, config) == pytest.approx(1e-3)


def test_the_cap_on_the_noise_halves_twice_and_keeps_its_floor():
    def caps(**options):
        config = PPOConfig(log_std=0, **options)
        return [math.exp(schedules.log_std_cap(steps, config)) for steps in (0, 10, 20, 90)]

    assert caps(std_half_life=10) == pytest.approx([1, 0.5, 0.25, 0.25])
    assert caps(std_half_life=10, std_floor=0.4) == pytest.approx([1, 0.5, 0.4, 0.4])
    assert caps() == [math.inf] * 4


def test_the_cloning_weight_halves_four_times_and_then_ends():
    config = PPOConfig(rehearse_coef=8, rehearse_half_life=10)
    assert [schedules.cloning_weight(steps, config) for steps in (0, 10, 40, 41)] == [8, 4, 0.5, 0]


def test_the_gradient_penalty_halves_down_to_its_least():
    config = DiscConfig(disc_grad_penalty=4, disc_penalty_half_life=10, disc_penalty_min=1.5)
    assert [schedules.gradient_penalty_weight(steps, config) for steps in (0, 10, 20)] == [
        4,
        2,
        1.5,
    ]
    assert schedules.gradient_penalty_weight(99, DiscConfig(disc_grad_penalty=4)) == 4


def test_disturbances_begin_when_action_repeat_ends():
    config = PPOConfig(hold_actions=3, hold_until=10, refine_from=20, push_speed=2, fall_penalty=5)
    assert scheduled_stage(9, config) == Stage(action_repeat=3)
    assert scheduled_stage(10, config) == Stage(push_speed=2, fall_penalty=5)
    assert scheduled_stage(20, config).refined_physics
    assert scheduled_stage(0, config, may_repeat=False) == scheduled_stage(10, config)


def test_a_repeated_action_is_discounted_for_all_of_its_steps():
    config = per_decision(PPOConfig(gamma=0.5, gae_lambda=0.25, kl_target=1, rollout_steps=5), 2)
    assert (config.gamma, config.gae_lambda) == (0.25, 0.0625)
    assert (config.kl_target, config.rollout_steps) == (2, 3)


def test_fit_takes_a_step_a_batch_at_the_scheduled_rate():
    weight = torch.nn.Parameter(torch.zeros(()))
    # Under a constant gradient, each of Adam's steps is its learning rate.
    fit(lambda _: 1 * weight, [weight], torch.zeros(4), linear_decay(1.0, 4), Optimizer)
    assert weight.item() == pytest.approx(-(1 + 0.75 + 0.5 + 0.25))


def test_the_manuals_curriculum_pushes_once_its_pushes_have_grown(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    options = TINY | {"hold_actions": 1, "rollout_steps": 100, "growth_steps": 400}
    algo = magail.Trainer("Humanoid", algo="growing_pushes:GrowingPushes", **options).algo
    algo.collect()
    assert not algo.buffer.pushed.any()
    algo.collect()
    assert algo.buffer.pushed.any() and algo.current_stage.push_speed == 1
