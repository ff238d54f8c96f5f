"""What the cluster holds once a manifest's classes, claims and templates are applied."""

from datetime import UTC, datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES, DeviceClass
from scheduling.integrations.dra.kinds.resource_claim import (
    CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    ClaimTemplate,
    ResourceClaim,
)
from scheduling.kinds.common.applied import AppliedKind

_Claiming = TypeVar("_Claiming", ResourceClaim, ClaimTemplate)


def _apply_class(old: DeviceClass | None, new: DeviceClass) -> DeviceClass:
    if old and replace(new, api_version=old.api_version, created=old.created) == old:
        return old
    return replace(new, only_in_manifest=True, created=old.created if old else datetime.max.replace(tzinfo=UTC))


def _apply_immutable(old: _Claiming | None, new: _Claiming) -> _Claiming:
    if old is None:
        return replace(new, only_in_manifest=True)
    return replace(old, conflicts=replace(new.spec, flat=old.spec.flat) != old.spec)


APPLIED: dict[str, AppliedKind[Any]] = {
    "DeviceClass": AppliedKind(DEVICE_CLASSES, apply=_apply_class),
    "ResourceClaim": AppliedKind(RESOURCE_CLAIMS, namespaced=True, apply=_apply_immutable),
    "ResourceClaimTemplate": AppliedKind(CLAIM_TEMPLATES, namespaced=True, apply=_apply_immutable),
}
