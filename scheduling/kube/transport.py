"""Transfers on libcurl's multi interface. All of it runs on the loop."""

import asyncio
import errno
import ipaddress
import socket
import time
from collections.abc import Callable
from functools import partial

import pycurl

from scheduling.kube import loop, resources
from scheduling.kube.endpoint import STREAM_RESET, Endpoint, Options, Tls
from scheduling.kube.errors import OutOfResources, Unreachable
from scheduling.kube.multi import Multi, OnDone

OnStart = Callable[[bytes], object]  # Gets the first bytes of a long answer, while the rest is on its way.

_START_BYTES = 2048
_LOOKUPS = loop.Limiter(count=16, patience_seconds=1)
_LOOKUP_LASTS_SECONDS = 300
_COMMON: Options = {
    pycurl.NOSIGNAL: 1,
    pycurl.PIPEWAIT: 1,  # Wait to see whether a connection that is being made can be shared.
    pycurl.PATH_AS_IS: 1,
    pycurl.SSL_SESSIONID_CACHE: 0,
    pycurl.MAXAGE_CONN: 45,  # Load balancers commonly drop a quiet connection after 60 s, some without a word.
    # Keeps a quiet watch alive through load balancers, and ends one whose peer has vanished.
    pycurl.TCP_KEEPALIVE: 1,
    pycurl.TCP_KEEPIDLE: 30,
    pycurl.TCP_KEEPINTVL: 10,
}


class Session:
    """One client's HTTP/2 connection, or its HTTP/1.1 connections.

    libcurl shares connections only within a multi handle. Each session has its own, with one certificate, so no
    request can travel as another user.
    """

    def __init__(self, endpoint: Endpoint, tls: Tls) -> None:
        self.endpoint = endpoint
        self.tls = tls
        self.multiplexed = False
        self.connection = -1  # libcurl's number for the one that carried the last whole answer.
        self.heard_at = 0.0
        self._retired = False
        self._made_at = time.monotonic()
        self._lookup: asyncio.Task[None] | None = None
        self._options: Options = {}
        self._multi: Multi | None = None
        self._transfers: set[Transfer] = set()

    @property
    def usable(self) -> bool:
        # HTTP/1.1 connections come and go, and must follow a name that has moved.
        return not self._retired and (self.multiplexed or time.monotonic() - self._made_at < _LOOKUP_LASTS_SECONDS)

    async def start(self, transfer: "Transfer", options: Options, on_done: OnDone) -> None:
        self._transfers.add(transfer)
        if not self._options:
            self._lookup = self._lookup or loop.spawn(self._look_up())
            await asyncio.shield(self._lookup)
        if not self._options:
            raise Unreachable(f"cannot look up the address of {self.endpoint.first_hop}")
        try:
            for option, value in (self._options | options).items():
                transfer.curl.setopt(option, value)
        except (pycurl.error, ValueError):  # Not chained: the cause may quote a value.
            raise Unreachable(f"the settings for {self.endpoint} hold a character that cannot be sent") from None
        try:
            self._multi = self._multi or Multi(lambda: all(each.following for each in self._transfers))
            self._multi.add(transfer.curl, on_done)
        except pycurl.error:
            resources.check_descriptors()
            raise OutOfResources("memory") from None

    def release(self, transfer: "Transfer") -> None:
        self._transfers.discard(transfer)
        if self._retired:
            self.retire()

    def retire(self) -> None:
        """Let the transfers under way finish, and then close the connections."""
        self._retired = True
        if self._multi and not self._transfers:
            self._multi.close()
            self._multi = None

    def timed_out(self, waiting_since: float) -> None:
        if not self.multiplexed:
            self.retire()  # The idle connections lead the same way, and each would cost another wait.
        elif self.heard_at < waiting_since:
            self.retire()
            for transfer in self._transfers:  # The connection has gone silent, and every watch with it.
                transfer.fail(Unreachable(f"timed out waiting for {self.endpoint}"))

    def abort(self, transfer: "Transfer") -> None:
        if self._multi:
            self._multi.remove(transfer.curl)

    async def _look_up(self) -> None:
        """Not left to libcurl: closing a multi handle waits for its lookups, which would stop the loop."""
        host, found = self.endpoint.first_host, []
        try:
            if not _is_address(host):
                async with _LOOKUPS.hold():
                    found = await loop.in_thread(partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM))
            self._options = _COMMON | self.endpoint.options(self.tls, [str(each[4][0]) for each in found])
        except (OSError, UnicodeError) as error:
            resources.check_errno(getattr(error, "errno", None))
            resources.check_descriptors()
        finally:
            if not self._options:
                self.retire()


