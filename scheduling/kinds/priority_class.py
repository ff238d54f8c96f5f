"""PriorityClass."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object


class PriorityClassSchema(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class PriorityClass(Cached, frozen=True, kw_only=True):
    name: str
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


def _decode(item: PriorityClassSchema) -> PriorityClass:
    return PriorityClass(
        name=item.metadata.name,
        value=item.value,
        global_default=item.global_default,
        preemption_policy=item.preemption_policy,
    )


PRIORITY_CLASSES = Kind(
    name="priority_classes",
    group="scheduling.k8s.io",
    plural="priorityclasses",
    schema=PriorityClassSchema,
    decode=_decode,
    discovered=False,
    slow_changing=True,
    only_for_simulation=True,
)
