from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Resource
from dashboard.api.fields import ClusterNameField, TypedField
from dashboard.services.alerts import channels, send_test
from scheduling.alerts.messages import link_to
from scheduling.models import Alert, Channel, Delivery


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    channel = TypedField(str, source="channel_name")

    class Meta:
        model = Delivery
        fields = read_only_fields = ("channel", "status", "tries", "error", "sent_at")


class AlertSerializer(serializers.ModelSerializer[Alert]):
    cluster = ClusterNameField(read_only=True, allow_null=True, help_text="Null if it is about several, or none.")
    link = serializers.SerializerMethodField()
    deliveries = DeliverySerializer(many=True, read_only=True)

    class Meta:
        model = Alert
        fields = read_only_fields = (
            *("id", "at", "kind", "code", "cluster", "title", "reason", "link", "incident", "silence", "deliveries"),
        )
        extra_kwargs = {
            "code": {"help_text": "The code of the check or the action behind it. Empty if there is none."},
            "incident": {"help_text": "An alert and its recovery share it."},
            "silence": {"help_text": "Who silenced it and why. Empty if it was not silenced."},
        }

    def get_link(self, alert: Alert) -> str:
        return link_to(alert)


class ChannelSerializer(serializers.ModelSerializer[Channel]):
    name = TypedField(str)
    audience = TypedField(str, help_text="`alerts`, `notices`, or the name by which routes know it.")
    unsent = TypedField(int, help_text="Messages that wait for it.")
    last_sent_at = serializers.DateTimeField(read_only=True, allow_null=True)
    error = serializers.CharField(read_only=True, allow_null=True, help_text="Why its last try failed.")

    class Meta:
        model = Channel
        fields = read_only_fields = (
            *("name", "audience", "position", "scheme", "problem", "unsent", "last_sent_at", "error"),
        )


class ChannelsSerializer(serializers.Serializer[Any]):
    results = ChannelSerializer(many=True, read_only=True)


class AlertViewSet(Resource):
    """Alerts and notices with their deliveries, newest first."""

    serializer_class = AlertSerializer
    filterset_class = filters.AlertFilter
    queryset = filters.alerts()
    write_role = Role.OPERATOR
    newest_first = True

    @action(detail=False, serializer_class=ChannelsSerializer)
    def channels(self, request: Request) -> Response:
        """Where alerts and notices go. Their URLs are never shown."""
        return Response(self.get_serializer({"results": channels()}).data)

    @extend_schema(request=None, responses={201: AlertSerializer})
    @action(["post"], detail=False, serializer_class=serializers.Serializer)
    def test(self, request: Request) -> Response:
        """Send a test to every channel. Read the alert again until each delivery is `sent` or `failed`."""
        self.read_body()
        return Response(AlertSerializer(send_test(actor=self.actor)).data, status.HTTP_201_CREATED)
