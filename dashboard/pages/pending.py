"""What waits and why, and the page that follows one workload."""

from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.export import OLD_DATA, fields
from dashboard.pages.fit import answers_context, render_busy
from dashboard.pages.lists import CLUSTER, Column, ListPage, number_column
from dashboard.services import fit
from scheduling.models import PendingGroup
from scheduling.simulator.queries.fleet_fit import FleetFit
from scheduling.tasks.limits import Busy

_MAX_SHOWN = 10  # Groups on a workload's page.
_MAX_LOADED = 500
_NAME = """<a class="name" href="{{ row.pk|link:'pending_group' }}">{{ row.name }}</a>"""

PENDING = ListPage(
    name="pending",
    noun="group",
    rows=filters.pending_groups,
    filters=filters.PendingFilter,
    menus=("cluster", "stage", "cause"),
    columns=(
        Column(
            "Workload", "name", cell=_NAME + "{% if row.namespace %}<small>in {{ row.namespace }}</small>{% endif %}"
        ),
        CLUSTER,
        number_column("Pods", "count"),
        Column("Waiting", "oldest", cell="{{ row.oldest|when:'for' }}"),
        Column(
            "Cause",
            "cause",
            cell='<span class="chip{% if row.cause == "inadmissible" %} bad{% endif %}">{{ row.cause|cause }}</span>'
            "<small>{{ row.stage|label }}{% if row.explanation.position %}: "
            "number {{ row.explanation.position|number }} in {{ row.queue }}{% endif %}</small>",
        ),
        Column(
            "Why",
            prose=True,
            cell="{{ row.sentence }}{% if row.explanation.suggestion %}"
            "<small>{{ row.explanation.suggestion.sentence }}</small>{% endif %}"
            "{% if row.explanation.message %}<small>{{ row.explanation.message|truncatechars:200 }}</small>{% endif %}",
        ),
    ),
    csv=fields("cluster", "namespace", "name", "count", "oldest", "cause", "sentence") | OLD_DATA | fields("stage"),
)


def _groups_of_workload(pk: int) -> list[PendingGroup]:
    """Of the workload that has or had this group. Those that wait come first, then the last to end."""
    group = get_object_or_404(PendingGroup.with_ended.only("cluster", "namespace", "workload"), pk=pk)
    same = PendingGroup.with_ended.filter(cluster=group.cluster_id, namespace=group.namespace, workload=group.workload)
    ranked = same.alias(asked=Q(pk=pk)).order_by(F("ended_at").desc(nulls_first=True), "-asked", "-count", "pk")
    return list(ranked.select_related("cluster").defer("search_text")[:_MAX_LOADED]) or [group]


def _movable(groups: list[PendingGroup]) -> PendingGroup | None:
    return next((each for each in groups if not each.ended_at and each.why.workload), None)


@require_safe
def group_page(request: HttpRequest, pk: int) -> HttpResponse:
    """The link of any group that a workload has had leads to the workload's page."""
    groups = _groups_of_workload(pk)
    waiting = [each for each in groups if not each.ended_at]
    context = {
        "group": groups[0],
        "waiting": waiting[:_MAX_SHOWN],
        "ended": groups[len(waiting) :][:_MAX_SHOWN],
        "total": {
            "groups": len(waiting),
            "pods": sum(each.count for each in waiting),
            "oldest": min((each.oldest for each in waiting), default=None),
        },
        "movable": _movable(groups),
    }
    return render(request, "pending.html", context)


@require_safe
def elsewhere(request: HttpRequest, pk: int) -> HttpResponse:
    """Loaded after the page, because it waits for every other cluster's worker."""
    group = _movable(_groups_of_workload(pk))
    try:
        with fit.simulation(request.user.get_username()) as ask:
            fleet = ask.elsewhere(group) if group else FleetFit([])
            return render(request, "fit/answers.html", answers_context(request, fleet))
    except Busy as busy:
        return render_busy(request, "fit/busy.html", {}, busy)
