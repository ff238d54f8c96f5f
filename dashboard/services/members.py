"""Linking a hub's member to a cluster, and choosing its taint's effect. Each change goes into the history."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from dashboard.services.actions import request_lift
from dashboard.services.changes import assign, summarize
from scheduling.models import Change, Cluster, Member
from scheduling.rules.matching import uids_differ
from scheduling.rules.text import first_few
from scheduling.tasks import poll_soon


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
        before = assign(member, changes)
        member.save(update_fields=list(before))
        if before:
            summary = f"Member {member} of {member.hub}: {summarize(member, before)}"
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
