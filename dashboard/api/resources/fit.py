"""Why pods are pending, and where a workload would fit."""

from typing import Any

from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Endpoint, Resource
from dashboard.api.fields import ObservedSerializer, TypedField
from dashboard.api.schema import ErrorSerializer, example
from dashboard.services.fit import simulation
from scheduling.kinds.common.quantities import Amounts, QuantityError, nanos
from scheduling.manifests.workloads import MAX_REPLICAS, simple_manifest
from scheduling.models import PendingGroup
from scheduling.rules.readiness import State
from scheduling.simulator.results import Cause, ClusterFit, Fit, FunnelStep, NearMiss, Stage, Suggestion
from scheduling.tasks.limits import MAX_PER_USER


class ClusterFitSerializer(serializers.Serializer[ClusterFit]):
    cluster = TypedField(str)
    takes_it = TypedField(bool | None, help_text="Everything fits and the cluster takes work. Null if we cannot tell.")
    replicas = TypedField(int, help_text="How many would fit. A DaemonSet wants one for each node that it selects.")
    nodes = TypedField(list[str], help_text="All that would take the first replica, or their pod of a DaemonSet.")
    reasons = TypedField(list[str])
    state = TypedField(State)
    accepting_work = TypedField(bool | None)
    tainted = TypedField(bool)
    fit = TypedField(Fit | None, help_text="The whole answer. Null if the cluster gave none.")


class FitsSerializer(serializers.Serializer[Any]):
    results = ClusterFitSerializer(many=True, help_text="Best first.")


_RESPONSES = {
    200: FitsSerializer,
    429: OpenApiResponse(ErrorSerializer, f"Too many requests, or over {MAX_PER_USER} at once. See Retry-After."),
    503: OpenApiResponse(ErrorSerializer, "Too many simulations (see Retry-After), or the database is down."),
}


class FitQuestionSerializer(serializers.Serializer[Any]):
    """A manifest, or else the requests of one pod and its replicas."""

    manifest = serializers.CharField(required=False, trim_whitespace=False, help_text="YAML or JSON, as text.")
    cpu = serializers.CharField(required=False, help_text="Such as `500m`.")
    memory = serializers.CharField(required=False, help_text="Such as `2Gi`.")
    gpus = serializers.IntegerField(required=False, min_value=0, max_value=10_000)
    replicas = serializers.IntegerField(required=False, min_value=1, max_value=MAX_REPLICAS)

    def validate_cpu(self, quantity: str) -> str:
        try:
            if nanos(quantity) < 0:
                raise serializers.ValidationError("A request cannot be negative.")
        except QuantityError as error:
            raise serializers.ValidationError(f"{error}.") from error
        return quantity

    validate_memory = validate_cpu

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if "manifest" in body and len(body) > 1:
            raise serializers.ValidationError(dict.fromkeys(body.keys() - {"manifest"}, "The manifest says this."))
        if not body.keys() - {"replicas"}:
            raise serializers.ValidationError({"manifest": "Give a manifest, or else cpu, memory or gpus."})
        return body


class FitView(Endpoint):
    """Where in the fleet a workload would fit. Nothing is changed in any cluster."""

    serializer_class = FitQuestionSerializer
    write_role = Role.VIEWER

    @extend_schema(responses=_RESPONSES, examples=example(cpu="500m", memory="2Gi", replicas=3))
    def post(self, request: Request) -> Response:
        with simulation(self.actor) as ask:
            body = self.read_body()
            manifest = body["manifest"].encode() if "manifest" in body else simple_manifest(**body)
            return Response(FitsSerializer({"results": ask.fit_manifest(manifest)}).data)


def _explained(name: str, kind: Any, help_text: str = "") -> TypedField:
    return TypedField(kind, source=f"explanation.{name}", help_text=help_text)


class PendingSerializer(ObservedSerializer):
    stage = TypedField(Stage)
    cause = TypedField(Cause)
    message = TypedField(
        str, source="explanation.message", default="", help_text="From the hub, the API server or the kubelet."
    )
    pods = _explained("pods", list[str], "The oldest few. The explanation is that of the first.")
    requests = _explained("requests", Amounts)
    scheduler_message = _explained("scheduler_message", str)
    node_count = _explained("node_count", int, "Where the funnel starts.")
    funnel = _explained("funnel", list[FunnelStep])
    nearest = _explained("nearest", list[NearMiss])
    suggestion = _explained("suggestion", Suggestion | None)
    unknown = _explained("unknown", list[str], "What we did not check.")
    autoscaler = _explained("autoscaler", str, "Its name, if one may add nodes.")

    class Meta:
        model = PendingGroup
        fields = read_only_fields = (
            *("id", "cluster", "namespace", "name", "stage", "cause", "sentence", "count", "oldest", "pods"),
            *("requests", "message", "scheduler_message", "node_count", "funnel", "nearest", "suggestion", "unknown"),
            *("autoscaler", "observed_at", "stale"),
        )


class PendingViewSet(Resource):
    """What waits at each stage, grouped by workload and cause."""

    serializer_class = PendingSerializer
    filterset_class = filters.PendingFilter
    queryset = filters.pending_groups()

    @extend_schema(responses=_RESPONSES)
    @action(detail=True, serializer_class=FitsSerializer)
    def elsewhere(self, request: Request, pk: str) -> Response:
        """How each other cluster would take one of these pods now. It asks the workers, as `fit/` does."""
        group = self.get_object()
        with simulation(self.actor) as ask:
            return Response(self.get_serializer({"results": ask.elsewhere(group)}).data)
