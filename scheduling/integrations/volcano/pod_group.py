"""Volcano's PodGroup."""

from datetime import datetime
from sys import intern
from typing import Any

from msgspec import field
from msgspec.structs import replace

from scheduling.integrations.volcano.queue import GROUP
from scheduling.kinds.common.applied import AppliedKind
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts
from scheduling.kinds.pod import Owner, controller_of

_MAX_MESSAGE_LENGTH = 600


class _Spec(Shape, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: Quantities = {}
    queue: str = ""
    network_topology: dict[str, Any] = {}
    sub_group_policy: tuple[Any, ...] = ()


class _Status(Status, frozen=True):
    succeeded: int = 0


class PodGroupSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = _Status()


class PodGroup(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    created: datetime
    owner: Owner | None = None
    queue: str
    min_member: int
    min_resources: Amounts = {}  # What its queue must have left to let it in.
    has_task_minimums: bool = False
    has_topology: bool = False
    phase: str = ""  # "Pending" until its queue lets it in, and then "Inqueue" until it runs.
    succeeded: int = 0  # These pods still count as members.
    message: str = ""


def _decode(item: PodGroupSchema) -> PodGroup:
    metadata, spec, status = item.metadata, item.spec, item.status
    refusal = status.condition("Unschedulable")
    waits = status.phase not in ("Running", "Completed") and refusal.status == "True"
    # Volcano's Job also lists its pods' requests under the names that a ResourceQuota uses.
    needed = {
        name: amount
        for name, amount in amounts(spec.min_resources).items()
        if amount > 0 and not name.startswith(("requests.", "limits.", "count/"))
    }
    return PodGroup(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        created=metadata.creation_timestamp,
        owner=controller_of(metadata.owner_references),
        queue=intern(spec.queue or "default"),
        min_member=spec.min_member,
        min_resources=needed,
        has_task_minimums=bool(spec.min_task_member),
        has_topology=bool(spec.network_topology or spec.sub_group_policy),
        phase=intern(status.phase),
        succeeded=status.succeeded,
        message=refusal.message[:_MAX_MESSAGE_LENGTH] if waits else "",
    )


def _apply(old: PodGroup | None, new: PodGroup) -> PodGroup:
    return replace(new, phase=old.phase, succeeded=old.succeeded) if old else new


POD_GROUPS = Kind(
    name="volcano_pod_groups",
    group=GROUP,
    versions=("v1beta1",),
    plural="podgroups",
    schema=PodGroupSchema,
    decode=_decode,
)
APPLIED_POD_GROUP = AppliedKind(POD_GROUPS, namespaced=True, apply=_apply)
