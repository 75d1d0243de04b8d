"""Damage is noticed and does not spread, and an error keeps its cause."""

import io
import os
import pickle
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from support import (
    ROOT,
    TINY,
    TINY_FLAGS,
    Slider,
    finish,
    log_of,
    random_episodes,
    same_weights,
    start,
)

import magail
from magail import InputError, TrainingError
from magail.algo import distributed
from magail.algo.learner import Learner
from magail.algo.networks.recurrent import WindowEncoder
from magail.algo.networks.trunks import Trunk
from magail.base import storage
from magail.cli import main
from magail.reporting.groups import grouped
from magail.reporting.runs import find_runs
from magail.training.progress import Progress

TRAIN = ["train", "--env", "Hopper", "--algo", "ppo", "--out", "run", *TINY_FLAGS]
HOPPER = random_episodes("Hopper-v5", 4)


@pytest.mark.parametrize("name", ["model.pth", "last.pth"])
def test_one_flipped_bit_is_noticed(cli, name):
    cli(*TRAIN, "--steps", 64)
    content = bytearray(Path("run", name).read_bytes())
    weights = torch.load(f"run/{name}")["policy"]["trunk.0.weight"].numpy().tobytes()
    content[content.index(weights)] ^= 1
    Path("run", name).write_bytes(content)
    words = ["eval", "--model", "run"] if name == "model.pth" else [*TRAIN, "--resume"]
    assert "checksum" in cli.refuses(*words)


def by_a_spreadsheet(content):
    return b"\xef\xbb\xbf" + content.replace(b",", b";").replace(b".", b",")


@pytest.mark.parametrize(
    ("name", "spoil", "rows"),
    [
        ("progress.csv", by_a_spreadsheet, 3),
        ("progress.csv", lambda content: content.decode().replace(",", "\t").encode("utf-16"), 3),
        ("progress.csv", lambda content: content + b"\0" * 999, 3),
        ("progress.csv", bytes.rstrip, 3),
        ("progress.csv", lambda content: content + b"12", 3),
        ("progress.csv", lambda content: b"My run\n " + content.replace(b",", b" , "), 3),
        ("progress.csv", lambda content: b"\x89PNG\0\1\n", 1),
        ("model.pth", lambda content: content[:999], 3),
        ("warnings.json", lambda content: b"", 3),
        ("config.yaml", lambda content: b"\0", 3),
    ],
)
def test_a_whole_checkpoint_resumes_whatever_became_of_the_rest(cli, name, spoil, rows):
    cli(*TRAIN, "--steps", 128)
    loss = float(log_of("run")[1]["Loss/actor"])
    Path("run", name).write_bytes(spoil(Path("run", name).read_bytes()))
    assert find_runs(["run"])
    assert "resumed at step 128" in cli(*TRAIN, "--resume", "--steps", 192)
    assert len(log_of("run")) == rows and magail.load_policy("run")
    assert (
        float(log_of("run")[1]["Loss/actor"]) == loss
        if rows == 3
        else Path("run/progress.previous-1.csv").exists()
    )


def test_only_the_data_decides_whether_a_run_resumes():
    os.mkdir("demos")
    for name, episodes in (("a", HOPPER[:2]), ("b", HOPPER[2:])):
        Path(f"demos/{name}.pkl").write_bytes(pickle.dumps(episodes))
    for out, steps in (("whole", 128), ("run", 64)):
        magail.train("Hopper", "demos", out=out, steps=steps, **TINY)
    Path("demos/a.pkl").unlink()
    Path("demos/z.pkl").write_bytes(pickle.dumps(HOPPER[:2], protocol=2))
    Path("demos/.DS_Store").write_text("x")
    magail.train(out="run", resume=True, steps=128)
    assert same_weights("whole/last.pth", "run/last.pth")
    Path("demos/z.pkl").write_bytes(pickle.dumps(HOPPER[:1]))
    with pytest.raises(InputError, match="other demonstrations"):
        magail.train(out="run", resume=True, steps=192)


def test_a_system_file_does_not_change_a_datasets_hash():
    os.mkdir("set")
    Path("set/data").write_text("x")
    before = storage.sha256(Path("set"))
    Path("set/.DS_Store").write_text("y")
    assert storage.sha256(Path("set")) == before != storage.sha256(Path("set"), system_files=True)


class Unplugged(Slider):
    def step(self, action):
        raise FileNotFoundError(2, "No such device", "/dev/robot")


def test_the_envs_own_error_keeps_its_traceback():
    with pytest.raises(FileNotFoundError) as caught:
        main(list(map(str, [*TRAIN, "--env", f"{__name__}:Unplugged", "--steps", 1])))
    assert caught.traceback[-1].name == "step" and "Unplugged" in caught.value.__notes__[0]


def test_a_reward_that_is_no_number_names_the_env():
    with pytest.raises(TrainingError, match="Slider paid a reward of nan"):
        magail.train(Slider, algo="ppo", env_kwargs={"pay": np.nan}, steps=1, **TINY)


def test_the_distributed_back_end_is_quoted():
    with (
        pytest.raises(TrainingError, match="go on. .* says: NCCL: Duplicate GPU"),
        distributed._connected(),
    ):
        raise RuntimeError("NCCL: Duplicate GPU")


@pytest.mark.slow
def test_a_disk_that_fills_mid_run_gives_one_line():
    code = (
        "import resource, signal, sys, magail.training.run as run; from magail.cli import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); loop = run.Run._loop;"
        "full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000));"
        "run.Run._loop = lambda *a: full() or loop(*a); sys.exit(main(sys.argv[1:]))"
    )
    err = start("-B", "-c", code, *TRAIN, "--steps", 6400).communicate(timeout=200)[1]
    assert ["cannot be written" in line for line in err.splitlines() if "no use" not in line] == [1]


