"""Karmada's bindings and OCM's Placement: what a hub was asked to place, and whether it found a member."""

import dataclasses
from datetime import datetime

from msgspec.structs import replace

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Metadata, Object, TimedCondition
from scheduling.kinds.common.podspec import LabelSelector, Shape, Toleration

_MAX_MESSAGE_LENGTH = 600


class _Status(Shape, frozen=True):
    conditions: tuple[TimedCondition, ...] = ()


class Failure(Cached, frozen=True, kw_only=True):
    reason: str
    message: str
    since: datetime
    missing: int = 1
    # Only a Placement's, whose message does not say which taints kept it off.
    selectors: tuple[LabelSelector, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class Placement(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    workload: str  # "Deployment/web", or "Placement/web".
    placed: bool = False
    failure: Failure | None = None


class _Reference(Shape, frozen=True):
    kind: str = ""
    name: str = ""


class _Target(Shape, frozen=True):
    replicas: int = 0


class _BindingSpec(Shape, frozen=True):
    resource: _Reference = _Reference()
    replicas: int = 0
    clusters: tuple[_Target, ...] = ()


class _BindingSchema(Object, frozen=True):
    spec: _BindingSpec = _BindingSpec()
    status: _Status = _Status()


class _ClusterSelector(Shape, frozen=True):
    label_selector: LabelSelector = LabelSelector()


class _Predicate(Shape, frozen=True):
    required_cluster_selector: _ClusterSelector = _ClusterSelector()


class _PlacementSpec(Shape, frozen=True):
    predicates: tuple[_Predicate, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class _PlacementStatus(_Status, frozen=True):
    number_of_selected_clusters: int = 0


class _PlacementSchema(Object, frozen=True):
    spec: _PlacementSpec = _PlacementSpec()
    status: _PlacementStatus = _PlacementStatus()


def _condition(status: _Status, kind: str) -> TimedCondition:
    return next((each for each in status.conditions if each.type == kind), TimedCondition())


def _failure(metadata: Metadata, condition: TimedCondition) -> Failure:
    since = condition.last_transition_time or metadata.creation_timestamp
    return Failure(reason=condition.reason, message=condition.message[:_MAX_MESSAGE_LENGTH], since=since)


def _decode_binding(item: _BindingSchema) -> Placement | None:
    metadata, spec, scheduled = item.metadata, item.spec, _condition(item.status, "Scheduled")
    if metadata.deletion_timestamp:
        return None
    missing = max(1, spec.replicas - sum(each.replicas for each in spec.clusters))
    return Placement(
        namespace=metadata.namespace,
        name=metadata.name,
        workload=f"{spec.resource.kind}/{spec.resource.name}",
        placed=scheduled.status == "True",
        failure=replace(_failure(metadata, scheduled), missing=missing) if scheduled.status == "False" else None,
    )


def _decode_placement(item: _PlacementSchema) -> Placement | None:
    metadata, satisfied = item.metadata, _condition(item.status, "PlacementSatisfied")
    if metadata.deletion_timestamp:
        return None
    placed, failure = satisfied.status == "True" or item.status.number_of_selected_clusters > 0, None
    if satisfied.status == "False" and not placed:
        selectors = tuple(each.required_cluster_selector.label_selector for each in item.spec.predicates)
        failure = replace(_failure(metadata, satisfied), selectors=selectors, tolerations=item.spec.tolerations)
    workload = f"Placement/{metadata.name}"
    return Placement(
        namespace=metadata.namespace, name=metadata.name, workload=workload, placed=placed, failure=failure
    )


RESOURCE_BINDINGS: Kind[Placement] = Kind(
    name="resource_bindings",
    group="work.karmada.io",
    versions=("v1alpha2",),
    plural="resourcebindings",
    schema=_BindingSchema,
    decode=_decode_binding,
    purpose="Listing what Karmada cannot place",
)
CLUSTER_RESOURCE_BINDINGS: Kind[Placement] = dataclasses.replace(
    RESOURCE_BINDINGS,
    name="cluster_resource_bindings",
    plural="clusterresourcebindings",
    purpose="Listing the cluster-scoped objects that Karmada cannot place",
)
PLACEMENTS: Kind[Placement] = Kind(
    name="placements",
    group="cluster.open-cluster-management.io",
    versions=("v1beta1",),
    plural="placements",
    schema=_PlacementSchema,
    decode=_decode_placement,
    purpose="Listing what Open Cluster Management cannot place",
)
BINDING_KINDS = (RESOURCE_BINDINGS, CLUSTER_RESOURCE_BINDINGS)
PLACEMENT_KINDS = (*BINDING_KINDS, PLACEMENTS)
