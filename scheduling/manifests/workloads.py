"""Turns a manifest into a question to fit."""

import json
from collections.abc import Container, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.manifests import controllers
from scheduling.manifests.applied import applied_objects
from scheduling.manifests.contents import KINDS, Contents, ManifestObject, is_plainly_a_workload
from scheduling.manifests.documents import Field, ManifestError
from scheduling.manifests.parsing import Parser
from scheduling.manifests.pod_sets import BundledStorage, read_pod_set
from scheduling.manifests.sources import Source
from scheduling.manifests.templates import needed_objects, template_of
from scheduling.manifests.validation import check_workload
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


@dataclass(frozen=True, slots=True)
class Manifest:
    request: FitRequest  # It has at least one pod set.
    workloads: list[ManifestObject]  # As they are written, one for each pod set.


def read_manifest(
    sources: Iterable[Source], *, namespace: str = "", context_namespace: str = "default", on_top: bool = False
) -> Manifest:
    """Objects that name no namespace get `namespace`, or else the context's. Raises `ManifestError`."""
    contents = Contents(namespace or context_namespace)
    parser = Parser(contents.take, is_plainly_a_workload)
    for source in sources:
        parser.parse(source)
    supporting = contents.supporting
    floors = controllers.autoscaled(supporting)
    chosen = contents.workloads(floors)
    if not chosen:
        raise _no_workload(contents)
    if len(chosen) > MAX_WORKLOADS:
        raise chosen[MAX_WORKLOADS].field.error(f"there are more workloads than the limit of {MAX_WORKLOADS}.")

    storage = BundledStorage(supporting)
    pod_sets: list[PodSet] = []
    for each in chosen:
        objections = check_workload(each)
        pod_set = read_pod_set(each, storage)
        pod_sets.append(controllers.scaled_up(replace(pod_set, objections=objections + pod_set.objections), floors))
        _check_limits(pod_sets, each.field["spec"])
    notes = [*pod_sets[0].notes, *contents.notes()]
    if namespace and (elsewhere := list({each.title: 0 for each in chosen if each.namespace != namespace})):
        notes.append(
            f"Not put into {namespace}, since the manifest names another namespace: {join_and(elsewhere, 5)}. "
            "Helm takes that, but `kubectl apply -n` does not."
        )
    unknown = (*pod_sets[0].unknown, *_not_brought(chosen, contents.configuration))
    pod_sets[0] = replace(pod_sets[0], notes=tuple(notes), unknown=unknown, left_out=contents.left_out.parts())
    return Manifest(FitRequest(tuple(pod_sets), tuple(applied_objects(supporting, pod_sets)), on_top), chosen)


def _not_brought(workloads: list[ManifestObject], brought: Container[tuple[str, str]]) -> list[str]:
    """One sentence for the whole manifest, or a chart would have one for each workload."""
    needed = {(each.namespace, title) for each in workloads for title in needed_objects(template_of(each)["spec"])}
    titles = sorted({title for namespace, title in needed if (namespace, title) not in brought})
    return [f"We do not check that the pods can get {join_and(['their images', *titles], 10)}."]


def _no_workload(contents: Contents) -> ManifestError:
    found = first_few(contents.kinds, 6) or "no Kubernetes object"
    wanted = f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
    left_out = [left_out_sentence(contents.left_out.parts())] if contents.left_out.named else []
    return ManifestError(
        " ".join([f"There is no workload here: expected a {wanted}, found {found}.", *left_out, *contents.notes()])
    )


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
