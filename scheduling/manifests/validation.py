"""Refuses mistakes in a pod spec that the API server would refuse, or that would change the answer."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import msgspec

from scheduling.kinds.common.podspec import (
    Affinity,
    LabelSelector,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    PodAffinity,
    PodAffinityTerm,
    Requirement,
    SpreadConstraint,
    Toleration,
)
from scheduling.kinds.common.quantities import QuantityError, nanos
from scheduling.manifests.documents import Field
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import join_and

MAX_ENTRIES = 100  # In any one list or mapping that the filters go through.
MAX_LABEL_VALUES = 1_000

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Shapes whose fields we know in full, with those that we have no use for.
_CLOSED: dict[type, set[str]] = {
    Affinity: set(),
    LabelSelector: set(),
    NodeAffinity: {_PREFERRED},
    NodeSelector: set(),
    NodeSelectorTerm: set(),
    PodAffinity: {_PREFERRED},
    PodAffinityTerm: set(),
    Requirement: set(),
    SpreadConstraint: set(),
    Toleration: {"tolerationSeconds"},
}
_CHOICES = {
    (Toleration, "operator"): ("Equal", "Exists", ""),
    (Toleration, "effect"): ("NoSchedule", "NoExecute", "PreferNoSchedule", ""),
    (Requirement, "operator"): ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    (SpreadConstraint, "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    (SpreadConstraint, "nodeAffinityPolicy"): ("Honor", "Ignore"),
    (SpreadConstraint, "nodeTaintsPolicy"): ("Honor", "Ignore"),
}
_POD_FIELDS = {"containers", "initContainers", "nodeSelector", "nodeName", "affinity", "tolerations", "resources"}
_POD_FIELDS |= {"topologySpreadConstraints", "hostNetwork", "schedulerName", "volumes"}
_WORKLOAD_FIELDS = {"replicas", "parallelism", "template", "volumeClaimTemplates"}
_INNER_FIELDS = {"requests", "limits", "cpu", "memory", "nodeAffinity", "podAffinity", "podAntiAffinity"}
_WATCHED = {name.lower(): name for name in _POD_FIELDS | _WORKLOAD_FIELDS | _INNER_FIELDS}


def check_outer(field: Field) -> None:
    """An object or a pod template, or the spec of a controller."""
    _check_misplaced(field, _WORKLOAD_FIELDS if field.path.endswith("spec") else ())


def check_pod(spec: Field, shape: Any) -> None:
    """For a spec that has been read as `shape`, so that its types are right."""
    _check_misplaced(spec, _POD_FIELDS)
    if not spec["containers"].value:
        raise spec["containers"].error("a pod needs at least one container.")
    _check_shape(spec, shape)
    for container in (*spec["containers"], *spec["initContainers"]):
        _check_misplaced(container, {"resources"})
        _check_resources(container["resources"])
    _check_resources(spec["resources"])
    for name in spec["overhead"].mapping():
        quantity(spec["overhead"][name])


def quantity(field: Field) -> int:
    """In billionths."""
    if isinstance(field.value, bool | dict | list):
        raise field.error("expected a quantity, such as 500m or 2Gi.")
    try:
        value = nanos(field.value)
    except QuantityError as error:
        raise field.error(f"{error}.") from error
    if value < 0:
        raise field.error("a quantity must not be negative.")
    return value


def _check_misplaced(field: Field, belonging: Collection[str]) -> None:
    """Kubernetes keeps adding fields, so only one that we read is refused here, when misspelt or misplaced."""
    _check_size(field)
    for key in field.mapping():
        checkpoint()
        if key in belonging:
            continue
        if key in _WATCHED.values():
            raise field[key].error("this field does not belong here. Check its indentation.")
        if similar := get_close_matches(key[:40].lower(), _WATCHED, 1, 0.86):
            raise field[key].error(f"unknown field. Did you mean {_WATCHED[similar[0]]}?")


def _check_known(field: Field, known: Collection[str]) -> None:
    for key in field.mapping():
        if key not in known:
            raise field[key].error(f"unknown field. Here there can be {join_and(sorted(known))}.")


def _check_size(field: Field, most: int = MAX_ENTRIES) -> None:
    if isinstance(field.value, dict | list) and len(field.value) > most:
        raise field.error(f"there are more entries than the limit of {most:,}.")


def _check_shape(field: Field, shape: Any) -> None:
    if isinstance(shape, dict):
        _check_size(field)
    elif isinstance(shape, tuple) and shape and isinstance(shape[0], str):
        _check_size(field, MAX_LABEL_VALUES)
    elif isinstance(shape, tuple):
        _check_size(field)
        for item, part in zip(field, shape, strict=True):
            _check_shape(item, part)
    elif isinstance(shape, msgspec.Struct):
        parts = dict(zip(shape.__struct_encode_fields__, msgspec.structs.astuple(shape), strict=True))
        if type(shape) in _CLOSED:
            _check_known(field, parts.keys() | _CLOSED[type(shape)])
        for key, part in parts.items():
            choices = _CHOICES.get((type(shape), key))
            if choices and part not in choices:
                raise field[key].error(f"{part[:40]!r} is not one of {', '.join(filter(None, choices))}.")
            if key in field.value:
                _check_shape(field[key], part)
        if problem := _inconsistency(shape):
            raise field.error(problem)


def _inconsistency(shape: msgspec.Struct) -> str:
    match shape:
        case Requirement(operator="In" | "NotIn", values=()):
            return f"{shape.operator} needs values."
        case Requirement(operator="Exists" | "DoesNotExist", values=[_, *_]):
            return f"{shape.operator} takes no values."
        case Requirement(operator="Gt" | "Lt") if len(shape.values) != 1:
            return f"{shape.operator} needs exactly one value."
        case NodeSelectorTerm() if any(each.key != "metadata.name" for each in shape.match_fields):
            return "matchFields can only look at metadata.name."
        case Toleration(key="") if shape.operator != "Exists":
            return "a toleration without a key needs the operator Exists."
        case Toleration(operator="Exists") if shape.value:
            return "Exists takes no value."
        case SpreadConstraint() if shape.max_skew < 1:
            return "maxSkew must be at least 1."
        case SpreadConstraint(topology_key="") | PodAffinityTerm(topology_key=""):
            return "topologyKey must not be empty."
    return ""


def _check_resources(resources: Field) -> None:
    _check_known(resources, ("requests", "limits", "claims"))
    requests, limits = resources["requests"], resources["limits"]
    for amounts in (requests, limits):
        _check_size(amounts)
        for name in amounts.mapping():
            value = quantity(amounts[name])
            if "/" not in name and name not in ("cpu", "memory", "ephemeral-storage") and "hugepages-" not in name:
                raise amounts[name].error("unknown resource. Use cpu, memory, or a full name such as nvidia.com/gpu.")
            if "/" in name and "kubernetes.io/" not in name and value % nanos(1):
                raise amounts[name].error("this resource comes only in whole numbers.")
    for name in requests.mapping():
        if limits[name] and quantity(requests[name]) > quantity(limits[name]):
            raise requests[name].error(f"the request is above its limit of {limits[name].value}.")
