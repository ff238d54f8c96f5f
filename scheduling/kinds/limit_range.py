"""LimitRange."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.quantities import Quantities, exact


class Limit(Shape, frozen=True):
    type: str = ""  # "Container", "Pod" or "PersistentVolumeClaim".
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class _Spec(Shape, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRangeSchema(Object, frozen=True):
    spec: _Spec = _Spec()


class LimitRange(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    limits: tuple[Limit, ...]
    default_requests: Quantities = {}  # For a container.
    default_limits: Quantities = {}


def _decode(item: LimitRangeSchema) -> LimitRange:
    requests: Quantities = {}
    limits: Quantities = {}
    for each in item.spec.limits:
        for quantities in (each.min, each.max, each.default, each.default_request, each.max_limit_request_ratio):
            exact(quantities)  # Raises for one that is no quantity.
        if each.type == "Container":  # The API server fills in these gaps, but a manifest's object still has them.
            limits |= each.max | each.default
            requests |= each.min | each.max | each.default | each.default_request
    return LimitRange(
        namespace=item.metadata.namespace,
        name=item.metadata.name,
        limits=item.spec.limits,
        default_requests=requests,
        default_limits=limits,
    )


LIMIT_RANGES = Kind(
    name="limit_ranges",
    plural="limitranges",
    schema=LimitRangeSchema,
    decode=_decode,
    discovered=False,
    slow_changing=True,
    only_for_simulation=True,
)
