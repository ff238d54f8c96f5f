from datetime import datetime
from typing import Any, cast

from django.db.models import F, QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from msgspec import to_builtins
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Resource
from dashboard.api.bodies import is_sent_back
from dashboard.api.fields import ClusterNameField, ReasonSerializer, TypedField, amounts, optional_reason
from dashboard.api.flat import FlatSerializer
from dashboard.api.resources.usage import UsageQuery, UsageSerializer, usage_of
from dashboard.api.schema import example, schema_of
from dashboard.services.actions import recalculate
from dashboard.services.fleet import stranded_of
from dashboard.services.forgetting import forget_cluster
from dashboard.services.limits import MAX_REASON_LENGTH
from dashboard.services.losses import dismiss_loss
from dashboard.services.previews.decisions import describe_delete
from dashboard.services.previews.overrides import describe_override
from dashboard.services.settings import MODE_CHOICES, change_labels, change_modes
from dashboard.services.survival import StandingAnswers, standing_answers
from scheduling.gate.preview import preview_delete
from scheduling.models import Cluster, Override, Thresholds
from scheduling.rbac.access import Access
from scheduling.rules.action_kinds import DELETES
from scheduling.rules.latency import Latency
from scheduling.rules.readiness import Check, State
from scheduling.simulator.results import Stranded

MAX_CLUSTERS = 1000


class ClusterSerializer(FlatSerializer):
    state = TypedField(State)
    reasons = TypedField(list[str])
    accepting_work = TypedField(
        bool | None,
        help_text="False after two polls of `not_ready`, and while the taint is due or held on. "
        "Else null if the state is unknown.",
    )
    hub = TypedField(str | None, source="hub_name", help_text="The name of the hub that it is a member of.")
    tainted = TypedField(bool, help_text="Whether a hub carries our taint for it.")
    hold = TypedField(str | None, help_text="`taint` or `untaint` while an override holds our taint on or off.")
    taint_due_at = serializers.SerializerMethodField(help_text="When the taint falls due if it stays not ready.")
    taint_lifts_at = serializers.SerializerMethodField(help_text="When the taint stops being due if it stays well.")
    stale = serializers.SerializerMethodField(help_text="We cannot see it now: its figures are the last good ones.")
    allocatable = amounts()
    used = amounts()
    reserved = amounts("The part of `used` that is unclaimed reservations.")
    free = amounts("On nodes that are usable and not cordoned.")
    missing_gpus = TypedField(int, help_text="GPUs that have left `allocatable` without being scaled down.")
    time_to_schedule = TypedField(Latency | None, help_text="From creation to binding. Null with no pod in an hour.")
    time_to_start = TypedField(Latency | None, help_text="From binding until the containers run. Null likewise.")
    waiting_pods = TypedField(int, help_text="At any stage. `pending_pods` counts only those without a node.")
    survives_node_loss = TypedField(bool | None, help_text="Of any one node. Null while we cannot tell.")
    survives_zone_loss = TypedField(bool | None, help_text="Of any one zone. Null likewise, and with only one zone.")
    finding_count = TypedField(int)
    detected = TypedField(list[str], help_text="The flavors of hub that it serves, and add-ons such as `kueue`.")
    duplicate_of = ClusterNameField(
        source="duplicate_of_name",
        read_only=True,
        allow_null=True,
        help_text="Set on a second context for one cluster.",
    )
    labels = TypedField(dict[str, str], help_text="Those of its hub's member object, and `own_labels` over them.")
    own_labels = serializers.DictField(
        child=serializers.CharField(allow_blank=True), required=False, help_text="The labels that admins have added."
    )
    group = serializers.SerializerMethodField(help_text="The first group of the policy that matches it.")
    policy = serializers.SerializerMethodField(
        help_text="The thresholds that it is judged by. Only a hub's cap on taints counts."
    )
    awaited_modes = serializers.SerializerMethodField(help_text="Modes of its group that an admin has yet to confirm.")
    reason = optional_reason()

    drifting = (
        *("missing_gpus", "time_to_schedule", "time_to_start", "waiting_pods"),
        *("survives_node_loss", "survives_zone_loss"),
        *("reasons", "state_since", "observed_at", "stale", "taint_due_at", "taint_lifts_at", "reread_asked_at"),
        *("allocatable", "used", "reserved", "free", "node_count", "ready_node_count", "pending_pods", "finding_count"),
    )

    class Meta:
        model = Cluster
        fields = (
            *("id", "name", "state", "reasons", "state_since", "accepting_work", "taint_mode", "cleanup_mode"),
            *("hub", "tainted", "hold", "taint_due_at", "taint_lifts_at", "observed_at", "stale", "reread_asked_at"),
            *("allocatable", "used", "reserved", "free", "node_count", "ready_node_count", "pending_pods"),
            *("waiting_pods", "missing_gpus", "time_to_schedule", "time_to_start"),
            *("survives_node_loss", "survives_zone_loss"),
            *("labels", "own_labels", "group", "policy", "awaited_modes"),
            *("finding_count", "server", "detected", "has_context", "duplicate_of", "removed_at", "notice", "reason"),
        )
        read_only_fields = tuple(set(fields) - {"taint_mode", "cleanup_mode", "own_labels"})

    def get_taint_due_at(self, cluster: Cluster) -> datetime | None:
        return cluster.taint_due_at(self.context["policy"])

    def get_taint_lifts_at(self, cluster: Cluster) -> datetime | None:
        return cluster.taint_lifts_at(self.context["policy"])

    def get_group(self, cluster: Cluster) -> str | None:
        return cluster.group or None

    @extend_schema_field(schema_of(Thresholds))
    def get_policy(self, cluster: Cluster) -> Any:
        return to_builtins(self.context["policy"].of(cluster))

    def get_awaited_modes(self, cluster: Cluster) -> dict[str, str]:
        return cluster.awaited_modes(self.context["policy"])

    def get_stale(self, cluster: Cluster) -> bool:
        return not cluster.is_seen(self.context["policy"])


