import contextlib
import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from magail.cli import main
from magail.envs import EnvSource

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=40,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in a folder of its own, on one thread."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MAGAIL_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data():
    if not DATA:
        pytest.skip("needs other people's files: set MAGAIL_DATA to their folder")
    return DATA


DATA = os.environ.get("MAGAIL_DATA") and Path(os.environ["MAGAIL_DATA"]).resolve()


@pytest.fixture(scope="session")
def humanoid():
    return EnvSource("Humanoid")


class Command:
    """The command line, run in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, words):
        self.capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *self.capsys.readouterr()

    def __call__(self, *words):
        status, out, err = self.run(words)
        assert status == 0, err
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(out)
        return out

    def refuses(self, *words):
        """The one line with which bad input is turned away."""
        status, _, err = self.run(words)
        assert status == 2, err
        assert err.startswith("error: ") and err.count("\n") == 1, err
        return err


@pytest.fixture
def cli(capsys):
    return Command(capsys)
