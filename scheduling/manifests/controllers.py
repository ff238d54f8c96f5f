"""What each kind's controller makes of its template: how many pods, with which labels and which owner."""

import msgspec
from msgspec.structs import replace

from scheduling.kinds.common.podspec import Labels, LabelSelector
from scheduling.kinds.common.revision import IMMUTABLE_FIELDS, Revision, RevisionSchema, read_revision
from scheduling.kinds.pod import Owner
from scheduling.manifests.contents import ManifestObject, title_in
from scheduling.manifests.documents import Field, count, parallel_pods
from scheduling.simulator.podset import PodSet, UpdateStrategy


def added_labels(item: ManifestObject) -> Labels:
    match item.kind:
        case "Deployment":
            return {"pod-template-hash": item.placeholder}
        case "Rollout":
            return {"rollouts-pod-template-hash": item.placeholder}
        case "StatefulSet":
            return {"controller-revision-hash": item.placeholder}
        case "DaemonSet":
            return {"controller-revision-hash": item.placeholder, "pod-template-generation": "1"}
        case "Job" | "CronJob":
            own = {
                "job-name": item.name if item.kind == "Job" else item.placeholder,
                "controller-uid": item.placeholder,
            }
            return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
    return {}


def pod_owner(item: ManifestObject) -> Owner | None:
    if item.kind == "Pod":
        return item.controller
    between = {"Deployment": "ReplicaSet", "Rollout": "ReplicaSet", "CronJob": "Job"}.get(item.kind)
    return Owner(kind=between, name=item.placeholder) if between else Owner(kind=item.kind, name=item.name)


def replicas(kind: str, spec: Field) -> int:
    match kind:
        case "Pod":
            return 1
        case "DaemonSet":
            return 0  # Each cluster has its own number.
        case "Job" | "CronJob":
            return parallel_pods(spec)
    return count(spec["replicas"], 1)


def selector(kind: str, spec: Field) -> LabelSelector | None:
    if kind == "ReplicationController":
        labels = spec["selector"].read(Labels, {}) or spec["template"]["metadata"]["labels"].read(Labels, {})
        return LabelSelector(labels)
    return spec["selector"].convert(LabelSelector) if spec["selector"] else None


def update_strategy(kind: str, spec: Field) -> UpdateStrategy | None:
    if kind not in ("Deployment", "StatefulSet", "DaemonSet"):
        return None
    strategy = spec["strategy" if kind == "Deployment" else "updateStrategy"]
    rolling = strategy["rollingUpdate"]
    surge, unavailable = ("25%", "25%") if kind == "Deployment" else (0, 1)
    return UpdateStrategy(
        type=strategy["type"].read(str, "") or "RollingUpdate",
        max_surge=_number_or_share(rolling["maxSurge"], surge),
        max_unavailable=_number_or_share(rolling["maxUnavailable"], unavailable),
        partition=count(rolling["partition"], 0),
        parallel=spec["podManagementPolicy"].read(str, "") == "Parallel",
        paused=spec["paused"].convert(bool) if spec["paused"] else None,
    )


def revision(item: ManifestObject) -> Revision | None:
    metadata, spec = item.field["metadata"], item.field["spec"]
    # Helm and Argo CD delete a hook before they run it again.
    is_hook = metadata["annotations"].mapping().keys() & {"helm.sh/hook", "argocd.argoproj.io/hook"}
    if is_hook or not metadata["name"] or item.kind in ("CronJob", "Rollout"):
        return None
    if item.kind not in IMMUTABLE_FIELDS:
        return Revision()
    try:
        return read_revision(item.kind, msgspec.json.decode(msgspec.json.encode(spec.value), type=RevisionSchema))[0]
    except (ValueError, TypeError) as error:
        raise spec.error(f"this cannot be read: {str(error)[:200]}.") from error


def _number_or_share(field: Field, default: int | str) -> int | str:
    return field.value if field else default


def autoscaled(items: list[ManifestObject]) -> dict[tuple[str, str], int]:
    """The `minReplicas` of each autoscaler's target. Charts leave `replicas` out when they bring one."""
    return {
        (each.namespace, title_in(each.field["spec"]["scaleTargetRef"])): count(each.field["spec"]["minReplicas"], 1)
        for each in items
        if each.kind == "HorizontalPodAutoscaler"
    }


def scaled_up(pod_set: PodSet, min_replicas: dict[tuple[str, str], int]) -> PodSet:
    minimum = min_replicas.get((pod_set.namespace, pod_set.title), 0)
    if not 0 < pod_set.replicas < minimum:  # An autoscaler leaves a workload at zero alone.
        return pod_set
    note = f"{pod_set.title} gets at least {minimum:,} replicas from its HorizontalPodAutoscaler."
    return replace(pod_set, replicas=minimum, notes=(*pod_set.notes, note))
