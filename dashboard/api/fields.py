"""Fields that several resources have."""

from datetime import datetime
from typing import Any

import msgspec
from django.utils import timezone
from rest_framework import serializers

from dashboard.api.flat import FlatSerializer
from dashboard.filters import source_of
from dashboard.services.limits import DATE_LIMITS, MAX_REASON_LENGTH
from dashboard.services.time_range import parse_time
from scheduling.kinds.common.quantities import Amounts
from scheduling.models import Cluster


class TypedField(serializers.ReadOnlyField):
    """Stored JSON, a struct or a dataclass. The schema comes from its Python type."""

    def __init__(self, kind: Any, **options: Any) -> None:
        self.kind = kind
        super().__init__(**options)

    def to_representation(self, value: Any) -> Any:
        return msgspec.to_builtins(value)


def amounts(help_text: str = "") -> TypedField:
    return TypedField(Amounts, help_text=help_text)


class ClusterNameField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)

    def run_validation(self, data: Any = serializers.empty) -> Cluster | None:
        name = super().run_validation(data)  # Refuses the characters that a database would.
        if name is None:
            return None
        if cluster := Cluster.objects.filter(name=name).first():
            return cluster
        raise serializers.ValidationError(f"No cluster is named {name[:300]!r}.")


class AwareDateTimeField(serializers.DateTimeField):
    def __init__(self, **options: Any) -> None:
        super().__init__(validators=DATE_LIMITS, **options)

    def enforce_timezone(self, value: datetime) -> datetime:
        if timezone.is_naive(value):
            raise serializers.ValidationError("Give the time zone too, as in 2030-01-31T18:00:00Z.")
        return super().enforce_timezone(value)


class TimeField(serializers.DateTimeField):
    """In a query, where it is read as on the pages."""

    def to_internal_value(self, value: Any) -> datetime:
        return parse_time(value)


def optional_reason() -> serializers.CharField:
    return serializers.CharField(
        write_only=True, required=False, allow_blank=True, max_length=MAX_REASON_LENGTH, help_text="For the history."
    )


class ReasonSerializer(serializers.Serializer[Any]):
    reason = optional_reason()


class ObservedSerializer(FlatSerializer):
    """A row that a poll found in a cluster."""

    cluster = ClusterNameField(read_only=True)
    observed_at = serializers.DateTimeField(
        source="cluster.observed_at", read_only=True, allow_null=True, help_text="When a poll last saw its cluster."
    )
    stale = serializers.SerializerMethodField(help_text="We cannot read this now: these are the last good figures.")

    def get_stale(self, row: Any) -> bool:
        source = source_of(row)
        return not row.cluster.is_seen(self.context["policy"]) or bool(source and source in row.cluster.unread)
