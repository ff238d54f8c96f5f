"""The nodes that an autoscaler may add. An integration has the kind, which decodes to `NodePool`."""

from scheduling.kinds.common.meta import Cached
from scheduling.kinds.common.podspec import Labels, Requirement
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.node import Taint


class NodePool(Cached, frozen=True, kw_only=True):
    name: str
    labels: Labels = {}  # Every node has these.
    requirements: tuple[Requirement, ...] = ()  # A node gets any labels that meet them.
    # The endings of the domains of labels that a pod may ask for although the pool does not mention them.
    open_domains: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    # No node is larger than this. The cloud's catalogue is out of our sight, so a resource that is absent has no bound.
    largest: Amounts = {}
    gpus: bool = True  # Whether a node may have any.
    remaining: Amounts = {}  # Under its limits, for each resource that has one. "nodes" counts those.
