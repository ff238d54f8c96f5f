"""The `queues/` endpoints."""

from datetime import datetime

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ObservedSerializer, TypedField
from scheduling.models import Queue
from scheduling.rules.queues import QueueState, Quota


class QueueSerializer(ObservedSerializer):
    system = TypedField(str, help_text="The add-on that keeps it, such as `kueue`.")
    cohort = TypedField(str, help_text="The queues of one cohort borrow from each other. Empty if it is in none.")
    state = TypedField(QueueState)
    problem = TypedField(str, help_text="Why it is not active.")
    waiting = TypedField(int, help_text="Workloads, not pods.")
    inadmissible = TypedField(int, help_text="Those of `waiting` that waiting will not help.")
    admitted = TypedField(int)
    oldest = TypedField(datetime | None, help_text="Since when the longest has waited.")
    quotas = TypedField(list[Quota], help_text="One for each flavor and resource.")

    class Meta:
        model = Queue
        fields = read_only_fields = (
            *("id", "cluster", "system", "name", "cohort", "state", "problem", "waiting", "inadmissible", "admitted"),
            *("oldest", "quotas", "observed_at", "stale"),
        )


class QueueViewSet(Resource):
    """Batch queues: their quota, what is used and borrowed, and how many workloads wait."""

    serializer_class = QueueSerializer
    filterset_class = filters.QueueFilter
    queryset = filters.queues()
