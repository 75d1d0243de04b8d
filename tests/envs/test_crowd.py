"""Crowd: reading tracks, simulating them, and scoring a policy against them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from agents import walkers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import TINY, same_weights

import magail
from magail.buffers.formats.tracks import read_scene
from magail.envs.teams.crowd import Crowd
from magail.envs.teams.scene import Scene, in_sequence, recorded

ROWS = walkers()
JUELICH = np.column_stack([ROWS[:, [1, 0, 2, 3]], np.full(len(ROWS), 1.7)])


def scene_of(rows=ROWS, header="", delimiter="\t", **options):
    np.savetxt("tracks.txt", rows, "%.9g", delimiter, header=header, comments="")
    return read_scene(Path("tracks.txt"), **options)


def straight(obs):
    """Takes on the velocity that reaches the goal on time."""
    return {agent: own[4:6] - own[:2] for agent, own in obs.items()}


@pytest.mark.parametrize(
    "written",
    [
        {"rows": ROWS[::-1]},
        {"rows": ROWS[:, [1, 0, 2, 3]]},
        {"rows": ROWS[:, [3, 1, 2, 0]], "header": "Y (m);Ped ID;X (m);Frame", "delimiter": ";"},
        {
            "rows": ROWS[:, [1, 0, 2, 3, 2]],
            "header": "trackId,frame,xCenter,yCenter,xVelocity",
            "delimiter": ",",
        },
        {"rows": ROWS * [0.04, 1, 1, 1], "header": "Tracks of May\ntime id x y", "delimiter": " "},
        {"rows": np.column_stack([ROWS[:, :3], 0 * ROWS[:, 0], ROWS[:, 3], 0 * ROWS[:, :3]])},
        {"rows": ROWS * [1, 1, 50, 50], "scale": 0.02},
        {"rows": np.concatenate([ROWS, ROWS[:5]])},
        {"fps": 25},
        {
            "rows": np.column_stack([ROWS, *[range(len(ROWS))] * 2]),
            "header": "frame track_id x y id sequence",
        },
        {"rows": ROWS * [40, 1, 1, 1], "header": "time (ms)\tid\tx\ty", "fps": 10},
        {
            "rows": ROWS / [1, 1, 0.3048, 0.3048],
            "header": "frame id x (ft) y (ft)",
            "delimiter": " ",
        },
        {
            "rows": JUELICH * [1, 1, 100, 100, 100],
            "header": "# framerate: 25 fps\n# id frame x/cm y/cm z/cm",
        },
        {"rows": JUELICH, "header": "# framerate: 25.00\n\n# PersID\tFrame\tX\tY\tZ"},
        {
            "rows": JUELICH,
            "header": "#framerate: 25\n#X,Y,Z: coordinates (in metres)\n#ID FR X Y Z",
        },
        {"rows": np.column_stack([ROWS, np.nan * ROWS[:, 0]]), "header": "frame\tid\tx\ty\tspeed"},
    ],
)
def test_tracks_however_they_are_written(written):
    ours, wanted = scene_of(**written)[0], scene_of()[0]
    assert ours.people == wanted.people and (ours.time == wanted.time).all()
    np.testing.assert_allclose(ours.positions, wanted.positions, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "clock"),
    [
        ("frame,time", lambda frame: f"{frame},{frame / 10}"),
        ("frame,time (s)", lambda frame: f"{frame},{frame // 10}"),
        ("frame_id,timestamp_ms", lambda frame: f"{frame},{100 * frame}"),
        ("time", lambda frame: f"2024-05-01 12:00:{frame / 10:04.1f}"),
    ],
)
def test_a_tables_clock_gives_the_speed_of_people_with_text_ids(header, clock):
    rows = (f"{clock(frame)},P{who},{0.13 * frame},{who}" for frame in range(200) for who in (1, 2))
    Path("t.csv").write_text("\n".join([f"{header},id,x,y", *rows]))
    scene = read_scene(Path("t.csv"))[0]
    assert scene.people == ("P1", "P2")
    np.testing.assert_allclose(scene.velocities, 1.3, rtol=0.01)


def test_the_scenes_of_one_table_are_not_laid_over_each_other():
    rows = [f"{name},{frame},1,{frame / 2},0" for name in ("hall", "yard") for frame in range(5)]
    Path("t.csv").write_text("\n".join(["scene,frame,id,x,y", *rows]))
    scene = read_scene(Path("t.csv"))[0]
    assert (scene.people, scene.most_at_once, scene.steps) == (("1_of_1", "1_of_2"), 1, 10)


def test_short_gaps_are_filled_and_long_ones_split():
    missing = ((ROWS[:, 1] == 1) & (ROWS[:, 0] == 30)) | (
        (ROWS[:, 1] == 2) & (abs(ROWS[:, 0] - 70) <= 30)
    )
    scene, notes = scene_of(ROWS[~missing])
    assert (scene.people[:3], scene.lengths[:3].tolist()) == (("1", "2", "2_part_2"), [14, 3, 4])
    assert scene.positions[3] == pytest.approx(scene.positions[[2, 4]].mean())
    assert (
        "1 gaps, first of the agent 1" in notes[1] and "long gaps, first of the agent 2" in notes[2]
    )


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (
            {"rows": np.concatenate([ROWS, [ROWS[0] + np.eye(4)[2]]])},
            "agent 1 in two places at frame 0",
        ),
        ({"rows": ROWS * [1, 1, 50, 50]}, "looks like pixels"),
        ({"rows": ROWS * [0.1, 1, 0.1, 0.1]}, "--clip-fps"),
        ({"rows": ROWS * [1, 1, 0.25, 0.25]}, "would walk at 0.3"),
        ({"rows": ROWS * [1, 1, 2.5, 2.5]}, "would walk at 3"),
        ({"rows": ROWS * [40.01, 1, 1, 1], "header": "time\tid\tx\ty"}, "would crawl"),
        ({"fps": 1}, "would crawl"),
        ({"fps": 250}, "would move at 1"),
        ({"header": "frame\tid\tx (px)\ty (px)"}, "in pixels"),
        ({"header": "frame\tid\tx (ell)\ty (ell)"}, "'ell', which is no unit of length"),
        ({"header": "time (ticks)\tid\tx\ty"}, "'ticks', which is no unit of time"),
        ({"rows": ROWS[:, :3]}, "3 columns and no header"),
        ({"header": "frame\tid\tx\tspeed"}, "no y column"),
    ],
)
def test_tracks_that_cannot_be_read_safely_are_refused(written, words):
    with pytest.raises(magail.InputError, match=words):
        scene_of(**written)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 10, -3, 0.5, 1e9, 1e300])] * 4), min_size=1))
def test_any_rows_give_a_scene_or_an_input_error(rows):
    try:
        scene = in_sequence([scene_of(np.array(rows))[0]])
    except magail.InputError:
        return
    assert np.isfinite(recorded(scene)[0]).all()


@pytest.mark.parametrize("count", [3, 60])
def test_the_recorded_actions_give_the_recorded_observations(count):
    """Also where rows are scarce, and with many copies of the scene."""
    scene = in_sequence([scene_of()[0]] * 2)
    (obs, actions, _), crowd = recorded(scene), Crowd(scene, count)
    for _ in range(2 * scene.steps):
        rows = crowd.row.copy()
        np.testing.assert_allclose(
            crowd.observe()[0][rows >= 0, :12], obs[rows[rows >= 0], :12], atol=1e-4
        )
        (step,) = crowd.step([torch.from_numpy(actions[rows])])
        acted, nearness = ~step.idle.numpy(), slice(12, None, 5)
        assert (acted == (rows >= 0)).all()
        np.testing.assert_allclose(
            step.next_obs[acted, nearness], obs[rows[acted] + 1, nearness], atol=1e-4
        )
        assert (step.terminated[acted].numpy() == (scene.left[rows[acted]] == 1)).all()
    assert crowd.steps > 0.8 * count * 2 * scene.steps


def test_what_a_person_sees_does_not_depend_on_the_scenes_axes():
    turned = (ROWS[:, 2] + 1j * ROWS[:, 3] + 9) * np.exp(1j)
    other = scene_of(np.column_stack([ROWS[:, :2], turned.real, turned.imag]))[0]
    np.testing.assert_allclose(
        recorded(other)[0][:, :13], recorded(scene_of()[0])[0][:, :13], atol=1e-4
    )


@pytest.mark.parametrize("replay", [0, 0.5, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]])
def test_it_is_a_parallel_env(replay):
    from pettingzoo.test import parallel_api_test

    scene_of(np.concatenate([ROWS, ROWS[:, :] + [900, 20, 0, 0]]))
    env = magail.crowd_env("tracks.txt", replay=replay)
    parallel_api_test(env)
    assert (len(env.possible_agents) == 24) == (replay == 0) and not env.agents


def test_straight_lines_score_as_the_data_sets_notes_say(data):
    scores = magail.evaluate(straight, env="Crowd", expert=data / "crowds/crowds_zara01.txt")
    assert (scores["agents"], scores["arrival_rate"]) == (148, 1)
    assert scores["recorded_close_rate"] == pytest.approx(0.0004, abs=1e-4)
    assert scores["close_rate"] == pytest.approx(0.021, abs=2e-3)
    assert scores["displacement_error"] == pytest.approx(0.82, abs=0.02)


def test_a_crowd_learns_its_tracks_and_plays_another_scene(cli):
    scene_of()
    magail.train(
        "Crowd", "tracks.txt", out="run", steps=1, **TINY | {"rehearse": 5000, "hidden": 32}
    )
    scene_of(walkers(6, 20)[:, [0, 1, 3, 2]])
    own, other = (
        cli("eval", "--model", "run", "--json", *more) for more in ([], ["--expert", "tracks.txt"])
    )
    assert (own["agents"], other["agents"]) == (12, 6) and min(
        own["arrival_rate"], other["arrival_rate"]
    ) > 0.8
    cli("eval", "--model", "run", "--video", "crowd.gif", "--video-seconds", 0.5)
    assert Image.open("crowd.gif").size == (320, 160)
    assert cli("collect", "--model", "run", "--episodes", 1, "--out", "people.pkl")
    assert "Pass yours as --expert" in cli.refuses("train", "--env", "Crowd")


def test_only_the_training_file_has_the_frame_rate_of_training():
    np.savetxt("fast.txt", ROWS * [0.4, 1, 1, 1])
    np.savetxt("usual.txt", ROWS)
    magail.train("Crowd", "fast.txt", out="run", steps=1, clip_fps=10, **TINY)
    for files in (["fast.txt"], ["usual.txt"], ["fast.txt", "usual.txt"]):
        assert magail.evaluate("run", expert=files)["length_mean"] == 13


def test_a_resumed_crowd_ends_as_one_left_alone():
    scene_of()
    for out, counts in (("whole", [190]), ("parts", [60, 190])):
        for steps in counts:
            magail.train("Crowd", "tracks.txt", out=out, resume=True, steps=steps, **TINY)
    assert same_weights("whole/last.pth", "parts/last.pth", ["policy"])


def test_a_run_resumes_with_its_scene_though_its_tracks_would_now_be_refused(monkeypatch):
    np.savetxt("slow.txt", ROWS * [1, 1, 0.25, 0.25])
    with monkeypatch.context() as earlier:
        earlier.setattr("magail.buffers.formats.tracks.WALKING_SPEEDS", (0.25, 5))
        magail.train("Crowd", "slow.txt", out="run", steps=1, **TINY)
    magail.train("Crowd", "slow.txt", out="run", resume=True, steps=200, **TINY)
    assert magail.evaluate("run", expert="slow.txt")["steps"] >= 200
    with pytest.raises(magail.InputError, match="--clip-fps"):
        magail.train("Crowd", "slow.txt", out="new", steps=1, **TINY)


def test_only_a_person_with_time_to_spare_is_due_to_wait_half_way():
    places = np.concatenate([np.linspace(0, 8, 21), np.linspace(0, 8j, 201)])
    due = Scene("two", ("a", "b"), np.array([0, 0]), np.array([21, 201]), places).schedule
    assert due[:21] == pytest.approx(places[:21])
    assert due[21:][[0, 10, 25, 175, 190, 200]] == pytest.approx([0, 1.6j, 4j, 4j, 6.4j, 8j], 1e-4)
