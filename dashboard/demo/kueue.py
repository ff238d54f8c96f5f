"""Kueue's objects, with the status that its controller would keep on them."""

from collections.abc import Mapping
from typing import Any

from dashboard.demo import manifests as m
from dashboard.demo.api import Api, Json
from dashboard.demo.members import POOL, ZONE, on_pool
from dashboard.demo.workloads import workload

API_VERSION = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

# By flavor and resource, a nominal quota or all the fields of one.
Quotas = Mapping[str, Mapping[str, int | str | Json]]


def flavor(name: str, **spec: Any) -> Json:
    return m.manifest(API_VERSION, "ResourceFlavor", name, spec=spec)


def resource_group(quotas: Quotas) -> Json:
    def fields(resource: str, quota: int | str | Json) -> Json:
        return {"name": resource, **(quota if isinstance(quota, dict) else {"nominalQuota": quota})}

    flavors = [{"name": name, "resources": [fields(*each) for each in own.items()]} for name, own in quotas.items()]
    return {"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}


def cluster_queue(name: str, *groups: Quotas, **spec: Any) -> Json:
    spec = {"namespaceSelector": {}, "resourceGroups": [resource_group(each) for each in groups], **spec}
    status = {"conditions": [m.condition("Active", True, "Ready", "Can admit new workloads")]}
    return m.manifest(API_VERSION, "ClusterQueue", name, spec=spec, status=status)


def local_queue(name: str, leads_to: str = "", *, namespace: str = "default", **spec: Any) -> Json:
    spec["clusterQueue"] = leads_to or name
    return m.manifest(API_VERSION, "LocalQueue", name, metadata={"namespace": namespace}, spec=spec)


def job(name: str, queue: str, pods: int, requests: m.Strings, *, namespace: str = "default", **pod_spec: Any) -> Json:
    pod_spec = {"containers": [m.container(name, requests)], "terminationGracePeriodSeconds": 0, **pod_spec}
    made = workload("Job", name, namespace=namespace, pod_spec=pod_spec, parallelism=pods, completions=pods)
    made["metadata"]["labels"] = {QUEUE_LABEL: queue}
    return made


def workload_of(stored_job: Json, status: Json, **spec: Any) -> Json:
    metadata, template = stored_job["metadata"], stored_job["spec"]["template"]
    pod_set = {"name": "main", "count": stored_job["spec"]["parallelism"], "template": {"spec": template["spec"]}}
    spec = {"queueName": metadata["labels"][QUEUE_LABEL], "podSets": [pod_set], **spec}
    own = {"namespace": metadata["namespace"], "ownerReferences": [m.reference(stored_job)]}
    return m.manifest(API_VERSION, "Workload", f"job-{metadata['name']}", metadata=own, spec=spec, status=status)


def admitted(queue: str, flavor_name: str, usage: m.Strings) -> Json:
    assignment = {"name": "main", "flavors": dict.fromkeys(usage, flavor_name), "resourceUsage": dict(usage)}
    return {
        "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]},
        "conditions": [m.condition(name, True, name) for name in ("QuotaReserved", "Admitted")],
    }


def waiting(message: str, reason: str = "Pending") -> Json:
    return {"conditions": [m.condition("QuotaReserved", False, reason, message)]}


def populate(api: Api) -> None:
    """Two queues share two nodes. They also have quota for a third, which is not there."""
    for index in (1, 2):
        labels = {POOL: "a100", ZONE: "gpu-lab-1a", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
        taints = [{"key": "dedicated", "value": "a100", "effect": "NoSchedule"}]
        api.create(m.node(f"a100-{index}", cpu="64", memory="512Gi", gpus=8, labels=labels, taints=taints))
    for name in ("a100", "h100"):
        api.create(flavor(name, nodeLabels={POOL: name}, tolerations=on_pool(name)["tolerations"]))
    for name, flavors in {"vision": ("a100",), "speech": ("a100", "h100")}.items():
        quotas: Quotas = {each: {"cpu": 60, "memory": "480Gi", m.GPU: 8} for each in flavors}
        api.create(cluster_queue(name, quotas, cohortName="research"))
        api.create(local_queue(name, namespace="research"))

    def sized(gpus: int) -> dict[str, str]:
        return {"cpu": str(4 * gpus), "memory": f"{40 * gpus}Gi", m.GPU: str(gpus)}

    for name, queue, pool, pods, gpus in (
        ("detector", "vision", "a100", 3, 4),
        ("transcribe", "speech", "a100", 1, 2),
        ("voice-model", "speech", "h100", 1, 8),
    ):
        running = api.create(job(name, queue, pods, sized(gpus), namespace="research", **on_pool(pool)))
        api.create(workload_of(running, admitted(queue, pool, sized(pods * gpus))))

    lacks = f"couldn't assign flavors to pod set main: insufficient unused quota for {m.GPU} in flavor a100"
    for place, (name, queue, pods, status) in enumerate(
        (
            ("segmenter", "vision", 2, waiting(f"{lacks}, 6 more needed")),
            ("depth-sweep", "vision", 1, waiting(f"{lacks}, 2 more needed")),
            ("foundation", "vision", 5, waiting(f"{lacks.replace('unused ', '')}, request > maximum capacity")),
            ("captioner", "vison", 1, waiting("LocalQueue vison doesn't exist", "Inadmissible")),
        )
    ):
        suspended = job(name, queue, pods, sized(4), namespace="research")
        suspended["spec"]["suspend"] = True
        api.create(workload_of(api.create(suspended), status, priority=-place))
