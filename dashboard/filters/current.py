"""The filter sets of the lists that take no time window."""

from functools import reduce
from operator import or_
from typing import Any

import django_filters as filters
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from dashboard.filters.base import GroupFilter, LabelFilter, ListFilter
from scheduling.installed import HUB_TYPES
from scheduling.models import (
    Alert,
    Cluster,
    Delivery,
    Finding,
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
from scheduling.models.clusters import STATE_CHOICES
from scheduling.rules.groups import MODE_FIELDS
from scheduling.rules.queues import QueueState
from scheduling.simulator.results import Cause, Stage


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
