"""Putting off an interruption until the run has saved itself."""

import signal
import threading
import time
from typing import Self

IMPATIENT_SECONDS = 1.0  # after the first signal, from which Ctrl-C acts at once


class DeferredSignals:
    """Inside it, SIGINT and SIGTERM are only noted, for the training loop to act on.

    Attributes:
        received: The number of the first signal, or 0.
    """

    def __init__(self) -> None:
        self.received = 0
        self._received_at = 0.0

    def note(self, number: int, frame: object = None) -> None:
        """Take a signal: this process's own, or one that another rank has had."""
        if not self.received:
            self.received = number
            self._received_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_at > IMPATIENT_SECONDS:
            raise KeyboardInterrupt

    def raise_if_received(self) -> None:
        """End the process as the signal would have."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)

    def __enter__(self) -> Self:
        self._handlers_before = {}
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers_before[number] = signal.signal(number, self.note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers_before.items():
            signal.signal(number, handler)
