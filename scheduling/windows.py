"""Turns windows into overrides, and records when overrides start and expire.

Each cluster has a row for the occurrence that is under way and for the next. So a window shows ahead of time, and
starts on time whatever is running then. Every function may be called at any moment, and by several workers.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q

from scheduling.models import SYSTEM_ACTOR, Cluster, Event, Override, Window
from scheduling.rules.cron import Span
from scheduling.rules.text import in_utc

_NO_LONGER = "The window was changed or removed, or no longer applies to the cluster."


class _Row(NamedTuple):
    """What planning needs of an override. There are thousands, and models are slow to build."""

    pk: int
    cluster: int
    window: str
    kind: str
    starts_at: datetime
    expires_at: datetime
    ended_by: str


def plan_windows(now: datetime, among: Q | None = None, released: Collection[int] = ()) -> None:
    """Make the overrides of these clusters, or of all, agree with the windows.

    A label must not reopen a cluster in the middle of its maintenance. So an occurrence that holds the taint on runs
    to its end on a cluster that has left the group, unless an admin has just `released` that cluster.
    """
    clusters, placed = Cluster.objects.all(), Override.objects.filter(window__gt="", expires_at__gt=now)
    if among:
        clusters = clusters.filter(among)
        placed = placed.filter(cluster__in=clusters)
    rows: defaultdict[tuple[str, str], dict[int, list[_Row]]] = defaultdict(dict)
    for row in map(_Row._make, placed.order_by("pk").values_list(*_Row._fields)):
        rows[row.window, row.kind].setdefault(row.cluster, []).append(row)
    windows = list(Window.objects.all())
    counted = list(clusters.counted().order_by().values_list("pk", "group", "notice")) if windows else []
    new: list[Override] = []
    kept: set[int] = set()
    for window in windows:
        spans = window.current_and_next(now)
        for kind in dict.fromkeys(window.overrides):
            stored = rows[window.name, kind]
            for pk, group, notice in counted:
                if window.group not in ("", group):
                    if kind == Override.Kind.TAINT and pk in stored and pk not in released:
                        kept.update(row.pk for row in stored[pk] if _is_under_way(row, spans, now))
                    continue
                if notice and kind == Override.Kind.UNTAINT:
                    continue  # It would tell pipelines to use a failing cluster that no admin has confirmed.
                for span in spans:
                    if found := _row_for(span, stored.get(pk, ()), now):
                        kept.add(found.pk)
                        _fit(found, span, now)
                    else:
                        new.append(new_override(window, pk, kind, span, now))
    Override.objects.bulk_create(new)
    for row in (row for stored in rows.values() for each in stored.values() for row in each):
        if row.pk not in kept and not row.ended_by:
            _withdraw(row.pk, now)


def _is_under_way(row: _Row, spans: Sequence[Span], now: datetime) -> bool:
    return row.starts_at <= now and any(span.start <= now for span in spans)


def _row_for(span: Span, rows: Sequence[_Row], now: datetime) -> _Row | None:
    """A row that a person ended counts, so that an occurrence which they ended or skipped does not come back."""
    for row in rows:
        overlaps = row.starts_at < span.end and span.start < row.expires_at
        too_early = row.starts_at <= now < span.start
        if overlaps and not too_early and row.ended_by != SYSTEM_ACTOR:
            return row
    return None


def _fit(row: _Row, span: Span, now: datetime) -> None:
    start = row.starts_at if row.starts_at <= now else max(span.start, now)
    if not row.ended_by and (row.starts_at, row.expires_at) != (start, span.end):
        Override.objects.filter(pk=row.pk, ended_at=None).update(starts_at=start, expires_at=span.end)


def new_override(window: Window, cluster_id: int, kind: str, span: Span, now: datetime) -> Override:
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
def _withdraw(pk: int, now: datetime) -> None:
    stored = Override.objects.filter(pk=pk)
    stored.planned(now).delete()
    if stored.in_force(now).update(ended_at=now, ended_by=SYSTEM_ACTOR):
        row = stored.get()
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
