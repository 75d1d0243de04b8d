"""The real clients, with nothing but the disk behind them."""

import json
import sys
import threading
from pathlib import Path

import pytest
from support import TINY, Slider, log_of

import magail
from magail.training import trackers

RUN = TINY | {"env": Slider, "algo": "ppo", "out": "run", "resume": True}


@pytest.fixture
def filmed(monkeypatch):
    """A stand-in for the video, as making one needs another process."""
    video = Path("run/video.mp4")
    monkeypatch.setattr(trackers.Tracker, "_film", lambda *_: video.write_bytes(b"x") and [video])


@pytest.mark.slow
def test_mlflow_gets_everything_and_a_resumed_run_continues(monkeypatch, filmed):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('store.db').resolve()}")
    client = pytest.importorskip("mlflow").MlflowClient()
    magail.train(**RUN, steps=128, tracker="mlflow")
    magail.train(**RUN, steps=256)
    (run,) = client.search_runs([client.get_experiment_by_name("magail").experiment_id])
    history = client.get_metric_history(run.info.run_id, "Policy/kl")
    logged = [(int(row["steps"]), float(row["Policy/kl"])) for row in log_of("run")]
    assert sorted((one.step, one.value) for one in history) == logged and len(logged) == 4
    assert (run.data.params["steps"], run.data.tags["resumed_with.steps"]) == ("128", "256")
    files = {one.path for one in client.list_artifacts(run.info.run_id)}
    assert files == {"config.yaml", "model.pth", "video.mp4"} and run.info.status == "FINISHED"


@pytest.mark.slow
def test_wandb_gets_everything_and_a_resumed_run_continues(monkeypatch, filmed, capsys):
    for name in ("DIR", "CACHE_DIR", "DATA_DIR", "CONFIG_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(Path.cwd()))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    for steps in (128, 256):
        magail.train(**RUN, steps=steps, tracker="wandb")
    wandb.teardown()
    known = json.loads(Path("run/trackers.json").read_text())["ids"]["wandb"]
    records = list(Path("wandb").glob("offline-run-*/*.wandb"))
    assert {file.name for file in records} == {f"run-{known}.wandb"}
    sent = b"".join(file.read_bytes() for file in records)
    assert all(word in sent for word in (b"Policy/kl", b"lr_actor", b"model.pth", b"video-file"))
    assert "failed" not in capsys.readouterr().err


@pytest.mark.parametrize("stage", ["__init__", "log", "finish"])
@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_a_tracker_that_fails_does_not_stop_training(monkeypatch, filmed, capsys, stage, fault):
    released = threading.Event()

    def fail(*_):
        if fault == "raises":
            raise ConnectionError("no route")
        released.wait()

    members = dict.fromkeys(("__init__", "log", "finish"), lambda *_: None) | {stage: fail}
    monkeypatch.setitem(trackers.CLIENTS, "wandb", type("Broken", (), members | {"id": "x"}))
    monkeypatch.setattr("magail.training.settings.find_spec", lambda _: True)
    monkeypatch.setattr(trackers, "CLOSING_SECONDS", 0.2 if fault == "hangs" else 60)
    assert magail.train(**RUN, steps=128, tracker="wandb").steps == 128
    released.set()
    assert capsys.readouterr().err.count("warning: --tracker wandb failed") == 1


def test_a_missing_client_is_named_before_training(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert ".[wandb]" in cli.refuses("train", "--tracker", "wandb", "--out", "run")
    assert not Path("run").exists()
