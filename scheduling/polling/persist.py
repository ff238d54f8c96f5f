"""Computes a snapshot's usage, and stores its nodes, reservations, findings and pending pods."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

import msgspec
from django.utils import timezone

from scheduling.installed import RESERVATIONS
from scheduling.kinds.common.quantities import LARGEST, Amounts
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import HOSTNAME
from scheduling.kinds.pod import Pod
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from scheduling.models import Cluster, Finding, NamespaceUsage, Node, Reservation
from scheduling.polling import sampling
from scheduling.polling.pending import PendingWriter
from scheduling.polling.rows import Rows
from scheduling.polling.stages import ByStage, explain_stages
from scheduling.rbac.access import Access
from scheduling.rules import quota_left, usage, usage_fields
from scheduling.rules.findings import base as findings
from scheduling.rules.findings import devices_missing
from scheduling.rules.gpu_usage import GpuUsage
from scheduling.rules.latency import LatencyTracker
from scheduling.rules.pod_changes import pod_changes, usage_by_namespace
from scheduling.rules.usage import ClusterUsage, NodeUsage, compute_usage
from scheduling.simulator.queries.gpu_models import count_gpus, stranded_by_model


@dataclass(frozen=True, slots=True)
class Derived:
    """What is computed from a snapshot alone. It is computed again when that changes, or a pod gets slow to start."""

    cluster_usage: ClusterUsage
    gpus: GpuUsage  # Its usage is the one to store.
    totals: dict[str, Any]
    namespaces: dict[str, Amounts]
    pending: ByStage | None
    finding_inputs: findings.FindingInputs
    counts: dict[str, Mapping[str, int]]  # For the charts.
    revision: int = field(default_factory=count().__next__, compare=False)  # No two have the same.

    @classmethod
    def of(cls, cluster_id: int, snapshot: Snapshot, previous: "Derived | None") -> "Derived":
        outdated = previous and previous.pending and previous.pending.outdated
        if previous and previous.cluster_usage.snapshot.is_same(snapshot) and not outdated:
            return previous
        cluster_usage = compute_usage(
            snapshot, previous.cluster_usage if previous else None, _stored_reservations(cluster_id)
        )
        return cls.from_usage(cluster_usage, previous)

    @classmethod
    def from_usage(cls, cluster_usage: ClusterUsage, previous: "Derived | None") -> "Derived":
        gpus = count_gpus(cluster_usage, previous.gpus if previous else None)
        shown = gpus.cluster_usage
        totals = usage_fields.cluster_fields(shown) | {"stranded": msgspec.to_builtins(stranded_by_model(gpus))}
        changes = pod_changes(previous.cluster_usage.nodes if previous else {}, cluster_usage.nodes)
        shown_changes = changes
        if gpus.published or (previous and previous.gpus.published):
            shown_changes = pod_changes(previous.gpus.cluster_usage.nodes if previous else {}, shown.nodes)
        namespaces = usage_by_namespace(previous.namespaces if previous else {}, shown_changes)
        inputs = (
            previous.finding_inputs.after(changes, cluster_usage) if previous else findings.FindingInputs(cluster_usage)
        )
        pending = explain_stages(cluster_usage)
        return cls(cluster_usage, gpus, totals, namespaces, pending, inputs, sampling.counts(cluster_usage, pending))


def _stored_reservations(cluster_id: int) -> Iterator[usage.Reservation]:
    """Only as much of each as says what room it holds. Nothing is queried until they are needed."""
    rows = Reservation.objects.filter(cluster=cluster_id).values("name", "uid", "phase", "node", "allocatable")
    for row in rows:
        yield RESERVATIONS.from_row(row, timezone.now())


class ClusterWriter:
    """Writes one cluster's rows. It remembers what it stored, so make a new one after a transaction fails."""

    def __init__(self, cluster_id: int) -> None:
        self._scope = scope = {"cluster_id": cluster_id}
        self._nodes = Rows(Node, scope, ("name",), self._node_fields)
        self._namespaces = Rows(NamespaceUsage, scope, ("name",), _namespace_fields)
        self._reservations = Rows(Reservation, scope, ("name",), RESERVATIONS.to_row)
        self._pending = PendingWriter(cluster_id)
        self._findings: dict[str, Rows[findings.Finding]] = {}
        self._stored: Derived | None = None
        self._access: Access | None = None
        self._latency = LatencyTracker()
        self._missing_gpus: dict[str, int] | None = None
        self.sampler = sampling.Sampler()
        same = Cluster.objects.same_as(Cluster.objects.get(pk=cluster_id))  # A context may have been renamed.
        self.seen_ready = set(Node.objects.filter(cluster__in=same).values_list("seen_ready_uid", flat=True))

    def store(self, current: Derived) -> None:
        if current is self._stored:
            return
        cluster_usage = current.cluster_usage
        self.seen_ready = {
            node_usage.node.uid
            for node_usage in cluster_usage.nodes.values()
            if not node_usage.node_failure or node_usage.node.uid in self.seen_ready
        }
        self._namespaces.sync({(each.name,): each for each in _namespaces(current)})
        self._nodes.sync({(name,): node_usage for name, node_usage in current.gpus.cluster_usage.nodes.items()})
        if cluster_usage.snapshot.of(RESERVATIONS.kind) is not None:
            self._reservations.sync({(each.reservation.name,): each for each in cluster_usage.balances.values()})
        if current.pending is not None:
            self._pending.store(current.pending, cluster_usage.snapshot, timezone.now())
        self._stored = current

    def store_findings(self, group: str, found: list[findings.Finding] | None) -> None:
        if found is None:
            return
        key = ("kind", "subject", "namespace", "name", "uid")
        if group not in self._findings:
            self._findings[group] = Rows(Finding, self._scope | {"group": group}, key, asdict)
        self._findings[group].sync({tuple(getattr(finding, name) for name in key): finding for finding in found})

    def store_missing_gpus(self, cluster: Cluster) -> None:
        """Call it after the checks, which keep the inventory."""
        memory = cluster.loss_memory
        cluster.missing_gpus = min(memory.missing_gpus(cluster.allocatable), LARGEST)
        self.store_findings("devices", devices_missing.findings(memory.inventory))
        missing = {name: min(each.missing, LARGEST) for name, each in memory.inventory.missing.items()}
        if missing != self._missing_gpus:
            nodes = Node.objects.filter(**self._scope)
            stored = dict(nodes.filter(missing_gpus__gt=0).values_list("name", "missing_gpus"))
            for name, gpus in (dict.fromkeys(stored, 0) | missing).items() - stored.items():
                nodes.filter(name=name).update(missing_gpus=gpus)
            self._missing_gpus = missing

    def store_access(self, cluster: Cluster, access: Access | None) -> None:
        if access and access is not self._access:
            cluster.access, self._access = msgspec.to_builtins(access), access

    def store_latency(self, cluster: Cluster, cluster_usage: ClusterUsage, now: datetime) -> None:
        cluster.time_to_schedule, cluster.time_to_start = msgspec.to_builtins(self._latency.observe(cluster_usage, now))

    def _node_fields(self, node_usage: NodeUsage) -> dict[str, Any]:
        used, allocatable = usage_fields.headline(node_usage.used), usage_fields.headline(node_usage.node.allocatable)
        return {
            **usage_fields.node_fields(node_usage),
            **{f"{name}_percent": 100 * used[name] / whole if whole else None for name, whole in allocatable.items()},
            "seen_ready_uid": node_usage.node.uid if node_usage.node.uid in self.seen_ready else "",
            "hostname": node_usage.node.labels.get(HOSTNAME, ""),
            "pod_count": len(node_usage.pods),
            "pods": [pod_share(pod) for pod in node_usage.pods],
        }


