"""What the gate will decide, worked out from the database with the gate's own function. Nothing is written."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.utils import timezone

from scheduling.gate import plan
from scheduling.gate.guards import (
    DeleteGuards,
    MemberKey,
    cannot_see,
    hub_unreadable,
    taint_cap_usage,
    taint_write,
    unanswered,
)
from scheduling.gate.taints import is_wanted, lift_write, still_wanted
from scheduling.installed import taint_check_for
from scheduling.models import Cluster, Finding, Member, Mode, Outcome, Policy
from scheduling.rules import orphans
from scheduling.rules.action_kinds import DELETE_POD, DELETES, TAINT, ActionKind
from scheduling.rules.decision import Decision, Write, decide
from scheduling.rules.reasons import REFUSALS, Code, Objection

_OF_A_HUB = ("name", "group", "members_read_at", "unread", "access")
_OF_A_MEMBER = (
    *("name", "group", "taint_mode", "judged_state", "judged_at"),
    *("failing_since", "recovering_since", "taint_due_since"),
)


@dataclass(frozen=True, slots=True)
class TaintPreview:
    member: Member
    effect: str | None  # None takes the taint off.
    decision: Decision
    at: datetime | None = None  # When it falls due, if the cluster's state lasts. None if it is due now.
    fills_cap: bool = False  # Whether it leaves no room for an automatic taint on another member.

    @property
    def stale(self) -> bool:
        """Our taint is on, is not wanted, and its mode keeps it there."""
        setting = self.decision.setting
        return self.effect is None and self.at is None and setting is not None and setting.code is Code.MODE


@dataclass(frozen=True, slots=True)
class CleanupPreview:
    on_request: Decision
    automatic: Decision | None  # None for what is only ever deleted on request.
    at: datetime | None  # When cleanup tries. None until the live checks have run once.
    enforced_through: Cluster | None  # A context of the same cluster whose cleanup is in `enforce`.


def preview_taints(
    hub_ids: Collection[int], policy: Policy, holds: Mapping[int, str | None] | None = None
) -> dict[int, TaintPreview]:
    """The next change to each member of these hubs that has one coming, by the member's id.

    `holds` asks what would follow if these clusters had these holds, or none.
    """
    members = list(Member.objects.filter(hub__in=hub_ids))
    if not members:
        return {}
    hubs = Cluster.objects.only(*_OF_A_HUB).in_bulk(hub_ids)
    clusters = Cluster.objects.with_status(policy).only(*_OF_A_MEMBER).in_bulk({each.cluster_id for each in members})
    for pk, hold in (holds or {}).items():
        if pk in clusters:
            clusters[pk].hold = hold
    groups: defaultdict[tuple[int, str], list[Member]] = defaultdict(list)
    for member in members:
        member.hub, member.cluster = hubs[member.hub_id], clusters.get(member.cluster_id)
        groups[member.hub_id, member.flavor].append(member)
    in_flight: defaultdict[tuple[int, str], set[MemberKey]] = defaultdict(set)
    for hub, flavor, namespace, name in (
        unanswered(*hub_ids).filter(kind=TAINT.name).values_list("target", "flavor", "namespace", "name")
    ):
        in_flight[hub, flavor].add((namespace, name))
    return {each.member.pk: each for key, group in groups.items() for each in _in_turn(group, in_flight[key], policy)}


def _in_turn(members: list[Member], in_flight: set[MemberKey], policy: Policy) -> Iterable[TaintPreview]:
    """In the gate's order, since each taint leaves less room for the next. Only a lift that is due makes room."""
    tainted = in_flight | {(each.namespace, each.name) for each in members if each.tainted}
    closed_by_hub = {(each.namespace, each.name) for each in members if each.closed_by_hub}
    dry_run: set[MemberKey] = set()
    now = timezone.now()
    coming = [found for member in members if (found := _next_change(member, policy))]
    for change, at in sorted(coming, key=lambda each: (each[1] is not None, each[1] or now, each[0].turn)):
        member, cluster, effect, requested = change
        hub, key = member.hub, (member.namespace, member.name)
        write = taint_write(
            member,
            effect,
            policy,
            requested=requested,
            cluster=cluster,
            objections=[hub_unreadable(hub, policy) or _stored_objection(member, effect)],
            tainted=tainted | change.counted_dry_runs(dry_run),
            closed_by_hub=closed_by_hub,
            members=len(members),
        )
        decision = _decide(write, hub, member.flavor)
        done, adds = decision.outcome is Outcome.DONE, bool(effect) and key not in tainted
        if adds and decision.outcome in (Outcome.DONE, Outcome.WOULD):
            (tainted if done else dry_run).add(key)
        elif done and not effect and at is None:
            tainted.discard(key)
        full = TAINT.cap(taint_cap_usage(policy.of(hub), tainted, closed_by_hub, len(members))) is not None
        fills_cap = done and adds and full and key not in closed_by_hub and len(members) > len(tainted | closed_by_hub)
        yield TaintPreview(member, effect, decision, at, fills_cap)


