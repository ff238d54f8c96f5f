"""Refuses nodes that would not run a pod. The scheduler has no such filter, so only fit asks for it."""

from collections.abc import Iterator

from scheduling.rules.node_health import failure_taints
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodesets import NodeSet, members, union


class NodeUsable(Filter):
    cause = Cause.UNUSABLE_NODES
    node_local = True
    reviews = True

    def pre_filter(self) -> bool:
        # A DaemonSet is meant for every node, and may be what mends one.
        self._failures = {} if self.pod_set.per_node else self.state.failures
        if not self._failures:
            return False
        # Where a taint keeps the pod off anyway, that says it all.
        self._unusable = self.state.unusable & ~union(self.state.nodes.untolerated(self.pod_set.spec).values())
        self._open: NodeSet = 0  # Those that the scheduler could have picked.
        return bool(self._unusable)

    def filter(self) -> NodeSet:
        return self._unusable

    def obstacles(self, position: int) -> list[str]:
        return [f"is {self._failures[position]}"]

    def describe(self, among: NodeSet) -> str:
        return f"is not usable ({first_few({self._failures[position] for position in members(among)})})"

    def review(self, choices: NodeSet) -> None:
        self._open |= choices & self._unusable

    def caveats(self) -> Iterator[Caveat]:
        nodes = (self.state.nodes[position] for position in members(self._open))
        # A node that is not Ready and has no taint is about to get one.
        if names := [node.name for node in nodes if node.ready or failure_taints(node)]:
            title = self.pod_set.title
            sentence = f"The scheduler may bind {title} to nodes that would not run it: {first_few(names)}."
            yield Caveat(sentence, voids_yes=True)
