"""The queryset and the filter set of each list, which its page and its API endpoint share."""

from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Count, F, JSONField, Model, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Cast, Coalesce, Concat
from django.db.models.lookups import IContains
from django.http import QueryDict
from drf_spectacular.utils import extend_schema_field

from dashboard.services.choosing import check_groups, labelled, read_selectors
from dashboard.services.fleet import waiting_pods
from dashboard.services.time_range import PARAMETERS, RANGES, TimeRange, chosen_range, parse_time
from dashboard.services.timeline import of_cluster
from scheduling.installed import FINDING_RULES, HUB_TYPES, PENDING_SOURCES, QUEUE_SOURCES
from scheduling.kinds.pod import PODS
from scheduling.models import (
    Action,
    Alert,
    Cluster,
    Delivery,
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
    SearchDigest,
)
from scheduling.models.clusters import STATE_CHOICES, ClusterQuerySet
from scheduling.models.search import BLOCK, SEARCHED
from scheduling.rules.action_kinds import ACTION_KINDS
from scheduling.rules.groups import MODE_FIELDS
from scheduling.rules.queues import QueueState
from scheduling.rules.readiness import State
from scheduling.search import newest_matches, newest_of
from scheduling.simulator.results import Cause, Stage

_ALL_TIME = timedelta(days=3650)  # The longest that history can be kept.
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


class _Texts(forms.Field):
    """A parameter that may be repeated."""

    widget = forms.MultipleHiddenInput

    def to_python(self, values: list[str] | None) -> list[str]:
        return [value for value in values or () if value]


@extend_schema_field(str)
class GroupFilter(filters.MultipleChoiceFilter):
    """Any of the groups. `field_name` leads to the cluster's id."""

    field_class = _Texts

    def __init__(self, field_name: str = "cluster") -> None:
        meaning = "Only clusters of this group. Repeat it for any of several."
        super().__init__(field_name, label="Group", help_text=meaning, validators=[check_groups])

    def filter(self, rows: QuerySet[Any], names: list[str]) -> QuerySet[Any]:
        ids = Cluster.objects.filter(group__in=names).values("pk")
        return rows.filter(**{f"{self.field_name}__in": ids}) if names else rows


@extend_schema_field(str)
class LabelFilter(filters.MultipleChoiceFilter):
    """All of the selectors. `field_name` leads to the cluster's id."""

    field_class = _Texts

    def __init__(self, field_name: str = "cluster") -> None:
        meaning = "Only clusters whose labels match this selector, such as `env=prod,region in (eu,uk)`."
        super().__init__(field_name, label="Label", help_text=meaning, validators=[read_selectors])

    def filter(self, rows: QuerySet[Any], texts: list[str]) -> QuerySet[Any]:
        return rows.filter(**{f"{self.field_name}__in": labelled(read_selectors(texts))}) if texts else rows


class ListFilter(filters.FilterSet):
    """Every list can be searched, and narrowed to one cluster by name or to some by group and label."""

    searched: tuple[str, ...] = ("name",)

    q = filters.CharFilter(method="search", label="Search", max_length=300)
    cluster = filters.CharFilter(field_name="cluster__name", label="Cluster")
    group: filters.Filter | None = GroupFilter()
    label: filters.Filter | None = LabelFilter()

    @classmethod
    def parameters(cls) -> dict[str, bool]:
        """Map each query parameter to whether it may be repeated."""
        return {name: isinstance(each, filters.MultipleChoiceFilter) for name, each in cls.base_filters.items()}

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return rows.filter(self.contains(text))

    def contains(self, text: str) -> Q:
        # One match on the joined fields takes PostgreSQL about half as long as one on each.
        parts = [part for field in self.searched for part in (field, Value("\n"))]
        return Q(IContains(Concat(*parts, output_field=TextField()), text))


