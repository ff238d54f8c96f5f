"""What an add-on or a hub brings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from scheduling.integrations.queueing import QueueSystem
from scheduling.kinds.common.applied import AppliedKind
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.permissions import Feature
from scheduling.kinds.lease import Lease
from scheduling.kinds.member import HubType
from scheduling.kinds.node_pool import NodePool
from scheduling.kinds.pod import Pod
from scheduling.rules.findings.base import FindingRule
from scheduling.rules.gpu_usage import GpuSource
from scheduling.rules.reasons import Objection
from scheduling.rules.usage import Reservation
from scheduling.simulator.filters.base import Filter


@dataclass(frozen=True, slots=True, kw_only=True)
class ReservationType:
    """What polls, alerts and the gate need to know of an add-on's reservations."""

    kind: Kind[Any]  # Decodes to a `Reservation` that also has `uid`, `deleting` and `protected`.
    to_row: Callable[[Any], dict[str, Any]]  # A reservation's balance, as the fields of its row.
    from_row: Callable[[Mapping[str, Any], datetime], Reservation]  # Enough of it to say what room it holds.
    claimed_by: Callable[[Pod], str | None]  # The name of the reservation that a pod draws on.
    overdue: Callable[[Any, datetime], str]  # Why a reservation should be gone by now, or nothing.
    leak_findings: tuple[str, ...]  # The kinds of finding that raise the leak alert.


@dataclass(frozen=True, slots=True, kw_only=True)
class TaintCheck:
    """Finds the objects on a hub whose workloads an otherwise harmless taint would undeploy from a member."""

    effect: str  # Taints with other effects are not checked.
    kind: Kind[Any]
    at_risk: Callable[[Iterable[Any], str, str], list[str]]  # Of these objects, for a member's namespace and name.
    objection: Callable[[Sequence[str] | None], Objection | None]  # Gets None if the objects cannot be read.


@dataclass(frozen=True, slots=True, kw_only=True)
class Autoscaler:
    """The traces by which we notice an autoscaler, and where it describes the nodes that it may add."""

    title: str
    in_pod_names: str  # Its own pods have this in their names.
    taints: tuple[str, ...]  # The keys that it puts on nodes.
    node_label: str = ""  # Each of its nodes has this. Without one, it may own any node that no other autoscaler does.
    node_pools: Kind[NodePool] | None = None  # None if it keeps them outside the cluster.


@dataclass(frozen=True, slots=True, kw_only=True)
class Integration:
    name: str  # As it stands in a cluster's `detected`.
    kinds: tuple[Kind[Any], ...] = ()  # To watch. A cluster has the integration if it serves the first.
    # Those of its kinds that a manifest may bring, by the `kind` that it gives.
    applied: Mapping[str, AppliedKind[Any]] = field(default_factory=dict)
    gpus: GpuSource | None = None  # Those that are in no node's `allocatable`.
    leases: tuple[Lease, ...] = ()  # A cluster is degraded while one of them is not renewed.
    features: tuple[Feature, ...] = ()  # Needed only for rights beyond reading its kinds and tainting its members.
    findings: tuple[FindingRule, ...] = ()
    hub: HubType | None = None
    taint_check: TaintCheck | None = None
    reservations: ReservationType | None = None
    queueing: QueueSystem | None = None
    autoscaler: Autoscaler | None = None
    # A subclass of a built-in filter takes its place. Any other runs after the built-in ones.
    filters: tuple[type[Filter], ...] = ()
    # Values of `schedulerName` whose rules the filters cover. For any other scheduler, fit cannot tell.
    schedulers: tuple[str, ...] = ()
