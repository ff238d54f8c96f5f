"""What is to be placed: replicas of one pod, from a manifest's workload or from a cluster's pod."""

from msgspec import Struct
from msgspec.structs import replace

from scheduling.kinds.common.podspec import (
    PINNED_TO_OWN_NODE,
    ClaimSource,
    Labels,
    LabelSelector,
    PodSpec,
    PodVolume,
    Requirement,
    pinned_to,
)
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.common.revision import Revision
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.persistent_volume_claim import CLAIMS, Claim
from scheduling.kinds.pod import Owner, Pod, workload_name
from scheduling.kinds.priority_class import PRIORITY_CLASSES
from scheduling.kinds.storage_class import STORAGE_CLASSES
from scheduling.simulator.template import ADMITTED_LABEL, QUEUE_LABEL, Template

VOLCANO_SCHEDULER = "volcano"


class NewClaim(Struct, frozen=True, kw_only=True):
    """A claim that comes with the workload. Where the cluster already has one of that name, that one is used."""

    name: str
    per_replica: bool = False  # Then each replica has its own, `NAME-ORDINAL`.
    ephemeral: bool = False  # It comes and goes with its pod.
    storage_class: str | None = None  # None asks for the default class.
    volume: str = ""  # Its `volumeName`.
    size: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    data_source: str = ""  # As `Kind/name`.
    # These two are annotations, which a claim that was saved from a cluster has.
    bind_completed: bool = False
    selected_node: str = ""

    @classmethod
    def like(cls, claim: Claim, name: str) -> "NewClaim":
        return cls(
            name=name,
            storage_class=claim.storage_class,
            size=claim.size,
            access_modes=claim.access_modes,
            volume_mode=claim.volume_mode,
            selector=claim.selector,
        )


class UpdateStrategy(Struct, frozen=True, kw_only=True):
    """How a Deployment, StatefulSet or DaemonSet replaces its pods, with the API server's defaults filled in."""

    type: str = "RollingUpdate"  # Or "Recreate", or "OnDelete".
    max_surge: int | str = 0  # A number of pods, or a share such as "25%".
    max_unavailable: int | str = 1
    partition: int = 0  # Of a StatefulSet.
    parallel: bool = False  # A StatefulSet's `podManagementPolicy` is Parallel.
    paused: bool | None = None  # Of a Deployment. None leaves it as it is.


class Objection(Struct, frozen=True):
    """Why an API server is likely to refuse a workload or its pods."""

    sentence: str
    until_minor: int | None = None  # Kubernetes has no objection from this minor version on.
    unless_served: str = ""  # Nor has a cluster that serves this API group.
    voids_yes: bool = True
    voids_no: bool = False
    suspended: bool = False  # That is all: a queue that admits the workload resumes it.


class Operated(Struct, frozen=True, kw_only=True):
    """Marks one role of an operator's workload. The pod sets of its roles share their namespace, kind and name."""

    role: str  # Such as "head" or "worker".
    api_version: str
    component: str  # Its operator, as the names of that one's pods have it.
    watched: str  # The name of its kind in a snapshot.
    selector: tuple[Requirement, ...]  # Finds the role's pods in a cluster.
    owner_pattern: str = ""  # A regular expression that their owner's name must match too.
    objects: dict[str, int] = {}  # What else a quota counts for the workload. Only its first role has them.
    updatable: bool = False  # Its operator scales and replaces the pods of one that exists.
    minds_env_values: bool = True  # If not, changing one needs no more room.
    suspended: bool = False


class Gang(Struct, frozen=True, kw_only=True):
    """Pods that their scheduler starts only once enough of them have a node."""

    name: str = ""  # Of their PodGroup. Empty if one will be made for their workload.
    queue: str = ""
    min_member: int = 1
    running: int = 0  # Its members that have a node, or have succeeded.
    unknown_annotation: str = ""  # One that asks its scheduler for something that we do not model.
    modelled: bool = False  # An integration has applied its scheduler's rules in this cluster.


