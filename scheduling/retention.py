"""Pruning, which keeps the database bounded."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Exists, Max, OuterRef, QuerySet

from scheduling.models import (
    Alert,
    Event,
    GateChange,
    Incident,
    Outcome,
    Override,
    PendingGroup,
    Policy,
    SampleBlock,
    Worker,
)
from scheduling.models.samples import MINUTES_KEPT, POINTS_IN_A_BLOCK, STEPS
from scheduling.packing import pack_samples
from scheduling.search import update_digests

_BATCH = 500  # Small transactions, so that polls are not kept waiting.
_CRASHED_WORKER_KEPT = timedelta(hours=1)
_ENDED_GROUP_KEPT = timedelta(days=7)
MAX_ENDED_GROUPS = 1000  # For each cluster. One that runs many short jobs ends hundreds an hour.


def prune(now: datetime) -> None:
    policy = Policy.current()
    usage_kept = timedelta(days=policy.usage_retention_days)
    pack_samples(now)
    for step in STEPS:
        kept = min(usage_kept, MINUTES_KEPT) if step == min(STEPS) else usage_kept
        length = timedelta(seconds=step * POINTS_IN_A_BLOCK)
        _delete(SampleBlock.objects.filter(step=step, start__lt=now - kept - length))

    old = now - timedelta(days=policy.history_retention_days)
    states = Event.objects.filter(category=Event.Category.STATE, at__lt=old).order_by()
    # The last of these is the state that a cluster was still in afterwards.
    standing = list(states.values("cluster").annotate(last=Max("pk")).values_list("last", flat=True))
    _delete(Event.objects.filter(at__lt=old).exclude(outcome=Outcome.PENDING).exclude(pk__in=standing))
    update_digests(old)
    _delete(Incident.objects.filter(ended_at__lt=old))
    later = GateChange.objects.filter(cluster=OuterRef("cluster"), at__gt=OuterRef("at"), at__lt=old)
    _delete(GateChange.objects.filter(Exists(later), at__lt=old))  # Likewise, the last still held afterwards.
    _delete(Alert.objects.filter(at__lt=old))
    _delete(Override.objects.filter(expires_at__lt=old))
    _delete(Worker.objects.filter(expires_at__lt=now - _CRASHED_WORKER_KEPT))
    _prune_ended_groups(now)


def _prune_ended_groups(now: datetime) -> None:
    """A workload that still waits keeps them all, since people may hold a link to any."""
    same = {name: OuterRef(name) for name in ("cluster", "namespace", "workload")}
    ended = PendingGroup.with_ended.exclude(ended_at=None).exclude(Exists(PendingGroup.objects.filter(**same)))
    _delete(ended.filter(ended_at__lt=now - _ENDED_GROUP_KEPT))
    counts = ended.order_by().values_list("cluster").annotate(groups=Count("pk"))
    for cluster, _ in counts.filter(groups__gt=MAX_ENDED_GROUPS):
        newest = ended.filter(cluster=cluster).order_by("-ended_at", "-pk").values("pk")[:MAX_ENDED_GROUPS]
        _delete(ended.filter(cluster=cluster).exclude(pk__in=newest))


def _delete(rows: QuerySet[Any]) -> None:
    while batch := list(rows.order_by().values_list("pk", flat=True)[:_BATCH]):
        rows.model._base_manager.filter(pk__in=batch).delete()
