import importlib.util
import pkgutil

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation
from support import random_episodes
from torch.overrides import TorchFunctionMode

from magail import InputError
from magail.envs import EnvSource
from magail.envs.protocol import Stage
from magail.envs.tasks.robot import ROTATION_FROM_PRODUCTS

BATCHED = ["Humanoid", "Hopper", "Walker2d", "HalfCheetah", "Ant", "HumanoidDirection"]
ALL = torch.ones(3, dtype=torch.bool)


@pytest.mark.parametrize("name", BATCHED)
def test_exact_physics_follows_gymnasium_state_for_state(name):
    source = EnvSource(name)
    batch = source.batched(3, physics="exact", threads=2)
    obs, _ = batch.reset(ALL)
    plain = gymnasium.make(source.name)
    plain.reset(seed=0)
    plain.unwrapped.set_state(batch.physics.qpos[1].numpy(), batch.physics.qvel[1].numpy())
    if source.spec.goal_dim:
        plain.unwrapped.set_direction(batch.direction[1].numpy())
    plain.action_space.seed(0)
    for _ in range(60):
        action = plain.action_space.sample()
        step = batch.step(torch.from_numpy(action).expand(3, -1))
        obs, reward, terminated, _, info = plain.step(action)
        np.testing.assert_allclose(step.next_state[1], obs[: source.spec.state_dim], 1e-5, 1e-5)
        # The contact cost is the one term that the batched envs leave out.
        assert float(step.reward[1]) == pytest.approx(
            reward - info.get("reward_contact", 0), abs=1e-4
        )
        assert bool(step.terminated[1]) == terminated
        if terminated:
            break
    assert terminated or name in ("HalfCheetah", "Ant")


@pytest.mark.parametrize("name", BATCHED)
def test_resets_are_spread_like_gymnasiums(name):
    source = EnvSource(name)
    _, ours = source.batched(400).reset(torch.ones(400, dtype=torch.bool))
    plain = source.plain()
    theirs = np.stack([plain.reset(seed=seed)[0][: ours.shape[1]] for seed in range(400)])
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.2)
    assert (np.abs(ours.mean(0).numpy() - theirs.mean(0)) < 0.3 * theirs.std(0)).all()


def test_fast_physics_is_another_integrator_over_the_same_time(humanoid):
    ends = []
    for physics in ("fast", "exact"):
        batch = humanoid.batched(3, physics=physics)
        batch.reset(ALL)
        ends.append([batch.step(torch.zeros(3, 17)) for _ in range(8)][-1].next_state)
    assert not torch.equal(*ends)
    torch.testing.assert_close(ends[0][:, 0], ends[1][:, 0], atol=5e-3, rtol=0)


def test_a_reset_touches_only_its_mask_and_takes_a_state(humanoid):
    batch = humanoid.batched(3)
    batch.reset(ALL)
    before = batch.step(torch.zeros(3, 17)).next_state
    wanted = before.roll(1, dims=0)
    _, after = batch.reset(torch.tensor([False, True, False]), wanted)
    assert torch.equal(after, torch.stack([before[0], wanted[1], before[2]]))


def test_a_blown_up_simulation_is_flagged_in_silence(humanoid, capfd, tmp_path):
    batch = humanoid.batched(3, threads=2)
    batch.reset(ALL)
    batch.physics.qvel[2, 7] = float("nan")
    assert batch.step(torch.zeros(3, 17)).diverged.tolist() == [False, False, True]
    batch.reset(torch.tensor([False, False, True]))
    assert not batch.step(torch.zeros(3, 17)).diverged.any()
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_humanoid_direction_passes_gymnasiums_checker():
    check_env(gymnasium.make("HumanoidDirection-v0").unwrapped, skip_render_check=True)


def test_humanoid_direction_pays_for_speed_along_a_direction_that_can_be_set():
    env = gymnasium.make("HumanoidDirection-v0")
    obs, _ = env.reset(seed=1, options={"direction": (0, 3)})
    assert obs.shape == (350,) and obs[-2:].tolist() == [0, 1]
    body = env.unwrapped
    body.data.qvel[:] = 0
    body.data.qvel[:2] = (0.9, 2.0)
    assert env.step(np.zeros(17))[1] == 1.0
    assert body.set_direction((1, 0))[-2:].tolist() == [1, 0]
    assert env.step(np.zeros(17))[1] == pytest.approx(np.exp(-2 * 0.5**2), abs=0.02)
    with pytest.raises(InputError, match="not zero"):
        body.set_direction((0, 0))


