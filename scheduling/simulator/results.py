"""The simulator's answers. They are stored and sent as JSON, so their field names must not change."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from msgspec import Struct

from scheduling.kinds.common.quantities import Amounts
from scheduling.rules.gpu_usage import Form
from scheduling.rules.text import join_and
from scheduling.simulator.podset import PodSet


class Result(Struct, frozen=True, kw_only=True):
    pass


Workload = tuple[str, str]  # Its namespace, and a name such as "Deployment/web".


class LabelledEnum(StrEnum):
    label: str

    def __new__(cls, value: str, label: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.label = value, label
        return member


class Stage(LabelledEnum):
    """Where work can stop, in the order in which it gets there."""

    NOT_PLACED = "not_placed", "Not placed"
    QUEUED = "queued", "Queued"
    NOT_CREATED = "not_created", "Not created"
    NOT_SCHEDULED = "not_scheduled", "Not scheduled"
    NOT_STARTED = "not_started", "Not started"


class Progress(StrEnum):
    """What has become of a workload that no longer waits."""

    STARTING = "starting"  # We know of nothing that holds it back, but it is not there yet.
    RUNNING = "running"
    PLACED = "placed"  # By a hub.
    ADMITTED = "admitted"  # By a queue. We cannot tell which pods are its own.
    GONE = "gone"


class Cause(LabelledEnum):
    # The filters, in the scheduler's order.
    CORDON = "cordon", "Cordoned"
    TAINTS = "taints", "Taints"
    SELECTOR = "selector", "Node selector or affinity"
    PORTS = "ports", "Host ports"
    RESOURCES = "resources", "Not enough room"
    VOLUMES = "volumes", "Volumes"
    SPREAD = "spread", "Topology spread"
    AFFINITY = "affinity", "Pod affinity"
    DEVICES = "devices", "Devices"
    GANG = "gang", "Gang not whole"
    UNUSABLE_NODES = "unusable_nodes", "Nodes not usable"  # Only in fit.
    ROLLOUT = "rollout", "Held by its controller"  # Only in fit.
    # Causes that do not depend on a node.
    NO_NODES = "no_nodes", "No nodes"
    GATED = "gated", "Gated"
    MISSING_CLAIM = "missing_claim", "Missing claim"
    UNUSABLE_CLAIM = "unusable_claim", "Claim not usable"
    NO_ANSWER = "no_answer", "No answer from its scheduler"  # Also a pod that was made a moment ago: judge by its age.
    PREEMPTING = "preempting", "Preempting"
    UNKNOWN = "unknown", "Unknown"
    NOT_EXAMINED = "not_examined", "Not examined"
    # Before a pod exists.
    PLACEMENT = "placement", "No member"
    QUOTA = "quota", "Quota"
    LIMIT_RANGE = "limit_range", "LimitRange"
    POD_SECURITY = "pod_security", "Pod Security"
    WEBHOOK = "webhook", "Webhook"
    REFUSED = "refused", "Refused"
    # In a batch queue.
    WAITING_FOR_QUOTA = "waiting_for_quota", "Waiting will help"
    INADMISSIBLE = "inadmissible", "Will never be admitted"  # Unless someone changes it or the queue.
    QUEUE_STOPPED = "queue_stopped", "On hold"
    ADMISSION_CHECKS = "admission_checks", "Admission checks"
    # On its node.
    SANDBOX = "sandbox", "Pod sandbox"
    MOUNT = "mount", "Volume mount"
    IMAGE = "image", "Image"


_NOT_CREATED = (Cause.QUOTA, Cause.LIMIT_RANGE, Cause.POD_SECURITY, Cause.WEBHOOK, Cause.REFUSED)
_QUEUED = (Cause.GATED, Cause.WAITING_FOR_QUOTA, Cause.INADMISSIBLE, Cause.QUEUE_STOPPED, Cause.ADMISSION_CHECKS)
_NOT_STARTED = (Cause.SANDBOX, Cause.MOUNT, Cause.IMAGE)
_NOT_THE_SCHEDULERS = (Cause.ROLLOUT, Cause.PLACEMENT, *_QUEUED, *_NOT_CREATED, *_NOT_STARTED)
CAUSES_BY_STAGE = {
    Stage.NOT_PLACED: (Cause.PLACEMENT, Cause.NOT_EXAMINED),
    Stage.QUEUED: (*_QUEUED, Cause.UNKNOWN, Cause.NOT_EXAMINED),
    Stage.NOT_CREATED: (*_NOT_CREATED, Cause.NOT_EXAMINED),
    Stage.NOT_SCHEDULED: tuple(cause for cause in Cause if cause not in _NOT_THE_SCHEDULERS),
    Stage.NOT_STARTED: (*_NOT_STARTED, Cause.UNKNOWN, Cause.NOT_EXAMINED),
}


class FunnelStep(Result, frozen=True, kw_only=True):
    """A filter that removes nodes. As in the scheduler, a node counts for the first one that it fails."""

    filter: Cause
    label: str
    removed: int
    left: int


class NearMiss(Result, frozen=True, kw_only=True):
    node: str
    obstacles: tuple[str, ...]  # All of them, each to follow the node's name: "lacks 300m cpu".
    sentence: str


class Suggestion(Result, frozen=True, kw_only=True):
    """A change that was tried on the whole workload."""

    sentence: str
    pods: int = 1  # How many would then run.
    node_count: int
    nodes: tuple[str, ...]  # The first few.


class Refusing(Result, frozen=True, kw_only=True):
    """All the nodes that refuse a DaemonSet's pod for one cause."""

    cause: Cause
    nodes: tuple[str, ...]
    sentence: str


