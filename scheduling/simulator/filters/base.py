"""What a filter must do, and what it may add to an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.pod import Pod
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet

PodSignature = Callable[[Pod], Hashable]


class Cost(IntEnum):
    """How unwelcome a remedy is likely to be."""

    LOW = 1
    MEDIUM = 2
    HIGH = 3


@dataclass(frozen=True, slots=True)
class Remedy:
    """A change to a pod that may get it past one filter."""

    advice: str
    pod_set: PodSet  # With the change made.
    cost: Cost


class Excess(NamedTuple):
    """Something of which a node has too much for a pod, and how much of it would go with each of some other pods."""

    amount: int
    shares: Sequence[int]


class Filter(ABC):
    """Judges all nodes at once for the next replica of one pod set. Each scheduling cycle makes its own instances."""

    cause: ClassVar[Cause]
    # It says where the pod wants to be, which may differ between the pods of one controller.
    selects_nodes: ClassVar[bool] = False
    # A node that passes it "has room".
    checks_room: ClassVar[bool] = False
    # Only the pods on a node can change its verdict, and it is the same for every replica.
    node_local: ClassVar[bool] = False
    # While the pod that a replica replaces is still there, its verdict says nothing of what holds afterwards.
    counts_predecessor: ClassVar[bool] = False
    # It has a `review`.
    reviews: ClassVar[bool] = False

    blocked: NodeSet = 0  # The last result of `filter`.
    rejection: Diagnosis | None = None  # Set it to refuse the pod whatever the node.
    avoided: NodeSet = 0  # Nodes that pass, but are used only when no other does.

    def __init__(self, state: ClusterState, pod_set: PodSet, placed: int = 0) -> None:
        self.state = state
        self.pod_set = pod_set
        self.placed_before = placed  # Replicas that earlier cycles placed.

    def run(self) -> bool:
        """Judge the nodes for the first replica. False if the filter does not apply."""
        if applies := self.pre_filter():
            self.blocked = self.filter()
        return applies

    @abstractmethod
    def pre_filter(self) -> bool:
        """Work out what the other methods need. Return False to be left out of the cycle."""

    @abstractmethod
    def filter(self) -> NodeSet:
        """The nodes that refuse the next replica. It is called for every replica, so it must be quick."""

    @abstractmethod
    def obstacles(self, position: int) -> list[str]:
        """Everything that this filter has against a blocked node, each worded to follow the node's name."""

    @abstractmethod
    def describe(self, among: NodeSet) -> str:
        """What is wrong with nodes that are all blocked, worded to follow "each node"."""

    def reserve(self, position: int) -> None:  # noqa: B027
        """Account for a replica that was placed on this node."""

    def review(self, choices: NodeSet) -> None:  # noqa: B027
        """Note for `caveats` what could go wrong, given that the other filters let a replica go to these nodes."""

    def unresolvable(self) -> NodeSet:
        """The nodes that refuse the next replica whichever of their pods are evicted. It may miss some."""
        return self.state.nodes.all if self.rejection else self.blocked

    def excess(self, position: int, pods: Sequence[Pod]) -> Iterable[Excess] | None:
        """What must go from a node that is not unresolvable. None if it would refuse once all these pods had gone."""
        return ()

    def release(self, position: int, pods: Sequence[Pod]) -> None:  # noqa: B027
        """Account for pods that were evicted from this node. The state has all replicas, and no longer those pods."""

    def contested(self, predecessor: Pod, leaving: NodeSet) -> int | None:
        """How many nodes the other pods of these nodes can close to it by moving. None if that may be all."""
        return 0

    def caveats(self) -> Iterable[Caveat]:
        """What this filter could not check."""
        return ()

    def notes(self, *, all_placed: bool) -> Iterable[str]:
        """What the user should know about the replicas that were placed."""
        return ()

    def remedies(self, among: NodeSet, count: int) -> Iterable[Remedy]:
        """Changes that may open some of these nodes, which pass every other filter, to `count` replicas."""
        return ()

    def closest(self, among: NodeSet) -> int:
        """The blocked node that comes nearest to passing."""
        return self.state.emptiest(among)

    @classmethod
    def signature(cls, state: ClusterState, spec: PodSpec) -> PodSignature | None:
        """Pods with equal namespace, spec and requests share a cycle. This gives whatever else must be equal."""
        return None


def labels_signature(keys: set[str]) -> PodSignature | None:
    """For a filter that looks at these labels of a pod."""
    return (lambda pod: tuple([item for item in pod.labels.items() if item[0] in keys])) if keys else None
