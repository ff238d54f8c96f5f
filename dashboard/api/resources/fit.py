"""Why pods are pending, and where a workload would fit."""

import re
from collections.abc import Mapping
from io import BytesIO
from typing import IO, Any

import msgspec
from django.conf import settings
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import filters
from dashboard.accounts.models import Role
from dashboard.api.base import Endpoint, Resource
from dashboard.api.fields import ObservedSerializer, TypedField
from dashboard.api.parsing import ObjectParser
from dashboard.api.schema import ErrorSerializer, example
from dashboard.services.fit import MAX_PATTERNS, check_namespace, read, simulation
from scheduling.kinds.common.quantities import Amounts, QuantityError, nanos
from scheduling.manifests.sources import MAX_SERVER_BYTES, Source
from scheduling.manifests.workloads import MAX_REPLICAS, simple_manifest
from scheduling.models import PendingGroup
from scheduling.rules.readiness import State
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Cause, ClusterFit, Fit, FunnelStep, NearMiss, Stage, Suggestion
from scheduling.tasks.limits import MAX_PER_USER


class ClusterFitSerializer(serializers.Serializer[ClusterFit]):
    cluster = TypedField(str)
    takes_it = TypedField(
        bool | None, help_text="All its pods would run, and the cluster takes work. Null if we cannot tell."
    )
    replicas = TypedField(int, help_text="How many would run. A DaemonSet wants one for each node that it selects.")
    nodes = TypedField(list[str], help_text="All that would take the first replica, or their pod of a DaemonSet.")
    reasons = TypedField(list[str])
    state = TypedField(State)
    accepting_work = TypedField(bool | None)
    tainted = TypedField(bool)
    fit = TypedField(Fit | None, help_text="The whole answer. Null if the cluster gave none.")


class FitsSerializer(serializers.Serializer[Any]):
    takes_it = TypedField(
        bool | None, help_text="Whether a cluster takes it or, with `all`, every one does. Null if we cannot tell."
    )
    results = ClusterFitSerializer(many=True, help_text="Best first.")


BUSY_RESPONSES = {
    429: OpenApiResponse(ErrorSerializer, f"Too many requests, or over {MAX_PER_USER} at once. See Retry-After."),
    503: OpenApiResponse(ErrorSerializer, "Too many simulations (see Retry-After), or the database is down."),
}
_RESPONSES = {200: FitsSerializer, **BUSY_RESPONSES}


_SIZE = {"cpu", "memory", "gpus", "replicas"}


class _LargeQuestion(msgspec.Struct, forbid_unknown_fields=True):
    manifest: str
    namespace: msgspec.Raw = msgspec.Raw()
    on_top: msgspec.Raw = msgspec.Raw()
    clusters: msgspec.Raw = msgspec.Raw()
    all: msgspec.Raw = msgspec.Raw()


class FitParser(ObjectParser):
    """Only the manifest may be large, since other JSON of that size could fill the memory."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read()
        if len(body) <= settings.MAX_BODY_BYTES:
            return super().parse(BytesIO(body))
        try:
            fields = msgspec.structs.asdict(msgspec.json.decode(body, type=_LargeQuestion))
        except (ValueError, RecursionError) as error:
            raise ParseError(f"The body is not a question about a manifest: {str(error)[:200]}") from error
        manifest = fields.pop("manifest")
        rest = msgspec.json.encode({name: raw for name, raw in fields.items() if raw})
        if len(rest) > settings.MAX_BODY_BYTES:
            raise ParseError(settings.TOO_LARGE_MESSAGE)
        return super().parse(BytesIO(rest)) | {"manifest": manifest}


class ManifestField(serializers.CharField):
    def run_validators(self, value: Any) -> None:
        """CharField's own check of each character would take a second over a large chart."""
        if "\0" in value or (not value.isascii() and re.search(r"[\ud800-\udfff]", value)):
            raise serializers.ValidationError("Null characters and lone surrogates are not allowed.")


