"""Programs written against a release keep working. Add to these lists; never remove from them."""

import importlib
import inspect

import pytest
import torch
from support import ROOT, TINY

import magail
from magail.cli.arguments import parser_for


def listed(name):
    lines = (ROOT / "tests/stored" / name).read_text().splitlines()
    return {key: words.split() for key, words in (line.split(":", 1) for line in lines)}


def check_call(function, arguments):
    """`arguments` are as "a,b=,*,c=", in which = marks those that had a default."""
    signature, names = inspect.signature(function), [one for one in arguments.split(",") if one]
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    signature = signature.replace(parameters=parameters)
    names = [RENAMED_KEYWORDS.get(name, name) for name in names]
    keywords = [name for name in names if not name.startswith("*")]
    positional = names[: next((i for i, name in enumerate(names) if name[0] == "*"), len(names))]
    signature.bind(**{name: 0 for name in keywords if not name.endswith("=")})
    signature.bind(**{name.rstrip("="): 0 for name in keywords})
    assert [p.name for p in parameters[: len(positional)]] == [n.rstrip("=") for n in positional]


RENAMED_KEYWORDS = {"perceive=": "stack_frames=", "giveaways=": "largest_gaps="}  # tested below


@pytest.mark.parametrize(("path", "names"), listed("names.txt").items(), ids=lambda x: str(x)[:40])
def test_every_released_name_imports_and_takes_its_arguments(path, names):
    if path == "magail.sb3":
        pytest.importorskip("stable_baselines3")
    module = importlib.import_module(path)
    for entry in names:
        name, called, arguments = entry.rstrip(")").partition("(")
        found = module
        for attribute in name.split("."):
            found = getattr(found, attribute)
        if called and arguments:
            check_call(found, arguments)


@pytest.mark.parametrize(
    ("command", "flags"), listed("flags.txt").items(), ids=lambda x: str(x)[:9]
)
def test_every_released_flag_exists(command, flags):
    known = {flag for action in parser_for(command)._actions for flag in action.option_strings}
    assert not set(flags) - known


def test_an_old_path_gives_the_same_module_and_the_same_class():
    import magail.envs.character_env
    from magail.errors import InputError

    assert magail.envs.character_env is importlib.import_module("magail.envs.gym.character")
    assert InputError is magail.InputError
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("magail.envs.nothing")


def test_old_members_and_keywords_reach_the_new_ones():
    from magail.findings import Finding

    finding = Finding("kind", "evidence", "remedy", giveaways=("hip",))
    assert finding.giveaways == finding.largest_gaps == ("hip",)

    class Blind(magail.MAGAIL):
        def seen(self, state):
            return super().seen(state)[:, :5]

    algo = magail.Trainer("Humanoid", algo=Blind, **TINY).algo
    assert algo.disc.trunk[0].in_features == 10 and algo.lanes is algo.workers
    obs = torch.randn(2, 45)
    assert torch.equal(algo.actor.encode(algo.actor.perceive(obs)), algo.actor.network_input(obs))


def test_a_run_that_stored_an_envs_old_class_name_resumes():
    from magail.envs.direction import HumanoidDirectionEnv

    magail.train(HumanoidDirectionEnv, algo="ppo", out="run", steps=1, **TINY)
    saved = torch.load("run/last.pth")
    saved["config"]["env"] = "magail.envs.direction:HumanoidDirectionEnv"
    torch.save(saved, "run/last.pth")
    assert magail.train(HumanoidDirectionEnv, out="run", resume=True, steps=128).steps == 128


def test_a_model_with_an_earlier_presets_layers_still_starts_a_run():
    earlier = magail.Trainer("Humanoid", **TINY | {"hidden": (256, 128)}).save("earlier")
    assert magail.Trainer("Humanoid", init=earlier, num_envs=2).algo.actor.hidden == (256, 128)
