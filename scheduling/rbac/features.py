"""Which permissions each feature needs. `schedwatch check` and the roles in deploy/rbac follow from this table."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from scheduling.installed import HUB_TYPES
from scheduling.integrations import INTEGRATIONS
from scheduling.kinds import ADMISSION_KINDS, CORE_KINDS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.permissions import Feature, Permission, Role
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kinds.event import CREATE_FAILURES, START_FAILURES
from scheduling.kinds.lease import CONTROL_PLANE_LEASES
from scheduling.kinds.member import HubType
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.node import NODES
from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import PODS
from scheduling.kinds.stateful_set import STATEFULSETS
from scheduling.kinds.storage_class import STORAGE_CLASSES
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS
from scheduling.manifests.operators import OPERATED_KINDS

_PROBE = (Permission("get", "/readyz"), Permission("get", "/apis"))
_POD_CHECKS = PODS.rule("get") + CLAIMS.rule("get") + STATEFULSETS.rule("get") + VOLUMES.rule("list")
_CREATING = (*CONTROLLER_KINDS, CREATE_FAILURES, *WEBHOOK_KINDS, ENDPOINT_SLICES, NAMESPACES)

_CORE = (
    Feature("readiness", "Readiness and node usage", _PROBE + NODES.read_rule + PODS.read_rule, required=True),
    Feature("identity", "Telling clusters apart", (Permission("get", "namespaces", "", "kube-system", "kube-system"),)),
    *(lease.feature() for lease in CONTROL_PLANE_LEASES),
    Feature("creating", "Noticing pods that cannot be created", sum((kind.read_rule for kind in _CREATING), ())),
    Feature("starting", "Noticing pods that cannot start", START_FAILURES.read_rule),
    Feature("orphans", "Finding pods with a missing claim", CLAIMS.read_rule),
    Feature(
        "fit",
        "Volumes and namespaces in fit and pending pods",
        CLAIMS.read_rule + VOLUMES.read_rule + NAMESPACES.read_rule + STORAGE_CLASSES.read_rule,
    ),
    Feature("admission", "Quotas and other admission in fit", sum((kind.read_rule for kind in ADMISSION_KINDS), ())),
    Feature("pod-checks", "Checks before deleting a pod", _POD_CHECKS),
    Feature("pod-cleanup", "Deleting pods", CLAIMS.read_rule + _POD_CHECKS + PODS.rule("delete"), Role.CLEANUP),
)


def _of_hub(hub: HubType) -> tuple[Feature, Feature]:
    group = hub.members.group
    reading = hub.members.rule("get", "list", "watch")
    tainting = reading + hub.members.rule("patch")
    return (
        Feature(f"{hub.name}-members", f"{hub.title} members", reading, only_with=group),
        Feature(f"{hub.name}-taint", f"Tainting {hub.title} members", tainting, Role.TAINT, only_with=group),
    )


def _of_other_kinds(listed: Collection[Feature]) -> Iterator[Feature]:
    """A watched kind that no listed feature reads is a feature of its own, so that the read-only role covers it."""
    covered = {permission for each in listed if each.role is Role.READ_ONLY for permission in each.permissions}
    by_key: dict[str, Kind[Any]] = {kind.name: kind for kind in (*CORE_KINDS, *OPERATED_KINDS)}
    by_key |= {f"{each.name}-{kind.name}": kind for each in INTEGRATIONS for kind in each.kinds}
    for key, kind in by_key.items():
        if not covered.issuperset(kind.read_rule):
            title = kind.purpose or f"Reading {kind.plural}"
            yield Feature(key.replace("_", "-"), title, kind.read_rule, only_with=kind.group if kind.discovered else "")


_LISTED = (
    *_CORE,
    *(feature for integration in INTEGRATIONS for feature in integration.features),
    *(feature for hub in HUB_TYPES.values() for feature in _of_hub(hub)),
)
FEATURES = (*_LISTED, *_of_other_kinds(_LISTED))


def features_for(groups: Collection[str], unserved: Collection[Permission] = ()) -> list[Feature]:
    """The features that apply to a cluster that serves these API groups.

    `unserved` are the rights to the kinds that it lacks. kubectl refuses to make a role for such a kind.
    """
    of_groups = (feature for feature in FEATURES if not feature.only_with or feature.only_with in groups)
    return [feature for feature in of_groups if not all(each in unserved for each in feature.permissions)]


def needed_by(features: Iterable[Feature]) -> list[Permission]:
    return list(dict.fromkeys(permission for feature in features for permission in feature.permissions))


def permissions_of(role: Role) -> list[Permission]:
    needed = needed_by(feature for feature in FEATURES if feature.role is role)
    covered = [] if role is Role.READ_ONLY else permissions_of(Role.READ_ONLY)
    return [permission for permission in needed if permission not in covered]
