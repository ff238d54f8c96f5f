"""The dialogs that show the outcome of a manual action. They poll until it is final."""

from datetime import datetime

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from dashboard.pages.context import console_of
from dashboard.pages.dialogs import OutcomeLine, show_outcome
from dashboard.pages.formatting import format_time
from dashboard.services.previews.decisions import obstacles
from dashboard.services.previews.modes import missing_permissions
from dashboard.services.previews.overrides import (
    blocking_taints,
    describe_outlook,
    describe_override,
    describe_remaining,
    taint_changes,
)
from scheduling.gate.guards import hub_unreadable
from scheduling.gate.preview import TaintPreview
from scheduling.gate.taints import is_wanted
from scheduling.models import Action, Cluster, Event, Member, Outcome, Override, Policy
from scheduling.rules.action_kinds import TAINT
from scheduling.rules.reasons import Code
from scheduling.rules.text import first_few, pluralize, sentence

_WORK = {
    True: "Pipelines are told that {} accepts work.",
    False: "Pipelines are told that {} does not accept work.",
    None: "Pipelines are told that it is unknown whether {} accepts work.",
}


def action_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    action = get_object_or_404(Action, pk=pk)
    waiting = action.outcome == Outcome.PENDING
    return show_outcome(request, f"{action.name} in {action.target}", [_line(action)], action.at if waiting else None)


def override_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    override = get_object_or_404(Override, pk=pk)
    policy = console_of(request).policy
    cluster = Cluster.objects.with_status(policy).get(pk=override.cluster_id)
    if override.planned and override.starts_at:
        starts = f"The override starts {format_time(override.starts_at, 'in')}."
        line = OutcomeLine(Outcome.DONE, starts, " ".join(describe_outlook(override, policy)))
        return show_outcome(request, f"{override.get_kind_display()}: {cluster}", [line])
    if override.cancelled:
        line = OutcomeLine(Outcome.DONE, "The override is cancelled, and will not start.")
        return show_outcome(request, f"Cancel the override on {cluster}", [line])
    title = f"{override.get_kind_display()}: {cluster}" if override.active else f"End the override on {cluster}"
    if override.active:
        stored = "The override is in force."
    elif override.ended_by == request.user.get_username():
        stored = "The override has ended."
    else:
        stored = f"{override.ended_by} had already ended it." if override.ended_at else "It had already expired."
    if override.kind not in Override.HOLDS:
        scope = override.namespace, override.name
        now = (
            describe_override(cluster, override.kind, policy, *scope)
            if override.active
            else describe_remaining(override)
        )
        return show_outcome(request, title, [OutcomeLine(Outcome.DONE, stored, " ".join(now))])

    since = override.ended_at or override.created_at
    lines = [OutcomeLine(Outcome.DONE, stored, _WORK[cluster.accepting_work].format(cluster))]
    for member, change in taint_changes(cluster, policy):
        lines.append(_hub_outcome(cluster, member, change, since, policy))
        if not is_wanted(cluster) and (blocking := blocking_taints(member)):
            lines.append(
                OutcomeLine("blocked", f"Work is still kept away by {first_few(blocking)}.", "It is not ours to lift.")
            )
    return _show_until_final(request, title, lines, since)


def link_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    member, policy = get_object_or_404(Member, pk=pk), console_of(request).policy
    links = Event.objects.filter(category=Event.Category.CHANGE, kind="link", name=str(member))
    since = links.values_list("at", flat=True).first() or timezone.now()
    cluster = member.cluster or member.hub
    change = next((change for each, change in taint_changes(cluster, policy) if each == member), None)
    lines = [OutcomeLine(Outcome.DONE, "The link is saved."), _hub_outcome(cluster, member, change, since, policy)]
    return _show_until_final(request, "Saved", lines, since)


def _show_until_final(request: HttpRequest, title: str, lines: list[OutcomeLine], since: datetime) -> HttpResponse:
    return show_outcome(
        request, title, lines, since if any(line.outcome == Outcome.PENDING for line in lines) else None
    )


