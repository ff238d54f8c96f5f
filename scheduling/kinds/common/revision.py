"""Digests that say whether applying a workload would change its pod template, or a field that must not change.

A stored object has the API server's defaults and a manifest need not, so both are compared without them.
"""

import secrets
from collections.abc import Mapping
from hashlib import blake2s
from typing import Any

import msgspec
from msgspec import Raw

from scheduling.kinds.common.meta import Cached
from scheduling.kinds.common.podspec import LabelSelector, Shape
from scheduling.kinds.common.quantities import nanos

_DEFAULTS: dict[str, object] = {
    "apiVersion": "v1",
    "defaultMode": 420,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "path": "/",
    "periodSeconds": 10,
    "protocol": "TCP",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
    "volumeMode": "Filesystem",
    # The API server does not store these when they are zero or false.
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "hostPort", "initialDelaySeconds", "readOnly"), 0),
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), 0),
}
# Controllers and `kubectl rollout restart` add these, and applying a manifest leaves them as they are.
_ADDED = frozenset(
    (
        *(prefix + name for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name")),
        *("pod-template-hash", "kubectl.kubernetes.io/restartedAt", "creationTimestamp"),
    )
)
_QUANTITIES = ("requests", "limits", "overhead")
# An env value may be a weak password, which guesses would find from a plain digest. This key is never stored.
_ENV_KEY, _ENV_KEY_ID = secrets.token_bytes(32), 1 + secrets.randbits(48)


class _Variable(Shape, frozen=True):
    name: str = ""
    value: Any = None
    value_from: Any = None


class _Template(Shape, frozen=True):
    metadata: Any = None
    spec: dict[str, Raw] = {}


class _ClaimTemplate(Shape, frozen=True):
    metadata: Any = None
    spec: Any = None


class RevisionSchema(Shape, frozen=True):
    """The part of a workload's `spec` that a revision is made of. Until then, the template is not parsed."""

    template: Raw = Raw(b"{}")
    selector: LabelSelector | None = None
    service_name: str = ""
    pod_management_policy: str = ""
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()
    completions: int | None = None
    completion_mode: str = ""


class Revision(Cached, frozen=True, kw_only=True):
    template: int = 0
    env: int = 0  # A keyed digest of its env values, which `template` leaves out.
    env_key_id: int = 0  # Both are 0 if it has no such value.
    node_name: str = ""  # Its pods then skip the scheduler, which a bound pod no longer shows.
    immutable: tuple[int, ...] = ()  # One for each of its kind's `IMMUTABLE_FIELDS`.

    def same_template(self, other: "Revision") -> bool | None:
        """None if only env values could differ, and the two were read with different keys."""
        if self.template != other.template:
            return False
        return self.env == other.env if self.env_key_id == other.env_key_id else None


IMMUTABLE_FIELDS = {
    "Deployment": ("selector",),
    "ReplicaSet": ("selector",),
    "DaemonSet": ("selector",),
    "StatefulSet": ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"),
    "Job": ("completions", "completionMode"),  # And its template.
}

_encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_decode_template = msgspec.json.Decoder(_Template).decode
_decode_containers = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_variables = msgspec.json.Decoder(list[_Variable]).decode


def share_env_key(secret: str) -> None:
    """Lets processes that have the same secret compare their digests. Call it before any template is read."""
    global _ENV_KEY, _ENV_KEY_ID
    _ENV_KEY = blake2s(secret.encode(), person=b"env").digest()
    _ENV_KEY_ID = 1 + _digest("id", _ENV_KEY)


def read_revision(kind: str, spec: RevisionSchema) -> tuple[Revision, tuple[str, ...]]:
    """With the names of the template's containers."""
    template = _decode_template(spec.template)
    pod = {key: _decode(raw) for key, raw in template.spec.items() if not key.endswith(("containers", "Containers"))}
    for key in ("containers", "initContainers"):
        pod[key] = [_container(each) for each in _decode_containers(template.spec.get(key, b"[]"))]
    account = pod.pop("serviceAccount", "")  # The old name, which the API server keeps equal to the new.
    pod["serviceAccountName"] = pod.get("serviceAccountName") or account
    containers = pod["containers"] + pod["initContainers"]
    # This takes the values out of the containers.
    values = [variable.pop("value", "") or "" for each in containers for variable in each["env"]]
    has_values = any(not variable.get("valueFrom") for each in containers for variable in each["env"])
    revision = Revision(
        template=_digest({"metadata": template.metadata, "spec": pod}),
        env=_digest(values, _ENV_KEY) if has_values else 0,
        env_key_id=_ENV_KEY_ID if has_values else 0,
        node_name=str(pod.get("nodeName") or ""),
        immutable=immutable_digests(kind, spec),
    )
    return revision, tuple(str(each.get("name", "")) for each in containers)


def immutable_digests(kind: str, spec: RevisionSchema) -> tuple[int, ...]:
    values = {
        "selector": spec.selector,
        "serviceName": spec.service_name,
        "podManagementPolicy": spec.pod_management_policy == "Parallel",
        "volumeClaimTemplates": spec.volume_claim_templates,
        # An Indexed Job may change it, and the API server turns a missing one into 1.
        "completions": spec.completion_mode == "Indexed" or spec.completions or 1,
        "completionMode": spec.completion_mode == "Indexed",
    }
    return tuple(_digest(msgspec.to_builtins(values[name])) for name in IMMUTABLE_FIELDS[kind])


def _container(fields: Mapping[str, Raw]) -> dict[str, Any]:
    container = {key: _decode(raw) for key, raw in fields.items() if key != "env"}
    container["env"] = msgspec.to_builtins(_decode_variables(fields.get("env", b"[]")))
    image = str(container.get("image", ""))
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    latest = tag == "latest" or not (tag or "@" in image)
    container["imagePullPolicy"] = container.get("imagePullPolicy") or ("Always" if latest else "IfNotPresent")
    container["sidecar"] = container.get("restartPolicy") == "Always"  # Only for a pod is that the default.
    return container


def _digest(value: Any, key: bytes = b"") -> int:
    """Six bytes, so that JSON carries it exactly."""
    return int.from_bytes(blake2s(_encode(_without_defaults(value)), digest_size=6, key=key).digest())


def _without_defaults(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_defaults(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in _QUANTITIES and isinstance(item, dict):
            item = {name: _thousandths(amount) for name, amount in item.items()}
        elif key == "sizeLimit" and item is not None:
            item = _thousandths(item)
        elif isinstance(item, dict | list | tuple):
            item = _without_defaults(item)
        if (item or item == 0) and item != _DEFAULTS.get(key) and key not in _ADDED:
            kept[key] = item
    return kept


def _thousandths(quantity: Any) -> str:
    """Rounded up, as the API server stores it."""
    return str(-(-nanos(str(quantity)) // 10**6))
