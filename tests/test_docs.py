"""The manual's commands and snippets run, at a tiny budget, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, TINY_FLAGS

from magail.config.run import read_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUDGETS = {
    "train": ["--steps", 1, *TINY_FLAGS],
    "eval": ["--episodes", 1, "--video-seconds", 0.1],
    "collect": ["--episodes", 1, "--min-return=-1e9"],
    "inspect": [],
    "export": [],
    "report": ["--episodes", 1, "--no-video"],
}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def clone():
    shutil.copytree(ROOT / "weights", "weights")
    Path("buffers").mkdir()
    shutil.copy(ROOT / "buffers/expert.pth", "buffers")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_commands(cli, clone, page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"(?:^|&& )(?:magail (\w+)|python (\w+)\.py)(.*)", text, re.MULTILINE)
    assert commands or page.name == "benchmarks.md"
    for ours, script, rest in commands:
        # Rendering has tests of its own, in processes that can choose their OpenGL back end.
        words = shlex.split(re.sub(r"--video \S+|--view", "", rest), comments=True)
        cli(ours or script, *words, *BUDGETS[ours or script])


def test_the_example_body_config_is_valid(cli):
    shutil.copy(ROOT / "envs/assets/character.xml", "humanoid.xml")
    Path("body.yaml").write_text(blocks(ROOT / "docs/composition.md", "yaml")[1])
    cli("train", "--body", "body.yaml", "--algo", "amp", *BUDGETS["train"])


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in blocks(page, "python")],
    ids=lambda code: str(len(code)),
)
def test_snippets(clone, code):
    exec(code.replace("1_000_000", "1"), {"__name__": "__main__"})


def test_the_example_config_is_valid():
    Path("c.yaml").write_text(blocks(ROOT / "docs/training.md", "yaml")[0])
    assert read_config(Path("c.yaml"))["steps"] == 2_000_000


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
