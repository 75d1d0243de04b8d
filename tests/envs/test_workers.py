"""Slow envs in worker processes: the same numbers, and no process left behind."""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from pathlib import Path

import numpy as np
import psutil
import pytest
import slow_envs
import torch
from slow_envs import Slow
from support import TINY, log_of, same_weights, start

import magail
from magail.base import progress
from magail.envs import EnvSource
from magail.envs.gym import obstacles, pool
from magail.envs.protocol import Stage

pytestmark = pytest.mark.skipif(not obstacles.CAN_FORK, reason="workers need Linux")
PPO = TINY | {"algo": "ppo", "threads": 2, "eval_episodes": 4}


@pytest.fixture(autouse=True)
def decide_early(monkeypatch):
    monkeypatch.setattr(pool, "TIMED_SECONDS", 0)
    progress.QUIET.set(False)
    before = multiprocessing.active_children()
    yield
    assert set(multiprocessing.active_children()) <= set(before)


def stepping_processes():
    return set(Path("trace").read_text().split())


def walk(env, steps):
    """Everything that a batch shows, as each env takes its first legal action."""
    seen = []
    for _ in range(steps):
        legal = env.legal_actions()
        step = env.step(legal.float().argmax(dim=1, keepdim=True))
        obs, _ = env.reset(step.terminated | step.truncated)
        seen += [legal, step.next_obs, step.reward, step.terminated, step.success, obs]
    return torch.cat([one.flatten().double() for one in seen])


@contextlib.contextmanager
def batch_of(make, threads, count=4):
    with contextlib.closing(EnvSource(make).batched(count, threads=threads)) as env:
        env.reset(torch.ones(count, dtype=torch.bool))
        yield env


@pytest.mark.parametrize(
    ("step", "exchange", "most", "best"),
    [(16, 0.1, 2, 2), (16, 0.01, 64, 16), (16, 1, 64, 4), (1, 0.4, 8, 1), (16, 0.1, 1, 1)],
)
def test_the_processes_are_as_many_as_pay(step, exchange, most, best):
    assert pool.best_process_count(step, exchange, 16, most) == best


@pytest.mark.slow
def test_workers_give_the_numbers_of_one_process_and_close_each_env_once(capsys):
    seen = {}
    for threads in (1, 3):
        with batch_of(lambda: Slow(), threads, count=6) as env:
            Path("closed").write_text("")
            Path("trace").write_text("")
            plain = walk(env, 16)
            env.set_stage(Stage(action_repeat=3))
            seen[threads] = torch.cat([plain, walk(env, 10)])
        assert len(stepping_processes()) == threads
        lives = [int(life) for life in Path("closed").read_text().split()]
        assert len(lives) == 6 and sum(lives) == len(Path("trace").read_text().split())
    assert torch.equal(seen[1], seen[3])
    assert capsys.readouterr().err.count("3 processes share its copies") == 1


def test_a_quick_env_stays_in_one_process_without_a_word(capsys, monkeypatch):
    monkeypatch.setattr(pool, "QUICK_SECONDS", 60)
    with batch_of(lambda: Slow(0), 2) as env:
        walk(env, 30)
    assert len(stepping_processes()) == 1 and not capsys.readouterr().err


@pytest.mark.slow
def test_a_run_and_its_evaluations_are_the_same_with_workers():
    for threads in (1, 2):
        Path("trace").write_text("")
        options = PPO | {"threads": threads, "out": str(threads)}
        magail.train(Slow, steps=64, **options)
        magail.train(Slow, steps=128, resume=True, **options)
    assert len(stepping_processes()) == 7  # ours, and twice one to train and two to evaluate
    assert same_weights("1/last.pth", "2/last.pth", ("actor", "critic"))
    for one, two in zip(log_of("1"), log_of("2"), strict=True):
        assert {key for key in one if one[key] != two[key]} <= {"seconds", "Time/physics_seconds"}
    assert float(log_of("2")[-1]["Steps/total"]) == len(Path("trace").read_text().split())


