"""Refuses what the API server would refuse in a workload and its claims. Nothing else in a manifest is validated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from scheduling.kinds.argo_rollout import ARGO_ROLLOUTS
from scheduling.manifests.contents import ManifestObject, Part
from scheduling.manifests.documents import Field
from scheduling.manifests.templates import template_of
from scheduling.manifests.validation.containers import refused_by_older_releases
from scheduling.manifests.validation.controllers import check_controller, check_cron_job
from scheduling.manifests.validation.fields import check_fields, quantity, require
from scheduling.manifests.validation.names import DNS_LABEL, DNS_SUBDOMAIN, check_metadata
from scheduling.manifests.validation.pods import check_claim, check_pod, refused_only_in_a_pod
from scheduling.manifests.validation.schema import METADATA, OBJECTS, TEMPLATE
from scheduling.simulator.newer_servers import NEWEST_MINOR
from scheduling.simulator.podset import Objection

__all__ = ["check_own_claim", "check_workload", "quantity"]

_API_VERSIONS = {
    **dict.fromkeys(("Pod", "ReplicationController", "PersistentVolumeClaim"), "v1"),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    "Rollout": ARGO_ROLLOUTS.api_version,
}
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_LONGEST_WITH_SUFFIX = 52  # A label's value has 63 characters, and the controller adds 11 to the name.
_NEVER = 10_000  # Beyond any minor version.
_NAME_FORMS = {
    "StatefulSet": DNS_LABEL,
    "Job": replace(DNS_SUBDOMAIN, longest=63),
    "CronJob": replace(DNS_SUBDOMAIN, longest=_LONGEST_WITH_SUFFIX),
}


def check_workload(item: ManifestObject) -> tuple[Objection, ...]:
    """Raises `ManifestError`. Returns what only some clusters refuse, or what keeps its pods from being made."""
    field, kind = item.field, item.kind
    if item.part:
        return _check_role(item, item.part)
    _check_version(kind, field)
    newer: list[tuple[Field, int]] = []
    if kind != "Rollout":
        check_fields(field, OBJECTS[kind], newer)
    spec = field["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else field["spec"]
    template = template_of(item)
    if kind == "Rollout":
        check_fields(field["metadata"], METADATA, newer)
        check_fields(template, TEMPLATE, newer)
    _check_identity(kind, field["metadata"])
    check_metadata(template["metadata"])
    claims = list(spec["volumeClaimTemplates"]) if kind == "StatefulSet" else []
    for claim in claims:
        require(claim["metadata"], "name")
        DNS_LABEL.check(claim["metadata"]["name"])
        check_claim(claim["spec"])
    check_pod(template["spec"], [claim["metadata"]["name"].value for claim in claims])
    for container in (*template["spec"]["containers"], *template["spec"]["initContainers"]):
        newer += refused_by_older_releases(container)
    for key in ("hostname", "subdomain") if kind != "StatefulSet" else ():  # Its controller sets both.
        DNS_LABEL.check(template["spec"][key])
    if kind == "CronJob":
        check_cron_job(field["spec"])
    if kind != "Pod":
        check_controller(kind, spec, template)
    objections = [*_gets_no_pods(item, template["spec"]), *_newer_fields(newer)]
    if kind in ("Job", "CronJob") and spec["scheduling"]:
        objections.append(Objection(f"{item.title} asks to be scheduled as a group, which we do not model."))
    return tuple(objections)


def check_own_claim(field: Field) -> Iterator[Objection]:
    """Like `check_workload`, for a PersistentVolumeClaim. Without it, kubectl would still create the workload."""
    newer: list[tuple[Field, int]] = []
    _check_version("PersistentVolumeClaim", field)
    check_fields(field, OBJECTS["PersistentVolumeClaim"], newer)
    _check_identity("PersistentVolumeClaim", field["metadata"])
    check_claim(field["spec"])
    return _newer_fields(newer)


def _check_role(item: ManifestObject, part: Part) -> tuple[Objection, ...]:
    """A template that cannot make pods is an error, though the API server may store it in a custom resource."""
    metadata, template = item.field["metadata"], part.role.template
    newer: list[tuple[Field, int]] = []
    check_fields(
        item.field, {"apiVersion": str, "kind": str, "metadata": METADATA, "spec": dict, "status": dict}, newer
    )
    check_fields(template, TEMPLATE, newer)
    _check_identity(item.kind, metadata)
    replace(DNS_LABEL, longest=part.operator.longest_name).check(metadata["name"])
    check_metadata(template["metadata"])
    check_pod(template["spec"], part.role.claims)
    for container in (*template["spec"]["containers"], *template["spec"]["initContainers"]):
        newer += refused_by_older_releases(container)
    return (*_gets_no_pods(item, template["spec"]), *_newer_fields(newer))


def _check_version(kind: str, field: Field) -> None:
    if field["apiVersion"].value != _API_VERSIONS[kind]:
        raise field["apiVersion"].error(f"Kubernetes serves a {kind} only as {_API_VERSIONS[kind]}.")


def _check_identity(kind: str, metadata: Field) -> None:
    if prefix := not metadata["name"].value and metadata["generateName"].value:
        DNS_SUBDOMAIN.check(metadata["generateName"], f"{prefix}x")
    else:
        require(metadata, "name")
        _NAME_FORMS.get(kind, DNS_SUBDOMAIN).check(metadata["name"])
    DNS_LABEL.check(metadata["namespace"])
    check_metadata(metadata)


def _gets_no_pods(item: ManifestObject, spec: Field) -> Iterator[Objection]:
    for field, cause in islice(refused_only_in_a_pod(spec), 1):
        if item.kind == "Pod":
            raise field.error(cause)
        yield Objection(f"The API server takes {item.title}, but will refuse its pods. {field.error(cause)}")
    own, suspended = item.field["spec"], f"{item.title} is suspended, and gets no pods until it is resumed."
    job = own["jobTemplate"]["spec"] if item.kind == "CronJob" else own
    if item.kind == "CronJob" and own["suspend"].value:  # No queue resumes that.
        yield Objection(suspended)
    elif item.part.reading.suspended if item.part else item.kind in ("Job", "CronJob") and job["suspend"].value:
        yield Objection(suspended, suspended=True)
    if item.kind in ("Job", "CronJob") and not item.part:
        if (manager := job["managedBy"].read(str, _JOB_CONTROLLER)) != _JOB_CONTROLLER:
            yield Objection(f"{item.title} is managed by {manager[:63]}, which may run it elsewhere.", voids_no=True)
        if job["activeDeadlineSeconds"].value == 0:
            yield Objection(f"{item.title} has activeDeadlineSeconds 0, so it fails at once.")
    if item.kind == "StatefulSet" and len(item.name) > _LONGEST_WITH_SUFFIX:
        cause = f"with over {_LONGEST_WITH_SUFFIX} characters in its name, a label of its pods is likely to be too long"
        yield Objection(f"The API server takes {item.title}, but {cause}.")


def _newer_fields(newer: list[tuple[Field, int]]) -> Iterator[Objection]:
    for minor, field in {minor: field for field, minor in reversed(newer)}.items():
        if minor > NEWEST_MINOR:
            cause = f"Kubernetes up to 1.{NEWEST_MINOR} has no such field, and refuses this. A later one may act on it."
            yield Objection(str(field.error(cause)), _NEVER)
        else:
            yield Objection(str(field.error(f"Kubernetes before 1.{minor} refuses this.")), minor)
