"""Drives one libcurl multi handle from the loop's selector."""

import asyncio
import select
from collections.abc import Callable

import pycurl

from scheduling.kube.resting import resting

_MAX_HTTP1_CONNECTIONS = 16  # Above this, those that fall idle are closed.
_READING = (pycurl.POLL_IN, pycurl.POLL_INOUT)
_WRITING = (pycurl.POLL_OUT, pycurl.POLL_INOUT)

OnDone = Callable[[int, str], None]  # With libcurl's error code and message.


class Multi:
    def __init__(self, may_rest: Callable[[], bool]) -> None:
        self._may_rest = may_rest
        self._loop = asyncio.get_running_loop()
        self._on_done: dict[pycurl.Curl, OnDone] = {}
        self._wanted: dict[int, int] = {}  # What libcurl waits for on each socket.
        self._closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._drain_soon: asyncio.Handle | None = None
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MAX_HTTP1_CONNECTIONS)

    def add(self, curl: pycurl.Curl, on_done: OnDone) -> None:
        self._wake()
        self._multi.add_handle(curl)
        self._on_done[curl] = on_done

    def remove(self, curl: pycurl.Curl) -> None:
        del self._on_done[curl]
        self._multi.remove_handle(curl)

    def close(self) -> None:
        """Closes the connections. No transfer may be left."""
        for socket in list(self._wanted):
            self._on_socket(pycurl.POLL_REMOVE, socket)
        self._closed = True
        self._multi.close()
        self._on_timer(-1)

    def _on_socket(self, wanted: int, socket: int, *_: object) -> None:
        if self._closed:
            return
        self._wanted[socket] = wanted
        resting.discard(socket)
        if wanted in _READING:
            self._loop.add_reader(socket, self._read, socket)
        else:
            self._loop.remove_reader(socket)
        if wanted in _WRITING:
            self._loop.add_writer(socket, self._act, socket, pycurl.CSELECT_OUT)
        else:
            self._loop.remove_writer(socket)
        if wanted == pycurl.POLL_REMOVE:
            del self._wanted[socket]

    def _on_timer(self, milliseconds: int) -> None:
        if self._timer:
            self._timer.cancel()
        if milliseconds >= 0:
            self._timer = self._loop.call_later(milliseconds / 1000, self._act, pycurl.SOCKET_TIMEOUT, 0)

    def _act(self, socket: int, event: int) -> None:
        self._multi.socket_action(socket, event)
        _, succeeded, failed = self._multi.info_read()
        for curl, code, message in [*((each, pycurl.E_OK, "") for each in succeeded), *failed]:
            on_done = self._on_done[curl]
            self.remove(curl)
            on_done(code, message)
        if self._on_done and (succeeded or failed or socket == pycurl.SOCKET_TIMEOUT):
            self._drain_soon = self._drain_soon or self._loop.call_soon(self._drain)

    def _drain(self) -> None:
        """A transfer may have read other streams' frames into libcurl's buffer. No socket or timer tells of those."""
        self._drain_soon = None
        for socket in list(self._wanted):
            if socket in self._wanted:
                self._act(socket, 0)

    def _read(self, socket: int) -> None:
        may_rest = self._may_rest()
        self._act(socket, pycurl.CSELECT_IN)
        if not may_rest or self._wanted.get(socket) not in _READING or _has_more(socket):
            self._wake()
        elif socket not in resting:
            self._loop.remove_reader(socket)
            resting.add(socket, self._read)

    def _wake(self) -> None:
        for socket in self._wanted:
            if socket in resting:
                resting.discard(socket)
                self._loop.add_reader(socket, self._read, socket)


def _has_more(socket: int) -> bool:
    readable = select.poll()
    readable.register(socket, select.POLLIN)
    return bool(readable.poll(0))
