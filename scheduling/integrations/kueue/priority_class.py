"""WorkloadPriorityClass. Only its value is kept."""

from dataclasses import replace

from scheduling.integrations.kueue.api import kueue_kind
from scheduling.kinds.common.meta import Cached, Object


class PriorityClassSchema(Object, frozen=True):
    value: int = 0


class WorkloadPriorityClass(Cached, frozen=True):
    value: int


def _decode(item: PriorityClassSchema) -> WorkloadPriorityClass:
    return WorkloadPriorityClass(item.value)


WORKLOAD_PRIORITY_CLASSES = replace(
    kueue_kind("workload_priority_classes", "workloadpriorityclasses", PriorityClassSchema, _decode),
    slow_changing=True,
    only_for_simulation=True,
)
