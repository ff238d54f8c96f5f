"""A hub's part of a poll: store its members, link them to clusters, and judge those that have no context."""

from collections import defaultdict
from datetime import datetime
from functools import cache
from typing import Any

from django.utils import timezone

from scheduling.models import Cluster, Member, Mode, Policy
from scheduling.polling.verdict import VERDICT_FIELDS, apply_verdict
from scheduling.rules import objects
from scheduling.rules.figures import taint_fields
from scheduling.rules.findings import Finding, ambiguous_member
from scheduling.rules.matching import KnownCluster, KnownMember, Match, match_members, name_for_member
from scheduling.rules.readiness import HubReport, judge_by_hub


def store_members(
    hub: Cluster, seen: list[objects.Member] | None, policy: Policy, now: datetime, *, can_confirm: bool = False
) -> tuple[list[Finding] | None, list[objects.Member]]:
    """Returns the findings, and the members whose taints are left for the gate to confirm.

    With `seen` None the hub cannot be read: its rows stay, and what it last said counts for nothing.
    """
    hub.members_read_at = None if seen is None else now
    if seen is None:
        _judge_contextless(hub, list(hub.members.all()), policy, now)
        return None, []
    rows, doubted = _sync(hub, seen, can_confirm=can_confirm)
    members = _link(hub, rows)
    _judge_contextless(hub, members, policy, now)
    found = [
        ambiguous_member(member.namespace, member.name, member.ambiguity, tainted=member.tainted)
        for member in members
        if member.ambiguity
    ]
    return found, doubted


def _judge_contextless(hub: Cluster, members: list[Member], policy: Policy, now: datetime) -> None:
    """By all of a cluster's hubs at once, or two that disagree would change its state at each poll."""
    clusters = Cluster.objects.filter(has_context=False).in_bulk([member.cluster_id for member in members])
    elsewhere = Member.objects.filter(cluster__in=clusters, hub__members_read_at__gte=now - policy.stale_after)
    reports: defaultdict[int | None, list[HubReport]] = defaultdict(list)
    for each in (*(members if hub.members_read_at else ()), *elsewhere.exclude(hub=hub).select_related("hub")):
        reports[each.cluster_id].append(HubReport(each.hub.name, each.condition, each.message))
    unread = HubReport(hub.name, "", f"Its hub {hub} cannot be read.")
    for pk, cluster in clusters.items():
        apply_verdict(cluster, judge_by_hub(*reports[pk] or [unread]), policy, now)
        if reports[pk] and not cluster.server:  # The figures from a context that was removed must age.
            cluster.observed_at = now
        if not cluster.server:  # It never had a context, so all that it can have lost is its hub.
            cluster.removed_at = None
        cluster.save(update_fields=[*VERDICT_FIELDS, "observed_at", "removed_at"])


def _fields(member: objects.Member) -> dict[str, Any]:
    return {
        "alias": member.alias,
        "servers": list(member.servers),
        "condition": member.condition,
        "message": member.message,
    }


def _update(row: Member, fields: dict[str, Any]) -> None:
    if changed := [name for name, value in fields.items() if getattr(row, name) != value]:
        for name in changed:
            setattr(row, name, fields[name])
        row.save(update_fields=changed)


def _sync(hub: Cluster, seen: list[objects.Member], *, can_confirm: bool) -> tuple[list[Member], list[objects.Member]]:
    """Compared with the rows themselves, because the gate and admins write to them too."""
    rows = {row.key: row for row in hub.members.all()}
    kept, doubted = [], []
    for member in seen:
        row, fields = rows.pop(member.key, None), _fields(member)
        if row and can_confirm and row.our_effects != member.our_effects:
            doubted.append(member)  # The mirror may not show our last write yet.
        else:
            fields |= taint_fields(member)
        if row:
            _update(row, fields)
        else:
            row = hub.members.create(flavor=member.flavor, namespace=member.namespace, name=member.name, **fields)
        kept.append(row)
    for row in rows.values():
        row.delete()
        _leave(row.cluster_id)
    return kept, doubted


def _link(hub: Cluster, members: list[Member]) -> list[Member]:
    known = _known_clusters()
    stands_for = {each.id: each.stands_for for each in known}
    rivals = Member.objects.filter(hub__has_context=True, hub__duplicate_of=None).exclude(hub=hub)
    matches = match_members(
        [
            KnownMember(
                each.pk,
                (each.hub_id, each.flavor),
                (each.name, each.alias),
                tuple(each.servers),
                stands_for.get(each.chosen_cluster_id or 0, each.chosen_cluster_id),
            )
            for each in (*members, *rivals)
        ],
        known,
    )
    taken = cache(_taken_names)
    for member in members:
        match, old = matches[member.pk], member.cluster_id
        if match == Match():
            # A cluster whose context was removed keeps its history, and is judged by the hub from now on.
            match = Match(old if old and old not in stands_for else _stand_in(hub, member, taken()))
        _update(member, {"cluster_id": match.cluster, "linked_by": match.by, "ambiguity": match.ambiguity})
        if old != match.cluster:
            _leave(old)
    return members


def _known_clusters() -> list[KnownCluster]:
    """A context that was removed still lends its name and server to another that leads to the same cluster."""
    rows = Cluster.objects.values_list("pk", "name", "server", "uid", "duplicate_of", "has_context")
    heirs = {uid: first or pk for pk, _, _, uid, first, has_context in rows if uid and has_context}
    return [
        KnownCluster(pk, name, server, (first or pk) if has_context else heirs[uid])
        for pk, name, server, uid, first, has_context in rows
        if has_context or uid in heirs
    ]


def _taken_names() -> set[str]:
    """A member that comes back finds its own history, unless that name was ever a context's."""
    vacant = Cluster.objects.filter(has_context=False, server="", memberships=None)
    return set(Cluster.objects.exclude(pk__in=vacant).values_list("name", flat=True))


def _stand_in(hub: Cluster, member: Member, taken: set[str]) -> int:
    name = name_for_member(hub.name, member.namespace, member.name, member.alias, taken)
    taken.add(name)
    fresh = {"has_context": False, "removed_at": None, "taint_mode": Mode.OBSERVE}
    return Cluster.objects.update_or_create(name=name, defaults=fresh)[0].pk


def _leave(cluster_id: int | None) -> None:
    left = Cluster.objects.filter(pk=cluster_id or 0, has_context=False, memberships=None)
    left.update(removed_at=timezone.now(), judged_at=None)