class ClusterFilter(ListFilter):
    cluster = filters.CharFilter(field_name="name", label="Cluster")
    group = GroupFilter("pk")
    label = LabelFilter("pk")
    state = filters.MultipleChoiceFilter(choices=STATE_CHOICES, label="State", distinct=False)
    accepting_work = filters.BooleanFilter(method="taking_work", label="Accepting work")
    tainted = filters.BooleanFilter(label="Tainted")
    survives_node_loss = filters.BooleanFilter(label="Survives a node")
    survives_zone_loss = filters.BooleanFilter(label="Survives a zone")
    hub = filters.CharFilter(field_name="hub_name", label="Hub")
    unconfirmed = filters.BooleanFilter(method="by_awaited_modes", label="Modes to confirm")

    class Meta:
        model = Cluster
        fields = ("name", "taint_mode", "cleanup_mode")

    def by_awaited_modes(self, rows: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        policy = Policy.current()
        grouped = Cluster.objects.exclude(group="").only("group", "mode_sources", *MODE_FIELDS)
        waiting = Q(pk__in=[each.pk for each in grouped if each.awaited_modes(policy)])
        return rows.filter(waiting if wanted else ~waiting)

    def taking_work(self, rows: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        """A hub without nodes is no place to deploy to, unless the caller asks about it by name."""
        rows = rows.filter(accepting_work=wanted)
        if not wanted or self.form.cleaned_data["cluster"] or self.form.cleaned_data["name"]:
            return rows
        # As text, because SQLite cannot look inside a JSON list.
        is_hub = reduce(or_, (Q(serves__contains=f'"{hub_type}"') for hub_type in HUB_TYPES))
        return rows.alias(serves=Cast("detected", TextField())).exclude(is_hub, node_count=0)


class NodeFilter(ListFilter):
    searched = ("name", "zone", "pool")

    class Meta:
        model = Node
        fields = ("name", "ready", "cordoned", "zone", "pool")


class NamespaceFilter(ListFilter):
    class Meta:
        model = NamespaceUsage
        fields = ("name",)


class PoolFilter(ListFilter):
    class Meta:
        model = Pool
        fields = ("name",)


class QueueFilter(ListFilter):
    searched = ("name", "cohort")

    state = filters.ChoiceFilter(choices=[(state.value, state.capitalize()) for state in QueueState])

    class Meta:
        model = Queue
        fields = ("name", "cohort", "system")


class ReservationFilter(ListFilter):
    searched = ("name", "node")

    phase = filters.ChoiceFilter(choices=[(phase, phase) for phase in ("Pending", "Available", "Succeeded", "Failed")])
    idle = filters.BooleanFilter(label="Has idle room")
    leaked = filters.BooleanFilter(method="by_leak", label="Has leaked")

    class Meta:
        model = Reservation
        fields = ("name", "node")

    def by_leak(self, rows: QuerySet[Reservation], name: str, leaked: bool) -> QuerySet[Reservation]:
        return (rows.exclude if leaked else rows.filter)(leaked_percent=0)


class FindingFilter(ListFilter):
    searched = ("name", "namespace", "detail")

    class Meta:
        model = Finding
        fields = ("kind", "subject", "namespace", "name", "deletable")


class PendingFilter(ListFilter):
    searched = ("name", "namespace", "sentence", "search_text")

    stage = filters.MultipleChoiceFilter(choices=[(stage.value, stage.label) for stage in Stage], distinct=False)
    cause = filters.ChoiceFilter(choices=[(cause.value, cause.label) for cause in Cause])

    class Meta:
        model = PendingGroup
        fields = ("namespace", "name", "queue")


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


class OverrideFilter(ListFilter):
    searched = ("name", "namespace", "reason", "actor")

    active = filters.BooleanFilter(method="by_activity", label="In force")
    planned = filters.BooleanFilter(method="by_start", label="Still to start")

    class Meta:
        model = Override
        fields = ("kind", "actor", "window")

    def by_activity(self, rows: QuerySet[Override], name: str, active: bool) -> QuerySet[Override]:
        in_force = Q(pk__in=Override.objects.in_force().values("pk"))
        return rows.filter(in_force if active else ~in_force)

    def by_start(self, rows: QuerySet[Override], name: str, planned: bool) -> QuerySet[Override]:
        ahead = Q(pk__in=Override.objects.planned().values("pk"))
        return rows.filter(ahead if planned else ~ahead)


class AlertFilter(ListFilter):
    searched = ("title", "reason")

    id = filters.NumberFilter(label="Id", min_value=1, max_value=10**18, decimal_places=0)
    silenced = filters.BooleanFilter(method="by_silence", label="Silenced")
    undelivered = filters.BooleanFilter(method="by_delivery", label="Undelivered")

    class Meta:
        model = Alert
        fields = ("kind", "incident")

    def by_silence(self, rows: QuerySet[Alert], name: str, silenced: bool) -> QuerySet[Alert]:
        return rows.exclude(silence="") if silenced else rows.filter(silence="")

    def by_delivery(self, rows: QuerySet[Alert], name: str, undelivered: bool) -> QuerySet[Alert]:
        unsent = Q(pk__in=Delivery.objects.exclude(status=Delivery.Status.SENT).values("alert"))
        return rows.filter(unsent if undelivered else ~unsent)


class MemberFilter(ListFilter):
    hub = filters.CharFilter(field_name="hub__name", label="Hub")

    class Meta:
        model = Member
        fields = ("name", "flavor", "tainted")


class _Choice(filters.FilterSet):
    group = GroupFilter("pk")
    label = LabelFilter("pk")


def chosen_by(query: QueryDict) -> QuerySet[Cluster]:
    """The clusters that a list's `group` and `label` parameters choose."""
    return _Choice(query, Cluster.objects.all()).qs if "group" in query or "label" in query else Cluster.objects.all()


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
