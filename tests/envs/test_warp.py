"""MuJoCo Warp against `mujoco.batch`. One worker runs these, so that kernels compile once."""

import sys
from pathlib import Path

import mocap
import numpy as np
import pytest
import robots
import torch
from support import TINY, TINY_FLAGS, same_weights
from torch.overrides import TorchFunctionMode

import magail
from magail.envs import EnvSource, Event
from magail.envs.physics.cpu import CpuPhysics
from magail.envs.tasks.randomise import Randomisation

pytest.importorskip("mujoco_warp")
pytestmark = pytest.mark.xdist_group("warp")
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]
EVERY = torch.ones(4, dtype=torch.bool)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "size"), [("Humanoid", 0.4), ("Character", 0.6)])
@pytest.mark.slow
def test_each_step_agrees_with_mujoco_batch(name, size, device):
    source, generator = EnvSource(name), torch.Generator().manual_seed(0)
    batch, warp = source.batched(4, threads=1), source.batched(4, physics="warp", device=device)
    (_, state), errors, falls = batch.reset(EVERY), [], 0
    for _ in range(45):
        action = size * (2 * torch.rand(4, source.spec.action_dim, generator=generator) - 1)
        batch.reset(EVERY, state), warp.reset(EVERY, state)
        one, other = batch.step(action), warp.step(action)
        errors.append((one.next_obs - other.next_obs.cpu()).abs().amax(dim=1))
        assert torch.equal(one.terminated, other.terminated.cpu())
        assert torch.allclose(one.reward, other.reward.cpu(), atol=0.02)
        falls, (_, state) = falls + one.terminated.sum(), batch.reset(one.terminated)
    assert falls and torch.cat(errors).median() < 0.02 and torch.cat(errors).quantile(0.95) < 0.3


DOG = {"env": "Robot", "body": "dog.xml"}
# Each body costs seconds of compiling. Walker2d and HalfCheetah share Hopper's code.
TASKS = {
    "hopper": {"env": "Hopper", "algo": "ppo"},
    "ant": {"env": "Ant", "algo": "ppo"},
    "humanoid-direction": {"env": "HumanoidDirection", "algo": "amp"},
    "character-heading": {"env": "CharacterHeading", "algo": "amp"},
    "character-target": {"env": "CharacterTarget", "algo": "iccgan"},
    "character-track": {"env": "Character", "algo": "track", "expert": "stroll.bvh"},
    "character-add": {"env": "Character", "algo": "add", "expert": "stroll.bvh"},
    "robot-joystick": DOG | {"algo": "amp", "expert": "trot.pkl"},
    "robot-track": DOG | {"algo": "track", "expert": "trot.pkl"},
    "robot-add": DOG | {"algo": "add", "expert": "trot.pkl"},
}


@pytest.fixture(autouse=True)
def files():
    Path("dog.xml").write_text(robots.mjcf())
    robots.write_mimickit("trot.pkl", robots.trot()[0], loop=True)
    Path("stroll.bvh").write_text(mocap.bvh(seconds=1.0))


class HostReads(TorchFunctionMode):
    """Records the calls that would make the host wait for a GPU, or copy to it."""

    WAITING = (
        "item",
        "tolist",
        "numpy",
        "cpu",
        "nonzero",
        "__bool__",
        "__int__",
        "__float__",
        "tensor",
        "new_tensor",
    )

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        indices = args[1] if function.__name__ in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        if function.__name__ in self.WAITING or any(map(is_host_index, indices)):
            self.calls.append(function.__name__)
        return function(*args, **kwargs or {})


def is_host_index(index):
    """A mask must be counted on the host, and a list or an array must be copied from it."""
    if torch.is_tensor(index):
        return index.dtype == torch.bool
    return isinstance(index, list | np.ndarray)


def host_reads_in_a_rollout(learner, monkeypatch):
    mode = HostReads()

    def watched(function):
        def call(*args):
            with mode:
                return function(*args)

        return call

    collector = learner.collector
    with monkeypatch.context() as patch:
        for owner, name in ((collector, "decide"), (collector.env, "step"), (collector, "record")):
            patch.setattr(owner, name, watched(getattr(owner, name)))
        learner.collect()
    return mode.calls


def lower_a_little(sims):
    """Feet that only just touch the floor may have a contact in one precision alone."""
    sims.qpos[:, 2] -= 0.002


def twins(source, device):
    """The task on `mujoco.batch` and on Warp, with one model, one start and one goal."""
    warp = source.batched(4, physics="warp", device=device)
    engine = CpuPhysics(warp.physics.model, 4, threads=1)
    options = {"horizon": warp.horizon, "seed": 0, "device": torch.device("cpu")}
    batch = source.task.build(source.spec, engine, None, **options)
    for env in (batch, warp):
        env.events = [Event(lower_a_little, "reset")]  # each precision would draw other noise
        if source.reference:
            env.play_from_first_frames(torch.zeros(4, dtype=torch.long))
        env.reset(EVERY)
    if batch.goal:
        warp.goal.values = batch.goal.values.to(warp.goal.values)
    return batch, warp


