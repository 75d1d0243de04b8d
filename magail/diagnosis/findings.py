"""What the check and the diagnosis find, and the run's record of it."""

import json
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from magail.base import storage

FILE = "warnings.json"
STORED_KEYS = ("kind", "evidence", "remedy", "steps", "giveaways")  # of a Finding's fields


@dataclass(frozen=True)
class Finding:
    kind: str  # such as time-step
    evidence: str
    remedy: str
    steps: int = 0  # 0 before training
    largest_gaps: tuple[str, ...] = ()  # the features in which the policy is least like the expert

    def __str__(self) -> str:
        text = f"[{self.kind}] {self.evidence} {self.remedy}"
        gaps = "; ".join(self.largest_gaps)
        return f"{text} What gives the policy away: {gaps}." if gaps else text


def write_findings(folder: Path, findings: list[Finding]) -> None:
    rows = [dict(zip(STORED_KEYS, astuple(finding), strict=True)) for finding in findings]
    content = storage.stamp(storage.WARNINGS) | {"warnings": rows}
    storage.write_atomically(folder / FILE, json.dumps(content, indent=1).encode())


def read_findings(folder: Path) -> list[Finding]:
    if not (path := folder / FILE).exists():
        return []
    with storage.reading(path, "a run's warnings"):
        content = json.loads(path.read_bytes())
        storage.check_version(path, storage.WARNINGS, content["version"])
        rows = [[one[key] for key in STORED_KEYS] for one in content["warnings"]]
        rows = [[*map(str, row[:3]), int(row[3]), row[4]] for row in rows]
        return [replace(Finding(*row), largest_gaps=tuple(row[-1])) for row in rows]
