from typing import Any

from drf_spectacular.utils import extend_schema
from msgspec import to_builtins
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Endpoint
from dashboard.api.schema import schema_of
from dashboard.services.fleet import FleetTotals, fleet_totals
from scheduling.models import Worker


def _schema() -> dict[str, Any]:
    schema = schema_of(FleetTotals)
    more = {"paused": bool, "workers": int, "problems": list[str]}
    schema["properties"] |= {name: schema_of(kind) for name, kind in more.items()}
    schema["required"] += more
    return schema


class FleetView(Endpoint):
    """The fleet's totals, its live `workers`, and the `problems` that those have with kubeconfigs or resources."""

    @extend_schema(responses={200: _schema()})
    def get(self, request: Request) -> Response:
        workers = list(Worker.objects.alive().only("name", "problems", "shortage"))
        problems = Worker.shortages_of(workers) + Worker.problems_of(workers)
        more = {"paused": self.policy.paused, "workers": len(workers), "problems": problems}
        return Response(to_builtins(fleet_totals(self.policy)) | more)
