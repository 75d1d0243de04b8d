"""`collect` to a file: demonstrations, or the policy's motion as an animation."""

from pathlib import Path
from typing import Any

import numpy as np

from magail.algo.learner import read_model
from magail.base.errors import InputError
from magail.base.storage import check_ending, keep_aside
from magail.buffers.formats.agents import TeamDemonstrations
from magail.evaluation.scoring import collect, record

from .animation import WRITERS, is_animation, write_animation


def collect_file(model: Path | str, out: Path | str, **options: Any) -> dict[str, Any]:
    """The keywords are `collect`'s. An animation is of one episode by default."""
    out = Path(out)
    of_teams = out.suffix.lower() == ".pkl" and "roster" in read_model(Path(model))
    check_ending(
        out,
        (".pth", ".pt", *[".pkl"] * of_teams, *WRITERS),
        "a file of demonstrations or an animation",
    )
    if is_animation(out):
        return _animations(model, out, **{"episodes": 1} | options)
    demos = collect(model, **options)
    kept = keep_aside(out)
    demos.save(out)
    count = len(demos.episodes if isinstance(demos, TeamDemonstrations) else demos.lengths)
    result = {"wrote": str(out), "episodes": count, "return_mean": demos.return_mean}
    return result | ({"kept the earlier file as": str(kept)} if kept else {})


def _animations(model: Path | str, out: Path, **options: Any) -> dict[str, Any]:
    if options.pop("full_observation", False):
        raise InputError(f"{out} holds poses and no observations. Leave out --full-observation.")
    source, episodes = record(model, needs_body=True, **options)
    assert source.rig is not None
    numbered = [out.with_stem(f"{out.stem}-{number + 1}") for number in range(len(episodes))]
    paths = numbered if len(episodes) > 1 else [out]
    kept = [str(aside) for aside in map(keep_aside, paths) if aside]
    for path, episode in zip(paths, episodes, strict=True):
        write_animation(path, source.rig, episode.qpos.numpy(), 1 / source.spec.dt)
    result = {
        "wrote": ", ".join(map(str, paths)),
        "episodes": len(episodes),
        "seconds": sum(len(episode.poses) - 1 for episode in episodes) * source.spec.dt,
        "return_mean": float(np.mean([sum(episode.rewards) for episode in episodes])),
    }
    return result | ({"kept the earlier file as": ", ".join(kept)} if kept else {})
