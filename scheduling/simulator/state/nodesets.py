"""Sets of nodes as the bits of one integer, so that a filter judges thousands of nodes in a few operations."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import accumulate, repeat
from operator import lt, or_

NodeSet = int  # Bit n is the node at position n. `~nodes` is every other node, without an upper bound.

_SCANS_PER_INDEX = 16  # Sorting the nodes costs about as much as so many passes over them, and most questions need one.
_DIGITS = bytes.maketrans(b"\0\1", b"01")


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
    """Nodes with one amount each, to find all those below a bound at once."""

    def __init__(self, amounts: Iterable[int]) -> None:
        self._by_position = list(amounts)
        self._scans = 0

    def below(self, bound: float) -> NodeSet:
        if self._scans < _SCANS_PER_INDEX:
            self._scans += 1
            flags = bytes(map(lt, reversed(self._by_position), repeat(bound)))
            return int(b"0" + flags.translate(_DIGITS), 2)
        amounts, below = self._index
        return below[bisect_left(amounts, bound)]

    def highest(self, among: NodeSet) -> int:
        """The largest amount in a set that is not empty."""
        amounts, below = self._index
        return amounts[bisect_left(below, True, key=lambda lower: not among & ~lower) - 1]

    @cached_property
    def _index(self) -> tuple[list[int], list[NodeSet]]:
        """The different amounts in order, and the nodes below each."""
        self._scans = _SCANS_PER_INDEX
        equal: dict[int, NodeSet] = {}
        for position, amount in enumerate(self._by_position):
            equal[amount] = equal.get(amount, 0) | 1 << position
        amounts = sorted(equal)
        return amounts, list(accumulate((equal[amount] for amount in amounts), or_, initial=0))
