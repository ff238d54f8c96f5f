"""The rows of each list, with only the columns that it shows."""

from typing import Any

from django.db.models import Case, Count, JSONField, OuterRef, Q, QuerySet, Subquery, When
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
from scheduling.rules.readiness import State

_NAMED = ("id", "name")
_DATED = (*_NAMED, "judged_state", "observed_at")
_WITHOUT_FIGURES = ("unread", *(field.name for field in Cluster._meta.fields if not isinstance(field, JSONField)))


def _with_cluster(
    rows: QuerySet[Any], needed: tuple[str, ...] = _WITHOUT_FIGURES, relation: str = "cluster"
) -> QuerySet[Any]:
    """Join only the needed fields of the cluster, since each row gets its own copy of it."""
    others = (field.name for field in Cluster._meta.fields if field.name not in needed)
    return rows.select_related(relation).defer(*(f"{relation}__{name}" for name in others))


def clusters(policy: Policy | None = None) -> ClusterQuerySet:
    """All clusters with their status."""
    findings = Finding.objects.filter(cluster=OuterRef("pk")).order_by().values("cluster").annotate(count=Count("*"))
    policy = policy or Policy.current()
    return (
        Cluster.objects.with_status(policy)
        .with_survival(policy)
        .annotate(waiting_pods=waiting_pods(), finding_count=Coalesce(Subquery(findings.values("count")), 0))
    )


def clusters_worst_first() -> ClusterQuerySet:
    """The removed ones come last."""
    ranked = clusters().alias(
        severity=Case(*(When(state=state, then=rank) for rank, state in enumerate(State))),
        gone=Q(removed_at__isnull=False, stale=True),
    )
    return ranked.order_by("gone", "severity", Case(When(accepting_work=False, then=0), default=1), "name")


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
