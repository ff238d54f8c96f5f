"""What is free on each node, indexed to find all the nodes that lack an amount at once."""

from collections.abc import Sequence
from copy import copy

from scheduling.kinds.common.quantities import Amounts
from scheduling.rules.usage import NodeUsage
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, set_of, union


class FreeResources:
    def __init__(self, by_position: list[Amounts]) -> None:
        # Forks share these two, so a change replaces them.
        self._indexed = by_position
        self._indexes: dict[str, NodesByAmount] = {}
        self._changes: dict[int, Amounts] = {}
        self.changed: NodeSet = 0  # The indexes are out of date for these nodes.
        self.history: list[int] = []  # The node of each change, for those who follow them.

    def __getitem__(self, position: int) -> Amounts:
        return self._changes.get(position) or self._indexed[position]

    def fork(self) -> "FreeResources":
        fork = copy(self)
        fork._changes, fork.history = self._changes.copy(), self.history.copy()
        return fork

    def take(self, position: int, requests: Amounts) -> None:
        """A negative amount is given back."""
        free = self._changes[position] = self[position].copy()
        for name, amount in requests.items():
            free[name] = free.get(name, 0) - amount
        self.changed |= 1 << position
        self.history.append(position)

    def extend(self, added: Sequence[Amounts]) -> None:
        self._indexed, self._indexes = [*self._indexed, *added], {}

    def by_amount(self, resource: str) -> NodesByAmount:
        """As of the last `refresh`."""
        if resource not in self._indexes:
            self._indexes[resource] = NodesByAmount([free.get(resource, 0) for free in self._indexed])
        return self._indexes[resource]

    def short_of(self, resource: str, amount: int) -> NodeSet:
        since = set_of(position for position, free in self._changes.items() if free.get(resource, 0) < amount)
        return self.by_amount(resource).below(amount) & ~self.changed | since

    def refresh(self) -> bool:
        """Bring the indexes up to date, and say whether anything had changed. Too slow to do for each replica."""
        if not self._changes:
            return False
        self._indexed = [self._changes.get(position, free) for position, free in enumerate(self._indexed)]
        self._indexes, self._changes, self.changed = {}, {}, 0
        return True


class ReclaimableResources:
    """What the nodes that a state starts with would have free without their pods below some priority."""

    def __init__(self, nodes: Sequence[NodeUsage], free: FreeResources) -> None:
        self._nodes = nodes
        self._free = free
        self._lower: dict[int, list[list[Amounts]]] = {}  # By priority and node, the requests of such pods.
        self._indexes: dict[tuple[int, str], NodesByAmount] = {}

    def short_of(self, requests: Amounts, priority: int) -> NodeSet:
        return union(self._index(priority, name).below(amount) for name, amount in requests.items() if amount > 0)

    def _index(self, priority: int, resource: str) -> NodesByAmount:
        if priority not in self._lower:
            self._lower[priority] = [
                [pod.requests for pod in each.pods if pod.spec.priority < priority] for each in self._nodes
            ]
        if (priority, resource) not in self._indexes:
            self._indexes[priority, resource] = NodesByAmount(
                self._free[position].get(resource, 0) + sum([each.get(resource, 0) for each in lower])
                for position, lower in enumerate(self._lower[priority])
            )
        return self._indexes[priority, resource]
