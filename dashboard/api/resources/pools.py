"""The `pools/` endpoints."""

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ObservedSerializer, TypedField, amounts
from scheduling.models import Pool


class PoolSerializer(ObservedSerializer):
    name = TypedField(str, help_text="Empty for the nodes that have no pool label.")
    selector = TypedField(str, help_text="Matches its nodes, for `what-if/`. Empty if no one selector does.")
    allocatable = amounts()
    used = amounts()
    reserved = amounts("The part of `used` that is unclaimed reservations.")
    free = amounts("On nodes that are usable and not cordoned.")
    headroom_percent = TypedField(float | None, help_text="How much of `scarcest` is free.")
    scarcest = TypedField(str, help_text="`cpu`, `memory`, `gpus` or `pods`, whichever has the smallest share free.")
    days_until_full = TypedField(int | None, help_text="At the last weeks' trend. Null if the samples support none.")
    trend = TypedField(str, help_text="What runs out and when, or why the samples do not say.")
    warning = TypedField(str, help_text="Set while the pool calls for a `headroom` notice.")

    class Meta:
        model = Pool
        fields = read_only_fields = (
            *("id", "cluster", "name", "selector", "node_count", "allocatable", "used", "reserved", "free"),
            *("headroom_percent", "scarcest", "days_until_full", "trend", "warning", "observed_at", "stale"),
        )


class PoolViewSet(Resource):
    """The headroom of each pool of nodes, and the days until it is full."""

    serializer_class = PoolSerializer
    filterset_class = filters.PoolFilter
    queryset = filters.pools()
