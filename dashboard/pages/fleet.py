"""The fleet at a glance, and its stranded capacity."""

from typing import Any

from dashboard import filters
from dashboard.pages.cluster_status import cluster_statuses
from dashboard.pages.export import OLD_DATA, amounts, fields
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.lists import ListPage, ListRows
from dashboard.pages.survival import survival_lines
from dashboard.services.fleet import fleet_totals, stranded_of


def _fleet(shown: ListRows) -> dict[str, Any]:
    policy = shown.console.policy
    return {
        "totals": fleet_totals(policy),
        "statuses": cluster_statuses(shown.rows, policy),
        "survival": survival_lines(shown.rows),
        "resources": RESOURCES,
    }


FLEET = ListPage(
    name="clusters",
    noun="cluster",
    rows=lambda: filters.clusters().defer("access", "checks", "timers", "stranded"),
    filters=filters.ClusterFilter,
    menus=("state", "accepting_work", "tainted", "taint_mode"),
    csv={
        **fields("name", "state", "reasons", "accepting_work", "tainted", "hold", "taint_mode", "cleanup_mode"),
        "hub": "hub_name",
        **fields("node_count", "ready_node_count", "pending_pods", "finding_count", "observed_at"),
        **amounts("allocatable", "used", "reserved", "free"),
        **OLD_DATA,
        **fields("waiting_pods", "survives_node_loss", "survives_zone_loss"),
    },
    extra=_fleet,
)


def _capacity(shown: ListRows) -> dict[str, Any]:
    by_cluster = [(cluster, stranded_of(cluster)) for cluster in shown.rows]
    return {"fleet": fleet_totals(shown.console.policy).stranded, "by_cluster": by_cluster}


def _largest(resource: str) -> Any:
    return lambda cluster: getattr(getattr(stranded_of(cluster), f"largest_by_{resource}"), "sentence", None)


CAPACITY = ListPage(
    name="capacity",
    noun="cluster",
    rows=lambda: filters.clusters().counted().filter(node_count__gt=0).defer("access", "checks", "timers"),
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
