"""Configs mean what was typed, and input past a limit is refused."""

import io
import os
import resource
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, start

from magail import InputError
from magail.base import limits, memory
from magail.config.run import read_config

TRAIN = ["train", "--env", "Humanoid", "--out", "run"]


def config(text, name="c.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_config(Path(name))


@pytest.mark.parametrize(
    "name", ["001", "2024_05_01", "12:30", "2024-05-01", "1.10", "1e3", "0x1F"]
)
def test_a_name_that_looks_like_a_number_stays_as_typed(name):
    values = config(f"out: {name}\nexpert: [{name}]\nseed: 010")
    assert (values["out"], values["expert"], values["seed"]) == (name, (name,), 10)


def test_a_tilde_an_emoji_a_null_and_a_small_m():
    values = config("out: ~/a\nmapping: null\nsteps: 2m\nenv_kwargs: {day: 2024-05-01, n: 1}")
    kwargs = {"day": "2024-05-01", "n": 1}
    assert values == {"out": os.path.expanduser("~/a"), "steps": 2_000_000, "env_kwargs": kwargs}
    assert type(values["env_kwargs"]["n"]) is int
    for text in ('{"out": "\\ud83d\\ude42"}', 'out: "\\ud83d\\ude42"'):
        assert config(text)["out"] == "\U0001f642"


def test_a_comment_may_be_in_any_code_page():
    assert config(b"seed: 1  # " + "\u0445\u043e\u0434".encode("cp1251")) == {"seed": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["\u0445\u043e\u0434", "\U0001f6b6", "\xd1", "\xb1\xb0\xb5\xb2"])
def test_unicode_is_never_taken_for_another_encoding(name, encoding):
    assert config(f"# {name}\nout: {name}".encode(encoding)) == {"out": name}


ALIASES = "".join(f"  a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
MERGES = "".join(f"  a{i + 1}: &a{i + 1} {{<<: [{f'*a{i},' * 9}]}}\n" for i in range(12))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", f"env_kwargs:\n  a0: &a0 [1]\n{ALIASES}"),
        ("c.yaml", "env_kwargs: &a {b: *a}"),
        ("c.yaml", "hidden: " + "[" * 5000 + "]" * 5000),
        ("c.toml", "hidden = " + "[" * 5000 + "]" * 5000),
    ],
    ids=range(4),
)
def test_a_config_past_a_limit(name, text):
    with pytest.raises(InputError, match="past the limit"):
        config(text, name)


def test_merges_of_merges_do_not_multiply():
    """Some versions of PyYAML merge a repeated key only once, and then nothing is past a limit."""
    try:
        assert config(f"env_kwargs:\n  a0: &a0 {{b: 1}}\n{MERGES}", "c.yaml")["env_kwargs"][
            "a12"
        ] == {"b": 1}
    except InputError as error:
        assert "past the limit" in str(error)


@pytest.mark.parametrize(
    "flags",
    [
        *(
            [f"--{flag}", 10**9]
            for flag in ("num-envs", "rollout-steps", "batch-size", "replay-size")
        ),
        *(
            [f"--{flag}", 10**6]
            for flag in ("hidden", "gru", "threads", "disc-hidden", "epoch-disc")
        ),
        ["--env-kwargs", '{"a":' * 400 + "1" + "}" * 400],
    ],
    ids=lambda flags: flags[0],
)
def test_an_option_past_a_limit(cli, flags):
    message = cli.refuses(*TRAIN, *flags)
    assert flags[0] in message and len(message) < 300 and not Path("run").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--rollout-steps", 10**5],
        ["--hidden", 16000, 16000],
        ["--replay-size", 10**8],
        ["--batch-size", 10**7],
    ],
    ids=lambda flags: flags[0],
)
def test_a_run_that_would_not_fit_in_memory_names_the_option(cli, monkeypatch, flags):
    monkeypatch.setattr(memory, "available", lambda: 6e9)
    message = cli.refuses(*TRAIN, *flags)
    assert "GB of memory" in message and flags[0] in message


def test_small_files_that_unpack_to_huge_data(cli):
    torch.save({"state": torch.zeros(1, 11).expand(10**9, 11)}, "a.pth")
    Path("a.csv").write_text("x,y\n1,2\n3," + "4" * 200_000)
    Path("body.yaml").write_text("mjcf: a.xml\nphysics_rate: 3000000000")
    for words in (["inspect", "a.pth"], ["inspect", "a.csv"], ["train", "--body", "body.yaml"]):
        assert "past the limit" in cli.refuses(*words)


def test_a_model_that_holds_an_object_is_refused_by_its_class(cli):
    torch.save({"a": Fraction(1, 2)}, "a.pth")
    assert "asks for fractions.Fraction" in cli.refuses("eval", "--model", "a.pth")


@pytest.mark.slow
def test_a_cap_on_the_address_space_counts():
    header = io.BytesIO()
    about = {"descr": "|u1", "fortran_order": False, "shape": (1 << 26, 8)}
    np.lib.format.write_array_header_1_0(header, about)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))

    process = start("-m", "magail", "inspect", "a.npz", preexec_fn=cap)
    assert "GB of memory" in process.communicate(timeout=200)[1] and process.returncode == 2


def test_the_manual_has_every_limit():
    page = (ROOT / "docs/limits.md").read_text()
    for name, value in vars(limits).items():
        for one in np.ravel(value) if name.isupper() else ():
            spellings = (f"{one:,.0f}", f"{one / 2**20:g} MiB", f"{one / 2**30:g} GiB")
            assert any(spelling in page for spelling in spellings), name


@pytest.mark.parametrize(
    "words",
    [
        ["collect", "--model", ROOT / "weights/model.pth", "--out", "a.fbx"],
        ["export", "--model", ROOT / "weights/model.pth", "--out", "a.glb"],
        ["retarget", "walk.bvh", "--out", "a.gltf"],
    ],
    ids=lambda words: words[0],
)
def test_an_ending_that_promises_another_format_is_refused(cli, words):
    assert "End it with" in cli.refuses(*words) and not os.listdir()
