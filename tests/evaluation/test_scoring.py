"""`eval` and `collect`, and the files that ship."""

import ctypes.util
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import mocap
import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, finish, record, start

import magail
from magail.base import progress, storage
from magail.config.run import RunConfig
from magail.evaluation.metrics import motion as motion_metrics
from magail.experts.load import load_expert
from magail.viewer.video import Stage, Video, write_video

MODEL, EXPERT = ROOT / "weights/model.pth", ROOT / "buffers/expert.pth"
HEADLESS = {
    k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
}
needs_egl = pytest.mark.skipif(
    not ctypes.util.find_library("EGL"), reason="needs libegl1 to render"
)


@pytest.mark.slow
def test_eval_is_plain_gymnasium_and_the_shipped_model_runs(cli):
    report = cli(
        "eval", "--model", MODEL, "--episodes", 1, "--seed", 7, "--expert-return", 10_106, "--json"
    )
    (episode,) = record(gymnasium.make("Humanoid-v5"), magail.load_policy(MODEL), 1, seed=7)
    assert report["return_mean"] == pytest.approx(episode["reward"].sum(), rel=0.01)
    assert (
        report["return_mean"] > 9000 and report["length_mean"] == 1000 and report["fall_rate"] == 0
    )
    assert report["score"] == pytest.approx((report["return_mean"] - 106) / 10_000)
    assert report["speed_mean"] == pytest.approx(episode["obs"][:, 22].mean(), abs=0.05)


def test_the_shipped_demonstrations():
    demos = magail.read_demonstrations(EXPERT)
    assert len(demos.lengths) >= 10 and min(demos.returns) >= 9000 and EXPERT.stat().st_size < 10e6
    assert (demos.env_id, demos.dt) == ("Humanoid-v5", pytest.approx(0.015))
    assert torch.load(MODEL)["data"][0]["sha256"] == storage.sha256(EXPERT)


def test_the_shipped_walker_follows_a_direction_that_changes():
    policy, env = (
        magail.load_policy(ROOT / "weights/humanoid_direction.pth"),
        gymnasium.make("HumanoidDirection-v0"),
    )
    env.reset(seed=0)
    for direction in ((1, 0), (0, -1)):
        obs = env.unwrapped.set_direction(direction)
        for step in range(300):
            if step == 150:
                place = env.unwrapped.data.qpos[:2].copy()
            obs, _, terminated, _, _ = env.step(policy(obs))
            assert not terminated
        assert (env.unwrapped.data.qpos[:2] - place) @ direction > 150 * 0.015


def test_a_policy_takes_one_observation_or_a_batch():
    policy, obs = magail.load_policy(MODEL), np.random.default_rng(0).normal(size=(3, 348))
    assert policy(obs).shape == (3, 17) and np.abs(policy(obs)).max() <= np.float32(0.4)
    np.testing.assert_allclose(policy(obs[1]), policy(obs)[1], atol=1e-5)
    with pytest.raises(magail.InputError, match=r"shape \(11,\)"):
        policy(np.zeros(11))


@pytest.mark.slow
def test_collect_records_what_the_env_did_and_keeps_an_earlier_file(cli):
    cli("train", "--env", "Hopper", "--algo", "ppo", "--steps", 1, "--out", "run", "--threads", 1)
    Path("demos.pth").write_bytes(b"earlier")
    cli("collect", "--model", "run/model.pth", "--episodes", 2, "--out", "demos.pth")
    saved, env = torch.load("demos.pth"), gymnasium.make("Hopper-v5")
    first = int(saved["episode_ends"][0])
    actions = iter(saved["action"][first:].numpy())
    (again,) = record(env, lambda _: next(actions), 1, seed=1)
    np.testing.assert_allclose(saved["next_state"][first:], again["next_obs"], atol=1e-6)
    assert (saved["env_id"], saved["dt"], saved["version"]) == ("Hopper-v5", 0.008, 1)
    assert Path("demos.previous-1.pth").read_bytes() == b"earlier"
    assert "--min-return" in cli.refuses(
        "collect", "--model", "run", "--episodes", 1, "--min-return", 1e5, "--out", "x"
    )
    assert "trained in Hopper-v5" in cli.refuses("eval", "--model", "run", "--env", "Walker2d")


@needs_egl
@pytest.mark.slow
def test_a_gif_follows_the_body_without_a_display():
    finish(
        start(
            ROOT / "eval.py",
            "--model",
            MODEL,
            "--episodes",
            1,
            "--video",
            "a.gif",
            "--video-seconds",
            3,
            "--video-width",
            96,
            env=HEADLESS,
        )
    )
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 75
        gif.seek(74)
        red, _, blue = np.asarray(gif.convert("RGB"), int)[:, 32:64].T
    assert (red > blue + 30).sum() > 20  # the orange body, still mid-frame after running for metres


