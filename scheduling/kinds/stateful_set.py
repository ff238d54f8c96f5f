"""StatefulSet. It is not watched: the gate reads a pod's owner before it deletes the pod."""

from dataclasses import dataclass

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Identified, Object
from scheduling.kinds.common.podspec import (
    Shape,
)


class Ordinals(Shape, frozen=True):
    start: int = 0


class RollingUpdate(Shape, frozen=True):
    partition: int = 0


class UpdateStrategy(Shape, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class StatefulSetStatus(Shape, frozen=True):
    observed_generation: int = 0
    current_revision: str = ""
    update_revision: str = ""


class StatefulSetSpec(Shape, frozen=True):
    update_strategy: UpdateStrategy = UpdateStrategy()
    replicas: int = 1
    ordinals: Ordinals = Ordinals()
    pod_management_policy: str = "OrderedReady"
    volume_claim_templates: tuple[Identified, ...] = ()


class StatefulSetSchema(Object, frozen=True):
    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


@dataclass(frozen=True, slots=True)
class StatefulSet:
    name: str
    uid: str
    deleting: bool = False
    templates: tuple[str, ...] = ()  # The names of its claim templates.
    ordered: bool = True  # `podManagementPolicy: OrderedReady`.
    first_ordinal: int = 0
    replicas: int = 1
    protected: bool = False
    current_revision: str = ""
    update_revision: str = ""
    status_is_current: bool = True  # Whether the controller has seen the latest spec.
    partition: int | None = 0  # Pods before it are made from the current revision. None if the controller decides.


def _decode(item: StatefulSetSchema) -> StatefulSet:
    strategy = item.spec.update_strategy
    partition = strategy.rolling_update.partition if strategy.rolling_update else None
    return StatefulSet(
        name=item.metadata.name,
        uid=item.metadata.uid,
        deleting=item.metadata.deletion_timestamp is not None,
        templates=tuple(template.metadata.name for template in item.spec.volume_claim_templates),
        ordered=item.spec.pod_management_policy != "Parallel",
        first_ordinal=item.spec.ordinals.start,
        replicas=item.spec.replicas,
        current_revision=item.status.current_revision,
        update_revision=item.status.update_revision,
        status_is_current=item.status.observed_generation >= item.metadata.generation,
        partition=partition if strategy.type == "RollingUpdate" else 0,
        protected=item.metadata.annotations.protected,
    )


STATEFULSETS = Kind(
    name="statefulsets", group="apps", plural="statefulsets", schema=StatefulSetSchema, decode=_decode, discovered=False
)
