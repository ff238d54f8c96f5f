from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Resource
from dashboard.api.fields import AwareDateTimeField, ClusterNameField, ReasonSerializer, TypedField
from dashboard.api.schema import example
from dashboard.services.limits import MAX_NAME_LENGTH, MAX_REASON_LENGTH
from dashboard.services.overrides import end_override, place_override
from dashboard.services.previews.overrides import describe_outlook
from scheduling.models import Override


class OverrideSerializer(serializers.ModelSerializer[Override]):
    cluster = ClusterNameField()
    starts_at = AwareDateTimeField(required=False, allow_null=True, help_text="Null if it started when it was placed.")
    expires_at = AwareDateTimeField()
    planned = TypedField(bool, help_text="Whether it is still to start.")
    active = TypedField(bool, help_text="Whether it is in force now.")

    class Meta:
        model = Override
        fields: tuple[str, ...] = (
            *("id", "cluster", "kind", "namespace", "name", "reason", "actor", "created_at", "expires_at", "active"),
            *("ended_at", "ended_by", "starts_at", "planned", "window"),
        )
        read_only_fields = ("actor", "created_at", "ended_at", "ended_by", "window")
        extra_kwargs = {
            "window": {"help_text": "The recurring window that placed it, if one did."},
            "namespace": {"max_length": MAX_NAME_LENGTH, "help_text": "Narrows a `protect` to a namespace."},
            "name": {"max_length": MAX_NAME_LENGTH, "help_text": "Narrows a `protect` to objects of this name."},
            "reason": {"max_length": MAX_REASON_LENGTH},
        }


class OverrideDetailSerializer(OverrideSerializer):
    outlook = serializers.SerializerMethodField(help_text="What it causes, or what prevents that. Empty once over.")

    class Meta(OverrideSerializer.Meta):
        fields = (*OverrideSerializer.Meta.fields, "outlook")

    def get_outlook(self, override: Override) -> list[str]:
        return describe_outlook(override, self.context["policy"]) if override.planned or override.active else []


class OverrideViewSet(Resource):
    """People's decisions that outrank the rules, newest first. Those that are over stay listed."""

    serializer_class = OverrideSerializer
    detail_serializer_class = OverrideDetailSerializer
    filterset_class = filters.OverrideFilter
    queryset = filters.overrides()
    write_role = Role.OPERATOR
    newest_first = True

    @property
    def query(self) -> Any:  # type: ignore[override]
        return ReasonSerializer if self.action == "destroy" else None

    def get_serializer_class(self) -> Any:
        return ReasonSerializer if self.action == "destroy" else super().get_serializer_class()

    @extend_schema(
        responses={201: OverrideDetailSerializer},
        examples=example(cluster="east", kind="taint", reason="Upgrading", expires_at="2030-01-31T18:00:00Z"),
    )
    def create(self, request: Request) -> Response:
        """Place an override. A new hold (`taint` or `untaint`) that starts now ends the cluster's last one."""
        placed = place_override(actor=self.actor, **self.read_body())
        shown = OverrideDetailSerializer(placed, context=self.get_serializer_context())
        return Response(shown.data, status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """End or cancel the override; the row stays. `reason` may also come in a JSON body."""
        end_override(self.get_object(), actor=self.actor, **self.read_query() | self.read_body())
        return Response(status=status.HTTP_204_NO_CONTENT)