def _stored_objection(member: Member, effect: str | None) -> Objection | None:
    """What the hub's own taint check says, going by its last poll."""
    if check := taint_check_for(member.flavor, effect):
        return check.objection(None if check.kind.name in member.hub.unread else member.subgroup_subscriptions)
    return None


def _next_change(member: Member, policy: Policy) -> tuple[plan.TaintChange, datetime | None] | None:
    cluster = member.cluster
    if cluster is None:
        return None
    wanted = is_wanted(cluster)
    if wanted is not None and plan.differs(member, wanted):
        return plan.taint_change(member, cluster, wanted), None
    for later, at in ((True, cluster.taint_due_at(policy)), (False, cluster.taint_lifts_at(policy))):
        if at and not cluster.hold and plan.differs(member, later):
            return plan.taint_change(member, cluster, later), at
    return None


def preview_lift(member: Member, policy: Policy) -> Decision:
    cluster = Cluster.objects.with_status(policy).filter(pk=member.cluster_id or 0).first()
    write = lift_write(policy, hub_unreadable(member.hub, policy), still_wanted(member, cluster, member.cluster_id))
    return _decide(write, member.hub, member.flavor)


def preview_cleanups(findings: Sequence[Finding], policy: Policy) -> dict[int, CleanupPreview]:
    """For those of the findings that may be deleted, by their id."""
    shown = {each.pk for each in findings if each.deletable}
    if not shown:
        return {}
    guards = DeleteGuards({each.cluster_id for each in findings if each.deletable}, policy)
    # Orphans that are not shown use up the cap too.
    enforced = [pk for pk, cluster in guards.clusters.items() if cluster.cleanup_mode == Mode.ENFORCE]
    rivals = Finding.objects.filter(cluster__in=enforced, deletable=True, subject=DELETE_POD.subject)
    through = {guards.identity(pk): guards.clusters[pk] for pk in enforced}
    ahead: defaultdict[object, set[str]] = defaultdict(set)
    previews = {}
    for finding in (rivals | Finding.objects.filter(pk__in=shown)).defer("detail", "held_back"):
        finding.cluster = guards.clusters[finding.cluster_id]
        kind, automatic, at = DELETES[finding.subject], None, None
        if kind is DELETE_POD:
            earlier = ahead[guards.identity(finding.cluster_id)]
            at = finding.cleanup_due_at(policy) if finding.objections is not None else None
            automatic = _delete(guards, finding, kind, at=at and max(at, timezone.now()), ahead=len(earlier))
            if automatic.outcome is Outcome.DONE:
                earlier.add(finding.uid)
        if finding.pk in shown:
            on_request = _delete(guards, finding, kind, requested=True)
            context = through.get(guards.identity(finding.cluster_id))
            previews[finding.pk] = CleanupPreview(on_request, automatic, at, context)
    return previews


def preview_delete(
    cluster: Cluster, kind: ActionKind, namespace: str, name: str, policy: Policy, *, excluding: int | None = None
) -> Decision:
    """For a person's request. What no finding calls deletable is left to the live checks."""
    who = {"subject": kind.subject, "namespace": namespace, "name": name}
    finding = cluster.findings.filter(**who, deletable=True).first() or Finding(cluster=cluster, **who)
    return _delete(DeleteGuards([cluster.pk], policy, excluding=excluding), finding, kind, requested=True)


def _delete(
    guards: DeleteGuards,
    finding: Finding,
    kind: ActionKind,
    *,
    requested: bool = False,
    at: datetime | None = None,
    ahead: int = 0,
) -> Decision:
    cluster = guards.clusters[finding.cluster_id]
    found = [orphans.ANNOTATED] if finding.protected else plan.objections_to(finding)
    unseen = cannot_see(cluster, guards.policy)
    write = guards.write(
        cluster.pk,
        kind,
        finding.namespace,
        finding.name,
        requested=requested,
        objections=[unseen] if unseen else [each for each in found if each.code not in REFUSALS],
        accepted=[Code.NEW_REVISION] * requested,
        at=at,
        ahead=ahead,
    )
    refused = next((each for each in found if each.code in REFUSALS), None)
    return decide(replace(write, refusal=missing_right(cluster, kind.right) or refused))


def _decide(write: Write, hub: Cluster, flavor: str) -> Decision:
    return decide(replace(write, refusal=missing_right(hub, write.kind.right.format(flavor=flavor))))


def missing_right(cluster: Cluster, *features: str) -> Objection | None:
    """Going by the last review of our rights there."""
    off = [each for each in cluster.access.get("features", ()) if each["key"] in features and not each["on"]]
    if not off:
        return None
    rights = " or ".join(dict.fromkeys(right for each in off for right in each["missing"]))
    return Objection(
        Code.FORBIDDEN,
        f"{cluster} will refuse: when last checked, we had no right to {rights} there. "
        f"The page of {cluster} has the command that grants it, under Access.",
    )
