"""A clip in a run: its rate stays with it in every command, and its reference must fit."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import robots
import torch
from support import TINY

import magail
from magail.base import memory, progress
from magail.policy import Model
from magail.scenarios.base import ExpertFiles
from magail.scenarios.choice import scenario_of_model

DOG = {"body": "dog.xml", "trial_episodes": 0, "minibatch_size": 32, "out": "run"} | TINY
DOG |= {"standing_ends": False}


def write_trot(name, speed):
    np.savetxt(name, robots.xyzw(robots.trot(seconds=0.6, speed=speed)[0]), delimiter=",")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("dog.xml").write_text(robots.mjcf())
        write_trot("own.csv", 0.4)
        write_trot("other.csv", 0.2)
        magail.train("Robot", "own.csv", "track", clip_fps=30, steps=1, **DOG)
    return folder


@pytest.fixture(autouse=True)
def files(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


def steps_of(expert, **options):
    model = Model("run/model.pth")
    scenario = scenario_of_model(model).with_clips(ExpertFiles(expert=expert, **options))
    return scenario.source.reference.lengths[0] - 1


@pytest.mark.slow
def test_the_training_rate_is_for_the_training_file_alone():
    shutil.copy("own.csv", "renamed.csv")
    assert steps_of("renamed.csv") == 50
    assert steps_of("own.csv", clip_fps=50) == 30
    assert steps_of("other.csv", clip_fps=60) == 25
    with pytest.raises(magail.InputError, match="other.csv does not state its frame rate"):
        steps_of("other.csv")


@pytest.mark.parametrize("command", ["eval", "collect", "export"])
def test_each_command_hears_the_rate(cli, command):
    words = [command, "--model", "run/model.pth", "--expert", "other.csv"]
    words += {"collect": ["--out", "a.pth"], "export": ["--out", "a.onnx"]}.get(command, [])
    assert "--clip-fps" in cli.refuses(*words)
    assert "frame rate must lie between" in cli.refuses(*words, "--clip-fps", 0.5)


@pytest.mark.slow
def test_a_run_that_assumed_30_frames_a_second_still_evaluates_and_resumes():
    for path in Path("run").glob("*.pth"):
        saved = torch.load(path, weights_only=True)
        saved["config"]["clip_fps"] = 0.0
        del saved["data"][0]["clip_fps"]
        torch.save(saved, path)
    assert steps_of("own.csv") == 50
    magail.train("Robot", "own.csv", "track", resume=True, steps=200, **DOG)
    assert torch.load("run/last.pth", weights_only=True)["steps"] >= 200
    assert steps_of("own.csv") == 50


def test_a_reference_that_would_not_fit_is_refused_by_its_clips_names(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 500_000_000)
    robots.write_mimickit("slow.pkl", robots.trot(seconds=60)[0], fps=1)
    with pytest.raises(magail.InputError, match="reference of slow.pkl, with 150,001 frames"):
        magail.train("Robot", "slow.pkl", "track", **DOG | {"out": "long"})
    with pytest.raises(magail.InputError, match="slow.pkl.*memory.*fewer or shorter clips"):
        steps_of("slow.pkl")


def test_slow_preparation_shows_progress_unless_the_run_is_quiet(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0)
    for quiet in (True, False):
        progress.QUIET.set(quiet)
        steps_of(["own.csv", "other.csv"], clip_fps=50)
        assert ("fitting to the body: 1 of 2 clips" in capsys.readouterr().err) != quiet
