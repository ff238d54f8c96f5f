"""The fleet at a glance, and its stranded capacity."""

from typing import Any

from django.db.models import Case, Min, QuerySet, When, Window

from dashboard import filters
from dashboard.pages.cluster_status import cluster_statuses
from dashboard.pages.context import Console
from dashboard.pages.export import OLD_DATA, amounts, fields
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.lists import ListPage, ListRows
from dashboard.pages.survival import survival_lines
from dashboard.services.fleet import fleet_totals, stranded_of
from scheduling.models.clusters import is_only_a_hub
from scheduling.rules.groups import format_labels


def _by_group(rows: QuerySet[Any], console: Console) -> QuerySet[Any]:
    """The group with the worst cluster comes first, so that trouble stays at the top of the page."""
    if not (groups := console.policy.groups):
        return rows
    position = Case(*(When(group=name, then=at) for at, name in enumerate(groups)), default=len(groups))
    worst = Window(Min(Case(When(gone=False, then="severity"))), partition_by="group")
    return rows.order_by(worst.asc(nulls_last=True), position, *rows.query.order_by)


def _group_headings(shown: ListRows) -> dict[str, dict[str, int]]:
    """For each group, how many of its matching clusters could take work, and how many do."""
    headings: dict[str, dict[str, int]] = {}
    columns = ("group", "accepting_work", "node_count", "detected")
    for group, accepting, nodes, detected in shown.matching.counted().order_by().values_list(*columns):  # type: ignore[attr-defined]
        if not is_only_a_hub(nodes, detected):
            counts = headings.setdefault(group, {"clusters": 0, "accepting": 0})
            counts["clusters"] += 1
            counts["accepting"] += accepting is True
    return headings


def _fleet(shown: ListRows) -> dict[str, Any]:
    policy = shown.console.policy
    return {
        "totals": fleet_totals(policy),
        "headings": _group_headings(shown) if policy.groups else None,
        "unconfirmed": {each.pk for each in shown.rows if each.awaited_modes(policy)},
        "statuses": cluster_statuses(shown.rows, policy),
        "survival": survival_lines(shown.rows),
        "resources": RESOURCES,
    }


FLEET = ListPage(
    name="clusters",
    noun="cluster",
    rows=lambda: filters.clusters_worst_first().defer("access", "checks", "timers", "stranded"),
    filters=filters.ClusterFilter,
    menus=("state", "accepting_work", "tainted", "taint_mode"),
    csv={
        **fields("name", "state", "reasons", "accepting_work", "tainted", "hold", "taint_mode", "cleanup_mode"),
        "hub": "hub_name",
        **fields("node_count", "ready_node_count", "pending_pods", "finding_count", "observed_at"),
        **amounts("allocatable", "used", "reserved", "free"),
        **OLD_DATA,
        **fields("waiting_pods", "survives_node_loss", "survives_zone_loss", "group"),
        "labels": lambda cluster: format_labels(cluster.labels),
    },
    extra=_fleet,
    order=_by_group,
)


def _capacity(shown: ListRows) -> dict[str, Any]:
    by_cluster = [(cluster, stranded_of(cluster)) for cluster in shown.rows]
    return {"fleet": fleet_totals(shown.console.policy).stranded, "by_cluster": by_cluster}


def _largest(resource: str) -> Any:
    return lambda cluster: getattr(getattr(stranded_of(cluster), f"largest_by_{resource}"), "sentence", None)


CAPACITY = ListPage(
    name="capacity",
    noun="cluster",
    rows=lambda: filters.clusters_worst_first().counted().filter(node_count__gt=0).defer("access", "checks", "timers"),
    filters=filters.ClusterFilter,
    menus=("state", "accepting_work"),
    csv={
        "cluster": "name",
        **{f"largest_by_{resource}": _largest(resource) for resource in RESOURCES},
        "usable_gpus": lambda cluster: stranded_of(cluster).usable_gpus,
        "stranded_gpus": lambda cluster: stranded_of(cluster).stranded_gpus,
        "causes": lambda cluster: [cause.sentence for cause in stranded_of(cluster).causes],
        **OLD_DATA,
    },
    extra=_capacity,
)
