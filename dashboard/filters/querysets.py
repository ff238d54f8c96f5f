"""The rows of each list, with only the columns that it shows."""

from typing import Any

from django.db.models import Count, F, JSONField, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from dashboard.services.fleet import waiting_pods
from scheduling.models import (
    Action,
    Alert,
    Cluster,
    Event,
    Finding,
    Incident,
    Member,
    NamespaceUsage,
    Node,
    Override,
    PendingGroup,
    Policy,
    Pool,
    Queue,
    Reservation,
)
from scheduling.models.clusters import ClusterQuerySet

_NAMED = ("id", "name")
_DATED = (*_NAMED, "judged_state", "observed_at")
_WITHOUT_FIGURES = ("unread", *(field.name for field in Cluster._meta.fields if not isinstance(field, JSONField)))


def _with_cluster(
    rows: QuerySet[Any], needed: tuple[str, ...] = _WITHOUT_FIGURES, relation: str = "cluster"
) -> QuerySet[Any]:
    """Join only the needed fields of the cluster, since each row gets its own copy of it."""
    others = (field.name for field in Cluster._meta.fields if field.name not in needed)
    return rows.select_related(relation).defer(*(f"{relation}__{name}" for name in others))


def clusters() -> ClusterQuerySet:
    """All clusters with their status: the worst first, and the removed ones last."""
    findings = Finding.objects.filter(cluster=OuterRef("pk")).order_by().values("cluster").annotate(count=Count("*"))
    policy = Policy.current()
    return (
        Cluster.objects.with_status(policy)
        .with_survival(policy)
        .annotate(waiting_pods=waiting_pods())
        .annotate(finding_count=Coalesce(Subquery(findings.values("count")), 0))
        .alias(gone=Q(removed_at__isnull=False, stale=True), refusing=Coalesce(Q(accepting_work=False), False))
        .order_by("gone", F("severity"), "-refusing", "name")
    )


def nodes() -> QuerySet[Node]:
    return _with_cluster(Node.objects.defer("pods"), _DATED)


def namespaces() -> QuerySet[NamespaceUsage]:
    return _with_cluster(NamespaceUsage.objects.all(), _DATED)


def pools() -> QuerySet[Pool]:
    return _with_cluster(Pool.objects.defer("samples"), _DATED)


def queues() -> QuerySet[Queue]:
    return _with_cluster(Queue.objects.all(), (*_DATED, "unread"))


def reservations() -> QuerySet[Reservation]:
    return _with_cluster(Reservation.objects.all(), (*_DATED, "unread"))


def findings() -> QuerySet[Finding]:
    return _with_cluster(Finding.objects.all())


def pending_groups() -> QuerySet[PendingGroup]:
    return _with_cluster(PendingGroup.objects.defer("search_text"))


def actions() -> QuerySet[Action]:
    return _with_cluster(Action.objects.all(), _NAMED)


def events() -> QuerySet[Event]:
    return _with_cluster(Event.objects.all(), _NAMED)


def incidents() -> QuerySet[Incident]:
    return _with_cluster(Incident.objects.with_actions(), _NAMED)


def overrides() -> QuerySet[Override]:
    return _with_cluster(Override.objects.all())


def alerts() -> QuerySet[Alert]:
    return _with_cluster(Alert.objects.prefetch_related("deliveries"))


def members() -> QuerySet[Member]:
    with_hub = _with_cluster(_with_cluster(Member.objects.all()), relation="hub")
    return _with_cluster(with_hub, relation="chosen_cluster")
