"""Whether a run checks its data before training, and what it does with the findings."""

from magail.base.errors import InputError
from magail.diagnosis.check_data import NEEDS_ABSORBING
from magail.diagnosis.findings import Finding
from magail.training.settings import Settings


def check_data(settings: Settings) -> list[Finding]:
    """The findings on a new run's loaded data. With `--check strict`, a fault of it is refused."""
    run = settings.config.run
    disc = settings.config.disc
    expert = settings.scenario.expert
    if expert is None or run.check == "off" or settings.steps_done:
        return []
    could_absorb = "absorbing" in settings.method.options and bool(disc.imitation_weight)
    findings = settings.scenario.check_expert(endings=could_absorb and not disc.absorbing)
    faults = [finding for finding in findings if finding.kind != NEEDS_ABSORBING]
    if faults and run.check == "strict":
        names = ", ".join(file["name"] for file in expert.files[:3])
        raise InputError(f"{names} failed the check before training: {' '.join(map(str, faults))}")
    return findings
