"""One read-only look at a fleet, for commands that have no database. Checks go by the objects' own times."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from scheduling.installed import FINDING_RULES, HUBS_WITH_CERTAIN_UIDS
from scheduling.integrations.hubs.findings import ambiguous_member
from scheduling.kinds.member import Member
from scheduling.kube.config.kubeconfig import Context
from scheduling.kube.observation import Observation
from scheduling.kube.reading import DEADLINE_SECONDS, Progress, read_all
from scheduling.rules.findings import devices_missing
from scheduling.rules.findings.base import Finding, FindingInputs, find
from scheduling.rules.findings.not_starting_pods import not_starting_pods
from scheduling.rules.losses import LOSS_NOTE, LossMemory
from scheduling.rules.matching import NO_CONTEXT, KnownCluster, KnownMember, match_members, name_for_member
from scheduling.rules.readiness import (
    DEFAULT_MIN_READY_PERCENT,
    Evidence,
    HubReport,
    Readiness,
    State,
    WaitingPods,
    judge,
    judge_by_hub,
)
from scheduling.rules.usage import ClusterUsage, compute_usage
from scheduling.simulator.queries.waiting_for_nodes import waiting_pods

Membership = tuple[str, Member]  # With the hub's name.


@dataclass(frozen=True, slots=True)
class ClusterView:
    name: str
    readiness: Readiness
    at: datetime
    memberships: list[Membership] = field(default_factory=list)
    cluster_usage: ClusterUsage | None = None
    problem: str = ""  # Why its usage is unknown.
    findings: list[Finding] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    duplicate_of: str | None = None
    is_hub: bool = False

    @property
    def is_only_a_hub(self) -> bool:
        """A hub without nodes hands work on, and runs none."""
        return self.is_hub and self.cluster_usage is not None and not self.cluster_usage.nodes

    @property
    def state(self) -> State:
        return self.readiness.state

    @property
    def reasons(self) -> list[str]:
        return self.readiness.reasons

    @property
    def hub(self) -> str | None:
        return self.memberships[0][0] if self.memberships else None

    @property
    def tainted(self) -> bool:
        return any(member.tainted for _, member in self.memberships)

    @property
    def accepting_work(self) -> bool | None:
        """With no timer to go by, a cluster that is not ready now takes no work."""
        if self.tainted or self.state is State.NOT_READY:
            return False
        return None if self.state is State.UNKNOWN else True


def poll_fleet(
    contexts: Iterable[Context],
    seconds: float = DEADLINE_SECONDS,
    progress: Progress = lambda: None,
    *,
    for_simulation: bool = True,
) -> list[ClusterView]:
    """Every context, and every hub member that has none, by name."""
    chosen = list(contexts)
    return _views(chosen, read_all(chosen, seconds, progress, for_simulation), datetime.now(UTC))


def _views(chosen: list[Context], observations: list[Observation], now: datetime) -> list[ClusterView]:
    first_with_uid: dict[object, int] = {}
    known = [
        KnownCluster(index, context.name, context.server, first_with_uid.setdefault(uid or index, index), uid)
        for index, (context, uid) in enumerate(zip(chosen, map(_uid, observations), strict=True))
    ]
    members = [
        (hub, member) for hub in known if hub.id == hub.stands_for for member in observations[hub.id].members or ()
    ]
    matches = match_members(
        [
            KnownMember(
                n,
                (hub.id, each.flavor),
                (each.name, each.alias),
                each.servers,
                uid=each.cluster_uid,
                uid_is_certain=each.flavor in HUBS_WITH_CERTAIN_UIDS,
            )
            for n, (hub, each) in enumerate(members)
        ],
        known,
    )
    memberships: defaultdict[int, list[Membership]] = defaultdict(list)
    doubts: defaultdict[int, list[Finding]] = defaultdict(list)
    views: dict[str, ClusterView] = {}
    taken = {each.name for each in known}
    for number, (hub, member) in enumerate(members):
        match = matches[number]
        if match.cluster is not None:
            memberships[match.cluster].append((hub.name, member))
        elif match.ambiguity:
            doubts[hub.id].append(
                ambiguous_member(member.namespace, member.name, match.ambiguity, tainted=member.tainted)
            )
        else:
            name = name_for_member(hub.name, member.namespace, member.name, member.alias, taken)
            taken.add(name)
            readiness = judge_by_hub(HubReport(hub.name, member.condition, member.message))
            views[name] = ClusterView(name, readiness, now, [(hub.name, member)], problem=NO_CONTEXT)
    for each in known:
        original = None if each.id == each.stands_for else known[each.stands_for].name
        views[each.name] = _view(
            each.name, observations[each.id], memberships[each.stands_for], doubts[each.id], original, now
        )
    return [views[name] for name in sorted(views)]


def _uid(observation: Observation) -> str:
    return observation.probe.discovery.uid if observation.probe else ""


def _view(
    name: str,
    observation: Observation,
    memberships: list[Membership],
    found: list[Finding],
    duplicate_of: str | None,
    now: datetime,
) -> ClusterView:
    # Reading a large fleet takes minutes, and by then the first clusters' Leases would look abandoned.
    now = observation.probe.at if observation.probe else now
    cluster_usage = compute_usage(observation.snapshot) if observation.snapshot else None
    if cluster_usage:
        groups = find(FINDING_RULES, FindingInputs(cluster_usage), now)
        found = [*found, *(finding for group in groups.values() for finding in group or ())]
    evidence = Evidence(
        blind=observation.problem,
        readyz_failure=observation.probe.readyz_failure if observation.probe else "",
        hub_reports=[HubReport(hub, member.condition, member.message) for hub, member in memberships],
        nodes=observation.snapshot.nodes.values() if observation.snapshot else (),
        waiting=waiting_pods(cluster_usage, {}, now) if cluster_usage else WaitingPods(),
        leases=observation.probe.leases if observation.probe else {},
        cluster_usage=cluster_usage,
        unread=observation.unread,
        is_hub=observation.is_hub,
        members_problem=observation.members_problem,
    )
    readiness = judge(evidence, min_ready_percent=DEFAULT_MIN_READY_PERCENT, now=now)
    if memory := evidence.timers.recall(LOSS_NOTE, LossMemory):
        found = [*found, *devices_missing.findings(memory.inventory)]
    if cluster_usage:
        found += not_starting_pods(cluster_usage, readiness.not_starting)
    cluster_usage = cluster_usage and cluster_usage.with_not_starting(readiness.not_starting)
    return ClusterView(
        name,
        readiness,
        now,
        memberships,
        cluster_usage,
        observation.problem,
        found,
        observation.unread,
        duplicate_of,
        observation.is_hub,
    )
