"""The fleet's GPUs by model."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from scheduling.rules.gpu_usage import Form
from scheduling.simulator.queries.gpu_models import MAX_HOLDERS
from scheduling.simulator.results import GpuModel


@dataclass(frozen=True, slots=True)
class FleetGpuHolder:
    cluster: str
    namespace: str
    workload: str
    gpus: int


@dataclass(frozen=True, slots=True)
class FleetGpuModel:
    model: str
    form: Form
    allocatable: int
    used: int
    usable: int
    stranded: int
    clusters: list[str]
    holders: list[FleetGpuHolder]  # The largest few.


def fleet_gpu_models(by_cluster: Iterable[tuple[str, Iterable[GpuModel]]]) -> list[FleetGpuModel]:
    """The most numerous first."""
    alike: defaultdict[tuple[str, Form], dict[str, GpuModel]] = defaultdict(dict)
    for cluster, models in by_cluster:
        for each in models:
            alike[each.model, each.form][cluster] = each
    totals = (_added_up(*key, parts) for key, parts in alike.items())
    return sorted(totals, key=lambda each: (-each.allocatable, each.model, each.form))


def _added_up(model: str, form: Form, parts: dict[str, GpuModel]) -> FleetGpuModel:
    holders = [(-each.gpus, name, each.namespace, each.workload) for name in parts for each in parts[name].holders]
    return FleetGpuModel(
        model,
        form,
        allocatable=sum(each.allocatable for each in parts.values()),
        used=sum(each.used for each in parts.values()),
        usable=sum(each.usable for each in parts.values()),
        stranded=sum(each.stranded for each in parts.values()),
        clusters=sorted(parts),
        holders=[FleetGpuHolder(each[1], each[2], each[3], -each[0]) for each in sorted(holders)[:MAX_HOLDERS]],
    )
