"""Grids of runs: what they hold, what is refused, and what survives."""

import csv
import sys
import time
from pathlib import Path

import pytest
import robots
from goals import Deep, Reach
from support import ROOT, TINY, TINY_FLAGS, Slider, same_weights, slider_expert, start

import magail
from magail.cli.arguments import parse
from magail.config.run import read_config
from magail.sweeping.grid import Grid
from magail.sweeping.launch import can_fork
from magail.sweeping.planning import plan

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.xdist_group("sweeps")  # which share a fork server
SMALL = ["sweep", "--env", "support:Slider", *TINY_FLAGS, "--steps", 64, "--episodes", 2]


@pytest.fixture(autouse=True)
def demos():
    magail.read_demonstrations(slider_expert()).save("Slider.pth")


def points(*words):
    options = parse(["sweep", *words])[1]
    return Grid(options, None, options.pop("config", None)).points


def planned(**options):
    grid = Grid(TINY | {"env": Slider, "expert": "Slider.pth"} | options, None, None)
    return [job.folder for job in plan(grid, Path("out"))[0]]


def test_flags_make_a_grid_and_a_list_stays_one_value():
    assert points("--seed", "0", "1", "--mirror", "--hidden", "8", "4") == [
        {"seed": seed, "mirror": True, "hidden": (8, 4)} for seed in (0, 1)
    ]
    wanted = [{"hidden": (8, 4)}, {"hidden": (2,)}]
    assert points("--hidden", "8", "4", "--hidden", "2") == points("--hidden", "8,4", "2") == wanted
    assert [p["absorbing"] for p in points("--absorbing", "yes", "no")] == [True, False]
    assert [p["expert"] for p in points("--env", "A", "B", "--expert", "{env}.pkl", "{x}")] == [
        ("A.pkl", "{x}"),
        ("B.pkl", "{x}"),
    ]


def test_a_file_has_cases_and_paths_beside_it_and_flags_come_first():
    Path("study").mkdir(), Path("study/Ant.pkl").touch()
    Path("study/s.yaml").write_text(
        "Seed: [0, 1]\nexpert: '{env}.pkl'\ncases:\n- {env: Ant, lr-disc: [1e-3, 3e-4]}\n- env: B"
    )
    assert points("--config", "study/s.yaml", "--seed", "7") == [
        {"seed": 7, "expert": ("study/Ant.pkl",), "env": "Ant", "lr_disc": 1e-3},
        {"seed": 7, "expert": ("study/Ant.pkl",), "env": "Ant", "lr_disc": 3e-4},
        {"seed": 7, "expert": ("B.pkl",), "env": "B"},
    ]


@pytest.mark.parametrize(
    ("name", "typed", "wanted"),
    [
        ("seed", "0,1,2", [0, 1, 2]),
        ("seed", "100, 200, 300", [100, 200, 300]),
        ("steps", "[1M,2M]", [10**6, 2 * 10**6]),
        ("lr_actor", "3e-4,1e-3", [3e-4, 1e-3]),
        ("mirror", "yes,no", [True, False]),
        ("algo", "gail,airl", ["gail", "airl"]),
        ("physics", "fast,exact", ["fast", "exact"]),
        ("init", "a,b.pth", ["a,b.pth"]),
    ],
)
def test_commas_part_an_options_values(name, typed, wanted):
    Path("s.yaml").write_text(f"{name}: {typed}")
    for words in ([f"--{name}", *typed.split()], ["--config", "s.yaml"]):
        assert [point[name] for point in points(*words)] == wanted


def test_braces_give_the_value_as_it_was_typed():
    values = {"lr_actor": "3e-4", "steps": "1M", "seed": "01", "hidden": "8,4", "mirror": "true"}
    init = "{lr-actor}/{steps}/{seed}/{hidden}/{mirror}"
    lines = [f"{name}: {value}" for name, value in values.items()]
    Path("s.yaml").write_text("\n".join([*lines, f"init: '{init}'"]))
    flags = [f"--{name}={value}" for name, value in values.items()]
    for words in ([*flags, "--init", init], ["--config", "s.yaml"]):
        assert [point["init"] for point in points(*words)] == ["3e-4/1M/01/8,4/true"]


