"""Kueue's part in fit: it refuses pods, or gives them their flavors' node labels and tolerations."""

from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from scheduling.integrations.kueue.api import GATES, GROUP, LEASE
from scheduling.integrations.kueue.application import UNMANAGED_NAMESPACES, Application, applications
from scheduling.integrations.kueue.cluster_queue import CLUSTER_QUEUES
from scheduling.integrations.kueue.decision import Decider, Decision
from scheduling.integrations.kueue.local_queue import LOCAL_QUEUES
from scheduling.integrations.kueue.queues import KINDS, Queues
from scheduling.integrations.kueue.resource_flavor import Flavor
from scheduling.integrations.kueue.workload import WORKLOADS
from scheduling.integrations.queueing import Applicant
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.queueing import gate_caveat, queue_caveat
from scheduling.simulator.caveats import unread_caveats
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState

_CONFIGURATION = "We do not read Kueue's configuration, and take it to be the default."


class _SharedQueues:
    """A state's extension, so that trying advice does not read the queues again."""

    def __init__(self, state: ClusterState) -> None:
        self.queues = Queues(state.snapshot)

    def fork(self, state: ClusterState) -> Self:
        return self

    def invalidate(self) -> None:
        pass


def admit(applicants: Sequence[Applicant]) -> None:
    if not applicants or GROUP not in (state := applicants[0].admission.state).snapshot.api_groups:
        return
    if state.snapshot.of(LOCAL_QUEUES) is None:  # One named "default" would also take what names no queue.
        for each in applicants:
            each.admission.caveats += unread_caveats(state.snapshot, LOCAL_QUEUES)
    queued, decider = list(applications(applicants)), None
    _doubt_the_others(applicants, queued, state.snapshot)
    for application in queued:
        if not any(each.admission.pod_set.replicas or each.asked.per_node for each in application.members):
            decision = Decision()
        elif doubts := _why_unknown(state.snapshot, application):
            for each in application.members:
                for sentence in doubts:
                    each.admission.caveat(sentence, voids_yes=True, voids_no=True)
            continue
        else:
            decider = decider or Decider(state.extension(_SharedQueues).queues)
            decision = decider.decide(application)
        _carry_out(application, decision, state)


def _doubt_the_others(applicants: Sequence[Applicant], queued: Sequence[Application], snapshot: Snapshot) -> None:
    """A Workload without a queue is the only sign of `manageJobsWithoutQueueName`."""
    if all(each.local_queue for each in (snapshot.of(WORKLOADS) or {}).values()):
        return
    with_queue = {id(member) for each in queued for member in each.members}
    for each in applicants:
        if id(each) not in with_queue and each.asked.namespace not in UNMANAGED_NAMESPACES:
            sentence = f"Kueue holds back workloads that name no queue here, and {each.asked.title} may be one."
            each.admission.caveat(sentence, voids_yes=True)


def _why_unknown(snapshot: Snapshot, application: Application) -> list[str]:
    if unread := [kind for kind in KINDS if snapshot.of(kind) is None]:
        return [caveat.sentence for kind in unread for caveat in unread_caveats(snapshot, kind)]
    # Its CRDs outlive it, and without its webhook a Job simply runs.
    seen = snapshot.leases.get(LEASE.name) or any(q.has_status for q in (snapshot.of(CLUSTER_QUEUES) or {}).values())
    return [] if seen else [f"We see no sign that Kueue runs here, so {application.title} may run without a queue."]


def _carry_out(application: Application, decision: Decision, state: ClusterState) -> None:
    obstacle = decision.obstacle
    for index, member in enumerate(application.members):
        admission = member.admission
        _take_over(admission, resumes=application.whole)
        admission.caveats += decision.caveats
        if decision.note:
            admission.notes.append(decision.note)
        for name in decision.flavors[index] if decision.flavors else ():
            _give_flavor(admission, name, state.extension(_SharedQueues).queues.flavors.get(name, Flavor()))
        if obstacle and obstacle.cause is Cause.UNKNOWN:
            admission.caveat(f"{application.title}: {obstacle.sentence}", voids_yes=True, voids_no=True)
        elif obstacle and not admission.refusal:
            admission.refuse(obstacle.cause, obstacle.sentence)
            admission.let_through = decision.let_through


def _take_over(admission: Admission, *, resumes: bool) -> None:
    """Drop the doubts that the API server's steps have about queues, and what Kueue itself lifts."""
    if resumes:
        objections = tuple(each for each in admission.pod_set.objections if not each.suspended)
        admission.pod_set = replace(admission.pod_set, objections=objections)
    answered = [queue_caveat(admission.pod_set)]
    gates = admission.spec.scheduling_gates
    if gates and all(gate.name in GATES for gate in gates):
        answered.append(gate_caveat(admission.pod_set))
        admission.change(scheduling_gates=())
    admission.caveats[:] = [each for each in admission.caveats if each not in answered]
    admission.caveat(_CONFIGURATION)


def _give_flavor(admission: Admission, name: str, flavor: Flavor) -> None:
    spec = admission.spec
    selector = spec.node_selector or {}
    if any(selector.get(key, value) != value for key, value in flavor.node_labels.items()):
        sentence = f"The node labels of the flavor {name} conflict with others that {admission.pod_set.title} gets."
        admission.caveat(sentence, voids_yes=True, voids_no=True)
    admission.change(
        node_selector=selector | flavor.node_labels or None,
        tolerations=tuple(dict.fromkeys(spec.tolerations + flavor.tolerations)),
    )
