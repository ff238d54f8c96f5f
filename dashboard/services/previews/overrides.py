"""What placing or ending an override will cause."""

from django.utils import timezone

from dashboard.services.overrides import replaced_holds, why_not_hold
from dashboard.services.previews.decisions import obstacles
from dashboard.services.previews.scopes import describe_scope
from scheduling.gate.preview import TaintPreview, preview_taints
from scheduling.kinds.member import TAINT_KEY
from scheduling.kinds.node import Taint
from scheduling.models import Cluster, Member, Mode, Override, Policy, Window
from scheduling.rules import taints
from scheduling.rules.action_kinds import TAINT
from scheduling.rules.readiness import State
from scheduling.rules.text import first_few, sentence
from scheduling.windows import new_override


def taint_changes(
    cluster: Cluster, policy: Policy, holds: dict[int, str | None] | None = None
) -> list[tuple[Member, TaintPreview | None]]:
    """Each of the cluster's hub entries, with the change that is due there now."""
    members = list(cluster.memberships.select_related("hub"))
    previews = preview_taints({member.hub_id for member in members}, policy, holds) if members else {}
    due = {pk: preview for pk, preview in previews.items() if preview.at is None}
    return [(member, due.get(member.pk)) for member in members]


def _describe_hub_change(cluster: Cluster, member: Member, change: TaintPreview | None) -> list[str]:
    hub = f"the {member.hub_type.title} hub {member.hub}"
    if change is None:
        return [f"Our taint is {'on' if member.tainted else 'off'} at {hub}, and stays so."]
    if change.decision.obstacles:
        stays = [f"Our taint stays on at {hub}, and keeps work away."] * (change.effect is None)
        return [*obstacles(change.decision, cluster, TAINT), *stays]
    if change.effect is None:
        return [f"Our taint comes off at {hub}."]
    lines = [f"The taint {TAINT_KEY}:{change.effect} goes on at {hub}. {member.effect_meaning}"]
    if change.fills_cap:
        lines.append(
            f"That uses up the cap on taints at {member.hub}. While this one is on, no other member is tainted "
            "automatically, even if it fails."
        )
    return lines


def describe_override(cluster: Cluster, kind: str, policy: Policy, namespace: str = "", name: str = "") -> list[str]:
    """What placing this kind of override on the cluster will cause."""
    if kind == Override.Kind.PROTECT:
        return [
            "Nothing that it covers will be deleted, automatically or on request, until it ends.",
            describe_scope(cluster, namespace, name, policy),
        ]
    if kind == Override.Kind.SILENCE:
        return [f"No alert about {cluster} will be sent until it ends. Taints and cleanup go on."]

    if refusal := why_not_hold(cluster):
        return [refusal]

    hold_on = kind == Override.Kind.TAINT
    if hold_on:
        lines = [f"Pipelines will be told that {cluster} does not accept work, whatever its state."]
    elif cluster.was_judged_lately(policy) and cluster.judged_state != State.UNKNOWN:
        lines = [f"Pipelines will be told that {cluster} accepts work, even while it is not ready."]
    else:
        lines = [f"Until we can see {cluster}, pipelines will be told that it is unknown whether it accepts work."]
    changes = taint_changes(cluster, policy, {cluster.pk: kind})
    for member, change in changes:
        lines += _describe_hub_change(cluster, member, change)
        if not hold_on and (blocking := blocking_taints(member)):
            lines.append(
                f"Work will still be kept away by {first_few(blocking)} at {member.hub}, which is not ours to lift."
            )
    return list(dict.fromkeys(lines)) if changes else [*lines, "It belongs to no hub, so no taint is written anywhere."]


