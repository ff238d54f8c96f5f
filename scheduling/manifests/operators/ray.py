"""KubeRay: a RayCluster is a head and groups of workers. A RayJob and a RayService each make a RayCluster."""

import re
from typing import Any

from scheduling.kinds.common.podspec import Labels
from scheduling.manifests.documents import Field, count
from scheduling.manifests.operators.base import (
    Reading,
    Role,
    first_container,
    job_labels,
    resources,
    with_container,
    with_port,
)
from scheduling.rules.selectors import equalities

_OPERATOR = "ray.io/kuberay-operator"
_GANG_LABELS = ("ray.io/gang-scheduling-enabled", "ray.io/scheduler-name", "volcano.sh/queue-name")
_SUBMISSION_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
_AUTOSCALER = resources(("500m", "512Mi"), ("500m", "512Mi"))
_WAIT_FOR_HEAD = resources(("200m", "256Mi"), ("200m", "256Mi"))
_SUBMITTER = resources(("500m", "200Mi"), ("1", "1Gi"))


def read_cluster(reading: Reading) -> None:
    reading.minds_env_values = False  # Running pods stay, or are all deleted first.
    _add_cluster(reading, reading.spec)


def read_job(reading: Reading) -> None:
    spec, cluster = reading.spec, reading.spec["rayClusterSpec"]
    reading.understands(
        spec,
        "rayClusterSpec submissionMode submitterPodTemplate submitterConfig clusterSelector suspend managedBy metadata "
        "entrypoint entrypointResources entrypointNumCpus entrypointNumGpus runtimeEnvYAML jobId backoffLimit "
        "activeDeadlineSeconds preRunningDeadlineSeconds ttlSecondsAfterFinished shutdownAfterJobFinishes "
        "deletionStrategy",
    )
    reading.suspended = spec["suspend"].read(bool, False)
    reading.managed_by(spec["managedBy"], _OPERATOR)
    mode = spec["submissionMode"].read(str, "K8sJobMode")
    if mode not in _SUBMISSION_MODES:
        raise spec["submissionMode"].error(f"{mode[:40]!r} is not one of {', '.join(_SUBMISSION_MODES)}.")
    submitter = {"name": "ray-job-submitter", "image": "ray", "resources": _SUBMITTER}
    if spec["clusterSelector"].mapping():
        reading.doubt("runs on a RayCluster that must exist already, which we do not check")
    else:
        reading.creates("rayclusters.ray.io")
        _add_cluster(reading, cluster, generated=True, sidecar=submitter if mode == "SidecarMode" else None)
    if mode == "K8sJobMode":
        default = spec.with_value({"spec": {"containers": [submitter]}})
        reading.creates("jobs.batch")
        reading.add(Role("submitter", spec["submitterPodTemplate"] or default, 1, job_labels(reading.name), "Job"))


def read_service(reading: Reading) -> None:
    spec = reading.spec
    reading.understands(
        spec,
        "rayClusterConfig serveConfigV2 serveService upgradeStrategy suspend managedBy excludeHeadPodFromServeSvc "
        "rayClusterDeletionDelaySeconds serviceUnhealthySecondThreshold deploymentUnhealthySecondThreshold",
    )
    reading.suspended = spec["suspend"].read(bool, False)
    reading.managed_by(spec["managedBy"], _OPERATOR)
    reading.minds_any_change = True  # Nearly any change to its cluster starts a second one beside the first.
    reading.creates("rayclusters.ray.io")
    reading.creates("services", 2)
    _add_cluster(reading, spec["rayClusterConfig"], generated=True)


def _add_cluster(
    reading: Reading, spec: Field, *, generated: bool = False, sidecar: dict[str, Any] | None = None
) -> None:
    """A `generated` cluster has its owner's name with a random ending."""
    reading.understands(
        spec,
        "headGroupSpec workerGroupSpecs enableInTreeAutoscaling autoscalerOptions suspend managedBy rayVersion "
        "headServiceAnnotations gcsFaultToleranceOptions upgradeStrategy authOptions networkPolicy",
    )
    reading.understands(
        spec["gcsFaultToleranceOptions"], "redisUsername redisPassword redisAddress externalStorageNamespace"
    )
    reading.suspended |= spec["suspend"].read(bool, False)
    reading.managed_by(spec["managedBy"], _OPERATOR)
    reading.creates("services")
    if reading.field["metadata"]["labels"].mapping().keys() & _GANG_LABELS:
        reading.doubt("asks for a batch scheduler, which depends on how KubeRay is set up", voids_no=True)

    volumes = ("ray-token",) if spec["authOptions"]["enableK8sTokenAuth"].read(bool, False) else ()

    def add(name: str, node_type: str, group: Field, template: Field, replicas: int) -> None:
        own = {"ray.io/node-type": node_type, "ray.io/group": "headgroup" if node_type == "head" else name}
        own |= {} if generated else {"ray.io/cluster": reading.name}
        labels = {"ray.io/is-ray-node": "yes", "app.kubernetes.io/name": "kuberay"}
        labels |= {"app.kubernetes.io/created-by": "kuberay-operator"}
        labels |= template["metadata"]["labels"].read(Labels, {}) | group["labels"].read(Labels, {}) | own
        pattern = rf"{re.escape(reading.name)}(-raycluster)?-[a-z0-9]{{5}}" if generated else ""
        template = with_port(template, 0, "metrics", 8080)
        reading.add(Role(name, template, replicas, labels, "RayCluster", equalities(own), pattern, volumes))

    add("head", "head", spec["headGroupSpec"], _head(reading, spec, sidecar), 1)
    for group in spec["workerGroupSpecs"]:
        reading.understands(
            group,
            "groupName template replicas minReplicas maxReplicas numOfHosts suspend rayStartParams resources labels "
            "scaleStrategy idleTimeoutSeconds priority",
        )
        add(group["groupName"].convert(str), "worker", group, _worker(group["template"]), _workers(group))


def _head(reading: Reading, spec: Field, sidecar: dict[str, Any] | None) -> Field:
    group, options = spec["headGroupSpec"], spec["autoscalerOptions"]
    reading.understands(
        group, "template rayStartParams resources labels headService serviceType enableIngress ingressOptions"
    )
    template = group["template"]
    if spec["enableInTreeAutoscaling"].read(bool, False):
        autoscaler = {"name": "autoscaler", "image": "ray", "resources": options["resources"].read(dict, _AUTOSCALER)}
        template = with_container(
            template, "containers", autoscaler | {"securityContext": options["securityContext"].value}
        )
    return with_container(template, "containers", sidecar) if sidecar else template


def _worker(template: Field) -> Field:
    security = first_container(template)["securityContext"].value
    waiting = {"name": "wait-gcs-ready", "image": "ray", "resources": _WAIT_FOR_HEAD, "securityContext": security}
    return with_container(template, "initContainers", waiting)


def _workers(group: Field) -> int:
    least, most = count(group["minReplicas"], 0), count(group["maxReplicas"], 2**31 - 1)
    if least > most:
        raise group["minReplicas"].error("this must not be above maxReplicas.")
    replicas = 0 if group["suspend"].read(bool, False) else max(least, min(count(group["replicas"], 0), most))
    return replicas * count(group["numOfHosts"], 1)
