"""ResourceQuota."""

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Requirement, Shape
from scheduling.kinds.common.quantities import Quantities, exact


class _Scope(Shape, frozen=True):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class _ScopeSelector(Shape, frozen=True):
    match_expressions: tuple[_Scope, ...] = ()


class _Spec(Shape, frozen=True):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _Status(Shape, frozen=True):
    used: Quantities = {}


class ResourceQuotaSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class ResourceQuota(Cached, frozen=True, kw_only=True):
    """Its amounts are in billionths, by names such as `requests.cpu`."""

    namespace: str
    name: str
    hard: dict[str, int]
    used: dict[str, int] = {}  # It lacks what the quota controller has not counted yet.
    scopes: tuple[Requirement, ...] = ()  # A pod must match all. The key is the scope's name.


def _decode(item: ResourceQuotaSchema) -> ResourceQuota:
    scopes = (*map(_Scope, item.spec.scopes), *item.spec.scope_selector.match_expressions)
    return ResourceQuota(
        namespace=item.metadata.namespace,
        name=item.metadata.name,
        hard=exact(item.spec.hard),
        used=exact(item.status.used),
        scopes=tuple(Requirement(each.scope_name, each.operator, each.values) for each in scopes),
    )


RESOURCE_QUOTAS = Kind(
    name="resource_quotas",
    plural="resourcequotas",
    schema=ResourceQuotaSchema,
    decode=_decode,
    discovered=False,
    only_for_simulation=True,
)
