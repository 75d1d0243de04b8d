"""Run folders: repeating, resuming, stopping and failing."""

import contextlib
import dataclasses
import math
import os
import pty
import signal
import time
from pathlib import Path

import pytest
import torch
from support import (
    ROOT,
    TINY,
    TINY_FLAGS,
    HingeMAGAIL,
    Slider,
    finish,
    log_of,
    same_weights,
    slider_expert,
    start,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import magail
from magail.evaluation.metrics.imitation import imitation_distance
from magail.training import settings

EXPERT = ROOT / "buffers" / "expert.pth"
TRAIN = ["train", "--env", "Humanoid", "--expert", EXPERT, *TINY_FLAGS]


def test_the_shortest_run_leaves_a_whole_folder(cli):
    cli(*TRAIN, "--steps", 1, "--out", "run")
    assert {"model.pth", "last.pth", "config.yaml", "command.txt"} <= set(os.listdir("run"))
    (row,) = log_of("run")
    assert int(row["steps"]) == 64 and float(row["seconds"]) > 0 and row["Eval/return"]
    tags = set(EventAccumulator("run").Reload().Tags()["scalars"])
    assert {"Acc/acc_pi", "Acc/acc_exp", "Loss/disc", "Loss/actor", "Loss/critic"} <= tags
    assert {
        "Reward/rewards",
        "Reward/rewards_t",
        "Reward/rewards_i",
        "Policy/kl",
        "Policy/lr",
    } <= tags
    saved = torch.load("run/last.pth", weights_only=True)
    assert (saved["version"], saved["env_id"], saved["steps"]) == (4, "Humanoid-v5", 64)
    assert saved["data"][0]["name"] == "expert.pth" and len(saved["data"][0]["sha256"]) == 64
    assert saved["versions"]["torch"] == torch.__version__
    assert str(ROOT).encode() not in Path("run/model.pth").read_bytes()
    assert not Path("weights").exists()


@pytest.mark.slow
def test_a_seed_repeats_on_any_of_one_or_two_threads_and_from_its_config(cli):
    cli(*TRAIN, "--steps", 300, "--out", "a")
    cli("train", "--config", "a/config.yaml", "--out", "b", "--threads", 2)
    cli(*TRAIN, "--steps", 300, "--out", "c", "--seed", 1)
    assert same_weights("a/last.pth", "b/last.pth") and not same_weights("a/last.pth", "c/last.pth")


@pytest.mark.parametrize("method", [[], ["--env", "HumanoidDirection", "--algo", "amp"]])
@pytest.mark.slow
def test_an_extended_run_equals_one_left_alone(cli, method):
    cli(*TRAIN, *method, "--steps", 640, "--out", "whole")
    cli(*TRAIN, *method, "--steps", 256, "--out", "parts", "--resume")
    assert "resumed at step 256" in cli("train", "--steps", 640, "--out", "parts", "--resume")
    assert same_weights("whole/last.pth", "parts/last.pth")
    assert [row["Loss/disc"] for row in log_of("parts")] == [
        row["Loss/disc"] for row in log_of("whole")
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signalled_run_resumes_to_the_same_weights(cli, number):
    process = start(
        ROOT / "train.py", *TRAIN[1:], "--steps", "1M", "--out", "cut", "--save-seconds", 0
    )
    while not Path("cut/progress.csv").exists() or len(log_of("cut")) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    assert "Another run is using" in cli.refuses(*TRAIN, "--out", "cut", "--resume")
    process.send_signal(number)
    process.communicate(timeout=100)
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    steps = torch.load("cut/last.pth")["steps"] + 192
    for folder in ("cut", "whole"):
        cli(*TRAIN, "--steps", steps, "--out", folder, "--resume")
    assert same_weights("whole/last.pth", "cut/last.pth")
    assert [int(row["steps"]) for row in log_of("cut")] == list(range(64, steps + 1, 64))


def test_an_earlier_run_is_never_started_over_or_changed(cli):
    cli(*TRAIN, "--steps", 1, "--out", "run")
    before = Path("run/last.pth").read_bytes()
    assert "already holds a run" in cli.refuses(*TRAIN, "--out", "run")
    assert "--seed 0, not 4" in cli.refuses(*TRAIN, "--out", "run", "--resume", "--seed", 4)
    magail.read_demonstrations(EXPERT).first(1).save("other.pth")
    assert "other demonstrations" in cli.refuses(
        "train", "--out", "run", "--resume", "--expert", "other.pth"
    )
    assert Path("run/last.pth").read_bytes() == before


@pytest.fixture
def shipped_model(monkeypatch):
    """An earlier weights/model.pth, and a default run that is over after two updates."""
    usual = settings.preset
    small = TINY | {"steps": 128, "trial_episodes": 0}
    monkeypatch.setattr(settings, "preset", lambda *given: usual(*given) | small)
    Path("weights").mkdir()
    Path("weights/model.pth").write_bytes(b"earlier")
    return Path("weights/model.pth")


def test_a_default_run_becomes_the_readmes_model_and_keeps_the_old_one(cli, shipped_model):
    command = ("train", "--env", "Humanoid", "--expert", ROOT / "buffers/expert.pth", "--seed", 3)
    assert "weights/model.previous-1.pth" in cli(*command)
    (folder,) = Path("runs").iterdir()
    assert shipped_model.read_bytes() == (folder / "model.pth").read_bytes()
    assert Path("weights/model.previous-1.pth").read_bytes() == b"earlier"


@pytest.mark.slow
def test_a_default_run_that_was_stopped_and_resumed_does_so_too(shipped_model):
    stopped = magail.train(callback=lambda row: False)
    assert shipped_model.read_bytes() == b"earlier"
    resumed = magail.train(out=stopped.folder, resume=True)
    assert shipped_model.read_bytes() == resumed.model.read_bytes()


@pytest.mark.slow
def test_no_other_run_replaces_the_readmes_model(shipped_model):
    magail.read_demonstrations(ROOT / "buffers/expert.pth").first(1).save("other.pth")
    magail.train(steps=1)
    magail.train(lr_disc=0.1)
    magail.train(expert="other.pth")
    magail.train(out="named", callback=lambda row: False)
    magail.train(out="named", resume=True)
    assert shipped_model.read_bytes() == b"earlier"


@pytest.mark.slow
def test_with_no_task_weight_the_envs_reward_reaches_nothing():
    for folder, pay in (("a", 1.0), ("b", -50.0), ("c", math.nan)):
        options = TINY | {"steps": 640, "eval_every": 64, "task_weight": 0, "out": folder}
        magail.train(Slider, slider_expert(), env_kwargs={"pay": pay}, **options)
    for file in ("last.pth", "model.pth"):
        assert same_weights(f"a/{file}", f"b/{file}") and same_weights(f"a/{file}", f"c/{file}")


@pytest.mark.parametrize(
    ("select", "key", "best"),
    [("return", "Eval/return", max), ("imitation", "Eval/distance", min), ("last", "steps", max)],
)
@pytest.mark.slow
def test_periodic_evaluation_selects_the_model(cli, select, key, best):
    cli(
        *TRAIN,
        "--steps",
        640,
        "--eval-every",
        64,
        "--keep-every",
        320,
        "--select",
        select,
        "--out",
        "run",
    )
    chosen = best(log_of("run"), key=lambda row: float(row[key]))
    assert torch.load("run/model.pth")["steps"] == int(chosen["steps"])
    assert sorted(path.name for path in Path("run").glob("model-*")) == [
        "model-320.pth",
        "model-640.pth",
    ]


def test_only_a_promising_evaluation_is_confirmed_with_more_episodes():
    few, many = (
        magail.Trainer(Slider, algo="ppo", **TINY | more)
        for more in ({"confirm_episodes": 3}, {"eval_episodes": 4})
    )
    assert few.evaluate(lambda _: True) == pytest.approx(many.evaluate())
    assert few.evaluate(lambda _: False) == few.evaluate() != pytest.approx(many.evaluate())


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint():
    class Doomed(magail.MAGAIL):
        def disc_loss(self, policy, expert):
            loss, metrics = super().disc_loss(policy, expert)
            return loss * (math.nan if self.updates == 2 else 1), metrics

    with pytest.raises(
        magail.TrainingError, match="non-finite.*last good checkpoint is run/last.pth"
    ):
        magail.train("Humanoid", EXPERT, Doomed, out="run", save_seconds=0, **TINY)
    saved = torch.load("run/last.pth")
    assert saved["steps"] == 128 and all(value.isfinite().all() for value in saved["disc"].values())


def test_a_subclass_with_another_loss_trains_resumes_and_evaluates(cli):
    words = [*TRAIN, "--algo", "support:HingeMAGAIL", "--out", "run", "--resume"]
    cli(*words, "--steps", 64)
    assert "never causes an import" in cli.refuses("train", "--out", "run", "--resume")
    magail.train(algo=HingeMAGAIL, out="run", resume=True, steps=128)
    assert [row["Loss/hinge"] for row in log_of("run")] == [
        row["Loss/disc"] for row in log_of("run")
    ]
    assert (
        len(log_of("run")) == 2
        and cli("eval", "--model", "run", "--episodes", 1, "--json")["length_mean"] > 5
    )


def test_minutes_ends_a_run(cli):
    cli(*TRAIN, "--minutes", 0.005, "--out", "run")
    seconds = [float(row["seconds"]) for row in log_of("run")]
    assert seconds[-1] >= 0.3 and all(earlier < 0.35 for earlier in seconds[:-2])


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(cli):
    lines = cli(*TRAIN, "--steps", 256, "--out", "a")
    assert all(word in lines for word in ("steps/s", "return", "left")) and "\r" not in lines
    ours, theirs = pty.openpty()
    process = start("-m", "magail", *TRAIN, "--steps", 256, "--out", "b", stdout=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that its program has ended
        while block := os.read(ours, 4096):
            shown += block
    os.close(ours)
    finish(process)
    assert b"100%|" in shown and b"steps/s" in shown


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("method", [[], ["--env", "HumanoidDirection", "--algo", "amp"]])
def test_deterministic_cuda_repeats_and_its_models_load_on_the_cpu(method):
    for folder in "ab":
        finish(
            start(
                "-m",
                "magail",
                *TRAIN,
                *method,
                "--steps",
                256,
                "--device",
                "cuda",
                "--deterministic",
                "--out",
                folder,
            )
        )
    assert same_weights("a/last.pth", "b/last.pth")
    assert magail.evaluate("a/model.pth", episodes=1)["length_mean"] > 5


def test_the_imitation_distance_counts_gait_speed_and_falls(humanoid):
    expert = magail.read_demonstrations(EXPERT)
    slower, stiff, fallen = expert.state.clone(), expert.state.clone(), expert.terminated.clone()
    slower[:, 22] *= 0.9
    stiff[:, 40] = 0
    fallen[999] = True
    changes = [{}, {"state": stiff}, {"state": slower}, {"terminated": fallen}]
    same, *others = (
        imitation_distance(dataclasses.replace(expert, **one), expert, humanoid) for one in changes
    )
    assert same == 0 and min(others) > 0.04 and others[1] > others[0]


def test_a_subclass_that_changes_nothing_learns_what_magail_does():
    class Same(magail.MAGAIL):
        pass

    for out, algo in (("ours", "magail"), ("theirs", Same)):
        magail.train("Humanoid", algo=algo, out=out, steps=128, **TINY | {"threads": 2})
    assert same_weights("ours/last.pth", "theirs/last.pth")


def test_resuming_a_finished_run_returns_its_last_row_again():
    options = TINY | {"algo": "ppo", "steps": 128, "out": "run", "resume": True}
    first = magail.train(Slider, **options)
    again = magail.train(Slider, **options)
    assert "seconds" in again.metrics
    assert again.metrics == pytest.approx(first.metrics, nan_ok=True)
