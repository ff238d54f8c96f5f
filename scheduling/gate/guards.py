"""What the database knows about a write: modes, overrides and how much of a cap is used.

The gate reads it under lock just before it writes. Previews read it once for a whole page.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduling.models import Action, Cluster, Member, Outcome, Override, Policy, Thresholds
from scheduling.rules.action_kinds import DELETE_POD, DELETES, TAINT, UNTAINT, ActionKind
from scheduling.rules.caps import CapUsage
from scheduling.rules.decision import Write
from scheduling.rules.orphans import MAX_RETURNS_PER_HOUR
from scheduling.rules.readiness import Problem
from scheduling.rules.reasons import Code, Objection
from scheduling.rules.text import sentence

DELETE_NAMES = [kind.name for kind in DELETES.values()]
_HOUR = timedelta(hours=1)
_NEEDED = ("name", "uid", "server", "group", "cleanup_mode", "judged_at", "checks", "claims_watched_since", "access")

MemberKey = tuple[str, str]  # A member's namespace and name.


class DeleteGuards:
    """For some clusters. All contexts of one cluster share their protections and their cap."""

    def __init__(self, cluster_ids: Collection[int], policy: Policy, *, excluding: int | None = None) -> None:
        """`excluding` is the action that is being decided, which must not count against itself."""
        self.policy = policy
        uids = Cluster.objects.filter(pk__in=cluster_ids).exclude(uid="").values("uid")
        self.clusters = Cluster.objects.filter(Q(pk__in=cluster_ids) | Q(uid__in=uids)).only(*_NEEDED).in_bulk()
        servers = {each.server for each in self.clusters.values()} - {""}
        protections = Override.objects.in_force().filter(
            Q(cluster__in=self.clusters) | Q(cluster__server__in=servers), kind=Override.Kind.PROTECT
        )
        self._protections: defaultdict[int, list[Override]] = defaultdict(list)
        for each in protections.annotate(uid=F("cluster__uid"), server=F("cluster__server")):
            for pk, cluster in self.clusters.items():
                if pk == each.cluster_id or _may_be_the_same(cluster, each.uid, each.server):
                    self._protections[pk].append(each)
        # A request that is unsettled, or whose outcome we never learnt, may have been applied, so it counts.
        sent = Action.objects.filter(
            Q(outcome__in=(Outcome.PENDING, Outcome.DONE)) | Q(code=Code.OUTCOME_UNKNOWN),
            target__in=self.clusters,
            kind__in=DELETE_NAMES,
            sent_at__gt=timezone.now() - _HOUR,
        )
        self._sent: defaultdict[object, list[tuple[datetime, tuple[str, ...]]]] = defaultdict(list)
        for target, at, *what in sent.exclude(pk=excluding or 0).values_list(
            "target", "sent_at", "kind", "namespace", "name"
        ):
            self._sent[self.identity(target)].append((at or timezone.now(), tuple(what)))

    def identity(self, cluster_id: int) -> object:
        return self.clusters[cluster_id].uid or cluster_id

    def write(
        self,
        cluster_id: int,
        kind: ActionKind,
        namespace: str,
        name: str,
        *,
        requested: bool,
        objections: Iterable[Objection],
        accepted: Sequence[Code] = (),
        at: datetime | None = None,
        ahead: int = 0,
    ) -> Write:
        """A preview asks about a later time `at`, by which `ahead` other deletes will have been sent."""
        at, identity = at or timezone.now(), self.identity(cluster_id)
        stored = [
            Objection(Code.PROTECTED, sentence(f"{each.actor} protected it from cleanup: {each.reason}"))
            for each in self._protections[cluster_id]
            if each.protects(namespace, name)
        ]
        sent = [what for sent_at, what in self._sent[identity] if sent_at > at - _HOUR]
        if sent.count((DELETE_POD.name, namespace, name)) >= MAX_RETURNS_PER_HOUR:
            message = f"The pod has come back broken {MAX_RETURNS_PER_HOUR} times in an hour, so it is left alone."
            stored.append(Objection(Code.CAME_BACK, message))
        return Write(
            kind=kind,
            requested=requested,
            mode=getattr(self.clusters[cluster_id], kind.mode_field),
            paused=self.policy.paused,
            objections=[*stored, *objections],
            accepted=accepted,
            cap=CapUsage(getattr(self.policy.of(self.clusters[cluster_id]), kind.cap_field), len(sent) + ahead),
        )


def _may_be_the_same(cluster: Cluster, uid: str, server: str) -> bool:
    """Where a context may not read the uid, the server has to do."""
    return cluster.uid == uid if cluster.uid and uid else cluster.server == server != ""


def taint_write(
    member: Member,
    effect: str | None,
    policy: Policy,
    *,
    requested: bool,
    cluster: Cluster | None,
    objections: Iterable[Objection | None],
    tainted: Collection[MemberKey],
    closed_by_hub: Collection[MemberKey],
    members: int,
) -> Write:
    """`tainted`, `closed_by_hub` and `members` describe the hub. Without `cluster`, no mode applies."""
    kind = TAINT if effect else UNTAINT
    key = member.namespace, member.name
    of_hub = policy.of(member.hub)
    cap = taint_cap_usage(of_hub, {*tainted} - {key}, closed_by_hub, members, for_closed_member=key in closed_by_hub)
    return Write(
        kind=kind,
        requested=requested,
        mode=getattr(cluster, kind.mode_field) if cluster else None,
        paused=policy.paused,
        objections=list(filter(None, objections)),
        cap=cap if is_capped(member, requested) else None,
    )


def taint_cap_usage(
    of_hub: Thresholds,
    tainted: set[MemberKey],
    closed_by_hub: Collection[MemberKey],
    members: int,
    *,
    for_closed_member: bool = False,
) -> CapUsage:
    """Members that their hub has closed must not keep our taint off an open one, so they do not count against it.

    They do count against each other: a hub that loses its network closes them all, and our taints outlast its own.
    """
    if for_closed_member:
        return CapUsage(of_hub.max_tainted_percent, len(tainted), members, for_closed_member=True)
    return CapUsage(of_hub.max_tainted_percent, len(tainted.difference(closed_by_hub)), members, len(closed_by_hub))


def is_capped(member: Member, requested: bool) -> bool:
    """Holds and changes of effect count toward the cap, but it does not stop them."""
    return not requested and not member.tainted


def cannot_see(cluster: Cluster, policy: Policy) -> Objection | None:
    blinding = (Problem.CANNOT_SEE, Problem.READYZ_FAILS)
    causes = [check["detail"] for check in cluster.checks if check.get("code") in blinding]
    if not cluster.was_judged_lately(policy):
        causes = ["No worker has judged it lately."]
    if not causes:
        return None
    return Objection(Code.CANNOT_SEE, f"Nothing is deleted while we cannot see the cluster. {causes[0]}")


def hub_unreadable(hub: Cluster, policy: Policy) -> Objection | None:
    if policy.is_fresh(hub.members_read_at):
        return None
    message = f"We cannot read the members of the hub {hub}, so no taint goes on or comes off there. Its page says why."
    return Objection(Code.HUB_UNREADABLE, message)


def unanswered(*target_ids: int) -> QuerySet[Action]:
    """Requests that have gone out, or may have, with no known outcome."""
    return Action.objects.filter(target__in=target_ids, outcome=Outcome.PENDING, sent_at__isnull=False)
