"""Stores the headroom of a cluster's pools."""

from dataclasses import asdict
from datetime import date

from django.db import transaction
from msgspec import to_builtins

from scheduling.models import Pool
from scheduling.rules.headroom import judge_headroom, usage_by_pool, with_sample
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.scale_up.autoscalers import autoscalers_in


def store_pools(cluster_id: int, cluster_usage: ClusterUsage, today: date) -> None:
    """Writes only the rows that changed. A pool that has no nodes is deleted, with its samples."""
    stored = {row.name: row for row in Pool.objects.filter(cluster=cluster_id)}
    autoscaled = bool(autoscalers_in(cluster_usage.snapshot))
    changed = []
    for name, pool in usage_by_pool(cluster_usage).items():
        row = stored.pop(name, None) or Pool(cluster_id=cluster_id, name=name)
        history = with_sample(row.history, pool, today)
        fields = {
            "selector": pool.selector,
            "node_count": pool.node_count,
            **to_builtins(pool.capacity),
            **asdict(judge_headroom(pool, history, today, autoscaled=autoscaled)),
        }
        if history != row.history or any(getattr(row, field) != value for field, value in fields.items()):
            changed.append(Pool(pk=row.pk, cluster_id=cluster_id, name=name, samples=to_builtins(history), **fields))
    if changed or stored:
        with transaction.atomic():
            for row in changed:
                row.save()
            for row in stored.values():
                row.delete()
