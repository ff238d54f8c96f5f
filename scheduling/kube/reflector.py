"""Keeps one kind of one cluster current: a paged list, then a watch that is renewed."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing, nullcontext, suppress
from typing import Any, NamedTuple

import msgspec

from scheduling.installed import MEMBER_KINDS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Identified, Identity
from scheduling.kinds.inactive import as_inactive
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS
from scheduling.kube import listing, loop, resources
from scheduling.kube.client import Client, Stream
from scheduling.kube.errors import KubeError, OutOfResources, Refused, Unreachable
from scheduling.kube.listing import parsed, read_list, storable
from scheduling.kube.pacing import Intervals
from scheduling.kube.responses import Failure, WatchEvent
from scheduling.kube.store import Store

log = logging.getLogger(__name__)

# After an etcd restore a watch can stay open and silent for good. Only a new list repairs that.
RELIST_SECONDS = 3600
# States and taints rest on these, so their watches are renewed often enough to prove themselves. Behind a gateway that
# speaks HTTP, a live connection says nothing about the way from there to the API server.
_VITAL = {NODES.name, PODS.name, *MEMBER_KINDS}
_MAX_LONG_WATCHES_CUT = 2
_POD_LISTS = loop.Limiter(count=4, patience_seconds=1)
_OTHER_LISTS = loop.Limiter(count=64, patience_seconds=1)


class _Change(NamedTuple):
    version: str
    key: str = ""  # Empty for a bookmark.
    item: Any = None


def _ascending(*versions: str) -> bool:
    """Whether these resource versions are in order. Only etcd's numeric revisions can be compared."""
    return all(map(str.isdecimal, versions)) and sorted(versions, key=int) == list(versions)


def as_kube_error(error: Exception, **fields: str) -> KubeError:
    """A cache must go on after any failure. One that is not the cluster's is logged, and named as ours."""
    if isinstance(error, KubeError):
        return error
    if isinstance(error, OutOfResources):
        resources.record_shortage(error)
        log.error("Cannot read a cluster", extra=fields | {"cause": str(error)})
        return KubeError(str(error))
    log.error("Reading a cluster failed", exc_info=error, extra=fields)
    return KubeError("an internal error, which is in the log")


