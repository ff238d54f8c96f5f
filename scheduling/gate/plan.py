"""Lists the taints and deletes that are due. The gate decides whether each may go ahead."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

import msgspec
from django.db.models.functions import Coalesce
from django.utils import timezone

from scheduling.gate.deletes import Delete, Volumes, new_delete
from scheduling.gate.gate import Gate
from scheduling.gate.taints import SetTaint, is_wanted, new_taint
from scheduling.models import Action, Cluster, Finding, Member, Mode, Outcome, Override, Policy
from scheduling.rules.action_kinds import DELETE_POD, DELETES, TAINT
from scheduling.rules.reasons import REFUSALS, Objection

A = TypeVar("A", Delete, SetTaint)
M = TypeVar("M")


@dataclass(frozen=True, slots=True)
class PlannedAction(Generic[A]):
    key: Hashable  # The cause, with the settings that bear on its outcome.
    attempt: A


class TaintChange(NamedTuple):
    member: Member
    cluster: Cluster
    effect: str | None  # None takes the taint off.
    requested: bool

    @property
    def turn(self) -> tuple[bool, bool, bool, datetime]:
        """Lifts go first and make room under the cap. Holds follow, and count toward it. Then whoever failed first."""
        since = self.cluster.failing_since or self.cluster.taint_due_since or timezone.now()
        return bool(self.effect), not self.requested, self.cluster.taint_mode != Mode.ENFORCE, since

    def counted_dry_runs(self, dry_run: set[M]) -> set[M]:
        """The dry-run taints that count toward its cap. They never hold back a taint in `enforce`."""
        return set() if self.cluster.taint_mode == Mode.ENFORCE else dry_run


def taint_change(member: Member, cluster: Cluster, wanted: bool) -> TaintChange:
    # Whoever asked for a taint until some time also asked for it to come off, so `manual` mode allows that.
    requested = bool(cluster.hold) or (not wanted and member.tainted and _was_held(cluster))
    return TaintChange(member, cluster, member.effect if wanted else None, requested)


def differs(member: Member, wanted: bool) -> bool:
    return member.our_effects != [member.effect] * wanted


def plan_taints(gate: Gate, hub: Cluster, policy: Policy) -> list[PlannedAction[SetTaint]]:
    members = list(hub.members.all())
    clusters = Cluster.objects.with_status(policy).in_bulk([member.cluster_id for member in members])
    changes = []
    for member in members:
        member.cluster = cluster = clusters.get(member.cluster_id)
        if cluster is None or (wanted := is_wanted(cluster)) is None:
            continue
        if differs(member, wanted) or (not wanted and member.pk in gate.dry_run_taints):
            changes.append(taint_change(member, cluster, wanted))

    tainted = {member.pk for member in members if member.tainted}
    closed_by_hub = frozenset(member.pk for member in members if member.closed_by_hub)
    planned, limit = [], policy.of(hub).max_tainted_percent
    for change in sorted(changes, key=lambda change: change.turn):
        member, mode, action = change.member, change.cluster.taint_mode, _action_for(change)
        dry_run = change.counted_dry_runs(gate.dry_run_taints)
        cap = limit, len(members), len(tainted | (dry_run - {member.pk})), closed_by_hub
        on_hub = hub.members_read_at is None, *hub.unread, *member.subgroup_subscriptions
        attempt = SetTaint(action, member, change.effect, change.requested, dry_run)
        planned.append(PlannedAction((action.cause, mode, policy.paused, cap, on_hub), attempt))
    return planned


def plan_cleanups(
    cluster: Cluster, findings: Iterable[Finding], policy: Policy, volumes: Volumes
) -> Iterator[PlannedAction[Delete]]:
    now = timezone.now()
    same = Cluster.objects.same_as(cluster)
    protections = Override.objects.in_force(now).filter(cluster__in=same, kind=Override.Kind.PROTECT)
    cap = policy.of(cluster).max_deletes_per_hour
    settings = cluster.cleanup_mode, policy.paused, cap, *protections.values_list("pk")
    for finding in findings:
        due_at = finding.cleanup_due_at(policy)
        if finding.subject == DELETE_POD.subject and due_at and due_at <= now:
            attempt = delete_of(finding, volumes)
            checked = frozenset(each.code for each in objections_to(finding)) - REFUSALS
            yield PlannedAction((attempt.action.cause, finding.protected, checked, settings), attempt)


def deletable(cluster: Cluster, policy: Policy) -> list[Finding]:
    """The cache may still show an object that we have just deleted."""
    same, lately = Cluster.objects.same_as(cluster), policy.fresh_since()
    deleted = Action.objects.filter(cluster__in=same, outcome=Outcome.DONE, at__gte=lately)
    return list(cluster.findings.filter(deletable=True).exclude(uid__in=deleted.values("uid")))


def delete_of(finding: Finding, volumes: Volumes) -> Delete:
    who = finding.namespace, finding.name, finding.uid
    return Delete(new_delete(finding.cluster, DELETES[finding.subject].name, *who, motive=finding.detail), volumes)


def objections_to(finding: Finding) -> list[Objection]:
    return msgspec.convert(finding.objections or [], list[Objection])


def _was_held(cluster: Cluster) -> bool:
    last = Action.objects.filter(cluster=cluster, kind=TAINT.name, outcome=Outcome.DONE).defer("manifest").first()
    return last is not None and not last.automatic


def _action_for(change: TaintChange) -> Action:
    member, cluster, effect, requested = change
    holds = cluster.overrides.holds()
    if cluster.hold and (hold := holds.in_force().first()):
        return new_taint(member, effect, motive=hold.reason, actor=hold.actor, cause=f"hold {hold.pk}")

    # Whoever ends a hold waits to hear what the rules do next, even if they did the same before it.
    last = holds.begun().order_by(Coalesce("ended_at", "expires_at").desc(), "-pk").first()
    after = f"after hold {last and last.pk}"
    if effect:
        motive = " ".join(cluster.reasons) if cluster.failing_since else "It has not been healthy for long enough yet."
        return new_taint(member, effect, motive=motive, cause=f"due {cluster.taint_due_since} {after}")

    cause = f"well {cluster.recovering_since} {after}"
    if last and _was_ended_during(last, cluster.recovering_since):
        return new_taint(member, None, motive="The hold has ended.", actor=last.ended_by, cause=cause)
    motive = "The hold has ended." if requested else f"No taint is due. {' '.join(cluster.reasons)}"
    return new_taint(member, None, motive=motive, cause=cause)


def _was_ended_during(hold: Override, well_since: datetime | None) -> bool:
    """Whether a person ended it while the cluster was well, as it has been ever since."""
    if hold.kind != Override.Kind.TAINT or not hold.ended_while_well or not hold.ended_at or not well_since:
        return False
    return well_since <= hold.ended_at
