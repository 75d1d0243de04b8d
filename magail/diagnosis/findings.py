"""What the check and the diagnosis find, and the run's record of it."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path

from magail.base import storage

FILE = "warnings.json"
STORED_KEYS = ("kind", "evidence", "remedy", "steps", "giveaways")  # of a Finding's fields


@dataclass(frozen=True)
class Finding:
    """A fault of the data or of training, in sentences for the user."""

    kind: str  # such as time-step
    evidence: str
    remedy: str
    steps: int = 0  # 0 before training
    largest_gaps: tuple[str, ...] = ()  # the features in which the policy is least like the expert

    def __str__(self) -> str:
        text = f"[{self.kind}] {self.evidence} {self.remedy}"
        if self.largest_gaps:
            text += f" What gives the policy away: {'; '.join(self.largest_gaps)}."
        return text


def write_findings(folder: Path, findings: list[Finding]) -> None:
    """Replace the findings in a run's folder."""
    rows = [dict(zip(STORED_KEYS, astuple(finding), strict=True)) for finding in findings]
    content = storage.stamp(storage.WARNINGS) | {"warnings": rows}
    storage.write_atomically(folder / FILE, json.dumps(content, indent=1).encode())


def read_findings(folder: Path) -> list[Finding]:
    """The findings in a run's folder, which may have none."""
    path = folder / FILE
    if not path.exists():
        return []
    findings = []
    with storage.reading(path, "a run's warnings"):
        content = json.loads(path.read_bytes())
        storage.check_version(path, storage.WARNINGS, content["version"])
        for row in content["warnings"]:
            kind, evidence, remedy, steps, gaps = (row[key] for key in STORED_KEYS)
            findings.append(Finding(str(kind), str(evidence), str(remedy), int(steps), tuple(gaps)))
    return findings
