"""What came of a manual action, read from the database until it is settled."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from dashboard.pages.context import Console, console_of
from dashboard.pages.dialogs import Line, tell
from dashboard.services import outlook
from dashboard.services.rights import lacking_for_modes
from scheduling.gate.taints import is_wanted
from scheduling.models import Action, Cluster, Outcome, Override
from scheduling.rules.words import counted, some

_WORK = {
    True: "Pipelines are told that {} accepts work.",
    False: "Pipelines are told that {} does not accept work.",
    None: "Pipelines are told that it is unknown whether {} accepts work.",
}


def action_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    action = get_object_or_404(Action, pk=pk)
    waiting = action.outcome == Outcome.PENDING
    return tell(request, f"{action.name} in {action.cluster}", [_line(action)], action.at if waiting else None)


def override_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    override = get_object_or_404(Override, pk=pk)
    cluster = Cluster.objects.with_status().get(pk=override.cluster_id)
    title = f"{override.get_kind_display()}: {cluster}" if override.active else f"End the override on {cluster}"
    stored = f"The override {'is in force' if override.active else 'has ended'}."
    if override.kind not in Override.HOLDS:
        return tell(request, title, [Line(Outcome.DONE, stored)])
    since = override.ended_at or override.created_at
    lines = [
        Line(Outcome.DONE, stored, _WORK[cluster.accepting_work].format(cluster)),
        *_at_the_hubs(cluster, since, console_of(request)),
    ]
    return tell(request, title, lines, since if any(line.outcome == Outcome.PENDING for line in lines) else None)


def _at_the_hubs(cluster: Cluster, since: datetime, console: Console) -> list[Line]:
    followed = Action.objects.filter(cluster=cluster, at__gte=since).exclude(kind__in=Action.DELETES).order_by("at")
    wanted = is_wanted(cluster)
    lines = []
    for member in cluster.memberships.select_related("hub"):
        now = f"Our taint is {'on' if member.tainted else 'off'} at {member.hub}."
        written = [each for each in followed if (each.target_id, each.flavor) == (member.hub_id, member.flavor)]
        if wanted and not cluster.hold and (why_not := outlook.kept_off(cluster, member, console.policy)):
            lines.append(Line(Outcome.SKIPPED, now, " ".join(why_not)))
        elif written:
            lines.append(_line(written[-1]))
        elif member.hub_id in console.unseen:
            lines.append(Line("unknown", f"We cannot see its hub, {member.hub}.", "Its taint follows once we can."))
        elif member.hub.members_read_at is None:
            why = "Its page says why. The taint follows once we can."
            lines.append(Line("unknown", f"We cannot read the members of its hub, {member.hub}.", why))
        elif wanted == member.tainted and member.hub.members_read_at < since:  # The row may be a whole poll old.
            lines.append(Line(Outcome.PENDING, f"Looking at {member.hub}."))
        elif wanted in (None, member.tainted):
            lines.append(Line(Outcome.DONE, now, "Nothing had to be written."))
        elif obstacle := outlook.obstacle(cluster, "taint_mode", console.policy):
            lines.append(Line(Outcome.SKIPPED, now, obstacle))
        else:
            lines.append(Line(Outcome.PENDING, now, "Waiting for the worker that owns the hub."))
        if not wanted and (blocking := outlook.blocking_taints(member)):
            lines.append(Line("blocked", f"Work is still kept away by {some(blocking)}.", "It is not ours to lift."))
    return lines


def recalculate_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster.objects.with_status(), pk=pk, reread_asked_at__isnull=False)
    title, asked = f"Recalculate {cluster}", cluster.reread_asked_at
    if asked and cluster.observed_at and cluster.observed_at > asked:
        found = f"{counted(cluster.node_count, 'node')}, {counted(cluster.pending_pods, 'pending pod')}."
        return tell(request, title, [Line(Outcome.DONE, "Read again, and added up from zero.", found)])
    trouble = " ".join(cluster.reasons) if cluster.pk in console_of(request).unseen else ""
    return tell(request, title, [Line(Outcome.PENDING, "Reading the cluster again.", trouble)], asked)


def pause_outcome(request: HttpRequest) -> HttpResponse:
    said = "Writes are paused" if console_of(request).policy.paused else "Writes are resumed"
    return tell(request, said, [Line(Outcome.DONE, f"{said} for the whole fleet.")])


def saved(request: HttpRequest) -> HttpResponse:
    """After a change of modes, `id` names its clusters."""
    ids = set(request.GET.getlist("id"))
    clusters = Cluster.objects.filter(pk__in=[pk for pk in console_of(request).clusters if str(pk) in ids])
    lacking = dict.fromkeys(line for cluster in clusters for line in lacking_for_modes(cluster))
    lines = [Line(Outcome.DONE, "The change applies now."), *(Line("blocked", line) for line in lacking)]
    return tell(request, "Saved", lines)


def _line(action: Action) -> Line:
    return Line(action.outcome, action.summary, action.reason)
