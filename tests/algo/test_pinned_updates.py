"""One update of each preset, by what it does to the weights. A clean-up must not change these.

After a change that is meant to, run this file as a script to record them again.
"""

import json
import os
import tempfile

import numpy as np
import pytest
import robots
import torch
from agents import walkers
from support import ROOT, TINY, Slider, random_episodes, slider_expert

import magail

RECORD = ROOT / "tests/stored/preset_updates.json"
SPREAD = "mpe2.simple_spread_v4:parallel_env"
# SOAP's first bases magnify the rounding, which differs between processors.
SMALL = TINY | {"optimizer": "adam", "check": "off", "disc_gru": 8}
CASES = [
    *(("Humanoid", algo) for algo in ("magail", "gail", "airl", "bc", "ppo")),
    *((env, "magail") for env in ("Hopper", "HalfCheetah", "Walker2d", "Ant", "Slider")),
    *((env, "amp") for env in ("HumanoidDirection", "Character", "CharacterHeading")),
    ("CharacterTarget", "iccgan"),
    *(("Robot", algo) for algo in ("track", "add", "amp")),
    (SPREAD, "magail"),
    ("Crowd", "magail"),
]


def inputs_of(env):
    if env in ("Hopper", "HalfCheetah", "Walker2d", "Ant"):
        return {"env": env, "expert": random_episodes(f"{env}-v5", 1), "absorbing": False}
    if env == "Slider":
        return {"env": Slider, "expert": slider_expert(2)}
    if env == "Robot":
        with open("dog.urdf", "w") as file:
            file.write(robots.urdf())
        robots.write_mimickit("trot.pkl", robots.trot()[0])
        return {"env": env, "body": "dog.urdf", "expert": "trot.pkl"}
    if env == SPREAD:
        expert = magail.collect(lambda obs: dict.fromkeys(obs, 1), env=env, episodes=1)
        return {"env": env, "expert": expert}
    if env == "Crowd":
        np.savetxt("tracks.txt", walkers(4, 12))
        return {"env": env, "expert": "tracks.txt"}
    return {"env": env}


def changes(env, algo):
    """For each network, the size of its change and that change's projection on a fixed vector."""

    def weights():
        parts = trainer.algo.parts().items()
        networks = {name: part for name, part in parts if isinstance(part, torch.nn.Module)}
        flat = torch.nn.utils.parameters_to_vector
        return {name: flat(one.parameters()).detach().double() for name, one in networks.items()}

    with magail.Trainer(algo=algo, **SMALL, **inputs_of(env)) as trainer:
        before = weights()
        trainer.iterate()
        after = weights()
    found = {}
    for name in before:
        change = after[name] - before[name]
        projection = change @ torch.arange(len(change)).double().cos()
        found[name] = [float(f"{value:.5g}") for value in (change.norm(), projection)]
    return found


@pytest.mark.parametrize(("env", "algo"), CASES)
def test_one_update_moves_the_weights_as_recorded(env, algo):
    recorded = json.loads(RECORD.read_text())[f"{env} {algo}"]
    found = changes(env, algo)
    assert found.keys() == recorded.keys()
    for name, (size, projection) in recorded.items():
        assert found[name] == pytest.approx([size, projection], abs=0.02 * size), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        lines = [f'"{env} {algo}": {json.dumps(changes(env, algo))}' for env, algo in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
