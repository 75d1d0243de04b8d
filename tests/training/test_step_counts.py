"""`Steps/total` is every env step that a run took, as the env itself counts them."""

import gymnasium
import numpy as np
import pytest
import torch
from agents import Mixed, mixed_expert, walkers
from support import TINY, Slider, log_of, slider_expert

import magail
from magail.envs.physics.cpu import CpuPhysics, SinglePhysics
from magail.envs.teams.crowd import IDLE, Crowd


@pytest.fixture
def spy(monkeypatch):
    """Adds what `steps_of` makes of each call of a class's `step` to `spy.steps`."""

    def watch(cls, steps_of=lambda env: 1):
        step = cls.step

        def counted(env, *arguments):
            watch.steps.append(steps_of(env))
            return step(env, *arguments)

        monkeypatch.setattr(cls, "step", counted)

    watch.steps = []
    return watch


def assert_counted(result, spy):
    assert result.total_steps == sum(spy.steps) == float(log_of(result.folder)[-1]["Steps/total"])


@pytest.mark.parametrize(
    "options", [{"algo": "dac"}, {"algo": "bc"}, {"algo": "magail", "hold_actions": 4}]
)
def test_in_a_plain_env_and_across_a_resume(spy, options, capsys):
    expert = slider_expert(2)
    spy(Slider)
    options = TINY | options | {"out": "run", "resume": True}
    first = magail.train(Slider, expert, steps=128, **options)
    assert_counted(first, spy)
    second = magail.train(Slider, expert, steps=first.steps + 1, **options)
    assert_counted(second, spy)
    assert f"{second.total_steps:,} env steps" in capsys.readouterr().out


@pytest.mark.parametrize(("env", "threads"), [("Humanoid", 2), ("Character", 1)])
@pytest.mark.slow
def test_with_batched_physics_pretraining_and_stress_episodes(spy, env, threads):
    spy(CpuPhysics, lambda physics: len(physics.qpos))
    spy(SinglePhysics)
    spy(gymnasium.envs.mujoco.humanoid_v5.HumanoidEnv)
    options = {"rehearse": 8, "hold_actions": 1, "eval_episodes": 2, "threads": threads}
    assert_counted(magail.train(env, steps=64, **TINY | options), spy)


def test_with_several_agents(spy):
    expert = magail.collect(mixed_expert, env=Mixed, episodes=2)
    spy(Mixed)
    assert_counted(magail.train(Mixed, expert, steps=64, **TINY), spy)


def test_in_a_crowd_each_persons_step_counts(spy):
    np.savetxt("tracks.txt", walkers(3, 6))
    spy(Crowd, lambda crowd: int((crowd.row != IDLE).sum()))
    assert_counted(magail.train("Crowd", "tracks.txt", steps=1, **TINY), spy)


def test_a_run_from_before_the_count_goes_on_from_its_training_steps(spy, capsys):
    options = TINY | {"algo": "ppo", "out": "run", "resume": True}
    magail.train(Slider, steps=64, **options)
    saved = torch.load("run/last.pth")
    del saved["total_steps"]
    torch.save(saved, "run/last.pth")
    spy(Slider)
    assert magail.train(Slider, steps=128, **options).total_steps == 64 + sum(spy.steps)
    assert "lacks its earlier checks" in capsys.readouterr().out
