"""The drivers record the same trajectories as plainer ways of playing."""

import gymnasium
import numpy as np
import pytest
import torch
from agents import walkers
from support import TINY

import magail
from magail.evaluation.rollout.batched import play_batched
from magail.evaluation.rollout.teams import play_scene, play_teams


def test_a_trajectory_is_what_gymnasium_gave():
    with magail.Trainer("Hopper", algo="ppo", **TINY) as trainer:
        (episode,) = trainer.scenario.play(trainer.policy, [3])
    (played,) = episode.values()
    env = gymnasium.make("Hopper-v5")
    assert played.obs[0].numpy() == pytest.approx(env.reset(seed=3)[0], abs=1e-6)
    for step, action in enumerate(played.actions.numpy()):
        obs, reward, terminated, _, info = env.step(action)
        assert played.obs[step + 1].numpy() == pytest.approx(obs, abs=1e-5)
        assert played.rewards[step] == reward
        assert played.signals["x_velocity"][step] == info["x_velocity"]
    assert played.terminated == terminated


def test_a_batched_time_limit_is_no_fall():
    with magail.Trainer("Hopper", algo="ppo", **TINY) as trainer:
        short = play_batched(trainer.source.batched(3, episode_steps=5), trainer.algo.policy)
        whole = play_batched(trainer.source.batched(3), trainer.algo.policy)
    assert [(one.steps, one.fell) for one in short] == [(5, False)] * 3
    assert all(one.fell and one.steps > 5 for one in whole)
    for cut, uncut in zip(short, whole, strict=True):
        assert torch.equal(cut.rewards, uncut.rewards[:5])


def test_a_crowds_scene_plays_as_its_pettingzoo_env_does():
    np.savetxt("tracks.txt", walkers(4, 12))
    with magail.Trainer("Crowd", "tracks.txt", **TINY) as trainer:
        whole = play_scene(trainer.source, trainer.policy)
        (by_agent,) = play_teams(trainer.source, trainer.policy, [0])
    assert len(whole) == len(by_agent) > 1
    for name, ours in whole.items():
        theirs = by_agent[f"person_{name}"]
        torch.testing.assert_close(ours.obs, theirs.obs)
        torch.testing.assert_close(ours.actions, theirs.actions)
        assert ours.total_reward == pytest.approx(theirs.total_reward)
