"""Killed runs, full disks, and files that are not what they are given as."""

import errno
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch
from killed import OPTIONS
from support import ROOT, TINY_FLAGS, finish, log_of, same_weights, start

import magail

STORED = ROOT / "tests/stored/v1"
TRAIN = ["train", "--env", "Hopper", "--algo", "ppo", "--out", "run", *TINY_FLAGS]


@pytest.mark.slow
def test_twenty_kills_leave_a_run_that_ends_like_one_left_alone():
    steps = int(finish(start(ROOT / "tests/training/killed.py", 20)).split()[-1]) + 64
    assert steps > 10 * 64
    for out in ("run", "whole"):
        magail.train(out=out, resume=True, steps=steps, **OPTIONS)
    for name in ("last.pth", "model.pth"):
        assert same_weights(f"run/{name}", f"whole/{name}", ("actor", "policy", "critic"))
    assert [row["Loss/actor"] for row in log_of("run")] == [
        row["Loss/actor"] for row in log_of("whole")
    ]
    assert not list(Path("run").glob(".*.partial"))


@pytest.mark.parametrize("room", [0, 15_000])
@pytest.mark.slow
def test_a_disk_without_room_gives_one_error_and_keeps_the_checkpoint(cli, room):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    cli(*TRAIN, "--steps", 64)
    before = Path("run/last.pth").read_bytes()
    process = start("-B", "-m", "magail", *TRAIN, "--resume", "--steps", 128, preexec_fn=limit)
    err = process.communicate(timeout=200)[1]
    assert process.returncode == 1 and "Traceback" not in err, err
    assert "cannot be written" in err and "last good checkpoint is run/last.pth" in err
    assert Path("run/last.pth").read_bytes() == before
    assert "resumed at step 64" in cli(*TRAIN, "--resume", "--steps", 128)


def test_a_folder_that_cannot_be_written_is_refused(cli, monkeypatch):
    Path("file").touch()
    assert "file/run cannot be written" in cli.refuses(*TRAIN, "--out", "file/run")

    def denied(*args, **kwargs):  # as root may write anywhere
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(Path, "mkdir", denied)
    assert "Permission denied" in cli.refuses(*TRAIN)


@pytest.mark.slow
def test_of_two_runs_given_one_folder_one_is_refused_and_the_other_unharmed():
    both = [start("-m", "magail", *TRAIN, "--seed", seed, "--steps", 640) for seed in (1, 2)]
    errors = [process.communicate(timeout=200)[1] for process in both]
    statuses = [process.returncode for process in both]
    assert sorted(statuses) == [0, 2], errors
    assert torch.load("run/last.pth")["config"]["seed"] == 1 + statuses.index(0)
    assert [int(row["steps"]) for row in log_of("run")] == list(range(64, 641, 64))


def cut(source):
    Path("f").write_bytes(source.read_bytes()[: source.stat().st_size // 2])


def pointer(source):
    Path("f").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")


def newer(source):
    torch.save(torch.load(source) | {"version": 99}, "f")


def other_kind(source):
    shutil.copy(STORED / ("demos.pth" if source.name == "last.pth" else "last.pth"), "f")


@pytest.mark.parametrize(
    ("spoil", "as_model", "as_data"),
    [
        (cut, "cut short", "cut short"),
        (pointer, "Git LFS pointer", "Git LFS pointer"),
        (newer, "version 99, newer", "version 99, newer"),
        (other_kind, "holds demonstrations, not a model", "model"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is_by_every_command(cli, spoil, as_model, as_data):
    spoil(STORED / "last.pth")
    for words in (
        ["eval", "--model"],
        ["collect", "--out", "d.pth", "--model"],
        [*TRAIN, "--init"],
        ["export", "--model"],
    ):
        assert as_model in cli.refuses(*words, "f")
    spoil(STORED / "demos.pth")
    for words in (["inspect"], [*TRAIN, "--expert"]):
        assert as_data in cli.refuses(*words, "f")
