"""Whether a run checks its data before training, and what it does with the findings."""

from typing import Any

import torch

from magail.base.errors import InputError
from magail.diagnosis.check_data import NEEDS_ABSORBING, check_endings, check_expert
from magail.diagnosis.findings import Finding
from magail.envs.source import EnvSource
from magail.envs.teams.source import TeamSource
from magail.training.settings import Settings
from magail.training.teams import check_teams


def check_data(settings: Settings, source: EnvSource, expert: Any) -> list[Finding]:
    """With `--check strict`, a fault of the data is refused."""
    run, disc = settings.config.run, settings.config.disc
    if expert is None or run.check == "off" or source.plays_batched or settings.steps_done:
        return []
    could_absorb = "absorbing" in settings.method.options and bool(disc.imitation_weight)
    endings = could_absorb and not disc.absorbing
    if isinstance(source, TeamSource):
        findings = check_teams(source, expert, endings)
    else:
        with torch.random.fork_rng(devices=[]):
            findings = check_expert(source, expert.data)
        findings += check_endings(expert.data.terminating_share) if endings else []
    faults = [finding for finding in findings if finding.kind != NEEDS_ABSORBING]
    if faults and run.check == "strict":
        names = ", ".join(file["name"] for file in expert.files[:3])
        raise InputError(f"{names} failed the check before training: {' '.join(map(str, faults))}")
    return findings
