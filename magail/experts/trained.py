"""How a model's own data was read, so that it is read alike later, and no other file is."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from magail.base import storage
from magail.buffers.formats.detect import path_of
from magail.buffers.formats.mapping import JointMapping

SavedModel: TypeAlias = Mapping[str, Any]  # the contents of a model file

# In a file's record: the rate that the user gave, or 0. Without it, the file is read as `legacy`.
RATE_KEY = "clip_fps"


@dataclass(frozen=True)
class TrainedOn:
    """The data that a model was trained on."""

    records: Sequence[Mapping[str, str]] = ()
    clip_fps: float = 0.0  # the run's option
    is_all: bool = False  # whether any data that is read must be this data, as when a run resumes

    @classmethod
    def of(cls, saved: SavedModel) -> Self:
        """From the contents of a model file."""
        return cls(saved.get("data", ()), saved["config"].get("clip_fps", 0.0))

    def mapping_for(self, source: object, given: JointMapping) -> JointMapping:
        """The mapping to read a source with. A rate that is `given` now goes before the model's."""
        record = self._record_of(source)
        if record is None:
            assumed_rates = not any(RATE_KEY in record for record in self.records)
            legacy = self.is_all and bool(self.records) and assumed_rates
            return dataclasses.replace(given, legacy=legacy)
        fps = given.fps or float(record.get(RATE_KEY, self.clip_fps))
        return dataclasses.replace(given, fps=fps, legacy=RATE_KEY not in record)

    def _record_of(self, source: object) -> Mapping[str, str] | None:
        path = path_of(source)
        if not (self.records and path and path.is_file()):
            return None
        storage.read_head(path)  # refuses what cannot be read, before it is hashed
        digest = storage.sha256(path)
        return next((record for record in self.records if record["sha256"] == digest), None)