def test_a_file_may_hold_the_sweeps_own_options_and_flags_come_first():
    Path("s.yaml").write_text(
        "Jobs: 3\nepisodes: 5\nrobustness: yes\nexpert-return: 1e3\ncluster: Slurm\n"
        "cluster_options: {timeout_min: 5}\nseed: [0, 1]"
    )
    grid = Grid({"episodes": 7}, None, "s.yaml")
    assert grid.points == [{"seed": 0}, {"seed": 1}]
    assert grid.own.scoring == {"episodes": 7, "expert_return": 1000, "robustness": True}
    assert (grid.own.jobs, grid.own.cluster) == (3, "slurm")
    assert grid.own.cluster_options == {"timeout_min": 5}
    for text, words in (("jobs: -1", "s.yaml: --jobs must"), ("cases: [{jobs: 1}]", "outside")):
        Path("s.yaml").write_text(text)
        with pytest.raises(magail.InputError, match=words):
            Grid({}, None, "s.yaml")


def test_a_runs_own_config_is_a_sweep_and_null_is_the_presets_value():
    stored = str(ROOT / "tests/stored/v2-direction/config.yaml")
    wanted = read_config(Path(stored))
    del wanted["quiet"]
    assert points("--config", stored, "--seed", "5", "6") == [wanted | {"seed": s} for s in (5, 6)]
    Path("s.yaml").write_text("gamma: [null, 0.5]")
    assert points("--config", "s.yaml") == [{}, {"gamma": 0.5}]


@pytest.mark.slow
def test_a_folder_goes_by_what_decides_the_result():
    (first,) = planned(lr_disc=0.1)
    first.mkdir(parents=True)
    assert first in planned(lr_disc=[0.1, 0.2], seed=[0, 1], steps=99)
    assert len(planned(algo=["gail", "bc"], lr_disc=[0.1, 0.2])) == 3
    assert len(planned(algo=["gail", Deep], width=[2, 3], steps=[1, 2])) == 6
    Path("Slider.pth").rename("moved.pth")
    assert planned(lr_disc=0.1, expert="moved.pth") == [first]
    assert planned(lr_disc=0.1, expert=slider_expert(3)) != [first]


def test_runs_that_went_further_do_not_stand_for_shorter_ones():
    (long,) = planned(steps=128)
    magail.train(Slider, "Slider.pth", steps=128, out=long, **TINY)
    assert planned(steps=128) == planned(steps=192) == [long] != planned(steps=64)