class Diagnosis(Result, frozen=True, kw_only=True):
    """Why a pod has nowhere to go."""

    cause: Cause
    sentence: str
    funnel: tuple[FunnelStep, ...] = ()
    nearest: tuple[NearMiss, ...] = ()
    suggestion: Suggestion | None = None
    refusing: tuple[Refusing, ...] = ()  # Only for a DaemonSet.


class WorkloadFit(Result, frozen=True, kw_only=True):
    workload: str  # "Deployment/web".
    namespace: str
    requests: Amounts
    per_node: bool = False  # A DaemonSet: `wanted` is the number of nodes that it selects in this cluster.
    wanted: int
    replicas: int
    placements: dict[str, int]  # Replicas by node.
    sentence: str
    stopped_by: Diagnosis | None = None  # None when all of them fit.

    @property
    def idle(self) -> bool:
        """A DaemonSet that selects no node."""
        return self.per_node and not self.wanted


class Preempted(Result, frozen=True, kw_only=True):
    """A pod that would be evicted to make room."""

    namespace: str
    name: str
    workload: str  # Its own.
    node: str
    by: str  # The manifest's workload that takes its room.


class Room(StrEnum):
    """What the nodes that a pod selects have for it, whatever else keeps it off them. The best comes first."""

    FREE = "free"
    IN_USE = "in_use"
    NONE = "none"  # No node is large enough.


class Fit(Result, frozen=True, kw_only=True):
    """One cluster's answer for everything in a manifest, placed together."""

    fits: bool | None  # None when we cannot tell, and `reasons` then say why.
    wanted: int  # Over all workloads.
    replicas: int  # How many of those fit.
    nodes: tuple[str, ...]  # All that would take the first replica of the first workload; for a DaemonSet, its pod.
    summary: str
    reasons: tuple[str, ...]  # Why replicas are left over or the answer is open. Empty when it fits.
    workloads: tuple[WorkloadFit, ...]
    unknown: tuple[str, ...] = ()  # What we did not check.
    notes: tuple[str, ...] = ()
    autoscaler: str = ""  # Its name, if one may add nodes.
    after_scale_up: bool = False  # It does not fit now, but the autoscaler could add nodes that take it.
    preempts: tuple[Preempted, ...] = ()
    room: Room = Room.FREE  # For the pods that are left over.


