from typing import Any
from urllib.parse import urlencode

from dashboard import filters
from dashboard.pages.export import OLD_DATA, fields
from dashboard.pages.links import delete_url, url
from dashboard.pages.lists import ListPage, ListRows
from dashboard.services.previews.findings import finding_plans
from scheduling.integrations.hubs.findings import STALE_TAINT
from scheduling.models import Member, Outcome, Override, Policy
from scheduling.rules.action_kinds import DELETES
from scheduling.rules.reasons import Code


def add_plans(findings: list[Any], policy: Policy) -> None:
    """Gives each a `plan`, and a `delete_url` unless the gate would skip the delete."""
    plans = finding_plans(findings, policy)
    for row in findings:
        row.plan = plans[row.pk]
        allowed = row.plan.on_request and row.plan.on_request.outcome is not Outcome.SKIPPED
        kind = DELETES[row.subject].name if allowed else ""
        row.delete_url = kind and delete_url(row.cluster_id, kind, row.namespace, row.name, row.uid)


def _extra(shown: ListRows) -> dict[str, Any]:
    add_plans(shown.rows, shown.console.policy)
    stale = [row for row in shown.rows if row.kind == STALE_TAINT.kind]
    tainted = Member.objects.filter(hub__in=[row.cluster_id for row in stale], tainted=True)
    lift_urls = {(each.hub_id, each.namespace, each.name): url("lift_taint", each.pk) for each in tainted}
    for row in stale:
        row.lift_url = lift_urls.get((row.cluster_id, row.namespace, row.name))
    for row in shown.rows:
        # Also while a pause or the cap is in the way, since neither lasts.
        if row.plan.on_request and row.plan.on_request.code not in (Code.PROTECTED, Code.ANNOTATED):
            scope = urlencode({"namespace": row.namespace, "name": row.name})
            row.protect_url = f"{url('override', row.cluster_id, Override.Kind.PROTECT)}?{scope}"
    return {}


FINDINGS = ListPage(
    name="findings",
    noun="finding",
    rows=filters.findings,
    filters=filters.FindingFilter,
    menus=("cluster", "kind", "deletable"),
    csv=fields("cluster", "kind", "subject", "namespace", "name", "uid", "since", "detail", "deletable", "held_back")
    | OLD_DATA,
    extra=_extra,
)
