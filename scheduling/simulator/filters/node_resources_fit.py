"""Refuses nodes that have less free than the pod requests."""

from collections.abc import Iterator, Sequence
from math import ceil

from scheduling.kinds.common.quantities import Amounts, format_quantity
from scheduling.kinds.pod import Pod
from scheduling.rules.text import join_and
from scheduling.simulator.filters.base import Cost, Excess, Filter, Remedy
from scheduling.simulator.filters.lower_requests import lower_requests, lowering_advice, with_requests
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, union


class NodeResourcesFit(Filter):
    cause = Cause.RESOURCES
    node_local = True
    checks_room = True

    def pre_filter(self) -> bool:
        self._requests = {name: amount for name, amount in sorted(self.pod_set.requests.items()) if amount > 0}
        self.short = self._find_short()  # For each resource, the nodes that lack it.
        return True

    def filter(self) -> NodeSet:
        return union(self.short.values())

    def available(self, position: int) -> Amounts:
        """What a node can give this pod."""
        return self.state.free[position]

    def obstacles(self, position: int) -> list[str]:
        return [self._obstacle(position, name, lack) for name, lack in self._lacking(self.available(position)).items()]

    def describe(self, among: NodeSet) -> str:
        short = {name: nodes & among for name, nodes in self.short.items() if nodes & among}
        everywhere = [name for name, nodes in short.items() if nodes == among]
        gaps = [
            "no pod slot" if name == "pods" else f"less than {format_quantity(name, self._requests[name])} {name}"
            for name in everywhere or short
        ]
        return f"has {join_and(gaps) if everywhere else ' or '.join(gaps)} free"

    def reserve(self, position: int) -> None:
        self.state.free.take(position, self._requests)
        self._recheck(position)

    def unresolvable(self) -> NodeSet:
        return 0

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess]:
        lacking = self._lacking(self.available(position))
        return [Excess(lack, [pod.requests.get(name, 0) for pod in pods]) for name, lack in lacking.items()]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        self._recheck(position)

    def closest(self, among: NodeSet) -> int:
        """The node that can give the largest share of the request."""
        low, high = 0.0, 1.0
        for _ in range(12):
            share = (low + high) / 2
            part = {name: ceil(amount * share) for name, amount in self._requests.items()}
            if nodes := among & ~union(self._short_of(part).values()):
                among, low = nodes, share
            else:
                high = share
        for nodes in self.short.values():  # Of those that tie, one that lacks fewer things.
            among = among & ~nodes or among
        return self.state.emptiest(among)

    def remedies(self, among: NodeSet, count: int) -> Iterator[Remedy]:
        """The smallest cuts in requests. One to under half is less likely to be acceptable than other changes."""
        requests = self._requests
        for lower in lower_requests(requests, lambda asked: union(self._short_of(asked).values()), among, count):
            cost = Cost.LOW if all(2 * amount >= requests[name] for name, amount in lower.items()) else Cost.HIGH
            yield Remedy(lowering_advice(requests, lower), with_requests(self.pod_set, lower), cost)

    def _by_amount(self, resource: str) -> NodesByAmount:
        return self.state.free.by_amount(resource)

    def _find_short(self) -> dict[str, NodeSet]:
        return {name: self.state.free.short_of(name, amount) for name, amount in self._requests.items()}

    def _short_of(self, requests: Amounts) -> dict[str, NodeSet]:
        """For other amounts of the same resources, going by the indexes."""
        return {name: self._by_amount(name).below(amount) for name, amount in requests.items()}

    def _recheck(self, position: int) -> None:
        lacking, node = self._lacking(self.available(position)), 1 << position
        for name, nodes in self.short.items():
            self.short[name] = nodes | node if name in lacking else nodes & ~node

    def _lacking(self, available: Amounts) -> Amounts:
        return {name: gap for name, amount in self._requests.items() if (gap := amount - available.get(name, 0)) > 0}

    def _obstacle(self, position: int, resource: str, lack: int) -> str:
        return "has no free pod slot" if resource == "pods" else f"lacks {format_quantity(resource, lack)} {resource}"
