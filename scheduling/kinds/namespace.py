"""Namespace."""

from datetime import datetime

from msgspec import field

from scheduling.kinds.common.interning import labels_of
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Annotations, Cached, Metadata, Object, Time
from scheduling.kinds.common.podspec import Labels, Present, Shape

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"


class _Annotations(Annotations, frozen=True):
    node_selector: str = field(default="", name="scheduler.alpha.kubernetes.io/node-selector")
    openshift_node_selector: str = field(default="", name="openshift.io/node-selector")
    default_tolerations: str = field(default="", name="scheduler.alpha.kubernetes.io/defaultTolerations")
    allowed_tolerations: str = field(default="", name="scheduler.alpha.kubernetes.io/tolerationsWhitelist")
    default_queue: str = field(default="", name="scheduling.volcano.sh/queue-name")


class _Written(Shape, frozen=True):
    """Any level of a manager's fields, on the way to the label that enforces Pod Security."""

    metadata: "_Written | None" = field(default=None, name="f:metadata")
    labels: "_Written | None" = field(default=None, name="f:labels")
    enforce: Present | None = field(default=None, name=f"f:{ENFORCE_LABEL}")


class _Manager(Shape, frozen=True):
    time: Time | None = None
    fields_v1: _Written = _Written()

    @property
    def enforces(self) -> bool:
        metadata = self.fields_v1.metadata
        return bool(metadata and metadata.labels and metadata.labels.enforce)


class _Metadata(Metadata, frozen=True):
    annotations: _Annotations = _Annotations()
    managed_fields: tuple[_Manager, ...] = ()


class NamespaceSchema(Object, frozen=True):
    metadata: _Metadata


class Namespace(Cached, frozen=True, kw_only=True):
    name: str
    labels: Labels = {}
    terminating: bool = False
    enforced_since: datetime | None = None  # At the latest. An older pod may break its Pod Security level.
    # From annotations for admission plugins that are off by default.
    node_selector: str = ""  # Such as "pool=a,disk=ssd".
    adds_tolerations: bool = False
    limits_tolerations: bool = False
    default_queue: str = ""  # For the PodGroups that name no other.


def _decode(item: NamespaceSchema) -> Namespace:
    annotations, managers = item.metadata.annotations, item.metadata.managed_fields
    return Namespace(
        name=item.metadata.name,
        labels=labels_of(item.metadata),
        terminating=item.metadata.deletion_timestamp is not None,
        enforced_since=max((each.time for each in managers if each.time and each.enforces), default=None),
        node_selector=annotations.openshift_node_selector or annotations.node_selector,
        adds_tolerations=annotations.default_tolerations not in ("", "[]"),
        limits_tolerations=annotations.allowed_tolerations not in ("", "[]"),
        default_queue=annotations.default_queue,
    )


NAMESPACES = Kind(
    name="namespaces", plural="namespaces", schema=NamespaceSchema, decode=_decode, discovered=False, slow_changing=True
)
