"""Takes the samples behind a cluster's charts."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from scheduling.models import Cluster, UsageSample
from scheduling.polling.stages import ByStage
from scheduling.rules.node_health import is_for_workloads
from scheduling.rules.usage import ClusterUsage
from scheduling.rules.usage_fields import headline


def counts(cluster_usage: ClusterUsage, pending: ByStage | None) -> dict[str, Mapping[str, int]]:
    """What a sample has and the cluster's row does not."""
    nodes = [each for each in cluster_usage.nodes.values() if is_for_workloads(each.node)]
    stages = pending.groups if pending else {}
    return {
        "nodes": {"all": len(nodes), "usable": sum(not each.failure and not each.node.cordoned for each in nodes)},
        "waiting": {stage.value: sum(group.count for group in groups) for stage, groups in stages.items()},
    }


class Sampler:
    """It remembers what it stored, so make a new one after a transaction fails."""

    def __init__(self) -> None:
        self._stored: tuple[float, dict[str, Any]] | None = None

    def sample(self, cluster: Cluster, counted: Mapping[str, Mapping[str, int]], now: datetime) -> None:
        fields = {
            **{name: headline(getattr(cluster, name)) for name in ("allocatable", "used", "reserved", "free")},
            **{name: getattr(cluster, name) for name in ("pending_pods", "time_to_schedule", "time_to_start")},
            **counted,
        }
        if (current := (now.timestamp() // 60, fields)) != self._stored:
            UsageSample.objects.create(cluster=cluster, at=now, **fields)
            self._stored = current
