"""TensorBoard's event file.

It is written in the caller's thread. `SummaryWriter` has its own, which answers a full disk with
tracebacks of its own.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

BINS = 30


class EventFile:
    """A new file in `folder`. TensorBoard hides what earlier ones hold from `purge_step` on."""

    def __init__(self, folder: Path, purge_step: int | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._records = RecordWriter(open(folder / name, "ab", buffering=0))  # noqa: SIM115
        self._write(file_version="brain.Event:2")
        if purge_step is not None:
            self._write(step=purge_step, session_log=SessionLog(status=SessionLog.START))

    def _write(self, **fields: object) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        """Write a point of each curve, by its tag."""
        entries = [Summary.Value(tag=key, simple_value=value) for key, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))

    def histogram(self, key: str, values: Tensor, step: int) -> None:
        """Write the distribution of `values` under the tag `key`."""
        self._write(step=step, summary=summary.histogram(key, values, BINS))

    def close(self) -> None:
        """Close the file."""
        self._records.close()
