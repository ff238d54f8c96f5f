"""Which clusters' rows in a list may be old or missing."""

from django.db.models import Model, Q
from django.http import QueryDict

from dashboard.filters.base import chosen_by
from scheduling.installed import FINDING_RULES, HUB_TYPES, PENDING_SOURCES, QUEUE_SOURCES
from scheduling.kinds.pod import PODS
from scheduling.models import (
    Cluster,
    Finding,
    NamespaceUsage,
    Node,
    PendingGroup,
    Policy,
    Pool,
    Queue,
    Reservation,
)
from scheduling.rules.readiness import State

# The keys of `Cluster.unread` that leave a list incomplete.
_SOURCES: dict[type[Model], tuple[str, ...]] = {
    Node: (),
    NamespaceUsage: (),
    Pool: (),
    Queue: tuple(dict.fromkeys(name for names in QUEUE_SOURCES.values() for name in names)),
    Reservation: ("reservations",),
    Finding: (*dict.fromkeys(rule.group for rule in FINDING_RULES if rule.needs not in (None, PODS)), *HUB_TYPES),
    PendingGroup: tuple(dict.fromkeys(name for names in PENDING_SOURCES.values() for name in names)),
}


def source_of(row: Model) -> str:
    """The key that `Cluster.unread` has while this row's source cannot be read. Empty if it has none."""
    if isinstance(row, PendingGroup | Queue):
        return row.unread_source
    return row.group if isinstance(row, Finding) else next(iter(_SOURCES.get(type(row), ())), "")


def stale_clusters(model: type[Model], query: QueryDict, policy: Policy) -> list[str] | None:
    """The clusters whose rows in this list may be old or missing. None for a list that no poll fills."""
    if model not in _SOURCES:
        return None
    name, sources = query.get("cluster"), _SOURCES[model]
    if model is PendingGroup and (stages := list(filter(None, query.getlist("stage")))):
        sources = tuple(source for stage in stages for source in PENDING_SOURCES.get(stage, ()))
    rows = Cluster.objects.filter(name=name) if name else chosen_by(query).filter(has_context=True, duplicate_of=None)
    fresh = Q(observed_at__gte=policy.fresh_since(), has_context=True) & ~Q(judged_state=State.UNKNOWN)
    unread = Q(unread__has_any_keys=sources) if sources else Q()
    return list(rows.filter(~fresh | unread).values_list("name", flat=True))
