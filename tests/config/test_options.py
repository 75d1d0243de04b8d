import dataclasses
from pathlib import Path
from typing import ClassVar

import pytest
import torch
import yaml
from support import ROOT, TINY_FLAGS, finish, start

import magail
from magail.cli.arguments import parse
from magail.config.run import FIELDS, TOPICS, Config, checked, preset_section, read_config

CLEAN = {"lr_disc": 3e-4, "steps": 2_000_000, "hidden": (64, 32), "absorbing": True}


@pytest.mark.parametrize(
    "content",
    [
        b"lr_disc: 3e-4\nsteps: 2e6\nhidden: [64, 32]\nabsorbing: true\n",
        b"\xef\xbb\xbf# mine\r\n\r\nLR-Disc: 0.0003\r\nSTEPS: 2M\r\nHidden: 64, 32\r\nAbsorbing: "
        b"Yes\r\n",
        'lr_disc:\t"3E-4"\nsteps: 2_000_000\nhidden:\n  - 64\n  - 32\nabsorbing: TRUE'.encode(
            "utf-16"
        ),
        b'{"version": 1, "lr_disc": 3e-4, "steps": 2000000.0, "hidden": [64, 32], "absorbing": '
        b"true}",
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(content):
    Path("c.yaml").write_bytes(content)
    assert read_config(Path("c.yaml")) == CLEAN


def test_toml_configs():
    Path("c.toml").write_text("lr_disc = 3e-4\nsteps = 2e6\nhidden = [64, 32]\nabsorbing = true")
    assert read_config(Path("c.toml")) == CLEAN


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("lr_disk: 1", "Did you mean lr_disc?"),
        ("lr_disc: 0,0003", "decimal point"),
        ("seed: 1\nSeed: 2", "set twice"),
        ("steps: [", "not valid YAML on line 1"),
        ("version: 2", "format version 2"),
        ("- a list", "holds no settings"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_config_names_its_fault(cli, content, words):
    Path("c.yaml").write_text(content)
    assert words in cli.refuses("train", "--config", "c.yaml")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--task-wieght 0", "Did you mean --task-weight?"),
        ("--algo gial", "Did you mean gail?"),
        ("--physics exatc", "Did you mean exact?"),
        ("--steps 0", "--steps must be 1 or more"),
        ("--gamma nan", "--gamma must be finite"),
        ("--device cuda:63", "needs a CUDA GPU"),
        ("--task-weight 0 --imitation-weight 0", "both 0"),
        ("--env Hopper", "No demonstrations ship for Hopper-v5"),
        ("--env Pendulum --algo ppo --expert-start-prob 1", "cannot start from a given state"),
        ("--env HumanoidDirection --algo bc", "lack the goal"),
        ("--resume", "needs the run's folder"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_written(cli, tmp_path, flags, words):
    assert words in cli.refuses("train", *flags.split())
    assert not list(tmp_path.iterdir())


def test_every_option_is_a_flag():
    for topic in TOPICS.values():
        for name, value in dataclasses.asdict(topic()).items():
            words = list(map(str, value)) if isinstance(value, tuple) else [str(value)]
            if words:
                assert parse(["train", f"--{name.replace('_', '-')}", *words])[1] == {name: value}


def test_flags_beat_the_file_and_the_file_beats_the_preset(cli):
    Path("c.yaml").write_text("gamma: 0.5\nclip_eps: 0.1\nalgo: ppo")
    cli("train", "--config", "c.yaml", "--clip-eps", 0.3, "--steps", 1, "--out", "run", *TINY_FLAGS)
    config = torch.load("run/model.pth")["config"]
    assert (config["gamma"], config["clip_eps"], config["policy_average"]) == (0.5, 0.3, 0.95)


def test_presets_hold_only_valid_options():
    files = list((ROOT / "magail/config/presets").glob("*.yaml"))
    assert files
    for file in files:
        for section, written in yaml.safe_load(file.read_text()).items():
            values = preset_section(file.stem, section)
            assert checked(values, file.name).keys() == values.keys() <= FIELDS.keys()
            if "extends" in written:
                assert preset_section(written["extends"], section), (file.name, section)


def test_a_preset_section_applies_over_the_one_that_it_extends():
    hopper = preset_section("Hopper-v5", "all")
    assert preset_section("HalfCheetah-v5", "all") == hopper | {"steps": "400k"}
    assert preset_section("../presets/Hopper-v5", "all") == {}


def test_the_defaults_of_a_method_without_a_preset_section_apply():
    class Own(magail.Learner):
        defaults: ClassVar = {"hidden": (8,), "lr_actor": 0.02}

        def iterate(self):
            return {}

    config = magail.Trainer("Pendulum", algo=Own).algo.config
    assert (config.hidden, config.lr_actor, config.minibatch_size) == ((8,), 0.02, 256)


def test_each_option_is_in_one_topic_and_in_the_config():
    declared = [field.name for topic in TOPICS.values() for field in dataclasses.fields(topic)]
    config = Config.of({})
    assert sorted(declared) == sorted([*vars(config.run), *vars(config.ppo), *vars(config.disc)])
    assert len(declared) == len(FIELDS)


def test_help_does_not_load_torch():
    out, imports = start("-X", "importtime", ROOT / "train.py", "--help").communicate()
    assert "--task-weight" in out and "magail.config" in imports and "torch" not in imports
    assert "retarget" in finish(start("-m", "magail", "--help"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("🚶", "utf-8"),
        ("±°µ²", "utf-8"),
        ("歩く", "utf-8"),
        ("ходьба", "utf-16"),
        ("Müller", "cp1252"),
    ],
)
def test_a_short_config_keeps_its_letters(name, encoding):
    Path("c.yaml").write_bytes(f"out: {name}".encode(encoding))
    assert read_config(Path("c.yaml")) == {"out": name}
