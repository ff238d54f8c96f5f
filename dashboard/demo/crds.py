"""Minimal definitions of the hubs' and Koordinator's objects: the right URLs, and little validation."""

from dashboard.demo.api import Json

OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _definition(api_version: str, kind: str, scope: str, spec_fields: Json) -> Json:
    group, version = api_version.split("/")
    plural = f"{kind.lower()}{'es' if kind.endswith('s') else 's'}"
    schema = OPEN | {"properties": {"spec": OPEN | {"properties": spec_fields}, "status": OPEN}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _taints(*effects: str) -> Json:
    effect = {"type": "string", "enum": list(effects)} if effects else {"type": "string"}
    taint = OPEN | {"required": ["key", "effect"], "properties": {"key": {"type": "string"}, "effect": effect}}
    return {"taints": {"type": "array", "items": taint}}


def collection_path(definition: Json) -> str:
    """Where all objects of a definition are listed."""
    spec = definition["spec"]
    return f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"


CLUSTERNET = _definition("clusters.clusternet.io/v1beta1", "ManagedCluster", "Namespaced", _taints())
SUBSCRIPTIONS = _definition("apps.clusternet.io/v1alpha1", "Subscription", "Namespaced", {})
KARMADA = _definition("cluster.karmada.io/v1alpha1", "Cluster", "Cluster", _taints("NoSchedule", "NoExecute"))
RESOURCE_BINDINGS = _definition("work.karmada.io/v1alpha2", "ResourceBinding", "Namespaced", {})
CLUSTER_RESOURCE_BINDINGS = _definition("work.karmada.io/v1alpha2", "ClusterResourceBinding", "Cluster", {})
PLACEMENTS = _definition("cluster.open-cluster-management.io/v1beta1", "Placement", "Namespaced", {})
OCM = _definition(
    "cluster.open-cluster-management.io/v1",
    "ManagedCluster",
    "Cluster",
    _taints("NoSelect", "PreferNoSelect", "NoSelectIfNew"),
)
KUEUE = tuple(
    _definition("kueue.x-k8s.io/v1beta2", kind, "Namespaced" if kind in ("LocalQueue", "Workload") else "Cluster", {})
    for kind in ("ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Workload", "WorkloadPriorityClass")
)
RESERVATIONS = _definition(
    "scheduling.koordinator.sh/v1alpha1",
    "Reservation",
    "Cluster",
    {"ttl": {"type": "string", "default": "24h"}, "allocateOnce": {"type": "boolean", "default": True}},
)
