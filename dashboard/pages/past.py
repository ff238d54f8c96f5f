"""A cluster during a time window, as its own page and an incident's show it: charts, timeline and CSV."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest, HttpResponseBase

from dashboard.pages.context import console_of
from dashboard.pages.export import csv_table
from dashboard.pages.graphics.charts import PLOTS, charts, points_of
from dashboard.pages.time_picker import time_picker
from dashboard.services.time_range import TimeRange
from dashboard.services.timeline import of_cluster
from scheduling.availability import availability
from scheduling.models import Cluster, Event

_UNITS = {"cpu": "_millicores", "memory": "_bytes"}


def past_context(request: HttpRequest, cluster: Cluster, shown: TimeRange) -> dict[str, Any]:
    """For cluster/charts.html. The cluster needs `with_status`."""
    return {
        "picker": time_picker(request.GET, shown),
        "charts": charts(cluster, shown, console_of(request).policy.poll_seconds),
        "took_work": availability(Cluster.objects.filter(pk=cluster.pk), shown.start, shown.end).get(cluster.pk),
    }


def timeline(cluster: Cluster, shown: TimeRange | None, most: int) -> dict[str, Any]:
    """For cluster/timeline.html: the newest events of the window, or of all time."""
    events = Event.objects.filter(of_cluster(cluster.pk))
    rows = list((events.filter(at__gte=shown.start, at__lt=shown.end) if shown else events)[: most + 1])
    return {"events": rows[:most], "more_events": len(rows) > most, "timeline_range": shown}


def points_csv(cluster: Cluster, shown: TimeRange) -> HttpResponseBase:
    """The least and the most of each figure in each step."""
    points, _ = points_of(cluster, shown)
    figures = {
        each.figure: each.figure.replace(".", "_") + _UNITS.get(plot.unit, "") for plot in PLOTS for each in plot.series
    }
    rows = (
        [
            datetime.fromtimestamp(point.at, UTC),
            *(side.get(name) for name in figures for side in (point.low, point.high)),
        ]
        for point in points
    )
    header = ["at", *(f"{column}_{side}" for column in figures.values() for side in ("min", "max"))]
    return csv_table("usage", header, rows)
