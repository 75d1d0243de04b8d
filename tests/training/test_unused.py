"""An option that a user has set, and that cannot act, is named."""

import pytest
import torch
from agents import Mixed
from support import TINY, Slider, random_episodes, slider_expert

import magail

IDLE_IN_CARTPOLE = {
    "push_speed": 2,
    "start_noise": 0.3,
    "excuse_pushes": True,
    "refine_from": 1,
    "warp_contacts": 5,
    "trial_episodes": 8,
    "trial_steps": 5,
    "mirror": True,
    "playback_speed": 2,
    "capture_speed": 2,
    "clip_fps": 7,
    "expert_actions": "unit",
    "log_std": -3,
    "std_half_life": 10,
    "std_floor": 0.1,
    "bounds_coef": 5,
    "effort_coef": 5,
    "rehearse_coef": 2,
    "hold_until": 5,
}


def named(trainer):
    return {warning.split()[0][2:].replace("-", "_") for warning in trainer.ignored}


def test_the_options_that_are_named_in_a_plain_env_do_change_nothing():
    expert = random_episodes("CartPole-v1")
    plain = magail.Trainer("CartPole", expert, "magail", **TINY)
    loaded = magail.Trainer("CartPole", expert, "magail", **TINY | IDLE_IN_CARTPOLE)
    assert not plain.ignored and named(loaded) == IDLE_IN_CARTPOLE.keys()
    for trainer in (plain, loaded):
        trainer.train(128)
    ours, theirs = (trainer.algo.actor.parameters() for trainer in (plain, loaded))
    assert all(map(torch.equal, ours, theirs))


@pytest.mark.parametrize(
    ("env", "options", "idle"),
    [
        ("Hopper", {"push_speed": 1, "refine_from": 5, "trial_episodes": 4, "log_std": -2}, set()),
        ("Hopper", {"refine_from": 5, "physics": "exact"}, {"refine_from"}),
        ("Hopper", {"rehearse": 8, "expert_episodes": 1}, {"rehearse", "expert_episodes"}),
        ("Hopper", {"may_skip_moves": True}, {"may_skip_moves"}),
        ("Hopper", {"kl_half_life": 9, "kl_target": 0}, {"kl_half_life"}),
        (Mixed, {"confirm_episodes": 3, "log_std": -2}, {"confirm_episodes"}),
    ],
)
def test_they_are_named_only_where_they_cannot_act(env, options, idle):
    assert named(magail.Trainer(env, algo="ppo", num_envs=2, **options)) == idle


def test_a_run_warns_of_pushes_that_cannot_come_and_does_not_count_them_as_an_aid(capsys):
    magail.train(Slider, slider_expert(2), "magail", push_speed=1, steps=1, out="run", **TINY)
    out, err = capsys.readouterr()
    assert "--push-speed has no effect, as only the batched MuJoCo envs" in err
    assert "aids" in out and "pushes" not in out
