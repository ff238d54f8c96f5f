"""EndpointSlice. Only those of webhooks' Services are read, to see whether anything answers there."""

from datetime import datetime

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS

_SERVICE_LABEL = "kubernetes.io/service-name"


class _Conditions(Shape, frozen=True):
    ready: bool = True  # Absent means ready.


class _Endpoint(Shape, frozen=True):
    addresses: tuple[str, ...] = ()
    conditions: _Conditions = _Conditions()


class EndpointSliceSchema(Object, frozen=True):
    metadata: ManagedMetadata
    endpoints: tuple[_Endpoint, ...] | None = None


class EndpointSlice(Cached, frozen=True, kw_only=True):
    service: str  # As `namespace/name`.
    ready: tuple[str, ...]  # The addresses of its ready endpoints.
    changed: datetime


def _decode(item: EndpointSliceSchema) -> EndpointSlice | None:
    service = (item.metadata.labels or {}).get(_SERVICE_LABEL)
    ready = sorted(address for each in item.endpoints or () if each.conditions.ready for address in each.addresses)
    if not service:
        return None
    return EndpointSlice(
        service=f"{item.metadata.namespace}/{service}", ready=tuple(ready), changed=item.metadata.written("endpoints")
    )


ENDPOINT_SLICES = Kind(
    name="endpoint_slices",
    group="discovery.k8s.io",
    plural="endpointslices",
    schema=EndpointSliceSchema,
    decode=_decode,
    discovered=False,
    selected_by=tuple(kind.name for kind in WEBHOOK_KINDS),
    selected_label=_SERVICE_LABEL,
    slow_changing=True,
)
