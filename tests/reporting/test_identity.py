"""Which runs a report takes for seeds of one config, and which it leaves out."""

import csv
import shutil
from pathlib import Path

import pytest
import robots
import torch
from support import TINY, Slider, slider_expert

import magail
from magail.config.run import RunConfig
from magail.envs.body.file import read_body
from magail.reporting.groups import grouped
from magail.reporting.runs import find_runs
from magail.training.identity import hash_body, hash_inputs

pytest.importorskip("matplotlib")


def train(out, **options):
    return magail.train(Slider, out=out, **TINY | {"algo": "ppo", "steps": 64} | options)


def seeds_by_method(*folders):
    groups = grouped(find_runs(folders))
    return {group.method: [run.seed for run in group.counted] for group in groups}


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return path


def test_starting_models_count_by_their_weights_and_not_by_their_names():
    train("a", seed=1)
    train("b", seed=2)
    torch.save(torch.load("a/model.pth") | {"seconds": 0.0}, "again.pth")
    for seed, init in enumerate(["a/model.pth", "b/model.pth", "again.pth"]):
        train(f"runs/{seed}", init=init, seed=seed, steps=128)
    wanted = {"ppo init=a/model.pth": [0, 2], "ppo init=b/model.pth": [1]}
    assert seeds_by_method("runs") == wanted

    shutil.copy("b/model.pth", "again.pth")
    train("runs/2", init="again.pth", seed=2, steps=128, resume=True)
    assert seeds_by_method("runs") == wanted

    for recorded in Path("runs").glob("*/inputs.json"):  # as an earlier release left its runs
        recorded.unlink()
    assert seeds_by_method("runs/0", "runs/1") == wanted | {"ppo init=a/model.pth": [0]}


@pytest.mark.slow
def test_data_counts_by_its_content_and_a_replaced_file_scores_no_run():
    for seed, (name, episodes) in enumerate([("d.pth", 2), ("copy.pth", 2), ("d.pth", 3)]):
        magail.read_demonstrations(slider_expert(episodes)).save(name)
        train(f"runs/{seed}", algo="gail", expert=name, seed=seed)
    found = seeds_by_method("runs")
    assert list(found.values()) == [[0, 1], [2]]
    assert all(method.startswith("gail data=d.pth (") for method in found)

    magail.report(["runs/0"], env=Slider, episodes=1, video=False, csv="t.csv")
    assert "changed since the run" in Path("report.html").read_text("utf-8")
    (row,) = csv.DictReader(Path("t.csv").read_text().splitlines())
    own = magail.evaluate("runs/0", env=Slider, episodes=1, expert="copy.pth")
    assert float(row["score"]) == pytest.approx(own["score"])


def test_a_body_counts_by_its_config_and_by_the_files_that_that_names():
    def digest(folder, stiffness, height):
        corners = ["0 0 0", "0.1 0 0", "0 0.1 0", f"0 0 {height}"]
        faces = ["1 3 2", "1 2 4", "2 3 4", "1 4 3"]
        lines = [f"v {corner}" for corner in corners] + [f"f {face}" for face in faces]
        write(f"{folder}/trunk.obj", "\n".join(lines))
        write(f"{folder}/{folder}.urdf", robots.urdf('<mesh filename="trunk.obj"/>'))
        config = write(f"{folder}/dog.yaml", f"urdf: {folder}.urdf\nstiffness: {stiffness}")
        return hash_body(read_body(config).to_dict())

    first = digest("a", 10, 0.1)
    assert digest("b", 10, 0.1) == first
    assert digest("a", 60, 0.1) != first
    assert digest("a", 10, 0.2) != first


def test_a_mapping_and_an_envs_own_model_count_by_what_they_say():
    def mapping(text):
        return hash_inputs(RunConfig(mapping=write("m.yaml", text)))

    assert mapping("up: z\nfps: 30") == mapping("# Ours\nfps: 30\nup: Z") != mapping("up: y")

    def model(radius):
        text = f'<mujoco><worldbody><geom size="{radius}"/></worldbody></mujoco>'
        return hash_inputs(RunConfig(env_kwargs={"xml_file": write("m.xml", text)}))

    assert model(1) == model(1.0) != model(2)


def test_an_unfinished_run_is_marked_in_every_table_and_counts_in_none():
    def power_cut(row):
        if row["steps"] == 128:
            raise KeyboardInterrupt

    options = {"steps": 192, "eval_every": 64, "save_seconds": 0}
    finished = train("runs/0", **options)
    with pytest.raises(KeyboardInterrupt):
        train("runs/1", seed=1, callback=power_cut, **options)
    files = {"csv": "t.csv", "markdown": "t.md", "latex": "t.tex"}
    result = magail.report(["runs"], env=Slider, episodes=1, video=False, **files)

    assert result["runs"] == 1
    for name in ("report.html", "t-runs.csv", *files.values()):
        assert "unfinished, at step 64 of 192" in Path(name).read_text("utf-8")
    wanted = magail.evaluate(finished.model, env=Slider, episodes=1)["return_mean"]
    for name, column in (("t.csv", "return_mean"), ("t-iqm.csv", "iqm")):
        (row,) = csv.DictReader(Path(name).read_text().splitlines())
        assert float(row[column]) == pytest.approx(wanted)

    for last in Path("runs").glob("*/last.pth"):  # the log then tells how far each run came
        last.unlink()
    assert seeds_by_method("runs") == {"ppo": [0]}
    alone = magail.report(["runs/1"], env=Slider, episodes=1, video=False)
    assert list(alone["return_mean"][0].values()) == ["ppo", "unfinished"]


@pytest.mark.parametrize(
    ("evaluation", "counted"),
    [
        ({"Eval/fall_rate": 0.0, "Eval/distance": 0.1}, [0]),
        ({"Eval/fall_rate": 1.0, "Eval/distance": 0.1}, []),
        ({"Eval/fall_rate": 0.0, "Eval/distance": 5.0}, []),
    ],
)
def test_without_a_checkpoint_only_a_run_that_patience_would_end_is_finished(evaluation, counted):
    train("run", steps=128)
    Path("run/last.pth").unlink()
    saved = torch.load("run/model.pth")
    assert saved["criterion"] == "return"
    saved["config"] |= {"steps": 10**6, "patience": 64}
    changes = {"criterion": "imitation", "improved": (0.0, 64), "evaluation": evaluation}
    torch.save(saved | changes, "run/model.pth")
    assert seeds_by_method("run") == {"ppo": counted}


def test_a_run_that_used_up_its_minutes_is_finished():
    train("run", steps=10**6, minutes=1e-6)
    assert seeds_by_method("run") == {"ppo": [0]}
