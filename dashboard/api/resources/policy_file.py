"""`policy/export/`, `policy/diff/` and `policy/apply/`: the policy as a file."""

from typing import Any

from drf_spectacular.utils import extend_schema
from msgspec import to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.accounts.models import Role
from dashboard.api.base import Endpoint
from dashboard.api.fields import optional_reason
from dashboard.api.schema import example, schema_of
from dashboard.services.policy_file.applying import apply_policy, diff_policy
from dashboard.services.policy_file.diff import Diff
from dashboard.services.policy_file.document import export_policy
from dashboard.services.policy_file.values import MAX_BYTES

_EXAMPLE = "groups:\n- name: prod\n  match: {labels: {env: prod}}\n  policy: {taint_after_seconds: 60}\n"


class PolicyFileSerializer(serializers.Serializer[Any]):
    file = serializers.CharField(trim_whitespace=False, max_length=MAX_BYTES, help_text="The file's text.")


class ApplyPolicySerializer(PolicyFileSerializer):
    digest = serializers.CharField(
        required=False, max_length=64, help_text="From `policy/diff/`: apply only if the changes are still those."
    )
    reason = optional_reason()


class ExportView(Endpoint):
    """The stored policy as a file. It leaves out `paused`, so that applying it never ends a pause."""

    serializer_class = PolicyFileSerializer

    def get(self, request: Request) -> Response:
        return Response({"file": export_policy()})


class DiffView(Endpoint):
    """What a file would change, and which clusters would begin to write. Nothing is changed."""

    serializer_class = PolicyFileSerializer
    write_role = Role.VIEWER

    @extend_schema(responses={200: schema_of(Diff)}, examples=example(file=_EXAMPLE))
    def post(self, request: Request) -> Response:
        return Response(to_builtins(diff_policy(self.read_body()["file"].encode())))


class ApplyView(Endpoint):
    """Make a file the policy: all of it, or on any error none. Groups, windows and routes that it lacks are removed."""

    serializer_class = ApplyPolicySerializer

    @extend_schema(responses={200: schema_of(Diff)}, examples=example(file=_EXAMPLE, reason="Commit 4f2a9c1"))
    def post(self, request: Request) -> Response:
        body = self.read_body()
        return Response(to_builtins(apply_policy(body.pop("file").encode(), actor=self.actor, **body)))
