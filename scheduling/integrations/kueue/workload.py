"""Workload. It holds whole pod templates, of which we keep what scheduling reads, and so no env value."""

from collections import Counter
from datetime import datetime
from sys import intern

import msgspec
from msgspec import Raw, field

from scheduling.integrations.kueue.api import kueue_kind
from scheduling.integrations.kueue.cluster_queue import FlavorResource
from scheduling.integrations.kueue.demand import Demand, pack_placement, shared, totals_of
from scheduling.kinds.common.drop_nulls import json_without_nulls
from scheduling.kinds.common.meta import Cached, Object, TimedCondition
from scheduling.kinds.common.podspec import Labels, Named, PodSpec, Shape
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts
from scheduling.kinds.common.security import pack_security
from scheduling.simulator.admission.defaults import with_default_requests

_MAX_MESSAGE = 600
_ADDED_BY_DEFAULTS = {"cpu", "memory", "ephemeral-storage", "pods"}  # By a LimitRange, a RuntimeClass or the queue.
_SENT_TO_THE_BACK = ("PodsReadyTimeout", "AdmissionCheck")  # After other evictions it keeps its place in line.


class _TemplateMetadata(Shape, frozen=True):
    labels: Labels = {}


class _Template(Shape, frozen=True):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: PodSpec = PodSpec()


class _TopologyRequest(Shape, frozen=True):
    required: str = ""
    preferred: str = ""
    unconstrained: bool = False
    pod_set_slice_required_topology: str = ""


class _PodSet(Shape, frozen=True):
    template: Raw
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    topology_request: _TopologyRequest = _TopologyRequest()


class _PriorityClassRef(Named, frozen=True):
    kind: str = ""


class _Spec(Shape, frozen=True):
    pod_sets: tuple[_PodSet, ...] = ()
    queue_name: str = ""
    priority: int = 0
    priority_class_ref: _PriorityClassRef = _PriorityClassRef()
    priority_class_name: str = ""  # In v1beta1, as is the next.
    priority_class_source: str = ""
    active: bool = True


class _Assignment(Named, frozen=True):
    flavors: dict[str, str] = {}
    resource_usage: Quantities = {}
    count: int | None = None


class _Admission(Shape, frozen=True):
    cluster_queue: str
    pod_set_assignments: tuple[_Assignment, ...] = ()


class _Counted(Named, frozen=True):
    count: int = 0


class _Requested(Named, frozen=True):
    resources: Quantities = {}


class _Check(Named, frozen=True):
    state: str = ""


class _Status(Shape, frozen=True):
    conditions: tuple[TimedCondition, ...] = ()
    admission: _Admission | None = None
    reclaimable_pods: tuple[_Counted, ...] = ()
    resource_requests: tuple[_Requested, ...] = ()
    admission_checks: tuple[_Check, ...] = ()


class WorkloadSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class PodTemplate(Cached, frozen=True):
    labels: Labels
    spec: PodSpec
    packed_security: bytes


class Reservation(Cached, frozen=True, kw_only=True):
    """The quota that a Workload holds."""

    cluster_queue: str
    usage: dict[FlavorResource, int]
    flavors: tuple[tuple[str, ...], ...]  # Of each pod set.
    awaited_checks: tuple[str, ...]  # It is admitted once there are none.


class Workload(Cached, frozen=True, kw_only=True):
    """One that has not finished."""

    namespace: str
    name: str
    uid: str
    owner_kind: str  # "Workload" and its own name, unless it has exactly one owner.
    owner_name: str
    owner_group: str  # The API group of its first owner.
    pods: tuple[str, ...]  # The names of the pods that own it.
    local_queue: str
    priority: int
    priority_class: str  # Its WorkloadPriorityClass.
    rank: tuple[int, float, str]  # The lowest is first in line.
    since: datetime  # When it was made, or last evicted.
    active: bool
    backing_off: bool
    demands: tuple[Demand, ...]
    least: tuple[Demand, ...]  # With the fewest pods that it accepts.
    rewritten: tuple[str, ...]  # Resources that Kueue adds or leaves out, which only its configuration can cause.
    packed_templates: bytes  # Only while it waits. Read it as `templates`.
    reservation: Reservation | None
    message: str  # Why it waits, by Kueue.

    @property
    def title(self) -> str:
        return f"{self.owner_kind}/{self.owner_name}"

    @property
    def templates(self) -> tuple[PodTemplate, ...]:
        return msgspec.msgpack.decode(self.packed_templates, type=tuple[PodTemplate, ...])