class Reflector:
    """Runs on the loop. Other threads may read `settled`, `problem`, `forbidden` and `store`."""

    def __init__(self, kind: Kind[Any], client: Client, intervals: Intervals) -> None:
        self.kind = kind
        self.store = Store()
        self._client = client
        self._intervals = intervals
        self._listed = False
        self._size = 0  # Of the last list, with the objects that are not cached.
        self._error = ""
        self._status: int | None = None  # Of that error, if the server refused us.
        self._fresh_until = 0.0
        self._version = ""  # Where the watch resumes. Empty when a list is needed.
        self._relist_at = 0.0
        self._watching = False
        self._stream: Stream | None = None
        self._long_watch_ends = 0.0  # When the server should end the open watch, if that is a long one.
        self._long_watches_cut = 0  # In a row. A gateway may cut every stream that is quiet for a minute.

    @property
    def settled(self) -> bool:
        """Whether the first list has succeeded or failed."""
        return self._listed or bool(self._error)

    @property
    def problem(self) -> str:
        """Why the kind is not fresh, or nothing."""
        if self._error:
            return f"reading {self.kind.plural} failed: {self._error}"
        if not self._listed:
            return f"the first list of {self.kind.plural} has not finished in time"
        if time.time() < self._fresh_until:
            return ""
        if self._on_timer:
            return f"the list of {self.kind.plural} has not been renewed in time"
        return f"the watch on {self.kind.plural} has gone silent"

    @property
    def forbidden(self) -> bool:
        return bool(self._error) and self._status == 403

    @property
    def _on_timer(self) -> bool:
        return self.kind.slow_changing and not self._client.multiplexed and self._size <= listing.PAGE_SIZE

    async def read_once(self) -> None:
        try:
            await self._list()
        except KubeError as error:
            self._error, self._status = str(error), error.status if isinstance(error, Refused) else None

    async def run(self, answering: asyncio.Event, on_settled: Callable[[], None]) -> None:
        """Run until cancelled. `answering` is set while the cluster answers the probe."""
        failures = 0
        while await answering.wait():
            began, pause = time.monotonic(), 0.0
            try:
                if not self._version or began >= self._relist_at:
                    await self._list()
                elif self._on_timer:
                    failures, self._error = 0, ""
                    await self._await_next_list()
                else:
                    await self._watch()
                    failures = 0
                    pause = 1 - (time.monotonic() - began)  # A proxy may end every watch at once.
            except Exception as error:
                failures += 1
                pause = self._intervals.retry_seconds(failures, self._record_failure(error))
            on_settled()
            await asyncio.sleep(pause)

    def probe_answered(self) -> None:
        """The probe has just shown its connection to be alive. A watch on another HTTP/2 connection moves there."""
        if not (stream := self._stream):
            return
        if not stream.on_current_connection:
            if stream.multiplexed or self._long_watch_ends:
                stream.leave()
        elif time.time() < self._long_watch_ends:
            self._mark_fresh()

    def _record_failure(self, failure: Exception) -> KubeError:
        error = as_kube_error(failure, cluster=self._client.context.name, kind=self.kind.name)
        status = error.status if isinstance(error, Refused) else None
        # A server that is overloaded should not be asked for a list that we do not need.
        if status != 429 or self._on_timer:
            self._version = ""
        # An expired version or a cut watch is routine: the data stands until the next list fails or it is stale.
        if status != 410 and not (self._watching and isinstance(error, Unreachable)):
            self._error, self._status = str(error), status
        self._watching = False
        return error

    def _mark_fresh(self) -> None:
        self._fresh_until = max(self._fresh_until, time.time() + self._intervals.stale_seconds)

    async def _await_next_list(self) -> None:
        since, share = time.monotonic(), random.uniform(0.8, 1)
        # In steps, since the poll interval and the protocol may change meanwhile.
        while self._on_timer and (left := since + share * self._intervals.list_seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(left, self._intervals.probe_seconds))
        self._relist_at = 0

    async def _list(self) -> None:
        listed: dict[str, Any] = {}
        applied: list[_Change] = []

        def take(raw: msgspec.Raw) -> None:
            identity, item = self._read(raw)
            key = identity.key
            listed[key] = self.store.shared(key, item)

        watch = loop.spawn(self._watch_during_list(applied)) if self.kind is PODS and self._version else None
        try:
            async with (
                self._client.http1_lists.hold() if self._on_timer else nullcontext(),
                (_POD_LISTS if self.kind is PODS else _OTHER_LISTS).hold() as working,
            ):
                version = await read_list(self._client, self.kind, take, working)
        finally:
            if watch:
                watch.cancel()
        # The list shows the moment of its first page, and the watch may be past that by now.
        for change in applied:
            if change.key and _ascending(self._version, version, change.version):
                version, listed[change.key] = change.version, change.item
        self.store.replace(listed)
        self._version, self._size = version, len(listed)
        self._relist_at = time.monotonic() + RELIST_SECONDS * random.uniform(0.75, 1.25)
        self._mark_fresh()
        self._listed = True

    def _read(self, raw: msgspec.Raw) -> tuple[Identity, Any]:
        identity, item = self.kind.read(raw)
        return identity, as_inactive(self.kind, identity, raw) if item is None else item

    async def _watch_during_list(self, applied: list[_Change]) -> None:
        """Keep watching while pods are listed again, which can outlast their freshness."""
        version = self._version
        with suppress(KubeError, OutOfResources):  # The data then ages until the list ends.
            while True:
                await asyncio.sleep(1)
                with closing(await self._open(version, self._intervals.watch_seconds)) as stream:
                    while lines := await stream.lines():
                        async for change in self._apply(lines):
                            applied.append(change)
                            version = change.version or version

    async def _watch(self) -> None:
        long = self._client.multiplexed and self.kind.name not in _VITAL
        long &= self._long_watches_cut < _MAX_LONG_WATCHES_CUT
        seconds = self._intervals.long_watch_seconds if long else self._intervals.watch_seconds
        self._long_watch_ends = time.time() + seconds if long else 0
        self._long_watches_cut += long
        with closing(await self._open(self._version, seconds)) as stream:
            # Only now is an error over: being allowed to list does not show that we may watch.
            self._stream, self._watching, self._error = stream, True, ""
            try:
                while await self._follow(stream):
                    pass
            finally:
                self._stream = None
        self._watching = False
        if long or time.monotonic() >= self._relist_at:
            self._long_watches_cut = 0

    async def _follow(self, stream: Stream) -> bool:
        """Wait for the next changes, and apply them. False once the watch has ended."""
        lines = await stream.lines()
        async for change in self._apply(lines):
            self._version = change.version or self._version
        return bool(lines)

    async def _open(self, version: str, seconds: int) -> Stream:
        query = {
            **self.kind.selection,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        stream = await self._client.stream(self.kind.path(), query=query, timeout=seconds + 5)
        self._mark_fresh()
        return stream

    async def _apply(self, lines: list[bytes]) -> AsyncIterator[_Change]:
        time_slice = loop.TimeSlice()
        for line in lines:
            yield self._apply_event(line)
            if time_slice.over:
                await time_slice.next()

    def _apply_event(self, line: bytes) -> _Change:
        event = parsed(storable(line), WatchEvent)
        if event.type == "ERROR":
            failure = parsed(event.object, Failure)
            raise Refused(failure.code, f"the watch ended with {failure.code}: {failure.message[:300]}")
        if event.type == "BOOKMARK":
            change = _Change(parsed(event.object, Identified).metadata.resource_version)
        else:
            identity, item = self._read(event.object)
            change = _Change(identity.resource_version, identity.key, None if event.type == "DELETED" else item)
            self.store.apply(change.key, change.item)
        self._mark_fresh()
        return change
