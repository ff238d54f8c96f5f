"""Volumes and storage classes: the nodes from which a claim can be bound or reached."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from scheduling.kinds.common.podspec import Requirement
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.csi import CSI_DRIVERS, STORAGE_CAPACITIES, StorageCapacity, driver_of_provisioner
from scheduling.kinds.persistent_volume import VOLUMES, Volume
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.storage_class import STORAGE_CLASSES
from scheduling.rules.selectors import Selector, flattened, matches
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodeSet, has, union

# Each label that ties a volume to a place, and the name that a node may carry it under instead.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


@dataclass(frozen=True, slots=True)
class VolumeRequest:
    """What an unbound claim asks of a volume."""

    size: int
    storage_class: str
    access_modes: tuple[str, ...]
    volume_mode: str
    selector: Selector
    selected_node: str = ""
    kept: str = ""  # A volume that is kept for this very claim.


@dataclass(slots=True)
class VolumeMatch:
    """The nodes for which a claim can be bound, and for which of those each existing volume would be taken."""

    nodes: NodeSet = 0
    volumes: dict[str, NodeSet] = field(default_factory=dict)

    def volume_for(self, position: int) -> str | None:
        return next((name for name, nodes in self.volumes.items() if has(nodes, position)), None)


class Storage:
    def __init__(self, snapshot: Snapshot, nodes: NodeIndex) -> None:
        self.volumes = snapshot.of(VOLUMES) or {}
        self.classes = snapshot.of(STORAGE_CLASSES) or {}
        # The claims of placed replicas: each one's volume, or the nodes for which a new volume can be made.
        self.assumed: dict[str, Volume | NodeSet] = {}
        self.assumed_drivers: dict[str, str] = {}  # Of those claims.
        self.claims = snapshot.of(CLAIMS) or {}
        self.drivers = snapshot.of(CSI_DRIVERS) or {}
        self._capacities = snapshot.of(STORAGE_CAPACITIES)
        self._provisioned: Counter[tuple[str, str]] = Counter()  # Bytes, by the capacity that they came from.
        self._nodes = nodes
        self._pools: dict[str, list[tuple[StorageCapacity, NodeSet]] | None] = {}
        self._with_capacity: dict[tuple[str, int], NodeSet] = {}
        self._offers: dict[VolumeRequest, dict[str, NodeSet]] = {}
        self._matches: dict[tuple[VolumeRequest, ...], list[VolumeMatch]] = {}
        self._taken: set[str] = set()

    def fork(self, nodes: NodeIndex) -> "Storage":
        """An independent copy, for these nodes."""
        fork = copy(self)
        fork.assumed, fork._taken = self.assumed.copy(), self._taken.copy()
        fork.assumed_drivers, fork._provisioned = self.assumed_drivers.copy(), self._provisioned.copy()
        fork._nodes, fork._offers, fork._matches = nodes, {}, {}
        if nodes is not self._nodes:
            fork._pools, fork._with_capacity = {}, {}
        return fork

    def driver_of(self, key: str) -> str:
        """The CSI driver of a claim in the cluster, or of one that a placed replica brought. It may have none."""
        claim = self.claims.get(key)
        if claim is None:
            return self.assumed_drivers.get(key, "")
        volume = self.volumes.get(claim.volume)
        return volume.driver if volume else self.driver_of_class(claim.storage_class)

    def driver_of_class(self, name: str) -> str:
        return driver_of_provisioner(self.classes[name].provisioner) if name in self.classes else ""

    def provision(self, request: VolumeRequest, position: int) -> bool:
        """Take a new volume's size from the capacity that its driver published, and say whether that was enough.

        The scheduler keeps no such count. It learns from the driver's failure, and tries another node.
        """
        pools = [pool for pool, nodes in self._pools_of(request.storage_class) or () if has(nodes, position)]
        if not pools:
            return True
        pool = max(pools, key=self._left)
        self._provisioned[pool.namespace, pool.name] += request.size
        return self._left(pool) >= 0

    def used_up(self, storage_class: str, size: int) -> NodeSet:
        """The nodes whose published capacity no longer holds so much, after the volumes of placed replicas."""
        pools = self._pools_of(storage_class)
        return self._nodes.all & ~union([nodes for pool, nodes in pools if self._left(pool) >= size]) if pools else 0

    @cached_property
    def default_class(self) -> str:
        """Of several, Kubernetes takes the newest, and then the first by name."""
        defaults = sorted(name for name, each in self.classes.items() if each.default)
        return max(defaults, key=lambda name: self.classes[name].created, default="")

    @cached_property
    def kept_for(self) -> dict[tuple[str, str], Volume]:
        return {volume.claim: volume for volume in self.volumes.values() if volume.claim and not volume.released}

    def reach(self, volume: Volume) -> NodeSet:
        if volume.node_affinity is None:
            return self._nodes.all
        # The scheduler shows a volume's affinity only the node's labels.
        return self._nodes.selected(volume.node_affinity.node_selector_terms, by_name_too=False)

    def zone(self, volume: Volume) -> NodeSet:
        """The nodes that a bound volume's zone labels allow. A node with no such label at all is let through."""
        nodes = allowed = self._nodes.all
        for key in volume.labels.keys() & _ZONE_LABELS.keys():
            values = tuple(volume.labels[key].split("__"))
            instead = self._nodes.meeting(Requirement(_ZONE_LABELS[key], "In", values)) & ~self._nodes.labelled(key)
            allowed &= self._nodes.meeting(Requirement(key, "In", values)) | instead
        return nodes if allowed == nodes else allowed | nodes & ~union(map(self._nodes.labelled, _ZONE_LABELS))

    def match(self, requests: Sequence[VolumeRequest]) -> list[VolumeMatch]:
        """Give each claim, smallest first, the smallest volume that is left, or a new one: on all nodes at once."""
        key = tuple(requests)
        if key not in self._matches:
            found = self._matches[key] = [VolumeMatch() for _ in requests]
            given: dict[str, NodeSet] = {}
            queue = sorted(zip(requests, found, strict=True), key=lambda pair: pair[0].size)
            for turn, (request, match) in enumerate(queue, 1):
                for name, reach in self._least_wanted_first(
                    self._offered(request), [later for later, _ in queue[turn:]]
                ):
                    if nodes := reach & ~(match.nodes | given.get(name, 0)):
                        match.volumes[name] = nodes
                        match.nodes |= nodes
                        given[name] = given.get(name, 0) | nodes
                match.nodes |= self._provisionable(request)
                if request.selected_node:
                    match.nodes &= self._nodes.named(request.selected_node)
        return self._matches[key]

    def smallest_offers(self, request: VolumeRequest) -> list[NodeSet]:
        """The nodes that reach each of the volumes among which the controller picks, if no pod has a say."""
        offers = self._offered(request)
        least = min((self.volumes[name].size for name in offers), default=0)
        return list(dict.fromkeys(nodes for name, nodes in offers.items() if self.volumes[name].size == least))

    def take(self, name: str) -> None:
        self._taken.add(name)
        self._matches.clear()
        for offers in self._offers.values():
            offers.pop(name, None)

    def _least_wanted_first(
        self, offers: dict[str, NodeSet], later: list[VolumeRequest]
    ) -> Iterable[tuple[str, NodeSet]]:
        """Among volumes of one size the scheduler picks by chance, and tries again. So assume the lucky pick."""
        wanted = {name for request in later for name in self._offered(request)}
        if wanted >= offers.keys() or wanted.isdisjoint(offers):
            return offers.items()
        return sorted(offers.items(), key=lambda offer: (self.volumes[offer[0]].size, offer[0] in wanted))

    def _offered(self, request: VolumeRequest) -> dict[str, NodeSet]:
        if request.selected_node:  # Its volume is being made already.
            return {}
        if request.kept:
            return {request.kept: self.reach(self.volumes[request.kept])}
        if request not in self._offers:
            self._offers[request] = {
                volume.name: self.reach(volume)
                for volume in self._unclaimed
                if volume.name not in self._taken
                and big_enough(volume, request)
                and set(request.access_modes) <= set(volume.access_modes)
                and (request.selector is None or matches(request.selector, volume.labels))
            }
        return self._offers[request]

    @cached_property
    def _unclaimed(self) -> list[Volume]:
        free = (volume for volume in self.volumes.values() if volume.available and volume.claim is None)
        return sorted(free, key=lambda volume: (volume.size, volume.name))

    def _provisionable(self, request: VolumeRequest) -> NodeSet:
        storage_class = self.classes.get(request.storage_class)
        if storage_class is None or storage_class.provisioner in ("", "kubernetes.io/no-provisioner"):
            return 0
        topologies = storage_class.allowed_topologies
        allowed = self._nodes.selected(topologies) if topologies else self._nodes.all
        if (pools := self._pools_of(storage_class.name)) is None:
            return allowed
        key = (storage_class.name, request.size)
        if key not in self._with_capacity:
            self._with_capacity[key] = union(nodes for pool, nodes in pools if pool.largest >= request.size)
        return allowed & self._with_capacity[key]

    def _pools_of(self, name: str) -> list[tuple[StorageCapacity, NodeSet]] | None:
        """The published capacities of a class, each with its nodes. None if the scheduler does not look at them."""
        if name not in self._pools:
            driver, pools = self.drivers.get(self.driver_of_class(name)), None
            if driver and driver.publishes_capacity and self.classes[name].waits_for_consumer:
                pools = self._capacities
            self._pools[name] = (
                None
                if pools is None
                else [
                    (each, self._nodes.meeting_all(flattened(each.nodes) or ()))
                    for each in pools.values()
                    if each.storage_class == name and each.nodes is not None
                ]
            )
        return self._pools[name]

    def _left(self, pool: StorageCapacity) -> float:
        return inf if pool.left is None else pool.left - self._provisioned[pool.namespace, pool.name]


def big_enough(volume: Volume, request: VolumeRequest) -> bool:
    """Whether it is of the class and mode asked for, and has the size."""
    same_sort = (volume.storage_class, volume.volume_mode) == (request.storage_class, request.volume_mode)
    return same_sort and volume.size >= request.size
