"""`fit --server-dry-run`: asks an API server what it would do with a manifest's workloads and their pods.

Every request carries `dryRun=All`, so nothing is stored. Only the command does this, with its user's own rights.
"""

import json
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from scheduling.kinds.common.messages import create_error
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.requests import pod_requests
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.pod import PodSchema
from scheduling.kinds.service_account import SERVICE_ACCOUNTS
from scheduling.kube.client import Client
from scheduling.kube.config.kubeconfig import Context
from scheduling.kube.errors import KubeError, Refused
from scheduling.kube.listing import parsed
from scheduling.kube.responses import Failure
from scheduling.manifests.contents import ManifestObject
from scheduling.manifests.documents import Field
from scheduling.manifests.templates import template_of
from scheduling.manifests.workloads import Manifest
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.podset import PodSet
from scheduling.simulator.request import APPLIED_KINDS, FitRequest
from scheduling.simulator.template import DryRun

_TIMEOUT_SECONDS = 35  # The API server gives a webhook up to 30.
_MAX_MESSAGE_LENGTH = 600
_MIN_HIDDEN_LENGTH = 4
# The kinds in a manifest that change how the API server treats pods, and that a dry run therefore misses.
_RULE_KINDS = [
    each.kind
    for name, each in APPLIED_KINDS.items()
    if name in ("Namespace", "LimitRange", "ResourceQuota", "PriorityClass", "RuntimeClass")
    or each.kind.group == "admissionregistration.k8s.io"
]


def with_dry_runs(context: Context, cluster_usage: ClusterUsage, manifest: Manifest) -> FitRequest:
    """The manifest's request for this one cluster, with its API server's answers in the pod sets."""
    before, after = cluster_usage.snapshot, manifest.request.applied_to(cluster_usage).snapshot
    outdated = any(before.of(kind) != after.of(kind) for kind in _RULE_KINDS)
    new_accounts = (after.of(SERVICE_ACCOUNTS) or {}).keys() - (before.of(SERVICE_ACCOUNTS) or {}).keys()
    pod_sets, problem = [], ""
    with closing(Client(context)) as client:
        for pod_set, item in zip(manifest.request.pod_sets, manifest.workloads, strict=True):
            new_account = f"{pod_set.namespace}/{pod_set.spec.service_account_name}" in new_accounts
            if (namespaces := before.of(NAMESPACES)) and pod_set.namespace not in namespaces:
                result = DryRun("no_namespace")
            elif pod_set.operated and pod_set.operated.watched not in before.served:
                result = DryRun("failed", f"it does not serve {pod_set.kind}")
            elif problem:  # Another try would only wait as long again.
                result = DryRun("failed", problem)
            else:
                try:
                    pod_set, result = _ask(client, pod_set, item, new_account=new_account)
                except KubeError as error:
                    result = DryRun("failed", problem := str(error))
            assert pod_set.template
            pod_sets.append(
                replace(pod_set, template=replace(pod_set.template, dry_run=replace(result, outdated=outdated)))
            )
    return replace(manifest.request, pod_sets=tuple(pod_sets))


def _ask(client: Client, pod_set: PodSet, item: ManifestObject, *, new_account: bool) -> tuple[PodSet, DryRun]:
    template = template_of(item)
    try:
        if item.kind != "Pod" and (item.built_in or (item.part and item.part.role is item.part.reading.roles[0])):
            _create_workload(client, item)
        stored = parsed(_create(client, "/api/v1", "pods", _pod(item, template, new_account=new_account)), PodSchema)
    except Refused as error:
        return pod_set, _refusal(error, template)
    return _as_stored(pod_set, stored), DryRun("admitted")


def _create(client: Client, prefix: str, plural: str, body: dict[str, Any]) -> bytes:
    path = f"{prefix}/namespaces/{quote(body['metadata']['namespace'], safe='')}/{plural}"
    return client.request("POST", path, query={"dryRun": "All"}, body=body, timeout=_TIMEOUT_SECONDS)


