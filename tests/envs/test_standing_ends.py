"""A robot's clips begin and end standing, and its episodes wait there."""

import itertools
from pathlib import Path

import mujoco
import numpy as np
import pytest
import robots
import torch
from support import TINY

import magail
from magail.config.run import RunConfig
from magail.envs import EnvSource
from magail.evaluation.trajectory import Trajectory
from magail.experts.load import load_expert
from magail.experts.reference import missing_leads, reference_of

DOG = {"body": "dog.xml", "trial_episodes": 0, "minibatch_size": 32} | TINY


@pytest.fixture(autouse=True)
def files():
    Path("dog.xml").write_text(robots.mjcf())
    robots.write_mimickit("trot.pkl", robots.trot(speed=0.8)[0])


def tracking(body, clip):
    source = EnvSource("Robot", {"body": body})
    clips = load_expert([clip], source, RunConfig(), as_motion=True).data
    return source.with_kwargs(reference=reference_of(clips, source.robot))


def slips_and_depths(robot, poses):
    """By MuJoCo's own contacts: how fast each point on the floor slides, and how deep it is."""
    model = robot.model
    data = mujoco.MjData(model)
    found = []
    for before, after in itertools.pairwise(poses):
        data.qpos = (before + after) / 2
        mujoco.mj_differentiatePos(model, data.qvel, robot.dt, before, after)
        data.qpos[2] -= 0.001
        mujoco.mj_forward(model, data)
        for contact in data.contact:
            jacobian = np.empty((3, model.nv))
            link = model.geom_bodyid[contact.geom].max()
            mujoco.mj_jac(model, data, jacobian, None, contact.pos, link)
            found.append((np.linalg.norm(jacobian[:2] @ data.qvel), -contact.dist))
    return np.array(found).T


def test_a_trot_is_reached_from_rest_by_steps_and_left_by_steps_and_itself_stays():
    source = tracking("dog.xml", "trot.pkl")
    robot = source.robot
    qpos = source.reference.qpos.double().numpy()
    clip = robots.trot(speed=0.8)[0]
    first = np.abs(qpos - clip[0]).max(axis=1).argmin()
    np.testing.assert_allclose(qpos[first : first + len(clip)], clip, atol=1e-5)
    np.testing.assert_allclose(qpos[[0, -1], 2:], [robot.stance[2:]] * 2, atol=1e-6)
    assert not source.reference.qvel[[0, 15, -16, -1]].any()

    speeds = np.diff(qpos[:, 0]) / robot.dt
    assert np.abs(np.diff(speeds)).max() / robot.dt < 9.81  # which friction can give
    assert (
        np.abs(np.diff(qpos[:, 7:], axis=0)).max()
        < 1.5 * np.abs(np.diff(clip[:, 7:], axis=0)).max()
    )
    for lead in (qpos[: first + 1], qpos[first + len(clip) - 1 :]):
        slips, depths = slips_and_depths(robot, lead)
        assert np.percentile(slips, 90) < 0.1 and depths.max() < 0.005


@pytest.mark.slow
def test_a_humanoid_steps_into_a_walk_without_sliding(data):
    g1 = data / "robots/g1"
    source = tracking(g1 / "g1_primitives.xml", g1 / "clips/g1_walk.pkl")
    qpos = source.reference.qpos.double().numpy()
    assert np.linalg.norm(qpos[90, :2] - qpos[0, :2]) > 0.3
    for lead in (qpos[:80], qpos[-80:]):
        slips, depths = slips_and_depths(source.robot, lead)
        assert np.percentile(slips, 90) < 0.05 and depths.max() < 0.005


@pytest.mark.parametrize(("speed", "least_steps"), [(0.8, 6), (0.1, 2)])
def test_a_lively_clip_is_left_by_more_steps_than_it_is_entered_by(speed, least_steps):
    clip = robots.trot(speed=speed)[0]
    robots.write_mimickit("clip.pkl", clip)
    source = tracking("dog.xml", "clip.pkl")
    qpos = source.reference.qpos.double()
    first = int((qpos - torch.from_numpy(clip[0])).abs().amax(dim=1).argmin())
    heights, links = source.robot.rig.heights(qpos[first + len(clip) :])
    front_feet = [heights[:, links == foot].amin(dim=1) > 0.01 for foot in source.robot.feet[:2]]
    steps = sum(int((raised[1:] & ~raised[:-1]).sum()) for raised in front_feet)
    assert least_steps - 1 <= steps <= least_steps + 2


def test_an_end_on_the_floor_gets_no_lead_and_a_note():
    qpos = robots.trot()[0]
    roll = np.linspace(0, 0.8, len(qpos))
    qpos[:, 3:5] = np.stack([np.cos(roll), np.sin(roll)], axis=1)
    robots.write_mimickit("roll.pkl", qpos)
    reference = tracking("dog.xml", "roll.pkl").reference
    assert reference.waits.nonzero().tolist() == [[0]]
    (note,) = missing_leads(reference)
    assert "roll.pkl ends on the floor" in note and "no lead-out" in note


def test_a_played_episode_holds_the_last_frame_for_three_seconds():
    source = tracking("dog.xml", "trot.pkl")
    with source.plain() as env:
        env.reset(seed=0)
        env.unwrapped.task._failed = lambda: torch.zeros(1, dtype=torch.bool)
        steps = 1
        while not env.step(np.zeros(12))[3]:
            steps += 1
    assert steps == len(source.reference.qpos) - 1 + 150


def test_the_time_in_a_held_frame_does_not_lower_the_speed():
    with magail.Trainer("Robot", "trot.pkl", **DOG) as trainer:
        qpos = trainer.source.reference.qpos.double()
        held = torch.cat([qpos, qpos[-1].expand(150, -1)])
        steps = len(held) - 1
        signals = {name: torch.zeros(steps, 12) for name in ("torque", "joint_speed", "target")}
        played = Trajectory(rewards=torch.ones(steps), terminated=False, qpos=held, signals=signals)
        scores = trainer.scenario.control_summary([played])
    assert scores["speed_mean"] == pytest.approx(scores["clip_speed"])
    assert scores["clip_speed"] > 0.1


def test_training_waits_at_both_ends_for_a_random_time():
    source = tracking("dog.xml", "trot.pkl")
    last = len(source.reference.qpos) - 1
    task = source.batched(120, threads=1)
    task.sampler.draw = lambda count, _: torch.tensor([0, 5, last]).repeat(count // 3)
    task.reset(torch.ones(120, dtype=torch.bool))
    ended = torch.stack([task.step(torch.zeros(120, 12)).truncated for _ in range(25)]).any(dim=0)
    first_frames, middle_frames, _ = task.frame.view(-1, 3).T
    still_waiting = np.exp(-0.5 / 1.5)
    assert (first_frames == 0).float().mean() == pytest.approx(still_waiting, abs=0.2)
    assert (~ended[2::3]).float().mean() == pytest.approx(still_waiting, abs=0.2)
    assert (middle_frames == 30).all()


def test_a_model_from_before_the_option_reads_its_clips_as_it_did():
    with magail.Trainer("Robot", "trot.pkl", **DOG) as trainer:
        trainer.save("run")
        assert trainer.source.reference.waits.sum() == 2
    saved = torch.load("run/model.pth")
    del saved["config"]["standing_ends"], saved["reference"]
    saved["version"] = 3
    torch.save(saved, "old.pth")
    scores = magail.evaluate("old.pth", expert="trot.pkl", episodes=1)
    assert scores["length_mean"] == 50 and scores["clip_speed"] == pytest.approx(0.8, abs=1e-3)
