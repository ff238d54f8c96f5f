"""Totals of capacity, usage and reservations across the fleet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from django.db.models import OuterRef, QuerySet, Subquery, Sum, TextField
from django.db.models.functions import Cast, Coalesce

from dashboard.services.gpu_models import FleetGpuModel, fleet_gpu_models
from scheduling.kinds.common.quantities import Amounts, total
from scheduling.models import Cluster, Finding, PendingGroup, Policy, Reservation
from scheduling.models.clusters import is_only_a_hub
from scheduling.rules.readiness import State
from scheduling.rules.usage_fields import headline
from scheduling.simulator.results import Stranded, StrandedGpus


class _Row(NamedTuple):
    """What the totals need of a cluster. A thousand models would take most of the Fleet page's time to build."""

    name: str
    state: str
    seen: bool
    accepting_work: bool | None
    tainted: bool
    node_count: int
    missing_gpus: int
    ready_node_count: int
    pending_pods: int
    waiting_pods: int
    allocatable: Amounts
    used: Amounts
    reserved: Amounts
    free: Amounts
    stranded: dict[str, object]
    detected: list[str]


@dataclass(frozen=True, slots=True)
class FleetLargestPod:
    cluster: str
    node: str
    requests: Amounts
    sentence: str


@dataclass(frozen=True, slots=True)
class FleetStrandedGpus:
    cause: str
    label: str
    gpus: int
    clusters: list[str]


@dataclass(frozen=True, slots=True)
class FleetStranded:
    """Of the clusters that we see now. The largest pods are in those that also accept work."""

    largest_by_cpu: FleetLargestPod | None
    largest_by_memory: FleetLargestPod | None
    largest_by_gpus: FleetLargestPod | None
    usable_gpus: int
    stranded_gpus: int
    causes: list[FleetStrandedGpus]  # Most GPUs first.
    gpu_models: list[FleetGpuModel]


@dataclass(frozen=True, slots=True)
class FleetTotals:
    """Each real cluster once. One that we cannot see now adds its last good figures, but nothing free or Ready."""

    clusters: int
    states: dict[str, int]  # Every state, worst first.
    hubs_without_nodes: int  # They run no work, so they are in neither of the next two.
    accepting_work: int
    refusing_work: int  # The rest are unknown.
    tainted: int
    unseen: int  # Clusters whose figures are old or missing.
    nodes: int
    ready_nodes: int  # Of the clusters that we see now.
    unseen_nodes: int
    allocatable: Amounts
    used: Amounts
    reserved: Amounts
    free: Amounts
    missing_gpus: int
    pending_pods: int  # Without a node.
    waiting_pods: int  # At any stage, as Pending lists them.
    findings: int
    stranded: FleetStranded

    @property
    def work_clusters(self) -> int:
        return self.clusters - self.hubs_without_nodes


@dataclass(frozen=True, slots=True)
class ReservationTotals:
    count: int  # In any phase. Only Available ones hold capacity, so only they are in the amounts.
    reserved: Amounts
    allocated: Amounts
    idle: Amounts
    leaked: Amounts