def _decode(item: WorkloadSchema) -> Workload | None:
    metadata, spec, status = item.metadata, item.spec, item.status
    conditions = {each.type: each for each in status.conditions}
    true = {name: each for name, each in conditions.items() if each.status == "True"}
    quota = conditions.get("QuotaReserved", TimedCondition())
    # A StatefulSet that is scaled to zero keeps its Workload on hold.
    if "Finished" in true or (not status.admission and (metadata.deletion_timestamp or quota.reason == "OnHold")):
        return None
    templates = [_template(each.template) for each in spec.pod_sets]
    read = [_demand(each, template.spec, status) for each, template in zip(spec.pod_sets, templates, strict=True)]
    demands = tuple(demand for demand, _ in read)
    least = tuple(
        demand if each.min_count is None else demand.scaled_to(min(each.min_count, demand.count))
        for each, demand in zip(spec.pod_sets, demands, strict=True)
    )
    evicted = true.get("Evicted", TimedCondition())
    requeued = conditions.get("Requeued", TimedCondition())
    since = evicted.last_transition_time or metadata.creation_timestamp
    in_line_since = since if evicted.reason in _SENT_TO_THE_BACK else metadata.creation_timestamp
    owners = metadata.owner_references
    reservation = _reservation(item, admitted="Admitted" in true)
    admitted = reservation and not reservation.awaited_checks
    return Workload(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        owner_kind=intern(owners[0].kind) if len(owners) == 1 else "Workload",
        owner_name=owners[0].name if len(owners) == 1 else metadata.name,
        owner_group=intern(owners[0].api_version.rpartition("/")[0]) if owners else "",
        pods=tuple(each.name for each in owners if each.kind == "Pod"),
        local_queue=intern(spec.queue_name),
        priority=spec.priority,
        priority_class=_priority_class(spec),
        rank=(-spec.priority, in_line_since.timestamp(), metadata.uid),
        since=since,
        active=spec.active,
        backing_off=requeued.status == "False" and evicted.reason in _SENT_TO_THE_BACK,
        demands=demands,
        least=demands if least == demands else least,
        rewritten=tuple(sorted({name for _, names in read for name in names})),
        packed_templates=b"" if admitted else shared(msgspec.msgpack.encode(templates)),
        reservation=reservation,
        message="" if reservation else intern((quota.message or evicted.message)[:_MAX_MESSAGE]),
    )


def _template(raw: Raw) -> PodTemplate:
    try:
        template = msgspec.json.decode(raw, type=_Template)
    except msgspec.ValidationError:
        raw = json_without_nulls(raw)
        template = msgspec.json.decode(raw, type=_Template)
    return PodTemplate(template.metadata.labels, with_default_requests(template.spec), pack_security(raw, ()))


def _demand(pod_set: _PodSet, spec: PodSpec, status: _Status) -> tuple[Demand, set[str]]:
    """Kueue's own count of the requests wins, since LimitRanges and its configuration have gone into it."""
    count = max(0, pod_set.count - _finished_pods(pod_set.name, status))
    totals = totals_of(spec, count)
    counted: Amounts | None = next(
        (amounts(each.resources) for each in status.resource_requests if each.name == pod_set.name), None
    )
    for each in status.admission.pod_set_assignments if status.admission else ():
        if each.name == pod_set.name:
            counted = amounts(each.resource_usage)
    rewritten: set[str] = set()
    if counted is not None:
        added = set() if spec.resource_claims else counted.keys() - totals.keys() - _ADDED_BY_DEFAULTS
        rewritten = added | {name for name, amount in totals.items() if amount and name not in counted}
        if not status.admission:
            totals = {name: amount for name, amount in counted.items() if name != "pods"}
    placement = pack_placement(spec, topology=pod_set.topology_request != _TopologyRequest())
    return Demand(count=count, totals=totals, placement=placement), rewritten


def _finished_pods(pod_set: str, status: _Status) -> int:
    return sum(each.count for each in status.reclaimable_pods if each.name == pod_set)


def _reservation(item: WorkloadSchema, *, admitted: bool) -> Reservation | None:
    if (admission := item.status.admission) is None:
        return None
    counts = {each.name: each.count for each in item.spec.pod_sets}
    usage: Counter[FlavorResource] = Counter()
    for each in admission.pod_set_assignments:
        wanted = counts.get(each.name, 1)
        given = wanted if each.count is None else each.count
        left = max(0, min(given, wanted - _finished_pods(each.name, item.status)))
        for resource, amount in amounts(each.resource_usage).items():
            usage[each.flavors.get(resource, ""), resource] += amount * left // max(1, given)
    return Reservation(
        cluster_queue=intern(admission.cluster_queue),
        usage=dict(usage),
        flavors=tuple(tuple(sorted(set(each.flavors.values()))) for each in admission.pod_set_assignments),
        awaited_checks=tuple(
            each.name for each in item.status.admission_checks if each.state != "Ready" and not admitted
        ),
    )


def _priority_class(spec: _Spec) -> str:
    if spec.priority_class_source.endswith("/workloadpriorityclass"):
        return spec.priority_class_name
    return spec.priority_class_ref.name if spec.priority_class_ref.kind == "WorkloadPriorityClass" else ""


WORKLOADS = kueue_kind("workloads", "workloads", WorkloadSchema, _decode)