class Transfer:
    """One request and its answer. Whoever makes one closes it, and only one task waits on it."""

    def __init__(self, session: Session, limit: int, on_start: OnStart | None = None) -> None:
        self.session = session
        self.curl = pycurl.Curl()
        self.overflowed = False  # More than `limit` bytes were waiting to be taken.
        self.following = False  # It is a stream whose answer has begun.
        self.ended = False
        self._limit = limit
        self._on_start = on_start
        self._started = self._streaming = False
        self._received = bytearray()
        self._news: asyncio.Future[None] | None = None  # An `asyncio.Event` takes five times the memory.
        self._result = (pycurl.E_OK, "")
        self._failure: Exception | None = None
        self._sent = False

    async def start(self, options: Options, *, streaming: bool, repeatable: bool) -> None:
        options = options | {pycurl.WRITEFUNCTION: self._on_data}
        if streaming:
            options[pycurl.HEADERFUNCTION] = self._on_header
            # An API server that has lost etcd still serves watches, from a frozen cache. The next must not stay there.
            options[pycurl.FORBID_REUSE] = not self.session.multiplexed
        if not repeatable:
            options[pycurl.PREREQFUNCTION] = self._send_once
        await self.session.start(self, options, self._on_done)
        self._started, self._streaming = True, streaming

    @property
    def status(self) -> int:
        """Below 200 until the answer has begun."""
        return self.curl.getinfo(pycurl.RESPONSE_CODE)

    @property
    def multiplexed(self) -> bool:
        return self.curl.getinfo(pycurl.INFO_HTTP_VERSION) == pycurl.CURL_HTTP_VERSION_2_0

    @property
    def connection(self) -> int:
        return self.curl.getinfo(pycurl.CONN_ID)

    @property
    def retry_after(self) -> int:
        return self.curl.getinfo(pycurl.RETRY_AFTER)

    async def head(self) -> None:
        while self.status < 200:
            if self.ended:
                self._raise_failure()
                raise Unreachable(self.session.endpoint.cut_short)
            await self._wait()
        self.following = True

    async def part(self) -> bytearray:
        """What has arrived since the last call, as soon as there is some. Empty at the end."""
        while not self._received and not self.ended:
            await self._wait()
        if not self._received:
            self._raise_failure()
        received, self._received = self._received, bytearray()
        return received

    async def whole(self) -> bytearray:
        while not self.ended:
            await self._wait()
        self._raise_failure()
        self.session.multiplexed, self.session.connection = self.multiplexed, self.connection
        self.session.heard_at = time.monotonic()
        return self._received

    def fail(self, failure: Exception) -> None:
        if self._started and not self.ended:
            self._failure = failure
            self.stop()

    def stop(self) -> None:
        if self._started and not self.ended:
            self.session.abort(self)
            self._on_done(pycurl.E_OK, "")

    def close(self) -> None:
        self.stop()
        self.curl.close()
        self.session.release(self)

    def _wait(self) -> asyncio.Future[None]:
        self._news = asyncio.get_running_loop().create_future()
        return self._news

    def _notify(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure
        code, said = self._result
        if code == pycurl.E_OK or self.overflowed:
            return
        if code != STREAM_RESET:
            self.session.retire()
        resources.check_errno(errno.ENOMEM if code == pycurl.E_OUT_OF_MEMORY else self.curl.getinfo(pycurl.OS_ERRNO))
        resources.check_descriptors()
        raise Unreachable(self.session.endpoint.explain(self.curl, code, said))

    def _on_data(self, data: bytes) -> int:
        self.session.heard_at = time.monotonic()
        if self._streaming:
            self._notify()
        try:
            self._received += data
        except MemoryError:
            self._failure = OutOfResources("memory")
        if self._on_start and len(self._received) >= _START_BYTES:
            asyncio.get_running_loop().call_soon(self._on_start, bytes(self._received[:_START_BYTES]))
            self._on_start = None
        self.overflowed = len(self._received) > self._limit
        return 0 if self.overflowed or self._failure else len(data)

    def _on_header(self, line: bytes) -> None:
        if not line.strip():
            self.session.heard_at = time.monotonic()
            self._notify()

    def _on_done(self, code: int, said: str) -> None:
        self.ended, self._result = True, (code, said)
        self._notify()

    def _send_once(self, *_: object) -> int:
        """libcurl sends a request again if a used connection closes with no answer, though it may have been applied."""
        again, self._sent = self._sent, True
        return pycurl.PREREQFUNC_ABORT if again else pycurl.PREREQFUNC_OK


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
