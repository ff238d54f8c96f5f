"""What a node's own object says about whether it can run pods."""

from scheduling.kinds.node import CORDON, Node, Taint

NOT_READY = "not Ready"
NOT_STARTING = "not starting pods"

SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"
# The controller manager turns each of these conditions into its taint.
_PRESSURE_TAINTS = {
    "MemoryPressure": "node.kubernetes.io/memory-pressure",
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
    "NetworkUnavailable": "node.kubernetes.io/network-unavailable",
}
_STARTUP_TAINTS = {
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
}
_FAILURE_TAINTS = {
    *_STARTUP_TAINTS,
    *_PRESSURE_TAINTS.values(),
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/out-of-service",
    SHUTDOWN_TAINT,
}
_AGENT_NOT_READY = "agent-not-ready"  # Under an autoscaler, Cilium's ends in `/cilium-agent-not-ready`.
_NOT_FOR_WORKLOADS = {
    # The last two are Rancher's.
    *(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "controlplane", "etcd")),
    "CriticalAddonsOnly",
}
_REMOVAL_TAINTS = {"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}


def pressures(node: Node) -> list[str]:
    return [name for name in _PRESSURE_TAINTS if node.conditions.get(name) == "True"]


def is_failure_taint(taint: Taint) -> bool:
    """Any other taint dedicates a node, and says nothing about its health."""
    return taint.effect != "PreferNoSchedule" and (taint.key in _FAILURE_TAINTS or taint.key.endswith(_AGENT_NOT_READY))


def dedicating_taints(node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule" and taint.key != CORDON.key and not is_failure_taint(taint)
    ]


def is_dedicated(node: Node) -> bool:
    return bool(node.taints and dedicating_taints(node))


def failure_taints(node: Node) -> set[str]:
    """The keys that it has, or that its conditions are about to give it."""
    return {taint.key for taint in node.taints if is_failure_taint(taint)}.union(
        _PRESSURE_TAINTS[name] for name in pressures(node)
    )


def failure(node: Node) -> str:
    """Why it cannot run pods, worded to follow "is". Empty if nothing is against it."""
    if not node.ready:
        return NOT_READY
    return f"tainted {', '.join(sorted(keys))}" if (keys := failure_taints(node)) else ""


def has_only_startup_taints(node: Node) -> bool:
    return all(key in _STARTUP_TAINTS or key.endswith(_AGENT_NOT_READY) for key in failure_taints(node))


def is_virtual(node: Node) -> bool:
    """A virtual kubelet is always Ready, and reports a capacity that no machine has."""
    return node.labels.get("type") == "virtual-kubelet" or any(
        taint.key == "virtual-kubelet.io/provider" for taint in node.taints
    )


def is_shut_down(node: Node) -> bool:
    """AKS parks the nodes that it scales down in this state, but a machine that died looks the same."""
    return not node.ready and any(taint.key == SHUTDOWN_TAINT for taint in node.taints)


def is_for_workloads(node: Node) -> bool:
    return not (
        node.deleting
        or is_virtual(node)
        or any(
            taint.key in _REMOVAL_TAINTS or (taint.key in _NOT_FOR_WORKLOADS and taint.effect != "PreferNoSchedule")
            for taint in node.taints
        )
    )