def fleet_totals(policy: Policy | None = None) -> FleetTotals:
    policy = policy or Policy.current()
    counted = Cluster.objects.counted()
    rows = counted.with_status(policy).with_freshness(policy).annotate(waiting_pods=waiting_pods())
    clusters = list(map(_Row._make, rows.values_list(*_Row._fields)))
    seen = [cluster for cluster in clusters if cluster.seen]
    states = Counter(cluster.state for cluster in clusters)
    allocatable = total(cluster.allocatable for cluster in clusters)
    answers = [each.accepting_work for each in clusters if not is_only_a_hub(each.node_count, each.detected)]
    return FleetTotals(
        clusters=len(clusters),
        states={state.value: states[state] for state in State},
        hubs_without_nodes=len(clusters) - len(answers),
        accepting_work=answers.count(True),
        refusing_work=answers.count(False),
        tainted=sum(cluster.tainted for cluster in clusters),
        unseen=len(clusters) - len(seen),
        nodes=sum(cluster.node_count for cluster in clusters),
        ready_nodes=sum(cluster.ready_node_count for cluster in seen),
        unseen_nodes=sum(cluster.node_count for cluster in clusters if not cluster.seen),
        allocatable=allocatable,
        used=total(cluster.used for cluster in clusters),
        reserved=total(cluster.reserved for cluster in clusters),
        free=dict.fromkeys(allocatable, 0) | total(cluster.free for cluster in seen),
        missing_gpus=sum(cluster.missing_gpus for cluster in clusters),
        pending_pods=sum(cluster.pending_pods for cluster in clusters),
        waiting_pods=sum(cluster.waiting_pods for cluster in clusters),
        findings=Finding.objects.filter(cluster__in=counted.values("pk")).count(),
        stranded=_fleet_stranded([(cluster, stranded_of(cluster)) for cluster in seen]),
    )


def waiting_pods() -> Coalesce:
    """For a query of clusters: the pods that wait at any stage."""
    groups = PendingGroup.objects.filter(cluster=OuterRef("pk")).order_by().values("cluster")
    return Coalesce(Subquery(groups.annotate(pods=Sum("count")).values("pods")), 0)


def reservation_totals(reservations: QuerySet[Reservation]) -> ReservationTotals:
    # As text for msgspec: Django's own decoding of thousands of small documents would take most of a page's time.
    texts = (Cast(name, TextField()) for name in ("allocatable", "allocated", "remaining", "leaked"))
    rows = list(reservations.order_by().values_list("phase", *texts))
    holding = [row for row in rows if row[0] == "Available"]
    reserved, allocated, idle, leaked = (total(msgspec.json.decode(row[at]) for row in holding) for at in range(1, 5))
    return ReservationTotals(count=len(rows), reserved=reserved, allocated=allocated, idle=idle, leaked=leaked)


def stranded_of(cluster: Cluster | _Row) -> Stranded:
    return msgspec.convert(cluster.stranded, Stranded)


def _fleet_stranded(by_cluster: list[tuple[_Row, Stranded]]) -> FleetStranded:
    by_cause: dict[str, dict[str, StrandedGpus]] = {}
    for cluster, stranded in by_cluster:
        for each in stranded.causes:
            by_cause.setdefault(each.cause, {})[cluster.name] = each
    causes = [
        FleetStrandedGpus(
            cause, next(iter(parts.values())).label, sum(part.gpus for part in parts.values()), sorted(parts)
        )
        for cause, parts in by_cause.items()
    ]
    open_to_work = [(cluster, stranded) for cluster, stranded in by_cluster if cluster.accepting_work]
    return FleetStranded(
        largest_by_cpu=_largest(open_to_work, "cpu"),
        largest_by_memory=_largest(open_to_work, "memory"),
        largest_by_gpus=_largest(open_to_work, "gpus"),
        usable_gpus=sum(stranded.usable_gpus for _, stranded in by_cluster),
        stranded_gpus=sum(each.gpus for each in causes),
        causes=sorted(causes, key=lambda each: (-each.gpus, each.cause)),
        gpu_models=fleet_gpu_models((cluster.name, stranded.gpu_models) for cluster, stranded in by_cluster),
    )


def _largest(clusters: Iterable[tuple[_Row, Stranded]], resource: str) -> FleetLargestPod | None:
    pods = [
        (cluster.name, pod) for cluster, stranded in clusters if (pod := getattr(stranded, f"largest_by_{resource}"))
    ]
    if not pods:
        return None
    sizes = [headline(pod.requests) for _, pod in pods]
    name, pod = pods[max(range(len(pods)), key=lambda at: (sizes[at][resource], *sizes[at].values()))]
    return FleetLargestPod(name, pod.node, pod.requests, f"{pod.sentence} in {name}")
