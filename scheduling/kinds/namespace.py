"""Namespace."""

from msgspec import field

from scheduling.kinds.common.interning import labels_of
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Annotations, Cached, Metadata, Object
from scheduling.kinds.common.podspec import Labels


class _Annotations(Annotations, frozen=True):
    node_selector: str = field(default="", name="scheduler.alpha.kubernetes.io/node-selector")
    openshift_node_selector: str = field(default="", name="openshift.io/node-selector")
    default_tolerations: str = field(default="", name="scheduler.alpha.kubernetes.io/defaultTolerations")
    allowed_tolerations: str = field(default="", name="scheduler.alpha.kubernetes.io/tolerationsWhitelist")


class _Metadata(Metadata, frozen=True):
    annotations: _Annotations = _Annotations()


class NamespaceSchema(Object, frozen=True):
    metadata: _Metadata


class Namespace(Cached, frozen=True, kw_only=True):
    name: str
    labels: Labels = {}
    terminating: bool = False
    # From annotations for admission plugins that are off by default.
    node_selector: str = ""  # Such as "pool=a,disk=ssd".
    adds_tolerations: bool = False
    limits_tolerations: bool = False


def _decode(item: NamespaceSchema) -> Namespace:
    annotations = item.metadata.annotations
    return Namespace(
        name=item.metadata.name,
        labels=labels_of(item.metadata),
        terminating=item.metadata.deletion_timestamp is not None,
        node_selector=annotations.openshift_node_selector or annotations.node_selector,
        adds_tolerations=annotations.default_tolerations not in ("", "[]"),
        limits_tolerations=annotations.allowed_tolerations not in ("", "[]"),
    )


NAMESPACES = Kind(
    name="namespaces", plural="namespaces", schema=NamespaceSchema, decode=_decode, discovered=False, slow_changing=True
)
