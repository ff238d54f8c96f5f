"""A worker's in-memory copy of one cluster: a probe, and a reflector for each kind. Reading it never blocks."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS
from scheduling.kube import loop
from scheduling.kube.access import review
from scheduling.kube.client import Client
from scheduling.kube.config.kubeconfig import Context
from scheduling.kube.errors import Unreachable
from scheduling.kube.observation import Observation, assemble
from scheduling.kube.on_demand import Demand
from scheduling.kube.pacing import Intervals
from scheduling.kube.probe import Discovery, ProbeResult, run_probe
from scheduling.kube.reflector import Reflector, as_kube_error
from scheduling.rbac.access import Access

_PROBES_PER_DISCOVERY = 4
_PROBES_PER_ACCESS_REVIEW = 20
_OPTIONAL_KINDS_GRACE_SECONDS = 5
_ANNOUNCEMENTS = loop.Limiter(count=2, patience_seconds=5)


class ClusterCache:
    def __init__(self, context: Context, poll_seconds: float, on_loaded: Callable[[], None] = lambda: None) -> None:
        """Returns at once. `on_loaded` is called once, off the loop, when the first read has succeeded or failed."""
        self.client = Client(context)
        self.access: Access | None = None
        self._intervals = Intervals(poll_seconds)
        self._on_loaded = on_loaded
        self._announced = False
        self._started = time.monotonic()
        self._reflectors: dict[str, Reflector] = {}  # Replaced, never changed, so that any thread may read it.
        self._demand = Demand()
        self._last_probe: ProbeResult | None = None
        self._last_probe_fresh_until = 0.0
        self._problem = ""
        self._answering = asyncio.Event()
        self._hurry = asyncio.Event()
        self._tasks: dict[object, asyncio.Task[object]] = {}  # By kind, or by the name of the job.
        self._running = loop.submit(self._run())

    @property
    def loading(self) -> bool:
        """Whether the first read is still under way, so that it is too early even to report a failure."""
        age = time.monotonic() - self._started
        if self._problem or age > self._intervals.stale_seconds:
            return False
        if self._last_probe is None:
            return True
        awaited = [reflector.kind for reflector in self._reflectors.values() if not reflector.settled]
        if self._announced:  # What is read on demand later is no part of the first read.
            awaited = [kind for kind in awaited if not (kind.explains or kind.selected_by)]
        return NODES in awaited or PODS in awaited or (bool(awaited) and age < _OPTIONAL_KINDS_GRACE_SECONDS)

    @property
    def changes(self) -> tuple[int, int]:
        """How many changes have arrived, and how many of them were dropped as irrelevant."""
        stores = [reflector.store for reflector in self._reflectors.values()]
        return sum(each.changes_seen for each in stores), sum(each.changes_dropped for each in stores)

    def observe(self) -> Observation:
        probe = self._last_probe
        if self._problem or probe is None or time.time() > self._last_probe_fresh_until:
            return Observation(self._problem or "the API server has not answered in time")
        return assemble(probe, self._reflectors)

    def set_poll_seconds(self, seconds: float) -> None:
        if seconds != self._intervals.poll_seconds:
            self._intervals.poll_seconds = seconds
            loop.call_soon(self._hurry.set)

    def close(self) -> None:
        self._announced = True
        self._running.cancel()
        self.client.close()

    def review_access(self) -> Access:
        """Ask the cluster what we may do. This blocks until it answers."""
        return loop.run(self._review_access())

    async def _run(self) -> None:
        self._tasks["grace"] = loop.spawn(self._announce_after_grace())
        try:
            await self._probe_loop()
        finally:
            for task in self._tasks.values():
                task.cancel()

    async def _probe_loop(self) -> None:
        failures = 0
        for count in itertools.count():
            self._hurry.clear()
            try:
                await self._probe_once(count, after_failure=failures > 0)
            except Exception as failure:
                failures += 1
                error = as_kube_error(failure, cluster=self.client.context.name)
                self._answering.clear()
                self._problem = str(error)
                self._announce_if_loaded()
                await asyncio.sleep(self._intervals.retry_seconds(failures, error))
            else:
                failures = 0
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._intervals.probe_seconds):
                        await self._hurry.wait()

    async def _probe_once(self, count: int, *, after_failure: bool) -> None:
        known = self._last_probe.discovery if self._last_probe else Discovery()
        had_connection = self.client.multiplexed and not after_failure
        try:
            probe = await run_probe(self.client, known, rediscover=after_failure or count % _PROBES_PER_DISCOVERY == 0)
        except Unreachable:
            if not had_connection:
                raise
            # One lost connection is no outage, and the client has given it up by now.
            probe = await run_probe(self.client, known, rediscover=True)
        self._sync_reflectors(probe.discovery)
        for reflector in self._reflectors.values():
            reflector.probe_answered()
        self._last_probe_fresh_until = time.time() + self._intervals.stale_seconds
        self._last_probe, self._problem = probe, ""
        self._answering.set()
        outdated = self.access is None or after_failure or probe.discovery != known
        reviewing = "access" in self._tasks and not self._tasks["access"].done()
        if not probe.readyz_failure and not reviewing and (outdated or count % _PROBES_PER_ACCESS_REVIEW == 0):
            self._tasks["access"] = loop.spawn(self._logged(self._review_access))

    async def _review_access(self) -> Access:
        version = self._last_probe.discovery.version if self._last_probe else ""
        self.access = access = replace(await review(self.client), version=version)
        return access

    def _sync_reflectors(self, discovery: Discovery) -> None:
        """Start a reflector for each kind that is new, newly needed or served in another version, and stop the rest."""
        kinds = self._demand.among(discovery.kinds, self._reflectors, self._intervals.probe_seconds)
        if kinds == [reflector.kind for reflector in self._reflectors.values()]:
            return
        old = {reflector.kind: reflector for reflector in self._reflectors.values()}
        new = {kind: old.get(kind) or Reflector(kind, self.client, self._intervals) for kind in kinds}
        self._reflectors = {kind.name: reflector for kind, reflector in new.items()}
        for kind in old.keys() - new.keys():
            self._tasks.pop(kind).cancel()
        for kind in new.keys() - old.keys():
            self._tasks[kind] = loop.spawn(new[kind].run(self._answering, self._on_settled))

    def _on_settled(self) -> None:
        if self._last_probe:  # A list may have found something stuck, whose Events need not wait for the next probe.
            self._sync_reflectors(self._last_probe.discovery)
        self._announce_if_loaded()

    async def _announce_after_grace(self) -> None:
        """Call `on_loaded` even if the list of an optional kind hangs."""
        await asyncio.sleep(_OPTIONAL_KINDS_GRACE_SECONDS)
        self._announce_if_loaded()

    def _announce_if_loaded(self) -> None:
        if not self._announced and not self.loading:
            self._announced = True
            self._tasks["announce"] = loop.spawn(self._logged(self._announce))

    async def _announce(self) -> None:
        async with _ANNOUNCEMENTS.hold():
            await loop.in_thread(self._on_loaded)

    async def _logged(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except Exception as failure:
            as_kube_error(failure, cluster=self.client.context.name)
