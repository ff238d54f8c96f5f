"""What a cluster already has of the workloads in a manifest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import DAEMON_SETS, JOBS, REPLICA_SETS, STATEFUL_SETS, Controller
from scheduling.kinds.deployment import DEPLOYMENTS, Deployment
from scheduling.kinds.inactive import DELETING, Inactive, inactive_name
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.pod import PODS, Pod, workload_name
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.operated import pods_of

CONTROLLERS = {
    "Deployment": REPLICA_SETS,
    "ReplicaSet": REPLICA_SETS,
    "StatefulSet": STATEFUL_SETS,
    "DaemonSet": DAEMON_SETS,
    "Job": JOBS,
}


@dataclass(slots=True)
class Running:
    pods: list[Pod] = field(default_factory=list)  # Bound or not.
    terminating: list[Pod] = field(default_factory=list)
    controllers: dict[str, Controller] = field(default_factory=dict)  # A Deployment's ReplicaSets, or else itself.
    deployment: Deployment | None = None
    deleting: bool = False  # Applying it would only patch an object that is on its way out.
    name_holders: list[str] = field(default_factory=list)  # Pods of others, named as a StatefulSet's would be.

    def __bool__(self) -> bool:
        return bool(self.pods or self.terminating or self.controllers or self.deployment)

    @property
    def controller(self) -> Controller | None:
        return next(iter(self.controllers.values()), None)

    @property
    def replicas(self) -> int:
        """How many pods it wants. Where its objects cannot be read, how many it has."""
        if self.deployment:
            return self.deployment.replicas
        return sum(each.replicas for each in self.controllers.values()) if self.controllers else len(self.pods)


def find_running(snapshot: Snapshot, pod_sets: Sequence[PodSet]) -> list[Running]:
    """One for each pod set."""
    found = {
        (each.namespace, each.kind, each.name): Running() for each in pod_sets if each.revision and not each.operated
    }
    namespaces, names = {each.namespace for each in pod_sets if each.revision}, {key[2] for key in found}
    for (namespace, kind, name), running in found.items():
        key = f"{namespace}/{name}"
        if kind == "Deployment":
            running.deployment = (snapshot.of(DEPLOYMENTS) or {}).get(key)
        elif kind in CONTROLLERS and (controller := (snapshot.of(CONTROLLERS[kind]) or {}).get(key)):
            running.controllers[name] = controller
        elif kind == "Pod" and (pod := snapshot.pods.get(key)) and not pod.deletion_deadline:
            running.pods.append(pod)
        elif kind == "Pod" and (ended := _inactive(snapshot, PODS.name, key)):
            running.controllers[name] = Controller(
                kind=kind, namespace=namespace, name=name, missing=0, ending=ended.ending
            )
    for each in (snapshot.of(REPLICA_SETS) or {}).values():
        if each.owner_name in names and (key_ := (each.namespace, *each.workload)) in found:
            found[key_].controllers[each.name] = each

    pods = [pod for pod in snapshot.pods.values() if pod.namespace in namespaces and pod.owner]
    owners = {pod.owner.name for pod in pods if pod.owner}
    names |= {owner for owner in owners if owner.rpartition("-")[0] in names}  # A Deployment's ReplicaSets.
    for pod in [pod for pod in pods if pod.owner and pod.owner.name in names]:
        if (own := found.get((pod.namespace, *workload_name(pod)))) is not None:
            (own.terminating if pod.deletion_deadline else own.pods).append(pod)
    in_order = [
        _of_operated(snapshot, each, pods) or found.pop((each.namespace, each.kind, each.name), Running())
        for each in pod_sets
    ]
    for pod_set, running in zip(pod_sets, in_order, strict=True):
        running.deleting = _is_being_deleted(snapshot, pod_set, running)
        if pod_set.kind == "StatefulSet" and pod_set.revision:
            running.name_holders = _name_holders(snapshot, pod_set, running)
    return in_order


def _name_holders(snapshot: Snapshot, pod_set: PodSet, running: Running) -> list[str]:
    own = {pod.name for pod in running.pods + running.terminating}
    wanted = max(pod_set.replicas, running.replicas if pod_set.keeps_replicas else 0)
    ordinals = range(pod_set.first_ordinal, pod_set.first_ordinal + wanted)
    keys = {name: f"{pod_set.namespace}/{name}" for each in ordinals if (name := f"{pod_set.name}-{each}") not in own}
    return [name for name, key in keys.items() if key in snapshot.pods or _inactive(snapshot, PODS.name, key)]


def _is_being_deleted(snapshot: Snapshot, pod_set: PodSet, running: Running) -> bool:
    if pod_set.revision is None:
        return False
    key, namespace = f"{pod_set.namespace}/{pod_set.name}", (snapshot.of(NAMESPACES) or {}).get(pod_set.namespace)
    if running and namespace and namespace.terminating:
        return True
    if pod_set.kind == "Deployment":
        return running.deployment is not None and running.deployment.deleting
    if pod_set.kind == "Pod" and (pod := snapshot.pods.get(key)):
        return pod.deletion_deadline is not None
    kind_name = pod_set.operated.watched if pod_set.operated else CONTROLLERS.get(pod_set.kind, PODS).name
    return _inactive(snapshot, kind_name, key) == DELETING


def _inactive(snapshot: Snapshot, kind_name: str, key: str) -> Inactive | None:
    return (snapshot.named(inactive_name(kind_name)) or {}).get(key)


def _of_operated(snapshot: Snapshot, pod_set: PodSet, pods: list[Pod]) -> Running:
    running = Running()
    if pod_set.operated and pod_set.revision:
        if stored := (snapshot.named(pod_set.operated.watched) or {}).get(f"{pod_set.namespace}/{pod_set.name}"):
            if not pod_set.operated.minds_env_values:
                stored = replace(stored, revision=replace(pod_set.revision, template=stored.revision.template))
            running.controllers[pod_set.name] = stored
        for pod in pods_of(pod_set, pods):
            (running.terminating if pod.deletion_deadline else running.pods).append(pod)
    return running
