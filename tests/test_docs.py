"""The manual's commands and snippets run, at a tiny budget, and its links lead somewhere."""

import pickle
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import robots
from agents import walkers
from mocap import bvh
from support import ROOT, TINY, TINY_FLAGS, random_episodes

from magail.cli.arguments import parse
from magail.config.run import FIELDS, read_config
from magail.sweeping.grid import Grid
from magail.tools.downloads import catalogue

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUDGETS = {
    "train": ["--steps", 1, *TINY_FLAGS],
    "eval": ["--episodes", 1, "--video-seconds", 0.1],
    "collect": ["--episodes", 1, "--min-return=-1e9"],
    "inspect": [],
    "retarget": [],
    "export": [],
    "report": ["--episodes", 1, "--no-video"],
}


def blocks(page, language):
    return re.findall(
        rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def clone():
    shutil.copytree(ROOT / "weights", "weights")
    Path("buffers").mkdir()
    shutil.copy(ROOT / "buffers/expert.pth", "buffers")


def commands(page):
    """Each of our commands, also after `&&` or a launcher, as its name and the rest."""
    text = "".join(blocks(page, "(?:sh|text)")).replace("\\\n", "")
    found = re.findall(r"(?:(?:^ *|&& )magail (\w+)|\b(train|eval)\.py)(.*?)(?= &&|$)", text, re.M)
    # The shipped kick needs the real G1, and has a test of its own.
    return [(ours or script, rest) for ours, script, rest in found if "weights/g1" not in rest]


@pytest.fixture
def own_files(monkeypatch):
    """Stand-ins for the reader's files, and for those that `magail data` downloads."""
    walk = bvh()
    clips = ["walk.bvh", "my_clip.bvh", "my_clips/a.bvh", "data/accad/a.bvh", "data/cmu/141_16.bvh"]
    moves = ("walk", "punch", "backflip")
    for name in clips + [f"data/deepmimic/humanoid3d_{move}.txt" for move in moves]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(walk)
    for name in ("humanoid.xml", "my_robot.xml"):
        shutil.copy(ROOT / "envs/assets/character.xml", name)
    for robot, clip in (("g1", "spinkick"), ("go2", "trot")):
        (folder := Path("data", robot)).mkdir()
        (folder / "dog.urdf").write_text(robots.urdf())
        (folder / f"{robot}.yaml").write_text("urdf: dog.urdf")
        robots.write_mimickit(folder / f"{robot}_{clip}.pkl", robots.trot()[0])
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    for name in ("crowds_zara01.txt", "crowds_zara02.txt"):
        np.savetxt(name, walkers())
    Path("my_demos.pkl").write_bytes(pickle.dumps(random_episodes("Hopper-v5")))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_commands(cli, clone, own_files, page):
    for command, rest in commands(page):
        # Rendering has tests of its own, in processes that can choose their OpenGL back end.
        words = shlex.split(re.sub(r"--video \S+|--view", "", rest), comments=True)
        options = parse([command, *words])[1]
        if command == "data":  # which would need the network
            assert options["name"] in catalogue()
        elif command == "sweep":  # which has tests of its own, as have the trackers
            assert (
                len(Grid({k: options[k] for k in options.keys() & FIELDS}, None, None).points) > 1
            )
        elif options.get("device") != "cuda" and "tracker" not in options:
            budget = list(BUDGETS[command])
            if "init" in options:  # which takes that model's layers
                del budget[budget.index("--hidden") : budget.index("--hidden") + 2]
            cli(command, *words, *budget)


def test_the_example_body_config_is_valid(cli):
    shutil.copy(ROOT / "envs/assets/character.xml", "humanoid.xml")
    Path("body.yaml").write_text(blocks(ROOT / "docs/composition.md", "yaml")[1])
    cli("train", "--body", "body.yaml", "--algo", "amp", *BUDGETS["train"])


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in blocks(page, "python")],
    ids=lambda code: str(len(code)),
)
def test_snippets(clone, code, monkeypatch):
    monkeypatch.setattr("magail.training.settings._preset", lambda *_: dict(TINY))
    exec(code.replace("1_000_000", "1"), {"__name__": "__main__"})


def test_the_example_config_is_valid():
    Path("c.yaml").write_text(blocks(ROOT / "docs/training.md", "yaml")[0])
    assert read_config(Path("c.yaml"))["steps"] == 2_000_000
    Path("c.yaml").write_text(blocks(ROOT / "docs/studies.md", "yaml")[0])
    assert len(Grid({}, None, "c.yaml").points) == 36


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(",", "").replace(" ", "-") for heading in headings
            ]
