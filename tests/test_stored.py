"""Files of every released format version still open. Never rewrite them: add the next version's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from agents import walkers
from support import ROOT, TINY, same_weights

import magail
from magail.buffers.formats.clip_lists import read_clip_list
from magail.buffers.formats.mapping import read_mapping
from magail.config.run import read_config
from magail.diagnosis.findings import read_findings
from magail.envs.body.file import read_body
from magail.envs.gym.direction import HumanoidDirectionEnv

STORED = ROOT / "tests/stored/v1"


def test_a_model_gives_the_action_that_it_gave():
    action = magail.load_policy(STORED / "last.pth")(np.linspace(-1, 1, 11))
    assert action.tolist() == pytest.approx([-0.0055164, 0.0022802, 0.0115563], abs=1e-6)


def test_a_run_resumes(cli):
    shutil.copytree(STORED, "run")
    assert "resumed at step 64" in cli(
        "train", "--out", "run", "--resume", "--steps", 128, "--expert", "run/demos.pth"
    )


def test_demonstrations_a_clip_and_a_config_open(cli):
    demos = magail.read_demonstrations(STORED / "demos.pth")
    assert (demos.lengths, demos.env_id, demos.dt) == ((26, 73), "Hopper-v5", 0.008)
    report = cli("inspect", STORED / "clip.npz", "--env", "HumanoidDirection", "--json")
    assert (report["frames"], report["fps"], report["fits"]) == (7, 60, True)
    assert read_config(STORED / "config.yaml")["hidden"] == (4,)


def test_a_model_from_a_newer_release_is_named_as_one(cli):
    torch.save(torch.load(STORED / "last.pth") | {"version": 99}, "new.pth")
    assert "format version 99, newer" in cli.refuses("eval", "--model", Path("new.pth"))


def test_a_version_2_model_with_a_body_and_a_history_acts_and_resumes(cli):
    shutil.copytree(STORED.with_name("v2"), "run")
    policy, obs = magail.load_policy("run/last.pth"), np.linspace(-1, 1, 265)
    policy(obs)
    assert policy(-obs)[:3].tolist() == pytest.approx([-0.0012685, 0.0197746, 0.0021972], abs=1e-6)
    assert "resumed at step 8" in cli("train", "--out", "run", "--resume", "--steps", 16)


def test_warnings_a_body_config_a_mapping_and_a_clip_list_open():
    assert read_findings(STORED)[0].largest_gaps == ("column 0",)
    body = read_body(STORED / "body.yaml")
    assert (body.stiffness, body.physics_rate) == ({"neck*": 90}, 150)
    assert read_mapping(STORED / "mapping.yaml").joints == {"left_hip": "Bein_L_oben"}
    assert read_clip_list(STORED / "clips.yaml") == [(STORED / "clip.npz", 2)]


@pytest.mark.parametrize("name", ["v1", "v2", "v2-direction"])
def test_a_resumed_update_moves_the_weights_as_the_release_did(name):
    """The file has the size of each network's change, and its projection on a fixed vector."""
    shutil.copytree(STORED.with_name(name), "run")
    before, data = torch.load("run/last.pth"), "run/demos.pth" if name == "v1" else None
    magail.train(out="run", resume=True, steps=before["steps"] + 1, expert=data)
    after = torch.load("run/last.pth")
    assert (after["version"], after["config"]["optimizer"]) == (4, "adam")
    for part, wanted in json.loads(STORED.with_name("one_update.json").read_text())[name].items():
        keys = [key for key in after[part] if "." in key and "weight" in key]
        change = torch.cat([(after[part][k] - before[part][k]).flatten().double() for k in keys])
        found = [change.norm(), change @ torch.arange(len(change)).double().cos()]
        assert list(map(float, found)) == pytest.approx(wanted, abs=2e-3 * wanted[0])


def test_a_stored_runs_config_still_describes_that_run():
    """Options that its release lacked do not come from today's presets."""
    folder = STORED.with_name("v2-direction")
    magail.train(config=folder / "config.yaml", out="again")
    assert same_weights(folder / "last.pth", "again/last.pth", tolerance=1e-5)


