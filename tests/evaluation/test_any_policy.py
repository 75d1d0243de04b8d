"""Functions and other libraries' models as policies, and sampling from ours."""

import gymnasium
import numpy as np
import pytest
from support import TINY, Slider, record, slider_expert

import magail


def test_a_function_is_recorded_as_plain_gymnasium_would():
    def steer(obs):
        return np.clip(4 * (1 - obs), -2, 2)

    demos, wanted = magail.collect(steer, env=Slider), slider_expert()
    assert (demos.action.numpy() == np.concatenate([one["action"] for one in wanted])).all()
    scores = magail.evaluate(steer, env=Slider, episodes=10, expert=wanted)
    assert scores["score"] == pytest.approx(1) and "steps" not in scores


def test_a_policy_that_remembers_plays_one_episode_at_a_time():
    class Counter:
        def reset(self):
            self.action = np.zeros(1, np.float32)

        def __call__(self, obs):
            self.action += 1 / 32
            return self.action

    actions = magail.collect(Counter(), env=Slider, episodes=2).action
    assert actions.flatten().tolist() == [step / 32 for step in range(1, 31)] * 2


def test_a_stable_baselines_model_plays_with_its_normaliser():
    sb3 = pytest.importorskip("stable_baselines3")
    vector = sb3.common.vec_env
    normal = vector.VecNormalize(vector.DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    normal.obs_rms.mean[:] = 3
    model = sb3.PPO("MlpPolicy", normal, seed=0)

    def act(obs):
        return model.predict(normal.normalize_obs(obs), deterministic=True)[0]

    wanted = record(gymnasium.make("Pendulum-v1"), act, 1)[0]["reward"].sum()
    assert magail.evaluate(model, env="Pendulum", episodes=1)["return_mean"] == pytest.approx(
        wanted
    )


@pytest.mark.parametrize(
    ("policy", "options", "words"),
    [
        (abs, {}, "Pass that as env="),
        (3, {"env": Slider}, "but is a int"),
        (lambda obs: (obs, None), {"env": Slider}, "array of the shape"),
        (lambda _: 2, {"env": "CartPole"}, "no action of CartPole"),
        (abs, {"env": Slider, "sample": True}, "cannot be asked to sample"),
    ],
)
def test_what_is_no_policy_is_refused(policy, options, words):
    with pytest.raises(magail.InputError, match=words):
        magail.evaluate(policy, **options)


def test_a_loaded_policy_samples_with_its_deviation():
    path = magail.Trainer(Slider, algo="ppo", log_std=-2, **TINY).save("run")
    policy, obs = magail.load_policy(path, seed=0), np.zeros((4000, 1), np.float32)
    assert np.ptp(policy(obs)) < 1e-6
    assert policy.sample(obs).std() == pytest.approx(2 * np.exp(-2), rel=0.05)
    first, again = (magail.load_policy(path, deterministic=False, seed=1)(obs) for _ in range(2))
    assert (first == again).all() and first.std() > 0
    assert magail.collect(path, env=Slider, sample=True).action.std() > 0.2
    assert magail.evaluate(policy, env=Slider) | {"steps": 0} == magail.evaluate(path, env=Slider)
