"""A cluster's figures over time."""

from datetime import UTC, datetime
from typing import Any

from django.utils import timezone
from rest_framework import serializers

from dashboard.api.fields import TimeField, TypedField, amounts
from dashboard.services.time_range import RANGES, TimeRange, chosen_range
from scheduling.models import Cluster
from scheduling.models.samples import read_points, step_for
from scheduling.rules.latency import Latency
from scheduling.rules.series import Figures

_ABSENT = {"allocatable": {}, "used": {}, "reserved": {}, "pending_pods": 0} | dict.fromkeys(
    ("free", "nodes", "waiting", "time_to_schedule", "time_to_start")
)


class FiguresSerializer(serializers.Serializer[Any]):
    allocatable = amounts("Has `cpu`, `memory` and `gpus`.")
    used = amounts()
    reserved = amounts()
    free = TypedField(dict[str, int] | None, help_text="Null in samples from 0.1.0, like the next two.")
    nodes = TypedField(dict[str, int] | None, help_text="Of those for workloads: `usable` and `all`.")
    waiting = TypedField(dict[str, int] | None, help_text="Pods, by each stage that could be read.")
    pending_pods = TypedField(int)
    time_to_schedule = TypedField(Latency | None)
    time_to_start = TypedField(Latency | None)


class SampleSerializer(FiguresSerializer):
    at = serializers.DateTimeField(help_text="The start of the step. Each figure is the most that it was in the step.")
    least = FiguresSerializer(help_text="The least that each was.")


class UsageSerializer(serializers.Serializer[Any]):
    step_seconds = serializers.IntegerField(help_text="A longer gap is time in which we could not see the cluster.")
    results = SampleSerializer(many=True)


class UsageQuery(serializers.Serializer[Any]):
    span = serializers.ChoiceField(list(RANGES), required=False, help_text="The same as `range`.")
    range = serializers.ChoiceField(list(RANGES), required=False, help_text="Ends now. By default, a day.")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": TimeField(required=False), "to": TimeField(required=False)}

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        if {"span", "range"} <= query.keys():
            raise serializers.ValidationError({"span": "Give either span or range."})
        chosen = chosen_range(query.get("range") or query.get("span"), query.get("from"), query.get("to"))
        return {"shown": chosen or TimeRange.last("day")}


def usage_of(cluster: Cluster, shown: TimeRange) -> dict[str, Any]:
    """In the shape of `UsageSerializer`, which would take longer over hundreds of points than all the rest."""
    step = step_for(shown.start, shown.end, timezone.now())
    results = [
        {"at": datetime.fromtimestamp(point.at, UTC), **_nested(point.high), "least": _nested(point.low)}
        for point in read_points(cluster, shown.start, shown.end, step)
    ]
    return {"step_seconds": step, "results": results}


def _nested(figures: Figures) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for figure, amount in figures.items():
        name, _, part = figure.partition(".")
        if part:
            fields.setdefault(name, {})[part] = amount
        else:
            fields[name] = amount
    return _ABSENT | fields
