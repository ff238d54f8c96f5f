"""The GPUs of each node by model, whether a device plugin or a DRA driver offers them. Each is counted once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.quantities import Amounts, is_gpu, minus, total
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod import Pod
from scheduling.rules.usage import ClusterUsage, NodeUsage

UNKNOWN_MODEL = "unknown"
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "gpu.intel.com/product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
)
_MIG = "nvidia.com/mig-"


class Form(StrEnum):
    """What a count is of."""

    WHOLE = "whole"
    PARTITION = "partition"  # Such as a MIG slice.
    SHARED = "shared"  # One of the replicas that time-slicing or MPS makes of a GPU.


class GpuType(NamedTuple):
    resource: str  # For DRA, the driver's name and `/gpu` or `/mig-PROFILE`.
    model: str
    form: Form


class HeldGpu(NamedTuple):
    type: GpuType
    namespace: str
    pods: tuple[str, ...]  # All that share it. The first that is on its node is charged for it.


class PublishedGpus(NamedTuple):
    """Those of one node that are not in its `allocatable`."""

    offered: Mapping[GpuType, int]
    held: list[HeldGpu]
    inputs: object  # What they were worked out from, so that the next poll can keep them.


GpuSource = Callable[[Snapshot, Mapping[str, PublishedGpus]], Mapping[str, PublishedGpus]]
Holder = tuple[str, str]  # A namespace, and a workload's title. The title is empty where no pod holds the claim.


@dataclass(frozen=True, slots=True)
class NodeGpus:
    usage: NodeUsage  # With the published GPUs in its amounts, and in its pods' requests.
    offered: Mapping[GpuType, int]
    held: Mapping[GpuType, Counter[Holder]]
    inputs: tuple[NodeUsage, PublishedGpus | None]


@dataclass(frozen=True, slots=True)
class GpuUsage:
    # For figures that people see. A simulation takes the plain usage: no pod can request a published GPU by this name.
    cluster_usage: ClusterUsage
    nodes: dict[str, NodeGpus] = field(default_factory=dict)  # Those that have GPUs.
    published: Mapping[str, PublishedGpus] = field(default_factory=dict)


def gpu_usage(
    cluster_usage: ClusterUsage, source: GpuSource, title_of: Callable[[Pod], str], previous: GpuUsage | None = None
) -> GpuUsage:
    """A node whose inputs are those in `previous` keeps its result."""
    published = source(cluster_usage.snapshot, previous.published if previous else {})
    known, nodes = previous.nodes if previous else {}, {}
    for name, usage in cluster_usage.nodes.items():
        own, old = published.get(name), known.get(name)
        if old and old.inputs[0] is usage and old.inputs[1] is own:
            nodes[name] = old
        elif own or any(map(_counts_gpus, usage.node.allocatable)):
            nodes[name] = _node_gpus(usage, own, title_of)
    if published:
        shown = cluster_usage.nodes | {name: each.usage for name, each in nodes.items()}
        cluster_usage = replace(cluster_usage, nodes=shown)
    return GpuUsage(cluster_usage, nodes, published)


@lru_cache(256)
def _counts_gpus(resource: str) -> bool:
    return is_gpu(resource.removesuffix(".shared")) or resource.startswith(_MIG)


def _plugin_type(resource: str, labels: Labels) -> GpuType:
    """By the labels of NVIDIA's feature discovery, and failing those by a vendor's or a cloud's."""
    plain = resource.removesuffix(".shared")
    model = labels.get(f"{plain}.product") or next(filter(None, map(labels.get, _MODEL_LABELS)), UNKNOWN_MODEL)
    replicas = labels.get(f"{plain}.replicas", "1")
    shared = plain != resource or replicas not in ("0", "1") or "cloud.google.com/gke-gpu-sharing-strategy" in labels
    shared, model = shared or model.endswith("-SHARED"), model.removesuffix("-SHARED")
    profile = (
        plain.removeprefix(_MIG) if plain.startswith(_MIG) else labels.get("cloud.google.com/gke-gpu-partition-size")
    )
    if profile and "-MIG-" not in model:
        model = f"{model}-MIG-{profile}"
    return GpuType(resource, model, Form.SHARED if shared else Form.PARTITION if "-MIG-" in model else Form.WHOLE)


@lru_cache(256)
def _vendor(resource: str) -> str:
    return resource.partition("/")[0].removeprefix("gpu.")


def _node_gpus(usage: NodeUsage, published: PublishedGpus | None, title_of: Callable[[Pod], str]) -> NodeGpus:
    node = usage.node
    offered = {_plugin_type(name, node.labels): n for name, n in node.allocatable.items() if n and _counts_gpus(name)}
    held = defaultdict[GpuType, Counter[Holder]](Counter)
    for gpu in offered:
        for pod in usage.pods:
            if count := pod.requests.get(gpu.resource):
                held[gpu][pod.namespace, title_of(pod)] += count
    if published is None:
        return NodeGpus(usage, offered, held, (usage, None))

    # A device plugin and a driver of one vendor on one node offer the same GPUs.
    twins = {gpu: twin for gpu in published.offered if (twin := _twin(gpu, offered))}
    added = {gpu: count for gpu, count in published.offered.items() if gpu not in twins}
    pods = {(pod.namespace, pod.name): pod for pod in usage.pods}
    charged: dict[tuple[str, str], Amounts] = {}
    unused = Counter[str]()  # Held by claims that no pod of the node uses.
    for gpu, namespace, names in published.held:
        gpu = twins.get(gpu, gpu)
        if user := next(((namespace, name) for name in names if (namespace, name) in pods), None):
            requests = charged.get(user) or _without_served(pods[user].requests, node.allocatable)
            charged[user] = requests | {gpu.resource: requests.get(gpu.resource, 0) + 1}
        else:
            unused[gpu.resource] += 1
        held[gpu][namespace, title_of(pods[user]) if user else ""] += 1

    shown = [structs.replace(pod, requests=charged[key]) if key in charged else pod for key, pod in pods.items()]
    allocatable = total([node.allocatable, *({gpu.resource: count} for gpu, count in added.items())])
    used = total([dict.fromkeys(allocatable, 0), usage.reserved, unused, *[pod.requests for pod in shown]])
    node = structs.replace(node, allocatable=allocatable)
    with_published = replace(usage, node=node, pods=shown, used=used, free=minus(allocatable, used))
    return NodeGpus(with_published, offered | added, held, (usage, published))


def _twin(gpu: GpuType, by_plugins: Mapping[GpuType, int]) -> GpuType | None:
    same_vendor = [each for each in by_plugins if _vendor(each.resource) == _vendor(gpu.resource)]
    if gpu.form is Form.PARTITION:
        profile = gpu.model.rpartition("-")[2]
        return next((each for each in same_vendor if each.model.endswith(f"-{profile}")), None)
    return next((each for each in same_vendor if "-MIG-" not in each.model), None)


def _without_served(requests: Amounts, allocatable: Amounts) -> Amounts:
    """Without the GPUs that a pod requests as an extended resource and got from DRA."""
    return {name: amount for name, amount in requests.items() if allocatable.get(name) or not _counts_gpus(name)}