@pytest.mark.parametrize("name", ["\u6b69\u304f", "\x1b[2Jred", os.fsdecode(b"caf\xe9")])
def test_any_name_stays_text_on_any_terminal(monkeypatch, name):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    for words in (
        [*TRAIN, "--out", name, "--steps", 1],
        ["report", name, "--episodes", 1, "--no-video"],
    ):
        assert main(list(map(str, words))) == 0
    terminal.flush()
    shown = terminal.buffer.getvalue()
    assert ascii(name)[1:-1].encode() in shown and b"\x1b" not in shown


def test_no_message_is_longer_than_a_screen(cli):
    message = cli.refuses(
        "eval", "--model", ROOT / "tests/stored/v2/last.pth", "--env-kwargs", "{push: 1}"
    )
    assert "push" in message and len(message) < 300
    assert len(str(InputError("x" * 10**6 + " Do this."))) < 1600


def test_a_small_return_is_printed_with_its_digits(capsys):
    progress = Progress(False)
    progress.start(0, 10, 10)
    progress.update({"steps": 1, "Eval/return": 0.3})
    assert "eval 0.3," in capsys.readouterr().out


def wrapped_humanoid():
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Humanoid-v5"))


@pytest.mark.slow
def test_humanoid_with_keywords_or_wrappers_takes_the_stock_data_and_model():
    expert, kwargs = ROOT / "buffers/expert.pth", {"reset_noise_scale": 0.05}
    for steps in (64, 128):
        magail.train(
            "Humanoid", expert, env_kwargs=kwargs, out="run", resume=True, steps=steps, **TINY
        )
    assert "score" in magail.evaluate("run", episodes=1, expert=expert)
    options = TINY | {"hidden": None, "init": ROOT / "weights/model.pth"}
    with magail.Trainer(wrapped_humanoid, algo="ppo", **options) as trainer:
        assert trainer.iterate()["Reward/rewards"] > 4


def test_keywords_of_eval_are_laid_over_the_stored_ones():
    kwargs = {"exclude_current_positions_from_observation": False}
    run = magail.train("Hopper", algo="ppo", env_kwargs=kwargs, steps=1, **TINY)
    scores = [
        magail.evaluate(run.model, episodes=1, env_kwargs={"healthy_reward": r}) for r in (1, 9)
    ]
    assert scores[1]["return_mean"] > 4 * scores[0]["return_mean"]


def test_runs_with_and_without_init_are_two_rows(cli):
    cli(*TRAIN, "--steps", 1)
    for steps in (64, 128):
        cli(*TRAIN, "--steps", steps, "--init", "run/model.pth", "--out", "second", "--resume")
    cli(*TRAIN, "--steps", 128, "--resume")
    assert len(grouped(find_runs(["run", "second"]))) == 2


class Forgetful(Learner):
    def iterate(self):
        self.steps += 10
        return {}


def test_a_learner_need_not_count_its_updates():
    assert magail.train("Hopper", algo=Forgetful, steps=30, eval_episodes=1).steps == 30


def with_activation(activation):
    class Own(magail.PPO):
        def __init__(self, *args):
            super().__init__(*args)
            self.actor.trunk = Trunk(self.actor.inputs, self.config.hidden, activation)
            self.actor.linear.weight.data *= 100
            self.optim_actor = self.make_optimizer(self.actor.parameters(), 1e-3)

    return magail.train("Hopper", algo=Own, steps=1, **TINY)


def test_a_subclasss_layers_load_as_they_were_or_are_refused():
    run, obs = with_activation(torch.nn.Tanh), np.linspace(-1, 1, 11)
    assert isinstance(run.policy.actor.trunk[1], torch.nn.Tanh)
    assert np.array_equal(magail.load_policy(run.model)(obs), run.policy(obs))
    with pytest.raises(InputError, match="actor of a subclass"):
        magail.load_policy(with_activation(lambda: torch.nn.LeakyReLU(0.5)).model)


def test_a_gpus_tensors_are_saved_for_the_cpu():
    class OnGpu(torch.Tensor):
        def cpu(self):
            return torch.ones(1)

    storage.save(Path("a.pth"), storage.MODEL, {"optim": {"state": [OnGpu()]}})
    assert torch.load("a.pth")["optim"]["state"] == [torch.ones(1)]


def test_ranks_are_not_all_put_on_one_gpu(cli, monkeypatch):
    monkeypatch.setattr(distributed, "local_rank_and_size", lambda: (0, 2))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert "Use --device cuda," in cli.refuses(*TRAIN, "--device", "cuda:0")


def test_the_gru_works_whatever_precision_the_caller_chose(monkeypatch):
    if hasattr(torch.backends.cudnn, "fp32_precision"):
        monkeypatch.setattr(torch.backends.cudnn, "fp32_precision", "ieee")
    assert WindowEncoder(3, 4)(torch.ones(2, 5, 3), torch.tensor([1, 5])).shape == (2, 4)


@pytest.mark.slow
def test_a_clone_without_symbolic_links_trains():
    for name in ("algo", "buffers", "envs", "magail"):
        shutil.copytree(ROOT / name, f"clone/{name}", symlinks=True)
    for name in ("algo", "buffers", "envs"):
        Path("clone/magail", name).unlink()
        Path("clone/magail", name).write_text(f"../{name}")
    shutil.copy(ROOT / "train.py", "clone")
    assert "selected policy" in finish(start("clone/train.py", *TRAIN[1:], "--steps", 1))