@pytest.mark.parametrize(
    ("get_factory", "reason"),
    [
        (lambda: slow_envs.GlobalNoise, "global random numbers"),
        (lambda: slow_envs.ModuleNoise, "change `slow_envs.SHARED_NOISE`"),
        (lambda: slow_envs.Curriculum, "change `Curriculum.steps`"),
        (lambda: slow_envs.NumberedEpisodes, "more than their seeds"),
        (lambda: slow_envs.OpenFile, "a file open"),
        (lambda: slow_envs.NeedsItsProcess, "Cannot re-initialize the device"),
        (slow_envs.served_by_a_thread, "no answer"),
    ],
)
@pytest.mark.slow
def test_an_env_that_cannot_be_sent_stays_with_a_note(get_factory, reason, capsys, monkeypatch):
    monkeypatch.setattr(pool, "HANG_SECONDS", 1 if reason == "no answer" else 60)
    seen = []
    for threads in (1, 2):
        np.random.seed(0)
        monkeypatch.setattr(slow_envs, "SHARED_NOISE", np.random.default_rng(0))
        monkeypatch.setattr(slow_envs.Curriculum, "steps", 0)
        monkeypatch.setattr(slow_envs.NumberedEpisodes, "episodes", 0)
        with batch_of(get_factory(), threads) as env:
            seen.append(walk(env, 15))
            assert len(env.envs) == 4
    assert torch.equal(*seen)
    (note,) = capsys.readouterr().err.splitlines()
    assert "cannot be sent to other processes" in note and reason in note


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("raises", ZeroDivisionError, "the gear broke"),
        ("raises its own", RuntimeError, "GearError: gear 2 broke under 300 N"),
        ("crashes", magail.TrainingError, "killed by SIGSEGV"),
    ],
)
@pytest.mark.slow
def test_a_failing_worker_ends_the_run_with_its_traceback_and_a_checkpoint(
    how, kind, message, capfd
):
    options = PPO | {"env_kwargs": {"how": how}, "out": "run", "save_seconds": 0}
    with pytest.raises(kind, match=message) as raised:
        magail.train(slow_envs.Breaks, steps=1000, **options)
    shown = "".join(traceback.format_exception(raised.value)) + capfd.readouterr().err
    assert "slow_envs.py" in shown and "in break_down" in shown
    assert "last good checkpoint is run/last.pth" in shown
    assert torch.load("run/last.pth")["steps"] == 128


@pytest.mark.slow
def test_stepping_goes_on_after_an_interruption():
    with batch_of(Slow, 2) as env:
        walk(env, 14)
        first = env.envs[0]
        first.step = lambda action: signal.default_int_handler(signal.SIGINT, None)
        with pytest.raises(KeyboardInterrupt):
            walk(env, 1)
        del first.step
        env.reset(torch.ones(4, dtype=torch.bool))
        walk(env, 5)  # an answer to an older request would bring the wrong masks


UNGUARDED_SCRIPT = """
import magail, slow_envs, support

class Own(slow_envs.Slow):
    pass

print("began", flush=True)
magail.train(lambda: Own(), algo="ppo", out="run", **support.TINY | {"threads": 2})
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_no_worker_outlives_a_script(number):
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    script = start("script.py", start_new_session=True)
    next(line for line in script.stderr if "2 processes share" in line)
    (worker,) = psutil.Process(script.pid).children()
    if number == signal.SIGINT:
        os.killpg(script.pid, number)  # as a terminal does
    else:
        script.kill()
    out, err = script.communicate(timeout=100)  # which waits for the worker's end of the pipes too
    assert out.count("began") == 1 and "Worker" not in err
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 20
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
    if number == signal.SIGINT:
        assert "stopped at step" in out and torch.load("run/last.pth")["steps"] > 0