class ClusterFit(Result, frozen=True, kw_only=True):
    cluster: str
    state: str
    accepting_work: bool | None
    tainted: bool = False
    hub_taints: tuple[str, ...] = ()  # Those that others have put on it, and that keep new work away.
    fit: Fit | None = None
    problem: str = ""  # Why there is no `fit`.

    @property
    def mark(self) -> str:
        """Why work should not go here whatever the room, or nothing."""
        if self.tainted:
            return "The cluster is tainted."
        if self.state == "not_ready":
            return "The cluster is not ready."
        if self.state == "unknown" or self.accepting_work is None:
            return "The cluster's state is unknown."
        return "" if self.accepting_work else "The cluster is not accepting work."

    @property
    def takes_it(self) -> bool | None:
        """Whether everything fits and the cluster takes work. None if we cannot tell."""
        if self.tainted or self.state == "not_ready" or self.accepting_work is False:
            return False
        return None if self.mark or self.fit is None else self.fit.fits

    @property
    def replicas(self) -> int:
        return self.fit.replicas if self.fit else 0

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.fit.nodes if self.fit else ()

    @property
    def reasons(self) -> tuple[str, ...]:
        taints = join_and(self.hub_taints, 3)
        tainted = taints and f"Its hub places only work that tolerates {taints} there."
        return tuple(filter(None, (self.mark, self.problem, *(self.fit.reasons if self.fit else ()), tainted)))


class PendingGroup(Result, frozen=True, kw_only=True):
    """Pods of one workload that wait for one reason. The explanation is that of the oldest."""

    key: str  # Stays the same from poll to poll, and is unique in a cluster's stage.
    namespace: str
    name: str  # Of the workload: "Deployment/web".
    stage: Stage = Stage.NOT_SCHEDULED
    cause: Cause
    sentence: str
    count: int
    oldest: datetime
    pods: tuple[str, ...] = ()  # The oldest few.
    all_pods: tuple[str, ...] = ()  # As `namespace/name`, for search.
    message: str = ""  # From the hub, the API server or the kubelet.
    command: str = ""  # Shows the whole message, of which we may store only a part.
    requests: Amounts = {}
    scheduler_message: str = ""
    preemption: str = ""  # Whether evicting pods of lower priority would help, as a sentence.
    node_count: int = 0  # Where the funnel starts.
    funnel: tuple[FunnelStep, ...] = ()
    nearest: tuple[NearMiss, ...] = ()
    suggestion: Suggestion | None = None
    unknown: tuple[str, ...] = ()
    autoscaler: str = ""
    scale_up: str = ""  # Whether it could add a node that takes these pods.
    workload: PodSet | None = None  # One replica, to ask other clusters. Only for pods that have no node.
    other_pod_sets: tuple[PodSet, ...] = ()  # If it is admitted as a whole. Each then has all its replicas.
    queue: str = ""
    position: int | None = None  # Its place in that queue, from 1.

    @property
    def workload_name(self) -> str:
        """Unlike `name`, it is one pod's where several equal pods have no controller."""
        return self.workload.title if self.workload else self.name


class LargestPod(Result, frozen=True, kw_only=True):
    """All that is free on one node."""

    node: str
    requests: Amounts
    sentence: str


class StrandedGpus(Result, frozen=True, kw_only=True):
    cause: str  # "not_ready", "cordoned", "no_pod_slots", "no_cpu", "no_memory" or "reserved".
    label: str
    gpus: int
    nodes: tuple[str, ...]
    sentence: str


class GpuHolder(Result, frozen=True, kw_only=True):
    namespace: str
    workload: str  # "Job/train". Empty for a claim that no pod on the node uses.
    gpus: int


class GpuModel(Result, frozen=True, kw_only=True):
    model: str
    form: Form
    allocatable: int = 0
    used: int = 0
    usable: int = 0
    stranded: int = 0
    holders: tuple[GpuHolder, ...] = ()  # The largest few.


class Stranded(Result, frozen=True, kw_only=True):
    largest_by_cpu: LargestPod | None = None
    largest_by_memory: LargestPod | None = None
    largest_by_gpus: LargestPod | None = None
    usable_gpus: int = 0
    stranded_gpus: int = 0
    causes: tuple[StrandedGpus, ...] = ()
    gpu_models: tuple[GpuModel, ...] = ()
