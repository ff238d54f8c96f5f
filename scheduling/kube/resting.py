"""Sockets that carry only watches. They are looked at together, since waking up costs more than an event does."""

import asyncio
import select
from collections.abc import Callable

REST_SECONDS = 0.25  # No longer, or a burst of events would back up into the API server.


class RestingSockets:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callable[[int], None]] = {}
        self._next_round: asyncio.TimerHandle | None = None

    def __contains__(self, socket: int) -> bool:
        return socket in self._readers

    def add(self, socket: int, read: Callable[[int], None]) -> None:
        self._readers[socket] = read
        self._poll.register(socket, select.POLLIN)
        self._plan_round()

    def discard(self, socket: int) -> None:
        if self._readers.pop(socket, None):
            self._poll.unregister(socket)

    def _plan_round(self) -> None:
        if self._readers and not self._next_round:
            self._next_round = asyncio.get_running_loop().call_later(REST_SECONDS, self._round)

    def _round(self) -> None:
        self._next_round = None
        self._plan_round()
        for socket, _ in self._poll.poll(0):
            asyncio.get_running_loop().call_soon(self._read, socket)  # So that one failure stops no other.

    def _read(self, socket: int) -> None:
        if read := self._readers.get(socket):
            read(socket)


resting = RestingSockets()
