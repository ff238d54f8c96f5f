"""The devices of a cluster's nodes, and the claims that hold them. It never changes, so forks share it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from scheduling.integrations.dra.allocator import DeviceSet
from scheduling.integrations.dra.kinds.device_taint_rule import DEVICE_TAINT_RULES, DeviceTaintRule
from scheduling.integrations.dra.kinds.resource_claim import RESOURCE_CLAIMS, DeviceId, ResourceClaim
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES, ResourceSlice, newest_generations
from scheduling.integrations.dra.matching import Device
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.state.nodesets import NodeSet, set_of

_NOT_LOCAL = "devices that do not belong to one node"


class NodeGroup:
    """Nodes whose devices are the same, as far as some attributes tell."""

    def __init__(self, slices: Sequence[ResourceSlice], keys: Sequence[str], problem: str) -> None:
        self.devices = _devices(slices, keys)
        self.problem = problem
        self.by_used: defaultdict[DeviceSet, NodeSet] = defaultdict(int)


class Inventory:
    def __init__(self, snapshot: Snapshot, positions: Mapping[str, int], unbound: Sequence[Pod]) -> None:
        self._unbound = unbound
        self.claims = snapshot.of(RESOURCE_CLAIMS) or {}
        rules = list((snapshot.of(DEVICE_TAINT_RULES) or {}).values())
        by_node = defaultdict(list)
        for each in (snapshot.of(RESOURCE_SLICES) or {}).values():
            by_node[each.node].append(_with_rules(each, rules) if rules else each)
        self._not_local = newest_generations(by_node.pop("", []))
        self.slices = {positions[node]: newest_generations(its) for node, its in by_node.items() if node in positions}
        self.nodes = set_of(self.slices)
        self._pools = _by_pool(self.slices)
        self.used = dict.fromkeys(self.slices, 0)
        self._mark_used()
        self._groups: dict[tuple[str, ...], dict[int, NodeGroup]] = {}

    def groups(self, names: frozenset[str]) -> dict[int, NodeGroup]:
        """The group of each node that has devices, going by the attributes and capacities of these names."""
        keys = self._keys_named(names)
        if keys not in self._groups:
            checkpoint()
            alike: dict[object, NodeGroup] = {}
            groups = self._groups[keys] = {}
            for position, slices in self.slices.items():
                problem = _pool_problem(slices)
                looks = [(s.driver, len(s.devices), s.taints, s.unmodelled, *map(s.columns.get, keys)) for s in slices]
                if (group := alike.get(key := (problem, *looks))) is None:
                    group = alike[key] = NodeGroup(slices, keys, problem)
                group.by_used[self.used[position]] |= 1 << position
                groups[position] = group
        return self._groups[keys]

    def not_local(self, names: frozenset[str]) -> list[Device]:
        devices = _devices(self._not_local, self._keys_named(names))
        return list({each._replace(unmodelled=_NOT_LOCAL, slice=0): None for each in devices})

    def locate(self, devices: Iterable[DeviceId]) -> tuple[int, DeviceSet]:
        """The node that has these devices, and which they are there. It is -1 if none has any."""
        node, found = -1, 0
        for driver, pool, name in devices:
            for position, offset, names in self._pools.get((driver, pool), ()):
                if name in names:
                    node, found = position, found | 1 << offset + names.index(name)
        return node, found

    @cached_property
    def by_consumer(self) -> dict[tuple[str, str], list[ResourceClaim]]:
        """By a pod's namespace and name."""
        found = defaultdict(list)
        for claim in self.claims.values():
            for name in claim.consumers:
                found[claim.namespace, name].append(claim)
        return dict(found)

    @cached_property
    def by_owner(self) -> dict[tuple[str, str], ResourceClaim]:
        """Those made from templates for pods that have no node, by the pod's uid and its name for the claim."""
        uids = {pod.uid for pod in self._unbound if pod.uid}
        return {(each.owner_uid, each.name_in_pod): each for each in self.claims.values() if each.owner_uid in uids}

    def _mark_used(self) -> None:
        taken = {device for claim in self.claims.values() for device in claim.devices}
        for (driver, pool), slices in self._pools.items() if taken else ():
            for position, offset, names in slices:
                bits = [1 << at for at, name in enumerate(names, offset) if (driver, pool, name) in taken]
                self.used[position] |= sum(bits)

    def _keys_named(self, names: frozenset[str]) -> tuple[str, ...]:
        return tuple(key for key in self._keys if key.rpartition("/")[2] in names)

    @cached_property
    def _keys(self) -> list[str]:
        every = (each for slices in (self._not_local, *self.slices.values()) for each in slices)
        return sorted(set[str]().union(*[each.columns for each in every]))


def _by_pool(
    by_node: Mapping[int, Sequence[ResourceSlice]],
) -> dict[tuple[str, str], list[tuple[int, int, tuple[str, ...]]]]:
    """For each slice: its node, how many of that node's devices come before it, and the names of its own."""
    pools = defaultdict(list)
    for position, slices in by_node.items():
        offset = 0
        for each in slices:
            pools[each.driver, each.pool].append((position, offset, each.devices))
            offset += len(each.devices)
    return dict(pools)


def _pool_problem(slices: Sequence[ResourceSlice]) -> str:
    """Schedulers differ in what they do with such a pool."""
    for each in slices:
        pool = slices if len(slices) == 1 else [s for s in slices if (s.driver, s.pool) == (each.driver, each.pool)]
        if len(pool) != each.slices_in_pool:
            return f"A pool of the driver {each.driver} lacks some of its ResourceSlices."
        if len(pool) > 1 and len({name for s in pool for name in s.devices}) < sum(len(s.devices) for s in pool):
            return f"A pool of the driver {each.driver} lists a device twice."
    return ""


def _devices(slices: Sequence[ResourceSlice], keys: Sequence[str]) -> list[Device]:
    return [
        Device(
            each.driver,
            tuple((key, value) for key in keys if key in each.columns and (value := each.columns[key][at])),
            each.taints[at] if each.taints else (),
            each.unmodelled[at] if each.unmodelled else "",
            number,
        )
        for number, each in enumerate(slices)
        for at in range(len(each.devices))
    ]


def _with_rules(original: ResourceSlice, rules: Sequence[DeviceTaintRule]) -> ResourceSlice:
    rules = [each for each in rules if each.driver in ("", original.driver) and each.pool in ("", original.pool)]
    if not rules:
        return original
    taints = list(original.taints or [()] * len(original.devices))
    unmodelled = list(original.unmodelled or [""] * len(original.devices))
    for rule in rules:
        for at in (at for at, name in enumerate(original.devices) if rule.device in ("", name)):
            taints[at] += (rule.taint,)
            unmodelled[at] = unmodelled[at] or (rule.unmodelled and f"devices under {rule.unmodelled}")
    return replace(original, taints=tuple(taints), unmodelled=tuple(unmodelled))
