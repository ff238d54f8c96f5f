"""What held for a cluster during a time window: its states, the deploy gate's answers, our taint and overrides."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from dashboard.services.time_range import TimeRange
from scheduling.models import Cluster, Event, Incident
from scheduling.models.history import PAUSES
from scheduling.models.incidents import DONE
from scheduling.rules.action_kinds import TAINT, UNTAINT
from scheduling.rules.readiness import State
from scheduling.rules.text import as_title

T = TypeVar("T")

_LEAST_MARGIN = timedelta(minutes=5)


class Span(NamedTuple):
    kind: str  # A state, "closed", "taint" or "override".
    start: datetime
    end: datetime
    label: str


def of_cluster(cluster_id: int) -> Q:
    """A cluster's events. A pause of the fleet stops its writes too."""
    return Q(cluster=cluster_id) | Q(cluster=None, kind__in=PAUSES)


def range_of(incident: Incident) -> TimeRange:
    """From a little before it began until a little after all was as before. It needs `with_actions`."""
    now = timezone.now()
    last = max(filter(None, (incident.ended_at or now, incident.gate_opened_at, incident.untainted_at)))
    margin = max(_LEAST_MARGIN, (last - incident.began_at) / 10)
    return TimeRange((incident.began_at - margin).replace(microsecond=0), min(now, last + margin), last + margin > now)


def spans(cluster: Cluster, shown: TimeRange) -> list[Span]:
    """Each is cut to the window. Nothing is said of a cluster that was ready and open. It needs `with_status`."""
    end = min(shown.end, timezone.now())
    gate = _changes(cluster.gate_changes.values_list("at", "accepting_work"), shown)
    found = [
        *_states(cluster, shown, end),
        *(Span("closed", since, until, "Took no work") for since, until, taking in _held(gate, end) if taking is False),
        *_taints(cluster, shown, end, [at for at, answer in gate if answer]),
        *_overrides(cluster, shown),
    ]
    cut = (Span(kind, max(since, shown.start), min(until, end), label) for kind, since, until, label in found)
    return [each for each in cut if each.start < each.end]


def _changes(rows: QuerySet[Any, Any], shown: TimeRange) -> list[Any]:
    """Those in the window, after the last before it."""
    before = rows.filter(at__lt=shown.start).order_by("-at", "-pk")[:1]
    return [*before, *rows.filter(at__gte=shown.start, at__lt=shown.end).order_by("at", "pk")]


def _held(changes: Iterable[tuple[datetime, T]], end: datetime) -> Iterator[tuple[datetime, datetime, T | None]]:
    last: tuple[datetime, T | None] = end, None
    return ((since, until, value) for (since, value), (until, _) in pairwise([*changes, last]))


def _states(cluster: Cluster, shown: TimeRange, end: datetime) -> Iterator[Span]:
    changes = _changes(cluster.events.filter(category=Event.Category.STATE).values_list("at", "kind"), shown)
    if cluster.stale and cluster.judged_at and cluster.judged_at < end:
        changes.append((cluster.judged_at, State.UNKNOWN.value))
    for since, until, state in _held(changes, end):
        if state and state != State.READY:
            yield Span(state, since, until, as_title(state))


def _taints(cluster: Cluster, shown: TimeRange, end: datetime, openings: list[datetime]) -> Iterator[Span]:
    done = cluster.events.filter(DONE, kind__in=(TAINT.name, UNTAINT.name))
    changes = _changes(done.values_list(Coalesce("action__sent_at", "at"), "kind", "action__target"), shown)
    for hub in {hub for *_, hub in changes}:
        for since, until, kind in _held([each[:2] for each in changes if each[2] == hub], end):
            if kind != TAINT.name:
                continue
            if until == end and not cluster.tainted and not done.filter(at__gte=shown.end).exists():
                # Somebody else took it off, and we know only until when it was wanted.
                until = next((at for at in openings if at > since), since if shown.live else end)
            yield Span("taint", since, until, "Our taint")


def _overrides(cluster: Cluster, shown: TimeRange) -> Iterator[Span]:
    rows = cluster.overrides.begun().annotate(
        since=Coalesce("starts_at", "created_at"), until=Coalesce("ended_at", "expires_at")
    )
    for each in rows.filter(since__lt=shown.end, until__gt=shown.start):
        yield Span("override", each.since, each.until, f"{each} by {each.actor}: {each.reason}")
