"""Data-parallel training, on ranks that meet on loopback."""

import os
import signal
import socket
import time
from pathlib import Path

import pytest
import torch
from ranked import METHODS, WHOLE_BATCH, update_on, weights
from support import ROOT, TINY_FLAGS, finish, log_of, random_episodes, same_weights, start

import magail
from magail.diagnosis.check_data import EXPLORED
from magail.training.parallel import check_agreement

TRAIN = [ROOT / "train.py", "--env", "Hopper", "--algo", "ppo", *TINY_FLAGS]


def launch(*commands):
    """A rank for each command, with what torchrun sets."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    shared = (
        os.environ | meeting | {"WORLD_SIZE": str(len(commands)), "GLOO_SOCKET_IFNAME": LOOPBACK}
    )
    shared["LOCAL_WORLD_SIZE"] = str(len(commands))
    return [start(*words, env=shared | {"RANK": str(rank)}) for rank, words in enumerate(commands)]


LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))


def wait_for_rows(folder, rows):
    deadline = time.monotonic() + 200
    while not (Path(folder, "progress.csv").exists() and len(log_of(folder)) >= rows):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_ranks_stay_identical_and_update_as_one_process_on_the_joined_batch():
    for rank in launch(*[[ROOT / "tests/algo/ranked.py", "."]] * 2):
        finish(rank)
    first, second = torch.load("0.pth"), torch.load("1.pth")
    for name in (*METHODS, "updated"):
        assert all(torch.equal(value, second[name][key]) for key, value in first[name].items()), (
            name
        )
    assert first["magail"]["steps"] == 192 and first["buffer"]["state"].shape == (16, 2, 45)
    assert first["dac"]["expert_range.weight"].any()  # so it is past its random steps
    assert first["dac"]["total_steps"] == 192 + 2 * EXPLORED  # each rank checks the data
    assert not torch.equal(first["buffer"]["state"], second["buffer"]["state"])

    algo = magail.Trainer("Humanoid", **WHOLE_BATCH).algo
    algo.collect()
    for key in first["buffer"].keys() - {"rows"}:
        setattr(algo.buffer, key, torch.cat([first["buffer"][key], second["buffer"][key]], dim=1))
    algo.buffer.rows = algo.rows(algo.buffer.transitions())
    update_on(algo, *map(torch.cat, zip(first["rows"], second["rows"], strict=True)))
    for key, value in weights(algo).items():
        assert torch.allclose(value, first["updated"][key], rtol=1e-3, atol=2e-5), key


@pytest.mark.slow
def test_a_killed_rank_ends_the_job_which_resumes_with_any_number_of_ranks(cli):
    command = [*TRAIN, "--out", "run", "--save-seconds", 0, "--resume"]
    survivor, victim = launch(*[[*command, "--steps", "1M"]] * 2)
    wait_for_rows("run", 3)
    victim.kill(), victim.communicate()
    err = survivor.communicate(timeout=100)[1]
    assert survivor.returncode == 1 and "another rank has stopped" in err and "Traceback" not in err
    steps = torch.load("run/last.pth")["steps"] + 128
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        2,
    ]
    assert finish(start(*torchrun, *command, "--steps", steps)).count("resumed at step") == 1
    for rank in launch(*[[*TRAIN, "--out", "whole", "--steps", steps]] * 2):
        finish(rank)
    assert same_weights("run/last.pth", "whole/last.pth", ("actor", "critic"))
    assert f"resumed at step {steps}" in cli(
        "train", "--out", "run", "--resume", "--steps", steps + 64
    )
    assert [int(row["steps"]) for row in log_of("run")] == list(range(64, steps + 65, 64))


@pytest.mark.slow
def test_a_signal_to_one_rank_stops_both_with_a_checkpoint():
    both = launch(*[[*TRAIN, "--out", "run", "--steps", "1M"]] * 2)
    wait_for_rows("run", 2)
    both[1].send_signal(signal.SIGTERM)
    assert [rank.communicate(timeout=100) and rank.returncode for rank in both] == [143, 143]
    assert torch.load("run/last.pth")["steps"] == int(log_of("run")[-1]["steps"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (["--expert", "b.pth"], "differ in their data"),
        (["--expert", "c.pth"], "On rank 1: c.pth does not exist"),
    ],
)
@pytest.mark.slow
def test_ranks_that_differ_are_refused_before_training(other, message):
    for name, episodes in (("a.pth", 1), ("b.pth", 2)):
        magail.read_demonstrations(random_episodes("Hopper-v5", episodes)).save(name)
    for rank in launch(
        [*TRAIN, "--out", "run", "--expert", "a.pth"], [*TRAIN, "--out", "run", *other]
    ):
        assert message in rank.communicate(timeout=200)[1] and rank.returncode == 2
    assert not Path("run").exists()


def test_ranks_with_other_options_are_told_which(monkeypatch):
    def of_two(own):
        return [own, own | {"--gamma": 0.5}]

    description = magail.Trainer("Hopper", algo="ppo", num_envs=2).description()
    monkeypatch.setattr("magail.algo.distributed.gather", of_two)
    with pytest.raises(magail.InputError, match="differ in --gamma: 0.98 and 0.5"):
        check_agreement(description)
