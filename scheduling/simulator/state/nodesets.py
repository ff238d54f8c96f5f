"""Sets of nodes as the bits of one integer, so that a filter judges thousands of nodes in a few operations."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate
from operator import or_

NodeSet = int  # Bit n is the node at position n. `~nodes` is every other node, without an upper bound.


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def set_of(positions: Iterable[int]) -> NodeSet:
    return union(1 << position for position in positions)


def has(nodes: NodeSet, position: int) -> bool:
    return bool(nodes >> position & 1)


def first(nodes: NodeSet) -> int:
    return (nodes & -nodes).bit_length() - 1


def nth(nodes: NodeSet, index: int) -> int:
    """Counting from 0, in the order of positions."""
    return bisect_left(range(nodes.bit_length()), index + 1, key=lambda at: (nodes & (2 << at) - 1).bit_count())


def members(nodes: NodeSet) -> Iterator[int]:
    digits = bin(nodes)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


class NodesByAmount:
    """Nodes sorted by one amount each, to find all those below a bound at once."""

    def __init__(self, amounts: Iterable[int]) -> None:
        equal: dict[int, NodeSet] = {}
        for position, amount in enumerate(amounts):
            equal[amount] = equal.get(amount, 0) | 1 << position
        self._amounts = sorted(equal)
        self._below = list(accumulate((equal[amount] for amount in self._amounts), or_, initial=0))

    def below(self, bound: float) -> NodeSet:
        return self._below[bisect_left(self._amounts, bound)]

    def highest(self, among: NodeSet) -> int:
        """The largest amount in a set that is not empty."""
        return self._amounts[bisect_left(self._below, True, key=lambda lower: not among & ~lower) - 1]
