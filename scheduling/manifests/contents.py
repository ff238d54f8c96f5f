"""The objects in a manifest, and which of them make pods."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from scheduling.kinds.argo_rollout import ARGO_ROLLOUTS
from scheduling.kinds.pod import Owner
from scheduling.manifests.documents import Field, ManifestError
from scheduling.manifests.operators import OPERATORS
from scheduling.manifests.operators.base import Operator, Reading, Role
from scheduling.manifests.parsing import MAX_VALUES, Parsed
from scheduling.manifests.skipped import MAX_NAMED, Titles, has_containers, seems_to_make_pods
from scheduling.simulator.request import APPLIED_KINDS

KINDS = (
    *("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("Job", "CronJob", "Rollout"),
)
MAX_SUPPORTING_VALUES = 500_000

_MAX_REMEMBERED = 10_000
_SUPPORTING = {"HorizontalPodAutoscaler", "PersistentVolumeClaim", *APPLIED_KINDS}
# Every other group with a dot is a custom resource's.
_BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
        "storage",
    )
}
# kubectl keeps the last of two equal keys. With these that is a slip, which would have us answer another question.
_DECISIVE = ("kind", "spec", "replicas", "containers", "resources", "requests", "limits", "cpu", "memory")


@dataclass(frozen=True, slots=True)
class Part:
    """One role of an operator's workload."""

    operator: Operator
    reading: Reading
    role: Role


@dataclass(frozen=True, slots=True)
class ManifestObject:
    field: Field
    kind: str
    namespace: str
    name: str
    referenced_template: Field | None = None  # The pod template of a Rollout that has none of its own.
    part: Part | None = None

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def group(self) -> str:
        return self.field["apiVersion"].read(str, "").rpartition("/")[0]

    @property
    def built_in(self) -> bool:
        """A custom resource may have the name of a built-in kind."""
        return "." not in self.group or self.group in _BUILT_IN_GROUPS

    @property
    def operator(self) -> Operator | None:
        return OPERATORS.get((self.field["apiVersion"].read(str, ""), self.field["kind"].value))

    @property
    def placeholder(self) -> str:
        """Stands for a hash or uid that its controller will make up, and that no other workload's pods have."""
        return f"(new for {self.title})"

    @property
    def controller(self) -> Owner | None:
        for owner in self.field["metadata"]["ownerReferences"]:
            if owner["controller"].read(bool, False):
                return Owner(kind=owner["kind"].read(str, ""), name=owner["name"].read(str, ""))
        return None


class Contents:
    """Sorts the objects as they are parsed, and keeps only those that bear on the answer."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace  # For objects that name none.
        self.left_out = Titles()  # They seem to make pods that we cannot place.
        self.kinds: set[str] = set()  # The first few that were seen.
        self.configuration: set[tuple[str, str]] = set()  # The namespace and title of ConfigMaps and Secrets.
        self._tests, self._listed, self._repeated = Titles(), Titles(), Titles()
        self._workloads: dict[object, ManifestObject] = {}
        self._supporting: dict[object, ManifestObject] = {}
        self._workload_values = self._supporting_values = 0

    @property
    def supporting(self) -> list[ManifestObject]:
        return list(self._supporting.values())

    def notes(self) -> list[str]:
        return [
            *self._tests.sentence("Not counted, since helm runs its tests only on request"),
            *self._listed.sentence("Skipped, as custom resources that show no sign of making pods"),
            *self._repeated.sentence("Given more than once, so that the last one counts"),
        ]

    def take(self, parsed: Parsed) -> None:
        item = _object_in(parsed, self.namespace)
        if item is None:
            return
        if len(self.kinds) < MAX_NAMED:
            self.kinds.add(item.kind[:40])
        if operator := item.operator:
            self._take_workload(replace(item, kind=operator.title), parsed)
        elif _is_workload(item):
            self._take_workload(item, parsed)
        elif _is_supporting(item):
            self._supporting_values += parsed.size
            _check_size(
                parsed, self._supporting_values, MAX_SUPPORTING_VALUES, "namespaces, quotas, claims and the like"
            )
            self._supporting[item.kind, item.namespace, item.name] = item
        elif item.kind in ("ConfigMap", "Secret") and item.built_in:
            if len(self.configuration) < _MAX_REMEMBERED:
                self.configuration.add((item.namespace, item.title))
        elif item.built_in:
            if item.kind not in KINDS and item.kind.lower() in map(str.lower, KINDS):
                raise item.field["kind"].error("unknown kind. Check its capital letters.")
            if has_containers(item.field["spec"].value):
                raise item.field["kind"].error(f"Kubernetes has no kind {item.kind[:40]!r}. Check its spelling.")
        else:
            body = {key: value for key, value in item.field.value.items() if key not in ("metadata", "status")}
            (self.left_out if parsed.excess or seems_to_make_pods(body) else self._listed).add(item.title)

    def workloads(self, min_replicas: Mapping[tuple[str, str], int]) -> list[ManifestObject]:
        """Those to place, with one for each role of an operator's. Call it once, when all objects are in."""
        items = list(self._workloads.values())
        deployments = {(each.namespace, each.title): each for each in items if each.kind == "Deployment"}
        items = [_with_referenced_template(each, deployments) for each in items]
        present = {(each.namespace, each.title) for each in items if _has_template(each)}
        # Owner references name an operator's workload by its real kind.
        present |= {(each.namespace, f"{each.operator.kind}/{each.name}") for each in items if each.operator}
        chosen = []
        for each in items:
            owner = each.controller
            if not _has_template(each):
                self.left_out.add(each.title)
            # As `kubectl get all` saves them: a controller stands for what it made.
            elif not owner or (each.namespace, f"{owner.kind}/{owner.name}") not in present:
                parts = _parts(each, min_replicas.get((each.namespace, each.title), 0))
                if not parts:
                    self.left_out.add(each.title)
                chosen += parts
        return chosen

    def _take_workload(self, item: ManifestObject, parsed: Parsed) -> None:
        metadata = item.field["metadata"]
        hooks = {hook.strip() for hook in metadata["annotations"]["helm.sh/hook"].read(str, "").split(",")}
        if all(hook.startswith("test") for hook in hooks):
            self._tests.add(item.title)
            return
        self._workload_values += parsed.size
        _check_size(parsed, self._workload_values, MAX_VALUES, "workloads")
        for key in _DECISIVE:
            if key in parsed.repeated:
                raise _repeated(parsed, key)
        identity = (item.namespace, item.title) if metadata["name"] else len(self._workloads)
        if identity in self._workloads:
            self._repeated.add(item.title)
        self._workloads[identity] = item


