"""One cluster's page."""

from datetime import timedelta

import msgspec
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.cluster_status import cluster_statuses
from dashboard.pages.context import console_of
from dashboard.pages.errors import bad_link
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.graphics.heatmap import GROUPINGS, MAX_LABELLED, heat_map
from dashboard.pages.links import group_what_if_urls
from dashboard.pages.past import past_context, points_csv, timeline
from dashboard.pages.survival import survival_lines
from dashboard.pages.time_picker import read_range
from dashboard.services.effective_policy import effective_policy
from dashboard.services.fleet import stranded_of
from dashboard.services.previews.modes import missing_permissions
from dashboard.services.time_range import TimeRange
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.models import Cluster
from scheduling.rbac.access import Access

_VIEWS = {"group": list(GROUPINGS), "heat": list(RESOURCES)}  # The first is the default.
_MAX_ROWS = 10  # Of each short list. Each links to the whole.
_LEAST_DEFAULT_RANGE = timedelta(minutes=1)
_MAX_EVENTS = 30  # Of a window that was chosen.


def _unread(cluster: Cluster) -> dict[str, str]:
    """Without the controllers, for which the Creating check speaks: an older role would give a banner for each."""
    controllers = {kind.name for kind in CONTROLLER_KINDS}
    return {kind: cause for kind, cause in cluster.unread.items() if kind not in controllers}


def _default_range(cluster: Cluster) -> TimeRange:
    """An hour, or as much of it as we have known the cluster for."""
    hour = TimeRange.last("hour")
    first = cluster.events.order_by("at").values_list("at", flat=True).first() or hour.start
    return TimeRange(max(hour.start, min(first, hour.end - _LEAST_DEFAULT_RANGE)), hour.end, live=True)


@require_safe
def cluster_page(request: HttpRequest, pk: int) -> HttpResponseBase:
    console = console_of(request)
    cluster = get_object_or_404(filters.clusters(console.policy), pk=pk)
    view = {name: request.GET.get(name) or choices[0] for name, choices in _VIEWS.items()}
    for name, choices in _VIEWS.items():
        if view[name] not in choices:
            return bad_link(request, f"{name} must be one of {', '.join(choices)}.")
    try:
        chosen = read_range(request.GET)
    except ValidationError as error:
        return bad_link(request, " ".join(error.messages))
    shown = chosen or _default_range(cluster)
    if request.GET.get("format") == "csv":
        return points_csv(cluster, shown)
    grouping, resource = view["group"], view["heat"]
    status = cluster_statuses([cluster], console.policy)[0]
    groups = heat_map(cluster, grouping, resource)
    context = {
        "cluster": cluster,
        "status": status,
        "old": cluster.pk in console.unseen,
        "unread": _unread(cluster),
        "duplicates": cluster.duplicates.values_list("pk", flat=True),
        "resources": RESOURCES,
        **past_context(request, cluster, shown),
        "groupings": GROUPINGS,
        "grouping": grouping,
        "heat": resource,
        "heat_map": groups,
        "what_if_urls": group_what_if_urls(cluster, grouping, [each.name for each in groups]),
        "survival": survival_lines([cluster])[cluster.pk],
        "small_cells": cluster.node_count > MAX_LABELLED,
        "namespaces": cluster.namespaces.order_by("-cpu", "name")[:_MAX_ROWS],
        "stranded": stranded_of(cluster),
        **timeline(cluster, chosen, _MAX_EVENTS if chosen else _MAX_ROWS),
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
