"""One module for each Kubernetes kind, with its schema, cached struct, decoder, API versions and RBAC rule.

Kinds that belong to an add-on or a hub are in `scheduling.integrations`.
"""

from typing import Any

from scheduling.kinds import namespace, node, persistent_volume, persistent_volume_claim, pod, storage_class
from scheduling.kinds.admission_policy import ADMISSION_POLICIES, POLICY_BINDINGS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.kinds.csi import CSI_DRIVERS, CSI_NODES, STORAGE_CAPACITIES
from scheduling.kinds.deployment import DEPLOYMENTS
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES
from scheduling.kinds.event import CREATE_FAILURES, START_FAILURES
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kinds.limit_range import LIMIT_RANGES
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS
from scheduling.kinds.priority_class import PRIORITY_CLASSES
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.kinds.runtime_class import RUNTIME_CLASSES
from scheduling.kinds.service_account import SERVICE_ACCOUNTS
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS

ADMISSION_KINDS: tuple[Kind[Any], ...] = (
    SERVICE_ACCOUNTS,
    LIMIT_RANGES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    ADMISSION_POLICIES,
    POLICY_BINDINGS,
    RESOURCE_QUOTAS,
)
# Each of these is in every snapshot and in the read-only role. It is watched, always or on demand.
CORE_KINDS: tuple[Kind[Any], ...] = (
    node.NODES,
    pod.PODS,
    persistent_volume_claim.CLAIMS,
    persistent_volume.VOLUMES,
    namespace.NAMESPACES,
    storage_class.STORAGE_CLASSES,
    CSI_NODES,
    CSI_DRIVERS,
    STORAGE_CAPACITIES,
    DISRUPTION_BUDGETS,
    *CONTROLLER_KINDS,
    DEPLOYMENTS,
    CREATE_FAILURES,
    START_FAILURES,
    IMAGE_PULLS,
    *WEBHOOK_KINDS,
    ENDPOINT_SLICES,
    *ADMISSION_KINDS,
)
