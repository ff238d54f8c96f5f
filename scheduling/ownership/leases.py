"""Renews a worker's lease, publishes its contexts, takes its share of the clusters and releases the rest."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import Count, Sum
from django.utils import timezone

from scheduling.kube.config.kubeconfig import Catalog, Context
from scheduling.kube.resources import current_shortage
from scheduling.models import Cluster, Policy, Worker
from scheduling.ownership.backlog import backlog
from scheduling.ownership.liveness import touch_liveness_file
from scheduling.ownership.registry import register
from scheduling.polling import ClusterSession
from scheduling.polling.identity import point_out_duplicates

log = logging.getLogger(__name__)

RESTART_GRACE = timedelta(minutes=5)  # Well short of the alert for a cluster that is unknown.
_FINISH_SECONDS = 5
_FULL_PASS_SECONDS = 30  # For changes that cancel out in the summary between two heartbeats.
_MIN_STARTS = 10  # In each pass, however short of CPU we are.


class _Row(NamedTuple):
    pk: int
    name: str
    owner: str
    reread_asked_at: datetime | None


def lease(poll_seconds: int) -> timedelta:
    """How long a heartbeat holds. A dead worker's clusters must be polled again within three polls."""
    return timedelta(seconds=min(30, max(2, 1.5 * poll_seconds)))


def preferred_owner(cluster: str, workers: Iterable[str]) -> str | None:
    """Rendezvous hashing: when a worker joins or leaves, only its own share moves."""
    return max(workers, key=lambda worker: blake2b(f"{worker}\n{cluster}".encode()).digest(), default=None)


