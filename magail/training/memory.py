"""An estimate of a run's memory, from its options."""

import itertools
from collections.abc import Sequence

from magail.algo.learner import Learner
from magail.base import memory
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.skeleton import Motion
from magail.config.run import Config
from magail.envs.gym.spaces import width
from magail.envs.source import EnvSource
from magail.experts.reference import check_room

FLOAT = 4
BATCHED_ENV, PLAIN_ENV = 8_000, 20_000  # bytes, at least
ROLLOUT_COPIES = (
    4  # of a sample's observation: as collected, after the step, normalised, and chosen
)
WEIGHT_COPIES = 6  # of a weight: itself, its average, its gradient twice, and Adam's two moments


def estimate(config: Config, source: EnvSource, method: type[Learner]) -> dict[str, float]:
    """Bytes, by the options that decide them. It errs low, so that no run that fits is refused."""
    ppo, disc, spec = config.ppo, config.disc, source.spec
    seen, samples = (
        ppo.history * (spec.sensor_dim or spec.state_dim),
        ppo.num_envs * ppo.rollout_steps,
    )
    recorded = width(spec.obs_parts) if spec.turns else spec.state_dim

    def network(inputs: int, hidden: tuple[int, ...], gru: int, optimizer: str) -> float:
        shapes = [
            *itertools.pairwise((gru or inputs, *hidden)),
            (3 * gru, gru + inputs * bool(gru)),
        ]
        bases = sum(2 * (a * a + b * b) for a, b in shapes) if optimizer == "soap" else 0
        return FLOAT * (WEIGHT_COPIES * sum(a * b for a, b in shapes) + bases)

    activations = 2 * max(ppo.hidden, default=0) + ppo.gru * ppo.history
    sizes = {
        "--num-envs": ppo.num_envs * (BATCHED_ENV if source.task else PLAIN_ENV) * method.uses_env,
        "--num-envs times --rollout-steps": FLOAT
        * samples
        * (ROLLOUT_COPIES * max(seen, recorded) + activations),
        "--hidden or --gru": 2 * network(seen, ppo.hidden, ppo.gru, ppo.optimizer),
        "--minibatch-size": FLOAT * min(ppo.minibatch_size, samples) * 4 * sum(ppo.hidden),
        "--rehearse": FLOAT * ppo.rehearse * ROLLOUT_COPIES * recorded,
    }
    if "batch_size" in method.options and method.expert_kind != "none":
        row, gru = 2 * spec.state_dim, disc.disc_gru * ("disc_gru" in method.options)
        kind = ppo.optimizer if disc.disc_optimizer == "same" else disc.disc_optimizer
        rows = 4 * disc.epoch_disc * row + 6 * (sum(disc.disc_hidden) + gru)
        sizes["--batch-size or --epoch-disc"] = FLOAT * disc.batch_size * rows
        sizes["--replay-size"] = FLOAT * disc.replay_size * row
        sizes["--disc-hidden or --disc-gru"] = network(row, disc.disc_hidden, gru, kind)
    return sizes


def check_memory(config: Config, source: EnvSource, method: type[Learner]) -> None:
    if config.run.device == "cpu":
        sizes = estimate(config, source, method)
        memory.require(
            sum(sizes.values()), "This run", f"Lower {max(sizes, key=sizes.__getitem__)}."
        )


def check_reference_memory(
    config: Config, source: EnvSource, method: type[Learner], clips: Sequence[Motion | Clip]
) -> None:
    """Refuse `clips` whose reference would not fit beside the rest of the run."""
    on_cpu = config.run.device == "cpu"
    other_bytes = sum(estimate(config, source, method).values()) if on_cpu else 0.0
    check_room(clips, source, config.run, other_bytes)
