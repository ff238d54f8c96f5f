"""What a state keeps for the integration that allocates devices. It is empty in a cluster that has none."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod import Pod
from scheduling.rules.devices import device_slices, served_resources
from scheduling.rules.usage import ClusterUsage, NodeUsage
from scheduling.simulator.podset import PodSet

T = TypeVar("T")

UNCOUNTED = 2**40  # What a node has of an extended resource that is left to the filter for devices.


class Change(Enum):
    ADDED = auto()
    REMOVED = auto()
    BOUND = auto()  # A pod was added whose room a scheduling cycle had reserved.


class Event(NamedTuple):
    change: Change
    position: int
    subject: Pod | PodSet | str  # A pod, a placed replica, or the name of the node that a new one is like.


class Devices:
    def __init__(self, cluster_usage: ClusterUsage, positions: Mapping[str, int]) -> None:
        snapshot = cluster_usage.snapshot
        self.unbound = cluster_usage.unbound  # At the start.
        self.positions = positions  # Of the nodes at the start.
        self.journal: list[Event] = []
        self._in_use = bool(device_slices(snapshot))
        self._served = served_resources(snapshot)
        self._shared: dict[object, Any] = {}

    def fork(self) -> "Devices":
        fork = copy(self)
        fork.journal = self.journal.copy()
        return fork

    def record(self, change: Change, position: int, subjects: Iterable[Pod | PodSet | str]) -> None:
        if self._in_use:
            self.journal += [Event(change, position, each) for each in subjects]

    def shared(self, make: Callable[..., T], *arguments: Any) -> T:
        """One instance for a state and all its forks, whichever of them asks first."""
        if make not in self._shared:
            self._shared[make] = make(*arguments)
        return self._shared[make]

    def needed_by(self, pod_set: PodSet) -> bool:
        return bool(pod_set.spec.resource_claims) or not self._served.isdisjoint(pod_set.requests)


def with_served_resources(nodes: list[NodeUsage], snapshot: Snapshot) -> list[NodeUsage]:
    """NodeResourcesFit does not count an extended resource that DRA serves, unless a device plugin offers it there."""
    if not (served := served_resources(snapshot)):
        return nodes
    with_devices = {each.node for each in device_slices(snapshot)}
    # A device plugin that has gone leaves a zero. Only the scheduler of 1.34 takes that for an offer.
    zero_counts = snapshot.version.startswith("v1.34.")
    known: dict[int, tuple[Amounts, Amounts]] = {}

    def widened(usage: NodeUsage) -> NodeUsage:
        size = usage.node.allocatable
        if id(size) not in known:  # Equal sizes stay one object.
            added = {name: UNCOUNTED for name in served if not (name in size if zero_counts else size.get(name))}
            known[id(size)] = added, size | added
        added, allocatable = known[id(size)]
        return replace(usage, node=structs.replace(usage.node, allocatable=allocatable), free=usage.free | added)

    return [widened(each) if each.node.name in with_devices else each for each in nodes]
