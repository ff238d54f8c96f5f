"""The answers of what-if. They are stored and sent as JSON, so their field names must not change."""

from scheduling.kinds.common.quantities import Amounts
from scheduling.simulator.results import Cause, FunnelStep, NearMiss, Preempted, Result


class Unplaced(Result, frozen=True, kw_only=True):
    """Pods of one workload that would not run again, for one cause. The explanation is that of the first."""

    namespace: str
    workload: str  # "Deployment/web".
    pods: int
    cause: Cause
    sentence: str
    node_count: int = 0  # Where the funnel starts.
    funnel: tuple[FunnelStep, ...] = ()
    nearest: tuple[NearMiss, ...] = ()
    scale_up: str = ""  # Whether an autoscaler could add a node that takes them.
    pinned: bool = False  # Their volumes can be reached only from the nodes that go.


class Blocker(Result, frozen=True, kw_only=True):
    """A PodDisruptionBudget that would hang the drain."""

    namespace: str
    name: str
    reason: str
    pods: int = 0  # Those that it keeps on their nodes.


class Named(Result, frozen=True, kw_only=True):
    namespace: str
    name: str


class NewNodes(Result, frozen=True, kw_only=True):
    """Empty copies of a node, which run its DaemonSets."""

    count: int
    like: str  # That node's name.
    cluster: str = ""  # Only for the loss of a cluster: the one that would take its work.
    zone: str = ""
    pool: str = ""
    allocatable: Amounts = {}


class NodeChange(Result, frozen=True, kw_only=True):
    """After an upgrade, a node stands for the one that replaced it."""

    name: str
    zone: str = ""
    pool: str = ""
    out_of_service: bool = False  # It is cordoned or not Ready already.
    selected: bool = False  # It is drained, lost or replaced.
    stuck: bool = False  # Its drain would hang.
    allocatable: Amounts
    before: Amounts  # What its pods request.
    after: Amounts


class Moved(Result, frozen=True, kw_only=True):
    """Pods of a lost cluster's workload that another cluster takes."""

    namespace: str
    workload: str
    cluster: str
    pods: int


class LeftVolume(Result, frozen=True, kw_only=True):
    """A claim of a lost cluster. Its data does not move."""

    namespace: str
    name: str
    workload: str
    size: int = 0  # In bytes.


class WhatIf(Result, frozen=True, kw_only=True):
    survives: bool | None  # None when we cannot tell, and `reasons` then say why.
    summary: str  # The verdict, in one sentence.
    displaced: int = 0  # Pods that have to move. DaemonSet and static pods do not.
    unplaced: tuple[Unplaced, ...] = ()
    blocked_by: tuple[Blocker, ...] = ()
    not_recreated: tuple[Named, ...] = ()  # Pods without a controller.
    preempts: tuple[Preempted, ...] = ()
    nodes_to_add: int | None = None  # The fewest that make it a yes: 0 for a yes, and None if no number does.
    new_nodes: tuple[NewNodes, ...] = ()  # Which those are.
    after_scale_up: bool = False  # Pods have no node now, but the autoscaler could add nodes that take them.
    reasons: tuple[str, ...] = ()  # Why the answer is open.
    unknown: tuple[str, ...] = ()  # What we did not check.
    notes: tuple[str, ...] = ()
    nodes: tuple[NodeChange, ...] = ()  # All of the cluster's, by name. Empty for the loss of a cluster.
    # Only for an upgrade, which takes the nodes in the order of their names.
    steps: int = 0
    stuck_step: int | None = None  # From 1.
    stuck_node: str = ""
    # Only for the loss of a cluster.
    moved: tuple[Moved, ...] = ()
    volumes: tuple[LeftVolume, ...] = ()


class Standing(Result, frozen=True, kw_only=True):
    """Whether a cluster survives the loss of any one node, or of any one zone."""

    survives: bool | None
    summary: str
    worst: str = ""  # The node or zone whose loss does most harm. Where none does any, the one that displaces most.
    selector: str = ""  # Lose this to see that case.
    unplaced: int = 0  # In that case, without pinned pods.
    pinned: tuple[Unplaced, ...] = ()  # Over all cases, the pods that a zonal or local volume pins. They do not count.
