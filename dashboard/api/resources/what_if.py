"""`what-if/`: a drain, an upgrade or a loss, rehearsed."""

from typing import Any

from drf_spectacular.utils import extend_schema
from msgspec import to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.accounts.models import Role
from dashboard.api.base import Endpoint
from dashboard.api.fields import ClusterNameField
from dashboard.api.resources.fit import BUSY_RESPONSES
from dashboard.api.schema import example, schema_of
from dashboard.services.fit import MAX_PATTERNS, simulation
from dashboard.services.limits import MAX_NAME_LENGTH
from dashboard.services.what_if import what_if_cluster, what_if_nodes
from scheduling.simulator.what_if.question import MAX_SURGE, Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf

_QUESTIONS = ("drain", "lose", "move_to")


class WhatIfQuestionSerializer(serializers.Serializer[Any]):
    """A cluster, and one of `drain`, `lose` and `move_to`."""

    cluster = ClusterNameField()
    drain = serializers.CharField(required=False, help_text="A node label selector, as kubectl reads it.")
    lose = serializers.CharField(required=False, help_text="The same, for nodes that fail at once.")
    surge = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=MAX_SURGE,
        help_text="With `drain`: replace the nodes one by one, with so many extra nodes.",
    )
    move_to = serializers.ListField(
        child=serializers.CharField(max_length=MAX_NAME_LENGTH),
        required=False,
        allow_empty=False,
        max_length=MAX_PATTERNS,
        help_text="Lose the whole cluster, and place its workloads on these: names, patterns such as `prod-*`, "
        "`group:prod` or `label:env=prod`.",
    )

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        asked = [name for name in _QUESTIONS if name in body]
        if len(asked) != 1:
            raise serializers.ValidationError(
                {(asked or _QUESTIONS)[-1]: "Give exactly one of drain, lose and move_to."}
            )
        if "surge" in body and "drain" not in body:
            raise serializers.ValidationError({"surge": "A surge applies only to a drain."})
        return body


class WhatIfView(Endpoint):
    """Whether a cluster's pods would run again after a drain, an upgrade or a loss. It only simulates."""

    serializer_class = WhatIfQuestionSerializer
    write_role = Role.VIEWER

    @extend_schema(
        responses={200: schema_of(WhatIf), **BUSY_RESPONSES},
        examples=example(cluster="east", lose="topology.kubernetes.io/zone=eu-west-1a"),
    )
    def post(self, request: Request) -> Response:
        with simulation(self.actor) as ask:
            body = self.read_body()
            if "move_to" in body:
                return Response(to_builtins(what_if_cluster(ask, body["cluster"], body["move_to"])))
            field = "lose" if "lose" in body else "drain"
            try:
                question = Question(selector=body[field], lose=field == "lose", surge=body.get("surge"))
                return Response(to_builtins(what_if_nodes(ask, body["cluster"], question)))
            except QuestionError as error:
                raise serializers.ValidationError({field: str(error)}) from None
