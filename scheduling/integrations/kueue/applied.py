"""Kueue's objects in a manifest, which count as if they were applied before its workloads."""

from typing import Any

from msgspec.structs import replace

from scheduling.integrations.kueue.cluster_queue import CLUSTER_QUEUES, COHORTS, ClusterQueue
from scheduling.integrations.kueue.local_queue import LOCAL_QUEUES
from scheduling.integrations.kueue.priority_class import WORKLOAD_PRIORITY_CLASSES
from scheduling.integrations.kueue.resource_flavor import FLAVORS
from scheduling.kinds.common.applied import AppliedKind


def _apply_queue(old: ClusterQueue | None, new: ClusterQueue) -> ClusterQueue:
    """Only Kueue can say whether a queue that was inactive or absent then works."""
    return replace(new, reserved=old.reserved, has_status=old.has_status and not old.inactive) if old else new


APPLIED: dict[str, AppliedKind[Any]] = {
    "ClusterQueue": AppliedKind(CLUSTER_QUEUES, apply=_apply_queue),
    "Cohort": AppliedKind(COHORTS),
    "LocalQueue": AppliedKind(LOCAL_QUEUES, namespaced=True),
    "ResourceFlavor": AppliedKind(FLAVORS),
    "WorkloadPriorityClass": AppliedKind(WORKLOAD_PRIORITY_CLASSES),
}