def assert_steps_agree(source, device):
    """As in a rollout, Warp is reset after each step, with no simulation under the mask."""
    batch, warp = twins(source, device)
    generator = torch.Generator().manual_seed(0)
    for _ in range(4):
        action = 0.1 * torch.randn(4, source.spec.action_dim, generator=generator)
        expected = batch.step(action)
        step = warp.step(action)
        assert torch.equal(warp.reset(~EVERY)[0], step.next_obs)
        assert torch.equal(step.terminated.cpu(), expected.terminated)
        torch.testing.assert_close(step.reward.cpu(), expected.reward, atol=1e-3, rtol=0)
        torch.testing.assert_close(step.next_obs.cpu(), expected.next_obs, atol=1e-2, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_a_task_trains_on_warp_without_waiting_and_agrees_with_mujoco(task, device, monkeypatch):
    options = TINY | TASKS[task] | {"physics": "warp", "device": device, "rollout_steps": 3}
    with magail.Trainer(**options) as trainer:
        weight = trainer.algo.actor.linear.weight
        before = weight.clone()
        trainer.iterate()
        assert weight.isfinite().all() and not torch.equal(weight, before)
        assert host_reads_in_a_rollout(trainer.algo, monkeypatch) == []
        assert_steps_agree(trainer.source, device)


def test_the_watch_sees_the_reads_of_the_cpus_physics(monkeypatch):
    learner = magail.Trainer("Hopper", algo="ppo", **TINY).algo
    assert "numpy" in host_reads_in_a_rollout(learner, monkeypatch)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_training_resumes_on_warp_and_then_on_the_cpus_physics(cli, device):
    options = TINY | {"physics": "warp", "device": device, "rollout_steps": 4}
    options["deterministic"] = True  # or a GPU adds in another order each time
    magail.train(out="whole", steps=32, **options)
    magail.train(out="run", steps=16, **options)
    cli("train", "--out", "run", "--resume", "--steps", 32)
    assert same_weights("run/last.pth", "whole/last.pth")
    assert "resumed at step 32" in cli(
        "train", "--out", "run", "--resume", "--steps", 48, "--physics", "fast"
    )


def test_a_full_contact_buffer_stops_the_run(cli):
    words = [
        "train",
        "--env",
        "Character",
        "--algo",
        "ppo",
        "--physics",
        "warp",
        "--warp-contacts",
        1,
    ]
    status, _, err = cli.run([*words, *TINY_FLAGS, "--steps", 1])
    assert status == 1 and "Raise --warp-contacts from 1" in err


def test_a_diverged_simulation_is_marked_and_recovers_on_reset():
    warp = EnvSource("Humanoid").batched(4, physics="warp")
    warp.reset(EVERY)
    warp.physics.qvel[2, 8] = torch.nan
    diverged = warp.step(torch.zeros(4, 17)).diverged
    warp.reset(diverged)
    assert (
        diverged.tolist() == [False, False, True, False]
        and not warp.step(torch.zeros(4, 17)).diverged.any()
    )


def test_what_warp_cannot_run_is_refused(cli, monkeypatch, tmp_path):
    train = ["train", "--algo", "ppo", "--physics", "warp", *TINY_FLAGS]
    assert "CartPole-v1 is not one" in cli.refuses(*train, "--env", "CartPole")
    xml = EnvSource("Character").character.file.xml
    (tmp_path / "b.xml").write_text(
        xml.replace(
            "<default>", '<option><flag midphase="disable" override="enable"/></option><default>', 1
        )
    )
    assert "Warp cannot run this model" in cli.refuses(*train, "--body", "b.xml")
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert "pip install '.[warp]'" in cli.refuses(*train)


@pytest.mark.parametrize("device", DEVICES)
def test_deterministic_reaches_warp(device):
    options = {"physics": "warp", "device": device}
    envs = (EnvSource("Humanoid").batched(2, deterministic=on, **options) for on in (False, True))
    assert [bool(env.physics._model.opt.deterministic) for env in envs] == [False, True]


@pytest.mark.parametrize("device", DEVICES)
def test_randomised_models_and_delay_agree_with_mujoco_batch(device):
    options = {"random_friction": 0.5, "random_mass": 0.4, "random_com": 0.1, "random_gains": 0.5}
    source, results = EnvSource("Character"), []
    batch, warp = source.batched(4, threads=1), source.batched(4, physics="warp", device=device)
    warp.randomise(Randomisation(**options, action_delay=0.03), 0)
    batch.randomise(Randomisation(action_delay=0.03), 0)
    batch.delay.seconds = warp.delay.seconds.cpu().double()
    for name in (
        "geom_friction",
        "body_mass",
        "body_inertia",
        "body_ipos",
        "actuator_gainprm",
        "actuator_biasprm",
    ):
        batch.physics.model_field(name).copy_(warp.physics.model_field(name))
    batch.physics.model_changed()
    state = batch.reset(EVERY)[1][:1].expand(4, -1)
    for env in (batch, warp):
        env.reset(EVERY, state)
        steps = [env.step(torch.full((4, source.spec.action_dim), 0.1 * size)) for size in range(4)]
        results.append(steps[-1].next_state.cpu())
    assert (results[0] - results[1]).abs().mean() < 0.2 * results[0].std(dim=0).mean()


def test_a_contact_pairs_friction_is_randomised_on_warp():
    pair = '<contact><pair geom1="floor" geom2="trunk" friction="0.8 0.8"/></contact>'
    text = robots.mjcf().replace("<actuator>", f"{pair}<actuator>")
    text = text.replace('type="plane"', 'name="floor" type="plane"')
    Path("dog.xml").write_text(text.replace('type="box"', 'name="trunk" type="box"'))
    warp = EnvSource("Robot", {"body": "dog.xml"}).batched(4, physics="warp")
    warp.randomise(Randomisation(random_friction=0.5), 0)
    factors = warp.physics.model_field("geom_friction")[:, -1, :1]
    frictions = warp.physics.model_field("pair_friction")[:, 0, :2]
    assert factors.std() > 0.05 and torch.allclose(frictions, 0.8 * factors)
