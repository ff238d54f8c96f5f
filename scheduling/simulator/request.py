"""A question to fit: the workloads of a manifest, and its other objects that bear on whether they run."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import msgspec

from scheduling.integrations import INTEGRATIONS
from scheduling.kinds.admission_policy import ADMISSION_POLICIES, POLICY_BINDINGS
from scheduling.kinds.common.applied import AppliedKind
from scheduling.kinds.csi import CSI_DRIVERS
from scheduling.kinds.limit_range import LIMIT_RANGES
from scheduling.kinds.namespace import NAMESPACES, Namespace
from scheduling.kinds.persistent_volume import VOLUMES, Volume
from scheduling.kinds.priority_class import PRIORITY_CLASSES
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from scheduling.kinds.runtime_class import RUNTIME_CLASSES
from scheduling.kinds.service_account import SERVICE_ACCOUNTS
from scheduling.kinds.storage_class import STORAGE_CLASSES, StorageClass
from scheduling.kinds.webhook_configuration import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, WebhookConfiguration
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.podset import PodSet


def _apply_namespace(old: Namespace | None, new: Namespace) -> Namespace:
    labels = (old.labels if old else {}) | new.labels | {"kubernetes.io/metadata.name": new.name}
    # Applying leaves the annotations that the manifest does not give, and does not stop a deletion.
    kept = {name: getattr(new, name) or getattr(old or new, name) for name in new.__struct_fields__}
    return msgspec.structs.replace(new, **kept | {"labels": labels})


def _apply_quota(old: ResourceQuota | None, new: ResourceQuota) -> ResourceQuota:
    return msgspec.structs.replace(new, used=old.used) if old and old.scopes == new.scopes else new


def _apply_webhooks(old: WebhookConfiguration | None, new: WebhookConfiguration) -> WebhookConfiguration:
    return old if old and old.webhooks == new.webhooks else msgspec.structs.replace(new, only_in_manifest=True)


def _apply_class(old: StorageClass | None, new: StorageClass) -> StorageClass:
    """Of several default classes, the newest counts."""
    return msgspec.structs.replace(new, created=old.created if old else datetime.max.replace(tzinfo=UTC))


def _apply_volume(old: Volume | None, new: Volume) -> Volume:
    """One that was saved from a cluster names its claim's uid, which a new claim does not have."""
    return old or msgspec.structs.replace(new, available=not new.has_claim_uid, released=new.has_claim_uid)


# By the `kind` that a manifest gives.
APPLIED_KINDS: dict[str, AppliedKind[Any]] = {
    "Namespace": AppliedKind(NAMESPACES, apply=_apply_namespace),
    "ServiceAccount": AppliedKind(SERVICE_ACCOUNTS, namespaced=True),
    "LimitRange": AppliedKind(LIMIT_RANGES, namespaced=True),
    "ResourceQuota": AppliedKind(RESOURCE_QUOTAS, namespaced=True, apply=_apply_quota),
    "PriorityClass": AppliedKind(PRIORITY_CLASSES),
    "RuntimeClass": AppliedKind(RUNTIME_CLASSES),
    "StorageClass": AppliedKind(STORAGE_CLASSES, apply=_apply_class),
    "PersistentVolume": AppliedKind(VOLUMES, apply=_apply_volume),
    "CSIDriver": AppliedKind(CSI_DRIVERS),
    "MutatingWebhookConfiguration": AppliedKind(MUTATING_WEBHOOKS, apply=_apply_webhooks),
    "ValidatingWebhookConfiguration": AppliedKind(VALIDATING_WEBHOOKS, apply=_apply_webhooks),
    "ValidatingAdmissionPolicy": AppliedKind(ADMISSION_POLICIES),
    "ValidatingAdmissionPolicyBinding": AppliedKind(POLICY_BINDINGS),
    **{name: applied for each in INTEGRATIONS for name, applied in each.applied.items()},
}


class AppliedObject(msgspec.Struct, frozen=True, array_like=True):
    kind: str  # A key of `APPLIED_KINDS`.
    json: msgspec.Raw  # Only the fields of its kind's schema, and no status.


class FitRequest(msgspec.Struct, frozen=True, dict=True):
    """All that a worker needs to know of a manifest. It is sent as JSON."""

    pod_sets: tuple[PodSet, ...]
    objects: tuple[AppliedObject, ...] = ()
    on_top: bool = False  # Asks for room beside the workloads' running pods, and not for a rollout.

    def applied_to(self, cluster_usage: ClusterUsage) -> ClusterUsage:
        """The cluster with the manifest's objects in it. A kind that cannot be read stays so."""
        snapshot = cluster_usage.snapshot
        for name, objects in self._decoded.items():
            applied = APPLIED_KINDS[name]
            if (held := snapshot.of(applied.kind)) is not None:
                changed = {key: applied.apply(held.get(key), new) for key, new in objects.items()}
                snapshot = snapshot.with_kind(applied.kind, {**held, **changed})
        return replace(cluster_usage, snapshot=snapshot)

    @cached_property
    def _decoded(self) -> dict[str, dict[str, Any]]:
        decoded: dict[str, dict[str, Any]] = {}
        for each in self.objects:
            checkpoint()
            identity, cached = APPLIED_KINDS[each.kind].kind.read(each.json)
            if cached is not None:
                decoded.setdefault(each.kind, {})[identity.key] = cached
        return decoded