def _hub_outcome(
    cluster: Cluster, member: Member, change: TaintPreview | None, since: datetime, policy: Policy
) -> OutcomeLine:
    who = {"target": member.hub_id, "flavor": member.flavor, "namespace": member.namespace, "name": member.name}
    actions = Action.objects.filter(**who).defer("manifest")
    if policy.paused and (lift := actions.filter(outcome=Outcome.PENDING, code=Code.PAUSED).first()):
        return OutcomeLine("blocked", lift.summary, lift.reason)
    if written := actions.filter(at__gte=since).first():
        return _line(written)
    effect = f", with the effect {member.our_effects[0]}" if member.our_effects else ""
    now = f"Our taint is {'on' if member.tainted else 'off'} at {member.hub}{effect}."
    # A right may have been granted since it was last reviewed, so the hub's own answer is worth the wait.
    if change and change.decision.obstacles and change.decision.code is not Code.FORBIDDEN:
        return OutcomeLine(change.decision.outcome, now, " ".join(obstacles(change.decision, cluster, TAINT)))
    if change:
        return OutcomeLine(Outcome.PENDING, now, "Waiting for the worker that owns the hub.")
    if unreadable := hub_unreadable(member.hub, policy):
        return OutcomeLine("unknown", unreadable.message)
    if member.hub.members_read_at and member.hub.members_read_at < since:  # The row may be a whole poll old.
        return OutcomeLine(Outcome.PENDING, f"Looking at {member.hub}.")
    return OutcomeLine(Outcome.DONE, now, "Nothing had to be written.")


def recalculate_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster.objects.with_status(), pk=pk, reread_asked_at__isnull=False)
    title, asked = f"Recalculate {cluster}", cluster.reread_asked_at
    if asked and cluster.observed_at and cluster.observed_at > asked:
        found = f"{pluralize(cluster.node_count, 'node')}, {pluralize(cluster.pending_pods, 'pending pod')}."
        return show_outcome(request, title, [OutcomeLine(Outcome.DONE, "Read again, and added up from zero.", found)])
    trouble = " ".join(cluster.reasons) if cluster.pk in console_of(request).unseen else ""
    return show_outcome(request, title, [OutcomeLine(Outcome.PENDING, "Reading the cluster again.", trouble)], asked)


def pause_outcome(request: HttpRequest) -> HttpResponse:
    console, actor = console_of(request), request.user.get_username()
    changes = Event.objects.filter(category=Event.Category.CHANGE, kind__in=("pause", "resume"))
    own, deciding = changes.filter(actor=actor).first(), changes.exclude(code=Code.ALREADY_SO).first()
    state = "paused" if console.policy.paused else "resumed"
    detail = ""
    if deciding and deciding.actor != actor:
        when = "already" if own and own.code == Code.ALREADY_SO and own.pk > deciding.pk else "since"
        detail = sentence(f"{deciding.actor} has {when} {state} them: {deciding.reason or 'no reason was given'}")
    return show_outcome(
        request, f"Writes are {state}", [OutcomeLine(Outcome.DONE, f"Writes are {state} for the whole fleet.", detail)]
    )


def saved(request: HttpRequest, changed: bool) -> HttpResponse:
    """Confirm a saved setting. After a change of modes, also list the permissions that the clusters in `id` lack."""
    ids = set(request.GET.getlist("id"))
    clusters = Cluster.objects.filter(pk__in=[pk for pk in console_of(request).clusters if str(pk) in ids])
    said = "The change applies now." if changed else "Nothing was changed: it was already so, or you changed nothing."
    lines = [OutcomeLine(Outcome.DONE, said)]
    lacking = dict.fromkeys(line for cluster in clusters for line in missing_permissions(cluster))
    concerned = Cluster.objects.filter(Q(pk__in=clusters) | Q(members__cluster__in=clusters))
    asked = concerned.exclude(access_asked_at=None).values_list("access_asked_at", flat=True).first()
    if lacking and asked:
        return show_outcome(
            request, "Saved", [*lines, OutcomeLine(Outcome.PENDING, "Reading our rights again.")], asked
        )
    return show_outcome(request, "Saved", [*lines, *(OutcomeLine("blocked", line) for line in lacking)])


def _line(action: Action) -> OutcomeLine:
    return OutcomeLine(action.outcome, action.summary, action.reason)
