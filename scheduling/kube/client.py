"""Requests to one cluster's API server. No write is sent twice, and no redirect is followed."""

import asyncio
import http.client
import random
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing
from functools import cached_property
from urllib.parse import quote, urlencode

import msgspec
import pycurl
from zlib_ng import zlib_ng  # Twice as fast as zlib, which took a fifth of a first read.

from scheduling.kube import loop
from scheduling.kube.config.context import Context
from scheduling.kube.config.credentials import Credentials, Identity
from scheduling.kube.endpoint import Endpoint, Options
from scheduling.kube.errors import CredentialsError, Refused, Unreachable
from scheduling.kube.redaction import HIDDEN, excerpt
from scheduling.kube.transport import OnStart, Session, Transfer

MAX_RESPONSE_BYTES = 256 * 2**20  # After decompression.
MAX_LINE_BYTES = 16 * 2**20  # etcd holds no object above 1.5 MiB by default.
MAX_ERROR_BYTES = 2**20
MAX_RETRY_AFTER_SECONDS = 300
MAX_RETRIES = 5
_MAX_OPENING_SECONDS = 60
_CLOSED = "the connection was closed on our side"
_GZIP_MAGIC = b"\x1f\x8b"
# Only a few requests start in each round of the loop. When we are short of CPU the rest wait here, where no deadline
# runs, and so no cluster is blamed for our delay.
_STARTING = asyncio.Semaphore(16)

Query = Mapping[str, str] | None