class ModesSerializer(serializers.Serializer[Any]):
    clusters = serializers.ListField(child=ClusterNameField(), min_length=1, max_length=MAX_CLUSTERS)
    taint_mode = serializers.ChoiceField(
        MODE_CHOICES, required=False, help_text="With `group`, each follows its group."
    )
    cleanup_mode = serializers.ChoiceField(MODE_CHOICES, required=False)
    reason = optional_reason()

    def to_internal_value(self, body: Any) -> Any:
        # The list's own limit is checked only after each name has been looked up.
        if isinstance(body.get("clusters"), list) and len(body["clusters"]) > MAX_CLUSTERS:
            raise serializers.ValidationError({"clusters": f"Name at most {MAX_CLUSTERS} clusters."})
        return super().to_internal_value(body)

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if not body.keys() & {"taint_mode", "cleanup_mode"}:
            raise serializers.ValidationError({"taint_mode": "Give taint_mode, cleanup_mode or both."})
        return body


class ChangedClustersSerializer(serializers.Serializer[Any]):
    results = ClusterSerializer(many=True)


class ChecksSerializer(serializers.Serializer[Cluster]):
    state = TypedField(State)
    judged_at = serializers.DateTimeField(allow_null=True)
    stale = TypedField(bool, help_text="Polling has stopped, and these checks are the last that were made.")
    checks = TypedField(list[Check])
    losses = TypedField(list[str], help_text="A lost zone, or the loss of every GPU node.")
    unread = TypedField(dict[str, str], help_text="Optional kinds that we cannot read now, each with the cause.")


class DismissalSerializer(serializers.Serializer[Any]):
    loss = serializers.CharField(max_length=100, help_text="`gpus`, or `zone/` and the zone's name.")
    reason = serializers.CharField(max_length=MAX_REASON_LENGTH)


