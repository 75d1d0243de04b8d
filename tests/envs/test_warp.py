"""MuJoCo Warp against `mujoco.batch`. One worker runs these, so that kernels compile once."""

import sys

import pytest
import torch
from support import TINY, TINY_FLAGS, same_weights
from torch.overrides import TorchFunctionMode

import magail
from magail.envs import EnvSource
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
        masked = any(torch.is_tensor(one) and one.dtype == torch.bool for one in indices)
        self.calls += [function.__name__] * (function.__name__ in self.WAITING or masked)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("env", "algo"), [("HumanoidDirection", "amp"), ("CharacterTarget", "iccgan")]
)
def test_a_rollouts_steps_never_read_from_the_device(env, algo, monkeypatch):
    def reads(physics):
        learner = magail.Trainer(
            env, algo=algo, physics=physics, **TINY | {"rollout_steps": 3}
        ).algo
        mode = HostReads()

        def watched(function):
            def call(*args):
                with mode:
                    return function(*args)

            return call

        collector = learner.collector
        for owner, name in ((collector, "_act"), (collector.env, "step"), (collector, "_record")):
            monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
        learner.collect()
        return mode.calls

    assert reads("warp") == [] and reads("fast")


@pytest.mark.parametrize("device", DEVICES)
def test_training_resumes_on_warp_and_then_on_the_cpus_physics(cli, device):
    options = TINY | {"physics": "warp", "device": device, "rollout_steps": 4}
    magail.train(out="whole", steps=32, **options)
    magail.train(out="run", steps=16, **options)
    cli("train", "--out", "run", "--resume", "--steps", 32)
    assert device == "cuda" or same_weights("run/last.pth", "whole/last.pth")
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
    batch._delay = warp._delay.cpu().double()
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
