"""Runs the filters for one pod set, and keeps their results current as its replicas are placed."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduling.integrations import INTEGRATIONS
from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.caveats import Caveat, cluster_caveats, pod_caveats
from scheduling.simulator.filters import FILTERS
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, union


def with_added(built_in: Iterable[type[Filter]], added: Iterable[type[Filter]]) -> tuple[type[Filter], ...]:
    """A subclass takes the place of the filter that it extends. Any other filter goes last."""
    filters = {each: each for each in built_in}
    for each in added:
        base = next((base for base in filters if issubclass(each, base)), each)
        if not issubclass(each, filters.get(base, each)):
            raise TypeError(f"{each.__name__} and {filters[base].__name__} both replace {base.__name__}")
        filters[base] = each
    return tuple(filters.values())


ENABLED_FILTERS = with_added(FILTERS, (each for integration in INTEGRATIONS for each in integration.filters))
KNOWN_SCHEDULERS = {"default-scheduler", *(name for integration in INTEGRATIONS for name in integration.schedulers)}


def run_filters(state: ClusterState, pod_set: PodSet, filters: Iterable[type[Filter]], placed: int = 0) -> list[Filter]:
    """Those that apply to the pod set, each having judged the nodes."""
    return [each for kind in filters if (each := kind(state, pod_set, placed)).run()]


class SchedulingCycle:
    def __init__(
        self, state: ClusterState, pod_set: PodSet, placed: int = 0, filters: Iterable[type[Filter]] = ENABLED_FILTERS
    ) -> None:
        checkpoint()
        self.state = state
        self.pod_set = pod_set
        self.placed = placed  # With those of earlier cycles.
        self.unbound: Counter[int] = Counter()  # Its replicas by node that are not among the state's pods yet.
        self.among = state.nodes.all  # A caller may narrow where replicas go. The filters judge all nodes even so.
        self.filters = run_filters(state, pod_set, filters, placed)
        self._reviewers = [each for each in self.filters if each.reviews]

    @property
    def rejection(self) -> Diagnosis | None:
        """Why the pod is refused whatever the node."""
        for each in self.filters:
            if each.rejection:
                return each.rejection
        return None

    @property
    def passing(self) -> NodeSet:
        """The nodes that would take the next replica."""
        return 0 if self.rejection else self.passing_all_but(())

    def passing_all_but(self, ignored: Iterable[Filter]) -> NodeSet:
        return self.state.nodes.all & ~union([each.blocked for each in self.filters if each not in ignored])

    def reserve(self, *positions: int) -> None:
        """Place a replica on each of these nodes, and judge the nodes for the next."""
        checkpoint()
        self.placed += len(positions)
        for position in positions:
            self.unbound[position] += 1
        for each in self.filters:
            for position in positions:
                each.reserve(position)
            each.blocked = each.filter()

    def review(self, *, preempting: bool = False) -> None:
        """Show the filters that ask for it where the others would let the next replica go."""
        for each in self._reviewers:
            refused = [
                other.unresolvable() if preempting else other.blocked for other in self.filters if other is not each
            ]
            each.review(self.among & ~union(refused))

    def evict(self, position: int, pods: Sequence[Pod], replicas: Sequence[PodSet]) -> None:
        """Take pods off a node, and judge the nodes again. The last of them stand for these placed replicas."""
        self.bind()
        self.state.remove_pods(pods[: len(pods) - len(replicas)])
        for pod_set in replicas:
            self.state.remove_replica(pod_set, position)
        for each in self.filters:
            each.release(position, pods)
            each.blocked = each.filter()

    def bind(self) -> None:
        """Add the replicas so far to the state's pods, so that other cycles count them."""
        if self.unbound:
            self.state.pods.add_replicas(self.pod_set, self.unbound)
            self.unbound = Counter()

    def caveats(self) -> list[Caveat]:
        return [
            *pod_caveats(self.pod_set, KNOWN_SCHEDULERS),
            *(caveat for each in self.filters for caveat in each.caveats()),
            *cluster_caveats(self.state, self.pod_set),
        ]
