"""Reward terms, penalties, events and observation groups."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import robots
import torch
from scipy.spatial.transform import Rotation
from support import ROOT, TINY, TINY_FLAGS

import magail
from magail import InputError, Stage
from magail.envs import EnvSource, Event, Term
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.rewards import PENDING_STEPS

EVERY = torch.ones(3, dtype=torch.bool)
DOG = {"env": "Robot", "body": "dog.xml", "expert": "trot.pkl"}


@pytest.fixture
def dog():
    Path("dog.xml").write_text(robots.mjcf())
    robots.write_mimickit("trot.pkl", robots.trot()[0], loop=True)


def hopper(**options):
    env = EnvSource("Hopper").batched(3, physics="exact", threads=1)
    env.randomise(Randomisation(**options), 0)
    return env


def test_hoppers_terms_are_those_that_gymnasium_reports():
    env = hopper()
    env.reset(EVERY)
    action = np.array([0.5, -0.3, 0.8])
    infos = []
    with gymnasium.make("Hopper-v5") as plain:
        for qpos, qvel in zip(env.physics.qpos.numpy(), env.physics.qvel.numpy(), strict=True):
            plain.reset(seed=0)
            plain.unwrapped.set_state(qpos, qvel)
            infos.append(plain.step(action)[4])
    env.step(torch.tensor(action).expand(3, -1))
    names = {"forward": "reward_forward", "healthy": "reward_survive", "control": "reward_ctrl"}
    expected = {f"RewardTerm/{k}": np.mean([info[v] for info in infos]) for k, v in names.items()}
    assert env.term_means() == pytest.approx(expected)


def test_a_weight_by_name_replaces_the_default_and_the_option_and_zero_drops_a_term():
    weights = {"forward": 0, "Healthy": 3, "control": -2, "action-rate": 4}
    env = hopper(action_rate_coef=1, reward_weights=weights)
    env.reset(EVERY)
    env.step(torch.zeros(3, 3))
    step = env.step(torch.full((3, 3), 0.5))
    assert step.reward.flatten().tolist() == [3 - 2 * 0.75] * 3
    assert step.penalty.tolist() == [4 * 0.25] * 3
    means = {"RewardTerm/healthy": 3, "RewardTerm/control": -0.75, "PenaltyTerm/action_rate": 0.5}
    assert env.term_means() == means


def test_the_means_cover_the_steps_since_the_last_call_but_not_those_that_diverged():
    env = hopper()
    env.add_penalty(Term("age", lambda step: step.age + 0 * step.physics.qvel[:, 0], weight=2))
    env.reset(EVERY)
    steps = PENDING_STEPS + 7
    for _ in range(steps):
        env.step(torch.zeros(3, 3))
    assert env.term_means()["PenaltyTerm/age"] == steps - 1
    assert env.term_means() == {}
    env.reset(torch.tensor([False, True, True]))
    env.physics.qvel[0] = torch.nan
    assert env.step(torch.zeros(3, 3)).diverged.tolist() == [True, False, False]
    assert env.term_means()["PenaltyTerm/age"] == 0


def test_the_parts_of_the_pose_term_are_a_weighted_mean(dog):
    others = ("links", "links_fine", "velocity", "angular_velocity", "orientation")
    weights = dict.fromkeys(others, 0) | {"height": 1, "angles": 3, "pose": 2, "footwork": 0}
    trainer = magail.Trainer(**TINY | DOG, algo="track", reward_weights=weights)
    row = trainer.iterate()
    pose = (row["RewardTerm/pose/height"] + 3 * row["RewardTerm/pose/angles"]) / 4
    assert row["RewardTerm/pose"] == pytest.approx(2 * pose, rel=1e-5)
    paid = float(trainer.algo.buffer.task_reward.mean())
    assert paid == pytest.approx(2 * pose + row["RewardTerm/link_distance"], rel=1e-5)
    with pytest.raises(InputError, match="pose is a mean of links"):
        magail.Trainer(**TINY | DOG, algo="track", reward_weights={"links": -1})


def test_the_manuals_term_is_paid_and_logged(dog, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    weights = {"level": 2, "linear_velocity": 0, "angular_velocity": 0}
    trainer = magail.Trainer(**TINY | DOG, algo="level_trunk:LevelTrunk", reward_weights=weights)
    row = trainer.iterate()
    buffer = trainer.algo.buffer
    quat = buffer.next_state[..., 1:5].flatten(0, 1)
    tilt = np.arccos(Rotation.from_quat(quat, scalar_first=True).as_matrix()[:, 2, 2])
    expected = 2 * np.exp(-((tilt / 0.1) ** 2))
    np.testing.assert_allclose(buffer.task_reward.flatten(), expected, atol=0.01)
    assert row["RewardTerm/level"] == pytest.approx(expected.mean(), abs=0.01)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_weights_and_its_log_has_the_terms(cli):
    options = ["--env", "HalfCheetah", "--algo", "ppo", "--reward-weights", '{"healthy": 7}']
    cli("train", *options, *TINY_FLAGS, "--steps", 1, "--out", "run")
    cli("train", "--out", "run", "--resume", "--steps", 100)
    with open("run/progress.csv", newline="") as file:
        logged = [row["RewardTerm/healthy"] for row in csv.DictReader(file)]
    assert [float(value) for value in logged if value] == [7, 7]


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"forwards": 1}, "no term forwards. Did you mean forward. Its terms are forward, healthy"),
        ({"forward": "a lot"}, "forward must be a number"),
        ({"forward": True}, "forward must be a number"),
        ({"forward": float("inf")}, "forward must be finite"),
        ({"forward": 1, "Forward": 2}, "forward is set twice"),
    ],
)
def test_bad_weights_are_refused(weights, words):
    with pytest.raises(InputError, match=words):
        hopper(reward_weights=weights).reset(EVERY)


def test_bad_terms_and_events_are_refused():
    env = hopper()
    with pytest.raises(InputError, match="has a term named healthy"):
        env.add_penalty(Term("healthy", lambda step: step.fallen))
    with pytest.raises(InputError, match="startup, reset or step"):
        Event(print, "interval")
    env.add_reward(Term("column", lambda step: step.after))
    env.reset(EVERY)
    with pytest.raises(InputError, match=r"column returned the shape \[3, 1\]"):
        env.step(torch.zeros(3, 3))


def test_each_event_happens_when_it_says():
    env = hopper()
    calls = []
    for when in ("startup", "reset", "step"):
        env.add_event(Event(lambda sims, when=when: calls.append(when), when))
    env.add_event(Event(lambda sims: sims.qvel[:, 0].fill_(2), "reset"))
    _, state = env.reset(EVERY)
    assert state[:, 5].tolist() == [2] * 3
    env.step(torch.zeros(3, 3))
    env.reset(EVERY, state)
    env.step(torch.zeros(3, 3))
    assert calls == ["startup", "reset", "step", "step"]


def test_a_stage_leaves_nothing_of_the_one_before_it():
    staged, fresh = (EnvSource("Hopper").batched(3, threads=1) for _ in range(2))
    staged.set_stage(Stage(refined_physics=True, push_speed=9, start_noise=1))
    staged.set_stage(Stage())
    for env in (staged, fresh):
        env.reset(EVERY)
        env.step(torch.ones(3, 3))
    assert torch.equal(staged.physics.qpos, fresh.physics.qpos)


def test_delayed_servos_get_the_first_target_until_the_next_is_due(dog):
    actions = np.random.default_rng(0).normal(size=(4, 12))
    late, prompt = (gymnasium.make("Robot-v0", body="dog.xml").unwrapped for _ in range(2))
    late.delay_servos(2)
    for _ in range(2):  # the second episode owes nothing to the first
        late.reset(seed=0)
        prompt.reset(seed=0)
        for chosen, arriving in zip(actions, actions[[0, 0, 0, 1]], strict=True):
            obs = late.step(chosen)[0]
            prompt.step(arriving)
        np.testing.assert_array_equal(late.data.qpos, prompt.data.qpos)
        np.testing.assert_allclose(obs[-15:-3], actions[-1], rtol=1e-6)


def test_the_groups_name_the_columns_of_an_observation(dog):
    env = EnvSource("CharacterHeading").batched(3, threads=1)
    obs, state = env.reset(EVERY)
    groups = env.spec.groups
    assert torch.equal(obs[:, groups.state], state)
    assert torch.equal(obs[:, groups.goal], env.goal.values[:, :3].float())
    assert obs[:, groups.links].shape[1] == 13 * len(env.character.rig.bodies)
    assert obs[:, groups.critic].numel() == obs[:, groups.difference].numel() == 0

    env = EnvSource("Robot", {"body": "dog.xml"}).batched(3, threads=1)
    obs, state = env.reset(EVERY)
    groups = env.spec.groups
    assert torch.equal(torch.cat([state, obs[:, groups.critic], obs[:, groups.actor]], 1), obs)
    assert obs[:, groups.goal].numel() == 0