def is_plainly_a_workload(start: dict[str, Any]) -> bool:
    """From the first fields of an object."""
    return start.get("kind") in KINDS and start.get("apiVersion") in ("v1", "apps/v1", "batch/v1")


def _object_in(parsed: Parsed, default_namespace: str) -> ManifestObject | None:
    field = parsed.field
    if not isinstance(field.value, dict):
        hint = " There is a no-break space in it." if "\u00a0" in str(field.value) else ""
        raise parsed.excess or field.error(f"this is plain text, not a Kubernetes object such as a Deployment.{hint}")
    if "kind" in parsed.repeated and parsed.repeated["kind"][0] in KINDS:
        raise _repeated(parsed, "kind")
    kind = field["kind"].read(str, "")
    if kind.endswith("List") and "spec" not in field.value:
        if field["items"].value or parsed.excess:  # The parser hands over the items of a List one by one.
            raise parsed.excess or field["items"].error("expected a list of objects, in a List that has no anchor.")
        return None
    if not kind:
        if field.value.keys() & {"apiVersion", "metadata", "spec", "containers"} or parsed.excess:
            raise parsed.excess or field.error("this object has no kind.")
        return None  # What helm prints before a chart.
    metadata = field["metadata"]
    # As text whatever its type, since an object that we skip need not be valid.
    name, namespace = metadata["name"].value or metadata["generateName"].value, metadata["namespace"].value
    return ManifestObject(field, kind[:63], str(namespace or default_namespace)[:253], str(name or "unnamed")[:253])


def _repeated(parsed: Parsed, key: str) -> ManifestError:
    cause = f"the key {key!r} appears twice, with different values. Is a `---` or a `-` missing?"
    return parsed.field.document.error(parsed.repeated[key][1], f"document {parsed.field.document.number}", cause)


def _check_size(parsed: Parsed, values: int, limit: int, what: str) -> None:
    if parsed.excess:
        raise parsed.excess
    if values > limit:
        raise parsed.field.error(f"the {what} have more values in all than the limit of {limit:,}.")


def _is_supporting(item: ManifestObject) -> bool:
    applied = APPLIED_KINDS.get(item.kind)
    return (item.kind in _SUPPORTING and item.built_in) or (applied is not None and applied.kind.group == item.group)


def _is_workload(item: ManifestObject) -> bool:
    return item.group == ARGO_ROLLOUTS.group if item.kind == "Rollout" else item.kind in KINDS and item.built_in


def _parts(item: ManifestObject, min_replicas: int) -> list[ManifestObject]:
    if (operator := item.operator) is None:
        return [item]
    reading = Reading(item.field, item.name, item.title, min_replicas)
    operator.read(reading)
    return [replace(item, part=Part(operator, reading, role)) for role in reading.roles]


def _has_template(item: ManifestObject) -> bool:
    return item.kind != "Rollout" or bool(item.referenced_template or not item.field["spec"]["workloadRef"].value)


def _with_referenced_template(
    item: ManifestObject, deployments: dict[tuple[str, str], ManifestObject]
) -> ManifestObject:
    """Follow a Rollout's `workloadRef`, unless Argo would take over running replicas: then no one count is right."""
    if item.kind != "Rollout" or has_containers(item.field["spec"].value):
        return item
    reference = item.field["spec"]["workloadRef"]
    if deployment := deployments.get((item.namespace, title_in(reference))):
        spec = deployment.field["spec"]
        if spec["replicas"].value == 0 or reference["scaleDown"].read(str, "") in ("", "never"):
            return replace(item, referenced_template=spec["template"])
    return item


def title_in(reference: Field) -> str:
    return "/".join(reference[key].read(str, "") for key in ("kind", "name"))
