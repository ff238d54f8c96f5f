"""The filters of kube-scheduler 1.34, under the names of its plugins."""

from scheduling.simulator.filters.base import Filter
from scheduling.simulator.filters.inter_pod_affinity import InterPodAffinity
from scheduling.simulator.filters.node_affinity import NodeAffinity
from scheduling.simulator.filters.node_ports import NodePorts
from scheduling.simulator.filters.node_resources_fit import NodeResourcesFit
from scheduling.simulator.filters.node_unschedulable import NodeUnschedulable
from scheduling.simulator.filters.node_usable import NodeUsable
from scheduling.simulator.filters.node_volume_limits import NodeVolumeLimits
from scheduling.simulator.filters.pod_topology_spread import PodTopologySpread
from scheduling.simulator.filters.taint_toleration import TaintToleration
from scheduling.simulator.filters.volume_binding import VolumeBinding
from scheduling.simulator.filters.volume_restrictions import VolumeRestrictions

# In the scheduler's order, which decides the filter that a node counts for in the funnel.
FILTERS: tuple[type[Filter], ...] = (
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeBinding,  # It records a replica's volumes for the next two. All three are one step of the funnel.
    VolumeRestrictions,
    NodeVolumeLimits,
    PodTopologySpread,
    InterPodAffinity,
    NodeUsable,  # Our own.
)
