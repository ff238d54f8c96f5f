"""Refuses cordoned nodes."""

from scheduling.kinds.node import CORDON
from scheduling.rules.selectors import tolerated
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodesets import NodeSet


class NodeUnschedulable(Filter):
    cause = Cause.CORDON
    node_local = True

    def pre_filter(self) -> bool:
        return bool(self.state.nodes.cordoned) and not tolerated(CORDON, self.pod_set.spec.tolerations)

    def filter(self) -> NodeSet:
        return self.state.nodes.cordoned

    def obstacles(self, position: int) -> list[str]:
        return ["is cordoned"]

    def describe(self, among: NodeSet) -> str:
        return "is cordoned"
