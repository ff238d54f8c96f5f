"""What has become of workloads that no longer wait."""

from collections.abc import Collection

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import CONTROLLER_KINDS, JOBS
from scheduling.kinds.pod import Pod
from scheduling.simulator.pending_groups import lasting_name
from scheduling.simulator.results import Progress, Workload


def progress_of(workloads: Collection[Workload], snapshot: Snapshot) -> dict[Workload, Progress]:
    started: set[Workload] = set()
    unfinished = {
        (each.namespace, "/".join(each.workload))
        for kind in CONTROLLER_KINDS
        for each in (snapshot.of(kind) or {}).values()
        if each.missing
    }
    for pod in _candidates(workloads, snapshot):
        if pod.deletion_deadline is None:
            has_started = pod.node and pod.startup is None
            (started if has_started else unfinished).add((pod.namespace, "/".join(lasting_name(pod, snapshot))))
    return {
        each: Progress.STARTING if each in unfinished else Progress.RUNNING if each in started else Progress.GONE
        for each in workloads
    }


def _candidates(workloads: Collection[Workload], snapshot: Snapshot) -> list[Pod]:
    """At least their pods. A busy cluster asks on every poll, so names are compared once for each controller."""
    namespaces = {namespace for namespace, _ in workloads}
    names = {name.partition("/")[2] for _, name in workloads}
    pods = [pod for pod in snapshot.pods.values() if pod.namespace in namespaces]
    owners = {pod.owner.name if pod.owner else pod.name for pod in pods}
    names |= {owner for owner in owners if owner.rpartition("-")[0] in names}  # A Deployment's ReplicaSets.
    names |= {job.name for job in (snapshot.of(JOBS) or {}).values() if job.owner_name in names}
    return [pod for pod in pods if (pod.owner.name if pod.owner else pod.name) in names]
