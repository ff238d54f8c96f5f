"""The list of incidents, an incident's page, and the share of time in which clusters took work."""

from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.errors import bad_link
from dashboard.pages.export import csv_table, fields
from dashboard.pages.lists import PAGE_SIZE, ListPage, filter_errors, toolbar
from dashboard.pages.past import past_context, points_csv, timeline
from dashboard.pages.time_picker import read_range, time_picker
from dashboard.services.availability import shares
from dashboard.services.time_range import TimeRange
from dashboard.services.timeline import range_of
from scheduling.models import Cluster

_MAX_EVENTS = 50
_MAX_ALERTS = 10

INCIDENTS = ListPage(
    name="incidents",
    noun="incident",
    rows=filters.incidents,
    filters=filters.IncidentFilter,
    menus=("cluster", "state", "ongoing"),
    csv=fields("cluster", "state", "cause", "code", "began_at", "noticed_at", "gate_closed_at", "tainted_at")
    | fields("ended_at", "end_unseen", "gate_opened_at", "untainted_at", "seconds", "by_people"),
)


@require_safe
def incident_page(request: HttpRequest, pk: int) -> HttpResponseBase:
    incident = get_object_or_404(filters.incidents(), pk=pk)
    try:
        shown = read_range(request.GET) or range_of(incident)
    except ValidationError as error:
        return bad_link(request, " ".join(error.messages))
    cluster = get_object_or_404(Cluster.objects.with_status(), pk=incident.cluster_id)
    if request.GET.get("format") == "csv":
        return points_csv(cluster, shown)
    context = {
        "incident": incident,
        "cluster": cluster,
        "alerts": cluster.alerts.filter(path=incident.path).order_by("pk")[:_MAX_ALERTS],
        **past_context(request, cluster, shown),
        **timeline(cluster, shown, _MAX_EVENTS),
    }
    return render(request, "incident.html", context)


@require_safe
def availability_page(request: HttpRequest) -> HttpResponseBase:
    chosen = filters.AvailabilityFilter(request.GET, Cluster.objects.all())
    if errors := filter_errors(chosen, request.GET):
        return bad_link(request, " ".join(errors))
    shown = chosen.time_range or TimeRange.last("week")
    found = shares(chosen.qs, shown)
    if request.GET.get("format") == "csv":
        header = ("cluster", "group", "percent", "open_seconds", "closed_seconds", "unseen_seconds")
        rows = (
            [each.name if each.cluster_id else "", each.group, *(getattr(each.time, name) for name in header[2:])]
            for each in (*found.groups, *found.clusters)
        )
        return csv_table("availability", header, rows)
    context = {
        "shares": found,
        "page": Paginator(found.clusters, PAGE_SIZE).get_page(request.GET.get("page")),
        "picker": time_picker(request.GET, shown),
        **toolbar(request, chosen, ("cluster",)),
    }
    return render(request, "availability.html", context)
