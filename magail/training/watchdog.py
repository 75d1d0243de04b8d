"""A run's warnings: from the check and the diagnosis to the terminal and the run folder."""

import dataclasses
import sys
from pathlib import Path
from typing import cast

from tqdm import tqdm

from magail.algo.learner import Metrics
from magail.algo.multi_agent.learner import Teams
from magail.base.terminal import printable
from magail.diagnosis.findings import Finding, read_findings, write_findings
from magail.diagnosis.measurements import Measurements
from magail.diagnosis.rules import Diagnosis
from magail.envs.teams.source import TeamSource
from magail.training.logger import read_numbers
from magail.training.teams import TeamMeasurements
from magail.training.trainer import Trainer


class RunMeasurements(Measurements):
    def __init__(self, trainer: Trainer) -> None:
        data = trainer.expert.data if trainer.expert else None
        super().__init__(trainer.algo, trainer.source, data, trainer.config.run.physics)


def _measurements(trainer: Trainer) -> Measurements | TeamMeasurements:
    if isinstance(trainer.algo, Teams):
        return TeamMeasurements.of(trainer.algo, cast(TeamSource, trainer.source))
    return RunMeasurements(trainer)


class Watchdog:
    """Made once the run's log is open. A resumed run goes on from what is in the folder."""

    def __init__(self, trainer: Trainer, folder: Path) -> None:
        self.folder, self.measurements = folder, _measurements(trainer)
        self.findings = [one for one in read_findings(folder) if one.steps <= trainer.algo.steps]
        known = {one.kind for one in self.findings}
        self.diagnosis = Diagnosis(self.measurements.ending_is_falling, known)
        for row in read_numbers(folder / "progress.csv"):
            self.diagnosis.remember(row)
        self._report([one for one in trainer.findings if one.kind not in known])

    def watch(self, metrics: Metrics, steps: int) -> Metrics:
        """Take an update's metrics, and return more to log with them."""
        measured = self.measurements.measure(metrics)
        if found := self.diagnosis.observe({"steps": steps} | metrics | measured):
            largest_gaps = self.measurements.largest_gaps()
            self._report([dataclasses.replace(one, largest_gaps=largest_gaps) for one in found])
        return measured

    def _report(self, findings: list[Finding]) -> None:
        for finding in findings:
            when = f" at step {finding.steps:,}" if finding.steps else ""
            tqdm.write(printable(f"warning{when}: {finding}", sys.stderr), file=sys.stderr)
        self.findings += findings
        write_findings(self.folder, self.findings)
