"""EndpointSlice. They are read only while a call to a webhook fails, to see its Service come back."""

from datetime import datetime

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.event import CREATE_FAILURES


class _Conditions(Shape, frozen=True):
    ready: bool = True  # Absent means ready.


class _Endpoint(Shape, frozen=True):
    addresses: tuple[str, ...] = ()
    conditions: _Conditions = _Conditions()


class EndpointSliceSchema(Object, frozen=True):
    metadata: ManagedMetadata
    endpoints: tuple[_Endpoint, ...] | None = None


class EndpointSlice(Cached, frozen=True, kw_only=True):
    """One that has a ready endpoint."""

    service: str  # As `namespace/name`.
    ready: tuple[str, ...]  # Their addresses.
    changed: datetime


def _decode(item: EndpointSliceSchema) -> EndpointSlice | None:
    service = (item.metadata.labels or {}).get("kubernetes.io/service-name")
    ready = sorted(address for each in item.endpoints or () if each.conditions.ready for address in each.addresses)
    if not (service and ready):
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
    explains=(CREATE_FAILURES.name,),
)
