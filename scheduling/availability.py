"""Notes what the deploy gate answers for each cluster, and adds that up over any time.

It asks the gate's own query, so holds count, and polls do no extra work.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from scheduling.models import Cluster, GateChange, GateRound, Incident
from scheduling.rules.readiness import State

ROUND = timedelta(seconds=3)  # At least, from one to the next.
MAX_GAP = timedelta(seconds=60)  # Between two rounds. After a longer one we were not running.


@dataclass(frozen=True, slots=True)
class Availability:
    open_seconds: int = 0
    closed_seconds: int = 0
    unseen_seconds: int = 0

    def __add__(self, other: "Availability") -> "Availability":
        return Availability(
            self.open_seconds + other.open_seconds,
            self.closed_seconds + other.closed_seconds,
            self.unseen_seconds + other.unseen_seconds,
        )

    @property
    def seconds(self) -> int:
        return self.open_seconds + self.closed_seconds + self.unseen_seconds

    @property
    def percent(self) -> float | None:
        """Of the time that we saw. It is rounded down, so that 100 means that the gate never closed."""
        seen = self.open_seconds + self.closed_seconds
        return 100_000 * self.open_seconds // seen / 1000 if seen else None


@transaction.atomic
def note_gate() -> None:
    """Store each answer that has changed since the last round."""
    last_round, created = GateRound.objects.select_for_update().get_or_create(pk=1, defaults={"at": timezone.now()})
    if timedelta(0) < timezone.now() - last_round.at < ROUND and not created:
        return
    latest = GateChange.objects.filter(cluster=OuterRef("pk"))
    rows = Cluster.objects.with_status().annotate(noted=Subquery(latest.values("accepting_work")[:1])).order_by()
    answers = list(rows.values_list("pk", "accepting_work", "noted", "judged_at", "taint_due_since"))
    counted = set(Cluster.objects.counted().order_by().values_list("pk", flat=True))
    now, before = timezone.now(), last_round.at
    was_off = now - before > MAX_GAP
    for pk, answer, noted, *moments in answers:
        if was_off and noted is not None:
            _change(pk, None, before)
            noted = None
        if (answer := answer if pk in counted else None) != noted:
            # The poll that changed the answer knows the moment better than we do.
            _change(pk, answer, now if was_off else min([each for each in moments if each and each > before] + [now]))
    last_round.at = now
    last_round.save()
    _end_stray_incidents(counted, now)


def _change(cluster_id: int, answer: bool | None, at: datetime) -> None:
    last = GateChange.objects.filter(cluster=cluster_id).first() or GateChange(cluster_id=cluster_id, at=at)
    last.followed_by(answer, at).save()
    incidents = Incident.objects.filter(cluster=cluster_id)
    if answer:
        incidents.filter(gate_closed_at__isnull=False, gate_opened_at=None).update(gate_opened_at=at)
    elif answer is False:
        during = incidents.filter(Q(ended_at=None) | Q(ended_at__gte=at))
        during.filter(gate_closed_at=None).update(gate_closed_at=at)
        during.update(gate_opened_at=None)


def _end_stray_incidents(counted: set[int], now: datetime) -> None:
    """No poll ends the incident of a cluster that has left the fleet, or that was merged into one that is well."""
    going_on = Incident.objects.filter(ended_at=None).order_by()
    for pk, cluster_id, state in going_on.values_list("pk", "cluster", "cluster__judged_state"):
        if cluster_id not in counted or state == State.READY:
            going_on.filter(pk=pk).update(ended_at=now, end_unseen=True)


def noted_until(now: datetime) -> datetime:
    """The last answers hold until now, unless the rounds have stopped."""
    at = GateRound.objects.values_list("at", flat=True).first()
    return now if at is None or now - at <= MAX_GAP else at


def availability(clusters: QuerySet[Cluster], start: datetime, end: datetime) -> dict[int, Availability]:
    """By each cluster's id. The future does not count, and the time before our first record is unseen."""
    now = timezone.now()
    seconds = max(0, round((min(end, now) - start).total_seconds()))
    end = max(start, min(end, noted_until(now)))
    changes = GateChange.objects.filter(cluster=OuterRef("pk")).values("pk")

    def in_force(at: datetime) -> Coalesce:
        return Coalesce(Subquery(changes.filter(at__lte=at)[:1]), Subquery(changes.reverse()[:1]))

    edges = list(clusters.order_by().values_list("pk", in_force(start), in_force(end)))
    rows = GateChange.objects.order_by().in_bulk({pk for _, *pair in edges for pk in pair if pk})
    found = {}
    for pk, first, last in edges:
        opened = closed = 0
        if first in rows and last in rows:
            totals = zip(rows[first].totals_at(start), rows[last].totals_at(end), strict=True)
            opened, closed = (round(after - before) for before, after in totals)
        found[pk] = Availability(opened, closed, max(0, seconds - opened - closed))
    return found
