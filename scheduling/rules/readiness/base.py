"""What the checks read, and what they answer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from scheduling.kinds.lease import Lease, LeaseSpec
from scheduling.kinds.node import Node
from scheduling.kinds.pod import Pod
from scheduling.rules.text import pluralize
from scheduling.rules.timers import LeaseTimer, Timers
from scheduling.rules.usage import ClusterUsage

DEFAULT_MIN_READY_PERCENT = 50
DEFAULT_STALLED_AFTER_SECONDS = 120


class State(StrEnum):
    """Worst first."""

    NOT_READY = "not_ready"
    UNKNOWN = "unknown"
    DEGRADED = "degraded"
    READY = "ready"


class Problem(StrEnum):
    """Why a check does not pass."""

    CANNOT_SEE = "cannot_see"
    SECOND_CONTEXT = "second_context"
    READYZ_FAILS = "readyz_fails"
    HUB_REPORTS = "hub_reports"
    MEMBERS_UNREADABLE = "members_unreadable"
    LEASE_STOPPED = "lease_stopped"
    WEBHOOK_DOWN = "webhook_down"
    PRESSURE = "pressure"
    NODES_NOT_READY = "nodes_not_ready"
    NO_USABLE_NODE = "no_usable_node"
    NOT_SCHEDULING = "not_scheduling"
    NOT_STARTING = "not_starting"
    ZONE_LOST = "zone_lost"
    GPUS_LOST = "gpus_lost"


LOSSES = (Problem.ZONE_LOST, Problem.GPUS_LOST)


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    state: State  # What this check alone says of the cluster.
    detail: str
    code: Problem | None = None  # None if it passes.
    subject: str = ""  # Tells it from others with its code: the zone that is lost.
    since: datetime | None = None  # When the trouble began.
    evidence: tuple[str, ...] = ()  # What we saw, a line each.
    advice: str = ""  # What to do.
    checked: bool = True  # False if it could not be made. It then says nothing against the cluster.
    needs: tuple[str, ...] = ()  # If not checked: the keys of the access features that it reads.
    grant: str = ""  # Shell commands that grant those of them that are off.


def not_checked(name: str, why: str, *, needs: Sequence[str] = ()) -> Check:
    return Check(name, State.READY, f"Not checked: {why}", checked=False, needs=tuple(needs))


@dataclass(frozen=True, slots=True)
class HubReport:
    """What a freshly read hub says of a member."""

    hub: str
    condition: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class WaitingPods:
    """What the unschedulable pods say about the nodes."""

    count: int = 0
    long: Sequence[Pod] = ()  # Those that have waited for 10 minutes.
    for_parked_node: str = ""  # One that has waited for 15 minutes, and would fit a node that is shut down.

    @property
    def namespaces(self) -> set[str]:
        """In which one has waited for 10 minutes."""
        return {pod.namespace for pod in self.long}


@dataclass(frozen=True, slots=True)
class Evidence:
    blind: str = ""  # Why we cannot see the cluster. The facts from `nodes` on then do not count.
    readyz_failure: str = ""
    hub_reports: Sequence[HubReport] = ()
    seen_well_by: str = ""  # While we are blind: another context for the cluster, through which it takes work.
    nodes: Collection[Node] = ()
    seen_ready: Collection[str] = ()  # The uids of nodes that have been usable.
    waiting: WaitingPods = WaitingPods()
    leases: Mapping[Lease, LeaseSpec | None] = field(default_factory=dict)  # Those that exist. None if forbidden.
    lease_timers: Mapping[str, LeaseTimer] = field(default_factory=dict)  # By name. With one look there are none.
    is_hub: bool = False
    members_problem: str = ""  # Why a hub's members cannot be read.
    cluster_usage: ClusterUsage | None = None  # With the snapshot, for checks that read more than nodes.
    unread: Mapping[str, str] = field(default_factory=dict)  # Kinds that cannot be read, each with the cause.
    not_starting: Mapping[str, str] = field(default_factory=dict)  # Nodes that do not start pods, each with why.
    stalled_after: timedelta = timedelta(seconds=DEFAULT_STALLED_AFTER_SECONDS)
    timers: Timers = field(default_factory=Timers)


@dataclass(frozen=True, slots=True)
class StalledNode:
    """A Ready node that does not start pods."""

    since: datetime
    detail: str


@dataclass(frozen=True, slots=True)
class NodeCount:
    nodes: list[Node]  # Those that count, and the cordoned ones that otherwise would.
    starting: list[Node]
    parked: list[Node]
    tainted_briefly: list[Node]  # Among `nodes`, and still taken for usable.
    unusable: dict[str, str]  # Among `nodes`. Each name with why, worded to follow "is".
    since: datetime | None  # When the first of those failed.

    def with_room(self) -> Iterator[Node]:
        """Those that are usable and not cordoned."""
        return (node for node in self.nodes if node.name not in self.unusable and not node.cordoned)

    @property
    def has_room(self) -> bool:
        return any(self.with_room())


@dataclass(frozen=True, slots=True)
class CheckInputs:
    evidence: Evidence
    now: datetime
    min_ready_percent: int
    count: NodeCount
    stalled_nodes: Mapping[str, StalledNode] = field(default_factory=dict)

    @property
    def nodes(self) -> list[Node]:
        return self.count.nodes

    @property
    def runs_pods(self) -> bool:
        """False for a hub without nodes, which the checks of pods and nodes pass over."""
        return bool(self.nodes or self.count.starting) or not self.evidence.is_hub

    def stalled_since(self, key: str, *, began: datetime | None = None) -> datetime | None:
        """Times the evidence named `key`. Gives its start once it has stood for `stalled_after_seconds`."""
        return self.evidence.timers.expired(key, self.evidence.stalled_after, now=self.now, began=began)


@dataclass(frozen=True, slots=True)
class Readiness:
    state: State
    checks: tuple[Check, ...]
    recovering: bool = False  # Whether this moment counts toward lifting a taint.
    not_starting: Mapping[str, str] = field(default_factory=dict)  # As in `Evidence`.
    onset: datetime | None = None  # When the state began, if the cluster's own timestamps tell.

    @property
    def losses(self) -> tuple[str, ...]:
        """A whole zone, or every GPU node."""
        return tuple(check.detail for check in self.checks if check.code in LOSSES)

    @property
    def reasons(self) -> list[str]:
        """Worst first. A ready cluster gives what makes it so."""
        ordered = sorted(self.checks, key=lambda check: list(State).index(check.state))
        if failed := [check.detail for check in ordered if check.state is not State.READY]:
            return failed
        passed = [check for check in ordered if check.checked]
        return [next((check for check in passed if check.name == "Nodes"), passed[-1]).detail]


def share(part: int, whole: int, noun: str = "node") -> str:
    return f"{part:,} of {pluralize(whole, noun)} {'is' if part == 1 else 'are'}"