def describe_outlook(override: Override, policy: Policy) -> list[str]:
    """What an override will cause during its own time, as far as we can tell now. It need not be saved yet."""
    cluster, kind = override.cluster, override.kind
    lines = describe_override(cluster, kind, policy, override.namespace, override.name)
    if kind in Override.HOLDS and why_not_hold(cluster):
        return lines
    replaced = [] if override.pk or override.planned else replaced_holds(cluster, kind)
    opposed = [each for each in _opposed_holds(override) if not (each.pk and each in replaced)]
    if override.planned:
        lines.insert(0, "Nothing changes until it starts. If it started now, this would follow.")
    elif kind == Override.Kind.UNTAINT and any(each.active for each in opposed):
        lines.insert(0, "It changes nothing while another hold keeps the taint on. Without that, this would follow.")
    lines += [sentence(f"It replaces the hold by {each.actor}: {each.reason}") for each in replaced]
    outcome = "off, and wins over it" if kind == Override.Kind.TAINT else "on, and that one wins while it lasts"
    lines += [f"It overlaps a hold by {each.actor} that keeps the taint {outcome}." for each in opposed]
    return list(dict.fromkeys(lines))


def _opposed_holds(override: Override) -> list[Override]:
    """Those of the other kind that share some of its time."""
    if override.kind not in Override.HOLDS:
        return []
    [kind] = set(Override.HOLDS) - {override.kind}
    cluster, now = override.cluster, timezone.now()
    start, end = max(now, override.starts_at or now), override.expires_at
    holds = list(cluster.overrides.filter(kind=kind, expires_at__gt=start).exclude(starts_at__gte=end))
    # A window has rows only up to its next occurrence.
    for window in Window.objects.filter(group__in=("", cluster.group)).exclude(name__in=[h.window for h in holds]):
        if kind in window.overrides:
            spans = window.current_and_next(start)
            holds += [new_override(window, cluster.pk, kind, span, now) for span in spans if span.start < end]
    return [each for each in holds if not each.ended_at]


def describe_override_end(override: Override, policy: Policy) -> list[str]:
    """What ending the override now will cause."""
    again = [f"The window {override.window} comes again at its following time."] * bool(override.window)
    if override.planned:
        return ["It has not started, and now will not.", *again]
    if not override.active:
        return ["It is already over, so nothing changes."]
    return [*_describe_end(override, policy), *again]


def _describe_end(override: Override, policy: Policy) -> list[str]:
    if override.kind not in Override.HOLDS:
        return describe_remaining(override)

    cluster = Cluster.objects.with_status(policy).get(pk=override.cluster_id)
    if other := cluster.overrides.in_force().holds().exclude(pk=override.pk).first():
        stays = sentence(f"Still in force: {other}, by {other.actor}: {other.reason}")
        return [stays, *describe_override(cluster, other.kind, policy)]
    verdict = "call for its taint, so it will not accept work" if cluster.taint_due_since else "call for no taint"
    lines = [f"The rules decide for {cluster} again. Right now they {verdict}."]
    undecided = taints.wanted(cluster.taint_clock, State(cluster.state), hold=None) is None
    for member, change in taint_changes(cluster, policy, {cluster.pk: None}):
        if cluster.state == State.UNKNOWN:
            lines.append("Its state is unknown, so the taint stays as it is at the hub until we can tell.")
        elif undecided and member.tainted:
            lines.append("The taint stays on at the hub until the cluster has recovered.")
        else:
            lines += _describe_hub_change(cluster, member, change)
    return list(dict.fromkeys(lines))


def describe_remaining(override: Override) -> list[str]:
    """Describe what still applies once this silence or protection is over."""
    cluster = override.cluster
    others = Override.objects.in_force().filter(cluster__in=Cluster.objects.same_as(cluster), kind=override.kind)
    rest = [each for each in others.exclude(pk=override.pk) if each.overlaps(override)]
    lines = [sentence(f"Still in force: {each}, by {each.actor}: {each.reason}") for each in rest]
    if override.kind == Override.Kind.SILENCE:
        return (
            [f"Alerts about {cluster} stay silenced.", *lines]
            if rest
            else [f"Alerts about {cluster} will be sent again."]
        )
    at_once = " Orphans that are due are deleted at once." * (cluster.cleanup_mode == Mode.ENFORCE)
    return [f"What {'nothing else' if rest else 'it'} covers can be deleted again.{at_once}", *lines]


def blocking_taints(member: Member) -> list[str]:
    """Others' taints that keep work off the member."""
    carried = [Taint(**taint) for taint in member.taints]
    return [str(taint) for taint in carried if taint.key != TAINT_KEY and not taint.effect.startswith("Prefer")]
