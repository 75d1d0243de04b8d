"""The manual's commands and snippets run, at a tiny budget, and its links and flags exist."""

import pickle
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import robots
from agents import walkers
from mocap import bvh
from support import ROOT, TINY, TINY_FLAGS, random_episodes

import magail
from magail.cli.arguments import parse
from magail.cli.catalogue import COMMANDS
from magail.cli.flags import parser_for
from magail.config.run import read_config
from magail.sweeping.grid import Grid
from magail.tools import downloads

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*GUIDES, *sorted((ROOT / "docs/tutorials").glob("*.md"))]
TRACKER = ROOT / "docs/tracker.md"

# A later flag overrides an earlier one. GPUs, Warp and the trackers have tests of their own.
BUDGETS = {
    "train": ["--steps", 1, *TINY_FLAGS, "--device", "cpu", "--tracker", "none"],
    "eval": ["--episodes", 1, "--video-seconds", 0.1],
    "collect": ["--episodes", 1, "--min-return=-1e9"],
    "report": ["--episodes", 1, "--no-video"],
}
# Commands that run none of our code, or that are the set-up which CI itself goes through.
OTHER_PROGRAMS = ("python3 -m venv ", ". .venv/bin/activate", "pytest ", "tensorboard ")
# Flags that the text names, and that are no command's option: a benchmark's or an example's own.
OTHER_FLAGS = {"--help", "--help-all", "--baseline", "--margin"}

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# (\w+\.py)\n")  # opens a block that the reader is to save


def blocks(page, language):
    return [code for named, code in FENCE.findall(page.read_text("utf-8")) if named == language]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def commands(page):
    """The words of each command in a page's shell blocks."""
    lines = re.split(r"\n|&&", "".join(blocks(page, "sh")).replace("\\\n", ""))
    return list(filter(None, (shlex.split(line, comments=True) for line in lines)))


class Shell:
    """Carries out the manual's commands in this process."""

    def __init__(self, cli):
        self.cli = cli

    def follow(self, page):
        for code in blocks(page, "python"):
            name = FILE_NAME.match(code)
            if name:
                Path(name[1]).write_text(code)
        for words in commands(page):
            self.run(words)

    def run(self, words):
        match words:
            case ["magail", command, *rest]:
                self.magail(command, rest)
            case ["python", "train.py" | "eval.py" as script, *rest]:
                self.magail(Path(script).stem, rest)
            case ["torchrun", *rest]:  # as one rank: several have tests of their own
                self.magail("train", rest[rest.index("train.py") + 1 :])
            case ["python", "-m", benchmark, *rest]:  # which would take minutes or hours
                source = (ROOT / f"{benchmark.replace('.', '/')}.py").read_text("utf-8")
                assert [one for one in rest if one.startswith("--") and one not in source] == []
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
            case ["cp", *files, folder]:
                for file in files:
                    shutil.copy(file, folder)
            case ["pip", "install", *wanted]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
                for extras in re.findall(r"\.\[(.*?)\]", " ".join(wanted)):
                    assert set(extras.split(",")) <= project["optional-dependencies"].keys()
            case _:
                assert " ".join(words).startswith(OTHER_PROGRAMS), f"No test runs {words}."

    def magail(self, command, words):
        options = parse([command, *words])[1]
        if command == "data":
            self.data(options["name"])
        elif command == "sweep" and "dry_run" not in options:
            self.sweep(options)
        else:
            self.cli(command, *without_rendering(words), *budget_of(command, options))

    def data(self, name):
        """It would need the network, so the test has put the files or stand-ins there."""
        assert name in downloads.catalogue() and Path("data", name).is_dir()

    def sweep(self, options):
        """Only its last run is trained, as a sweep's processes have tests of their own."""
        points = Grid(options, None, options.pop("config", None)).points
        assert len(points) > 1
        assert all(Path(file).exists() for point in points for file in point.get("expert", ()))
        magail.train(**points[-1] | TINY | {"steps": 1})


def without_rendering(words):
    """Rendering has tests of its own, in processes that can choose their OpenGL back end."""
    return shlex.split(re.sub(r"--video \S+|--view\b", "", shlex.join(words)))


def budget_of(command, options):
    budget = list(BUDGETS.get(command, ()))
    if "init" in options:  # which takes that model's layers
        del budget[budget.index("--hidden") : budget.index("--hidden") + 2]
    if options.get("physics") == "warp":
        budget += ["--physics", "fast"]
    return budget


@pytest.fixture
def clone(monkeypatch):
    shutil.copytree(ROOT / "weights", "weights")
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    Path("buffers").mkdir()
    shutil.copy(ROOT / "buffers/expert.pth", "buffers")
    monkeypatch.syspath_prepend(Path.cwd())


@pytest.fixture(scope="module")
def demonstrations():
    envs = ("Hopper", "Walker2d", "HalfCheetah")
    return {env: pickle.dumps(random_episodes(f"{env}-v5", episodes=2)) for env in envs}


