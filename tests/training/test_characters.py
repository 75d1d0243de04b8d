"""A character that tracks a clip, and one that is steered."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY, TINY_FLAGS, same_weights

import magail
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.strides import at_speeds
from magail.envs import EnvSource
from magail.envs.features.cadence import Cadence, StepCounter
from magail.envs.features.links import LinkGroup
from magail.envs.tasks.randomise import Randomisation
from magail.evaluation.metrics.control import link_errors
from magail.evaluation.metrics.motion import cycle_time, speed_error, travel_speed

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
@pytest.mark.slow
def test_a_resumed_tracker_ends_as_one_left_alone(algo, wave):
    for out, counts in (("whole", [128]), ("parts", [64, 128])):
        for steps in counts:
            magail.train("Character", wave, algo, out=out, resume=True, steps=steps, **SMALL)
    assert same_weights("whole/last.pth", "parts/last.pth", ("actor", "critic"))


@pytest.mark.slow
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
    error = link_errors(SOURCE.character, bent, torch.tensor(STANCE)[None], count_root=False)
    assert float(error) == pytest.approx(0.26 * 2**0.5 / 14)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env CharacterHeading --algo track", "is for --env Character or Robot"),
        ("--env Character --algo add --history 2", "A tracking policy has no --history"),
        ("--env Character --algo amp --vary-speed", "an env that commands a speed"),
        ("--env CharacterTarget --algo amp --speed-error-coef 1", "is for CharacterHeading"),
        ("--env Character --algo track --cadence-coef 1", "that tracks no clip"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, wave, flags, cause):
    assert cause in cli.refuses("train", "--expert", wave, *flags.split())


def test_varied_clips_cover_the_commanded_speeds_and_leave_out_a_backward_walk():
    library = MotionLibrary([stride(1.0), stride(-1.0)], RIG, 1 / 30)
    varied, (note,) = at_speeds(library, (0.3, 1.6), False)
    speeds = varied.sample_states(4000, torch.Generator().manual_seed(0))[:, RIG.positions]
    assert set(speeds.double().round(decimals=2).tolist()) == {0.35, 0.6, 0.8, 1, 1.25, 1.55}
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


def test_the_cadence_is_a_line_through_the_clips_and_flat_beyond_them():
    library = MotionLibrary([stride(1.0, 1.0), stride(3.0, 2 / 3)], RIG, 1 / 30)
    cadence = Cadence.of(library.paths(10), RIG, 1 / 30)
    assert cadence.at(torch.tensor([0.0, 1, 2, 3, 9])).tolist() == pytest.approx([2, 2, 2.5, 3, 3])
    haste = cadence.haste(torch.tensor([0.125, 0.5, 0.9]), torch.ones(3))
    assert haste.tolist() == pytest.approx([0.75, 0, 0], abs=1e-5)
    assert str(cadence) == "2.0 steps a second at 1.0 m/s and 3.0 steps a second at 3.0 m/s"


@pytest.mark.parametrize("start", [0, 4, 11, 19, 26])
def test_only_whole_steps_count_wherever_an_episode_starts(start):
    path = MotionLibrary([stride(1.5)], RIG, 1 / 30).paths(4)[0][start:, None]
    counter = StepCounter(RIG, path[0])
    counter.restart(torch.tensor([True]), path[0])
    steps = torch.stack([torch.cat(counter.advance(qpos, 1 / 30)) for qpos in path[1:]])
    whole = steps[steps[:, 0] > 0]
    assert len(whole) >= 4 and torch.allclose(whole, whole.new_tensor([0.5, 1.5]))


@pytest.mark.slow
def test_quick_steps_are_paid_for_and_the_clips_own_are_not():
    def mean_penalty(seconds):
        env, total = EnvSource("Character").batched(1, threads=1), 0.0
        env.randomise(Randomisation(cadence_coef=0.6), 0)
        env.add_cadence_penalty(Cadence(2.0, 0.0, (1.0, 1.0)), RIG)
        clip = MotionLibrary([stride(1.0, seconds)], RIG, 1 / 30).paths(6)[0]
        env.reset(torch.tensor([True]))
        for qpos in clip:  # in the air, where the legs follow freely
            env.physics.qpos[:, 2], env.physics.qvel[:, :6] = 2.0, 0.0
            total += float(env.step(qpos[None, 7:]).penalty)
        return total / len(clip)

    assert mean_penalty(1.0) == pytest.approx(0, abs=0.02)
    assert mean_penalty(2 / 3) == pytest.approx(0.6 / 3, abs=0.05)


@pytest.mark.slow
def test_a_run_with_a_cadence_resumes_exactly_and_one_without_steps_says_so(cli, wave):
    stride().save(Path("stride.npz"))
    options = SMALL | {"cadence_coef": 1, "log_std": 0, "resume": True}
    for out, counts in (("whole", [192]), ("parts", [64, 192])):
        for steps in counts:
            magail.train("CharacterHeading", "stride.npz", "amp", out=out, steps=steps, **options)
    assert same_weights("whole/last.pth", "parts/last.pth", ("actor", "critic"))
    notes = magail.Trainer("CharacterHeading", wave, "amp", cadence_coef=1, **SMALL).notes
    assert "no clip takes several steps, so --cadence-coef does nothing." in notes


@pytest.mark.slow
def test_the_shipped_backflip_lands(data):
    clip = data / "motion/deepmimic/humanoid3d_backflip.txt"
    scores = magail.evaluate(ROOT / "weights/character_backflip.pth", expert=clip, episodes=2)
    assert scores["success_rate"] == 1 and scores["link_error"] < 0.05
