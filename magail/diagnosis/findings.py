"""What the check and the diagnosis find, and the run's record of it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from magail.base import storage

FILE = "warnings.json"


@dataclass(frozen=True)
class Finding:
    kind: str  # such as time-step
    evidence: str
    remedy: str
    steps: int = 0  # 0 before training
    giveaways: tuple[str, ...] = ()  # the features in which the policy is least like the expert

    def __str__(self) -> str:
        features = f" What gives the policy away: {'; '.join(self.giveaways)}." * bool(
            self.giveaways
        )
        return f"[{self.kind}] {self.evidence} {self.remedy}{features}"


def write_findings(folder: Path, findings: list[Finding]) -> None:
    content = storage.stamp(storage.WARNINGS) | {"warnings": list(map(asdict, findings))}
    storage.write_atomically(folder / FILE, json.dumps(content, indent=1).encode())


def read_findings(folder: Path) -> list[Finding]:
    if not (path := folder / FILE).exists():
        return []
    with storage.reading(path, "a run's warnings"):
        content = json.loads(path.read_bytes())
        storage.check_version(path, storage.WARNINGS, content["version"])
        return [
            Finding(**one | {"giveaways": tuple(one["giveaways"])}) for one in content["warnings"]
        ]
