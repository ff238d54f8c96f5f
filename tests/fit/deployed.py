"""What a cluster holds once a manifest has been applied, for tests that then ask about applying another."""

from collections import defaultdict
from copy import deepcopy

from dashboard.demo import manifests as make
from scheduling.installed import WATCHED_KINDS
from scheduling.kinds.common.meta import Unreadable
from scheduling.simulator.queries.fit import fit
from tests.fit.builders import REQUIRED, cluster_usage, deployment, request
from tests.rules.builders import read, stored

_KINDS = {kind.plural: kind for kind in reversed(WATCHED_KINDS)}  # Of two with one plural, the built-in one.


def workload(kind="Deployment", replicas=3, *, image="app:1", env=None, spec=None, **pod_spec):
    """It is called web. `spec` has fields of the workload's own spec."""
    made = deployment("web", replicas, kind=kind, **pod_spec)
    template = made["spec"]["template"]
    template["metadata"] = {"labels": template["metadata"]["labels"]}
    template["spec"]["containers"] = [each | {"image": image} for each in template["spec"]["containers"]]
    if env:
        template["spec"]["containers"][0]["env"] = [{"name": "LEVEL", "value": env}]
    if replicas is None or kind in ("DaemonSet", "Job"):
        del made["spec"]["replicas"]
    if kind == "Job":
        made["apiVersion"], template["spec"]["restartPolicy"] = "batch/v1", "Never"
        made["spec"] = {"template": template, "parallelism": replicas}
    made["spec"] |= spec or {}
    return made


def rolling(surge, unavailable, key="strategy"):
    return {key: {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


def quota(**hard):
    return make.manifest("v1", "ResourceQuota", "team", metadata={"namespace": "default"}, spec={"hard": hard})


def deployed(manifest, on, *, revision="a", first=0, not_ready=0, status=None):
    """The objects of a workload that has a pod on each of these nodes. An empty name stands for a pending pod."""
    kind, template = manifest["kind"], manifest["spec"]["template"]
    ready = sum(map(bool, on)) - not_ready
    counts = {"replicas": len(on), "readyReplicas": ready, "active": len(on), "updateRevision": revision}
    counts |= dict.fromkeys(("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"), len(on))
    controller = manifest | {"status": counts | (status or {})}
    objects, label = [controller], "controller-revision-hash"
    if kind == "Deployment":
        metadata = {"name": f"web-{revision}", "namespace": "default", "ownerReferences": [_owner(manifest)]}
        spec = manifest["spec"] | {"replicas": len(on)}
        controller, label = controller | {"kind": "ReplicaSet", "metadata": metadata, "spec": spec}, "pod-template-hash"
        objects.append(controller)
    for ordinal, node in enumerate(on, first):
        metadata = {
            "namespace": "default",
            "labels": template["metadata"]["labels"] | {label: revision},
            "ownerReferences": [_owner(controller)],
        }
        spec = deepcopy(template["spec"]) | {"nodeName": node}
        for term in spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):  # As the API server does.
            term["labelSelector"]["matchLabels"] |= dict.fromkeys(term.get("matchLabelKeys", ()), revision)
        refused = {
            "phase": "Pending",
            "conditions": [make.condition("PodScheduled", False) | {"reason": "Unschedulable"}],
        }
        name, pod_status = f"{controller['metadata']['name']}-{ordinal}", {"phase": "Running"} if node else refused
        objects.append(make.manifest("v1", "Pod", name, metadata=metadata, spec=spec, status=pod_status))
    return deepcopy(objects)


def cluster_with(nodes, objects, **overrides):
    """`objects` are manifests of any kind that is watched. Of two with one name, the later counts."""
    kinds = defaultdict(dict, pods=dict(cluster_usage(*nodes).snapshot.pods))
    for each in objects:
        plural, metadata = f"{each['kind'].lower()}s", each["metadata"]
        key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
        if cached := read(_KINDS[plural], stored(each)):
            assert not isinstance(cached, Unreadable), cached
            kinds[_KINDS[plural].name][key] = cached
    return cluster_usage(*nodes, **kinds | overrides)


def apply_over(nodes, objects, *manifests, on_top=False, **overrides):
    return fit(cluster_with(nodes, objects, **overrides), request(*manifests, on_top=on_top))


def _owner(manifest):
    return {"kind": manifest["kind"], "name": manifest["metadata"]["name"], "controller": True}
