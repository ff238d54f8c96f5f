"""A cluster's GPUs by model: how many are used, usable and stranded, and who holds them."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from scheduling.integrations import INTEGRATIONS
from scheduling.kinds.pod import Pod, workload_name
from scheduling.rules.gpu_usage import Form, GpuUsage, Holder, gpu_usage
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.fragmentation import closed, starved, stranded
from scheduling.simulator.results import GpuHolder, GpuModel, Stranded

MAX_MODELS = 50  # Any node can be labelled with any model, and each is a series in the metrics.
MAX_HOLDERS = 10

[_SOURCE] = [each.gpus for each in INTEGRATIONS if each.gpus]


def count_gpus(cluster_usage: ClusterUsage, previous: GpuUsage | None = None) -> GpuUsage:
    return gpu_usage(cluster_usage, _SOURCE, _title, previous)


def _title(pod: Pod) -> str:
    return "/".join(workload_name(pod))


def stranded_by_model(gpus: GpuUsage) -> Stranded:
    return replace(stranded(gpus.cluster_usage), gpu_models=gpu_models(gpus))


def gpu_models(gpus: GpuUsage) -> tuple[GpuModel, ...]:
    """The most numerous first. As in a node's usage, what a reservation holds idle is used, and also stranded."""
    counts: defaultdict[tuple[str, Form], Counter[str]] = defaultdict(Counter)
    holders: defaultdict[tuple[str, Form], dict[Holder, int]] = defaultdict(dict)
    for node in (each for each in gpus.nodes.values() if not each.usage.virtual):
        usage = node.usage
        free_ones = "stranded" if closed(usage) or starved(usage.free) else "usable"
        for gpu, allocatable in node.offered.items():
            count, by_holder, held = counts[gpu[1:]], holders[gpu[1:]], 0
            for holder, amount in node.held.get(gpu, {}).items():
                by_holder[holder] = by_holder.get(holder, 0) + amount
                held += amount
            reserved = usage.reserved.get(gpu.resource, 0)
            free = max(0, allocatable - held - reserved)
            count["allocatable"] += allocatable
            count["used"] += held + reserved
            count[free_ones] += free
            count["stranded"] += max(0, allocatable - held - free)
    largest = sorted(counts, key=lambda key: (-counts[key]["allocatable"], key))[:MAX_MODELS]
    return tuple(GpuModel(model=key[0], form=key[1], holders=_largest(holders[key]), **counts[key]) for key in largest)


def _largest(holders: dict[Holder, int]) -> tuple[GpuHolder, ...]:
    ranked = sorted([(-gpus, holder) for holder, gpus in holders.items()])[:MAX_HOLDERS]
    return tuple(GpuHolder(namespace=holder[0], workload=holder[1], gpus=-gpus) for gpus, holder in ranked)
