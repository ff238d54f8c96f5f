"""StorageClass."""

from datetime import datetime

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import NodeSelectorTerm, Requirement, Shape


class TopologyValues(Shape, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class Topology(Shape, frozen=True):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class StorageClassSchema(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[Topology, ...] = ()


class StorageClass(Cached, frozen=True, kw_only=True):
    name: str
    created: datetime
    provisioner: str = ""
    waits_for_consumer: bool = False
    default: bool = False
    allowed_topologies: tuple[NodeSelectorTerm, ...] = ()


def _decode(item: StorageClassSchema) -> StorageClass:
    return StorageClass(
        name=item.metadata.name,
        created=item.metadata.creation_timestamp,
        provisioner=item.provisioner,
        waits_for_consumer=item.volume_binding_mode == "WaitForFirstConsumer",
        default=item.metadata.annotations.default_class == "true",
        allowed_topologies=tuple(
            NodeSelectorTerm(tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions))
            for term in item.allowed_topologies
        ),
    )


STORAGE_CLASSES = Kind(
    name="storage_classes",
    group="storage.k8s.io",
    plural="storageclasses",
    schema=StorageClassSchema,
    decode=_decode,
    discovered=False,
    slow_changing=True,
)
