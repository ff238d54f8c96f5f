"""The cluster that a simulation works on. Changing it never changes the usage that it was built from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Protocol, Self, TypeVar, cast
from weakref import proxy

from msgspec import structs

from scheduling.kinds.common.podspec import Labels, PodAffinityTerm
from scheduling.kinds.common.quantities import Amounts, minus, total
from scheduling.kinds.csi import CSI_NODES
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.node import Node
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import flattened, matches
from scheduling.rules.usage import ClusterUsage, NodeUsage
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.devices import Change, Devices, with_served_resources
from scheduling.simulator.state.mounts import Mounts, claims_of
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, first, set_of
from scheduling.simulator.state.pods import PodIndex
from scheduling.simulator.state.resources import FreeResources, ReclaimableResources
from scheduling.simulator.state.storage import Storage


class Extension(Protocol):
    """What an integration keeps in a state.

    It gets a weak reference to the state. A reference cycle would keep a whole copy of the cluster until Python next
    collects garbage, which it does by the number of objects and not by their size.
    """

    def __init__(self, state: "ClusterState") -> None: ...

    def fork(self, state: "ClusterState") -> Self:
        """A copy for a fork of its state."""

    def invalidate(self) -> None:
        """Forget whatever was worked out from the state's nodes, pods or free resources."""


E = TypeVar("E", bound=Extension)


