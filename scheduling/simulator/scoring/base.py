"""What a scorer must do. Like a filter, it judges all nodes at once: the nodes with one score are one set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, TypeVar

from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.state.nodesets import NodeSet

MAX_SCORE = 100

N = TypeVar("N", int, float)
Levels = dict[N, NodeSet]  # The nodes for each value. No node is in two sets, and no set is empty.


class Scorer(ABC):
    weight: ClassVar[int]  # In kube-scheduler's default profile.

    def __init__(self, cycle: SchedulingCycle) -> None:
        self.state = cycle.state
        self.pod_set = cycle.pod_set

    @abstractmethod
    def pre_score(self) -> bool:
        """Work out what `score` needs. Return False if all nodes would get the same score."""

    @abstractmethod
    def score(self, passing: NodeSet) -> Levels[int]:
        """From 0 to `MAX_SCORE`, for all of these nodes."""

    def reserve(self, position: int) -> None:  # noqa: B027
        """Account for a replica that was placed on this node."""


def merged(pairs: Iterable[tuple[N, NodeSet]]) -> Levels[N]:
    levels: Levels[N] = {}
    for value, nodes in pairs:
        if nodes:
            levels[value] = levels[value] | nodes if value in levels else nodes
    return levels


def added(one: Levels[N], other: Levels[N]) -> Levels[N]:
    """For the nodes that both have."""
    levels: Levels[N] = {}
    for a, these in one.items():
        for b, those in other.items():
            if both := these & those:
                levels[a + b] = levels[a + b] | both if a + b in levels else both
    return levels


def raised(levels: Levels[int], nodes: NodeSet, amount: int) -> Levels[int]:
    result = levels.copy()
    moving = [(value, both) for value, those in levels.items() if (both := those & nodes)]
    for value, both in moving:
        result[value] ^= both
        result[value + amount] = result.get(value + amount, 0) | both
    for value, _ in moving:
        if not result[value]:
            del result[value]
    return result


def normalized(levels: Levels[int], passing: NodeSet, scale: Callable[[int, int, int], int]) -> Levels[int]:
    """`scale` gets a value, and the lowest and the highest of the nodes that pass."""
    if not (present := {value: both for value, nodes in levels.items() if (both := nodes & passing)}):
        return {}
    lowest, highest = min(present), max(present)
    return merged([(scale(value, lowest, highest), nodes) for value, nodes in present.items()])


def share_of_highest(value: int, lowest: int, highest: int) -> int:
    return MAX_SCORE * value // highest if highest else 0