@pytest.fixture
def own_files(demonstrations):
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
        folder = Path("data", robot)
        folder.mkdir()
        (folder / "dog.urdf").write_text(robots.urdf())
        (folder / f"{robot}.yaml").write_text("urdf: dog.urdf")
        robots.write_mimickit(folder / f"{robot}_{clip}.pkl", robots.trot()[0])
    for name in ("crowds_zara01.txt", "crowds_zara02.txt"):
        np.savetxt(name, walkers())
    Path("my_demos.pkl").write_bytes(demonstrations["Hopper"])
    Path("demos/berkeley").mkdir(parents=True)
    for env, content in demonstrations.items():
        Path(f"demos/{env}.pkl").write_bytes(content)
        Path(f"demos/berkeley/expert_data_{env}-v4.pkl").write_bytes(content)


@pytest.mark.parametrize(
    "page",
    [page for page in GUIDES if commands(page) and page != TRACKER],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_commands(cli, clone, own_files, page):
    shell = Shell(cli)
    for words in commands(page):
        # The shipped robots' models need the real G1, with which their own pages are tested.
        if not any(word.startswith(("weights/g1_", "g1-moves")) for word in words):
            shell.run(words)


@pytest.mark.slow
def test_the_tutorials_in_their_order(cli, clone):
    for name in ("first-run", "own-env", "own-method"):
        Shell(cli).follow(ROOT / f"docs/tutorials/{name}.md")
    assert Path("boat.png").exists()
    shown = blocks(ROOT / "docs/tutorials/own-env.md", "text")[0]
    assert cli("inspect", "trips.csv", "--env", "boat:Boat-v0") == shown


@pytest.fixture
def published_g1(data, monkeypatch):
    g1 = data / "robots/g1"
    published = {path.name: path for path in [*g1.glob("clips/*"), *g1.glob("with_meshes/**/*")]}
    monkeypatch.setattr(downloads, "_get", lambda url: published[Path(url).name].read_bytes())
    return g1


@pytest.mark.slow
def test_the_trackers_page(cli, clone, published_g1):
    cli("data", "g1")
    rows = (published_g1 / "clips/M_ShortMove14.csv").read_text().splitlines()
    for index, name in enumerate(
        ("g1-moves-test/M_ShortMove12", "g1-moves/a", "accad/b", "accad-more/c")
    ):
        Path(f"data/{name}.csv").parent.mkdir()
        Path(f"data/{name}.csv").write_text("\n".join(rows[index : 30 + index]))
    Shell(cli).follow(TRACKER)


@pytest.mark.slow
def test_the_robot_tutorial(cli, clone, published_g1):
    page = ROOT / "docs/tutorials/robot.md"
    assert cli("data", "g1") == blocks(page, "text")[0]
    Shell(cli).follow(page)


def test_a_command_that_no_test_runs_is_noticed(cli):
    with pytest.raises(AssertionError, match="No test runs"):
        Shell(cli).run(["magial", "train"])


def test_the_example_body_config_is_valid(cli):
    shutil.copy(ROOT / "envs/assets/character.xml", "humanoid.xml")
    Path("body.yaml").write_text(blocks(ROOT / "docs/composition.md", "yaml")[1])
    cli("train", "--body", "body.yaml", "--algo", "amp", *BUDGETS["train"])


def snippets():
    """The Python blocks that stand alone, and are not a file for a later command."""
    for page in PAGES:
        for index, code in enumerate(blocks(page, "python")):
            if not FILE_NAME.match(code):
                yield pytest.param(code, id=f"{page.name}-{index}")


@pytest.mark.parametrize("code", list(snippets()))
def test_snippets(clone, code, monkeypatch):
    monkeypatch.setattr("magail.training.settings._preset", lambda *_: dict(TINY))
    exec(code.replace("1_000_000", "1"), {"__name__": "__main__"})


def test_the_example_configs_are_valid():
    Path("c.yaml").write_text(blocks(ROOT / "docs/training.md", "yaml")[0])
    assert read_config(Path("c.yaml"))["steps"] == 2_000_000
    Path("c.yaml").write_text(blocks(ROOT / "docs/composition.md", "yaml")[0])
    assert list(read_config(Path("c.yaml"))["discriminators"]) == ["upper", "lower"]
    Path("c.yaml").write_text(blocks(ROOT / "docs/studies.md", "yaml")[0])
    assert len(Grid({}, None, "c.yaml").points) == 36


def test_the_flags_that_the_text_names_exist():
    known = set(OTHER_FLAGS)
    for command in COMMANDS:
        known.update(*(action.option_strings for action in parser_for(command)._actions))
    flag = re.compile(r"(?<![\w#-])--[a-z][a-z-]*[a-z](?![\w-])")
    for page in PAGES:
        in_its_commands = flag.findall("".join(blocks(page, "sh")))
        assert set(flag.findall(prose(page))) - known - set(in_its_commands) == set(), page.name


def anchors(page):
    """Those that GitHub makes of its headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor and target.suffix == ".md":
            assert anchor in anchors(target), file
