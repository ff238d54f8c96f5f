"""The `namespaces/` endpoints."""

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ObservedSerializer, TypedField
from scheduling.models import NamespaceUsage
from scheduling.rules.quota_left import QuotaLimit


class NamespaceSerializer(ObservedSerializer):
    quotas = TypedField(
        list[QuotaLimit] | None,
        help_text="Each limit of its ResourceQuotas, the fullest first. Null while they cannot be read.",
    )

    class Meta:
        model = NamespaceUsage
        fields = read_only_fields = (
            *("id", "cluster", "name", "pods", "cpu", "memory", "gpus"),
            *("quotas", "quota_percent", "observed_at", "stale"),
        )


class NamespaceViewSet(Resource):
    """What the bound pods of each namespace request, and what it has left of its quotas."""

    serializer_class = NamespaceSerializer
    filterset_class = filters.NamespaceFilter
    queryset = filters.namespaces()
