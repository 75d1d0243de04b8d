"""`--dry-run`, and the first and last lines of a real run."""

import pickle
import re
import shlex
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from agents import Mixed, mixed_expert, walkers
from support import TINY, TINY_FLAGS, Slider, random_episodes, slider_expert

import magail
from magail.base.options import flag, read_value
from magail.config.run import FIELDS

PENDULUM = ["--env", "Pendulum", "--algo", "ppo", *TINY_FLAGS]


def table_of(output):
    """The value and the origin of each flag."""
    rows = re.findall(r"^  (--\S+) +(.+?)  +(\S.*)$", output, re.MULTILINE)
    return {name: (value, origin) for name, value, origin in rows}


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def write_demos(name, env="Pendulum-v1"):
    Path(name).write_bytes(pickle.dumps(random_episodes(env, 2)))


def test_each_option_is_shown_with_what_set_it_and_nothing_is_written(cli):
    Path("c.yaml").write_text("clip_eps: 0.1\nlr-critic: 0.5")
    before = files()
    flags = ["--config", "c.yaml", "--lr-critic", 0.25, "--steps", "2M", "--num-envs", 4]
    output = cli("train", *flags, "--out", "a/b", "--dry-run")
    table = table_of(output)
    assert table["--lr-critic"] == ("0.25", "flag")
    assert table["--clip-eps"] == ("0.1", "config file")
    assert table["--policy-average"] == ("0.95", "preset Humanoid-v5 (all)")
    assert table["--bounds-coef"] == ("0.01", "preset any (all)")
    assert table["--env"] == ("Humanoid-v5", "default")
    assert table["--patience"] == ("0", "implied")
    assert "--disc-gru" not in table  # which only ICCGAN reads
    assert "expert.pth (10 episodes, 10,000 steps" in output
    assert files() == before


def test_teams_have_the_preset_of_the_method_that_each_of_them_learns_by(cli):
    np.savetxt("tracks.txt", walkers())
    flags = ["--env", "Crowd", "--expert", "tracks.txt", "--num-envs", 2]
    table = table_of(cli("train", *flags, "--dry-run"))
    assert table["--task-weight"] == ("20", "preset Crowd-v0 (magail)")
    assert "implied" not in [origin for _, origin in table.values()]


class Wide(magail.PPO):
    defaults = {"gamma": 0.5}  # noqa: RUF012
    margin: float = magail.option(1.0, "A margin.")
    depth: int = magail.option(3, "A depth.")


def test_a_method_of_ones_own_has_its_defaults_and_options_shown(cli):
    flags = ["--env", "Pendulum", "--algo", "test_dry_run:Wide", "--margin", 2]
    table = table_of(cli("train", *flags, "--dry-run"))
    assert table["--gamma"] == ("0.5", "method")
    assert table["--margin"] == ("2", "flag")
    assert table["--depth"] == ("3", "default")


@pytest.mark.slow
def test_the_values_are_those_of_the_real_run_and_a_resumed_one_is_left_alone(cli):
    write_demos("demos.pkl")
    command = ["train", "--env", "Pendulum", "--algo", "gail", "--expert", "demos.pkl"]
    command += ["--steps", 1, "--out", "run", *TINY_FLAGS]
    table = table_of(cli(*command, "--dry-run"))
    cli(*command)
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    compared = [name for name in FIELDS if stored.get(name) and flag(name) in table]
    assert len(compared) > 40
    for name in compared:
        assert read_value(FIELDS[name], table[flag(name)][0]) == read_value(
            FIELDS[name], stored[name]
        )

    before = files()
    assert "already holds a run" in cli.refuses(*command, "--dry-run")
    resume = ["train", "--out", "run", "--resume", "--dry-run"]
    output = cli(*resume)
    assert table_of(output)["--algo"] == ("gail", "resumed run")
    assert "would resume at step 64" in output
    assert files() == before
    Path("other.pkl").write_bytes(pickle.dumps(random_episodes("Pendulum-v1", 1)))
    assert "other demonstrations" in cli.refuses(*resume, "--expert", "other.pkl")


