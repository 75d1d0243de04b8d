"""`--dry-run`, and the first and last lines of a real run."""

import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from agents import walkers
from support import TINY, TINY_FLAGS, Slider, random_episodes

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
    flags = ["--env", "support:Slider", "--algo", "ppo", "--steps", 1, f"--out={folder}"]
    output = cli("train", *flags, *TINY_FLAGS)
    assert output.startswith(f"training ppo on support:Slider in {folder}\n")
    earned = torch.load(f"{folder}/model.pth")["evaluation"]["Eval/return"]
    assert float(re.search(r"evaluation: return (\S+),", output)[1]) == pytest.approx(earned, 0.01)
    score, watch = (shlex.split(line.partition(":  ")[2]) for line in output.splitlines()[-2:])
    assert watch[:-2] == score and Path(watch[-1]) == Path(folder, "video.mp4")
    assert cli(*score[score.index("eval") :], "--json")["steps"] == 64


def test_no_command_is_offered_for_an_env_that_no_other_process_can_import(capsys):
    magail.train(lambda: Slider(), algo="ppo", steps=1, **TINY)
    output = capsys.readouterr().out
    assert "the selected policy is" in output and "--model" not in output
