"""Putting our taint on a hub's member and taking it off."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from django.db import transaction

from scheduling.gate.gate import AlreadySatisfied, Gate, Throttled
from scheduling.gate.guards import MemberKey, is_capped, taint_write, unanswered
from scheduling.installed import MEMBER_KINDS, taint_check_for
from scheduling.integrations.base import TaintCheck
from scheduling.kinds import member as cached
from scheduling.kinds.member import TAINT_KEY
from scheduling.kinds.node import Taint
from scheduling.kube import live
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused, Unreachable
from scheduling.models import SYSTEM_ACTOR, Action, Cluster, Member, Outcome, Policy
from scheduling.rules import taints
from scheduling.rules.action_kinds import TAINT, UNTAINT
from scheduling.rules.decision import Write
from scheduling.rules.readiness import State
from scheduling.rules.reasons import Code, Objection
from scheduling.rules.usage_fields import taint_fields

_MAX_CONFLICTS = 8


def new_taint(member: Member, effect: str | None, *, motive: str, actor: str = SYSTEM_ACTOR, cause: str = "") -> Action:
    kind = (TAINT if effect else UNTAINT).name
    what = f"Put {TAINT_KEY}:{effect} on" if effect else f"Take {TAINT_KEY} off"
    return Action(
        category=Action.Category.ACTION,
        outcome=Outcome.PENDING,
        kind=kind,
        cluster=member.cluster or member.hub,
        target=member.hub,
        flavor=member.flavor,
        namespace=member.namespace,
        name=member.name,
        actor=actor,
        summary=f"{what} member {member} of {member.hub}.",
        motive=motive,
        reason=motive,
        cause=cause and f"{kind} {member.pk} {effect} {cause}",
    )


def is_wanted(cluster: Cluster) -> bool | None:
    """Needs `with_status`."""
    return taints.wanted(cluster.taint_clock, State(cluster.state), cluster.hold)


def still_wanted(member: Member, cluster: Cluster | None, asked_about: int | None) -> Objection | None:
    """Against an admin's request to lift the taint. `asked_about` is the cluster that it was linked to then."""
    wanted = is_wanted(cluster) if cluster else False
    if wanted is False or (wanted is None and member.cluster_id != asked_about):
        return None
    why = "calls for the taint" if wanted else "is not known to be healthy"
    return Objection(Code.STILL_WANTED, f"{cluster} {why}. To lift it anyway, hold the taint off.")


