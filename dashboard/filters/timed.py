"""The filter sets of the lists that grow with time."""

from datetime import datetime, timedelta
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet

from dashboard.filters.base import GroupFilter, LabelFilter, ListFilter
from dashboard.services.time_range import PARAMETERS, RANGES, TimeRange, chosen_range, parse_time
from dashboard.services.timeline import of_cluster
from scheduling.models import (
    Action,
    Cluster,
    Event,
    Incident,
    SearchDigest,
)
from scheduling.models.search import BLOCK, SEARCHED
from scheduling.rules.action_kinds import ACTION_KINDS
from scheduling.search import newest_matches, newest_of

_ALL_TIME = timedelta(days=3650)  # The longest that history can be kept.


class _TimeField(forms.DateTimeField):
    def to_python(self, value: Any) -> datetime | None:
        return parse_time(value) if value else None


class TimeFilter(filters.IsoDateTimeFilter):
    field_class = _TimeField


class _TimeRangeForm(forms.Form):
    time_range: TimeRange | None = None

    def clean(self) -> None:
        if not self.errors:
            name, start, end = map(self.cleaned_data.get, PARAMETERS)
            self.time_range = chosen_range(name, start, end, _ALL_TIME)


class TimedFilter(ListFilter):
    """A list that grows with time. It takes a time window, and only its first rows are counted."""

    @classmethod
    def get_filters(cls) -> dict[str, Any]:
        ranges = [(name, name) for name in RANGES]
        return super().get_filters() | {  # `from` cannot be an attribute.
            "range": filters.ChoiceFilter(choices=ranges, method="_later", label="Range", help_text="Ends now."),
            "from": TimeFilter(method="_later", label="From", help_text="The start of the window."),
            "to": TimeFilter(method="_later", label="To", help_text="Its end. By default, now."),
        }

    def get_form_class(self) -> type[forms.Form]:
        return type("Form", (super().get_form_class(), _TimeRangeForm), {})

    @property
    def time_range(self) -> TimeRange | None:
        return self.form.time_range if self.form.is_valid() else None

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return super().filter_queryset(self.within(queryset, self.time_range) if self.time_range else queryset)

    def within(self, rows: QuerySet[Any], shown: TimeRange) -> QuerySet[Any]:
        return rows

    def newest(self, count: int, before: int | None = None) -> QuerySet[Any] | None:
        """The matches with the highest ids below `before`, if there is a quicker way to them than `qs`."""
        return None

    def _later(self, rows: QuerySet[Any], name: str, value: object) -> QuerySet[Any]:
        return rows  # The three make one window, which `within` applies.


def _of_clusters_named(text: str) -> Q:
    return Q(cluster__in=list(Cluster.objects.filter(name__icontains=text).values_list("pk", flat=True)))


class EventFilter(TimedFilter):
    searched = SEARCHED

    cluster = filters.CharFilter(method="by_cluster", label="Cluster")
    after = TimeFilter(field_name="at", lookup_expr="gte", label="After")
    before = TimeFilter(field_name="at", lookup_expr="lt", label="Before")

    class Meta:
        model = Event
        fields = ("category", "kind", "outcome", "code", "actor", "namespace", "name")

    def by_cluster(self, rows: QuerySet[Any], name: str, cluster: str) -> QuerySet[Any]:
        pk = Cluster.objects.filter(name=cluster).values_list("pk", flat=True).first()
        return rows.filter(of_cluster(pk)) if pk else rows.none()

    def within(self, rows: QuerySet[Any], shown: TimeRange) -> QuerySet[Any]:
        return rows.filter(at__gte=shown.start) if shown.live else rows.filter(at__gte=shown.start, at__lt=shown.end)

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return rows.filter(self.contains(text) | _of_clusters_named(text))

    def newest(self, count: int, before: int | None = None) -> QuerySet[Any] | None:
        given = self.form.cleaned_data
        text, shown = given["q"], self.time_range
        if not (text or shown) or given["cluster"]:  # One cluster's events have an index.
            return None
        query = self.data.copy()
        query["q"] = ""
        rows = type(self)(query, self.queryset).qs.filter(**{"pk__lt": before} if before else {})
        limits = {
            "category": given.get("category") or (rows.model is Action and Event.Category.ACTION),
            "outcome": given["outcome"],
            "last_at__gte": shown.start if shown else given["after"],
            "first_at__lt": shown.end if shown else given["before"],
            "block__lte": before and before // BLOCK,
        }
        digests = SearchDigest.objects.filter(**{name: limit for name, limit in limits.items() if limit})
        found = newest_of(rows.filter(_of_clusters_named(text)) if text else rows, digests, count)
        if text:
            found += newest_matches(rows, Event.objects.filter(self.contains(text)), text, digests, count)
        return self.queryset.filter(pk__in=sorted(set(found))[-count:])


class ActionFilter(EventFilter):
    kind = filters.ChoiceFilter(choices=[(name, kind.button) for name, kind in ACTION_KINDS.items()])

    class Meta:
        model = Action
        fields = ("outcome", "code", "actor", "namespace", "name")


class IncidentFilter(TimedFilter):
    ongoing = filters.BooleanFilter(field_name="ended_at", lookup_expr="isnull", label="Going on")

    class Meta:
        model = Incident
        fields = ("state", "code")

    def within(self, rows: QuerySet[Any], shown: TimeRange) -> QuerySet[Any]:
        return rows.filter(Q(ended_at=None) | Q(ended_at__gt=shown.start), began_at__lt=shown.end)

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return rows.filter(Q(cause__icontains=text) | _of_clusters_named(text))


class AvailabilityFilter(TimedFilter):
    cluster = filters.CharFilter(field_name="name", label="Cluster")
    group = GroupFilter("pk")
    label = LabelFilter("pk")

    class Meta:
        model = Cluster
        fields = ()
