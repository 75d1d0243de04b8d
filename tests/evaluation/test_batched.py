"""A robot's scores, from episodes whose motion is written by hand."""

from pathlib import Path

import numpy as np
import pytest
import robots
import torch
from support import TINY

import magail
from magail.envs import EnvSource
from magail.evaluation.trajectory import Trajectory
from magail.scenarios.choice import scenario_of

STEPS, DT = 500, 0.02


@pytest.fixture
def dog():
    Path("dog.urdf").write_text(robots.urdf())
    return EnvSource("Robot", {"body": "dog.urdf"})


def episode(source, speed, command, steps=STEPS):
    """A walk along x at `speed`, which ends in a fall if it is short."""
    qpos = torch.from_numpy(np.tile(source.robot.stance, (steps + 1, 1)))
    qpos[:, 0] = speed * DT * torch.arange(steps + 1)
    signals = {name: torch.zeros(steps, 12) for name in ("torque", "joint_speed", "target")}
    signals["command"] = torch.tensor(command).expand(steps, 3)
    return Trajectory(
        rewards=torch.ones(steps), terminated=steps < STEPS, qpos=qpos, signals=signals
    )


@pytest.mark.parametrize(
    ("speed", "command", "steps", "score"),
    [
        (1.0, [1.0, 0, 0], STEPS, 1),
        (0.0, [1.0, 0, 0], STEPS, 0),
        (0.0, [0, 0, 0.5], STEPS, 0),
        (0.75, [1.0, 0, 0], STEPS, 0.75),
        (-1.0, [1.0, 0, 0], STEPS, 0),
        (1.0, [1.0, 0, 0], STEPS // 2, 0.5),
        (1.0, [1.0, 0, 0], 10, 0),
        (0.0, [0.0, 0, 0], STEPS, 1),
    ],
)
def test_command_score_is_the_share_followed_and_survived(dog, speed, command, steps, score):
    scores = scenario_of(dog).control_summary([episode(dog, speed, command, steps)])
    assert scores["command_score"] == pytest.approx(score, abs=1e-4)


def test_a_robot_that_only_stands_survives_and_scores_nothing():
    Path("dog.xml").write_text(robots.mjcf())
    with magail.Trainer("Robot", algo="ppo", body="dog.xml", **TINY) as trainer:
        scores = magail.evaluate(trainer.save("run"), episodes=2, threads=1)
    assert scores["success_rate"] == 1 and scores["command_score"] < 0.01
    assert "peak_speed" in scores and "peak_speed_share" not in scores  # an MJCF has no limits


def test_the_peak_speed_is_held_against_the_urdfs_limit(dog):
    played = episode(dog, 1.0, [1.0, 0, 0])
    played.signals["joint_speed"][7, 2] = -31.5
    scores = scenario_of(dog).control_summary([played])
    assert scores["peak_speed"] == {"FL_calf": 31.5}
    assert scores["peak_speed_share"] == {"FL_calf": 1.5}


def test_a_torque_is_held_against_the_limit_on_its_own_side():
    servo = '<position joint="{}" kp="40" kv="1.5" forcerange="-5 20"/>'
    Path("dog.xml").write_text(robots.mjcf(actuator=servo))
    dog = EnvSource("Robot", {"body": "dog.xml"})
    played = episode(dog, 1.0, [1.0, 0, 0])
    played.signals["torque"][:, 0] = 15
    played.signals["torque"][:, 1] = -10
    scores = scenario_of(dog).control_summary([played])
    assert scores["peak_torque"] == {"FL_thigh": 2}
    assert scores["torque_saturated"] == pytest.approx(1 / 12)
