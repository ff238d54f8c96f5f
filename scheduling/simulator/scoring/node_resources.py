"""Prefers nodes with much cpu and memory left (LeastAllocated), and an even share of both (BalancedAllocation)."""

from functools import lru_cache
from math import inf

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container, PodSpec, ResourceRequirements
from scheduling.kinds.common.quantities import Amounts, Quantities
from scheduling.kinds.common.requests import pod_requests
from scheduling.kinds.pod import Pod, pack_resources, unpack_resources
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.caveats import minor_version
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scoring.base import MAX_SCORE, Levels
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet

# LeastAllocated takes a container with no such request to ask for this much, so that such pods do not pile up.
_NON_ZERO: Quantities = {"cpu": "100m", "memory": "200Mi"}
_SKIPS_BEST_EFFORT_SINCE = 33  # From Kubernetes 1.33, BalancedAllocation leaves out a pod with no requests.

_Pair = tuple[int, int]  # Of cpu and memory.


class NodeResources:
    """Both scores have weight 1 and are not normalized, so a node's sum stands until its own pods change."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._skips_best_effort = (minor_version(state.snapshot.version) or inf) >= _SKIPS_BEST_EFFORT_SINCE
        self._by_node: dict[int, tuple[list[Pod], _Pair]] = {}
        self._by_pod_set: dict[int, tuple[PodSet, _Pair]] = {}
        self._tables: dict[tuple[_Pair, _Pair], _Table] = {}  # By a pod's requests, and what is assumed beyond them.

    def scores(self, cycle: SchedulingCycle, passing: NodeSet) -> Levels[int]:
        """For at least these nodes."""
        key = _pair(cycle.pod_set.requests), self._assumed_for(cycle.pod_set)
        history = self._state.free.history
        if key not in self._tables:
            self._tables[key] = _Table(len(history))
        table = self._tables[key]
        for position in history[table.seen :]:
            table.forget(position)
        table.seen = len(history)
        unknown = passing & ~table.known
        while unknown:
            position = unknown.bit_length() - 1
            unknown ^= 1 << position
            table.put(position, self._score(position, *key, cycle.unbound[position]))
        return table.levels

    def _score(self, position: int, requests: _Pair, assumed: _Pair, unbound: int) -> int:
        state = self._state
        more_cpu, more_memory = self._assumed_on(position)
        for replica in state.pods.replicas_on(position):
            cpu, memory = self._assumed_for(replica)
            more_cpu, more_memory = more_cpu + cpu, more_memory + memory
        sizes, free = state.nodes[position].allocatable, state.free[position]
        left, shares = 0, []
        for name, request, extra in (
            ("cpu", requests[0], more_cpu + assumed[0] * (unbound + 1)),
            ("memory", requests[1], more_memory + assumed[1] * (unbound + 1)),
        ):
            if size := sizes.get(name):
                rest = free.get(name, 0) - request
                left += (rest - extra) * MAX_SCORE // size if rest > extra else 0
                shares.append((size - rest) / size if rest > 0 else 1)
        least_allocated = left // (len(shares) or 1)
        if self._skips_best_effort and not any(requests):
            return least_allocated
        return least_allocated + int((1 - (abs((shares[0] - shares[1]) / 2) if len(shares) == 2 else 0)) * MAX_SCORE)

    def _assumed_on(self, position: int) -> _Pair:
        """For the pods of a node. The state replaces their list when they change."""
        pods = self._state.pods_on(position)
        if position not in self._by_node or self._by_node[position][0] is not pods:
            checkpoint()
            pairs = [_assumed(pod.packed_resources) for pod in pods]
            self._by_node[position] = pods, (sum([pair[0] for pair in pairs]), sum([pair[1] for pair in pairs]))
        return self._by_node[position][1]

    def _assumed_for(self, pod_set: PodSet) -> _Pair:
        if id(pod_set) not in self._by_pod_set:
            self._by_pod_set[id(pod_set)] = pod_set, _assumed(pack_resources(pod_set.spec))
        return self._by_pod_set[id(pod_set)][1]


class _Table:
    """The scores of the nodes that have not changed since they were scored."""

    def __init__(self, seen: int) -> None:
        self.seen = seen  # Of the state's changes.
        self.levels: Levels[int] = {}
        self.known: NodeSet = 0
        self._by_node: dict[int, int] = {}

    def put(self, position: int, score: int) -> None:
        self._by_node[position] = score
        self.levels[score] = self.levels.get(score, 0) | 1 << position
        self.known |= 1 << position

    def forget(self, position: int) -> None:
        if (score := self._by_node.pop(position, None)) is not None:
            self.known ^= 1 << position
            self.levels[score] ^= 1 << position
            if not self.levels[score]:
                del self.levels[score]


def _pair(amounts: Amounts) -> _Pair:
    return amounts.get("cpu", 0), amounts.get("memory", 0)


@lru_cache(8192)
def _assumed(packed: bytes) -> _Pair:
    """How much more than its requests a pod counts for."""
    spec = unpack_resources(packed)
    assumed, real = _pair(pod_requests(_with_non_zero(spec))), _pair(pod_requests(spec))
    return assumed[0] - real[0], assumed[1] - real[1]


def _with_non_zero(spec: PodSpec) -> PodSpec:
    def filled(container: Container) -> Container:
        requests = container.resources.requests if container.resources else None
        return replace(container, resources=ResourceRequirements(_NON_ZERO | (requests or {})))

    containers, init_containers = (tuple(map(filled, each)) for each in (spec.containers, spec.init_containers))
    return replace(spec, containers=containers, init_containers=init_containers)
