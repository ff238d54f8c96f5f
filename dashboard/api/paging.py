"""Pages go by id, which never changes, so that no row is skipped or repeated while others come and go."""

from typing import Any

from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from dashboard.filters import stale_clusters

DEFAULT_LIMIT = 200
MAX_LIMIT = 1000


class PageQuery(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, max_value=MAX_LIMIT, default=DEFAULT_LIMIT, help_text="Rows a page.")
    cursor = serializers.IntegerField(min_value=1, max_value=2**63 - 1, required=False, help_text="Set by `next`.")


class IdPagination(BasePagination):
    """Oldest first, unless the view sets `newest_first`. With `few_rows` it spares the cost of a subquery."""

    next: str | None = None
    stale: list[str] | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        query = PageQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        limit, cursor = query.validated_data["limit"], query.validated_data.get("cursor")
        order, beyond = ("-pk", "pk__lt") if getattr(view, "newest_first", False) else ("pk", "pk__gt")
        page = (queryset.filter(**{beyond: cursor}) if cursor else queryset).order_by(order)[: limit + 1]
        if not getattr(view, "few_rows", False):
            # The ids first: a database that has to sort all matches then sorts numbers, not whole rows.
            page = queryset.filter(pk__in=page.values("pk")).order_by(order)
        rows = list(page)
        if len(rows) > limit:
            self.next = replace_query_param(request.build_absolute_uri(), "cursor", rows[limit - 1].pk)
        self.stale = stale_clusters(queryset.model, request.query_params, view.policy)
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next} | ({"stale_clusters": self.stale} if self.stale else {}))

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_page = {"type": ["string", "null"], "format": "uri", "description": "Null on the last page."}
        stale = {
            "type": "array",
            "items": {"type": "string"},
            "description": "The clusters whose rows may be old or missing. Absent if there are none.",
        }
        properties = {"results": schema, "next": next_page, "stale_clusters": stale}
        return {"type": "object", "required": ["results", "next"], "properties": properties}