class ClusterState:
    """Each node has a position, which is its bit in a `NodeSet`. A removed node's position is never used again.

    A scheduling cycle is valid only until pods or nodes are added or removed.
    """

    def __init__(self, cluster_usage: ClusterUsage, *, only_usable_nodes: bool = False) -> None:
        ordered = with_served_resources(
            sorted(cluster_usage.nodes.values(), key=_emptiest_first), cluster_usage.snapshot
        )
        self.snapshot = cluster_usage.snapshot  # For the other kinds. Its nodes and pods do not follow changes.
        self.nodes = NodeIndex([node_usage.node for node_usage in ordered])
        # The nodes to keep pods off though the scheduler might not, each with why.
        self.failures = {
            at: node_usage.failure for at, node_usage in enumerate(ordered) if only_usable_nodes and node_usage.failure
        }
        self.unusable = set_of(self.failures)
        self.free = FreeResources([_unrequested(node_usage) for node_usage in ordered])
        # Then some pods get less of a node than `free` says.
        self.sets_room_aside = any(each.balances or each.node.reservation for each in ordered)
        self.pods = PodIndex(cluster_usage, self.nodes.positions)
        self.storage = Storage(cluster_usage.snapshot, self.nodes)
        # The pods that have no node. A change replaces the list, since forks share it.
        self.waiting = [pod for pod in cluster_usage.unbound if pod.deletion_deadline is None]
        self.opened: list[int] = []  # A node each time that it loses pods, or is added: it may take a refused pod.
        self.mounts = Mounts(ordered, self.snapshot.of(CSI_NODES) or {}, self.storage.driver_of)
        self.devices = Devices(cluster_usage, self.nodes.positions)
        self._reclaimable = ReclaimableResources(ordered, self.free.fork())
        self._usage = cluster_usage
        self._by_position = ordered.copy()
        self._extensions: dict[type, Extension] = {}
        self._in_order = True  # Lower positions are emptier nodes.
        self._order: tuple[list[int], NodesByAmount] | None = None

    def fork(self) -> "ClusterState":
        """An independent copy. It shares the indexes, and copies only what has changed since they were built."""
        fork = copy(self)
        fork.free, fork.pods, fork.storage = self.free.fork(), self.pods.fork(), self.storage.fork(self.nodes)
        fork._by_position, fork.opened, fork.mounts = self._by_position.copy(), self.opened.copy(), self.mounts.fork()
        fork.devices = self.devices.fork()
        fork._extensions = {kind: each.fork(proxy(fork)) for kind, each in self._extensions.items()}
        return fork

    def add_pods(self, pods: Iterable[Pod], change: Change = Change.ADDED) -> None:
        """Put each pod on the node that it names, whether or not it fits."""
        by_node = self._by_node(pods)
        self.pods.add(by_node)
        for position, added in by_node.items():
            self._set_pods(position, [*self._by_position[position].pods, *added], total(pod.requests for pod in added))
            self._mount(added, position, 1)
            self.devices.record(change, position, added)

    def add_reserved(self, pod: Pod) -> None:
        """Like `add_pods`, for a pod whose room and volumes a scheduling cycle has reserved."""
        position = self.nodes.positions[pod.node]
        self.free.take(position, minus({}, pod.requests))
        self._mount([pod], position, -1)
        self.add_pods([pod], Change.BOUND)

    def remove_pods(self, pods: Iterable[Pod]) -> None:
        """Take pods off their nodes. Raises `KeyError` for one that is not there."""
        by_node = self._by_node(pods)
        for position, unwanted in by_node.items():
            kept = self._by_position[position].pods.copy()
            removed = by_node[position] = [kept.pop(_index_of(pod, kept)) for pod in unwanted]
            self._set_pods(position, kept, minus({}, total(pod.requests for pod in removed)))
            self._mount(removed, position, -1)
            self.devices.record(Change.REMOVED, position, removed)
            self.opened.append(position)
        self.pods.remove(by_node)

    def remove_replica(self, pod_set: PodSet, position: int) -> None:
        """Take one placed replica off its node. The volumes that it has to itself stay attached."""
        for source in filter(None, (each.persistent_volume_claim for each in pod_set.spec.volumes)):
            claim = f"{pod_set.namespace}/{source.claim_name}"
            self.mounts.change(claim, self.storage.driver_of(claim), position, -1)
        self.pods.remove_replica(pod_set, position)
        self.devices.record(Change.REMOVED, position, [pod_set])
        self.free.take(position, minus({}, pod_set.requests))
        self.opened.append(position)
        self._invalidate_extensions()

    def enqueue(self, pods: Iterable[Pod]) -> None:
        """Have pods wait for a node. One that has a node stands for the pod that its controller makes in its place."""
        self.waiting = [*self.waiting, *pods]

    def dequeue(self, pods: Iterable[Pod]) -> None:
        gone = {(pod.namespace, pod.name) for pod in pods}
        self.waiting = [pod for pod in self.waiting if (pod.namespace, pod.name) not in gone]

    def add_nodes(self, nodes: Iterable[Node], *, like: str = "") -> None:
        """Add empty nodes, with the drivers and devices of the node `like`. Raises `ValueError` if a name is taken."""
        added = [self._usage.empty_node(structs.replace(node, attached_volumes={})) for node in nodes]
        self._set_nodes(self.nodes.plus([node_usage.node for node_usage in added]))
        for position, node_usage in enumerate(added, len(self._by_position)):
            self.opened.append(position)
            self.devices.record(Change.ADDED, position, [like or node_usage.node.name])  # It may be one that returns.
        self._by_position += added
        self.mounts.add_nodes(added, like)
        self.free.extend([_unrequested(node_usage) for node_usage in added])

    def update_nodes(self, nodes: Iterable[Node], *, failure: str = "") -> None:
        """Change the taints, cordons or conditions of nodes. With a `failure`, they no longer run pods."""
        by_position = {self.nodes.positions[node.name]: node for node in nodes}
        for position, node in by_position.items():
            self._by_position[position] = replace(self._by_position[position], node=node)
        if failure:
            self.failures = self.failures | dict.fromkeys(by_position, failure)
            self.unusable = set_of(self.failures)
        self._set_nodes(self.nodes.replacing(by_position))

    def remove_nodes(self, names: Iterable[str]) -> list[Pod]:
        """Remove nodes with all that is on them, and return their pods. Placed replicas are dropped."""
        positions = sorted({self.nodes.positions[name] for name in names})
        for position in positions:
            self.pods.remove({position: self._by_position[position].pods})
            self._mount(self._by_position[position].pods, position, -1)
            self.devices.record(Change.REMOVED, position, [*self.pods_on(position), *self.pods.replicas_on(position)])
            for pod_set in self.pods.replicas_on(position):
                self.pods.remove_replica(pod_set, position)
        self._set_nodes(self.nodes.without(positions))
        return [pod for position in positions for pod in self._by_position[position].pods]

    def usage(self) -> Iterator[tuple[int, NodeUsage]]:
        """Each node's position, with its pods and their requests. Placed replicas are not among them."""
        return ((position, self._by_position[position]) for position in self.nodes.positions.values())

    def pods_on(self, position: int) -> list[Pod]:
        """Without placed replicas."""
        return self._by_position[position].pods

    def too_small_to_preempt_on(self, requests: Amounts, priority: int) -> NodeSet:
        """Nodes that would lack room even without their pods of lower priority. It may miss some."""
        return self._reclaimable.short_of(requests, priority) & ~set_of(set(self.opened))

    def emptiest(self, among: NodeSet) -> int:
        """The node with the largest share of its cpu and memory free. Placed replicas do not change the order."""
        if self._in_order:
            return first(among)
        if self._order is None:
            cluster_usage = self._by_position
            by_rank = sorted(
                range(len(cluster_usage)), key=lambda position: _emptiest_first(cluster_usage[position]), reverse=True
            )
            self._order = by_rank, NodesByAmount(sorted(range(len(cluster_usage)), key=by_rank.__getitem__))
        by_rank, ranks = self._order
        return by_rank[ranks.highest(among)]

    def refresh(self) -> bool:
        """Rebuild the indexes of free resources, if any changed. Filters are right without it, only slower."""
        if changed := self.free.refresh():
            self._invalidate_extensions()
        return changed

    def extension(self, kind: type[E]) -> E:
        """This state's one instance of a class, made on first use."""
        if kind not in self._extensions:
            self._extensions[kind] = kind(proxy(self))
        return cast(E, self._extensions[kind])

    def namespace_labels(self, name: str) -> Labels:
        """A namespace that does not exist yet will have the label that every namespace gets."""
        namespace = (self.snapshot.of(NAMESPACES) or {}).get(name)
        return namespace.labels if namespace else {"kubernetes.io/metadata.name": name}

    def looks_in(self, term: PodAffinityTerm, home: str, namespace: str) -> bool:
        """Whether the affinity term of a pod in `home` is about the pods of a namespace."""
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (home,))
        selector = flattened(term.namespace_selector)
        return namespace in term.namespaces or matches(selector, self.namespace_labels(namespace))

    def _mount(self, pods: Iterable[Pod], position: int, sign: int) -> None:
        for claim in [claim for pod in pods if pod.volumes for claim in claims_of(pod)]:
            self.mounts.change(claim, self.storage.driver_of(claim), position, sign)

    def _by_node(self, pods: Iterable[Pod]) -> dict[int, list[Pod]]:
        found = defaultdict(list)
        for pod in pods:
            found[self.nodes.positions[pod.node]].append(pod)
        return found

    def _set_pods(self, position: int, pods: list[Pod], more_requested: Amounts) -> None:
        old = self._by_position[position]
        if old.balances:  # What is reserved depends on which pods there are.
            self._by_position[position] = old.with_pods(pods)
        else:
            used, free = total((old.used, more_requested)), minus(old.free, more_requested)
            self._by_position[position] = replace(old, pods=pods, used=used, free=free)
        self.free.take(position, more_requested)
        self._changed()

    def _set_nodes(self, nodes: NodeIndex) -> None:
        self.nodes, self.storage = nodes, self.storage.fork(nodes)
        self._changed()

    def _changed(self) -> None:
        self._in_order, self._order = False, None
        self._invalidate_extensions()

    def _invalidate_extensions(self) -> None:
        for each in self._extensions.values():
            each.invalidate()


def _index_of(pod: Pod, pods: list[Pod]) -> int:
    for index, each in enumerate(pods):
        if each.name == pod.name and each.namespace == pod.namespace:
            return index
    raise KeyError(f"{pod.namespace}/{pod.name}")


def _unrequested(node_usage: NodeUsage) -> Amounts:
    """kube-scheduler counts only pods, so room that something else reserves is free to it."""
    return total((node_usage.free, node_usage.reserved)) if node_usage.balances else node_usage.free


def _emptiest_first(node_usage: NodeUsage) -> tuple[float, str]:
    free, size = node_usage.free, node_usage.node.allocatable
    share = free.get("cpu", 0) / (size.get("cpu") or 1) + free.get("memory", 0) / (size.get("memory") or 1)
    return -share, node_usage.node.name
