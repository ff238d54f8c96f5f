"""One cluster's page."""

import msgspec
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.cluster_status import cluster_statuses
from dashboard.pages.context import console_of
from dashboard.pages.errors import bad_link
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.graphics.charts import RANGES, charts
from dashboard.pages.graphics.heatmap import GROUPINGS, MAX_LABELLED, heat_map
from dashboard.pages.links import group_what_if_urls
from dashboard.pages.survival import survival_lines
from dashboard.services.effective_policy import effective_policy
from dashboard.services.fleet import stranded_of
from dashboard.services.previews.modes import missing_permissions
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.models import Cluster
from scheduling.rbac.access import Access

_VIEWS = {"range": list(RANGES), "group": list(GROUPINGS), "heat": list(RESOURCES)}  # The first is the default.
_MAX_ROWS = 10  # Of each short list. Each links to the whole.


def _unread(cluster: Cluster) -> dict[str, str]:
    """Without the controllers, for which the Creating check speaks: an older role would give a banner for each."""
    controllers = {kind.name for kind in CONTROLLER_KINDS}
    return {kind: cause for kind, cause in cluster.unread.items() if kind not in controllers}


@require_safe
def cluster_page(request: HttpRequest, pk: int) -> HttpResponse:
    console = console_of(request)
    cluster = get_object_or_404(filters.clusters(), pk=pk)
    view = {name: request.GET.get(name) or choices[0] for name, choices in _VIEWS.items()}
    for name, choices in _VIEWS.items():
        if view[name] not in choices:
            return bad_link(request, f"{name} must be one of {', '.join(choices)}.")
    span, grouping, resource = view["range"], view["group"], view["heat"]
    status = cluster_statuses([cluster], console.policy)[0]
    context = {
        "cluster": cluster,
        "status": status,
        "old": cluster.pk in console.unseen,
        "unread": _unread(cluster),
        "duplicates": cluster.duplicates.values_list("pk", flat=True),
        "resources": RESOURCES,
        "ranges": list(RANGES),
        "range": span,
        "charts": charts(cluster, RANGES[span], console.policy.poll_seconds),
        "groupings": GROUPINGS,
        "grouping": grouping,
        "heat": resource,
        "heat_map": heat_map(cluster, grouping, resource),
        "what_if_urls": group_what_if_urls(cluster, grouping),
        "survival": survival_lines([cluster])[cluster.pk],
        "small_cells": cluster.node_count > MAX_LABELLED,
        "namespaces": cluster.namespaces.order_by("-cpu", "name")[:_MAX_ROWS],
        "stranded": stranded_of(cluster),
        "events": cluster.events.all()[:_MAX_ROWS],
        "hub_members": cluster.members.order_by("-tainted", "name")[:_MAX_ROWS],
        "settings": effective_policy(cluster, console.policy),
        "hub_caps": {
            hub: console.policy.for_group(console.clusters[hub].group).max_tainted_percent
            for hub in (member.hub_id for member in status.members)
        },
        "lacking": missing_permissions(cluster),
        "access": msgspec.convert(cluster.access, Access) if cluster.access else None,
    }
    return render(request, "cluster/page.html", context)
