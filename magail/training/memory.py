"""An estimate of a run's memory, from its options."""

import itertools

from magail.algo.learner import Learner
from magail.base import memory
from magail.config.run import Config
from magail.envs.gym.spaces import width
from magail.envs.source import EnvSource

FLOAT = 4  # bytes
BATCHED_ENV = 8_000  # bytes, at least
PLAIN_ENV = 20_000
ROLLOUT_COPIES = 4  # of an observation: as collected, after the step, normalised, and chosen
WEIGHT_COPIES = 6  # of a weight: itself, its average, its gradient twice, and Adam's two moments


def estimate(config: Config, source: EnvSource, method: type[Learner]) -> dict[str, float]:
    """Bytes, by the options that decide them. It errs low, so that no run that fits is refused."""
    ppo = config.ppo
    spec = source.spec
    inputs = ppo.history * (spec.sensor_dim or spec.state_dim)
    samples = ppo.num_envs * ppo.rollout_steps
    recorded = width(spec.obs_parts) if spec.turns else spec.state_dim
    activations = 2 * max(ppo.hidden, default=0) + ppo.gru * ppo.history
    sample_floats = ROLLOUT_COPIES * max(inputs, recorded) + activations
    env_bytes = BATCHED_ENV if source.task else PLAIN_ENV
    sizes: dict[str, float] = {
        "--num-envs": ppo.num_envs * env_bytes if method.uses_env else 0,
        "--num-envs times --rollout-steps": FLOAT * samples * sample_floats,
        "--hidden or --gru": 2 * _network_bytes(inputs, ppo.hidden, ppo.gru, ppo.optimizer),
        "--minibatch-size": FLOAT * min(ppo.minibatch_size, samples) * 4 * sum(ppo.hidden),
        "--rehearse": FLOAT * ppo.rehearse * ROLLOUT_COPIES * recorded,
    }
    if "batch_size" in method.options and method.expert_kind != "none":
        sizes |= _discriminator_bytes(config, 2 * spec.state_dim, method)
    return sizes


def _discriminator_bytes(config: Config, inputs: int, method: type[Learner]) -> dict[str, float]:
    disc = config.disc
    gru = disc.disc_gru if "disc_gru" in method.options else 0
    optimizer = config.ppo.optimizer if disc.disc_optimizer == "same" else disc.disc_optimizer
    row_floats = 4 * disc.epoch_disc * inputs + 6 * (sum(disc.disc_hidden) + gru)
    return {
        "--batch-size or --epoch-disc": FLOAT * disc.batch_size * row_floats,
        "--replay-size": FLOAT * disc.replay_size * inputs,
        "--disc-hidden or --disc-gru": _network_bytes(inputs, disc.disc_hidden, gru, optimizer),
    }


def _network_bytes(inputs: int, hidden: tuple[int, ...], gru: int, optimizer: str) -> float:
    shapes = list(itertools.pairwise((gru or inputs, *hidden)))
    if gru:
        shapes.append((3 * gru, gru + inputs))
    floats = WEIGHT_COPIES * sum(rows * columns for rows, columns in shapes)
    if optimizer == "soap":  # a covariance and a basis for each side of a matrix
        floats += sum(2 * (rows**2 + columns**2) for rows, columns in shapes)
    return FLOAT * floats


def check_memory(config: Config, source: EnvSource, method: type[Learner]) -> None:
    """Refuse a run on the CPU that would not fit, and name the option that costs the most."""
    if config.run.device == "cpu":
        sizes = estimate(config, source, method)
        largest = max(sizes, key=sizes.__getitem__)
        memory.require(sum(sizes.values()), "This run", f"Lower {largest}.")


def reserved_bytes(config: Config, source: EnvSource, method: type[Learner]) -> float:
    """What a run takes of the machine's own memory, beside its data."""
    if config.run.device != "cpu":
        return 0.0
    return sum(estimate(config, source, method).values())
