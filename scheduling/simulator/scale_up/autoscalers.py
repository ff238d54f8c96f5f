"""The traces that autoscalers leave in a cluster. One that runs in a managed control plane may leave none."""

from scheduling.integrations import AUTOSCALERS
from scheduling.integrations.base import Autoscaler
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodeSet, union

AUTOSCALER_TAINTS = {key for each in AUTOSCALERS for key in each.taints}


def autoscalers_in(snapshot: Snapshot) -> list[Autoscaler]:
    return [each for each in AUTOSCALERS if is_served(each, snapshot) or _has_traces(each, snapshot)]


def is_served(autoscaler: Autoscaler, snapshot: Snapshot) -> bool:
    """Whether the cluster has the kind of its pools."""
    kind = autoscaler.node_pools
    return kind is not None and (kind.group in snapshot.api_groups or bool(snapshot.of(kind)))


def nodes_of(autoscaler: Autoscaler, nodes: NodeIndex) -> NodeSet:
    if autoscaler.node_label:
        return nodes.labelled(autoscaler.node_label)
    return nodes.all & ~union(nodes.labelled(each.node_label) for each in AUTOSCALERS if each.node_label)


def _has_traces(autoscaler: Autoscaler, snapshot: Snapshot) -> bool:
    nodes, part = snapshot.nodes.values(), autoscaler.in_pod_names
    return (
        any(autoscaler.node_label in node.labels for node in nodes)
        or any(taint.key in autoscaler.taints for node in nodes for taint in node.taints)
        or any(pod.node for pod in snapshot.pods.values() if part in pod.name)
    )
