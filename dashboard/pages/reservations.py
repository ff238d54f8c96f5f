from typing import Any

from dashboard import filters
from dashboard.pages.export import OLD_DATA, amounts, fields
from dashboard.pages.findings import add_plans
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.lists import ListPage, ListRows
from dashboard.services.fleet import reservation_totals


def _extra(shown: ListRows) -> dict[str, Any]:
    findings = list(filters.findings().filter(subject="reservation", uid__in=[row.uid for row in shown.rows]))
    add_plans(findings, shown.console.policy)
    for row in shown.rows:
        row.findings = [each for each in findings if (each.cluster_id, each.uid) == (row.cluster_id, row.uid)]
        row.release_url = next((each.delete_url for each in row.findings if each.delete_url), "")
    totals = reservation_totals(shown.matching)
    tiles = (
        ("Reserved", "Held by Available reservations", totals.reserved),
        ("Allocated", "Taken by bound pods, by our count", totals.allocated),
        ("Idle", "Held, and claimed by no pod", totals.idle),
        ("Leaked", "Charged by Koordinator beyond our count", totals.leaked),
    )
    return {"tiles": tiles, "resources": RESOURCES}


RESERVATIONS = ListPage(
    name="reservations",
    noun="reservation",
    rows=filters.reservations,
    filters=filters.ReservationFilter,
    menus=("cluster", "phase", "idle", "leaked"),
    csv={
        **fields("cluster", "name", "phase", "node", "owners", "reported_owners", "expires_at"),
        **amounts("allocatable", "allocated", "reported", "remaining", "leaked"),
        **OLD_DATA,
        **fields("expiry_unknown", "terminating"),
    },
    extra=_extra,
)