@dataclass(slots=True)
class SetTaint:
    """A change that the rules or a hold call for."""

    action: Action
    member: Member
    effect: str | None  # None takes it off.
    requested: bool = True
    dry_run: set[int] = field(default_factory=set)  # Members to count as tainted when we only say what we would do.
    seen: live.FetchedObject | None = None
    _on_hub: dict[MemberKey, cached.Member] | None = None  # Every member, read live.

    def check_live(self, client: Client) -> list[Objection]:
        member = self.member
        if self.effect is None and member.pk in self.dry_run and not member.tainted:
            return [Objection(Code.MODE, "Not done: the taint was never put on, because of the cluster's taint_mode.")]
        if self.effect and is_capped(member, self.requested):
            # The cache may not show our last write yet, and the cap must hold all the same.
            listed = live.every(client, MEMBER_KINDS[member.flavor])
            self._on_hub = {(each.identity.namespace, each.identity.name): each.value for each in listed}
        check = taint_check_for(member.flavor, self.effect)
        objection = check.objection(_at_risk(client, check, member)) if check else None
        self.seen = self._read(client)
        return [objection] if objection else []

    def describe(self, policy: Policy, objections: list[Objection]) -> Write:
        member = self.member
        cluster = Cluster.objects.with_status(policy).filter(memberships=member).first()
        if cluster is None or cluster.pk != member.cluster_id or is_wanted(cluster) != bool(self.effect):
            raise AlreadySatisfied(Code.CHANGED, "The cluster's state, hold or link changed meanwhile.")
        if self.effect and not Member.objects.filter(pk=member.pk, chosen_effect=member.chosen_effect).exists():
            raise AlreadySatisfied(Code.CHANGED, "An admin chose another effect meanwhile.")
        member.hub.refresh_from_db(fields=["group"])  # It decides the cap.
        siblings = Member.objects.filter(hub=member.hub_id, flavor=member.flavor).order_by()
        rows = siblings.values_list("pk", "namespace", "name", "taints", named=True)
        on_hub = {key: each.taints for key, each in (self._on_hub or {}).items()} or {
            (row.namespace, row.name): tuple(Taint(**taint) for taint in row.taints) for row in rows
        }
        tainted = {
            *(key for key, found in on_hub.items() if any(taint.key == TAINT_KEY for taint in found)),
            *((row.namespace, row.name) for row in rows if row.pk in self.dry_run),
            *unanswered(member.hub_id).filter(kind=TAINT.name, flavor=member.flavor).values_list("namespace", "name"),
        }
        return taint_write(
            member,
            self.effect,
            policy,
            requested=self.requested,
            cluster=cluster,
            objections=objections,
            tainted=tainted,
            closed_by_hub={key for key, found in on_hub.items() if member.hub_type.has_health_taint(found)},
            members=len(on_hub),
        )

    def write(self, client: Client) -> None:
        for tries_left in reversed(range(_MAX_CONFLICTS)):
            assert self.seen is not None
            wanted = taints.rewritten(live.taints_of(self.seen), self.effect)
            try:
                live.set_taints(client, MEMBER_KINDS[self.member.flavor], self.seen, wanted)
            except Refused as error:
                if error.status != 409 or not tries_left:
                    raise
                self.seen = self._read(client)
            else:
                shown = [{name: taint.get(name, "") for name in ("key", "value", "effect")} for taint in wanted]
                Member.objects.filter(pk=self.member.pk).update(taints=shown, tainted=bool(self.effect))
                return

    def _read(self, client: Client) -> live.FetchedObject:
        found = live.get(client, MEMBER_KINDS[self.member.flavor], self.member.namespace, self.member.name)
        if found is None:
            raise AlreadySatisfied(Code.GONE, "The member has left the hub.")
        if taints.rewritten(current := live.taints_of(found), self.effect) == current:
            raise AlreadySatisfied(Code.ALREADY_SO, "Someone else made the same change first.")
        self.action.uid = found.identity.uid
        return found


class LiftTaint(SetTaint):
    """An admin's request to take off a taint that nothing calls for. No mode stands in its way."""

    def describe(self, policy: Policy, objections: list[Objection]) -> Write:
        cluster = Cluster.objects.with_status(policy).filter(pk=self.member.cluster_id or 0).first()
        return lift_write(policy, *objections, still_wanted(self.member, cluster, self.action.cluster_id))


class Uninstall(SetTaint):
    """Takes the taint off whatever the rules, the holds and the pause say."""

    def describe(self, policy: Policy, objections: list[Objection]) -> Write:
        return replace(lift_write(policy, *objections), paused=False)


def lift_write(policy: Policy, *objections: Objection | None) -> Write:
    return Write(UNTAINT, requested=True, mode=None, paused=policy.paused, objections=list(filter(None, objections)))


def _at_risk(client: Client, check: TaintCheck, member: Member) -> list[str] | None:
    if check.kind.name not in live.discover(client).served:
        return []
    try:
        found = [each.value for each in live.every(client, check.kind)]
    except Unreachable:
        raise
    except KubeError:
        return None
    return check.at_risk(found, member.namespace, member.name)


def confirm_taints(gate: Gate, hub: Cluster, unconfirmed: list[cached.Member]) -> None:
    """Store what the hub says of members on which the cache and the rows disagree. Failing that, the cache wins."""
    on_hub: dict[tuple[str, str, str], cached.Member] = {}
    try:
        with suppress(Throttled):
            gate.check_identity(hub)
            for flavor in {member.flavor for member in unconfirmed}:
                on_hub |= {each.value.key: each.value for each in live.every(gate.client, MEMBER_KINDS[flavor])}
    except KubeError as error:
        gate.honor_retry_after(error)
    with transaction.atomic():
        gate.lock()
        for member in unconfirmed:
            row = hub.members.filter(flavor=member.flavor, namespace=member.namespace, name=member.name)
            row.update(**taint_fields(on_hub.get(member.key, member)))
