"""Steps a second and memory of MAGAIL or AMP, against their baselines. Needs a quiet machine."""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import torch

import magail
from magail.base.cores import usable_cores
from magail.config.run import preset

from .common import data_folder, hardware, print_table


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def ours(out: str | None, **options: Any) -> float:
    """A real run, with its logging, saving and periodic evaluation."""
    memory: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        run = magail.train(
            out=out or folder,
            quiet=True,
            callback=lambda _: memory.append(resident_mb()),
            **options,
        )
    seconds = run.metrics["seconds"]
    quarter = max(len(memory) // 4, 1)
    print(
        f"{run.steps:,} steps in {seconds:.0f} s, "
        f"{run.metrics['Time/physics_seconds'] / seconds:.0%} of it physics"
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    by_quarter = ", ".join(f"{max(memory[i * quarter :][:quarter]):.0f}" for i in range(4))
    print(f"memory in MB: {peak:.0f} at the peak, and by quarter of the run {by_quarter}")
    return run.steps / seconds


def gymnasium_stepping(seconds: float) -> float:
    envs = gymnasium.make_vec("Humanoid-v5", 8, vectorization_mode="sync")
    envs.reset(seed=0)
    action = envs.action_space.sample()
    steps = 0
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        envs.step(action)
        steps += 8
    return steps / (time.perf_counter() - started)


def stable_baselines(make: Callable[[], gymnasium.Env], callback: Any, subprocesses: bool) -> float:
    """Their PPO with the networks, rollout size, epochs and minibatches of our preset."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    envs = (SubprocVecEnv if subprocesses else DummyVecEnv)([make] * 8)
    own = preset("HumanoidDirection-v0", ["magail", "amp"])
    rollout = own["num_envs"] * own["rollout_steps"]
    networks = {"net_arch": own["hidden"], "activation_fn": torch.nn.SiLU}
    ppo = PPO(
        "MlpPolicy",
        envs,
        n_steps=rollout // 8,
        batch_size=own["minibatch_size"],
        n_epochs=4,
        policy_kwargs=networks,
    )
    started = time.perf_counter()
    ppo.learn(3 * rollout, callback)
    rate = 3 * rollout / (time.perf_counter() - started)
    envs.close()
    return rate


def amp_baselines(clips: Path) -> dict[str, float]:
    from magail.sb3 import AMPCallback, AMPWrapper, MotionPrior

    prior = MotionPrior("HumanoidDirection", clips)
    torch.set_num_threads(usable_cores())

    def plain() -> gymnasium.Env:
        return gymnasium.make("magail.envs:HumanoidDirection-v0")

    def wrapped() -> gymnasium.Env:
        return AMPWrapper(plain(), prior)

    return {
        "Stable-Baselines3 with our adapters, DummyVecEnv": stable_baselines(
            wrapped, AMPCallback(prior), False
        ),
        "The same, SubprocVecEnv": stable_baselines(wrapped, AMPCallback(prior), True),
        "Its PPO alone, with no discriminator, DummyVecEnv": stable_baselines(plain, None, False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["magail", "amp"])
    parser.add_argument("--steps", help="By default the whole preset run.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="Keep our run in this folder.")
    args = parser.parse_args()
    print(hardware())
    if args.method == "magail":
        file = data_folder() / "demos/humanoid_runner/states.pth"
        rate = ours(
            args.out, env="Humanoid", expert=file, task_weight=0, steps=args.steps, seed=args.seed
        )
        others = {"Gymnasium merely stepping 8 envs": gymnasium_stepping(10)}
    else:
        clips = data_folder() / "motion/accad"
        rate = ours(
            args.out,
            env="HumanoidDirection",
            expert=clips,
            algo="amp",
            steps=args.steps,
            seed=args.seed,
        )
        others = amp_baselines(clips)
    rows = [[name, f"{other:,.0f}", f"{rate / other:.1f}"] for name, other in others.items()]
    print_table(
        ["What", "Steps/s", "Ours is faster by"],
        [[f"magail, {args.method}", f"{rate:,.0f}", ""], *rows],
    )


if __name__ == "__main__":
    main()
