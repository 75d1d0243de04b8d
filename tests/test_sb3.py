import copy

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import SubprocVecEnv

from magail import Transitions
from magail.sb3 import AMPCallback, AMPWrapper, MotionPrior

SMALL = {"disc_hidden": 16, "batch_size": 32, "replay_size": 1000}


def test_the_wrapper_pays_what_our_own_amp_would():
    prior = MotionPrior(**SMALL)
    env = AMPWrapper(gymnasium.make("HumanoidDirection-v0"), prior)
    obs, _ = env.reset(seed=0)
    after, reward, _, _, info = env.step(np.zeros(17))
    pair = Transitions(*(torch.tensor(one[None, :45]).float() for one in (obs, after)))
    total, _, style = prior.disc.calculate_reward(
        prior.amp.rows(pair), torch.tensor([info["goal_reward"]])
    )
    assert (reward, info["total_reward"], info["amp_reward"]) == pytest.approx(
        (float(total), float(total), float(style))
    )
    assert info["task_reward"] == info["goal_reward"]


def test_half_of_the_episodes_start_from_the_reference_by_the_envs_own_seed():
    env = AMPWrapper(gymnasium.make("HumanoidDirection-v0"), MotionPrior(**SMALL))
    starts = [env.reset(seed=seed) for seed in range(100)]
    flags = [info["reference_state_init"] for _, info in starts]
    assert 35 < sum(flags) < 65 and flags == [obs[22] > 0.5 for obs, _ in starts]
    assert np.array_equal(env.reset(seed=flags.index(True))[0], starts[flags.index(True)][0])


def test_trained_weights_reach_subprocess_workers_and_a_checkpoint():
    prior = MotionPrior(**SMALL)
    before = copy.deepcopy(prior.disc)
    envs = SubprocVecEnv([lambda: AMPWrapper(gymnasium.make("HumanoidDirection-v0"), prior)] * 2)
    try:
        PPO("MlpPolicy", envs, n_steps=32, batch_size=64, n_epochs=1).learn(
            128, AMPCallback(prior, "disc")
        )
        workers = envs.get_attr("disc")
    finally:
        envs.close()
    loaded = MotionPrior(**SMALL)
    loaded.load("disc/model.pth")
    rows = torch.randn(4, 114)
    assert not torch.equal(before(rows), prior.disc(rows)) and len(prior.amp.replay) == 128
    assert all(torch.equal(disc(rows), prior.disc(rows)) for disc in (*workers, loaded.disc))


@pytest.mark.parametrize("name", ["Character-v0", "HumanoidDirection-v0"])
def test_a_reference_start_goes_through_the_observation_wrappers(name):
    prior = MotionPrior(name, expert_start_prob=1)
    doubled = gymnasium.wrappers.TransformObservation(
        gymnasium.make(name), lambda obs: 2 * obs, None
    )
    plain, wrapped = (AMPWrapper(env, prior) for env in (gymnasium.make(name), doubled))
    (obs, info), (twice, _) = plain.reset(seed=1), wrapped.reset(seed=1)
    assert info["reference_state_init"] and plain.unwrapped.data.qvel[0] > 0.5
    np.testing.assert_allclose(twice, 2 * obs)
    action = np.zeros(plain.action_space.shape, np.float32)
    assert plain.step(action)[1] == wrapped.step(action)[1]
