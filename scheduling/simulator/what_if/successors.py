"""The pod that a controller makes in place of one that is gone, as the API server would admit it today."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from scheduling.integrations import QUEUE_SYSTEMS
from scheduling.kinds.common.podspec import PINNED_TO_OWN_NODE, Affinity, Toleration, pinned_to
from scheduling.kinds.controller import JOBS, REPLICA_SETS, STATEFUL_SETS, Controller
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kinds.pod import Pod, belongs_to_node
from scheduling.kinds.priority_class import PRIORITY_CLASSES
from scheduling.kinds.runtime_class import RUNTIME_CLASSES
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS, Webhook
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.matching import matched_resources
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.podset import NewClaim, PodSet, full_spec, pod_set_of
from scheduling.simulator.results import Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.mounts import claims_of
from scheduling.simulator.state.nodesets import NodeSet

PodKey = tuple[str, str]  # Its namespace and name.

_CONTROLLERS = {"ReplicaSet": REPLICA_SETS, "StatefulSet": STATEFUL_SETS, "Job": JOBS}
_KNOWN_OWNERS = (*_CONTROLLERS, "ReplicationController", "DaemonSet", "Node")
_REVISION_LABEL = "controller-revision-hash"
_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


@dataclass(eq=False, slots=True, kw_only=True)
class Successor:
    """One serves all the pods that are alike. A pod without a controller has one too, which is never made."""

    pod: Pod  # The first of them.
    old: PodSet  # As they are.
    pod_set: PodSet
    controller: Controller | None = None
    refusal: Diagnosis | None = None
    caveats: list[Caveat] = field(default_factory=list)
    # It starts only once the old pod is really gone, because of its name, a volume or its Job's policy.
    exclusive: bool = False
    ordinal: int = 0  # In its StatefulSet.
    webhooks: dict[str, list[PodKey]] = field(default_factory=dict)  # Those that must answer, with their Ready pods.

    def reach(self, state: ClusterState) -> NodeSet:
        """The nodes from which the volumes that it keeps can be reached."""
        storage, nodes = state.storage, state.nodes.all
        for claim in map(storage.claims.get, kept_claims(self.pod) if self.pod.volumes else ()):
            if volume := storage.volumes.get(claim.volume) if claim else None:
                nodes &= storage.reach(volume) & storage.zone(volume)
        return nodes


class Successors:
    """For one cluster. All trials and scenarios share it."""

    def __init__(self, state: ClusterState) -> None:
        self._state, self._snapshot = state, state.snapshot
        self._known: dict[tuple[object, ...], Successor] = {}

    def must_move(self, pod: Pod) -> bool:
        """When its node goes. A terminating pod has been replaced already, unless its controller waits for its end."""
        if pod.deletion_deadline is None:
            return not belongs_to_node(pod)
        controller = self._controller(pod)
        if controller is None or controller.kind != "StatefulSet":
            return controller is not None and controller.replaces_only_failed and controller.replicas > 0
        return _ordinal(pod) < controller.first_ordinal + controller.replicas

    def of(self, pod: Pod) -> Successor:
        spec, owner = pod.spec, pod.owner
        own: object = None
        if owner is None or owner.kind == "StatefulSet":
            own = pod.name
        elif pod.volumes or spec.affinity:
            own = pod.volumes, spec.affinity and spec.affinity.node_affinity == PINNED_TO_OWN_NODE and pod.node
        key = pod.namespace, owner and owner.name, id(spec), id(pod.labels), pod.packed_resources, pod.pod_group, own
        if (found := self._known.get(key)) is None:
            found = self._known[key] = self._make(pod)
        return found

    def _make(self, pod: Pod) -> Successor:
        checkpoint()
        old = self._with_new_ephemeral_claims(pod)
        made = Successor(pod=pod, old=old, pod_set=old, controller=self._controller(pod))
        if pod.owner is None:
            return made
        waits = pod.owner.kind == "StatefulSet" or (made.controller and made.controller.replaces_only_failed)
        made.exclusive = bool(waits) or any(has_one_user(self._state, key) for key in kept_claims(pod))
        made.ordinal = _ordinal(pod) if pod.owner.kind == "StatefulSet" else 0
        if kind := _CONTROLLERS.get(pod.owner.kind):
            made.caveats += unread_caveats(self._snapshot, kind, pod.namespace)
        elif pod.owner.kind not in _KNOWN_OWNERS:
            made.caveats.append(Caveat(f"We take it that a {pod.owner.kind} replaces a pod with one like it."))
        admission = admit(self._state, self._as_submitted(made))
        for system in QUEUE_SYSTEMS.values():
            system.note_default_queue(admission)
            if pod.pod_group:
                system.readmit(admission, pod)
        made.pod_set, made.refusal = admission.pod_set, admission.refusal
        made.caveats += admission.caveats
        made.webhooks = dict(self._webhooks_for(admission))
        return made

    def _controller(self, pod: Pod) -> Controller | None:
        if pod.owner is None or pod.owner.kind not in _CONTROLLERS:
            return None
        return (self._snapshot.of(_CONTROLLERS[pod.owner.kind]) or {}).get(f"{pod.namespace}/{pod.owner.name}")

    def _with_new_ephemeral_claims(self, pod: Pod) -> PodSet:
        pod_set = pod_set_of(pod)
        if all(each.ephemeral is None for each in pod.volumes):
            return pod_set
        kept, new = [], []
        for volume, named, key in zip(pod.volumes, pod_set.spec.volumes, claims_of(pod), strict=True):
            if volume.ephemeral is not None and (claim := self._state.storage.claims.get(key)):
                new.append(replace(NewClaim.like(claim, f"new {claim.name}"), per_replica=True, ephemeral=True))
            else:
                kept.append(named)
        return replace(pod_set, spec=replace(pod_set.spec, volumes=tuple(kept)), new_claims=tuple(new))

    def _as_submitted(self, made: Successor) -> PodSet:
        pod_set, controller = made.old, made.controller
        revision = made.pod.labels.get(_REVISION_LABEL)
        if controller and revision and controller.update_revision not in ("", revision):
            pod_set = self._updated(made, controller)
        spec = pod_set.spec
        # The old pod got these from classes that may have changed since.
        if spec.preemption_policy and self._snapshot.of(PRIORITY_CLASSES) is not None:
            spec = replace(spec, preemption_policy="")
        if spec.overhead and self._snapshot.of(RUNTIME_CLASSES) is not None:
            spec = replace(spec, overhead=None)
        if controller and (node := controller.revision.node_name):
            tolerations = (*spec.tolerations, Toleration(operator="Exists", effect="NoSchedule"))
            spec = replace(spec, affinity=Affinity(pinned_to(node)), tolerations=tolerations)
            pod_set = replace(pod_set, skips_scheduler=True)
        return pod_set if spec is pod_set.spec else replace(pod_set, spec=spec)

    def _updated(self, made: Successor, controller: Controller) -> PodSet:
        """A StatefulSet makes a pod from its newest template, which we know only from a pod that has it."""
        old, first = made.old, controller.first_ordinal
        if made.ordinal < first + controller.partition:
            return old
        for ordinal in reversed(range(first, first + controller.replicas)):
            checkpoint()
            pod = self._snapshot.pods.get(f"{controller.namespace}/{controller.name}-{ordinal}")
            if pod and pod.labels.get(_REVISION_LABEL) == controller.update_revision:
                return replace(old, requests=pod.requests, spec=replace(full_spec(pod), volumes=old.spec.volumes))
        sentence = f"{old.title} would make its pods from a new template, which none of them has yet."
        made.caveats.append(Caveat(sentence, voids_yes=True, voids_no=True))
        return old

    def _webhooks_for(self, admission: Admission) -> Iterator[tuple[str, list[PodKey]]]:
        for webhook, pods in self._served:
            if "pods" in matched_resources(admission, webhook):
                yield webhook.name, pods

    @cached_property
    def _served(self) -> list[tuple[Webhook, list[PodKey]]]:
        """The webhooks that fail closed and are answered by pods of this cluster."""
        by_service: defaultdict[str, list[PodKey]] = defaultdict(list)
        for each in (self._snapshot.of(ENDPOINT_SLICES) or {}).values():
            by_service[each.service] += [(each.service.partition("/")[0], name) for name in each.pods]
        configurations = (each for kind in WEBHOOK_KINDS for each in (self._snapshot.of(kind) or {}).values())
        webhooks = (webhook for each in configurations for webhook in each.webhooks if webhook.fails_closed)
        return [(webhook, pods) for webhook in webhooks if (pods := by_service.get(webhook.service))]


def kept_claims(pod: Pod) -> list[str]:
    """Each as `namespace/name`. Those of ephemeral volumes go with the pod."""
    sources = (each.persistent_volume_claim for each in pod.volumes)
    return [f"{pod.namespace}/{source.claim_name}" for source in sources if source]


def has_one_user(state: ClusterState, key: str) -> bool:
    """Whether a claim is for one pod or one node at a time."""
    claim = state.storage.claims.get(key)
    return claim is not None and _SHARED_MODES.isdisjoint(claim.access_modes)


def _ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0
