"""CSINode, CSIDriver and CSIStorageCapacity: where a storage driver runs, and how much it can attach and provision."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from scheduling.kinds.common.interning import SHARED_CACHE_SIZE
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import LabelSelector, Shape
from scheduling.kinds.common.quantities import Quantity, amounts

T = TypeVar("T")

# Kubernetes hands the volumes of these old plugins to CSI drivers. By the volume's field: its provisioner, and driver.
MIGRATED = {
    "aws_elastic_block_store": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azure_disk": ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gce_persistent_disk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworx_volume": ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphere_volume": ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}


def migrated_driver(source: object) -> str:
    """For a pod's volume or a PersistentVolume's spec. Empty if it is of no such plugin."""
    return next((driver for field, (_, driver) in MIGRATED.items() if getattr(source, field) is not None), "")


def driver_of_provisioner(provisioner: str) -> str:
    """Empty for a provisioner that is no CSI driver, since a driver's name cannot have a slash."""
    return dict(MIGRATED.values()).get(provisioner, "" if "/" in provisioner else provisioner)


class Allocatable(Shape, frozen=True):
    count: int | None = None


class NodeDriver(Shape, frozen=True):
    name: str
    topology_keys: tuple[str, ...] | None = None  # A volume stays with the nodes that agree in these labels.
    allocatable: Allocatable | None = None  # How many volumes the node can attach.


class CSINodeSpec(Shape, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINodeSchema(Object, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()


class CSINode(Cached, frozen=True, kw_only=True):
    name: str
    drivers: dict[str, NodeDriver] = {}


@lru_cache(SHARED_CACHE_SIZE)
def _by_name(drivers: tuple[NodeDriver, ...]) -> dict[str, NodeDriver]:
    return {each.name: each for each in drivers}


def _decode_node(item: CSINodeSchema) -> CSINode:
    return CSINode(name=item.metadata.name, drivers=_by_name(item.spec.drivers or ()))


class CSIDriverSpec(Shape, frozen=True):
    attach_required: bool = True
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriverSchema(Object, frozen=True):
    spec: CSIDriverSpec = CSIDriverSpec()


class CSIDriver(Cached, frozen=True, kw_only=True):
    name: str
    attaches: bool = True
    publishes_capacity: bool = False
    must_be_installed: bool = False  # On a node, before a newer scheduler puts a pod with its volumes there.


def _decode_driver(item: CSIDriverSchema) -> CSIDriver:
    spec = item.spec
    return CSIDriver(
        name=item.metadata.name,
        attaches=spec.attach_required,
        publishes_capacity=spec.storage_capacity,
        must_be_installed=spec.prevent_pod_scheduling_if_missing,
    )


class StorageCapacitySchema(Object, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class StorageCapacity(Cached, frozen=True, kw_only=True):
    """How much a driver can still provision for one class, on some nodes."""

    namespace: str
    name: str
    storage_class: str
    nodes: LabelSelector | None = None
    left: int | None = None  # For all new volumes together, if the driver says.
    largest: int = 0  # For one.


def _bytes(size: Quantity | None) -> int | None:
    return None if size is None else amounts({"storage": size}).get("storage", 0)


def _decode_capacity(item: StorageCapacitySchema) -> StorageCapacity:
    left, largest = _bytes(item.capacity), _bytes(item.maximum_volume_size)
    return StorageCapacity(
        namespace=item.metadata.namespace,
        name=item.metadata.name,
        storage_class=item.storage_class_name,
        nodes=item.node_topology,
        left=left,
        largest=(left if largest is None else largest) or 0,
    )


def _kind(name: str, plural: str, schema: type[Object], decode: Callable[[Any], T], purpose: str) -> Kind[T]:
    return Kind(
        name=name,
        group="storage.k8s.io",
        plural=plural,
        schema=schema,
        decode=decode,
        discovered=False,
        purpose=purpose,
        slow_changing=True,
        only_for_simulation=True,
    )


CSI_NODES = _kind("csi_nodes", "csinodes", CSINodeSchema, _decode_node, "Volume limits in fit")
CSI_DRIVERS = _kind("csi_drivers", "csidrivers", CSIDriverSchema, _decode_driver, "Storage drivers in fit")
STORAGE_CAPACITIES = _kind(
    "storage_capacities", "csistoragecapacities", StorageCapacitySchema, _decode_capacity, "Storage capacity in fit"
)
