"""Which attempts are due. They only choose: the gate decides whether each may go ahead."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from scheduling.gate.deletes import Delete, new_delete
from scheduling.gate.passage import Gate
from scheduling.gate.taints import SetTaint, is_wanted, new_taint
from scheduling.models import Action, Cluster, Finding, Member, Mode, Outcome, Override, Policy
from scheduling.rules.objects import Volume


@dataclass(frozen=True, slots=True)
class Cleanup:
    key: Hashable  # The cause, with the settings that bear on its outcome.
    attempt: Delete
    finding: Finding


@dataclass(frozen=True, slots=True)
class TaintChange:
    key: Hashable
    attempt: SetTaint
    turn: tuple[bool, bool, bool, datetime]


def cleanups(cluster: Cluster, policy: Policy, volumes: Callable[[], list[Volume]]) -> Iterator[Cleanup]:
    now = timezone.now()
    same = Cluster.objects.same_as(cluster)
    protections = Override.objects.in_force(now).filter(cluster__in=same, kind=Override.Kind.PROTECT)
    settings = cluster.cleanup_mode, policy.paused, policy.max_deletes_per_hour, *protections.values_list("pk")
    # The mirror may still show a pod that we have just deleted.
    deleted = Action.objects.filter(cluster__in=same, outcome=Outcome.DONE, at__gte=now - policy.stale_after)
    for finding in cluster.findings.filter(subject="pod", deletable=True).exclude(uid__in=deleted.values("uid")):
        due_at = finding.cleanup_due_at(policy)
        if due_at and due_at <= now:
            who = finding.namespace, finding.name, finding.uid
            action = new_delete(cluster, Action.Kind.DELETE_POD, *who, motive=finding.detail)
            yield Cleanup((action.cause, finding.protected, settings), Delete(action, volumes), finding)


def taint_changes(gate: Gate, hub: Cluster, policy: Policy) -> list[TaintChange]:
    """Lifts first, which make room under the cap; then holds, which count toward it; then whoever failed first."""
    members = list(hub.members.all())
    clusters = Cluster.objects.with_status(policy).in_bulk([member.cluster_id for member in members])
    tainted = {member.pk for member in members if member.tainted}
    changes = []
    for member in members:
        member.cluster = cluster = clusters.get(member.cluster_id)
        if cluster is None or (wanted := is_wanted(cluster)) is None:
            continue
        effect = member.effect if wanted else None
        ends_pretence = not wanted and member.pk in gate.pretended_taints
        if member.our_effects == ([effect] if effect else []) and not ends_pretence:
            continue
        action = _explained(member, cluster, effect)
        acts = cluster.taint_mode == Mode.ENFORCE
        pretended = set() if acts else gate.pretended_taints
        cap = policy.max_tainted_percent, len(members), len(tainted | (pretended - {member.pk}))
        since = cluster.failing_since or cluster.taint_due_since or timezone.now()
        changes.append(
            TaintChange(
                key=(action.cause, cluster.taint_mode, policy.paused, cap),
                attempt=SetTaint(action, member, effect, pretended),
                turn=(wanted, action.automatic, not acts, since),
            )
        )
    return sorted(changes, key=lambda change: change.turn)


def _explained(member: Member, cluster: Cluster, effect: str | None) -> Action:
    holds = cluster.overrides.filter(kind__in=Override.HOLDS)
    if cluster.hold and (hold := holds.in_force().first()):
        return new_taint(member, effect, motive=hold.reason, actor=hold.actor, cause=f"hold {hold.pk}")
    # Whoever ends a hold waits to hear what the rules do next, even if they did the same before it.
    after = f"after hold {holds.values_list('pk', flat=True).first()}"
    if effect:
        motive = " ".join(cluster.reasons) if cluster.failing_since else "It has not been well for long enough yet."
        return new_taint(member, effect, motive=motive, cause=f"due {cluster.taint_due_since} {after}")
    cause = f"well {cluster.recovering_since} {after}"
    last = Action.objects.filter(cluster=cluster, kind=Action.Kind.TAINT, outcome=Outcome.DONE).first()
    if member.tainted and last and not last.automatic:
        # Whoever asked for a taint until some time also asked for it to come off, so `manual` mode allows this.
        return new_taint(member, None, motive="The hold has ended.", actor=last.actor, cause=cause)
    return new_taint(member, None, motive=f"No taint is due. {' '.join(cluster.reasons)}", cause=cause)
