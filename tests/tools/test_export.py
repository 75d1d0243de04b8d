"""An exported policy gives `load_policy`'s actions, with onnxruntime alone."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import ROOT, TINY, Slider, finish, start

import magail

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


def dict_slider():
    space = spaces.Dict({"x": spaces.Box(-9, 9, (1,)), "side": spaces.Discrete(2)})
    return gymnasium.wrappers.TransformObservation(
        Slider(), lambda x: {"x": x, "side": int(x[0] > 0)}, space
    )


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("HumanoidDirection", {}),
        ("CartPole", {}),
        (dict_slider, {}),
        ("Hopper", {"history": 3}),
        ("CharacterTarget", {"history": 4, "gru": 8, "observe": "links"}),
    ],
    ids=["steered", "discrete", "dict", "window", "gru"],
)
@pytest.mark.slow
def test_every_kind_of_policy_matches_in_batches_of_any_size(env, options):
    trainer = magail.Trainer(env, algo="ppo", **TINY | options)
    trainer.iterate()
    torch.nn.init.normal_(
        trainer.algo.policy.linear.weight, std=0.3
    )  # so that actions are not near 0
    magail.export(trainer.save("."), "p.onnx", env=env)
    session, policy = onnxruntime.InferenceSession("p.onnx"), magail.load_policy("model.pth")
    about = session.get_modelmeta().custom_metadata_map
    assert (
        session.get_inputs()[0].type == "tensor(float)"
        and str(ROOT).encode() not in Path("p.onnx").read_bytes()
    )
    for count in (1, 5):
        envs = gymnasium.vector.SyncVectorEnv([trainer.source.plain] * count)
        obs, size = envs.reset(seed=0)[0], int(about["memory_size"])
        memory = {"memory": np.zeros((count, size), np.float32)} if size else {}
        policy.reset()
        for _ in range(8):
            each = gymnasium.vector.utils.iterate(envs.observation_space, obs)
            rows = np.float32([spaces.flatten(envs.single_observation_space, one) for one in each])
            action, *rest = session.run(None, {"obs": rows} | memory)
            memory, expected = dict(zip(memory, rest, strict=True)), policy(obs)
            assert action.dtype == expected.dtype and action == pytest.approx(expected, abs=1e-4)
            obs = envs.step(action)[0]
        assert np.abs(action).max() > 0.01 or env == "CartPole"
    assert json.loads(about["observation_layout"])["shape"] == [rows.shape[1]]


@pytest.mark.slow
def test_the_example_runs_the_shipped_model_without_torch(cli):
    cli("export", "--model", ROOT / "weights/model.pth", "--out", "policy.onnx")
    code = (
        f"import runpy, sys; runpy.run_path({str(ROOT / 'docs/examples/run_onnx.py')!r}); assert "
        "'torch' not in sys.modules"
    )
    assert float(re.search(r"return ([\d.]+)", finish(start("-c", code)))[1]) > 5000


def test_a_model_is_never_written_over(cli):
    assert "ONNX file" in cli.refuses(
        "export", "--model", ROOT / "weights/model.pth", "--out", "m.pth"
    )