@needs_egl
@pytest.mark.slow
def test_retarget_films_source_and_result_as_mp4():
    Path("a.bvh").write_text(mocap.bvh(seconds=0.4))
    finish(
        start(
            "-m",
            "magail",
            "retarget",
            "a.bvh",
            "--out",
            "a.npz",
            "--video",
            "a.mp4",
            "--video-width",
            256,
            env=HEADLESS,
        )
    )
    _, *frames = imageio_ffmpeg.read_frames("a.mp4")
    red, _, blue = np.frombuffer(frames[-1], np.uint8).reshape(192, 256, 3)[60:].astype(int).T
    assert len(frames) == 20 and (blue > red + 50)[:128].sum() > 50 < (red > blue + 50)[128:].sum()


REPORT_AFTER_TRAINING = """
import magail, support
magail.train("Hopper", algo="ppo", steps=1, out="run", **support.TINY)
magail.report(["run"], "filmed.html", episodes=1)
"""


@needs_egl
@pytest.mark.slow
def test_a_report_is_filmed_without_a_screen_in_the_process_that_trained():
    pytest.importorskip("matplotlib")
    finish(start("-c", REPORT_AFTER_TRAINING, env=HEADLESS))
    assert "<video" in Path("filmed.html").read_text("utf-8")


@pytest.mark.parametrize("back_end", ["glfw", "disable"])
def test_a_back_end_that_would_abort_the_process_is_refused(back_end, monkeypatch, humanoid):
    monkeypatch.setattr("magail.viewer.opengl._has_screen", lambda: False)
    monkeypatch.setenv("MUJOCO_GL", back_end)
    with pytest.raises(magail.InputError, match=f"MUJOCO_GL is {back_end}"):
        Stage(humanoid.model, 32, 32)


def test_a_bad_video_name_or_a_missing_screen_is_refused(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", HEADLESS)
    assert ".mp4 or .gif" in cli.refuses("eval", "--model", MODEL, "--video", "a.avi")
    assert "needs a screen" in cli.refuses("eval", "--model", MODEL, "--view")


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
@pytest.mark.slow
def test_the_viewer_plays_until_it_is_closed():
    screen = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "480x360x24"], stdout=subprocess.PIPE, text=True
    )
    env = HEADLESS | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
    viewer = start(ROOT / "eval.py", "--model", MODEL, "--view", env=env)
    try:
        find = ["xdotool", "search", "--sync", "--onlyvisible", "--name", "MuJoCo"]
        window = subprocess.check_output(find, env=env, text=True, timeout=120).split()[0]
        time.sleep(2)
        assert viewer.poll() is None
        subprocess.run(["xdotool", "windowfocus", window, "key", "ctrl+q"], env=env, check=True)
        finish(viewer)
    finally:
        viewer.kill()
        screen.terminate()
        screen.communicate()


def test_a_walk_that_is_too_quick_shows_in_its_speed_and_cycle_and_not_in_its_pose_error(humanoid):
    library = load_expert([], humanoid, RunConfig(), as_motion=True).data
    seconds, clip = library.clips[0].duration, library.clips[0]
    quick = library.at(torch.tensor(0), 1.5 * library.dt * torch.arange(400))[0]
    found = motion_metrics.pace([quick], library)
    assert motion_metrics.pose_error([quick], library) < 0.01
    assert found["clip_speed"] == pytest.approx(
        (clip.qpos[-1, 0] - clip.qpos[0, 0]) / seconds, 0.02
    )
    assert found["travel_speed"] == pytest.approx(1.5 * found["clip_speed"], 0.02)
    assert found["clip_cycle_time"] == {"body": pytest.approx(seconds, abs=0.005)}
    assert found["cycle_time"] == {"body": pytest.approx(seconds / 1.5, abs=0.005)}
    assert np.isnan(motion_metrics.pace([quick[:1].expand(99, -1)], library)["cycle_time"]["body"])


def test_a_slow_video_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0)
    progress.QUIET.set(False)
    Video(Path("a.gif"), seconds=0.2).write(itertools.repeat(np.zeros((6, 8, 3), np.uint8)))
    assert "drawing the video: 1 of 5 frames" in capsys.readouterr().err


def test_a_gif_keeps_a_colour_that_its_first_frame_lacks():
    frames = np.full((3, 30, 40, 3), 128, np.uint8)
    frames[2, 5:25, :4] = (220, 50, 40)
    write_video(Path("late.gif"), frames)
    with Image.open("late.gif") as gif:
        gif.seek(gif.n_frames - 1)
        assert gif.convert("RGB").getpixel((1, 10)) == (220, 50, 40)
