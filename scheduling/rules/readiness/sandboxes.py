"""Pods that wait for a sandbox, and for how long they have failed with no success beside them."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from scheduling.kinds.event import START_FAILURES
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kinds.pod import Pod
from scheduling.rules.not_started import KubeletEvents, NotStarted
from scheduling.rules.readiness.base import Evidence
from scheduling.rules.usage import ClusterUsage, NodeUsage

# A kubelet keeps trying, and reports that at least every five minutes.
FAILURE_LAPSES_AFTER = timedelta(minutes=20)
_PODS_OWN_ERROR = re.compile("sysctl|memory limit too low|sethostname|failed to construct FQDN")

_Began = Callable[[list[NotStarted]], datetime | None]  # Since when enough of these pods have waited, if there are.


class Stall(NamedTuple):
    since: datetime
    failing: list[NotStarted]


class _Note(Struct, frozen=True):
    last_start: datetime | None = None  # The pod that started may finish, and then leaves the cache.
    stalled: bool = False


class Sandboxes:
    """Times the pods that wait for a sandbox, on one node or on many, and carries notes from poll to poll."""

    def __init__(self, evidence: Evidence, cluster_usage: ClusterUsage, now: datetime, key: str) -> None:
        self.events = KubeletEvents(cluster_usage.snapshot)
        self._evidence, self._now, self._key = evidence, now, key
        self._old_notes = evidence.timers.recall(key, dict[str, _Note]) or {}
        self._notes: dict[str, _Note] = {}

    def stall(self, name: str, waiting: list[NotStarted], nodes: Iterable[NodeUsage], began: _Began) -> Stall | None:
        """Whether enough of these pods have failed for long enough, while none has started on these nodes."""
        if began(waiting) is None:
            return None
        timers, events, note, stall = self._evidence.timers, self.events, self._old_notes.get(name, _Note()), None
        last_start = note.last_start
        if began(_bound_since(last_start, waiting)):  # Only then is it worth a look at every pod.
            starts = (start for node_usage in nodes for start in _starts(node_usage, events))
            last_start = max(filter(None, (last_start, *starts)), default=None)
        waiting = _bound_since(last_start, waiting)
        # A failed read of Events, or a restart of ours, must not reopen the cluster.
        failing = [
            each for each in waiting if _sandbox_fails(each, self._now) or (note.stalled and not events.readable)
        ]
        # Events are read on demand, and the timer need not wait for their first list.
        loading = not events.readable and not why_unread(self._evidence)
        if first := began(waiting if loading and not timers.one_look else failing):
            key = f"{self._key}/{name}/{last_start}"
            since = timers.expired(key, self._evidence.stalled_after, now=self._now, began=first)
            if since and began(failing):
                stall = Stall(since, failing)
        self._notes[name] = _Note(last_start, stall is not None)
        return stall

    def close(self) -> None:
        self._evidence.timers.remember(self._key, self._notes or None)


def _bound_since(start: datetime | None, waiting: list[NotStarted]) -> list[NotStarted]:
    return [each for each in waiting if start is None or each.since >= start]


def why_unread(evidence: Evidence) -> str:
    return evidence.unread.get(START_FAILURES.name) or evidence.unread.get(IMAGE_PULLS.name, "")


def nth_since(waiting: list[NotStarted], number: int, place_of: Callable[[Pod], str]) -> datetime | None:
    """Since when pods have waited in that many places, such as namespaces. None if they wait in fewer."""
    first: dict[str, datetime] = {}
    for each in waiting:
        place = place_of(each.pod)
        first[place] = min(first.get(place, each.since), each.since)
    return sorted(first.values())[number - 1] if len(first) >= number else None


def without_sandbox(node_usage: NodeUsage, events: KubeletEvents) -> Iterator[NotStarted]:
    """Without the pods whose sandbox can fail by their own choice of runtime or network, or does by their own spec."""
    for pod in node_usage.not_started:
        if not (pod.spec.runtime_class_name or pod.extra_networks or events.has_sandbox(pod)):
            waiting = events.explain(pod)
            if not _PODS_OWN_ERROR.search(waiting.message):
                yield waiting


def _sandbox_fails(waiting: NotStarted, now: datetime) -> bool:
    if waiting.failure is None:
        return waiting.cause == "sandbox"
    return waiting.cause == "sandbox" and now - waiting.failure.last_seen < FAILURE_LAPSES_AFTER


def _starts(node_usage: NodeUsage, events: KubeletEvents) -> Iterator[datetime | None]:
    """A pod on the host's network needs no address, so it starts even where no other can."""
    return (
        _sandbox_time(pod, events) for pod in node_usage.pods if not pod.spec.host_network and events.has_sandbox(pod)
    )


def _sandbox_time(pod: Pod, events: KubeletEvents) -> datetime | None:
    times = (pod.milestones.sandbox_at, pod.milestones.started_at, events.first_pulls.get(pod.uid))
    return min(filter(None, times), default=pod.scheduled_at)
