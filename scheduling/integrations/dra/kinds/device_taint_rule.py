"""DeviceTaintRule: a taint that an administrator puts on devices. Their slices do not show it."""

from typing import Any

import msgspec

from scheduling.integrations.dra.kinds.group import read_on_demand, unknown_fields
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.node import Taint


class _Selector(Shape, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""


class _Spec(Shape, frozen=True):
    taint: Taint
    device_selector: dict[str, Any] | None = None


class DeviceTaintRuleSchema(Object, frozen=True):
    spec: _Spec


class DeviceTaintRule(Cached, frozen=True, kw_only=True):
    """An empty driver, pool or device stands for any."""

    name: str
    taint: Taint
    driver: str = ""
    pool: str = ""
    device: str = ""
    unmodelled: str = ""


def _decode(item: DeviceTaintRuleSchema) -> DeviceTaintRule | None:
    if (written := item.spec.device_selector) is None:  # It selects no device.
        return None
    selector, name = msgspec.convert(written, _Selector), item.metadata.name
    unknown = next(unknown_fields(written, _Selector.__struct_fields__), "")
    return DeviceTaintRule(
        name=name,
        taint=item.spec.taint,
        unmodelled=unknown and f"{unknown} of the DeviceTaintRule {name}",
        **msgspec.structs.asdict(selector),
    )


DEVICE_TAINT_RULES: Kind[DeviceTaintRule] = read_on_demand(
    "device_taint_rules",
    "devicetaintrules",
    DeviceTaintRuleSchema,
    _decode,
    "Device taints in fit",
    versions=("v1", "v1beta2", "v1alpha3"),
    slow_changing=True,
    only_for_simulation=True,
)