def test_version_3_of_one_agent_and_of_a_crowd_acts_and_resumes(cli):
    folder, tracks = STORED.with_name("v3"), "tracks.txt"
    action = magail.load_policy(folder / "hopper.pth")(np.linspace(-1, 1, 11))
    assert action.tolist() == pytest.approx([0.0015193, 0.0040205, 0.0019675], abs=1e-6)
    scores = magail.evaluate(folder / "crowd.pth")
    assert (scores["agents"], scores["displacement_error"]) == (
        2,
        pytest.approx(0.079212, abs=1e-5),
    )
    np.savetxt(tracks, walkers(2, 5))
    for name, data in (("hopper", STORED / "demos.pth"), ("crowd", tracks)):
        Path(name).mkdir()
        shutil.copy(folder / f"{name}.pth", f"{name}/last.pth")
        assert "resumed at step 8" in cli(
            "train", "--out", name, "--resume", "--steps", 16, "--expert", data
        )


def test_a_run_on_a_table_that_is_now_refused_resumes_on_the_numbers_that_it_had(cli):
    """The table has a wall clock with a gap, degrees, an unknown unit and a column `seconds`."""
    table = STORED.with_name("v3") / "table.csv"
    Path("run").mkdir()
    shutil.copy(table.with_suffix(".pth"), "run/last.pth")
    (stored,) = torch.load("run/last.pth")["data"]
    for steps in (16, 24):
        cli("train", "--out", "run", "--resume", "--steps", steps, "--expert", table)
        assert torch.load("run/last.pth")["data"] == [stored]  # with the hash of those numbers
    assert cli("eval", "--model", "run", "--expert", table, "--episodes", 1, "--json")
    assert "no unit that" in cli.refuses("train", "--env", "Pendulum", "--expert", table)


def test_a_run_of_today_resumes_with_its_tables_units():
    Path("t.csv").write_text("cos,sin,speed (deg/s)\n1,0,180\n1,0,90\n1,0,45\n")
    options = TINY | {"algo": "magail", "out": "run", "resume": True, "check": "off"}
    magail.train("Pendulum", "t.csv", steps=64, **options)
    before = torch.load("run/last.pth")["data"]
    magail.train("Pendulum", "t.csv", steps=128, **options)
    assert torch.load("run/last.pth")["data"] == before


def test_a_teams_demonstrations_open(cli):
    found = cli("inspect", STORED.with_name("v3") / "team.pkl", "--env", "agents:Mixed", "--json")
    assert found["return_mean"] == pytest.approx(1.215017, abs=1e-5)


def test_a_stored_character_keeps_the_servos_that_it_was_trained_with():
    scores = magail.evaluate(ROOT / "weights/character_walk.pth", episodes=1)
    assert scores["speed_mean"] == pytest.approx(0.9453, abs=1e-3)  # as at a08c20b


def test_a_run_that_stored_an_envs_old_class_name_resumes():
    magail.train(HumanoidDirectionEnv, algo="ppo", out="run", steps=1, **TINY)
    saved = torch.load("run/last.pth")
    saved["config"]["env"] = "magail.envs.direction:HumanoidDirectionEnv"
    torch.save(saved, "run/last.pth")
    assert magail.train(HumanoidDirectionEnv, out="run", resume=True, steps=128).steps == 128


def test_a_model_with_an_earlier_presets_layers_still_starts_a_run():
    earlier = magail.Trainer("Humanoid", **TINY | {"hidden": (256, 128)}).save("earlier")
    assert magail.Trainer("Humanoid", init=earlier, num_envs=2).algo.actor.hidden == (256, 128)


def test_version_3_with_absorbing_states_resumes_with_one_score_for_all_endings(cli):
    Path("run").mkdir()
    shutil.copy(STORED.with_name("v3") / "absorbing.pth", "run/last.pth")
    cli("train", "--out", "run", "--resume", "--steps", 128, "--expert", STORED / "demos.pth")
    saved = torch.load("run/last.pth")
    assert (saved["config"]["absorbing_hidden"], saved["steps"]) == (0, 128)
    assert float(saved["disc"]["absorbing"]) == pytest.approx(-0.0028138, abs=1e-6)  # as at 97147e6
