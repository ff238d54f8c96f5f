"""Usage as plain fields. The database and `schedwatch report` both take theirs from here."""

from typing import Any

from msgspec import structs, to_builtins

from scheduling.kinds.common.quantities import Amounts, gpus
from scheduling.kinds.member import Member
from scheduling.kinds.node import Node
from scheduling.rules.node_health import pressures
from scheduling.rules.usage import ClusterUsage, NodeUsage, capacity

Fields = dict[str, Any]

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "node.kubernetes.io/pool",
    "node.kubernetes.io/instance-type",
)


def pool_of(node: Node) -> tuple[str, str]:
    """The label that names its pool, and that name. Both are empty if it has none."""
    return next(((label, node.labels[label]) for label in POOL_LABELS if label in node.labels), ("", ""))


def cluster_fields(cluster_usage: ClusterUsage) -> Fields:
    return {
        **to_builtins(capacity(cluster_usage)),
        "node_count": len(cluster_usage.nodes),
        "ready_node_count": sum(node_usage.node.ready for node_usage in cluster_usage.nodes.values()),
        "pending_pods": len(cluster_usage.unbound) - sum(bool(pod.deletion_deadline) for pod in cluster_usage.unbound),
    }


def node_fields(node_usage: NodeUsage) -> Fields:
    node = node_usage.node
    return {
        "name": node.name,
        "ready": node.ready,
        "cordoned": node.cordoned,
        "failure": node_usage.failure,
        "pressures": pressures(node),
        "zone": node.zone,
        "pool": pool_of(node)[1],
        "conditions": node.conditions,
        "taints": [str(taint) for taint in node.taints],
        "allocatable": node.allocatable,
        "used": node_usage.used,
        "reserved": node_usage.reserved,
        "free": node_usage.free,
    }


def taint_fields(member: Member) -> Fields:
    return {"taints": [structs.asdict(taint) for taint in member.taints], "tainted": member.tainted}


def headline(amounts: Amounts) -> dict[str, int]:
    """The three resources that charts and sorting use."""
    return {"cpu": amounts.get("cpu", 0), "memory": amounts.get("memory", 0), "gpus": gpus(amounts)}
