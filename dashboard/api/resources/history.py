"""Actions, and the one timeline that has them beside changes of state and of settings."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Resource
from dashboard.api.fields import ClusterNameField, TypedField
from dashboard.api.filtering import valid_filters
from dashboard.api.paging import PageQuery
from dashboard.api.schema import example
from dashboard.services.actions import request_delete
from dashboard.services.limits import MAX_NAME_LENGTH, MAX_REASON_LENGTH
from dashboard.services.previews.decisions import Expected, describe_delete
from scheduling.gate.preview import preview_delete
from scheduling.models import Action, Event
from scheduling.rules.action_kinds import ACTION_KINDS, DELETES


class EventSerializer(serializers.ModelSerializer[Event]):
    cluster = ClusterNameField(read_only=True, allow_null=True)
    outcome = TypedField(str, help_text="Of an action, which is at `actions/` under the same id. Else empty.")

    class Meta:
        model = Event
        fields = read_only_fields = (
            *(
                "id",
                "at",
                "category",
                "kind",
                "cluster",
                "namespace",
                "name",
                "actor",
                "summary",
                "reason",
                "outcome",
                "code",
            ),
        )


class EventDetailSerializer(EventSerializer):
    diff = serializers.CharField(
        source="policy_diff.text", read_only=True, allow_null=True, help_text="Of a policy file that was applied."
    )

    class Meta:
        model = Event
        fields = read_only_fields = (*EventSerializer.Meta.fields, "diff")


class EventResource(Resource):
    newest_first = True

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.is_list:
            return queryset
        chosen, page = valid_filters(self, queryset), PageQuery(data=self.request.query_params)
        page.is_valid(raise_exception=True)
        quick = chosen.newest(page.validated_data["limit"] + 1, page.validated_data.get("cursor"))
        rows: QuerySet[Any] = chosen.qs if quick is None else quick
        return rows


class HistoryViewSet(EventResource):
    """Every action, change of state and change of a setting, newest first. Nobody can edit it."""

    serializer_class = EventSerializer
    detail_serializer_class = EventDetailSerializer
    filterset_class = filters.EventFilter
    queryset = filters.events()


class ActionSerializer(serializers.ModelSerializer[Action]):
    cluster = ClusterNameField(read_only=True)
    kind = serializers.ChoiceField(list(ACTION_KINDS), read_only=True)

    class Meta:
        model = Action
        fields: tuple[str, ...] = (
            *(
                "id",
                "at",
                "cluster",
                "kind",
                "namespace",
                "name",
                "uid",
                "outcome",
                "code",
                "summary",
                "reason",
                "motive",
            ),
            *("actor", "tries", "sent_at"),
        )
        read_only_fields = fields
        extra_kwargs = {
            "reason": {"help_text": "Why. For an action that was not done, why not."},
            "code": {"help_text": "The reason, for programs. Empty if there is nothing to add to the outcome."},
            "motive": {"help_text": "The rule's or the person's reason for asking."},
        }


class ActionDetailSerializer(ActionSerializer):
    target = ClusterNameField(read_only=True, help_text="The cluster that gets the request: for a taint, the hub.")
    manifest = TypedField(dict[str, Any] | None, help_text="Of a deleted object, without anything that may be secret.")

    class Meta(ActionSerializer.Meta):
        fields = (*ActionSerializer.Meta.fields, "target", "manifest")


class AskedActionSerializer(ActionSerializer):
    outlook = TypedField(list[str], help_text="What will happen, or why nothing will.")
    expected = TypedField(Expected, help_text="The outcome and the code that it will get, if the live checks agree.")

    class Meta(ActionSerializer.Meta):
        fields = (*ActionSerializer.Meta.fields, "outlook", "expected")


class DeleteSerializer(serializers.Serializer[Any]):
    cluster = ClusterNameField()
    kind = serializers.ChoiceField([kind.name for kind in DELETES.values()])
    namespace = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_NAME_LENGTH, help_text="Of a pod."
    )
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    uid = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_NAME_LENGTH, help_text="Without it, the one in `findings/`."
    )
    reason = serializers.CharField(max_length=MAX_REASON_LENGTH)


class ActionViewSet(EventResource):
    """Writes to clusters, newest first: made, about to be, or held back. A single one comes with its manifest."""

    serializer_class = ActionSerializer
    detail_serializer_class = ActionDetailSerializer
    filterset_class = filters.ActionFilter
    write_role = Role.OPERATOR

    def get_queryset(self) -> QuerySet[Action]:
        return filters.actions().defer("manifest")

    def get_serializer_class(self) -> Any:
        return DeleteSerializer if self.action == "create" else super().get_serializer_class()

    @extend_schema(
        responses={201: AskedActionSerializer},
        examples=example(cluster="east", kind="delete_pod", namespace="shop", name="db-0", reason="Its claim is gone"),
    )
    def create(self, request: Request) -> Response:
        """Ask to delete an orphan pod or release a reservation. Read the action again until it is not `pending`."""
        asked: Any = request_delete(actor=self.actor, **self.read_body())
        cluster, kind = asked.target, asked.action_kind
        decision = preview_delete(cluster, kind, asked.namespace, asked.name, self.policy, excluding=asked.pk)
        asked.outlook, asked.expected = describe_delete(decision, cluster, kind), Expected.of(decision)
        shown = AskedActionSerializer(asked, context=self.get_serializer_context())
        return Response(shown.data, status.HTTP_201_CREATED)
