"""Turns windows into overrides, and records when overrides start and expire.

Each cluster has a row for the occurrence that is under way and for the next. So a window shows ahead of time, and
starts on time whatever is running then. Every function may be called at any moment, and by several workers.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Q

from scheduling.models import SYSTEM_ACTOR, Cluster, Event, Override, Window
from scheduling.rules.cron import Span
from scheduling.rules.text import in_utc

_NO_LONGER = "The window was changed or removed, or the cluster is no longer in its group."


def plan_windows(now: datetime, among: Q | None = None) -> None:
    """Make the overrides of these clusters, or of all, agree with the windows."""
    clusters = Cluster.objects.filter(among or Q())
    rows = defaultdict(list)
    for row in Override.objects.filter(cluster__in=clusters, window__gt="", expires_at__gt=now).order_by("pk"):
        rows[row.cluster_id, row.window, row.kind].append(row)
    windows = list(Window.objects.all())
    groups = dict(clusters.counted().values_list("pk", "group")) if windows else {}
    new, kept = [], set()
    for window in windows:
        spans = window.current_and_next(now)
        for pk in (pk for pk, group in groups.items() if window.group in ("", group)):
            for kind in dict.fromkeys(window.overrides):
                for span in spans:
                    if found := _row_for(span, rows.get((pk, window.name, kind), ()), now):
                        kept.add(found.pk)
                        _fit(found, span, now)
                    else:
                        new.append(_new(window, pk, kind, span, now))
    Override.objects.bulk_create(new)
    for row in (row for each in rows.values() for row in each if row.pk not in kept and not row.ended_at):
        _withdraw(row, now)


def _row_for(span: Span, rows: Sequence[Override], now: datetime) -> Override | None:
    """A row that a person ended counts, so that an occurrence which they ended or skipped does not come back."""
    for row in rows:
        start = row.starts_at or row.created_at
        overlaps = start < span.end and span.start < row.expires_at
        too_early = start <= now < span.start
        if overlaps and not too_early and row.ended_by != SYSTEM_ACTOR:
            return row
    return None


def _fit(row: Override, span: Span, now: datetime) -> None:
    start = row.starts_at if row.starts_at and row.starts_at <= now else max(span.start, now)
    if not row.ended_at and (row.starts_at, row.expires_at) != (start, span.end):
        Override.objects.filter(pk=row.pk, ended_at=None).update(starts_at=start, expires_at=span.end)


def _new(window: Window, cluster_id: int, kind: str, span: Span, now: datetime) -> Override:
    return Override(
        cluster_id=cluster_id,
        kind=kind,
        window=window.name,
        actor=f"window {window.name}",
        reason=f"The policy has this window. {window.schedule}.",
        created_at=now,
        starts_at=max(span.start, now),
        expires_at=span.end,
    )


@transaction.atomic
def _withdraw(row: Override, now: datetime) -> None:
    stored = Override.objects.filter(pk=row.pk)
    stored.planned(now).delete()
    if stored.in_force(now).update(ended_at=now, ended_by=SYSTEM_ACTOR):
        _event(row, now, f"Ended: {row}.", SYSTEM_ACTOR, _NO_LONGER).save()


def record_starts_and_expiries(now: datetime) -> None:
    """Each row of the history has the moment itself, even if we were off then."""
    unrecorded = Override.objects.filter(expiry_recorded=False, ended_at=None)
    due = unrecorded.filter(Q(expires_at__lte=now) | Q(starts_at__lte=now, start_recorded=False))
    if not due.exists():
        return
    with transaction.atomic():
        rows, events = list(due.select_for_update().order_by("pk")), []
        for row in rows:
            if row.starts_at and not row.start_recorded:
                until = in_utc(row.expires_at)
                events.append(_event(row, row.starts_at, f"Started: {row} until {until}.", row.actor, row.reason))
            if row.expires_at <= now:
                reason = f"It was placed by {row.actor}: {row.reason}"
                events.append(_event(row, row.expires_at, f"Expired: {row}.", SYSTEM_ACTOR, reason))
            row.start_recorded, row.expiry_recorded = True, row.expires_at <= now
        Event.objects.bulk_create(events)
        Override.objects.bulk_update(rows, ["start_recorded", "expiry_recorded"], batch_size=200)


def _event(row: Override, at: datetime, summary: str, actor: str, reason: str) -> Event:
    return Event(
        at=at,
        category=Event.Category.CHANGE,
        kind="override",
        cluster_id=row.cluster_id,
        actor=actor,
        summary=summary,
        reason=reason,
    )
