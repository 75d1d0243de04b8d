"""A run's warnings: from the check and the diagnosis to the terminal and the run folder."""

import dataclasses
import sys
from pathlib import Path

from tqdm import tqdm

from magail.algo.learner import Metrics
from magail.base.terminal import printable
from magail.diagnosis.findings import Finding, read_findings, write_findings
from magail.diagnosis.rules import Diagnosis
from magail.training.logger import read_numbers
from magail.training.trainer import Trainer


class Watchdog:
    """Diagnoses a run as it goes.

    It is made once the log in `folder` is open. A resumed run goes on from what is there.

    Attributes:
        findings: All that has been reported.
    """

    def __init__(self, trainer: Trainer, folder: Path) -> None:
        self.folder = folder
        self.tally = trainer.tally
        self.measurements = trainer.scenario.measurements(trainer.algo, trainer.config.run.physics)
        self.findings = [one for one in read_findings(folder) if one.steps <= trainer.algo.steps]
        known = {one.kind for one in self.findings}
        self.diagnosis = Diagnosis(self.measurements.ending_is_falling, known)
        for row in read_numbers(folder / "progress.csv"):
            self.diagnosis.remember(row)
        self._report([one for one in trainer.findings if one.kind not in known])

    def watch(self, metrics: Metrics, steps: int) -> Metrics:
        """Take an update's metrics, and return more to log with them."""
        with self.tally.counting():
            measured = self.measurements.measure(metrics)
        found = self.diagnosis.observe({"steps": steps} | metrics | measured)
        if found:
            largest_gaps = self.measurements.largest_gaps()
            self._report([dataclasses.replace(one, largest_gaps=largest_gaps) for one in found])
        return measured

    def report_once(self, finding: Finding) -> None:
        """Report a fault that was found elsewhere, unless one of its kind has been."""
        if all(one.kind != finding.kind for one in self.findings):
            self._report([finding])

    def _report(self, findings: list[Finding]) -> None:
        for finding in findings:
            when = f" at step {finding.steps:,}" if finding.steps else ""
            tqdm.write(printable(f"warning{when}: {finding}", sys.stderr), file=sys.stderr)
        self.findings += findings
        write_findings(self.folder, self.findings)
