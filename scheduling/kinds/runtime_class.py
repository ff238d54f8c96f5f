"""RuntimeClass."""

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Labels, Shape, Toleration
from scheduling.kinds.common.quantities import Quantities, exact


class _Overhead(Shape, frozen=True):
    pod_fixed: Quantities = {}


class _Scheduling(Shape, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClassSchema(Object, frozen=True):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


class RuntimeClass(Cached, frozen=True, kw_only=True):
    name: str
    overhead: Quantities = {}
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


def _decode(item: RuntimeClassSchema) -> RuntimeClass:
    exact(item.overhead.pod_fixed)  # Raises for one that is no quantity.
    return RuntimeClass(
        name=item.metadata.name,
        overhead=item.overhead.pod_fixed,
        node_selector=item.scheduling.node_selector,
        tolerations=item.scheduling.tolerations,
    )


RUNTIME_CLASSES = Kind(
    name="runtime_classes",
    group="node.k8s.io",
    plural="runtimeclasses",
    schema=RuntimeClassSchema,
    decode=_decode,
    discovered=False,
    slow_changing=True,
    only_for_simulation=True,
)
