"""Turns a manifest into a question to fit."""

import json

from msgspec.structs import replace

from scheduling.manifests import controllers
from scheduling.manifests.applied import applied_objects
from scheduling.manifests.contents import KINDS, choose, items_in
from scheduling.manifests.documents import Field, ManifestError, read_documents
from scheduling.manifests.pod_sets import BundledStorage, read_pod_set
from scheduling.rules.text import first_few, join_and
from scheduling.simulator.caveats import left_out_sentence
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.podset import PodSet
from scheduling.simulator.request import FitRequest

MAX_REPLICAS = 10_000  # In the whole manifest.
MAX_WORKLOADS = 100
MAX_DAEMON_SETS = 20  # Their pods are as many as a cluster's nodes, so they cannot count as replicas.
MAX_RULES = 300  # Affinity terms, spread constraints and claims: each costs a look at the cluster's pods or volumes.
MAX_RULES_PER_POD = 32  # Each is also judged again for every replica.


def read_request(data: bytes, *, on_top: bool = False) -> FitRequest:
    """It has at least one pod set, in the manifest's order. Raises `ManifestError`."""
    objects = list(items_in(read_documents(data)))
    chosen, tests, left_out = choose(objects)
    notes = [f"Not counted, since helm runs its tests only on request: {join_and(tests, 5)}."] if tests else []
    if not chosen:
        found = first_few({each.kind[:40] for each in objects}, 6) or "no Kubernetes object"
        wanted = f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
        notes += [left_out_sentence(left_out)] if left_out else []
        raise ManifestError(" ".join([f"There is no workload here: expected a {wanted}, found {found}.", *notes]))
    if len(chosen) > MAX_WORKLOADS:
        raise chosen[MAX_WORKLOADS].field.error(f"there are more workloads than the limit of {MAX_WORKLOADS}.")

    storage = BundledStorage(objects)
    floors = controllers.autoscaled(objects)
    workloads: list[PodSet] = []
    for each in chosen:
        workloads.append(controllers.scaled_up(read_pod_set(each, storage), floors))
        _check_limits(workloads, each.field["spec"])
    workloads[0] = replace(workloads[0], notes=(*workloads[0].notes, *notes), left_out=tuple(left_out))
    applied = applied_objects(objects, {each.namespace for each in workloads})
    return FitRequest(tuple(workloads), tuple(applied), on_top)


def simple_manifest(cpu: str = "", memory: str = "", gpus: int = 0, replicas: int = 1) -> bytes:
    """A Deployment that asks for just this. With GPUs it tolerates the taint that GPU nodes usually carry."""
    requests = {name: value for name, value in {"cpu": cpu, "memory": memory, "nvidia.com/gpu": gpus}.items() if value}
    resources = {"requests": requests, "limits": {"nvidia.com/gpu": gpus} if gpus else {}}
    labels = {"app": "example"}
    pod = {
        "containers": [{"name": "main", "image": "example", "resources": resources}],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}] if gpus else [],
    }
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "example"}, "spec": spec}
    return json.dumps(deployment, indent=2).encode()


def _check_limits(workloads: list[PodSet], last: Field) -> None:
    if sum(pod_set.replicas for pod_set in workloads) > MAX_REPLICAS:
        raise last.error(f"more replicas are asked for than the limit of {MAX_REPLICAS:,}.")
    if sum(pod_set.per_node for pod_set in workloads) > MAX_DAEMON_SETS:
        raise last.error(f"there are more DaemonSets than the limit of {MAX_DAEMON_SETS}.")
    rules = [
        len((*affinity_terms(spec), *anti_affinity_terms(spec), *hard_constraints(spec), *spec.volumes, *claims))
        for spec, claims in ((pod_set.spec, pod_set.new_claims) for pod_set in workloads)
    ]
    on_every_node = sum(count for count, pod_set in zip(rules, workloads, strict=True) if pod_set.per_node)
    if max(rules[-1], on_every_node) > MAX_RULES_PER_POD or sum(rules) > MAX_RULES:
        limits = f"{MAX_RULES_PER_POD} for a pod or for all DaemonSets together, and {MAX_RULES} in all"
        raise last.error(f"there are more affinity terms, spread constraints and claims than the limit of {limits}.")