def test_directions_are_drawn_all_round():
    plain = gymnasium.make("HumanoidDirection-v0")
    batch, _ = EnvSource("HumanoidDirection").batched(300).reset(torch.ones(300, dtype=torch.bool))
    for drawn in (
        batch[:, -2:].numpy(),
        np.stack([plain.reset(seed=s)[0][-2:] for s in range(300)]),
    ):
        np.testing.assert_allclose(np.linalg.norm(drawn, axis=1), 1, rtol=1e-6)
        assert np.abs(drawn.mean(axis=0)).max() < 0.15


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Humanoyd", "Did you mean Humanoid?"),
        ("Blackjack-v1", "unsupported observation space Tuple"),
        ("no_such_module:Env", "cannot be imported"),
    ],
)
def test_an_env_that_cannot_be_used_is_named(cli, name, words):
    assert words in cli.refuses("train", "--env", name, "--algo", "ppo")


@pytest.mark.parametrize("name", BATCHED)
def test_the_random_return_is_what_random_actions_earn_in_gymnasium(name):
    source = EnvSource(name)
    count = 10 if name == "HalfCheetah" else 50
    returns = [one["reward"].sum() for one in random_episodes(source.name, count)]
    error = np.std(returns) / count**0.5
    assert source.body.random_return == pytest.approx(np.mean(returns), abs=3 * error)


@pytest.mark.parametrize("name", ["Humanoid", "Hopper", "Walker2d"])
def test_refined_physics_is_nearer_to_exact_than_fast_physics(name):
    source, every = EnvSource(name), torch.ones(64, dtype=torch.bool)
    fast, refined, exact = (source.batched(64, physics=one) for one in ("fast", "fast", "exact"))
    refined.set_stage(Stage(refined_physics=True))
    exact.reset(every)
    actions = 0.8 * torch.rand(15, 64, source.spec.action_dim, generator=torch.Generator()) - 0.4
    state, reached = [exact.step(action) for action in actions][-1].next_state, []
    for env in (fast, refined, exact):
        env.reset(every, state)
        reached.append(env.step(actions[0]).next_state)
    of_fast, of_refined = ((one - reached[2]).abs().mean() for one in reached[:2])
    assert of_refined < of_fast / (3 if name == "Humanoid" else 1.2)


def test_pushes_come_once_a_second_and_rest_while_actions_are_held():
    every, still = torch.ones(2000, dtype=torch.bool), torch.zeros(2000, 3)
    for hold, share in ((1, 0.008), (2, 0)):
        env = EnvSource("Hopper").batched(2000)
        env.set_stage(Stage(action_repeat=hold, push_speed=2, start_noise=0.2))
        _, start = env.reset(every)
        assert (float(start[:, 2].std()) > 0.05) == (hold == 1)
        env.set_stage(Stage(action_repeat=hold, push_speed=2))
        start = env.reset(every)[1]
        step = env.step(still)
        pushed = (step.next_state - start)[:, 5].abs() > 0.1
        assert step.pushed is None if hold > 1 else (step.pushed != pushed).sum() <= 2
        assert float(pushed.float().mean()) == pytest.approx(share, abs=0.004)


def test_the_products_of_a_quaternion_give_its_rotation():
    turns = Rotation.random(20, rng=0)
    quat = turns.as_quat(scalar_first=True)
    products = (quat[:, :, None] * quat[:, None]).reshape(-1, 16)
    matrices = products @ np.array(ROTATION_FROM_PRODUCTS)
    np.testing.assert_allclose(matrices.reshape(-1, 3, 3), turns.as_matrix(), atol=1e-12)


class TorchCalls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.calls.append(function.__name__)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("package", ["features", "physics", "tasks"])
def test_importing_computes_nothing_with_torch(package):
    """That would start OpenMP's threads, and a sweep's runs would hang once they are forked."""
    package = importlib.import_module(f"magail.envs.{package}")
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        spec = importlib.import_module(found.name).__spec__
        with TorchCalls() as mode:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
        assert mode.calls == [], found.name
