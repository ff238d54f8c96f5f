"""Usage by namespace, beside what each has left of its ResourceQuotas."""

from collections.abc import Callable
from typing import Any

import msgspec

from dashboard import filters
from dashboard.pages.export import OLD_DATA, fields
from dashboard.pages.formatting import format_rounded
from dashboard.pages.lists import ListPage, ListRows
from scheduling.models import NamespaceUsage
from scheduling.rules.quota_left import QuotaLimit, tightest

_CSV_NAMES = {"pods": "pods", "cpu": "cpu_millicores", "memory": "memory_bytes", "gpus": "gpus"}


def _limits(row: NamespaceUsage) -> list[QuotaLimit]:
    return msgspec.convert(row.quotas or [], list[QuotaLimit])


def _left(limit: QuotaLimit | None) -> str:
    if limit is None:
        return ""
    hard = format_rounded(limit.unit, limit.hard)
    return (
        f"{hard}, not counted yet" if limit.left is None else f"{format_rounded(limit.unit, limit.left)} of {hard} left"
    )


def _with_quotas(shown: ListRows) -> dict[str, Any]:
    for row in shown.rows:
        limits = _limits(row)
        row.left = {name: _left(tightest(limits, name)) for name in _CSV_NAMES}
        row.limits = [(each, _left(each)) for each in limits]
    return {}


def _of_quota(resource: str, figure: str) -> Callable[[NamespaceUsage], int | None]:
    return lambda row: getattr(tightest(_limits(row), resource), figure, None)


NAMESPACES = ListPage(
    name="namespaces",
    noun="namespace",
    rows=lambda: filters.namespaces().order_by("-cpu", "pk"),
    filters=filters.NamespaceFilter,
    menus=("cluster",),
    extra=_with_quotas,
    csv={
        **fields("cluster", "name"),
        **{column: resource for resource, column in _CSV_NAMES.items()},
        **OLD_DATA,
        **{
            f"quota_{figure}_{column}": _of_quota(resource, figure)
            for resource, column in _CSV_NAMES.items()
            for figure in ("hard", "left")
        },
        "quota_percent": "quota_percent",
    },
)
