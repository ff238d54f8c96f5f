"""DeviceClass."""

from datetime import datetime
from typing import Any

import msgspec

from scheduling.integrations.dra.kinds.claim_spec import Selector
from scheduling.integrations.dra.kinds.group import Appliable, Versioned, read_on_demand, unknown_fields
from scheduling.kinds.common.podspec import Shape

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


class _Spec(Shape, frozen=True):
    selectors: tuple[Selector, ...] = ()
    extended_resource_name: str = ""


class DeviceClassSchema(Versioned, frozen=True, kw_only=True):
    spec: dict[str, Any] = {}


class DeviceClass(Appliable, frozen=True, kw_only=True):
    name: str
    created: datetime
    selectors: tuple[str, ...] = ()
    extended_resource: str = ""
    unmodelled: tuple[str, ...] = ()

    @property
    def extended_resources(self) -> tuple[str, ...]:
        """The names by which a container can request its devices."""
        return tuple(filter(None, (self.extended_resource, IMPLICIT_PREFIX + self.name)))


def _decode(item: DeviceClassSchema) -> DeviceClass:
    spec = msgspec.convert(item.spec, _Spec)
    return DeviceClass(
        api_version=item.api_version,
        name=item.metadata.name,
        created=item.metadata.creation_timestamp,
        selectors=tuple(each.cel.expression for each in spec.selectors),
        extended_resource=spec.extended_resource_name,
        unmodelled=tuple(unknown_fields(item.spec, ("selectors", "config", "extendedResourceName"))),
    )


DEVICE_CLASSES = read_on_demand(
    "device_classes",
    "deviceclasses",
    DeviceClassSchema,
    _decode,
    "Device classes in fit",
    slow_changing=True,
    only_for_simulation=True,
)
