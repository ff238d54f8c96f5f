"""GPUs that a node should offer and does not. Kubernetes forgets them five minutes after their device plugin stops."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from scheduling.kinds.common.quantities import gpus, is_gpu
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import Node
from scheduling.rules.usage import NodeUsage

# What a GPU is called once it is partitioned or shared.
_PARTITIONS = ("nvidia.com/mig-", "nvidia.com/gpu.", "amd.com/")
# Each with its value on a node whose GPUs are whole.
_SHARING_LABELS = {
    "nvidia.com/gpu.replicas": "1",
    "nvidia.com/mig.config": "all-disabled",
    "cloud.google.com/gke-gpu-sharing-strategy": "",
    "cloud.google.com/gke-gpu-partition-size": "",
}


class DeviceSlice(Protocol):
    """Devices that a driver publishes. An integration supplies these, as its kind named "resource_slices"."""

    @property
    def node(self) -> str: ...
    @property
    def has_gpus(self) -> bool: ...


def device_slices(snapshot: Snapshot) -> Collection[DeviceSlice]:
    return (snapshot.named("resource_slices") or {}).values()


def served_resources(snapshot: Snapshot) -> set[str]:
    """The extended resources that stand for the devices of a class."""
    return {name for each in (snapshot.named("device_classes") or {}).values() for name in each.extended_resources}


class MissingGpus(Struct, frozen=True):
    uid: str  # Of the node.
    missing: int
    expected: int
    since: datetime | None = None  # Set once it has lasted too long for a restart of the device plugin.


class GpuInventory(Struct, frozen=True):
    expected: dict[str, int] = {}  # By the uid of each GPU node.
    shared: list[str] = []  # Nodes that have shared or partitioned their GPUs, so their count is a setting.
    missing: dict[str, MissingGpus] = {}  # By the node's name.


def offers_gpus(node: Node) -> bool:
    return any(amount and (is_gpu(name) or name.startswith(_PARTITIONS)) for name, amount in node.allocatable.items())


def take_inventory(nodes: Iterable[Node], usage: Mapping[str, NodeUsage], previous: GpuInventory) -> GpuInventory:
    inventory, was_shared = GpuInventory({}, [], {}), set(previous.shared)
    for node in nodes:
        offered, remembered = gpus(node.allocatable), previous.expected.get(node.uid, 0)
        in_use = gpus(usage[node.name].used) if not offered and node.name in usage else 0
        expected = max(offered, node.gpu_capacity, remembered, in_use)
        if not expected:
            continue
        if node.uid in was_shared or _shares_gpus(node):
            inventory.shared.append(node.uid)
            if offers_gpus(node):
                expected = max(offered, node.gpu_capacity) if offered else 0
        inventory.expected[node.uid] = expected
        if expected > offered:
            inventory.missing[node.name] = MissingGpus(node.uid, expected - offered, expected)
    return inventory


def _shares_gpus(node: Node) -> bool:
    labelled = any(node.labels.get(label, whole) != whole for label, whole in _SHARING_LABELS.items())
    partitions = (name for name, amount in node.allocatable.items() if amount and not is_gpu(name))
    return labelled or any(name.startswith(_PARTITIONS) for name in partitions)
