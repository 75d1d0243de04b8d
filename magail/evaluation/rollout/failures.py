"""Where in its clips a tracking policy falls, and where it skips a move."""

import contextlib
from typing import NamedTuple, cast

import torch
from torch import Tensor

from magail.algo.networks.actor import Actor
from magail.algo.threads import torch_threads
from magail.envs.source import EnvSource
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.tracking import TrackingTask
from magail.evaluation.rollout.batched import TOGETHER

NOT_SKIPPING = -1  # in place of a row of the reference


class Failure(NamedTuple):
    """A fall, or the beginning of a move that was skipped."""

    episode: int
    row: int  # of the reference
    fell: bool


def failures_of(
    source: EnvSource, actor: Actor, episodes: int, seed: int, threads: int
) -> list[Failure]:
    """Play the episodes of `play_body` to their clips' ends, whatever happens in them."""
    count = min(episodes, TOGETHER)
    env = source.batched(count, physics="exact", seed=seed, threads=threads, device=actor.device)
    task = cast(TrackingTask, env)
    task.randomise(Randomisation(may_skip_moves=True), seed)
    failures = []
    with contextlib.closing(task), torch_threads(1):
        for first in range(0, episodes, count):
            failures += _play_through(task, actor, first)
    return [failure for failure in failures if failure.episode < episodes]


@torch.no_grad()
def _play_through(task: TrackingTask, actor: Actor, first: int) -> list[Failure]:
    """An episode in each simulation, with the numbers from `first` on.

    A body that falls is put back on the reference. One that is falling is far from the clip too,
    so a skipped move counts only once the body has come through it.
    """
    clips = (first + torch.arange(task.num_envs)) % len(task.reference.names)
    lengths = task.reference.played_steps(task.dt)[clips]
    task.play_from_first_frames(clips)
    obs, _ = task.reset(torch.ones(task.num_envs, dtype=torch.bool))
    skipping_since = torch.full_like(clips, NOT_SKIPPING)
    failures = []

    def note(mask: Tensor, rows: Tensor, fell: bool) -> None:
        for index in mask.nonzero()[:, 0].tolist():
            failures.append(Failure(first + index, int(rows[index]), fell))

    for age in range(1, int(lengths.max()) + 1):
        step = task.step(actor(obs))
        obs = step.next_obs
        rows = task.frame.cpu()
        playing = age <= lengths
        fell = (step.terminated | step.diverged).cpu()
        note(playing & fell, rows, fell=True)

        skips = task.skips_move().cpu() & playing & ~fell
        begins = skips & (skipping_since == NOT_SKIPPING)
        skipping_since = torch.where(begins, rows, skipping_since)
        is_over = ~skips | (age == lengths)
        note(is_over & ~fell & (skipping_since != NOT_SKIPPING), skipping_since, fell=False)
        skipping_since = skipping_since.masked_fill(is_over, NOT_SKIPPING)

        if fell.any():
            task.play_from(task.frame)
            obs, _ = task.reset(fell)
    return failures
