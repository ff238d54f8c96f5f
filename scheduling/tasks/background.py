"""Refreshes headroom and the standing answers from what polls have left in memory, on a fixed share of a core."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from typing import NamedTuple

from django.db import Error as DatabaseError
from django.db import close_old_connections, connection
from django.utils import timezone
from msgspec import to_builtins

from scheduling.models import Cluster, Policy, Survival
from scheduling.polling import ClusterSession
from scheduling.polling.persist import Derived
from scheduling.polling.pools import store_pools
from scheduling.rules.checkpoints import at_checkpoints, checkpoint
from scheduling.simulator.queries.standing import standing
from scheduling.tasks.requests_first import requests_first

log = logging.getLogger(__name__)

CPU_SHARE = 0.045  # Of one core, for the whole process.
MIN_SECONDS = 20  # Between two refreshes of a cluster, however often its pods change.
RENEW_SECONDS = 300  # A cluster in which nothing changes still needs its samples, and its answers a new date.
LARGE_PODS = 5000  # Such clusters have the second thread, since one of them can take minutes at this pace.
_SLICE_SECONDS = 0.005
_IDLE_SECONDS = 1


class Stopped(Exception):
    pass


class Pacer:
    """Makes threads rest after each slice of work, for so long that together they keep to `CPU_SHARE`."""

    def __init__(self, wait: Callable[[float], bool]) -> None:
        """`wait` sleeps, and returns whether to stop."""
        self._wait = wait
        self._lock = threading.Lock()
        self._paid_until = 0.0

    @contextmanager
    def pacing(self) -> Iterator[None]:
        """Checkpoints inside may rest, so none may be in a transaction. They raise `Stopped` once `wait` says so."""
        counted = time.thread_time()

        def rest() -> None:
            nonlocal counted
            if (spent := time.thread_time() - counted) < _SLICE_SECONDS:
                return
            counted += spent
            with self._lock:
                now = time.monotonic()
                self._paid_until = until = max(self._paid_until, now - spent) + spent / CPU_SHARE
            if self._wait(until - now):
                raise Stopped
            requests_first.wait()

        with at_checkpoints(rest):
            yield


class _Refreshed(NamedTuple):
    at: float = -inf  # On the monotonic clock.
    revision: int = -1  # Of the `Derived`. Keeping that itself would keep an old copy of the cluster.
    ready_nodes: int = 0


class Refresher:
    """Looks after either the large clusters of a worker, or the others."""

    def __init__(self, sessions: Mapping[int, ClusterSession], *, large: bool) -> None:
        self._sessions = sessions
        self._large = large
        self._done: dict[int, _Refreshed] = {}

    def refresh_next(self) -> bool:
        """Returns whether a cluster was due."""
        session = self._most_due()
        if session is None or (derived := session.derived) is None:
            return False
        pk, name = session.cluster_id, session.context.name
        unchanged = derived.revision == self._done.get(pk, _Refreshed()).revision
        self._done[pk] = tried = _Refreshed(time.monotonic())  # It is soon due again, unless all goes well.
        try:
            if _refresh(session, derived, unchanged=unchanged):
                self._done[pk] = _Refreshed(tried.at, derived.revision, derived.totals["ready_node_count"])
        except Stopped:
            raise
        except DatabaseError as error:
            log.warning("A refresh could not be stored", extra={"cluster": name, "error": str(error)})
        except Exception:
            log.exception("A refresh failed", extra={"cluster": name})
            with suppress(DatabaseError):
                Survival.objects.filter(cluster=pk).delete()
        return True

    def _most_due(self) -> ClusterSession | None:
        """One that has lost nodes, since its answers are void. Otherwise the one that has waited longest."""
        now, sessions, due = time.monotonic(), dict(self._sessions), []
        for pk in self._done.keys() - sessions.keys():
            del self._done[pk]
        for pk, session in sessions.items():
            derived, last = session.derived, self._done.get(pk, _Refreshed())
            if derived is None or session.writer is None:
                continue  # It has had no poll, or one is being stored.
            if _is_large(derived) != self._large:
                continue
            shrunk = derived.totals["ready_node_count"] < last.ready_nodes
            if shrunk or now - last.at >= (RENEW_SECONDS if derived.revision == last.revision else MIN_SECONDS):
                due.append((not shrunk, last.at, pk))
        return sessions[min(due)[-1]] if due else None


def _is_large(derived: Derived) -> bool:
    return len(derived.cluster_usage.snapshot.pods) >= LARGE_PODS


def _refresh(session: ClusterSession, derived: Derived, *, unchanged: bool) -> bool:
    """Returns False, and stores no answer, if the cluster cannot be seen or is no longer ours."""
    pk, as_of = session.cluster_id, timezone.now()
    ours = Cluster.objects.filter(pk=pk, owner=session.owner)
    if not any(each.is_seen(Policy.current()) for each in ours.only("observed_at", "judged_state")):
        return False
    store_pools(pk, derived.gpus.cluster_usage, as_of.date())
    if unchanged and Survival.objects.filter(cluster=pk).update(as_of=as_of):
        return True
    node, zone = standing(derived.cluster_usage)
    if not ours.exists():  # That may have taken minutes.
        return False
    Survival(
        cluster_id=pk,
        as_of=as_of,
        ready_node_count=derived.totals["ready_node_count"],
        node_loss=node.survives,
        zone_loss=zone.survives,
        node_details=to_builtins(node),
        zone_details=to_builtins(zone),
    ).save()
    return True


@contextmanager
def refreshing(sessions: Mapping[int, ClusterSession]) -> Iterator[None]:
    stopping = threading.Event()
    pacer = Pacer(stopping.wait)

    def run(refresher: Refresher) -> None:
        with suppress(Stopped), pacer.pacing():
            while not stopping.is_set():
                if refresher.refresh_next():
                    close_old_connections()
                else:
                    stopping.wait(_IDLE_SECONDS)
                checkpoint()
        connection.close()

    for large in (False, True):
        threading.Thread(target=run, args=(Refresher(sessions, large=large),), name="refresh", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
