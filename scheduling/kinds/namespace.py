"""Namespace."""

from scheduling.kinds.common.interning import labels_of
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Labels


class Namespace(Cached, frozen=True, kw_only=True):
    name: str
    labels: Labels = {}


def _decode(item: Object) -> Namespace:
    return Namespace(name=item.metadata.name, labels=labels_of(item.metadata))


NAMESPACES = Kind(
    name="namespaces", plural="namespaces", schema=Object, decode=_decode, discovered=False, slow_changing=True
)
