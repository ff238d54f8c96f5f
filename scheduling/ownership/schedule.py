"""What beat sends, and to whom. Each message is claimed in the database first, so two beats send it once."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q

from scheduling.models import Cluster, Override, PeriodicTask, Policy

_GOLDEN = 0.6180339887


def claim_due_polls(policy: Policy, workers: Collection[str], now: datetime) -> list[tuple[int, str]]:
    """Each cluster to poll now, with its owner."""
    owned = Cluster.objects.filter(owner__in=workers).order_by()
    clock = ("failing_since", "recovering_since", "taint_due_since")
    rows = owned.values_list("pk", "owner", "poll_sent_at", "group", *clock)
    due = {}
    for pk, owner, sent_at, group, failing_since, recovering_since, taint_due_since in rows:
        if taint_due_since:
            deadline = recovering_since and recovering_since + policy.for_group(group).untaint_after
        else:
            deadline = failing_since and failing_since + policy.for_group(group).taint_after
        if (
            sent_at is None
            or _turn(pk, sent_at, policy) != _turn(pk, now, policy)
            or (deadline and sent_at < deadline <= now)
        ):
            due[pk] = owner, sent_at
    if not due:
        return []
    with transaction.atomic():
        # A row that a poll has locked is left for the next tick.
        locked = (
            owned.select_for_update(skip_locked=True, no_key=True).filter(pk__in=due).values_list("pk", "poll_sent_at")
        )
        claimed = [pk for pk, sent_at in locked if sent_at == due[pk][1]]
        Cluster.objects.filter(pk__in=claimed).update(poll_sent_at=now)
    return [(pk, due[pk][0]) for pk in claimed]


def claim_periodic_task(name: str, every: timedelta, now: datetime) -> bool:
    _, created = PeriodicTask.objects.get_or_create(name=name, defaults={"sent_at": now})
    return created or bool(PeriodicTask.objects.filter(name=name, sent_at__lte=now - every).update(sent_at=now))


def clusters_whose_overrides_changed(after: datetime, now: datetime) -> list[Cluster]:
    """Those with an override that started or expired in that time."""
    live = Override.objects.filter(ended_at=None, expires_at__gt=after)
    changed = live.filter(Q(expires_at__lte=now) | Q(starts_at__gt=after, starts_at__lte=now))
    ids = list(changed.order_by().values_list("cluster", flat=True))
    return list(Cluster.objects.filter(pk__in=ids).only("pk")) if ids else []


def _turn(cluster_id: int, at: datetime, policy: Policy) -> int:
    """Each cluster has its own moment in the interval, so that the polls of a large fleet do not come at once."""
    return int(at.timestamp() / policy.poll_seconds + cluster_id * _GOLDEN % 1)
