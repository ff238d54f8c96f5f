"""What a pod, a claim or a workload counts for in a ResourceQuota, and which quotas' scopes a pod is in."""

from scheduling.kinds.common.podspec import PodSpec, Requirement
from scheduling.kinds.common.quantities import exact
from scheduling.kinds.common.requests import exact_requests
from scheduling.kinds.resource_quota import ResourceQuota
from scheduling.rules.selectors import satisfies
from scheduling.simulator.admission.resources import (
    ONE,
    Exact,
    all_containers,
    limits_of,
    limits_with_overhead,
    requests_of,
)

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_REVISIONS = "count/controllerrevisions.apps"
# What applying a workload of each kind creates, and what each of its revisions does.
_OBJECTS = {
    "Deployment": (("count/deployments.apps",), ("count/replicasets.apps",)),
    "Rollout": (("count/rollouts.argoproj.io",), ("count/replicasets.apps",)),
    "StatefulSet": (("count/statefulsets.apps",), (_REVISIONS,)),
    "DaemonSet": (("count/daemonsets.apps",), (_REVISIONS,)),
    "ReplicaSet": (("count/replicasets.apps",), ()),
    "ReplicationController": (("count/replicationcontrollers", "replicationcontrollers"), ()),
    "Job": (("count/jobs.batch",), ()),
    "CronJob": (("count/cronjobs.batch",), ("count/jobs.batch",)),
}


def pod_usage(spec: PodSpec) -> Exact:
    usage = {"pods": ONE, "count/pods": ONE}
    for name, amount in exact_requests(spec).items():
        usage[f"requests.{name}"] = amount
        if name in _COMPUTE or name.startswith("hugepages-"):
            usage[name] = amount
    return usage | {f"limits.{name}": limit for name, limit in limits_with_overhead(spec).items() if name in _COMPUTE}


def claim_usage(storage_class: str, size: int) -> Exact:
    usage = {"persistentvolumeclaims": ONE, "requests.storage": size * ONE}
    of_class = {f"{storage_class}.storageclass.storage.k8s.io/{name}": amount for name, amount in usage.items()}
    return usage | of_class | {"count/persistentvolumeclaims": ONE}


def workload_usage(kind: str, *, exists: bool, new_revision: bool) -> Exact:
    own, of_revision = _OBJECTS.get(kind, ((), ()))
    return dict.fromkeys((() if exists else own) + (of_revision if new_revision else ()), ONE)


def covers(quota: ResourceQuota, spec: PodSpec) -> bool:
    return all(_in_scope(scope, spec) for scope in quota.scopes)


def _in_scope(scope: Requirement, spec: PodSpec) -> bool:
    match scope.key:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.key == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _is_best_effort(spec) == (scope.key == "BestEffort")
        case "PriorityClass":
            return satisfies(scope, spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return _looks_at_other_namespaces(spec)
    return False


def _is_best_effort(spec: PodSpec) -> bool:
    owners = all_containers(spec) if spec.resources is None else (spec,)
    asked = (exact(quantities) for each in owners for quantities in (requests_of(each), limits_of(each)))
    return not any(amounts.get("cpu") or amounts.get("memory") for amounts in asked)


def _looks_at_other_namespaces(spec: PodSpec) -> bool:
    both = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    return any(
        term.namespaces or term.namespace_selector is not None
        for affinity in filter(None, both)
        for term in (*affinity.required, *(each.pod_affinity_term for each in affinity.preferred))
    )