class FitQuestionSerializer(serializers.Serializer[Any]):
    """A manifest, or else the requests of one pod and its replicas."""

    manifest = ManifestField(
        required=False, trim_whitespace=False, help_text=f"YAML or JSON, as text of up to {MAX_SERVER_BYTES >> 20} MiB."
    )
    cpu = serializers.CharField(required=False, help_text="Such as `500m`.")
    memory = serializers.CharField(required=False, help_text="Such as `2Gi`.")
    gpus = serializers.IntegerField(required=False, min_value=0, max_value=10_000)
    replicas = serializers.IntegerField(required=False, min_value=1, max_value=MAX_REPLICAS)
    namespace = serializers.CharField(
        required=False, validators=[check_namespace], help_text="For objects that name none. By default, `default`."
    )
    on_top = serializers.BooleanField(
        required=False, help_text="Ask for room beside a workload's running pods, and not for its rollout."
    )
    clusters = serializers.ListField(
        child=serializers.CharField(max_length=253),
        required=False,
        allow_empty=False,
        max_length=MAX_PATTERNS,
        help_text="Names, patterns such as `prod-*`, `group:prod` or `label:env=prod`. By default, every cluster.",
    )
    all = serializers.BooleanField(required=False, help_text="The answer's `takes_it` then needs every chosen cluster.")

    def validate_cpu(self, quantity: str) -> str:
        try:
            if nanos(quantity) < 0:
                raise serializers.ValidationError("A request cannot be negative.")
        except QuantityError as error:
            raise serializers.ValidationError(f"{error}.") from error
        return quantity

    validate_memory = validate_cpu

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if "manifest" in body and body.keys() & _SIZE:
            raise serializers.ValidationError(dict.fromkeys(body.keys() & _SIZE, "The manifest says this."))
        if not body.keys() & {"manifest", "cpu", "memory", "gpus"}:
            raise serializers.ValidationError({"manifest": "Give a manifest, or else cpu, memory or gpus."})
        return body


class FitView(Endpoint):
    """Where in the fleet a workload would fit. Nothing is changed in any cluster."""

    serializer_class = FitQuestionSerializer
    parser_classes = (FitParser,)
    write_role = Role.VIEWER

    @extend_schema(responses=_RESPONSES, examples=example(cpu="500m", memory="2Gi", replicas=3))
    def post(self, request: Request) -> Response:
        with simulation(self.actor) as ask:
            with ask.reading(request):
                body = self.read_body()
                request.data.clear()  # Or the manifest would stay in memory until the clusters have answered.
                question = _question(body)
            return Response(
                FitsSerializer(ask.fit(question, body.get("clusters", ()), every=body.get("all", False))).data
            )


def _question(body: dict[str, Any]) -> FitRequest:
    if "manifest" in body:
        data, on_top = body.pop("manifest").encode(), body.get("on_top", False)
    else:
        data, on_top = simple_manifest(**{name: body[name] for name in body.keys() & _SIZE}), True
    return read([Source(data)], body.get("namespace", ""), on_top=on_top)


def _explained(name: str, kind: Any, help_text: str = "") -> TypedField:
    return TypedField(kind, source=f"explanation.{name}", help_text=help_text)


class PendingSerializer(ObservedSerializer):
    stage = TypedField(Stage)
    cause = TypedField(Cause)
    message = TypedField(
        str, source="explanation.message", default="", help_text="From the hub, the API server or the kubelet."
    )
    position = TypedField(
        int | None, source="explanation.position", default=None, help_text="Its place in `queue`, from 1."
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
    preemption = TypedField(
        str, source="explanation.preemption", default="", help_text="Whether evicting other pods would make room."
    )
    scale_up = TypedField(
        str, source="explanation.scale_up", default="", help_text="Whether it could add a node that takes these pods."
    )

    class Meta:
        model = PendingGroup
        fields = read_only_fields = (
            *("id", "cluster", "namespace", "name", "stage", "cause", "sentence", "count", "oldest", "pods"),
            *("requests", "message", "scheduler_message", "node_count", "funnel", "nearest", "suggestion", "unknown"),
            *("autoscaler", "scale_up", "preemption", "queue", "position", "observed_at", "stale"),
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
            return Response(self.get_serializer(ask.elsewhere(group)).data)
