"""What a preset adds to a published method is named, and can be left out."""

import inspect
from pathlib import Path

import pytest
from support import TINY_FLAGS, Slider, slider_expert

import magail
from magail.config.aids import aids_of
from magail.training.settings import Request, resolve


def options_of(**given):
    return resolve(Request(**given)).config.flat()


def test_the_default_run_has_the_aids_that_its_preset_sets():
    wanted = {"cloning", "action repeat", "expert starts", "SOAP", "pushes"}
    assert wanted <= set(aids_of(options_of()))
    assert "SOAP" not in aids_of(options_of(optimizer="adam"))


@pytest.mark.parametrize("env", ["Humanoid", "Walker2d", "Ant", "Pendulum", "CharacterHeading"])
@pytest.mark.parametrize("algo", ["magail", "gail", "amp"])
def test_the_paper_preset_has_none(env, algo):
    options = options_of(env=env, algo=algo, preset="paper")
    assert (aids_of(options), options["physics"]) == ([], "exact")


def test_the_paper_preset_has_each_methods_own_loss():
    options = options_of(preset="paper")
    for name, argument in inspect.signature(magail.MAGAIL).parameters.items():
        if argument.kind is argument.KEYWORD_ONLY:
            assert options[name] == argument.default
    assert options_of(preset="paper", algo="airl")["disc_grad_penalty"] == 0
    assert options_of(preset="paper", algo="amp")["disc_grad_penalty"] == 5
    assert magail.Trainer(Slider, slider_expert(), preset="paper").config.run.algo == "magail"


def test_a_run_and_its_report_name_them(cli):
    flags = ["--steps", 1, "--preset", "paper", "--push-speed", 1, "--out", "run", *TINY_FLAGS]
    assert "aids: pushes\n" in cli("train", *flags)
    magail.report("run", "report.html", episodes=1, video=False)
    assert "<td>pushes</td>" in Path("report.html").read_text("utf-8")
    assert "not dac" in cli.refuses("train", "--algo", "dac", "--preset", "paper")
