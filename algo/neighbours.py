"""A short cut for ranks that share one machine: local sockets, with rank 0 in the middle.

Gloo hands each message through threads of its own. When every core has a rank on it, those wait
their turn for milliseconds, which an update with forty small messages cannot afford.
"""

import os
from collections.abc import Callable
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import torch
from torch import Tensor


class Neighbours:
    """For one thread at a time. `from_first` spreads the address that the ranks meet at."""

    def __init__(
        self, index: int, count: int, timeout: float, from_first: Callable[[Any], Any]
    ) -> None:
        self.index, self.timeout = index, timeout
        if index:
            address, key = from_first(None)
            self._links = [Client(address, authkey=key)]
            self._links[0].send(index)
            return
        key = os.urandom(32)
        with Listener(backlog=count, authkey=key) as listener:
            from_first((listener.address, key))
            arrived = [listener.accept() for _ in range(count - 1)]
        self._links = sorted(arrived, key=lambda link: link.recv())

    def _ready(self, link: Connection) -> Connection:
        if not link.poll(self.timeout):
            raise TimeoutError("timed out")
        return link

    def add_up(self, values: Tensor) -> None:
        """In place, and in the ranks' order, so that a run repeats."""
        flat = values.view(-1)
        own = flat.numpy().data.cast("B")
        if self.index:
            self._links[0].send_bytes(own)
            self._ready(self._links[0]).recv_bytes_into(own)
            return
        theirs = torch.empty_like(flat)
        for link in self._links:
            self._ready(link).recv_bytes_into(theirs.numpy().data.cast("B"))
            flat += theirs
        for link in self._links:
            link.send_bytes(own)

    def gather(self, message: bytes) -> list[bytes]:
        if self.index:
            self._links[0].send_bytes(message)
            return self._ready(self._links[0]).recv()
        messages = [message, *(self._ready(link).recv_bytes() for link in self._links)]
        for link in self._links:
            link.send(messages)
        return messages
