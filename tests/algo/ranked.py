"""Run by each of two ranks, for test_distributed.py. It saves what the rank ends up with."""

import sys

import torch
from support import TINY, Slider, slider_expert

import magail
from magail.algo import dac, distributed
from magail.algo.pretrain import inverse_dynamics

# One batch an epoch, as the order of the samples differs between one process and two.
WHOLE_BATCH = TINY | {"minibatch_size": 64, "expert_start_prob": 0.5, "hold_actions": 1}
WHOLE_BATCH |= {"optimizer": "adam"}  # SOAP's first bases would magnify the rounding
SLIDER_STATES = [{"obs": episode["obs"]} for episode in slider_expert(3)]
METHODS = {
    "magail": {
        "env": "Humanoid",
        "threads": 2,
        "optimizer": "soap",
        "epoch_ppo": 12,
        "rehearse": 8,
    },
    "airl": {"env": "Humanoid", "algo": "airl"},
    "bc": {"env": "Humanoid", "algo": "bc"},
    # From states alone, so with the inverse model, which learns beside the actor in a thread.
    "dac": {"env": Slider, "expert": SLIDER_STATES, "algo": "dac", "threads": 2},
    "amp": {"env": "HumanoidDirection", "algo": "amp"},
    "iccgan": {"env": "CharacterHeading", "algo": "iccgan", "disc_gru": 8, "rehearse": 8},
}


def weights(algo):
    modules = {
        name: part for name, part in algo.parts().items() if isinstance(part, torch.nn.Module)
    }
    found = {
        f"{name}.{key}": value
        for name, part in modules.items()
        for key, value in part.state_dict().items()
    }
    return found | {"lr": torch.tensor(algo.optim_actor.lr), "steps": torch.tensor(algo.steps)}


def update_on(algo, policy_rows, expert_rows):
    algo.update_disc(policy_rows, expert_rows)
    algo.update_ppo(algo.rewards()[0])


def main(folder):
    dac.WARMUP_STEPS = 64
    dac.WARMUP_UPDATES = 5
    inverse_dynamics.WARMUP_UPDATES = 5
    saved = {}
    for name, options in METHODS.items():
        trainer = magail.Trainer(**TINY | options)
        trainer.train(192)
        saved[name] = weights(trainer.algo)
        saved[name]["total_steps"] = torch.tensor(trainer.total_steps)
    algo = magail.Trainer("Humanoid", **WHOLE_BATCH).algo
    algo.collect()
    saved["buffer"] = {
        key: value for key, value in vars(algo.buffer).items() if torch.is_tensor(value)
    }
    saved["rows"] = (algo.sample_policy(16), algo.sample_expert(16))
    update_on(algo, *saved["rows"])
    torch.save(saved | {"updated": weights(algo)}, f"{folder}/{distributed.rank()}.pth")


if __name__ == "__main__":
    main(sys.argv[1])