class PodShare(msgspec.Struct, gc=False, omit_defaults=True):
    """A pod, as its node's row lists it."""

    namespace: str
    name: str
    requests: Amounts
    terminating: bool = False
    reservation: str | None = None


def pod_share(pod: Pod) -> PodShare:
    reservation = None if pod.reservation_claim is None else RESERVATIONS.claimed_by(pod)
    return PodShare(pod.namespace, pod.name, pod.requests, pod.deletion_deadline is not None, reservation)


class _Namespace(NamedTuple):
    name: str
    used: Amounts
    quotas: list[ResourceQuota] | None


def _namespaces(current: Derived) -> Iterator[_Namespace]:
    """Those that have a pod on a node, or a quota."""
    quotas = current.cluster_usage.snapshot.of(RESOURCE_QUOTAS)
    grouped = quota_left.by_namespace(quotas or {})
    for name in current.namespaces | grouped:
        yield _Namespace(name, current.namespaces.get(name, {}), None if quotas is None else grouped.get(name, []))


def _namespace_fields(item: _Namespace) -> dict[str, Any]:
    amounts = {resource: min(amount, LARGEST) for resource, amount in usage_fields.headline(item.used).items()}
    limits = None if item.quotas is None else quota_left.limits_of(item.quotas)
    quotas = {"quotas": limits, "quota_percent": limits[0].percent if limits else None}
    return {"name": item.name, "pods": item.used.get("pods", 0), **amounts, **quotas}
