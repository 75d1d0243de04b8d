"""What a method declares, and what the adversarial ones share."""

import pytest
import torch
from support import TINY, TINY_FLAGS, HingeMAGAIL

import magail

SMALL = TINY | {"disc_gru": 8}
TRAIN = ["train", "--steps", 1, "--out", "run", *TINY_FLAGS]


@pytest.mark.parametrize(
    "flags",
    [
        "--algo iccgan --absorbing",
        "--algo magail --disc-gru 8",
        "--algo gail --state-only-reward",
        "--algo airl --hold-actions 3",
        "--algo ppo --lr-disc 0.1",
        "--algo bc --physics exact",
    ],
)
def test_an_option_that_the_method_ignores_gets_a_warning(cli, flags):
    _, algo, flag, *_ = flags.split()
    status, _, err = cli.run([*TRAIN, *flags.split()])
    assert status == 0 and f"warning: {algo} has no use for {flag}," in err


def test_a_runs_own_config_raises_no_such_warning(cli):
    assert "no use" not in cli.run(TRAIN)[2]
    assert "no use" not in cli.run(["train", "--config", "run/config.yaml", "--out", "again"])[2]


def discriminator_after(algo, **options):
    trainer = magail.Trainer(
        "Character", algo=algo, **(SMALL if algo == "iccgan" else TINY) | options
    )
    trainer.train(128)
    return torch.cat([one.flatten() for one in trainer.algo.disc.parameters()])


@pytest.fixture(scope="module")
def usual():
    return discriminator_after("iccgan")


@pytest.mark.parametrize(
    "option",
    [
        {"disc_coef": 5},
        {"disc_penalty_half_life": 10},
        {"disc_logit_reg": 1},
        {"disc_weight_decay": 1},
        {"disc_score_reg": 1},
        {"use_gail_norm": False},
        {"replay_size": 500},
        {"overlap_disc": True},
    ],
    ids=str,
)
def test_the_discriminators_options_serve_iccgan(usual, option):
    assert not torch.equal(discriminator_after("iccgan", **option), usual)


def test_one_loss_serves_both_methods_and_iccgan_trains_in_rounds():
    class Hinge(magail.ICCGAN):
        disc_loss = HingeMAGAIL.disc_loss

    parts = {"arms": {"key_links": "*arm", "ob_horizon": 3}, "all": {}}
    trainer = magail.Trainer("Character", algo=Hinge, discriminators=parts, **SMALL)
    trainer.train_gen()
    steps = [trainer.train_disc() for _ in range(30)]
    assert steps[-1]["Loss/hinge"] == steps[-1]["Loss/disc"] < steps[0]["Loss/disc"]
    assert steps[-1]["score_real/arms"] > steps[-1]["score_fake/arms"]


def test_setting_an_option_takes_effect_or_raises():
    algo = magail.Trainer("Humanoid", disc_grad_penalty=0, disc_logit_reg=0, **TINY).algo
    algo.disc_weight_decay, rows = 0, torch.randn(2, 8, 90)
    before = algo.disc_loss(*rows)[0]
    algo.disc_coef, algo.lr_disc = 3 * algo.disc_coef, 0.5
    assert torch.allclose(algo.disc_loss(*rows)[0], 3 * before) and algo.optim_d.lr == 0.5
    with pytest.raises(AttributeError, match="constructor"):
        algo.absorbing = True
