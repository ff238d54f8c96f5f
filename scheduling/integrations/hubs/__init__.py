"""The multi-cluster hubs. Each has a module that describes its member kind and the effects of its taints."""

from typing import Any

from scheduling.integrations.base import Integration, TaintCheck
from scheduling.integrations.hubs import clusternet, karmada, ocm, placements
from scheduling.integrations.hubs.clusternet_subscriptions import SUBGROUP_CHECK, SUBSCRIPTIONS
from scheduling.integrations.hubs.findings import FINDING_RULES
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.member import HubType


def _integration(hub: HubType, *other_kinds: Kind[Any], taint_check: TaintCheck | None = None) -> Integration:
    return Integration(
        name=hub.name,
        kinds=(hub.members, *other_kinds),
        leases=hub.leases,
        features=tuple(lease.feature(only_with=hub.members.group) for lease in hub.leases),
        findings=FINDING_RULES,
        hub=hub,
        taint_check=taint_check,
    )


HUBS = (
    _integration(clusternet.CLUSTERNET, SUBSCRIPTIONS, taint_check=SUBGROUP_CHECK),
    _integration(karmada.KARMADA, *placements.BINDING_KINDS),
    _integration(ocm.OCM, placements.PLACEMENTS),
)