class Client:
    """`request` and `close` are for other threads. The coroutines run on the loop."""

    def __init__(self, context: Context, *, retry_until: float = 0) -> None:
        """Until the monotonic time `retry_until`, a read that gets a 429 is tried again."""
        self.context = context
        # For lists that can wait: over HTTP/1.1 each that runs beside another takes a connection.
        self.http1_lists = loop.Limiter(count=1, patience_seconds=1)
        self._retry_until = retry_until
        self._credentials = Credentials(context)
        self._session: Session | None = None
        self._waits: set[asyncio.Timeout] = set()
        self._streaming: set[Transfer] = set()
        self._closed = False

    @property
    def multiplexed(self) -> bool:
        """Whether the last answer came over HTTP/2."""
        return bool(self._session and self._session.multiplexed)

    def request(
        self, method: str, path: str, *, query: Query = None, body: object | None = None, timeout: float = 10
    ) -> bytes:
        """Return the whole answer within `timeout` seconds, or raise a KubeError."""
        deadline = time.monotonic() + timeout

        async def ask() -> bytes:
            return await self.unpack(await self._exchange(method, path, query, body, deadline, method == "GET"))

        return loop.run(ask())

    async def read(
        self, path: str, *, query: Query = None, body: object | None = None, reconnect: bool = False
    ) -> bytes:
        """A GET, or with a body the POST of a review, which stores nothing.

        `reconnect` asks on a new connection, which a balancer may send to another API server. Unless that one fails
        too, it takes the place of the old.
        """
        return await self.unpack(await self.read_packed(path, query=query, body=body, reconnect=reconnect))

    async def read_packed(
        self,
        path: str,
        *,
        query: Query = None,
        body: object | None = None,
        timeout: float = 10,
        reconnect: bool = False,
        on_start: OnStart | None = None,
    ) -> bytearray:
        """The answer as it came, for `unpack`. A page that waits to be decoded takes a tenth of the memory so."""
        method, retries = "GET" if body is None else "POST", 0
        while True:
            await _turn()
            deadline = time.monotonic() + timeout
            try:
                return await self._exchange(method, path, query, body, deadline, True, reconnect, on_start)
            except Refused as error:
                pause = max(error.retry_after or 0, 2**retries / 2) * random.uniform(1, 1.2)
                if error.status != 429 or retries == MAX_RETRIES or time.monotonic() + pause > self._retry_until:
                    raise
            retries += 1
            await asyncio.sleep(pause)

    async def unpack(self, packed: bytearray, limit: int | None = None) -> bytes:
        limit = limit or MAX_RESPONSE_BYTES
        if not packed.startswith(_GZIP_MAGIC):
            self._check_size(len(packed), limit)
            return bytes(packed)
        gzip, rest, parts, size = zlib_ng.decompressobj(wbits=31), bytes(packed), [], 0
        try:
            while not gzip.eof and (part := gzip.decompress(rest, 2**24)):  # Most pages fit, and need no copy.
                parts.append(part)
                self._check_size(size := size + len(part), limit)
                rest = gzip.unconsumed_tail
                await asyncio.sleep(0)
        except zlib_ng.error:  # type: ignore[misc]  # Its stub declares an instance.
            raise Unreachable(f"{self._endpoint} did not answer in valid HTTP") from None
        if not gzip.eof or gzip.unused_data:
            raise Unreachable(self._endpoint.cut_short)
        return b"".join(parts)

    async def stream(self, path: str, *, query: Query = None, timeout: float = 10) -> "Stream":
        """Give the answer as it arrives. `timeout` is the longest silence. The caller closes the stream."""
        await _turn()
        deadline = time.monotonic() + min(timeout, _MAX_OPENING_SECONDS)
        identity = await self._identity(deadline)
        with ExitStack() as on_failure:
            transfer = on_failure.enter_context(closing(Transfer(self._session_for(identity), MAX_RESPONSE_BYTES)))
            async with self._waiting(deadline, transfer.session):
                await transfer.start(self._options("GET", path, query, identity), streaming=True, repeatable=True)
                await transfer.head()
                if transfer.status >= 300:
                    raise await self._refusal(transfer, await transfer.whole(), identity)
            on_failure.pop_all()
        return Stream(self, transfer, timeout)

    async def sign_in(self, deadline: float | None = None) -> None:
        """Wait for the credentials, or raise. For a command that asks only once: a plugin may outlast a request."""
        await self._identity(deadline)

    def close(self) -> None:
        self._closed = True
        self._credentials.close()
        if self._session or self._waits:
            loop.call_soon(self._disconnect)

    def _disconnect(self) -> None:
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)
        for transfer in self._streaming:
            transfer.fail(Unreachable(_CLOSED))
        if self._session:
            self._session.retire()

    @cached_property
    def _endpoint(self) -> Endpoint:
        try:
            return Endpoint(self.context.cluster)
        except ValueError:
            raise Unreachable("the proxy in HTTPS_PROXY or HTTP_PROXY is not a valid URL") from None

    def _session_for(self, identity: Identity) -> Session:
        if self._session and self._session.usable and self._session.tls == identity.tls:
            return self._session
        return self._adopt(Session(self._endpoint, identity.tls))

    def _adopt(self, session: Session) -> Session:
        if self._session:
            session.multiplexed |= session.connection < 0 and self._session.multiplexed  # Until it has an answer.
            self._session.retire()
        self._session = session
        return session

    async def _exchange(
        self,
        method: str,
        path: str,
        query: Query,
        body: object | None,
        deadline: float,
        repeatable: bool,
        reconnect: bool = False,
        on_start: OnStart | None = None,
    ) -> bytearray:
        identity = await self._identity(deadline)
        options = self._options(method, path, query, identity, body, not self.context.cluster.disable_compression)
        session = Session(self._endpoint, identity.tls) if reconnect else self._session_for(identity)
        try:
            with closing(Transfer(session, MAX_RESPONSE_BYTES, on_start)) as transfer:
                async with self._waiting(deadline, session):
                    await transfer.start(options, streaming=False, repeatable=repeatable)
                    packed = await transfer.whole()
                self._check_size(len(packed), MAX_RESPONSE_BYTES)
                if reconnect and transfer.status < 500:
                    self._adopt(session)
                if not 200 <= transfer.status < 300:
                    raise await self._refusal(transfer, packed, identity)
                return packed
        finally:
            if session is not self._session or self._closed:
                session.retire()

    def _options(
        self, method: str, path: str, query: Query, identity: Identity, body: object | None = None, gzip: bool = False
    ) -> Options:
        # The server pretty-prints for agents that look like curl or a browser.
        headers = [f"Host: {self._endpoint.host_header}", "User-Agent: schedwatch", "Accept: application/json, */*"]
        url = self._endpoint.url + quote(path, safe="/%:@") + (f"?{urlencode(query)}" if query else "")
        options: Options = {pycurl.URL: url.encode(), pycurl.CUSTOMREQUEST: method}
        if gzip:
            headers.append("Accept-Encoding: gzip")
        if body is not None:
            options[pycurl.POSTFIELDS] = msgspec.json.encode(body)
            headers += [f"Content-Type: application/{'merge-patch+json' if method == 'PATCH' else 'json'}", "Expect:"]
        return options | {pycurl.HTTPHEADER: [*(each.encode() for each in headers), *identity.headers]}

    async def _identity(self, deadline: float | None) -> Identity:
        try:
            async with self._waiting(deadline):
                return await self._credentials.current()
        except TimeoutError:
            raise CredentialsError(self._credentials.why_late()) from None
        except CredentialsError:
            self._check_open()
            raise

    @asynccontextmanager
    async def _waiting(self, deadline: float | None, session: Session | None = None) -> AsyncIterator[None]:
        """A wait that ends at the deadline, or when the client is closed."""
        since = time.monotonic()
        try:
            async with asyncio.timeout_at(deadline) as wait:
                self._waits.add(wait)
                try:
                    self._check_open()
                    if deadline and since >= deadline:  # A write must not leave after its caller's time is up.
                        raise TimeoutError
                    yield
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            self._check_open()
            if session is None:
                raise
            session.timed_out(since)
            raise Unreachable(f"timed out waiting for {self._endpoint}") from None
        finally:
            if session and self._closed:
                session.retire()

    def _check_open(self) -> None:
        if self._closed:
            raise Unreachable(_CLOSED) from None

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            raise Unreachable(f"the answer from {self._endpoint} is larger than {limit // 2**20} MiB")

    async def _refusal(self, transfer: Transfer, packed: bytearray, identity: Identity) -> Refused:
        if transfer.status == 401:
            self._credentials.rejected(identity)
        body = await self.unpack(packed, MAX_ERROR_BYTES)
        for secret in identity.secrets:
            if len(secret) >= 8:  # A gateway's error page may repeat the request's headers.
                body = body.replace(secret.encode(), HIDDEN.encode())
        retry_after = min(transfer.retry_after, MAX_RETRY_AFTER_SECONDS) or None
        return Refused(transfer.status, _describe(transfer.status, body), body=body, retry_after=retry_after)


