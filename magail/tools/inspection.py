"""`inspect`: what a file holds, and whether it fits an env."""

from pathlib import Path

from magail.diagnosis.contents import describe_file
from magail.envs.source import EnvSource
from magail.evaluation.metrics.returns import Scores
from magail.scenarios.base import ExpertFiles
from magail.scenarios.choice import scenario_of


def inspect(
    path: Path | str,
    source: EnvSource | None = None,
    mapping: Path | str | None = None,
    clip_fps: float = 0.0,
) -> Scores:
    """What `inspect --json` prints. With a `source`, the file is tried on that env."""
    files = ExpertFiles(mapping=mapping, clip_fps=clip_fps)
    if source is None:
        return describe_file(path, files.options())
    return scenario_of(source).inspect(path, files)