class LeaseManager:
    def __init__(
        self, name: str, catalog: Catalog, sessions: dict[int, ClusterSession], on_loaded: Callable[[int], None]
    ) -> None:
        """`on_loaded` gets a cluster's id when its cache is ready for a poll."""
        self.name = name
        self.sessions = sessions
        self._catalog = catalog
        self._on_loaded = on_loaded
        self._leaving: dict[int, ClusterSession] = {}  # They get no more polls, and are ours until the last one ends.
        self._regrouped = False
        self._settled_on: object = None  # What the last pass saw, if it left nothing to do.
        self._full_pass_due = 0.0
        self._out_of_time = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Hand the clusters over at once, so that nobody waits for our heartbeat to run out."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        for pk in list(self.sessions):
            self._leaving[pk] = self.sessions.pop(pk)
        deadline = time.monotonic() + _FINISH_SECONDS
        for session in self._leaving.values():
            while not session.close(only_if_idle=True) and time.monotonic() < deadline:
                time.sleep(0.05)
        try:
            # First, so that a request whose checks we now cut short is left to the next owner.
            if self._leaving:
                Cluster.objects.filter(owner=self.name).update(owner="")
            Worker.objects.filter(name=self.name).update(expires_at=timezone.now(), problems=[])
        except DatabaseError as error:
            log.warning("Could not hand the clusters over", extra={"error": str(error)})
        while self._leaving:
            self._leaving.popitem()[1].close()

    def heartbeat(self, *, take_over: bool = True, until: float = math.inf) -> Policy:
        """Renew the lease, and share the clusters out again if anything that bears on that has changed.

        Without `take_over`, clusters stay with owners whose leases have run out. Work that is left at the monotonic
        time `until` waits for the next call, so that the next renewal is never late for it.
        """
        policy, listing, now = Policy.current(), self._catalog.read(), timezone.now()
        fields = {
            "expires_at": now + lease(policy.poll_seconds),
            "contexts": list(listing.contexts),
            "problems": listing.problems,
            "poll_delay_seconds": backlog.seconds,
            "shortage": current_shortage(),
        }
        if not Worker.objects.filter(name=self.name).update(**fields):
            Worker.objects.create(name=self.name, **fields)

        inputs = (listing.contexts, take_over, len(self.sessions), *_fleet_summary(now))
        if inputs != self._settled_on or time.monotonic() > self._full_pass_due:
            self._settled_on = None
            if self._rebalance(listing.contexts, policy, now, take_over, until):
                self._settled_on, self._full_pass_due = inputs, time.monotonic() + _FULL_PASS_SECONDS
        return policy

    def _run(self) -> None:
        pause, seconds = 0.0, 0.0
        last_renewal = no_takeover_until = time.monotonic()
        while not self._stopping.wait(pause):
            touch_liveness_file("worker")
            try:
                # What held our heartbeat up, such as a database restart, may have held up the others' too.
                began = time.monotonic()
                if began - last_renewal > seconds / 2:
                    no_takeover_until = began + seconds
                until = began + min(1, seconds / 5)
                seconds = lease(
                    self.heartbeat(take_over=began >= no_takeover_until, until=until).poll_seconds
                ).total_seconds()
                last_renewal, pause = began, 0 if self._out_of_time else min(1, seconds / 5)
            except DatabaseError as error:
                log.warning("The heartbeat could not reach the database", extra={"error": str(error)})
                connection.close()
                pause = 1
            except Exception:
                log.exception("The heartbeat failed")
                pause = 5
        connection.close()

    def _rebalance(
        self, contexts: dict[str, Context], policy: Policy, now: datetime, take_over: bool, until: float
    ) -> bool:
        """One pass over all clusters. Returns whether it has left nothing to do."""
        if not self._regrouped:
            point_out_duplicates()
            self._regrouped = True

        # In this order, so that a cluster which another worker adds meanwhile is not taken for removed.
        clusters = _clusters()
        workers = list(Worker.objects.all())
        # A worker that is restarting, or that crashed and still owns clusters, has not removed its contexts.
        owners = {cluster.owner for cluster in clusters}
        expected = (each for each in workers if now - each.expires_at < RESTART_GRACE or each.name in owners)
        offered = {name for worker in expected for name in worker.contexts}
        if register(contexts, offered, {cluster.name for cluster in clusters}):
            clusters = _clusters()

        alive = {worker.name: set(worker.contexts) for worker in workers if worker.expires_at > now}
        ours = {cluster.pk for cluster in clusters if cluster.owner == self.name}
        for pk in {*self.sessions, *self._leaving} - ours:
            self._drop(pk)
        keep, wanted, let_go = [], [], []
        for cluster in clusters:
            candidates = (worker for worker, names in alive.items() if cluster.name in names)
            if cluster.pk in self._leaving or preferred_owner(cluster.name, candidates) != self.name:
                if cluster.pk in ours:
                    let_go.append(cluster.pk)
            elif cluster.pk in ours:
                keep.append(cluster)
            # The last owner lets go by itself while it lives, so two polls of one cluster never overlap.
            elif cluster.owner not in alive and (take_over or not cluster.owner):
                wanted.append(cluster)
        self._let_go(let_go)
        taken = self._take(wanted) if wanted else []
        self._out_of_time = not self._start([*keep, *taken], contexts, policy, until)
        return not (self._out_of_time or self._leaving or let_go or wanted)

    @transaction.atomic
    def _take(self, wanted: list[_Row]) -> list[_Row]:
        free = Cluster.objects.filter(pk__in=[cluster.pk for cluster in wanted], has_context=True).order_by()
        free = free.exclude(owner__in=Worker.objects.alive().values("name"))
        # A frozen owner may hold a row, and waiting for it would cost us our own heartbeat.
        unlocked = set(free.select_for_update(skip_locked=True, no_key=True).values_list("pk", "name", "owner"))
        taken = [cluster for cluster in wanted if (cluster.pk, cluster.name, cluster.owner) in unlocked]
        Cluster.objects.filter(pk__in=[cluster.pk for cluster in taken]).update(owner=self.name)
        return taken

    def _start(self, clusters: list[_Row], contexts: dict[str, Context], policy: Policy, until: float) -> bool:
        """Give each cluster a session with its newest context. Returns whether there was time for all."""
        new = []
        for cluster in clusters:
            if session := self.sessions.get(cluster.pk):
                session.context = contexts[cluster.name]
            else:
                new.append(cluster)
        for count, (pk, name, _, reread_asked_at) in enumerate(new):
            if count >= _MIN_STARTS and time.monotonic() > until:
                return False
            on_loaded = partial(self._on_loaded, pk)
            self.sessions[pk] = ClusterSession(
                pk, self.name, contexts[name], policy.poll_seconds, reread_asked_at, on_loaded
            )
        return True

    def _drop(self, pk: int) -> None:
        """The row may have another context now, so we do not take it again until our last poll of it has ended."""
        session = self.sessions.pop(pk, None) or self._leaving.pop(pk)
        if not session.close(only_if_idle=True):
            session.close()
            self._leaving[pk] = session

    def _let_go(self, pks: list[int]) -> None:
        self._leaving |= {pk: self.sessions.pop(pk) for pk in pks if pk in self.sessions}
        idle = [pk for pk in pks if pk not in self._leaving or self._leaving[pk].close(only_if_idle=True)]
        for pk in idle:
            self._leaving.pop(pk, None)
        if idle:
            Cluster.objects.filter(pk__in=idle, owner=self.name).update(owner="")


def _clusters() -> list[_Row]:
    return list(map(_Row._make, Cluster.objects.filter(has_context=True).order_by().values_list(*_Row._fields)))


def _fleet_summary(now: datetime) -> tuple[object, object]:
    """Changes when a cluster comes, goes or changes hands, and when a worker does. A renamed row loses its owner."""
    by_owner = Cluster.objects.filter(has_context=True).order_by().values_list("owner").annotate(Count("pk"), Sum("pk"))
    workers = Worker.objects.values_list("name", "expires_at", "contexts")
    return set(by_owner), {name: (until > now, now - until < RESTART_GRACE, names) for name, until, names in workers}
