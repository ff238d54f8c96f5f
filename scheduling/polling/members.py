"""A hub's part of a poll: store its members, link them to clusters, and judge those that have no context."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from scheduling.installed import HUBS_WITH_CERTAIN_UIDS
from scheduling.integrations.hubs.findings import ambiguous_member
from scheduling.kinds import member as cached
from scheduling.models import Cluster, Member, Mode, Policy
from scheduling.polling.identity import absorb
from scheduling.polling.status import VERDICT_FIELDS, apply_verdict
from scheduling.rules.findings.base import Finding
from scheduling.rules.groups import group_of
from scheduling.rules.matching import KnownCluster, KnownMember, Match, match_members, name_for_member, uids_differ
from scheduling.rules.readiness import HubReport, judge_by_hub
from scheduling.rules.usage_fields import taint_fields

_IDENTIFYING = ("alias", "servers", "cluster_uid")


def store_members(
    hub: Cluster, seen: list[cached.Member] | None, policy: Policy, now: datetime, *, can_confirm: bool = False
) -> tuple[list[Finding] | None, list[cached.Member]]:
    """Returns the findings, and the members whose taints are left for the gate to confirm.

    With `seen` None the hub cannot be read: its rows stay, and what it last said counts for nothing.
    """
    hub.members_read_at = None if seen is None else now
    if seen is None:
        _judge_contextless(hub, list(hub.members.all()), policy, now)
        return None, []
    rows, unconfirmed = _sync(hub, seen, can_confirm=can_confirm)
    members = _link(hub, rows)
    _judge_contextless(hub, members, policy, now)
    found = [
        ambiguous_member(member.namespace, member.name, member.ambiguity, tainted=member.tainted)
        for member in members
        if member.ambiguity
    ]
    return found, unconfirmed


def _judge_contextless(hub: Cluster, members: list[Member], policy: Policy, now: datetime) -> None:
    """By all of a cluster's hubs at once, or two that disagree would change its state at each poll."""
    clusters = Cluster.objects.filter(has_context=False).in_bulk([member.cluster_id for member in members])
    elsewhere = Member.objects.filter(cluster__in=clusters, hub__members_read_at__gte=policy.fresh_since(now))
    reports: defaultdict[int | None, list[HubReport]] = defaultdict(list)
    for each in (*(members if hub.members_read_at else ()), *elsewhere.exclude(hub=hub).select_related("hub")):
        reports[each.cluster_id].append(HubReport(each.hub.name, each.condition, each.message))
    unread = HubReport(hub.name, "", f"Its hub {hub} cannot be read.")
    labels = {each.cluster_id: each.labels for each in members}
    for pk, cluster in clusters.items():
        if cluster.is_new:  # Its group is stored only after this poll, and must count for its first verdict too.
            cluster.group = group_of(policy.groups.values(), [cluster.name], labels[pk]).name
        apply_verdict(cluster, judge_by_hub(*reports[pk] or [unread]), policy, now)
        if reports[pk] and not cluster.server:  # The figures from a context that was removed must age.
            cluster.observed_at = now
        if not cluster.server:  # It never had a context, so all that it can have lost is its hub.
            cluster.removed_at = None
        judged = {name: getattr(cluster, name) for name in (*VERDICT_FIELDS, "observed_at", "removed_at")}
        Cluster.objects.filter(pk=pk, has_context=False).update(**judged)  # It may have gained one meanwhile.


def _fields(member: cached.Member) -> dict[str, Any]:
    return {
        "alias": member.alias,
        "servers": list(member.servers),
        "labels": dict(member.labels),
        "cluster_uid": member.cluster_uid,
        "condition": member.condition,
        "message": member.message,
    }


def _update(row: Member, fields: dict[str, Any]) -> None:
    if changed := [name for name, value in fields.items() if getattr(row, name) != value]:
        for name in changed:
            setattr(row, name, fields[name])
        row.save(update_fields=changed)


def _sync(hub: Cluster, seen: list[cached.Member], *, can_confirm: bool) -> tuple[list[Member], list[cached.Member]]:
    """Compared with the rows themselves, because the gate and admins write to them too."""
    rows = {row.key: row for row in hub.members.all()}
    kept, unconfirmed = [], []
    for member in seen:
        row, fields = rows.pop(member.key, None), _fields(member)
        if row and can_confirm and row.our_effects != member.our_effects:
            unconfirmed.append(member)  # The cache may not show our last write yet.
        else:
            fields |= taint_fields(member)
        if row:
            if any(getattr(row, name) and getattr(row, name) != fields[name] for name in _IDENTIFYING):
                fields["linked_by"] = ""  # The entry may be another cluster's now, so it is matched afresh.
            _update(row, fields)
        else:
            row = hub.members.create(flavor=member.flavor, namespace=member.namespace, name=member.name, **fields)
        kept.append(row)
    for row in rows.values():
        row.delete()
        _leave(row.cluster_id)
    return kept, unconfirmed


