"""Node usage. Every figure is added up from zero, so no poll or update can make it drift."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from scheduling.kinds.common.quantities import Amounts, minus, total
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import Node
from scheduling.kinds.pod import Pod
from scheduling.rules import node_health

_RESERVATIONS = "reservations"


class Reservation(Protocol):
    """Room that an add-on sets aside on a node. An integration supplies these, as its kind named "reservations"."""

    @property
    def name(self) -> str: ...
    @property
    def node(self) -> str: ...
    @property
    def holds_room(self) -> bool: ...
    def balance(self, pods_on_its_node: Iterable[Pod]) -> "Balance": ...


class Balance(Protocol):
    @property
    def reservation(self) -> Reservation: ...
    @property
    def remaining(self) -> Amounts: ...


@dataclass(frozen=True, slots=True)
class NodeUsage:
    node: Node
    pods: list[Pod]
    balances: list[Balance]  # Of the reservations that hold room on the node.
    used: Amounts  # Includes `reserved`.
    reserved: Amounts  # Held by reservations and not claimed.
    free: Amounts  # May be negative.
    not_started: tuple[Pod, ...] = ()  # Its pods that are still Pending, and not terminating.
    node_failure: str = ""  # What the node's own object shows.
    starts_pods: bool = True  # False once the checks have seen that it does not.
    virtual: bool = False

    @property
    def failure(self) -> str:
        """Why it cannot run pods, worded to follow "is". Empty if it is usable."""
        return self.node_failure or ("" if self.starts_pods else node_health.NOT_STARTING)

    def with_pods(self, pods: list[Pod]) -> "NodeUsage":
        """The same node, with these pods in place of its own."""
        return _node_usage(self.node, pods, [each.reservation.balance(pods) for each in self.balances], self)


@dataclass(frozen=True, slots=True)
class ClusterUsage:
    snapshot: Snapshot
    nodes: dict[str, NodeUsage]
    balances: dict[str, Balance]  # Of every reservation.
    unbound: list[Pod]
    pods_on_missing_nodes: list[Pod]  # Bound to a node that is not there.

    def with_not_starting(self, names: Container[str]) -> "ClusterUsage":
        """With these nodes, and no others, marked as not starting pods. Later results keep the marks."""
        changed = {
            name: replace(node_usage, starts_pods=not node_usage.starts_pods)
            for name, node_usage in self.nodes.items()
            if node_usage.starts_pods == (name in names)
        }
        return replace(self, nodes=self.nodes | changed) if changed else self

    def empty_node(self, node: Node) -> NodeUsage:
        """For a node that joins the cluster with no pods."""
        on_it = (each.reservation for each in self.balances.values() if each.reservation.node == node.name)
        return _node_usage(node, [], [each.balance(()) for each in on_it if each.holds_room])


@dataclass(frozen=True, slots=True)
class Capacity:
    allocatable: Amounts
    used: Amounts
    reserved: Amounts
    free: Amounts  # Only what new pods could get: nothing from nodes that are cordoned, unusable or overfull.


def compute_usage(
    snapshot: Snapshot, previous: ClusterUsage | None = None, last_known: Iterable[Reservation] = ()
) -> ClusterUsage:
    """Work out each node's usage. A node whose inputs equal those in `previous` keeps its result.

    `last_known` stands in for reservations that cannot be read, where there is no `previous` to take them from.
    """
    pods_by_node: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods.values():
        pods_by_node[pod.node].append(pod)
    unbound = pods_by_node.pop("", [])

    reservations = snapshot.named(_RESERVATIONS)
    if reservations is None:
        # A failed read does not free the room that they hold.
        known = (old.reservation for old in previous.balances.values()) if previous else last_known
        reservations = {each.name: each for each in known}
    balances = {name: each.balance(pods_by_node.get(each.node, ())) for name, each in reservations.items()}
    balances_by_node: defaultdict[str, list[Balance]] = defaultdict(list)
    for each in balances.values():
        if each.reservation.holds_room:
            balances_by_node[each.reservation.node].append(each)

    nodes = {}
    for name, node in snapshot.nodes.items():
        inputs = node, pods_by_node.pop(name, []), balances_by_node.get(name, [])
        old = previous.nodes.get(name) if previous else None
        nodes[name] = old if old and (old.node, old.pods, old.balances) == inputs else _node_usage(*inputs, old)
    return ClusterUsage(snapshot, nodes, balances, unbound, [pod for pods in pods_by_node.values() for pod in pods])


def _node_usage(node: Node, pods: list[Pod], balances: list[Balance], old: NodeUsage | None = None) -> NodeUsage:
    nothing = dict.fromkeys(node.allocatable, 0)
    reserved = nothing | total(each.remaining for each in balances)
    used = total([reserved, *[pod.requests for pod in pods]])
    not_started = tuple([pod for pod in pods if pod.startup and not pod.deletion_deadline])
    return NodeUsage(
        node,
        pods,
        balances,
        used,
        reserved,
        minus(node.allocatable, used),
        not_started,
        node_failure=old.node_failure if old and old.node is node else node_health.failure(node),
        starts_pods=old is None or old.starts_pods,
        virtual=node_health.is_virtual(node),
    )


def capacity(cluster_usage: ClusterUsage) -> Capacity:
    every = [node_usage for node_usage in cluster_usage.nodes.values() if not node_usage.virtual]
    allocatable = total([node_usage.node.allocatable for node_usage in every])
    usable = (node_usage for node_usage in every if not node_usage.failure and not node_usage.node.cordoned)
    free = total([_without_deficits(node_usage.free) for node_usage in usable])
    return Capacity(
        allocatable=allocatable,
        used=total([node_usage.used for node_usage in every]),
        reserved=dict.fromkeys(allocatable, 0) | total([each.reserved for each in every if each.balances]),
        free=dict.fromkeys(allocatable, 0) | free,
    )


def _without_deficits(free: Amounts) -> Amounts:
    return free if min(free.values(), default=0) >= 0 else {name: max(0, value) for name, value in free.items()}
