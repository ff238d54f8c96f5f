"""Applies manifests to a working plane, and counts the pods that run once it has settled."""

from collections import defaultdict
from contextlib import suppress

from dashboard.demo import manifests as m
from dashboard.demo.api import ApiError
from tests.differential.standins import is_ready
from tests.differential.workloads import template_of

WORKLOADS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")


def apply_and_count(plane, manifests):
    """For each manifest: whether all of it runs, how many of its pods do, and each workload's part in that."""
    objects, earlier = [item for manifest in manifests for item in manifest], len(plane.stand_ins.history)
    # First, as in Helm's order. Pods that race their own namespace's quota would make the outcome a matter of luck.
    rules = ("Namespace", "ResourceQuota", "LimitRange", "PriorityClass", "ServiceAccount")
    refusals = plane.apply([item for item in objects if item["kind"] in rules])
    plane.await_namespaces()
    refusals += plane.apply([item for item in objects if item["kind"] not in rules])
    if cron_jobs := [item for item in objects if item["kind"] == "CronJob"]:
        plane.run_until_quiet()  # Their time comes at night.
        for item in cron_jobs:
            _run_now(plane.api, item)
    plane.settle()
    pods = defaultdict(list)
    for pod in plane.api.items("/api/v1/pods"):
        pods[pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get("app")].append(pod)
    ready = {n["metadata"]["name"] for n in plane.api.items("/api/v1/nodes") if is_ready(n)}
    history = defaultdict(list)
    for (_, state), namespace in list(plane.stand_ins.history.items())[earlier:]:
        history[_cluster_of(namespace)].append(state)
    return [
        _outcome(plane.api, manifest, pods, ready, refusals)
        | {"history": history[_cluster_of(manifest[-1]["metadata"]["namespace"])]}
        for manifest in manifests
    ]


def _cluster_of(namespace):
    return namespace.partition("-")[0]


def _run_now(api, cron_job):
    metadata = {"namespace": cron_job["metadata"]["namespace"]}
    spec = cron_job["spec"]["jobTemplate"]["spec"]
    with suppress(ApiError):  # A quota on Jobs. Its pods then count as not running.
        api.create(m.manifest("batch/v1", "Job", cron_job["metadata"]["name"], metadata=metadata, spec=spec))


def _outcome(api, manifest, pods, ready, refusals):
    rows = []
    for workload in (item for item in manifest if item["kind"] in WORKLOADS):
        namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        own, stored = pods[namespace, template_of(workload)["metadata"]["labels"]["app"]], api.find(workload)
        rows.append(
            {
                "workload": f"{workload['kind']}/{name}",
                "wanted": _wanted(workload, stored),
                "replicas": sum(_runs(pod, ready) and _is_as_asked(pod, workload) for pod in own),
                "pods": sorted(map(describe, own)),
                "conditions": [each.get("message") for each in (stored or {}).get("status", {}).get("conditions", [])],
            }
        )
    daemon_sets = [row["wanted"] for row in rows if row["workload"].startswith("DaemonSet/")]
    return {
        # The manual calls it a no if none of the DaemonSets selects a node.
        "verdict": all(row["replicas"] == row["wanted"] for row in rows) and (not daemon_sets or any(daemon_sets)),
        "replicas": sum(row["replicas"] for row in rows),
        "workloads": rows,
        "refusals": [line for line in refusals if namespace in line],
    }


def _wanted(workload, stored):
    spec = workload["spec"]
    match workload["kind"]:
        case "Pod":
            return 1
        case "DaemonSet":
            return stored["status"]["desiredNumberScheduled"]
        case "Job" | "CronJob":
            spec = spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec
            return min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
    return spec.get("replicas") or stored["spec"]["replicas"]


def _runs(pod, ready):
    return pod["spec"].get("nodeName") in ready and pod["status"]["phase"] == "Running"


def _is_as_asked(pod, workload):
    """A strategy may ask that some pods stay as they are."""
    strategy = workload["spec"].get("updateStrategy", {})
    partition = strategy.get("rollingUpdate", {}).get("partition", 0)
    if workload["kind"] == "StatefulSet":
        ordinal = int(pod["metadata"]["name"].rpartition("-")[2])
        if ordinal >= workload["spec"]["replicas"]:
            return False
        if strategy.get("type") == "OnDelete" or ordinal < partition:
            return True
    return _revision(pod) == _revision(template_of(workload))


def _revision(pod):
    """Every change that these manifests make to a template shows in one of these."""
    container = pod["spec"]["containers"][0]
    return container["image"], container.get("env"), pod["metadata"].get("annotations", {}).get("checksum/config")


def describe(pod):
    waits = (each.get("message", "") for each in pod["status"].get("conditions", []))
    where = pod["spec"].get("nodeName") or f"pending: {' '.join(waits)}"
    return f"{pod['metadata']['name']} {pod['spec']['containers'][0]['image'].rpartition('/')[2]} {where}"