def _create_workload(client: Client, item: ManifestObject) -> None:
    metadata = _metadata(item.field, item.namespace, "name", "generateName")
    body = {key: item.field[key].value for key in ("apiVersion", "kind", "spec")}
    prefix = f"/apis/{body['apiVersion']}" if item.group else "/api/v1"
    try:
        _create(client, prefix, f"{body['kind'].lower()}s", body | {"metadata": metadata})
    except Refused as error:
        # Both come after the rest of admission, and mean little for a workload that is only updated.
        if error.status != 409 and not _is_over_quota(_message(error)):
            raise


def _pod(item: ManifestObject, template: Field, *, new_account: bool) -> dict[str, Any]:
    """As its controller would create it."""
    spec = dict(template["spec"].mapping())
    if new_account:  # It does not exist yet.
        spec |= {"serviceAccountName": "default", "serviceAccount": "default"}
    claims = list(item.part.role.claims) if item.part else []
    if item.kind == "StatefulSet":
        claims = [each["metadata"]["name"].value for each in item.field["spec"]["volumeClaimTemplates"]]
    if claims:
        volumes = [each.value for each in template["spec"]["volumes"] if each["name"].value not in claims]
        spec["volumes"] = volumes + [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    metadata = _metadata(template, item.namespace) | {"generateName": f"{item.name[:50].rstrip('.-')}-"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _metadata(owner: Field, namespace: str, *more: str) -> dict[str, Any]:
    written = owner["metadata"].mapping()
    return {key: written[key] for key in ("labels", "annotations", *more) if key in written} | {"namespace": namespace}


def _as_stored(pod_set: PodSet, stored: PodSchema) -> PodSet:
    """It keeps what we derived from the controller: its claims, and a DaemonSet's or a bound pod's tolerations."""
    ours, spec = pod_set.spec, stored.spec
    tolerations = spec.tolerations + (ours.tolerations if pod_set.per_node or spec.node_name else ())
    if spec.node_name:
        spec = replace(spec, affinity=ours.affinity, topology_spread_constraints=ours.topology_spread_constraints)
    spec = replace(spec, node_name="", volumes=ours.volumes, tolerations=tuple(dict.fromkeys(tolerations)))
    labels: Labels = pod_set.labels | (stored.metadata.labels or {})
    return replace(pod_set, spec=spec, labels=labels, requests=pod_requests(spec))


def _refusal(error: Refused, template: Field) -> DryRun:
    message = _message(error)
    if _is_over_quota(message):
        return DryRun("over_quota")
    if not message or error.status in (401, 429) or _is_about_asking(error.status, message):
        return DryRun("failed", str(error))
    # Like kubectl we show why, but a pipeline's log is no place for the env values that a webhook may quote.
    for value in sorted(_env_values(template), key=len, reverse=True):
        message = message.replace(value, "…").replace(json.dumps(value)[1:-1], "…")
    return DryRun("refused", message[:_MAX_MESSAGE_LENGTH], create_error(message).cause)


def _message(error: Refused) -> str:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(error.body, type=Failure).message
    return ""


def _is_over_quota(message: str) -> bool:
    refusal = create_error(message)
    return refusal.cause == "quota" and refusal.message.startswith("exceeded quota")


def _is_about_asking(status: int, message: str) -> bool:
    """Whether the refusal is of our user or of the dry run, or the server's own trouble."""
    if create_error(message).cause != "refused":
        return False
    return status == 404 or status >= 500 or " cannot create resource " in message or "not support dry run" in message


def _env_values(template: Field) -> list[str]:
    containers = [*template["spec"]["containers"], *template["spec"]["initContainers"]]
    values = (str(variable["value"].value or "") for container in containers for variable in container["env"])
    return [value for value in values if len(value) >= _MIN_HIDDEN_LENGTH]