def test_the_data_and_the_folder_are_checked(cli):
    episodes = random_episodes("Pendulum-v1", 2)
    for episode in episodes:
        for key in ("obs", "next_obs"):
            episode[key] = episode[key] * np.float32([1, 1, 50])
    Path("demos.pkl").write_bytes(pickle.dumps(episodes))
    command = ["train", "--env", "Pendulum", "--expert", "demos.pkl", "--dry-run"]
    status, out, err = cli.run(command)
    assert status == 0 and "warning: [out-of-range]" in err and "gave the warnings above" in out
    assert "failed the check" in cli.refuses(*command, "--check", "strict")
    assert "cannot be written" in cli.refuses(*command, "--out", "demos.pkl/run")


def test_a_sweep_lists_its_runs(cli):
    output = cli("sweep", *PENDULUM, "--seed", 0, 1, "--gamma", 0.5, 0.9, "--dry-run")
    assert len(set(re.findall(r"runs/sweep/\S+/seed-\d", output))) == 4
    assert not files()
    assert "needs --cluster" in cli.refuses("sweep", "--cluster-options", '{"a": 1}', "--dry-run")


@pytest.mark.parametrize("folder", ["it's a $run; *", "-run"])
def test_a_run_ends_with_its_score_and_a_command_that_can_be_pasted(cli, folder):
    output = cli("train", *PENDULUM, "--steps", 1, f"--out={folder}")
    assert output.startswith(f"training ppo on Pendulum-v1 in {folder}\n")
    earned = torch.load(f"{folder}/model.pth")["evaluation"]["Eval/return"]
    shown = re.search(r"evaluation: return (\S+),", output)[1].replace(",", "")
    assert float(shown) == pytest.approx(earned, 0.01)
    score, watch = (shlex.split(line.partition(":  ")[2]) for line in output.splitlines()[-2:])
    assert watch[:-2] == score and Path(watch[-1]) == Path(folder, "video.mp4")
    assert cli(*score[score.index("eval") :], "--json")["steps"] == 64


def without_keywords():
    return gymnasium.make("Pendulum-v1")


@pytest.mark.parametrize("env", ["support:Slider", "test_dry_run:without_keywords"])
def test_no_video_is_offered_of_an_env_that_cannot_be_drawn(cli, env):
    output = cli("train", "--env", env, "--algo", "ppo", "--steps", 1, "--out", "run", *TINY_FLAGS)
    assert "score it on new episodes" in output and "--video" not in output
    assert "cannot be" in cli.refuses("eval", "--model", "run", "--env", env, "--video", "a.gif")


def test_the_score_is_0_for_random_actions_and_1_for_the_expert(capsys):
    expert = slider_expert(3)
    options = TINY | {"eval_episodes": 20, "confirm_episodes": 0}
    run = magail.train(Slider, expert, "bc", steps=1, **options)
    scores = magail.evaluate(run.model, env=Slider)
    slope = (1 - scores["score"]) / (scores["expert_return"] - scores["return_mean"])
    wanted = 1 - slope * (scores["expert_return"] - run.metrics["Eval/return"])
    assert run.metrics["Eval/score"] == pytest.approx(wanted)
    assert f"in its evaluation: score {wanted:.2f}, return" in capsys.readouterr().out


def test_each_of_several_teams_has_a_score(capsys):
    expert = magail.collect(mixed_expert, env=Mixed, episodes=2)
    run = magail.train(Mixed, expert, "bc", steps=1, **TINY)
    scores = {tag: value for tag, value in run.metrics.items() if tag.endswith("Eval/score")}
    assert len(scores) > 1
    output = " ".join(capsys.readouterr().out.split())
    for tag, value in scores.items():
        assert f"score {value:.2f} for {tag.split('/')[1]}" in output


@pytest.mark.slow
def test_only_a_real_run_keeps_its_retargeted_clips(cli, data, monkeypatch):
    monkeypatch.setenv("MAGAIL_CACHE", "cache")
    clip = f"{data}/motion/accad/Male1_B3_Walk.bvh@0-1"
    command = ["train", "--env", "Character", "--algo", "track", "--expert", clip, *TINY_FLAGS]
    cli(*command, "--dry-run")
    assert not files()
    cli(*command, "--steps", 1)
    assert list(Path("cache").rglob("*.npz"))


def test_no_command_is_offered_for_an_env_that_no_other_process_can_import(capsys):
    magail.train(lambda: Slider(), algo="ppo", steps=1, **TINY)
    output = capsys.readouterr().out
    assert "the selected policy is" in output and "--model" not in output
