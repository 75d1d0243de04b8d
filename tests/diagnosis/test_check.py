"""The check before training names what is wrong with broken data, and passes sound data."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY, TINY_FLAGS, random_episodes

import magail
from magail.buffers.motion.clip import Clip


def findings(env, expert, algo="magail"):
    trainer = magail.Trainer(env, expert, algo, **TINY)
    return {finding.kind: str(finding) for finding in trainer.findings}


@pytest.fixture(scope="module")
def runner():
    saved = torch.load(ROOT / "buffers/expert.pth")
    return {
        "obs": saved["state"][:999],
        "next_obs": saved["next_state"][:999],
        "action": saved["action"][:999],
    }


def changed(arrays, change):
    copies = {key: torch.as_tensor(value).clone() for key, value in arrays.items()}
    for key in ("obs", "next_obs"):
        change(copies[key])
    return copies


def swap(*pairs):
    def change(rows):
        for one, other in pairs:
            rows[:, [one, other]] = rows[:, [other, one]]

    return change


KNEE, ELBOW, SPEEDS = (
    11,
    18,
    23,
)  # columns of Humanoid's right knee and elbow, and on to their velocities


@pytest.mark.parametrize(
    ("change", "kind", "named"),
    [
        (lambda rows: rows[:, 22:].mul_(0.5), "time-step", "0.03"),
        (lambda rows: rows[:, KNEE + SPEEDS].neg_(), "velocities", "right_knee"),
        (lambda rows: rows[:, KNEE + SPEEDS].mul_(57.3), "rescaled-column", "right_knee velocity"),
        (lambda rows: rows[:, KNEE].mul_(57.3), "joint-limits", "right_knee angle"),
        (swap((KNEE, ELBOW)), "swapped-columns", "right_knee angle follows right_elbow velocity"),
        (swap((KNEE, 5), (KNEE + SPEEDS, 5 + SPEEDS)), "joint-limits", "abdomen_z"),
        (lambda rows: rows[:, 26].zero_(), "constant-feature", "root spin y is always 0"),
        (lambda rows: rows[:, 1:5].copy_(rows[:, 1:5].roll(-1, 1)), "root-spin", "w, x, y, z"),
        (lambda rows: rows[:, 1:5].mul_(3), "unreachable-state", "root orientation w"),
        (lambda rows: rows[:, 0].sub_(0.5), "floor", "root height"),
        (lambda rows: rows[:, 0].sub_(0.5), "expert-falls", "root height"),
    ],
)
def test_broken_states_are_named(runner, change, kind, named):
    assert named in findings("Humanoid", changed(runner, change))[kind]


def test_every_second_frame_is_a_wrong_time_step(runner):
    found = findings("Humanoid", {"obs": runner["obs"][:-2:2], "next_obs": runner["obs"][2::2]})
    assert "not 0.015 s" in found["time-step"]


def test_actions_that_are_a_step_late_are_found_by_playing_them(runner):
    assert findings("Humanoid", runner, "gail") == {}
    assert (
        "velocity"
        in findings("Humanoid", runner | {"action": runner["action"].roll(3, 0)}, "gail")[
            "dynamics"
        ]
    )


@pytest.mark.slow
def test_a_clip_with_the_wrong_frame_rate_is_named():
    clip = magail.Trainer("HumanoidDirection", algo="amp", **TINY).expert.data.clips[0]
    wrong = Clip("walk", clip.qpos, clip.qvel, clip.fps / 2, loop=True)
    assert "time-step" in findings("HumanoidDirection", wrong, "amp")


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda rows: None, None),
        (lambda rows: rows[:, 2].mul_(57.3), "out-of-range"),
        (lambda rows: rows[:, 1].mul_(10), "rescaled-column"),
        (swap((1, 3)), "swapped-columns"),
        (lambda rows: rows[:, 0].fill_(0.5), "constant-feature"),
    ],
)
def test_an_env_that_cannot_be_set_is_checked_against_its_own_steps(change, kind):
    episodes = random_episodes("CartPole-v1", 20)
    arrays = {key: np.concatenate([one[key] for one in episodes]) for key in ("obs", "next_obs")}
    found = findings("CartPole", changed(arrays, change))
    assert "column" in found[kind] if kind else not found


@pytest.mark.parametrize(
    "env", ["Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Acrobot-v1", "Pendulum-v1"]
)
def test_an_envs_own_recordings_pass(env):
    assert findings(env, random_episodes(env, 2), "airl") == {}  # which has absorbing states


@pytest.mark.parametrize(
    ("env", "algo"), [("Humanoid", "gail"), ("HumanoidDirection", "amp"), ("Character", "iccgan")]
)
def test_the_packaged_data_passes(env, algo):
    assert findings(env, None, algo) == {}


@pytest.mark.slow
def test_other_peoples_sound_files_pass(data):
    files = [
        (env, f"demos/berkeley/expert_data_{env}-v4.pkl", "gail")
        for env in ("Hopper", "Walker2d", "HalfCheetah")
    ]
    files += [
        ("Humanoid", "demos/humanoid_runner/full.pth", "gail"),
        ("CartPole", "demos/imitation/cartpole_final.npz", "gail"),
    ]
    files += [("Character", "motion/deepmimic/humanoid3d_spinkick.txt", "amp")]
    assert [findings(env, data / file, algo) for env, file, algo in files] == [{}] * len(files)


def test_it_warns_by_default_and_refuses_when_strict(cli, runner):
    torch.save(changed(runner, lambda rows: rows[:, KNEE + SPEEDS].neg_()), "bad.pth")
    train = ["train", "--expert", "bad.pth", "--steps", 1, "--quiet", *TINY_FLAGS, "--out"]
    assert (
        "right_knee" in cli.refuses(*train, "strict", "--check", "strict")
        and not Path("strict").exists()
    )
    status, _, err = cli.run([*train, "run"])
    assert status == 0 and err.startswith("warning: [velocities]")
    assert json.loads(Path("run/warnings.json").read_text())["warnings"][0]["kind"] == "velocities"
    assert cli.run([*train, "off", "--check", "off"])[2] == ""
    assert "right_knee" in cli("inspect", "bad.pth", "--env", "Humanoid", "--json")["warnings"][0]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (lambda obs: obs, []),
        (lambda obs: (obs - obs.mean(axis=0)) / obs.std(axis=0), ["normalised"]),
        (np.random.default_rng(0).permutation, ["discontinuous"]),
    ],
)
def test_data_that_an_env_without_bounds_cannot_show_is_named(change, kinds):
    states = np.concatenate([episode["obs"] for episode in random_episodes("Reacher-v5", 6)])
    expert = [{"obs": obs} for obs in np.split(change(states), 6)]
    trainer = magail.Trainer("Reacher", expert, num_envs=1)
    assert [finding.kind for finding in trainer.findings] == kinds