def test_a_folder_goes_by_the_files_that_a_body_config_names_even_an_earlier_releases():
    Path("dog.xml").write_text(robots.mjcf())
    Path("dog.yaml").write_text("mjcf: dog.xml")
    options = {"env": "Robot", "algo": "ppo", "body": "dog.yaml", "steps": 64, "trial_episodes": 0}
    (light,) = planned(**options, expert=None)
    stored = Path("out/Robot-v0-ppo-626fdefa/seed-0")  # as that release named it
    magail.train(out=stored, **TINY | options)
    assert planned(**options, expert=None) == [stored]
    Path("dog.xml").write_text(robots.mjcf().replace('mass="', 'mass="1', 1))
    assert planned(**options, expert=None)[0] not in (light, stored)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--lr-dsic", 1, 2], "Did you mean --lr-disc?"),
        (["--gamma", "0,99"], "could be one number or 2"),
        (["--steps", "100,000"], "could be one number or 2"),
        (["--gamma", 0.9, 2], "--gamma must be"),
        (["--algo", "gail", "gial"], "Did you mean gail?"),
        (["--algo", "gail", "airl", "--history", 1, 2], "With --algo airl --history 2: "),
        (["--env", "Hopper"], "With --env Hopper: Slider.pth has 1 values"),
        (["--expert", "lost.pth"], "lost.pth does not exist"),
        (["--robustness"], "is for MuJoCo envs"),
        (["--seed", *range(101), "--epoch-ppo", *range(1, 101)], "limit of 10,000"),
        (["--cluster-options", "{a: 1}"], "needs --cluster"),
    ],
)
def test_a_fault_anywhere_in_the_grid_is_refused_before_any_run(cli, flags, words):
    assert words in cli.refuses(*SMALL, "--expert", "Slider.pth", *flags)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_sweep_trains_what_train_would_and_reports_it_and_then_has_nothing_to_do(cli):
    command = [*SMALL, "--env", "goals:Reach", "--expert", "Slider.pth", "--seed", 0, 1]
    assert "[4/4]" in cli(*command)
    with open("runs/sweep/table-runs.csv") as file:
        rows = list(csv.DictReader(file))
    alone = magail.train(Reach, "Slider.pth", seed=1, steps=64, out="alone", **TINY)
    assert same_weights(alone.model, Path(rows[3]["folder"], "model.pth"))
    wanted = magail.evaluate(alone.model, env=Reach, episodes=2)["score"]
    assert float(rows[3]["score"]) == pytest.approx(wanted)
    before = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("[!.]*.*")}
    assert "of which 4 are finished" in cli(*command)
    assert before == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("[!.]*.*")}
    both = ["--env", "goals:Reach", "support:Slider", "--episodes", 2, "--no-video"]
    cli("report", "runs/sweep", *both, "--markdown")
    assert sorted(Path("report.md").read_text()) == sorted(Path("runs/sweep/table.md").read_text())


@pytest.mark.slow
def test_a_run_with_four_threads_is_forked_and_ends(cli):
    command = ["sweep", "--env", "Pendulum", "--algo", "ppo", "--steps", 1, "--eval-episodes", 1]
    assert "[1/1]" in cli(*command, "--threads", 4, "--episodes", 1)
    assert can_fork() == (sys.platform == "linux")


@pytest.mark.slow
def test_failed_runs_leave_the_others_and_are_tried_again():
    Path("broken").touch()
    faults = [{"fault": fault} for fault in ("raises", "dies", "")]
    options = TINY | {"env": "goals:Fragile", "env_kwargs": faults, "algo": "ppo", "steps": 64}
    with pytest.raises(magail.TrainingError, match="2 of 3 runs failed"):
        magail.sweep("out", episodes=1, **options)
    for name in ("report.html", "table-runs.csv", "table.md", "table.tex"):
        text = Path("out", name).read_text()
        assert "ZeroDivisionError: the motor burned" in text and "killed by SIGKILL" in text
    Path("broken").unlink()
    assert magail.sweep("out", episodes=1, **options)["runs"] == 3


@pytest.mark.slow
def test_a_killed_sweep_keeps_its_finished_runs_and_resumes_the_others(cli):
    command = [*SMALL, "--steps", 6400, "--algo", "ppo", "--jobs", 2]
    process = start("-m", "magail", *command)
    while not (done := list(Path("runs").glob("sweep/*steps=64-*/*/scores.json"))):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.kill(), process.communicate()
    written = done[0].stat().st_mtime_ns
    assert "[2/2]" in cli(*command) and done[0].stat().st_mtime_ns == written
    (output,) = Path("runs").glob("sweep/*steps=6400-*/*/output.txt")
    assert "stopped at step" in output.read_text() and "resumed at step" in output.read_text()


@pytest.mark.slow
def test_a_cluster_gets_the_runs_through_submitit(cli, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv(
        "PYTHONPATH", ":".join(map(str, [Path(__file__).parents[i] for i in (1, 2)]))
    )
    command = [*SMALL, "--algo", "ppo", "--cluster", "local"]
    assert "--cluster-options are refused" in cli.refuses(*command, "--cluster-options", "{gpu: 1}")
    assert "[1/1]" in cli(*command) and list(Path("runs/sweep/cluster").glob("*_result.pkl"))
