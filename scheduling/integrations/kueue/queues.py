"""One snapshot's queues: where each Workload stands, and the quota that is in use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from scheduling.integrations.kueue.cluster_queue import CLUSTER_QUEUES, COHORTS, ClusterQueue, FlavorResource
from scheduling.integrations.kueue.demand import Demand
from scheduling.integrations.kueue.flavor_assigner import FlavorAssigner
from scheduling.integrations.kueue.local_queue import LOCAL_QUEUES
from scheduling.integrations.kueue.quota_tree import QuotaTree
from scheduling.integrations.kueue.resource_flavor import FLAVORS
from scheduling.integrations.kueue.workload import WORKLOADS, Workload
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.namespace import NAMESPACES
from scheduling.rules.selectors import flattened, matches
from scheduling.rules.text import first_few, sentence
from scheduling.simulator.results import Cause

KINDS: tuple[Kind[Any], ...] = (CLUSTER_QUEUES, LOCAL_QUEUES, FLAVORS, COHORTS, WORKLOADS)


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: Cause  # UNKNOWN if we cannot tell whether it is one.
    sentence: str


@dataclass(frozen=True, slots=True)
class Route:
    """Where a LocalQueue leads."""

    queue: str  # The ClusterQueue's name. If the LocalQueue does not exist, that one's `namespace/name`.
    obstacle: Obstacle | None = None  # What holds back all that is sent there.


class Queues:
    """All of `KINDS` must be fresh in the snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.cluster_queues = snapshot.of(CLUSTER_QUEUES) or {}
        self.flavors = snapshot.of(FLAVORS) or {}
        self.workloads = (snapshot.of(WORKLOADS) or {}).values()
        self.holding: defaultdict[str, list[Workload]] = defaultdict(list)  # By the ClusterQueue whose quota it is.
        for each in self.workloads:
            if each.reservation:
                self.holding[each.reservation.cluster_queue].append(each)
        self.unused = QuotaTree(self.cluster_queues.values(), snapshot.of(COHORTS) or {})
        self.tree = self.unused.fork()
        for queue in self.cluster_queues.values():
            self.tree.charge(queue.name, self._usage(queue))
        self._routes: dict[tuple[str, str], Route] = {}
        self._assigners: dict[str, FlavorAssigner] = {}

    def _usage(self, queue: ClusterQueue) -> Counter[FlavorResource]:
        """The queue's status trails its Workloads, but also counts any that we cannot decode."""
        summed: Counter[FlavorResource] = Counter()
        for each in self.holding[queue.name]:
            summed.update(each.reservation.usage if each.reservation else {})
        return summed | Counter(queue.reserved)

    @cached_property
    def waiting(self) -> list[Workload]:
        """Those without quota, in the order in which their queues take them."""
        return sorted((each for each in self.workloads if not each.reservation), key=attrgetter("rank"))

    @cached_property
    def lines(self) -> dict[str, list[Workload]]:
        """By ClusterQueue, those that it is trying to admit."""
        lines: defaultdict[str, list[Workload]] = defaultdict(list)
        for each in self.waiting:
            route = self.route(each.namespace, each.local_queue)
            if each.active and not each.backing_off and not route.obstacle:
                lines[route.queue].append(each)
        return dict(lines)

    @cached_property
    def rewritten(self) -> set[str]:
        return {name for each in self.workloads for name in each.rewritten}

    @cached_property
    def awaits_ready_pods(self) -> bool:
        """Whether `waitForPodsReady.blockAdmission` is holding every queue back."""
        return any(each.message.startswith("waiting for all admitted workloads") for each in self.waiting)

    def undecoded(self, *kinds: Kind[Any]) -> set[str]:
        """Their keys."""
        plurals = {kind.plural for kind in kinds}
        odd = (each for each in self.snapshot.unreadable if each.kind in plurals)
        return {f"{each.namespace}/{each.name}".removeprefix("/") for each in odd}

    def assigner(self, name: str) -> FlavorAssigner:
        """Only for a queue that has no obstacle."""
        if name not in self._assigners:
            self._assigners[name] = FlavorAssigner(self.cluster_queues[name], self.flavors)
        return self._assigners[name]

    def relatives(self, name: str) -> list[ClusterQueue]:
        """The queue, and those with which it shares quota."""
        roots = self.tree.roots
        names = [each for each in roots if roots[each] == roots[name]] if name in roots else [name]
        return [self.cluster_queues[each] for each in names]

    def route(self, namespace: str, local_queue: str) -> Route:
        if (route := self._routes.get((namespace, local_queue))) is None:
            route = self._routes[namespace, local_queue] = self._route(namespace, local_queue)
        return route

    def _route(self, namespace: str, name: str) -> Route:
        key = f"{namespace}/{name}"
        if not name:
            return Route(key, Obstacle(Cause.INADMISSIBLE, "It names no LocalQueue."))
        if (local := (self.snapshot.of(LOCAL_QUEUES) or {}).get(key)) is None:
            return Route(key, self._absent("LocalQueue", LOCAL_QUEUES, key))
        if obstacle := self.obstacle_of(local.cluster_queue):
            return Route(local.cluster_queue, obstacle)
        if local.stopped:
            return Route(local.cluster_queue, Obstacle(Cause.QUEUE_STOPPED, f"The LocalQueue {key} is stopped."))
        return Route(local.cluster_queue, self._unselected(self.cluster_queues[local.cluster_queue], namespace))

    def obstacle_of(self, name: str) -> Obstacle | None:
        """Why a ClusterQueue admits nothing."""
        if (queue := self.cluster_queues.get(name)) is None:
            return self._absent("ClusterQueue", CLUSTER_QUEUES, name)
        if queue.stopped:
            return Obstacle(Cause.QUEUE_STOPPED, f"The ClusterQueue {name} is stopped.")
        inactive = f"The ClusterQueue {name} is inactive."
        for flavor in (flavor for group in queue.groups for flavor in group.flavors if flavor not in self.flavors):
            absent = self._absent("ResourceFlavor", FLAVORS, flavor)
            return absent if absent.cause is Cause.UNKNOWN else Obstacle(absent.cause, f"{inactive} {absent.sentence}")
        if name in self.tree.in_cycle:
            return Obstacle(Cause.INADMISSIBLE, f"{inactive} The cohorts above it form a cycle.")
        return Obstacle(Cause.INADMISSIBLE, f"{inactive} {sentence(queue.inactive)}") if queue.inactive else None

    def _absent(self, title: str, kind: Kind[Any], key: str) -> Obstacle:
        if key in self.undecoded(kind):
            return Obstacle(Cause.UNKNOWN, f"The {title} {key} could not be read.")
        return Obstacle(Cause.INADMISSIBLE, f"The {title} {key[:320]} does not exist.")

    def _unselected(self, queue: ClusterQueue, namespace: str) -> Obstacle | None:
        selector = flattened(queue.namespace_selector)
        found = (self.snapshot.of(NAMESPACES) or {}).get(namespace)
        if selector and found is None:
            return Obstacle(Cause.UNKNOWN, f"The labels of the namespace {namespace} could not be read.")
        if matches(selector, found.labels if found else {}):
            return None
        return Obstacle(Cause.INADMISSIBLE, f"The ClusterQueue {queue.name} does not select the namespace {namespace}.")

    def doubt_about_cohort(self, name: str) -> str:
        odd = self._undecoded_quota if self.cluster_queues[name].cohort else ""
        return odd and f"The quota of its cohort is unknown, since {odd} could not be read."

    @cached_property
    def _undecoded_quota(self) -> str:
        return first_few(self.undecoded(CLUSTER_QUEUES, COHORTS))

    def doubt_about(self, name: str, demands: Sequence[Demand]) -> str:
        """Why our count of the quota or of the demands could be wrong, or nothing."""
        if self.rewritten:
            asked = {resource for demand in demands for resource in demand.totals}
            if names := self.rewritten & (asked | self.assigner(name).covered):
                return f"Kueue is configured to count {first_few(names)} in a way that we cannot see."
        return self.doubt_about_cohort(name)

    def never_admits(self, name: str, demands: Sequence[Demand]) -> str:
        """Why the ClusterQueue would not admit these even if nothing else ran, or nothing."""
        assigner = self.assigner(name)
        found = assigner.assign(demands, self.unused)
        if not found.fits and found.has_choice and len(demands) > 1:
            # With some quota in use, an earlier pod set may get another flavor, and leave room for a later one.
            alone = (assigner.assign([each], self.unused) for each in demands)
            found = next((each for each in alone if not each.fits), assigner.assign((), self.unused))
        if found.shortfalls:
            return f"It needs {found.lacking(f'the ClusterQueue {name} can never have more than {{}}')}."
        return found.mismatch
