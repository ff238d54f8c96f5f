from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.accounts.models import Role, User
from dashboard.api.base import Endpoint
from dashboard.api.bodies import is_sent_back
from dashboard.api.fields import optional_reason
from dashboard.api.schema import example
from dashboard.services.settings import change_policy
from scheduling.models import Policy


class PolicySerializer(serializers.ModelSerializer[Policy]):
    reason = optional_reason()

    class Meta:
        model = Policy
        exclude = ("id", "stored_groups")


class PolicyView(Endpoint):
    """The fleet's timers and limits."""

    serializer_class = PolicySerializer
    write_role = Role.OPERATOR

    def get(self, request: Request) -> Response:
        return Response(self.get_serializer(self.policy).data)

    @extend_schema(examples=example(paused=True, reason="Upgrading the hub"))
    def patch(self, request: Request) -> Response:
        """Operators may change `paused`. Every other field needs an admin."""
        is_admin = cast(User, request.user).can_administer
        if not is_admin and (beyond := self._beyond_pausing(cast(dict[str, Any], request.data))):
            raise PermissionDenied(f"Changing {', '.join(beyond)} needs the admin role.")
        body = self.read_body(self.policy)
        reason = body.pop("reason", "")
        changes = {name: value for name, value in body.items() if is_admin or name == "paused"}
        return Response(self.get_serializer(change_policy(changes, actor=self.actor, reason=reason)).data)

    def _beyond_pausing(self, body: dict[str, Any]) -> list[str]:
        shown = self.get_serializer(self.policy)
        named = [name for name in shown.data if name in body and name != "paused"]
        return [name for name in named if body[name] != shown.data[name]] if is_sent_back(shown, body) else named
