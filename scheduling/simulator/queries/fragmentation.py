"""Fragmentation: the largest pod that fits on any one node, and the free GPUs that no pod can use."""

from scheduling.kinds.common.quantities import Amounts, format_amounts, gpus, is_gpu, total
from scheduling.rules.text import join_and, pluralize
from scheduling.rules.usage import ClusterUsage, NodeUsage
from scheduling.simulator.results import LargestPod, Stranded, StrandedGpus
from scheduling.simulator.state.nodes import blocks

# With less than this left, a node cannot run a GPU pod.
MIN_CPU = 100
MIN_MEMORY = 128 * 2**20

_CAUSES = {
    "not_ready": ("Node not usable", "the node is not Ready, has a failure taint or starts no pods"),
    "cordoned": ("Node cordoned", "the node is cordoned"),
    "no_pod_slots": ("No pod slot left", "the node has no pod slot left"),
    "no_cpu": ("No cpu left", f"the node has under {MIN_CPU}m cpu left"),
    "no_memory": ("No memory left", f"the node has under {MIN_MEMORY >> 20} Mi memory left"),
    "reserved": ("Held by a reservation", "a reservation holds them idle, or the cpu or memory that they need"),
}


def stranded(cluster_usage: ClusterUsage) -> Stranded:
    untainted: list[NodeUsage] = []
    with_gpus: list[tuple[int, NodeUsage]] = []  # GPU nodes are tainted as a rule, and GPU pods tolerate that.
    idle: dict[str, dict[str, int]] = {cause: {} for cause in _CAUSES}
    for name, node_usage in cluster_usage.nodes.items():
        if node_usage.virtual:
            continue
        why = closed(node_usage)
        if not why and not any(map(blocks, node_usage.node.taints)):
            untainted.append(node_usage)
        if not gpus(node_usage.node.allocatable):
            continue
        free = sum(max(0, amount) for resource, amount in node_usage.free.items() if is_gpu(resource))
        # Pods of another scheduler may have taken reserved GPUs, which are then not idle.
        held = max(0, gpus(node_usage.free) + gpus(node_usage.reserved) - free)
        if why:
            idle[why][name] = free + held
            continue
        idle["reserved"][name] = held
        if starved(node_usage.free):
            cause = starved(total((node_usage.free, node_usage.reserved))) or "reserved"
            idle[cause][name] = idle[cause].get(name, 0) + free
        elif free:
            with_gpus.append((free, node_usage))

    causes = tuple(_cause(cause, by_node) for cause, by_node in idle.items() if any(by_node.values()))
    most_gpus = max((free for free, _ in with_gpus), default=0)
    return Stranded(
        largest_by_cpu=_largest(untainted, "cpu", "memory"),
        largest_by_memory=_largest(untainted, "memory", "cpu"),
        largest_by_gpus=_largest([node_usage for free, node_usage in with_gpus if free == most_gpus], "cpu", "memory"),
        usable_gpus=sum(free for free, _ in with_gpus),
        stranded_gpus=sum(each.gpus for each in causes),
        causes=causes,
    )


def closed(node_usage: NodeUsage) -> str:
    if node_usage.failure:
        return "not_ready"
    if node_usage.node.cordoned:
        return "cordoned"
    return "no_pod_slots" if node_usage.free.get("pods", 0) < 1 else ""


def starved(free: Amounts) -> str:
    if free.get("cpu", 0) < MIN_CPU:
        return "no_cpu"
    return "no_memory" if free.get("memory", 0) < MIN_MEMORY else ""


def _largest(cluster_usage: list[NodeUsage], by: str, then: str) -> LargestPod | None:
    usable = (
        node_usage
        for node_usage in cluster_usage
        if node_usage.free.get(by, 0) > 0 and node_usage.free.get(then, 0) > 0
    )
    best = min(
        usable,
        key=lambda node_usage: (-node_usage.free[by], -node_usage.free[then], node_usage.node.name),
        default=None,
    )
    if best is None:
        return None
    requests = {name: free for name, free in best.free.items() if free > 0 and (name in (by, then) or is_gpu(name))}
    return LargestPod(
        node=best.node.name, requests=requests, sentence=f"{format_amounts(requests)} on {best.node.name}"
    )


def _cause(cause: str, by_node: dict[str, int]) -> StrandedGpus:
    label, why = _CAUSES[cause]
    count, nodes = sum(by_node.values()), sorted(name for name, idle in by_node.items() if idle)
    sentence = f"{pluralize(count, 'free GPU')} on {join_and(nodes, 3)} cannot be used: {why}."
    return StrandedGpus(cause=cause, label=label, gpus=count, nodes=tuple(nodes), sentence=sentence)
