"""The pods that wait for a node in a simulation, and when the scheduler would try them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.cycle import KNOWN_SCHEDULERS
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, members, set_of, union

_Key = tuple[object, ...]


def is_active(pod: Pod) -> bool:
    """Whether it would be tried though nothing has changed. One with a node is the successor of an evicted pod."""
    return bool(pod.node or pod.nominated_node) or not pod.unschedulable


def can_be_bound(pod: Pod) -> bool:
    spec = pod.spec
    return spec.scheduler_name in KNOWN_SCHEDULERS and not spec.scheduling_gates


@dataclass
class Siblings:
    """Waiting pods that the scheduler cannot tell apart, oldest first."""

    key: _Key
    pods: list[Pod]
    state: ClusterState

    @cached_property
    def allowed(self) -> NodeSet:
        """By labels and taints."""
        nodes, spec = self.state.nodes, self.pods[0].spec
        return nodes.selected_by(spec) & ~union(nodes.untolerated(spec).values())


class SchedulingQueue:
    """A refused pod is tried again only where something has opened since, or the scheduler would have bound it."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._source: tuple[object, object] = (None, None)
        self._groups: list[Siblings] = []
        self._tried: dict[_Key, int] = {}  # How long the state's `opened` was then.
        self._changes: dict[_Key, int] = {}  # And how many pods had come or gone.

    def due(self, priority: float) -> Iterator[tuple[Siblings, NodeSet]]:
        """Those of this priority or more that may now find a node, in the scheduler's order, with the nodes to try."""
        for group in self._in_order():
            if group.pods[0].spec.priority < priority:
                return
            if nodes := self._worth_trying(group):
                yield group, nodes

    def refuse(self, group: Siblings) -> None:
        self._tried[group.key], self._changes[group.key] = len(self._state.opened), len(self._state.free.history)

    def _worth_trying(self, group: Siblings) -> NodeSet:
        state, pod = self._state, group.pods[0]
        if group.key not in self._tried and is_active(pod):
            return state.nodes.all
        if affinity_terms(pod.spec) and len(state.free.history) > self._changes.get(group.key, 0):
            return state.nodes.all  # The pod that it must be near may have come.
        if not (opened := set_of(set(state.opened[self._tried.get(group.key, 0) :]))):
            return 0
        checkpoint()
        rules = hard_constraints(pod.spec) or affinity_terms(pod.spec) or anti_affinity_terms(pod.spec)
        if rules or pod.volumes or pod.spec.resource_claims:
            return state.nodes.all  # A pod that leaves one node can open another.
        opened &= group.allowed
        if pod.spec.preemption_policy == "Never" or pod.spec.priority <= state.pods.lowest_priority:
            opened = set_of(at for at in members(opened) if _holds(state, at, pod))
        if not opened:
            self.refuse(group)
        return opened

    def _in_order(self) -> list[Siblings]:
        state = self._state
        if self._source[0] is not state.waiting or self._source[1] is not state.nodes:
            self._source = state.waiting, state.nodes
            groups: dict[_Key, Siblings] = {}
            for pod in sorted(filter(can_be_bound, state.waiting), key=_turn):
                # An evicted pod's spec may stand for a pin to its own node.
                own = pod.name if pod.volumes or pod.nominated_node or pod.node else ""
                key = (pod.namespace, id(pod.spec), id(pod.labels), id(pod.requests), is_active(pod), own)
                groups.setdefault(key, Siblings(key, [], state)).pods.append(pod)
            self._groups = list(groups.values())
        return self._groups


def _turn(pod: Pod) -> tuple[object, ...]:
    """A nominated pod's room is kept for it against all of its priority."""
    return -pod.spec.priority, not pod.nominated_node, bool(pod.node), pod.created, pod.name


def _holds(state: ClusterState, position: int, pod: Pod) -> bool:
    free = state.free[position]
    return all(free.get(name, 0) >= amount for name, amount in pod.requests.items())
