"""Changing the policy, modes and hub links. Each change goes into the history."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from dashboard.services.actions import request_lift
from dashboard.services.limits import is_double_click
from scheduling.models import Change, Cluster, Event, Member, Mode, Policy
from scheduling.rules.matching import uids_differ
from scheduling.rules.reasons import Code
from scheduling.rules.text import first_few
from scheduling.tasks import poll_soon


def change_policy(changes: Mapping[str, Any], *, actor: str, reason: str = "") -> Policy:
    """Store and record the changes. The caller checks the role: operators may change `paused`, admins the rest."""
    with transaction.atomic():
        policy, _ = Policy.objects.select_for_update().get_or_create(pk=1)
        before = _assign(policy, changes)
        policy.full_clean()
        policy.save()
        kind = "pause" if policy.paused else "resume"
        if "paused" in before:
            summary = "Paused every write." if policy.paused else "Resumed writes."
            Change.record(actor=actor, kind=kind, summary=summary, reason=reason)
        elif changes.keys() == {"paused"} and not is_double_click(actor=actor, kind=kind, reason=reason):
            summary = f"Asked to {kind} writes, which were {'already' if policy.paused else 'not'} paused."
            Change.record(actor=actor, kind=kind, summary=summary, reason=reason, code=Code.ALREADY_SO)
        if numbers := {field: old for field, old in before.items() if field != "paused"}:
            Change.record(actor=actor, kind="policy", summary=_summary(policy, numbers), reason=reason)
    if before:
        poll_soon(*Cluster.objects.only("pk"))
    return policy


def pauses_in_force() -> list[Event]:
    """Everyone who has paused writes since they last ran, first to last."""
    pauses = Event.objects.filter(category=Event.Category.CHANGE, kind="pause")
    first = pauses.exclude(code=Code.ALREADY_SO).first()
    return list(pauses.filter(pk__gte=first.pk).order_by("pk")) if first else []


def change_modes(clusters: Iterable[Cluster], modes: Mapping[str, str], *, actor: str, reason: str = "") -> bool:
    """`modes` may have `taint_mode` and `cleanup_mode`. Returns whether anything changed."""
    clusters = list(clusters)
    changed = store_modes(clusters, modes, actor=actor, reason=reason)
    # People grant a right and then set the mode that needs it, so the last review of our rights is likely to be old.
    hubs = Member.objects.filter(cluster__in=clusters).values("hub")
    concerned = Cluster.objects.filter(Q(pk__in=[each.pk for each in clusters]) | Q(pk__in=hubs)).exclude(owner="")
    for pk in concerned.values_list("pk", flat=True):  # One at a time, so that no two locks are held at once.
        Cluster.objects.filter(pk=pk).update(access_asked_at=timezone.now())
    poll_soon(*clusters)
    return changed


def store_modes(clusters: Iterable[Cluster], modes: Mapping[str, str], *, actor: str, reason: str) -> bool:
    """Store the modes without notifying the workers. This is for commands, which never use the broker."""
    for field, mode in modes.items():
        if mode not in Mode.values:
            raise ValidationError({field: f"Choose one of {', '.join(Mode.values)}."})
    changed = False
    with transaction.atomic():
        # With `no_key`, the gate can still store an action that refers to a locked row. Else the two could deadlock.
        rows = Cluster.objects.select_for_update(no_key=True).filter(pk__in=[each.pk for each in clusters])
        for cluster in rows.order_by("pk"):
            before = _assign(cluster, modes)
            cluster.notice = ""
            cluster.save(update_fields=[*before, "notice"])
            if before:
                changed = True
                Change.record(
                    actor=actor, kind="mode", cluster=cluster, summary=_summary(cluster, before), reason=reason
                )
    return changed


def change_member(member: Member, changes: Mapping[str, Any], *, actor: str, reason: str = "") -> bool:
    """Returns whether anything changed.

    `changes` may have `chosen_cluster` (None matches by itself) and `chosen_effect` (empty is the gentle one).
    """
    effects = member.hub_type.effects
    if (effect := changes.get("chosen_effect")) and effect not in effects:
        raise ValidationError({"chosen_effect": f"A {member.hub_type.title} hub takes {', '.join(effects)}."})
    with transaction.atomic():
        member.refresh_from_db()
        if chosen := changes.get("chosen_cluster"):
            _check_link(member, chosen)
        before = _assign(member, changes)
        member.save(update_fields=list(before))
        if before:
            summary = f"Member {member} of {member.hub}: {_summary(member, before)}"
            cluster = member.chosen_cluster or member.cluster or member.hub
            Change.record(
                actor=actor, kind="link", cluster=cluster, subject=str(member), summary=summary, reason=reason
            )
        if "chosen_cluster" in before and member.tainted and member.hub.has_context:
            # The old link put it there. The gate leaves it on if the new one calls for it too.
            request_lift(member, actor=actor, reason="Its link to a cluster was changed.", after_pause=True)
    poll_soon(member.hub)
    return bool(before)


def merge_warning(stand_in: Cluster) -> str:
    """For an admin who is about to link the member behind this cluster, which has never had a context."""
    in_force = first_few({str(each) for each in stand_in.overrides.in_force()}, 10)
    return (
        f"{stand_in} has no context. Unless their uids differ, the cluster that you choose gains its overrides, "
        f"history and open alerts, and that cannot be undone.{in_force and f' In force: {in_force}.'}"
        + " Its taint is due, and will be due for that cluster too unless it is well."
        * bool(stand_in.taint_due_since)
    )


def merge_objection(member: Member, chosen: Cluster) -> str:
    """The warning, if this link would give `chosen` overrides or a due taint for good. Otherwise an empty string."""
    old = member.cluster
    if old is None or not old.is_stand_in or uids_differ(old.uid, chosen.uid):
        return ""
    return merge_warning(old) if old.taint_due_since or old.overrides.in_force().exists() else ""


def _check_link(member: Member, chosen: Cluster) -> None:
    if not chosen.has_context:
        raise ValidationError({"chosen_cluster": f"{chosen} has no kubeconfig context."})
    if chosen.duplicate_of:
        raise ValidationError({"chosen_cluster": f"{chosen} is a second context for {chosen.duplicate_of}."})
    siblings = Member.objects.filter(hub=member.hub, flavor=member.flavor).exclude(pk=member.pk)
    if other := siblings.filter(chosen_cluster=chosen).first():
        raise ValidationError({"chosen_cluster": f"{chosen} is already linked to member {other} of this hub."})


def _assign(row: object, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Set the fields, and return the old values of those that differ."""
    before = {field: getattr(row, field) for field, value in changes.items() if getattr(row, field) != value}
    for field in before:
        setattr(row, field, changes[field])
    return before


def _summary(row: object, before: Mapping[str, Any]) -> str:
    def shown(value: object) -> object:
        return "the default" if value in (None, "") else value

    return (
        ", ".join(f"{field} from {shown(old)} to {shown(getattr(row, field))}" for field, old in before.items()) + "."
    )
