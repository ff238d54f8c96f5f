"""Clusters for table tests, from objects written as in a manifest."""

from datetime import timedelta

from dashboard.demo import manifests as make
from scheduling.kinds import CORE_KINDS
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.usage import compute_usage
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import node, request
from tests.rules.builders import NOW, read, stored

POLICY_API = "admissionregistration.k8s.io/v1"


def namespaced(kind, name, **fields):
    return make.manifest("v1", kind, name, metadata={"namespace": "default"}, **fields)


def namespace(labels=None, annotations=None, **metadata):
    labels = {"kubernetes.io/metadata.name": "default"} | (labels or {})
    return make.manifest(
        "v1", "Namespace", "default", metadata={"labels": labels, "annotations": annotations} | metadata
    )


def quota(hard, used=None, name="team", **spec):
    status = None if used is None else {"used": dict.fromkeys(hard, "0") | used}
    return namespaced("ResourceQuota", name, spec={"hard": hard} | spec, status=status)


def limit_range(name="bounds", **limit):
    return namespaced("LimitRange", name, spec={"limits": [{"type": "Container"} | limit]})


def priority_class(name, value, **fields):
    return make.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def sized(name="app", **resources):
    return make.container(name) | {"resources": resources}


def aged(manifest, minutes):
    return stored(manifest, creationTimestamp=make.timestamp(NOW - timedelta(minutes=minutes)))


def usage_of(*objects, **overrides):
    """Each object goes through its kind's decoder. There is one node, `n`, with 100 cpu."""
    kinds = {"nodes": {"n": node("n", cpu="100", memory="100Gi")}, "pods": {}}
    for each in objects:
        plurals = {f"{each['kind'].lower()}{ending}".replace("yies", "ies") for ending in ("s", "es", "ies")}
        kind = next(kind for kind in CORE_KINDS if kind.plural in plurals)
        key = "/".join(filter(None, (each["metadata"].get("namespace"), each["metadata"]["name"])))
        if cached := read(kind, each if "uid" in each["metadata"] else aged(each, 600)):
            kinds.setdefault(kind.name, {})[key] = cached
    return compute_usage(Snapshot(**kinds | overrides))


def admitted(objects, *manifests, **overrides):
    asked = request(*manifests)
    return admit(ClusterState(asked.applied_to(usage_of(*objects, **overrides))), asked.pod_sets[0])


def verdict(admission):
    """The cause of a refusal, None if a caveat voids a yes, or else True."""
    if admission.refusal:
        return admission.refusal.cause.value
    return None if any(caveat.voids_yes for caveat in admission.caveats) else True