def _link(hub: Cluster, members: list[Member]) -> list[Member]:
    known = _known_clusters()
    rivals = Member.objects.filter(hub__has_context=True, hub__duplicate_of=None).exclude(hub=hub)
    matches = match_members([_known_member(each, known) for each in (*members, *rivals)], list(known.values()))
    stand_ins = _stand_ins().in_bulk([member.cluster_id for member in members])
    taken = cache(_taken_names)
    for member in members:
        match, old = matches[member.pk], member.cluster_id
        stand_in = stand_ins.get(old)
        if match.cluster and match.by != "admin" and stand_in and stand_in.uid and _is_unread(match.cluster):
            match = Match()  # Its uid will soon tell, and a merge cannot be undone.
        if match == Match():
            match = _without_context(hub, member, known.get(old or 0), stand_in, taken)
        _update(member, {"cluster_id": match.cluster, "linked_by": match.by, "ambiguity": match.ambiguity})
        if old == match.cluster:
            continue
        heir = known.get(match.cluster or 0)
        if stand_in and heir and not uids_differ(stand_in.uid, heir.uid) and not stand_in.memberships.exists():
            absorb(stand_in, Cluster.objects.get(pk=heir.id), f"Member {member} of {hub} is this cluster.")
        else:
            _leave(old)
    return members


def _known_clusters() -> dict[int, KnownCluster]:
    """Those that have a context, or once had."""
    rows = Cluster.objects.exclude(has_context=False, server="").order_by("-has_context", "pk")
    first: dict[object, int] = {}
    return {
        pk: KnownCluster(pk, name, server, first.setdefault(uid or pk, pk), uid, has_context)
        for pk, name, server, uid, has_context in rows.values_list("pk", "name", "server", "uid", "has_context")
    }


def _known_member(member: Member, known: dict[int, KnownCluster]) -> KnownMember:
    chosen = known.get(member.chosen_cluster_id or 0)
    return KnownMember(
        member.pk,
        (member.hub_id, member.flavor),
        (member.name, member.alias),
        tuple(member.servers),
        chosen.stands_for if chosen else member.chosen_cluster_id,
        member.cluster_uid,
        Match(member.cluster_id, member.linked_by),
        uid_is_certain=member.flavor in HUBS_WITH_CERTAIN_UIDS,
    )


def _is_unread(cluster_id: int) -> bool:
    return Cluster.objects.filter(pk=cluster_id, uid="", observed_at=None).exists()


def _without_context(
    hub: Cluster, member: Member, former: KnownCluster | None, stand_in: Cluster | None, taken: Callable[[], set[str]]
) -> Match:
    """For a member that no context fits."""
    uid = member.cluster_uid if member.flavor in HUBS_WITH_CERTAIN_UIDS else ""
    if former and not former.has_context and member.linked_by != "admin" and not (uid and former.uid):
        return Match(former.id, member.linked_by or "name")  # It keeps its history, and is judged by the hub.
    if stand_in and stand_in.uid == uid:
        return Match(stand_in.pk)
    if uid and (same := _stand_ins().filter(uid=uid).first()):
        return Match(same.pk)
    if stand_in and not stand_in.uid:
        name = stand_in.name
    else:
        name = name_for_member(hub.name, member.namespace, member.name, member.alias, taken())
        taken().add(name)
        _stand_ins().filter(name=name).update(taint_mode=Mode.OBSERVE)
    fresh = {"has_context": False, "removed_at": None, "uid": uid}
    return Match(
        Cluster.objects.update_or_create(name=name, defaults=fresh, create_defaults=fresh | {"is_new": True})[0].pk
    )


def _stand_ins() -> QuerySet[Cluster]:
    return Cluster.objects.filter(has_context=False, server="")


def _taken_names() -> set[str]:
    """A member that comes back finds its own history by its name, unless that was a context's or has a uid."""
    vacant = _stand_ins().filter(uid="", memberships=None)
    return set(Cluster.objects.exclude(pk__in=vacant).values_list("name", flat=True))


def _leave(cluster_id: int | None) -> None:
    left = Cluster.objects.filter(pk=cluster_id or 0, has_context=False, memberships=None)
    left.update(removed_at=timezone.now(), judged_at=None)
