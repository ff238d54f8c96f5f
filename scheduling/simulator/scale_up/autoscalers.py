"""The traces that autoscalers leave in a cluster. One that runs in a managed control plane may leave none."""

from scheduling.kinds.common.snapshot import Snapshot

KARPENTER, CLUSTER_AUTOSCALER = "Karpenter", "cluster-autoscaler"
KARPENTER_LABEL = "karpenter.sh/nodepool"
_TAINTS = {
    "karpenter.sh/disrupted": KARPENTER,
    "karpenter.sh/unregistered": KARPENTER,
    "ToBeDeletedByClusterAutoscaler": CLUSTER_AUTOSCALER,
    "DeletionCandidateOfClusterAutoscaler": CLUSTER_AUTOSCALER,
}


def autoscalers_in(snapshot: Snapshot) -> list[str]:
    """Their names, Karpenter first."""
    nodes = snapshot.nodes.values()
    found = {_TAINTS[taint.key] for node in nodes for taint in node.taints if taint.key in _TAINTS}
    if "karpenter.sh" in snapshot.api_groups or any(KARPENTER_LABEL in node.labels for node in nodes):
        found.add(KARPENTER)
    for pod in [pod for pod in snapshot.pods.values() if "cluster-autoscaler" in pod.name or "karpenter-" in pod.name]:
        if pod.node and ("cluster-autoscaler" in pod.name or pod.name.startswith("karpenter-")):
            found.add(CLUSTER_AUTOSCALER if "cluster-autoscaler" in pod.name else KARPENTER)
    return sorted(found)
