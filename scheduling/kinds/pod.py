"""Pod. Replicas share their decoded labels, spec and requests, which keeps reading fast and the cache small."""

from datetime import datetime
from functools import lru_cache, partial
from sys import intern
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scheduling.kinds.common.interning import SHARED_CACHE_SIZE, labels_of, shared_amounts
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object, OwnerReference
from scheduling.kinds.common.pod_status import Milestones, NotReady, PodStatus, Startup, first_start, startup_of
from scheduling.kinds.common.podspec import (
    PINNED_TO_OWN_NODE,
    Container,
    ContainerStatus,
    Labels,
    PodSpec,
    PodVolume,
    Toleration,
    is_pinned_to,
)
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.common.requests import TOTALS_SINCE, exact_requests, is_as_specified, pod_requests

VOLCANO_JOB = "VolcanoJob"  # Its kind is Job, which would mix it up with the built-in one.


class PodSchema(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Owner(Cached, frozen=True, kw_only=True):
    kind: str
    name: str
    uid: str = ""
    api_version: str = ""


class Refusal(Cached, frozen=True, kw_only=True):
    """A pod's `PodScheduled=False` condition."""

    reason: str  # "Unschedulable", "SchedulingGated" or "SchedulerError".
    message: str = ""


class Pod(Cached, frozen=True, kw_only=True):
    """A pod that has not finished. Succeeded and Failed pods take no room, so the cache leaves them out."""

    namespace: str
    name: str
    uid: str = ""
    created: datetime
    node: str = ""  # Empty until it is bound.
    labels: Labels = {}
    owner: Owner | None = None  # Its controller.
    requests: Amounts = {}  # With its `pods` slot.
    requests_by_totals: Amounts | None = None  # What a newer scheduler counts, if that differs. See `as_counted_by`.
    exact_requests: dict[str, int] = {}  # In billionths, without resize status, as a reservation is charged.
    # Without `node_name`, `volumes` and limits. A bound pod keeps its containers only if they use host ports.
    spec: PodSpec = PodSpec()
    packed_resources: bytes = b""  # Read it as `resource_spec`. Few questions need it, and packed it is far smaller.
    volumes: tuple[PodVolume, ...] = ()  # Only claims and ephemeral volumes.
    refusal: Refusal | None = None
    nominated_node: str = ""
    deletion_deadline: datetime | None = None
    reservation_claim: str | None = None  # The annotation that names its reservation, unparsed.
    protected: bool = False
    scheduled_at: datetime | None = None  # For a pod that was created with a node, when the kubelet saw it.
    refused_at: datetime | None = None  # When `PodScheduled` first turned False.
    startup: Startup | None = None  # Only while it is bound and Pending.
    milestones: Milestones = Milestones()
    extra_networks: bool = False
    mounts_host_path: bool = False
    pod_group: str = ""  # From its annotations. A group that a label names is in `labels`.

    @property
    def resource_spec(self) -> PodSpec:
        """Only its containers' names, resources and security contexts, its own resources and its overhead."""
        return unpack_resources(self.packed_resources)

    @property
    def claim_names(self) -> list[str]:
        """With those that Kubernetes makes for its ephemeral volumes."""
        return [
            each.persistent_volume_claim.claim_name if each.persistent_volume_claim else f"{self.name}-{each.name}"
            for each in self.volumes
        ]

    @property
    def stuck(self) -> bool:
        """Whether it waits for its node to start it."""
        return self.startup is not None and self.deletion_deadline is None

    @property
    def uses_devices(self) -> bool:
        return bool(self.spec.resource_claims)

    @property
    def unschedulable(self) -> bool:
        refused = self.refusal is not None and self.refusal.reason == "Unschedulable"
        return refused and not self.node and self.deletion_deadline is None


def workload_name(pod: Pod) -> tuple[str, str]:
    """The kind and name that people know it by. A ReplicaSet is named after its Deployment and its template."""
    if pod.owner is None:
        return "Pod", pod.name
    template = pod.labels.get("pod-template-hash")
    if pod.owner.kind == "ReplicaSet" and template and pod.owner.name.endswith(f"-{template}"):
        return "Deployment", pod.owner.name.removesuffix(f"-{template}")
    return pod.owner.kind, pod.owner.name


def belongs_to_node(pod: Pod) -> bool:
    """A DaemonSet's pod, or the mirror of a static one."""
    return pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node")


def decoded_as_not_ready(item: object) -> bool:
    """A cached pod does not follow its probes, so ask `Snapshot.is_ready` instead."""
    return type(item) is Pod and type(item.milestones) is NotReady


def as_counted_by(minor: int, pods: dict[str, Pod]) -> dict[str, Pod]:
    """Those of the pods whose requests this minor version counts otherwise, with its figures."""
    if minor < TOTALS_SINCE:
        return {}
    return {key: replace(pod, requests=pod.requests_by_totals) for key, pod in pods.items() if pod.requests_by_totals}


_encode = msgspec.msgpack.Encoder().encode
_decode_needs = msgspec.msgpack.Decoder(tuple[PodSpec, tuple[ContainerStatus, ...], bool, ContainerStatus]).decode
_decode_spec = msgspec.msgpack.Decoder(PodSpec).decode
_Resourced = TypeVar("_Resourced", PodSpec, Container)


@lru_cache(SHARED_CACHE_SIZE)
def controller_of(references: tuple[OwnerReference, ...]) -> Owner | None:
    for each in references:
        if each.controller:
            kind = VOLCANO_JOB if each.kind == "Job" and each.api_version.startswith("batch.volcano.sh/") else each.kind
            return Owner(kind=intern(kind), name=each.name, uid=each.uid, api_version=intern(each.api_version))
    return None


@lru_cache(SHARED_CACHE_SIZE)
def _needs(encoded: bytes, bound: bool) -> tuple[PodSpec, bytes, Amounts, Amounts | None, Amounts]:
    """The spec to keep, its resources, and its requests in three forms. Structs that hold dicts cannot be keys."""
    spec, statuses, infeasible, own = _decode_needs(encoded)
    count = partial(pod_requests, spec, statuses, resize_infeasible=infeasible, pod_status=own)
    requests = count()
    settled = not (infeasible or own.resources) and is_as_specified(spec, statuses)
    by_totals = None if settled or (newer := count(by_totals=True)) == requests else newer
    exact = shared_amounts(tuple(exact_requests(spec).items()))
    return _to_keep(spec, bound), pack_resources(spec), shared_amounts(tuple(requests.items())), by_totals, exact


def pack_resources(spec: PodSpec) -> bytes:
    containers, init_containers = (
        tuple([replace(container, ports=()) for container in each]) for each in (spec.containers, spec.init_containers)
    )
    return _encode(
        PodSpec(
            containers=containers, init_containers=init_containers, resources=spec.resources, overhead=spec.overhead
        )
    )


@lru_cache(256)
def unpack_resources(packed: bytes) -> PodSpec:
    return _decode_spec(packed) if packed else PodSpec()


def _without_limits(spec: PodSpec) -> PodSpec:
    """The scheduler does not read limits, so they must not tell equal pods apart."""

    def trimmed(owner: _Resourced) -> _Resourced:
        return replace(owner, resources=owner.resources and replace(owner.resources, limits=None))

    containers, init_containers = (tuple(map(trimmed, each)) for each in (spec.containers, spec.init_containers))
    return replace(trimmed(spec), containers=containers, init_containers=init_containers)


def _to_keep(spec: PodSpec, bound: bool) -> PodSpec:
    """A bound pod keeps all that is needed to schedule it again. Its requests are kept apart, already added up."""
    if bound and not any(port.host_port for each in spec.containers + spec.init_containers for port in each.ports):
        return _shared_spec(_encode(replace(spec, containers=(), init_containers=(), resources=None, overhead=None)))
    return _shared_spec(_encode(_without_limits(spec)))


@lru_cache(SHARED_CACHE_SIZE)
def _shared_spec(encoded: bytes) -> PodSpec:
    spec = _decode_spec(encoded)
    return replace(spec, tolerations=_shared_tolerations(spec.tolerations), scheduler_name=intern(spec.scheduler_name))


@lru_cache(SHARED_CACHE_SIZE)
def _shared_tolerations(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    return tolerations


def _decode(item: PodSchema) -> Pod | None:
    metadata, spec, status = item.metadata, item.spec, item.status
    if status.phase in ("Succeeded", "Failed"):
        return None
    refusal = scheduled_at = refused_at = sandbox_at = None
    infeasible = sandbox_ready = ready = False
    for condition in status.conditions:
        if condition.type == "PodScheduled":
            if condition.status == "False":
                refusal = Refusal(reason=intern(condition.reason), message=intern(condition.message))
                refused_at = condition.last_transition_time
            else:
                scheduled_at = condition.last_transition_time
        elif condition.type == "PodReadyToStartContainers" and condition.status == "True":
            sandbox_ready, sandbox_at = True, condition.last_transition_time
        elif condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"

    affinity = spec.affinity
    if affinity and affinity.node_affinity and spec.node_name and is_pinned_to(affinity.node_affinity, spec.node_name):
        affinity = replace(affinity, node_affinity=PINNED_TO_OWN_NODE)
    common = replace(spec, node_name="", volumes=(), affinity=affinity)
    statuses = [
        ContainerStatus(each.name, each.resources, each.allocated_resources)
        for each in status.container_statuses + status.init_container_statuses
    ]
    needs = _encode((common, statuses, infeasible, ContainerStatus("", status.resources, status.allocated_resources)))
    kept, packed_resources, requests, by_totals, exact = _needs(needs, bool(spec.node_name))
    return Pod(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        created=metadata.creation_timestamp,
        node=intern(spec.node_name),
        labels=labels_of(metadata),
        owner=controller_of(metadata.owner_references),
        requests=requests,
        requests_by_totals=by_totals,
        exact_requests=exact,
        spec=kept,
        packed_resources=packed_resources,
        volumes=tuple([each for each in spec.volumes if each.persistent_volume_claim or each.ephemeral is not None]),
        refusal=refusal,
        nominated_node=status.nominated_node_name,
        deletion_deadline=metadata.deletion_timestamp,
        reservation_claim=metadata.annotations.reservation,
        protected=metadata.annotations.protected,
        scheduled_at=scheduled_at,
        refused_at=refused_at,
        startup=startup_of(status, sandbox_ready) if spec.node_name and status.phase == "Pending" else None,
        milestones=(Milestones if ready else NotReady)(sandbox_at=sandbox_at, started_at=first_start(status)),
        extra_networks=bool(metadata.annotations.networks or metadata.annotations.default_network),
        mounts_host_path=any(each.host_path for each in spec.volumes),
        pod_group=metadata.annotations.pod_group or metadata.annotations.gang,
    )


# Finished pods are dropped on our side: a field selector makes the server's paged list about 40% slower.
PODS = Kind(name="pods", plural="pods", schema=PodSchema, decode=_decode, discovered=False)
