from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ClusterNameField, TypedField, optional_reason
from dashboard.api.resources.history import ActionSerializer
from dashboard.api.schema import example
from dashboard.services.actions import request_lift
from dashboard.services.limits import MAX_REASON_LENGTH
from dashboard.services.members import change_member, merge_objection
from dashboard.services.previews.overrides import blocking_taints
from scheduling.kinds.node import Taint
from scheduling.models import Member


class MemberSerializer(serializers.ModelSerializer[Member]):
    hub = ClusterNameField(read_only=True)
    cluster = ClusterNameField(read_only=True, allow_null=True, help_text="Null if the match is ambiguous.")
    chosen_cluster = ClusterNameField(
        required=False, allow_null=True, help_text="Null matches by uid, server URL or name."
    )
    chosen_effect = serializers.CharField(
        required=False, allow_blank=True, help_text="A key of `effects`. Empty is the hub's gentle one."
    )
    effect = TypedField(str, help_text="The effect that is wanted for our taint.")
    applied_effect = serializers.SerializerMethodField(
        help_text="The effect that it has on the hub. Null while it is off."
    )
    effects = TypedField(dict[str, str], source="hub_type.effects", help_text="What each effect causes on this hub.")
    servers = TypedField(list[str])
    taints = TypedField(list[Taint])
    blocking_taints = serializers.SerializerMethodField(help_text="Others' taints that keep work off the member.")
    observed_at = serializers.DateTimeField(
        source="hub.members_read_at", read_only=True, allow_null=True, help_text="Null while the hub cannot be read."
    )
    merges_when_linked = serializers.SerializerMethodField(
        help_text="Whether `cluster` has never had a context. The cluster that you link the member to then gains its "
        "overrides, history and open alerts, unless their uids differ. That cannot be undone."
    )
    merge = serializers.BooleanField(
        write_only=True,
        required=False,
        help_text="Confirms such a merge. It is required if `cluster` has an override in force or a due taint.",
    )
    reason = optional_reason()

    drifting = ("applied_effect", "condition", "message", "taints", "blocking_taints", "observed_at")

    class Meta:
        model = Member
        fields = (
            *("id", "hub", "flavor", "namespace", "name", "servers", "condition", "message", "taints", "tainted"),
            *("blocking_taints", "cluster", "linked_by", "ambiguity", "chosen_cluster", "effect", "effects"),
            *("applied_effect", "chosen_effect", "observed_at", "merges_when_linked", "merge", "reason"),
        )
        read_only_fields = fields  # The declared ones keep their own say.

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        confirmed, chosen = attrs.pop("merge", False), attrs.get("chosen_cluster")
        if self.instance and chosen and not confirmed and (objection := merge_objection(self.instance, chosen)):
            raise serializers.ValidationError({"merge": f"{objection} To go ahead, send `merge` as true."})
        return attrs

    def get_merges_when_linked(self, member: Member) -> bool:
        return member.cluster is not None and member.cluster.is_stand_in

    def get_blocking_taints(self, member: Member) -> list[str]:
        return blocking_taints(member)

    def get_applied_effect(self, member: Member) -> str | None:
        return next(iter(member.our_effects), None)


class LiftSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(max_length=MAX_REASON_LENGTH)


class MemberViewSet(Resource):
    """The hubs' entries for their member clusters."""

    serializer_class = MemberSerializer
    filterset_class = filters.MemberFilter
    queryset = filters.members()

    @extend_schema(examples=example(chosen_cluster="east"))
    def partial_update(self, request: Request, pk: str) -> Response:
        """Link the member to a cluster, or pick its taint's effect. `cluster` follows at the hub's next poll."""
        member = self.get_object()
        changes = self.read_body(member)
        reason = changes.pop("reason", "")
        change_member(member, changes, actor=self.actor, reason=reason)
        return Response(self.get_serializer(member).data)

    @extend_schema(responses={201: ActionSerializer}, examples=example(reason="It has recovered"))
    @action(["post"], detail=True, serializer_class=LiftSerializer)
    def untaint(self, request: Request, pk: str) -> Response:
        """Lift a taint of ours that nothing calls for, in any mode. Read the action again until it is not `pending`."""
        asked = request_lift(self.get_object(), actor=self.actor, **self.read_body())
        return Response(ActionSerializer(asked).data, status.HTTP_201_CREATED)