class PodSet(Struct, frozen=True, kw_only=True):
    kind: str
    namespace: str
    name: str
    replicas: int = 1
    keeps_replicas: bool = False  # The manifest gives no `replicas`, so a workload that runs already keeps its own.
    selector: LabelSelector | None = None  # Of its controller.
    strategy: UpdateStrategy | None = None
    revision: Revision | None = None  # None if applying it updates no object of its name, so that its pods are new.
    completions: int | None = None  # Of a Job.
    per_node: bool = False  # A DaemonSet: in place of `replicas`, one pod for each node that it selects.
    skips_scheduler: bool = False  # It names its node. Its affinity says the same, but it cannot preempt.
    first_ordinal: int = 0
    labels: Labels = {}  # Of its pods.
    owner: Owner | None = None  # Of its pods.
    pod_name: str = ""  # Known only for a single pod.
    pod_uid: str = ""
    requests: Amounts = {}  # Of one pod, with its `pods` slot.
    spec: PodSpec = PodSpec()
    template: Template | None = None  # None for a cluster's pod.
    new_claims: tuple[NewClaim, ...] = ()
    rival_claims: tuple[NewClaim, ...] = ()  # The manifest's others in its namespace, which draw on the same quotas.
    notes: tuple[str, ...] = ()  # How the manifest was read.
    unknown: tuple[str, ...] = ()  # What it asks for that we cannot see.
    objections: tuple[Objection, ...] = ()
    left_out: tuple[str, ...] = ()  # Objects that came with it and make pods, but that we cannot place.
    operated: Operated | None = None
    gang: Gang | None = None

    @property
    def modelled_gang(self) -> Gang | None:
        return self.gang if self.gang and self.gang.modelled else None

    @property
    def gang_key(self) -> tuple[str, ...]:
        """The same for the pod sets of one gang."""
        return (
            (self.namespace, self.gang.name) if self.gang and self.gang.name else (self.namespace, self.kind, self.name)
        )

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name} ({self.operated.role})" if self.operated else f"{self.kind}/{self.name}"


def full_spec(pod: Pod) -> PodSpec:
    """Its spec with the containers, requests and limits that the cache keeps apart."""
    if not pod.packed_resources:
        return pod.spec
    own, ports = pod.resource_spec, {each.name: each.ports for each in pod.spec.containers + pod.spec.init_containers}
    containers, init_containers = (
        tuple(replace(each, ports=ports[each.name]) if ports.get(each.name) else each for each in listed)
        for listed in (own.containers, own.init_containers)
    )
    return replace(
        pod.spec, containers=containers, init_containers=init_containers, resources=own.resources, overhead=own.overhead
    )


def pod_set_of(pod: Pod) -> PodSet:
    """One replica that is like this pod, and not bound."""
    kind, name = workload_name(pod)
    volumes = tuple(PodVolume(persistent_volume_claim=ClaimSource(claim)) for claim in pod.claim_names)
    affinity = pod.spec.affinity
    if pod.node and affinity and affinity.node_affinity == PINNED_TO_OWN_NODE:
        affinity = replace(affinity, node_affinity=pinned_to(pod.node))
    return PodSet(
        kind=kind,
        namespace=pod.namespace,
        name=name,
        labels=pod.labels,
        owner=pod.owner,
        pod_name=pod.name,
        pod_uid=pod.uid,
        requests=pod.requests,
        spec=replace(full_spec(pod), volumes=volumes, affinity=affinity),
    )


def portable_claim(claim: Claim, name: str, snapshot: Snapshot) -> NewClaim:
    """For other clusters, each of which has its own default class."""
    storage_class = (snapshot.of(STORAGE_CLASSES) or {}).get(claim.storage_class)
    new = NewClaim.like(claim, name)
    return replace(new, storage_class=None) if storage_class and storage_class.default else new


def portable_pod_set_of(pod: Pod, snapshot: Snapshot) -> PodSet:
    """For other clusters: the claims that its controller would make there come with it, and not its priority."""
    new_claims = []
    for volume, name in zip(pod.volumes, pod.claim_names, strict=True):
        from_template = pod.owner is not None and pod.owner.kind == "StatefulSet" and name.endswith(f"-{pod.name}")
        claim = (snapshot.of(CLAIMS) or {}).get(f"{pod.namespace}/{name}")
        if claim and (from_template or volume.ephemeral is not None):
            new_claims.append(portable_claim(claim, name, snapshot))
    pod_set = pod_set_of(pod)
    # Each cluster's own classes decide these.
    spec = replace(pod_set.spec, priority=0, preemption_policy="", overhead=None)
    priority_class = (snapshot.of(PRIORITY_CLASSES) or {}).get(spec.priority_class_name)
    if priority_class and priority_class.global_default:
        spec = replace(spec, priority_class_name="")
    queue = {QUEUE_LABEL: pod.labels[ADMITTED_LABEL]} if ADMITTED_LABEL in pod.labels else {}  # It must queue again.
    return replace(pod_set, spec=spec, labels=pod_set.labels | queue, new_claims=tuple(new_claims))
