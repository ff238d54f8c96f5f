"""Finds the workloads of a manifest that Kueue would queue, and what each asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.integrations.kueue.api import GROUP, LEASE
from scheduling.integrations.kueue.demand import Demand, pack_placement, totals_of
from scheduling.integrations.kueue.local_queue import LOCAL_QUEUES
from scheduling.integrations.queueing import Applicant
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.queueing import queue_caveat
from scheduling.simulator.podset import PodSet
from scheduling.simulator.template import QUEUE_LABEL

# Kueue reads the queue from these objects themselves. For any other kind it reads it from each pod.
_AS_A_WHOLE = {
    *("Job", "CronJob", "StatefulSet", "Workload"),
    *("JobSet", "RayCluster", "RayJob", "RayService", "PyTorchJob", "MPIJob", "TrainJob", "AppWrapper"),
}
_IN_PARTS = {"Deployment", "LeaderWorkerSet"}
UNMANAGED_NAMESPACES = ("kube-system", LEASE.namespace)


@dataclass(frozen=True, slots=True)
class Application:
    """One object of the manifest."""

    members: Sequence[Applicant]  # One for each of its pod sets.
    local_queue: str
    labels: Labels  # Those that Kueue reads.
    whole: bool  # All its pods are admitted at once. Otherwise each is a Workload of its own.

    @property
    def pod_set(self) -> PodSet:
        return self.members[0].admission.pod_set

    @property
    def title(self) -> str:
        return f"{self.pod_set.kind}/{self.pod_set.name}"

    @property
    def exists(self) -> bool:
        return any(each.exists for each in self.members)

    def has_annotation(self, name: str) -> bool:
        return any(f"{GROUP}/{name}" in _annotations(each.asked) for each in self.members)

    def demands(self) -> list[Demand]:
        return [self._demand(each) for each in self.members]

    def _demand(self, member: Applicant) -> Demand:
        """For a whole workload Kueue sees the template, without the sidecars and selectors that its pods get later."""
        spec, count = member.admission.spec, member.admission.pod_set.replicas
        if self.whole:
            names = {each.name for each in (*member.asked.spec.containers, *member.asked.spec.init_containers)}
            spec = replace(
                spec,
                containers=tuple(each for each in spec.containers if each.name in names),
                init_containers=tuple(each for each in spec.init_containers if each.name in names),
            )
        topology = any(key.endswith("-topology") for key in _annotations(member.asked))
        placement = pack_placement(member.asked.spec if self.whole else spec, topology=topology)
        return Demand(count=count, totals=totals_of(spec, count), placement=placement)


def applications(applicants: Sequence[Applicant]) -> Iterator[Application]:
    objects: dict[tuple[str, str, str], list[Applicant]] = {}
    for each in applicants:
        if each.asked.namespace not in UNMANAGED_NAMESPACES:
            objects.setdefault((each.asked.namespace, each.asked.kind, each.asked.name), []).append(each)
    for (namespace, kind, _), members in objects.items():
        default = "default" if _has_default_queue(members[0].admission.state.snapshot, namespace) else ""
        labels = _own_labels(members[0].asked)
        queue = labels.get(QUEUE_LABEL) or default
        if queue and kind in _AS_A_WHOLE:
            yield Application(members, queue, labels, whole=True)
            continue
        for each in members:
            if name := (queue if kind in _IN_PARTS else "") or each.asked.labels.get(QUEUE_LABEL) or default:
                read = each.asked.labels | (labels if kind in _IN_PARTS else {})
                yield Application([each], name, read, whole=False)


def note_default_queue(admission: Admission) -> None:
    pod_set, snapshot = admission.pod_set, admission.state.snapshot
    if pod_set.namespace in UNMANAGED_NAMESPACES or queue_caveat(pod_set):
        return
    if _has_default_queue(snapshot, pod_set.namespace):
        sentence = f"{pod_set.title} may wait in its namespace's Kueue queue default, whose quota we do not check."
        admission.caveat(sentence, voids_yes=True, voids_no=True)


def _has_default_queue(snapshot: Snapshot, namespace: str) -> bool:
    odd = ((each.kind, each.namespace, each.name) for each in snapshot.unreadable)
    return (
        f"{namespace}/default" in (snapshot.of(LOCAL_QUEUES) or {})
        or (LOCAL_QUEUES.plural, namespace, "default") in odd
    )


def _own_labels(pod_set: PodSet) -> Labels:
    if pod_set.template is None:  # A copy of a cluster's pod.
        return pod_set.labels
    labels = pod_set.template.job_labels if pod_set.kind == "CronJob" else pod_set.template.workload_labels
    # The API server gives a Job without labels those of its pods.
    return labels or (pod_set.labels if pod_set.kind in ("Job", "CronJob") else {})


def _annotations(pod_set: PodSet) -> tuple[str, ...]:
    return pod_set.template.queue_annotations if pod_set.template else ()
