"""The `reservations/` endpoints."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from msgspec import to_builtins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ObservedSerializer, TypedField, amounts
from dashboard.api.schema import schema_of
from dashboard.services.fleet import ReservationTotals, reservation_totals
from scheduling.models import Reservation


class ReservationSerializer(ObservedSerializer):
    allocatable = amounts()
    requested = amounts("What its template asks for, until it has `allocatable`.")
    allocated = amounts("By our count.")
    reported = amounts("By Koordinator's count.")
    remaining = amounts()
    leaked = amounts("What Koordinator charges beyond what bound pods take.")
    owners = TypedField(list[str], help_text="Pods, as `namespace/name`.")
    reported_owners = TypedField(list[str])
    finalizers = TypedField(list[str], help_text="They keep it while it is `terminating`.")

    class Meta:
        model = Reservation
        fields = read_only_fields = (
            *("id", "cluster", "name", "uid", "phase", "node", "allocatable", "allocated", "reported", "remaining"),
            *(
                "leaked",
                "requested",
                "owners",
                "reported_owners",
                "expires_at",
                "expiry_unknown",
                "terminating",
                "finalizers",
                "observed_at",
                "stale",
            ),
        )


class ReservationViewSet(Resource):
    """Koordinator's reservations, with our count beside its own."""

    serializer_class = ReservationSerializer
    filterset_class = filters.ReservationFilter
    queryset = filters.reservations()

    @extend_schema(responses={200: schema_of(ReservationTotals)}, filters=True)
    @action(detail=False, filtered=True)
    def totals(self, request: Request) -> Response:
        """How much the Available reservations that match the filters hold, and how much of it is idle or leaked."""
        matching: QuerySet[Reservation] = self.filter_queryset(self.get_queryset())
        return Response(to_builtins(reservation_totals(matching)))