class ClusterViewSet(Resource):
    """Clusters, each with its state, its modes and its last good figures."""

    serializer_class = ClusterSerializer
    filterset_class = filters.ClusterFilter
    queryset = Cluster.objects.none()  # Tells the schema the model.
    few_rows = True

    def get_serializer_class(self) -> Any:
        return ReasonSerializer if self.action == "destroy" else super().get_serializer_class()

    def get_queryset(self) -> QuerySet[Cluster]:
        unused = ("access", "stranded", "timers", *(("checks", "losses", "unread") if self.is_list else ()))
        return filters.clusters(self.policy).defer(*unused).annotate(duplicate_of_name=F("duplicate_of__name"))

    @extend_schema(examples=example(taint_mode="manual", reason="Trying it out"))
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change the cluster's modes, or its own labels."""
        cluster = self.get_object()
        body = self.read_body(cluster)
        if is_sent_back(self.get_serializer(cluster), cast(dict[str, Any], request.data)):
            # Modes that it only repeats must not become the cluster's own.
            body = {name: value for name, value in body.items() if value != getattr(cluster, name, None)}
        if "own_labels" in body:
            change_labels(cluster, body.pop("own_labels"), actor=self.actor, reason=body.get("reason", ""))
        self._change_modes([cluster], body)
        return Response(self.get_serializer(self.get_object()).data)

    def destroy(self, request: Request, pk: str) -> Response:
        """Forget a removed cluster: its history, charts and overrides are deleted. A JSON body may give a `reason`."""
        forget_cluster(self.get_object(), actor=self.actor, **self.read_body())
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=ChangedClustersSerializer, examples=example(clusters=["east"], taint_mode="manual"))
    @action(["post"], detail=False, serializer_class=ModesSerializer)
    def modes(self, request: Request) -> Response:
        """Change the modes of many clusters: all of them, or on any error none."""
        body = self.read_body()
        clusters = body.pop("clusters")
        self._change_modes(clusters, body)
        changed = self.get_queryset().filter(pk__in=[cluster.pk for cluster in clusters]).order_by("pk")
        return Response(ChangedClustersSerializer({"results": changed}, context=self.get_serializer_context()).data)

    def _change_modes(self, clusters: list[Cluster], body: dict[str, Any]) -> None:
        reason = body.pop("reason", "")
        if body:
            change_modes(clusters, body, actor=self.actor, reason=reason)

    @extend_schema(responses={202: ClusterSerializer})
    @action(["post"], detail=True, serializer_class=ReasonSerializer, write_role=Role.OPERATOR)
    def recalculate(self, request: Request, pk: str) -> Response:
        """Drop the cache and read the cluster again. It is done once `observed_at` passes `reread_asked_at`."""
        cluster = self.get_object()
        recalculate(cluster, actor=self.actor, **self.read_body())
        shown = ClusterSerializer(cluster, context=self.get_serializer_context())
        return Response(shown.data, status.HTTP_202_ACCEPTED)

    @extend_schema(responses={204: None}, examples=example(loss="zone/eu-west-1a", reason="We have left that zone"))
    @action(["post"], detail=True, serializer_class=DismissalSerializer, write_role=Role.OPERATOR)
    def dismiss(self, request: Request, pk: str) -> Response:
        """Dismiss the loss of a zone or of GPUs that are not coming back. It shows with the next poll."""
        dismiss_loss(self.get_object(), actor=self.actor, **self.read_body())
        return Response(status=status.HTTP_204_NO_CONTENT)

    @action(detail=True, serializer_class=ChecksSerializer)
    def checks(self, request: Request, pk: str) -> Response:
        """The checks behind the cluster's state."""
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(responses={200: schema_of(Access)})
    @action(detail=True)
    def access(self, request: Request, pk: str) -> Response:
        """What our credentials may do in the cluster, and the commands that grant what is missing."""
        unasked = Access(reachable=False, problem="Its permissions have not been read.")
        return Response(self.get_object().access or to_builtins(unasked))

    @extend_schema(responses={200: schema_of(Stranded)})
    @action(detail=True)
    def stranded(self, request: Request, pk: str) -> Response:
        """The largest pod that still fits, and GPUs that are free but unusable, as of the cluster's `observed_at`."""
        return Response(to_builtins(stranded_of(self.get_object())))

    @extend_schema(responses={200: schema_of(StandingAnswers)})
    @action(detail=True)
    def survival(self, request: Request, pk: str) -> Response:
        """Whether it survives the loss of any one node and of any one zone. Each `selector` loses the worst case."""
        cluster = self.get_object()
        return Response(to_builtins(standing_answers([cluster])[cluster.pk]))

    @action(detail=True, serializer_class=UsageSerializer, query=UsageQuery)
    def usage(self, request: Request, pk: str) -> Response:
        """The figures of the charts, oldest first, with the most and the least of each in each step."""
        shown = self.read_query()["shown"]
        return Response(usage_of(self.get_object(), shown))

    @extend_schema(responses={200: schema_of(dict[str, list[str]])})
    @action(detail=True)
    def outlook(self, request: Request, pk: str) -> Response:
        """What each kind of override and of manual delete would cause here, in sentences. Nothing is done."""
        cluster = self.get_object()
        overrides = {kind: describe_override(cluster, kind, self.policy) for kind in Override.Kind.values}
        deletes = {
            kind.name: describe_delete(preview_delete(cluster, kind, "", "", self.policy), cluster, kind)
            for kind in DELETES.values()
        }
        return Response(overrides | deletes)
