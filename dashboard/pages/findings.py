from typing import Any
from urllib.parse import urlencode

from dashboard import filters
from dashboard.pages.export import OLD_DATA, fields
from dashboard.pages.links import delete_url, url
from dashboard.pages.lists import BUTTONS, CLUSTER, Column, Listing, Shown
from dashboard.services.outlook import finding_plan, protection_of, protections_in_force
from scheduling.models import Action, Override


def _extra(shown: Shown) -> dict[str, Any]:
    protections = protections_in_force()
    for row in shown.rows:
        row.plan = finding_plan(row, shown.console.policy, protections)
        if row.deletable and not row.protected and not protection_of(row.cluster, row.namespace, row.name, protections):
            kind = Action.Kind.DELETE_POD if row.subject == "pod" else Action.Kind.DELETE_RESERVATION
            row.delete_url = delete_url(row.cluster_id, kind, row.namespace, row.name, row.uid)
            scope = urlencode({"namespace": row.namespace, "name": row.name})
            row.protect_url = f"{url('override', row.cluster_id, Override.Kind.PROTECT)}?{scope}"
    return {}


FINDINGS = Listing(
    name="findings",
    noun="finding",
    rows=filters.findings,
    filters=filters.FindingFilter,
    menus=("cluster", "kind", "deletable"),
    columns=(
        Column("Object", "name"),
        CLUSTER,
        Column("What is wrong", "kind"),
        Column("For", "since"),
        Column("What will happen"),
        BUTTONS,
    ),
    csv=fields("cluster", "kind", "subject", "namespace", "name", "uid", "since", "detail", "deletable", "held_back")
    | OLD_DATA,
    extra=_extra,
)
