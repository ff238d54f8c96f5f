"""Volcano's Queue."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from scheduling.kinds.common.applied import AppliedKind
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts

GROUP = "scheduling.volcano.sh"


class _Guarantee(Shape, frozen=True):
    resource: Quantities = {}


class _Spec(Shape, frozen=True):
    weight: int = 1
    capability: Quantities = {}
    guarantee: _Guarantee = field(default_factory=_Guarantee)
    parent: str = ""
    affinity: dict[str, Any] = {}
    dequeue_strategy: str = ""


class _Status(Shape, frozen=True):
    state: str = ""


class QueueSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = _Status()


class VolcanoQueue(Cached, frozen=True, kw_only=True):
    name: str
    state: str = ""  # "Open", "Closed", "Closing" or "Unknown". Empty until Volcano's controller has seen it.
    weight: int = 1
    capability: Amounts = {}  # The most that its pods may request together.
    guarantee: Amounts = {}  # What other queues cannot have, even while it is idle.
    parent: str = ""  # Empty at the top.
    selects_nodes: bool = False
    in_order: bool = False  # A PodGroup that cannot start holds back the later ones.

    @property
    def closed(self) -> bool:
        return self.state in ("Closed", "Closing")


def _decode(item: QueueSchema) -> VolcanoQueue:
    spec = item.spec
    capability = amounts(spec.capability)
    return VolcanoQueue(
        name=item.metadata.name,
        state=item.status.state,
        weight=max(1, spec.weight),
        # Volcano takes no cpu or no memory to mean no limit.
        capability={name: most for name, most in capability.items() if most > 0 or name not in ("cpu", "memory")},
        guarantee=amounts(spec.guarantee.resource),
        parent="" if spec.parent == "root" else spec.parent,
        selects_nodes=bool(spec.affinity),
        in_order=spec.dequeue_strategy == "fifo",
    )


QUEUES = Kind(
    name="volcano_queues", group=GROUP, versions=("v1beta1",), plural="queues", schema=QueueSchema, decode=_decode
)
APPLIED_QUEUE = AppliedKind(QUEUES, apply=lambda old, new: replace(new, state=old.state if old else "Open"))
