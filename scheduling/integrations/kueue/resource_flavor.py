"""ResourceFlavor: a sort of node for which queues have quota."""

from msgspec import field

from scheduling.integrations.kueue.api import kueue_kind
from scheduling.kinds.common.meta import Object
from scheduling.kinds.common.podspec import Labels, Shape, Toleration
from scheduling.kinds.node import Taint


class Flavor(Shape, frozen=True):
    node_labels: Labels = {}  # Admitted pods get them as a node selector.
    node_taints: tuple[Taint, ...] = ()  # It is only for pods that tolerate these.
    tolerations: tuple[Toleration, ...] = ()  # Admitted pods get them.
    topology_name: str = ""


class FlavorSchema(Object, frozen=True):
    spec: Flavor = field(default_factory=Flavor)


def _decode(item: FlavorSchema) -> Flavor:
    return item.spec


FLAVORS = kueue_kind("resource_flavors", "resourceflavors", FlavorSchema, _decode)
