"""The metrics of batch queues. A queue has its series for as long as it exists."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric

from scheduling.models import Queue
from scheduling.rules.queues import QueueState

_LABELS = ["cluster", "system", "queue"]


def queue_metrics(cluster_names: Mapping[int, str], now: datetime) -> Iterator[Metric]:
    active = GaugeMetricFamily("schedwatch_queue_active", "1 unless it is stopped or inactive.", labels=_LABELS)
    workloads = GaugeMetricFamily(
        "schedwatch_queue_workloads", "Workloads. The inadmissible also count as waiting.", labels=[*_LABELS, "status"]
    )
    oldest = GaugeMetricFamily(
        "schedwatch_queue_oldest_wait_seconds", "The longest wait. 0 if nothing waits.", labels=_LABELS
    )
    resources = GaugeMetricFamily(
        "schedwatch_queue_resources",
        "Its quota and the use of it, in cores, bytes or devices.",
        labels=[*_LABELS, "flavor", "resource", "part"],
    )
    # Anyone who can create a Job can make up the name of a missing queue.
    for row in Queue.objects.exclude(state=QueueState.MISSING).order_by("pk"):
        if row.cluster_id not in cluster_names:
            continue
        labels = [cluster_names[row.cluster_id], row.system, row.name]
        active.add_metric(labels, row.state == QueueState.ACTIVE)
        oldest.add_metric(labels, max(0, (now - (row.oldest or now)).total_seconds()))
        for status in ("waiting", "inadmissible", "admitted"):
            workloads.add_metric([*labels, status], getattr(row, status))
        for quota in row.quotas:
            unit = 1000 if quota["resource"] == "cpu" else 1
            for part in ("quota", "used", "borrowed", "lendable"):
                if quota[part] is not None:
                    resources.add_metric([*labels, quota["flavor"], quota["resource"], part], quota[part] / unit)
    yield from (active, workloads, oldest, resources)
