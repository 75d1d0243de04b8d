"""A character that tracks a clip, and one that is steered."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, TINY_FLAGS, same_weights

import magail
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.strides import at_speeds
from magail.envs import EnvSource
from magail.envs.features.links import LinkGroup
from magail.envs.tasks.randomise import Randomisation
from magail.evaluation.batched import link_errors
from magail.evaluation.motion_metrics import cycle_time, speed_error, travel_speed

SOURCE = EnvSource("Character")
STANCE, RIG = SOURCE.character.stance, SOURCE.rig
SMALL = TINY | {"minibatch_size": 32}


def column(joint):
    return SOURCE.model.joint(joint).qposadr[0]


def stride(speed=1.0, seconds=1.0):
    """A loop in which the legs swing against each other."""
    times = np.linspace(0, seconds, 31)
    qpos, swing = np.tile(STANCE, (31, 1)), 0.3 * np.sin(2 * np.pi * times / seconds)
    qpos[:, 0] = speed * times
    qpos[:, column("left_hip_y")], qpos[:, column("right_hip_y")] = swing, -swing
    return Clip("stride", qpos, None, 30 / seconds, loop=True).fitted(RIG)


@pytest.fixture
def wave():
    qpos = np.tile(STANCE, (16, 1))
    qpos[:, column("left_elbow")] = np.linspace(0, -1, 16)
    Clip("wave", qpos, None, 30).save(Path("wave.npz"))
    return "wave.npz"


@pytest.mark.parametrize("algo", ["track", "add"])
def test_a_resumed_tracker_ends_as_one_left_alone(algo, wave):
    for out, counts in (("whole", [128]), ("parts", [64, 128])):
        for steps in counts:
            magail.train("Character", wave, algo, out=out, resume=True, steps=steps, **SMALL)
    assert same_weights("whole/last.pth", "parts/last.pth", ("actor", "critic"))


def test_a_tracker_holds_its_clip_and_plays_alike_batched_and_plain(cli, wave):
    cli("train", "--algo", "track", "--expert", wave, "--steps", 1, "--out", "run", *TINY_FLAGS)
    Path(wave).unlink()
    scores = cli("eval", "--model", "run", "--episodes", 2, "--json")
    assert (scores["env"], scores["length_mean"], scores["success_rate"]) == ("Character-v0", 15, 1)
    assert scores["link_error"] < 0.05
    plain = magail.evaluate("run", episodes=2, sample=True)
    assert plain["length_mean"] == 15
    assert plain["return_mean"] == pytest.approx(scores["return_mean"], rel=0.3)
    assert cli("collect", "--model", "run", "--episodes", 1, "--out", "wave.bvh")
    assert "Frames: 15" in Path("wave.bvh").read_text()
    assert cli("report", "run", "--episodes", 1, "--no-video")


def test_a_characters_link_error_leaves_out_the_root():
    bent = torch.tensor(STANCE)[None].clone()
    bent[0, column("left_elbow")] = -np.pi / 2  # moves the hand, 0.26 m from it, and no other link
    error = link_errors(SOURCE.character, bent, torch.tensor(STANCE)[None])
    assert float(error) == pytest.approx(0.26 * 2**0.5 / 14)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env CharacterHeading --algo track", "is for --env Character or Robot"),
        ("--env Character --algo add --history 2", "A tracking policy has no --history"),
        ("--env Character --algo amp --vary-speed", "an env that commands a speed"),
        ("--env CharacterTarget --algo amp --speed-error-coef 1", "is for CharacterHeading"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, wave, flags, cause):
    assert cause in cli.refuses("train", "--expert", wave, *flags.split())


def test_varied_clips_cover_the_commanded_speeds_and_leave_out_a_backward_walk():
    library = MotionLibrary([stride(1.0), stride(-1.0)], RIG, 1 / 30)
    varied, (note,) = at_speeds(library, (0.3, 1.6), False)
    speeds = varied.sample_states(4000, torch.Generator().manual_seed(0))[:, RIG.positions]
    assert sorted(set(speeds.double().round(decimals=2).tolist())) == [
        0.35,
        0.6,
        0.8,
        1,
        1.25,
        1.55,
    ]
    assert float(speeds.mean()) == pytest.approx(0.95, abs=0.1)
    assert "--no-vary-speed" in note
    fastest = varied.at(torch.tensor(5), torch.arange(150) / 30)[0]
    assert cycle_time([fastest], LinkGroup(RIG), 1 / 30) == pytest.approx(1.55**-0.3, abs=0.02)
    assert travel_speed([fastest], 1 / 30) == pytest.approx(1.55, abs=1e-3)


def test_the_speed_error_waits_for_a_new_command_to_settle():
    command = torch.tensor([[1.0, 0.0]] * 100 + [[0.0, 2.0]] * 100)
    velocity = command.roll(30, 0) + torch.tensor([0.06, 0.08])  # a second late, and 0.1 m/s off
    assert speed_error([velocity.cumsum(0) / 30], [command], 1 / 30) == pytest.approx(0.1, abs=1e-4)


def test_in_training_a_start_from_a_clip_keeps_its_velocity_and_pays_for_any_other():
    env = EnvSource("CharacterHeading", {"speeds": [0, 3]}).batched(2, threads=1)
    env.randomise(Randomisation(speed_error_coef=0.5), 0)
    state = torch.cat([torch.tensor(STANCE[2:]), torch.zeros(SOURCE.model.nv)]).repeat(2, 1)
    state[:, 0], state[:, RIG.positions + 1] = 2.0, 2.0  # in the air, along y
    obs, _ = env.reset(torch.ones(2, dtype=torch.bool), state)
    assert obs[:, -3:].flatten().tolist() == pytest.approx([0, 1, 2] * 2, abs=1e-6)
    env.goal.values[1, 2] = 1.5
    penalty = env.step(torch.tensor(STANCE[7:]).repeat(2, 1)).penalty
    assert penalty.tolist() == pytest.approx([0, 0.5 * np.tanh(0.5)], abs=1e-3)
