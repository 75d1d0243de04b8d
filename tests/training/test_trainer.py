"""Driving training from Python, in envs of the user's own."""

from statistics import fmean

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import TINY, TINY_FLAGS, Slider, log_of, record, slider_expert
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import magail


class Errand(gymnasium.Env):
    """A Dict observation, choices that start at -1, and no time limit."""

    observation_space = spaces.Dict(
        place=spaces.Box(-50, 50, (2, 2)),
        mood=spaces.Discrete(3),
        more=spaces.Dict(x=spaces.Box(0, 1, ())),
    )
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 9))
        return self.observe(), {}

    def observe(self):
        return {
            "place": np.full((2, 2), self.left, np.float32),
            "mood": self.left % 3,
            "more": {"x": np.float32(0.5)},
        }

    def step(self, action):
        assert self.action_space.contains(action)
        self.left -= 1
        return self.observe(), float(action), self.left == 0, False, {}


gymnasium.register("Errand-v0", Errand, disable_env_checker=True)


@pytest.mark.parametrize("env", ["test_trainer:Errand-v0", "test_trainer:Errand"])
def test_a_dict_env_trains_records_and_imitates(cli, env):
    cli("train", "--env", env, "--algo", "ppo", "--steps", 64, "--out", "a", *TINY_FLAGS)
    assert "never causes an import" in cli.refuses("eval", "--model", "a/model.pth")
    cli("collect", "--model", "a/model.pth", "--env", env, "--out", "demos.pth")
    for algo in ("magail", "gail", "airl", "bc"):
        cli(
            "train",
            "--env",
            env,
            "--algo",
            algo,
            "--expert",
            "demos.pth",
            "--steps",
            64,
            "--out",
            algo,
            *TINY_FLAGS,
        )
        assert 1 <= cli("eval", "--model", algo, "--env", env, "--json")["length_mean"] <= 8
    obs, _ = Errand().reset(seed=0)
    assert magail.load_policy("gail/model.pth")(obs) in (-1, 0, 1)


def test_dict_demonstrations_are_matched_to_the_env_by_key():
    env = Errand()
    episodes = record(env, lambda _: 1, 3)
    wanted = [spaces.flatten(env.observation_space, obs) for one in episodes for obs in one["obs"]]
    np.testing.assert_array_equal(
        magail.Trainer(Errand, episodes, **TINY).expert.data.state, wanted
    )
    with pytest.raises(magail.InputError, match=r"observes place \(4\), but .* mood \(1\)"):
        magail.Trainer(Errand, {"obs": {"place": np.zeros((5, 2, 2))}})


def test_a_generic_env_resumes_at_fresh_episodes():
    for steps in (64, 192):
        run = magail.train(Slider, slider_expert(), steps=steps, out="run", resume=True, **TINY)
    assert run.steps == 192 and len(log_of("run")) == 3


def test_a_callback_sees_every_metric_and_stops_the_run():
    rows = []
    run = magail.train(
        Slider, slider_expert(), callback=lambda row: rows.append(row) or len(rows) < 3, **TINY
    )
    assert run.steps == 192 and run.model.exists()
    logged = log_of(run.folder)[2]
    assert rows[2] == {key: float(value) for key, value in logged.items() if value}


def test_training_in_rounds_changes_one_half_at_a_time_and_logs_means():
    with magail.Trainer(
        Slider, slider_expert(), "gail", out="logs", replay_size=100, **TINY
    ) as trainer:
        algo = trainer.algo

        def weights():
            return algo.actor.linear.weight.clone(), algo.disc.linear.weight.clone()

        with pytest.raises(magail.InputError, match="train_gen first"):
            trainer.train_disc()
        start = weights()
        trainer.train_gen(128)
        middle = weights()
        assert list(map(torch.equal, start, middle)) == [False, True] and len(algo.replay) == 100
        losses = [trainer.train_disc()["Loss/disc"] for _ in range(3)]
        assert list(map(torch.equal, middle, weights())) == [True, False]
        trainer.logger.dump(algo.steps)
    assert [float(row["raw/disc/Loss/disc"]) for row in log_of("logs/raw/disc")] == losses
    (row,) = log_of("logs")
    assert float(row["mean/disc/Loss/disc"]) == pytest.approx(fmean(losses))
    assert row["mean/gen/Episode/return"] and len(log_of("logs/raw/gen")) == 2
    tags = EventAccumulator("logs").Reload().Tags()
    assert "mean/disc/Acc/acc_pi" in tags["scalars"] and "Logits/expert" in tags["histograms"]


def test_train_disc_learns_from_the_samples_that_it_is_given():
    trainer = magail.Trainer(Slider, slider_expert(), lr_disc=1e-2, **TINY)
    high, low = ({"obs": np.full((8, 1), x), "next_obs": np.full((8, 1), x)} for x in (70.0, 50.0))
    for _ in range(30):
        stats = trainer.train_disc(expert_samples=high, gen_samples=low)
    assert stats["Acc/acc_pi"] == stats["Acc/acc_exp"] == 1
    assert trainer.algo.normalizer.mean.tolist() == pytest.approx([60, 60])


def test_a_csv_log_grows_columns_and_leaves_gaps_blank():
    logger = magail.Logger("logs")
    for step, key in enumerate(["a", "b,c"]):
        logger.record(key, 1.5)
        logger.dump(step)
    logger.close()
    assert log_of("logs") == [
        {"steps": "0", "a": "1.5", "b,c": ""},
        {"steps": "1", "a": "", "b,c": "1.5"},
    ]


@pytest.mark.parametrize("algo", ["gail", "airl", "bc"])
def test_a_method_that_needs_actions_says_so(algo):
    with pytest.raises(magail.InputError, match="has no actions.*--algo magail"):
        magail.train(Slider, [one["obs"] for one in slider_expert()], algo)


def test_an_unsupported_action_space_is_named():
    def make():
        env = Slider()
        env.action_space = spaces.Tuple([spaces.Discrete(2)])
        return env

    with pytest.raises(magail.InputError, match="unsupported action space Tuple"):
        magail.train(make, algo="ppo")