class Stream:
    """An answer's non-empty lines.

    Most are watches that wait for minutes, twenty to a cluster. So a wait holds only a timer: with `asyncio.timeout`,
    context managers and generators, a watch took a third more memory.
    """

    def __init__(self, client: Client, transfer: Transfer, silence_seconds: float) -> None:
        self._client = client
        self._transfer = transfer
        self._silence_seconds = silence_seconds
        self._unfinished = bytearray()
        self._left = False
        client._streaming.add(transfer)

    @property
    def multiplexed(self) -> bool:
        return self._transfer.multiplexed

    @property
    def on_current_connection(self) -> bool:
        """Whether the client's last whole answer came on this stream's connection, and so showed it to be alive."""
        session = self._transfer.session
        return session is self._client._session and self._transfer.connection == session.connection

    def leave(self) -> None:
        """End it as if the server had."""
        self._left = not self._transfer.ended or self._left
        self._transfer.stop()

    def close(self) -> None:
        self._client._streaming.discard(self._transfer)
        self._transfer.close()

    async def lines(self) -> list[bytes]:
        """Those that have arrived since the last call, as soon as there is one. Empty at the end."""
        while True:
            self._client._check_open()
            timer = asyncio.get_running_loop().call_later(self._silence_seconds, self._gone_silent)
            try:
                part = await self._transfer.part()
            finally:
                timer.cancel()
            if not part:
                return self._last_line()
            if lines := self._split(part):
                return lines

    def _gone_silent(self) -> None:
        self._transfer.session.timed_out(time.monotonic() - self._silence_seconds)
        self._transfer.fail(Unreachable(f"timed out waiting for {self._client._endpoint}"))

    def _split(self, part: bytearray) -> list[bytes]:
        *lines, rest = bytes(part).split(b"\n")
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished + lines[0])
            self._unfinished.clear()
        self._unfinished += rest
        if max([len(self._unfinished), *map(len, lines)]) > MAX_LINE_BYTES:
            raise Unreachable(f"a line from {self._client._endpoint} is longer than {MAX_LINE_BYTES // 2**20} MiB")
        return list(filter(None, lines))

    def _last_line(self) -> list[bytes]:
        if self._transfer.overflowed:
            raise Unreachable(f"{self._client._endpoint} sends changes faster than we can read them")
        line, self._unfinished = bytes(self._unfinished), bytearray()
        return [line] if line and not self._left else []


def unpacked_start(start: bytes) -> bytes:
    """What the first bytes of an answer say. If they are damaged, `unpack` reports that for the whole."""
    try:
        return zlib_ng.decompressobj(wbits=31).decompress(start, len(start)) if start.startswith(_GZIP_MAGIC) else start
    except zlib_ng.error:  # type: ignore[misc]
        return b""


async def _turn() -> None:
    async with _STARTING:
        await asyncio.sleep(0)


class _Status(msgspec.Struct):
    message: str


def _describe(status: int, body: bytes) -> str:
    try:
        said = excerpt(msgspec.json.decode(body, type=_Status).message)
    except (ValueError, RecursionError):
        said = "" if body.lstrip().startswith(b"<") else excerpt(body)
    phrase = http.client.responses.get(status, "")
    message = f"the server answered {status} {phrase}".rstrip()
    if status == 401:
        message = "the server did not accept our credentials (401)"
    elif 300 <= status < 400:
        message += ", a redirect, which is not followed"
    return f"{message}: {said}" if said and said != phrase else message
