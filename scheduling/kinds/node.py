"""Node."""

from collections import Counter
from datetime import datetime
from sys import intern

from msgspec import field

from scheduling.kinds.common.interning import labels_of, shared_amounts
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Annotations, Cached, Metadata, Object, Status, TimedCondition
from scheduling.kinds.common.podspec import Labels, Named, Shape
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts, is_gpu

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Taint(Shape, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeSpec(Shape, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Status, frozen=True):
    conditions: tuple[TimedCondition, ...] = ()
    allocatable: Quantities = {}
    capacity: Quantities = {}
    volumes_attached: tuple[Named, ...] = ()
    declared_features: tuple[str, ...] = ()


class _Annotations(Annotations, frozen=True):
    node_reservation: str = field(default="", name="node.koordinator.sh/reservation")


class _Metadata(Metadata, frozen=True):
    annotations: _Annotations = _Annotations()


class NodeSchema(Object, frozen=True):
    metadata: _Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)


class Node(Cached, frozen=True, kw_only=True):
    name: str
    uid: str = ""
    created: datetime
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    deleting: bool = False
    allocatable: Amounts = {}
    gpu_capacity: int = 0  # Includes the GPUs that are unhealthy, and so not allocatable.
    attached_volumes: Amounts = {}  # How many of each CSI driver.
    declared_features: tuple[str, ...] = ()
    reservation: str = ""  # The annotation that sets room aside for its own processes, unparsed.
    conditions: dict[str, str] = {}  # Type to "True", "False" or "Unknown".
    not_ready_since: datetime | None = None  # As the node says. None while it is Ready.

    @property
    def ready(self) -> bool:
        return self.conditions.get("Ready") == "True"

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE, "")


def _count_by_driver(volumes: tuple[Named, ...]) -> Amounts:
    """A CSI volume is named `kubernetes.io/csi/DRIVER^HANDLE`."""
    drivers = [each.name.partition("^")[0].removeprefix("kubernetes.io/csi/") for each in volumes if "^" in each.name]
    return shared_amounts(tuple(sorted(Counter(drivers).items())) if drivers else ())


def _decode(item: NodeSchema) -> Node:
    return Node(
        name=intern(item.metadata.name),
        uid=item.metadata.uid,
        created=item.metadata.creation_timestamp,
        labels=labels_of(item.metadata),
        taints=item.spec.taints,
        cordoned=item.spec.unschedulable,
        deleting=item.metadata.deletion_timestamp is not None,
        allocatable=shared_amounts(tuple(amounts(item.status.allocatable).items())),
        gpu_capacity=sum(amounts({name: n for name, n in item.status.capacity.items() if is_gpu(name)}).values()),
        attached_volumes=_count_by_driver(item.status.volumes_attached),
        declared_features=tuple(map(intern, item.status.declared_features)),
        reservation=intern(item.metadata.annotations.node_reservation),
        conditions={intern(each.type): intern(each.status) for each in item.status.conditions},
        not_ready_since=next(
            (
                each.last_transition_time
                for each in item.status.conditions
                if each.type == "Ready" and each.status != "True"
            ),
            None,
        ),
    )


NODES = Kind(name="nodes", plural="nodes", schema=NodeSchema, decode=_decode, discovered=False)
