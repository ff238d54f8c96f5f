"""Putting our taint on a hub's member and taking it off."""

from contextlib import suppress
from dataclasses import dataclass, field

from django.db import transaction

from scheduling.gate.passage import Gate, Needless, Throttled
from scheduling.gate.permits import Capped, Withheld, unsettled
from scheduling.kube import live
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused
from scheduling.kube.kinds import MEMBERS
from scheduling.models import SYSTEM_ACTOR, Action, Cluster, Member, Outcome, Policy
from scheduling.rules import objects, taints
from scheduling.rules.figures import taint_fields
from scheduling.rules.hubs import TAINT_KEY
from scheduling.rules.readiness import State

_MOST_CONFLICTS = 8

Key = tuple[str, str]  # A member's namespace and name.


def new_taint(member: Member, effect: str | None, *, motive: str, actor: str = SYSTEM_ACTOR, cause: str = "") -> Action:
    kind = Action.Kind.TAINT if effect else Action.Kind.UNTAINT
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


@dataclass(slots=True)
class SetTaint:
    action: Action
    member: Member
    effect: str | None  # None takes it off.
    pretended: set[int] = field(default_factory=set)  # Members to count as tainted when we only say what we would do.
    forced: bool = False  # Whatever the rules and holds say.
    seen: live.Live | None = None
    _on_hub: dict[Key, bool] | None = None  # Which members carry our taint, read live.

    @property
    def _capped(self) -> bool:
        return self.effect is not None and self.action.automatic and not self.member.tainted

    def check_stored(self, policy: Policy) -> None:
        if not self.forced:
            cluster = Cluster.objects.with_status(policy).filter(memberships=self.member).first()
            if cluster is None or cluster.pk != self.member.cluster_id or is_wanted(cluster) != bool(self.effect):
                raise Needless("The cluster's state, hold or link changed meanwhile.")
        if self._capped:
            self._check_cap(policy)

    def check_live(self, client: Client) -> None:
        if self.effect is None and self.member.pk in self.pretended and not self.member.tainted:
            raise Withheld("Not done: the taint was never put on, because of the cluster's taint_mode.")
        if self._capped:
            # The mirror may not show our last write yet, and the cap must hold all the same.
            listed = live.every(client, MEMBERS[self.member.flavor])
            self._on_hub = {(each.identity.namespace, each.identity.name): each.slim.tainted for each in listed}
        self.seen = self._read(client)

    def write(self, client: Client) -> None:
        for tries_left in reversed(range(_MOST_CONFLICTS)):
            assert self.seen is not None
            wanted = taints.rewritten(live.taints_of(self.seen), self.effect)
            try:
                live.set_taints(client, MEMBERS[self.member.flavor], self.seen, wanted)
            except Refused as error:
                if error.status != 409 or not tries_left:
                    raise
                self.seen = self._read(client)
            else:
                shown = [{name: taint.get(name, "") for name in ("key", "value", "effect")} for taint in wanted]
                Member.objects.filter(pk=self.member.pk).update(taints=shown, tainted=bool(self.effect))
                return

    def _read(self, client: Client) -> live.Live:
        found = live.get(client, MEMBERS[self.member.flavor], self.member.namespace, self.member.name)
        if found is None:
            raise Needless("The member has left the hub.")
        if taints.rewritten(current := live.taints_of(found), self.effect) == current:
            raise Needless("Someone else made the same change first.")
        self.action.uid = found.identity.uid
        return found

    def _check_cap(self, policy: Policy) -> None:
        member = self.member
        siblings = Member.objects.filter(hub=member.hub_id, flavor=member.flavor).order_by()
        rows = siblings.values_list("pk", "namespace", "name", "tainted", named=True)
        on_hub = self._on_hub or {(row.namespace, row.name): row.tainted for row in rows}
        in_flight = unsettled(member.hub_id).filter(kind=Action.Kind.TAINT, flavor=member.flavor)
        tainted = {
            *(key for key, carries in on_hub.items() if carries),
            *((row.namespace, row.name) for row in rows if row.pk in self.pretended),
            *in_flight.values_list("namespace", "name"),
        } - {(member.namespace, member.name)}
        percent = policy.max_tainted_percent
        if reason := taints.held_back(members=len(on_hub), tainted=len(tainted), max_tainted_percent=percent):
            raise Capped(reason)


def confirm_taints(gate: Gate, hub: Cluster, doubted: list[objects.Member]) -> None:
    """Store what the hub says of members on which the mirror and the rows disagree. Failing that, the mirror wins."""
    on_hub: dict[tuple[str, str, str], objects.Member] = {}
    try:
        with suppress(Throttled):
            gate.check_identity(hub)
            for flavor in {member.flavor for member in doubted}:
                on_hub |= {each.slim.key: each.slim for each in live.every(gate.client, MEMBERS[flavor])}
    except KubeError as error:
        gate.heed(error)
    with transaction.atomic():
        gate.lock()
        for member in doubted:
            row = hub.members.filter(flavor=member.flavor, namespace=member.namespace, name=member.name)
            row.update(**taint_fields(on_hub.get(member.key, member)))


def took_effect(client: Client, action: Action) -> bool:
    found = live.get(client, MEMBERS[action.flavor], action.namespace, action.name)
    return found is not None and found.slim.tainted == (action.kind == Action.Kind.TAINT)
