"""Spells of trouble, and the share of time in which clusters took work."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.api.base import Endpoint, Resource
from dashboard.api.fields import ClusterNameField, TypedField
from dashboard.api.filtering import valid_filters
from dashboard.services.availability import shares
from dashboard.services.time_range import TimeRange
from scheduling.models import Cluster, Incident


class IncidentSerializer(serializers.ModelSerializer[Incident]):
    cluster = ClusterNameField(read_only=True)
    tainted_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="When our taint went on.")
    untainted_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="When we took it off.")
    seconds = TypedField(int, help_text="From `began_at` to `ended_at`, or to now.")
    by_people = TypedField(list[str], help_text="Who did what meanwhile, oldest first. `history/` has more.")
    path = TypedField(str, help_text="Of its page.")

    class Meta:
        model = Incident
        fields = read_only_fields = (
            *("id", "cluster", "state", "cause", "code", "began_at", "noticed_at", "gate_closed_at", "tainted_at"),
            *("ended_at", "end_unseen", "gate_opened_at", "untainted_at", "seconds", "by_people", "path"),
        )
        extra_kwargs = {
            "state": {"help_text": "The worst that it reached."},
            "began_at": {"help_text": "By the best evidence, which may be from before we noticed it."},
            "gate_closed_at": {"help_text": "When `accepting_work` turned false. A hold may have done that earlier."},
            "ended_at": {"help_text": "Null while it goes on."},
            "end_unseen": {"help_text": "We did not see it end, so `ended_at` is only when we knew that it had."},
        }


class IncidentViewSet(Resource):
    """Each time that a cluster was not ready, unknown or degraded, newest first."""

    serializer_class = IncidentSerializer
    filterset_class = filters.IncidentFilter
    queryset = Incident.objects.none()  # Tells the schema the model.
    newest_first = True

    def get_queryset(self) -> Any:
        return filters.incidents()


class TimeSerializer(serializers.Serializer[Any]):
    percent = TypedField(float | None, help_text="Of the time that we saw, rounded down. Null if we saw none.")
    open_seconds = TypedField(int, help_text="While `accepting_work` was true.")
    closed_seconds = TypedField(int, help_text="While it was false.")
    unseen_seconds = TypedField(int, help_text="While it was null, or we were not running.")


class GroupShareSerializer(TimeSerializer):
    group = TypedField(str)


class ClusterShareSerializer(GroupShareSerializer):
    cluster = TypedField(str)


class AvailabilitySerializer(serializers.Serializer[Any]):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    total = TimeSerializer(
        help_text="Here and in a group, the clusters' times are added, without hubs that have no nodes."
    )
    groups = GroupShareSerializer(many=True)
    clusters = ClusterShareSerializer(many=True)


class AvailabilityView(Endpoint):
    serializer_class = AvailabilitySerializer
    filterset_class = filters.AvailabilityFilter
    queryset = Cluster.objects.all()
    filtered = True

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """The share of a time window in which each cluster and group took work, worst first. By default, a week."""
        chosen = valid_filters(self, self.get_queryset())
        shown = chosen.time_range or TimeRange.last("week")
        found = shares(chosen.qs, shown)
        return Response(
            {
                "start": shown.start,
                "end": shown.end,
                "total": _time(found.total),
                "groups": [{"group": each.name, **_time(each.time)} for each in found.groups],
                "clusters": [
                    {"cluster": each.name, "group": each.group, **_time(each.time)} for each in found.clusters
                ],
            }
        )


def _time(time: object) -> dict[str, Any]:
    return {name: getattr(time, name) for name in TimeSerializer._declared_fields}
