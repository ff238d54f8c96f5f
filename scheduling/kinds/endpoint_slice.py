"""EndpointSlice. Only those of webhooks' Services are read, to see whether anything answers there."""

from datetime import datetime

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.managed_fields import ManagedMetadata
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Named, Shape
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS

_SERVICE_LABEL = "kubernetes.io/service-name"


class _Conditions(Shape, frozen=True):
    ready: bool = True  # Absent means ready.


class _Endpoint(Shape, frozen=True):
    addresses: tuple[str, ...] = ()
    conditions: _Conditions = _Conditions()
    target_ref: Named = Named()


class EndpointSliceSchema(Object, frozen=True):
    metadata: ManagedMetadata
    endpoints: tuple[_Endpoint, ...] | None = None


class EndpointSlice(Cached, frozen=True, kw_only=True):
    service: str  # As `namespace/name`.
    ready: tuple[str, ...]  # The addresses of its ready endpoints.
    changed: datetime
    pods: tuple[str, ...] = ()  # The names of the pods behind those. One that is no pod has an empty name.


def _decode(item: EndpointSliceSchema) -> EndpointSlice | None:
    service = (item.metadata.labels or {}).get(_SERVICE_LABEL)
    ready = [each for each in item.endpoints or () if each.conditions.ready]
    if not service:
        return None
    return EndpointSlice(
        service=f"{item.metadata.namespace}/{service}",
        ready=tuple(sorted(address for each in ready for address in each.addresses)),
        changed=item.metadata.written("endpoints"),
        pods=tuple(sorted(each.target_ref.name for each in ready)),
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
