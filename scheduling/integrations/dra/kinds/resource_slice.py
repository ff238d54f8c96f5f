"""ResourceSlice. Attributes are kept as columns, which the slices of equal machines share."""

from collections.abc import Iterator
from functools import lru_cache
from sys import intern
from typing import Any, TypeVar

import msgspec

from scheduling.integrations.dra.kinds.group import GROUP, VERSIONS, unknown_fields
from scheduling.kinds.common.interning import SHARED_CACHE_SIZE
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.quantities import Quantity, nanos
from scheduling.kinds.node import Taint

T = TypeVar("T")

# The fields of a device that the scheduler honours and we do not, each as an answer names it.
_FEATURES = {
    "consumesCounters": "partitionable devices (consumesCounters)",
    "allowMultipleAllocations": "devices with consumable capacity (allowMultipleAllocations)",
    "bindingConditions": "devices with bindingConditions",
}
_KNOWN = {"name", "basic", "attributes", "capacity", "taints", "bindsToNode", "bindingFailureConditions", *_FEATURES}


class _Attribute(Shape, frozen=True):
    string: str | None = None
    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    version: str | None = None

    @property
    def typed(self) -> str:
        values = {"string": self.string, "int": self.integer, "bool": self.boolean, "version": self.version}
        return next((f"{kind}:{value}" for kind, value in values.items() if value is not None), "other:")


class _Capacity(Shape, frozen=True):
    value: Quantity


class _Consumption(Shape, frozen=True):
    counter_set: str = ""


class _Device(Shape, frozen=True):
    name: str
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, _Capacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[_Consumption, ...] = ()


class _Pool(Shape, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _Spec(Shape, frozen=True):
    driver: str
    pool: _Pool
    node_name: str = ""
    devices: tuple[dict[str, Any], ...] = ()


class ResourceSliceSchema(Object, frozen=True):
    spec: _Spec


class ResourceSlice(Cached, frozen=True, kw_only=True):
    """Each tuple has an entry for each device. The last three are empty if no device has any."""

    name: str
    driver: str
    pool: str
    generation: int = 0
    slices_in_pool: int = 1
    node: str = ""  # Empty if its devices are not those of one node.
    devices: tuple[str, ...] = ()
    # By `attributes:DOMAIN/NAME` or `capacity:DOMAIN/NAME`. A value is `TYPE:TEXT`, and empty where a device has none.
    columns: dict[str, tuple[str, ...]] = {}
    taints: tuple[tuple[Taint, ...], ...] = ()
    unmodelled: tuple[str, ...] = ()
    counter_sets: tuple[str, ...] = ()  # A GPU and its partitions draw on the same one.

    @property
    def uses_devices(self) -> bool:
        return True

    @property
    def has_gpus(self) -> bool:
        """By the names that NVIDIA, AMD and Intel give their drivers."""
        return self.driver.startswith("gpu.") and bool(self.devices)


@lru_cache(SHARED_CACHE_SIZE)
def _shared(column: tuple[T, ...]) -> tuple[T, ...]:
    return column


def _if_any(column: list[T]) -> tuple[T, ...]:
    return _shared(tuple(column)) if any(column) else ()


def _values(device: _Device, driver: str) -> Iterator[tuple[str, str]]:
    """A name without a domain is in the driver's."""
    attributes = {name: each.typed for name, each in device.attributes.items()}
    capacity = {name: f"quantity:{nanos(each.value)}" for name, each in device.capacity.items()}
    for section, values in (("attributes", attributes), ("capacity", capacity)):
        for name, value in values.items():
            yield f"{section}:{name}" if "/" in name else f"{section}:{driver}/{name}", value


def _flattened(fields: dict[str, Any]) -> dict[str, Any]:
    """v1beta1 has all but the name under `basic`."""
    return fields | msgspec.convert(fields.get("basic") or {}, dict[str, Any])


def _unmodelled(fields: dict[str, Any]) -> str:
    features = (text for name, text in _FEATURES.items() if fields.get(name))
    return next(features, "") or next((f"devices with {each}" for each in unknown_fields(fields, _KNOWN)), "")


def _decode(item: ResourceSliceSchema) -> ResourceSlice:
    spec = item.spec
    written = list(map(_flattened, spec.devices))
    devices = msgspec.convert(written, list[_Device])
    rows = [dict(_values(each, spec.driver)) for each in devices]
    keys = dict.fromkeys(key for row in rows for key in row)
    return ResourceSlice(
        name=item.metadata.name,
        driver=intern(spec.driver),
        pool=intern(spec.pool.name),
        generation=spec.pool.generation,
        slices_in_pool=spec.pool.resource_slice_count,
        node=intern(spec.node_name),
        devices=_shared(tuple([intern(each.name) for each in devices])),
        columns={intern(key): _shared(tuple([row.get(key, "") for row in rows])) for key in keys},
        taints=_if_any([each.taints for each in devices]),
        unmodelled=_if_any(list(map(_unmodelled, written))),
        counter_sets=_if_any([next((used.counter_set for used in each.consumes_counters), "") for each in devices]),
    )


def newest_generations(slices: list[ResourceSlice]) -> list[ResourceSlice]:
    """While a driver replaces a pool's slices, only those of the highest generation count."""
    if len(slices) == 1:
        return slices
    newest: dict[tuple[str, str], int] = {}
    for each in slices:
        newest[each.driver, each.pool] = max(each.generation, newest.get((each.driver, each.pool), each.generation))
    return [each for each in slices if each.generation == newest[each.driver, each.pool]]


RESOURCE_SLICES = Kind(
    name="resource_slices",
    group=GROUP,
    versions=VERSIONS,
    plural="resourceslices",
    schema=ResourceSliceSchema,
    decode=_decode,
    purpose="Devices that DRA drivers publish",
    slow_changing=True,
)
