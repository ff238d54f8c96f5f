"""Finds Workloads that hold quota while their pods have no node. Kueue admits by quota, and looks at no node."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from scheduling.integrations.kueue.workload import WORKLOADS
from scheduling.kinds.common.quantities import format_amounts
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import JOBS
from scheduling.kinds.pod import Pod
from scheduling.rules.findings.base import Finding, FindingInputs, FindingRule
from scheduling.rules.text import pluralize

GRACE = timedelta(minutes=2)  # Pods that were preempted for it may still be leaving.
# Operators put these between a Workload's owner and its pods.
_OWNER_LABELS = {"jobset.sigs.k8s.io/jobset-name": "JobSet", "ray.io/cluster": "RayCluster"}


def _owners(pod: Pod, snapshot: Snapshot) -> set[tuple[str, str]]:
    """By kind and name, the objects that could own its Workload."""
    owners = {("Pod", pod.name), *((kind, pod.labels[key]) for key, kind in _OWNER_LABELS.items() if key in pod.labels)}
    if pod.owner:
        owners.add((pod.owner.kind, pod.owner.name))
        if pod.owner.kind == "Job" and (job := (snapshot.of(JOBS) or {}).get(f"{pod.namespace}/{pod.owner.name}")):
            owners.add(job.workload)
        if pod.owner.kind == "RayCluster":  # It is named after its RayJob, with a random ending.
            owners.add(("RayJob", pod.owner.name.rpartition("-")[0].removesuffix("-raycluster")))
    return owners


def _find(inputs: FindingInputs, now: datetime) -> Iterator[Finding]:
    if not (workloads := inputs.snapshot.of(WORKLOADS)):
        return
    refused: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for pod in inputs.cluster_usage.unbound:
        if pod.unschedulable and now - (pod.refused_at or pod.created) >= GRACE:
            for owner in _owners(pod, inputs.snapshot):
                refused[pod.namespace, *owner].add(pod.name)
    for each in workloads.values() if refused else ():
        if (reservation := each.reservation) is None:
            continue
        owners = [(each.owner_kind, each.owner_name), *(("Pod", name) for name in each.pods)]
        if pods := {name for owner in owners for name in refused.get((each.namespace, *owner), ())}:
            held: Counter[str] = Counter()
            for (_, resource), amount in reservation.usage.items():
                held[resource] += amount
            detail = (
                f"{each.title} holds {format_amounts(held)} of the ClusterQueue {reservation.cluster_queue}, "
                f"but the scheduler has no node for {pluralize(len(pods), 'pod')} of it."
            )
            yield Finding(RULE.kind, "workload", each.namespace, each.name, each.uid, detail)


RULE = FindingRule(
    kind="admitted_unschedulable",
    meaning="A Kueue Workload holds quota, but has pods that have been unschedulable for 2 minutes.",
    advice="Pending says why no node takes them. Add nodes of its flavor, or lower the quota to what the nodes have.",
    needs=WORKLOADS,
    find=_find,
)
