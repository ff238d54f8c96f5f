"""Volcano's part in fit and what-if. A pod set that we can judge by its rules leaves with a gang that is `modelled`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduling.integrations.queueing import Applicant
from scheduling.integrations.volcano.ledger import Ledger, Members, StateLedger
from scheduling.integrations.volcano.limits import doubts, refusal
from scheduling.integrations.volcano.pod_group import POD_GROUPS
from scheduling.integrations.volcano.queue import QUEUES
from scheduling.kinds.common.quantities import Amounts, total
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.pod import VOLCANO_JOB, Pod
from scheduling.rules.text import pluralize
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.podset import VOLCANO_SCHEDULER, Gang
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.components import why_it_may_not_run

_DEFAULTS = "We take it that Volcano's scheduler has its default plugins."


def admit(applicants: Sequence[Applicant]) -> None:
    gangs: defaultdict[tuple[str, ...], list[Applicant]] = defaultdict(list)
    for each in applicants:
        pod_set = each.admission.pod_set
        if pod_set.gang and not pod_set.per_node and _can_judge(each.admission):
            gangs[pod_set.gang_key].append(each)
    earlier: defaultdict[str, Amounts] = defaultdict(dict)  # What the manifest's other gangs take from each queue.
    for gang in gangs.values():
        _admit_gang(gang[0].admission.state.extension(StateLedger), gang, earlier)


def readmit(admission: Admission, pod: Pod) -> None:
    """For the pod that replaces one of the cluster's. It takes from its queue what that one gave back."""
    if not pod.pod_group or not _can_judge(admission):
        return
    ledger = admission.state.extension(StateLedger)
    members = ledger.members.get(f"{pod.namespace}/{pod.pod_group}")
    if members is None or (queue := ledger.queues.get(members.group.queue)) is None:
        return
    group = members.group
    running = len(members.bound) + group.succeeded
    _mark(admission, Gang(name=group.name, queue=queue.name, min_member=group.min_member, running=running))
    sentences = list(_unmodelled(admission, members))
    if queue.state != "Open":  # A queue that is closing lets its jobs finish, but it depends on Volcano's version.
        sentences.append(f"Its Volcano queue {queue.name} is not open.")
    if any(ledger.demand(queue.name).allocated.get(name, 0) > most for name, most in queue.capability.items()):
        sentences.append(f"Its Volcano queue {queue.name} is over its capability.")
    wanted = [name for name in pod.requests if name != "pods"] or ["pods"]
    if any(name in demand.pending for demand in ledger.demands.values() for name in wanted):
        sentences.append("Other pods wait for Volcano, and may take the room or the queue's share that it gives up.")
    if pod.owner and pod.owner.kind == VOLCANO_JOB:
        job = (ledger.snapshot.named(f"{VOLCANO_JOB.lower()}s") or {}).get(f"{pod.namespace}/{pod.owner.name}")
        if job is None or job.retries == 0:
            sentences.append("Its Job's policies may end the Job when a pod is lost.")
    for sentence in sentences:
        admission.caveat(f"{admission.pod_set.title}: {sentence}", voids_yes=True)
    _doubt_preemption(ledger, admission, pod.requests)


def _can_judge(admission: Admission) -> bool:
    """Otherwise its scheduler stays one whose rules we do not know."""
    snapshot, pod_set = admission.state.snapshot, admission.pod_set
    if (
        pod_set.spec.scheduler_name != VOLCANO_SCHEDULER
        or pod_set.skips_scheduler
        or QUEUES.name not in snapshot.served
    ):
        return False
    held = [admission.read(kind, voids_no=True) for kind in (QUEUES, POD_GROUPS)]
    return None not in held


def _admit_gang(ledger: Ledger, applicants: list[Applicant], earlier: defaultdict[str, Amounts]) -> None:
    first = applicants[0].admission
    asked, namespace = first.pod_set.gang, first.pod_set.namespace
    assert asked
    current = [pod for each in applicants for pod in each.current]
    own = ledger.groups_of(current)
    named = ledger.members.get(f"{namespace}/{asked.name}") if asked.name else None
    if named:
        own = [named]
        asked = replace(asked, queue=named.group.queue, min_member=named.group.min_member)
    # A PodGroup that Volcano has not seen yet goes to its namespace's queue, if it names no other.
    if asked.queue == "default" and not (named and named.group.phase):
        home = (ledger.snapshot.of(NAMESPACES) or {}).get(namespace)
        asked = replace(asked, queue=(home and home.default_queue) or "default")
    ours = {pod.name for pod in current}
    running = named.group.succeeded + sum(pod.name not in ours for pod in named.bound) if named else 0
    gang = replace(asked, running=running)

    counts = [
        max(0, each.admission.pod_set.replicas - sum(bool(pod.node) for pod in each.current)) for each in applicants
    ]
    wanted = total(
        {name: amount * count for name, amount in each.admission.pod_set.requests.items()}
        for each, count in zip(applicants, counts, strict=True)
    )
    taken = earlier[gang.queue]
    stop, sentences = None, list[str]()
    if replaces := any(each.exists and not each.current for each in applicants):
        sentences.append("It may replace pods that Volcano runs, which we do not model.")
    if any(counts):
        if named and not named.bound:
            wanted |= {name: least for name, least in named.group.min_resources.items() if least > wanted.get(name, 0)}
        wanted = earlier[gang.queue] = total((wanted, taken))
        stop = _lacks_members(gang, named, applicants, ours) or refusal(ledger, gang.queue, wanted)
        if stop is None:
            sentences += doubts(ledger, ledger.queues[gang.queue], wanted, own)
    if named and named.group.has_task_minimums:
        sentences.append("Its PodGroup has minTaskMember, which we do not model.")
    for each in applicants:
        admission = each.admission
        _mark(admission, gang)
        if stop and not (replaces and stop.cause is Cause.WAITING_FOR_QUOTA):
            if len(applicants) == 1 and not admission.refusal and stop.cause is not Cause.GANG:
                admission.let_through = _let_through(ledger, gang, each, taken)
            admission.refuse(stop.cause, stop.sentence)
        elif not stop:
            _doubt_preemption(ledger, admission, wanted)
        for sentence in (*sentences, *_unmodelled(admission, named)):
            admission.caveat(f"{admission.pod_set.title}: {sentence}", voids_yes=True, voids_no=replaces)


def _let_through(ledger: Ledger, gang: Gang, applicant: Applicant, taken: Amounts) -> int:
    """The new pods that its queue still has room for, if those make its gang whole."""
    requests = applicant.admission.pod_set.requests

    def is_refused(count: int) -> bool:
        wanted = total((taken, {name: amount * count for name, amount in requests.items()}))
        return refusal(ledger, gang.queue, wanted) is not None

    count = bisect_left(range(1, applicant.admission.pod_set.replicas), True, key=is_refused)
    return count if not applicant.current and count + gang.running >= gang.min_member else 0


def _mark(admission: Admission, gang: Gang) -> None:
    admission.pod_set = replace(admission.pod_set, gang=replace(gang, modelled=True))
    admission.caveat(_DEFAULTS)
    if doubt := why_it_may_not_run(admission.state, "volcano-scheduler"):  # By default it holds no Lease.
        admission.caveat(doubt, voids_yes=True)


def _lacks_members(gang: Gang, named: Members | None, applicants: list[Applicant], ours: set[str]) -> Diagnosis | None:
    if gang.name and named is None:
        return Diagnosis(cause=Cause.GANG, sentence=f"Its PodGroup {gang.name} does not exist.")
    others = sum(pod.name not in ours for pod in named.unbound) if named else 0
    pods = gang.running + others + sum(each.admission.pod_set.replicas for each in applicants)
    if pods >= gang.min_member:
        return None
    sentence = f"Its gang starts only with {pluralize(gang.min_member, 'pod')}, and would have {pods:,}."
    return Diagnosis(cause=Cause.GANG, sentence=sentence)


def _unmodelled(admission: Admission, members: Members | None) -> Iterator[str]:
    pod_set = admission.pod_set
    gang, spec = pod_set.gang, pod_set.spec
    assert gang
    if gang.unknown_annotation:
        yield f"We do not model the annotation {gang.unknown_annotation}."
    if members and members.group.has_topology:
        yield "Its PodGroup has a network topology or subgroups, which we do not model."
    if spec.resource_claims or spec.resources or any(name.startswith("volcano.sh/") for name in pod_set.requests):
        yield "How Volcano counts device claims, shared GPUs and pod-level resources depends on how it is set up."
    if gang.min_member > 1 and pod_set.kind == "StatefulSet" and pod_set.strategy and not pod_set.strategy.parallel:
        yield "Its pods are made one after another, so its gang may never be whole."
    if pod_set.template and members and gang.running + pod_set.replicas < gang.min_member and members.unbound:
        yield "Its gang also needs pods that are not in the manifest."


def _doubt_preemption(ledger: Ledger, admission: Admission, wanted: Amounts) -> None:
    """Volcano preempts only if its configuration says so, and that is in a ConfigMap, which we do not read."""
    lower = ledger.lowest_priority < admission.spec.priority
    if lower and all(amount <= ledger.allocatable.get(name, 0) for name, amount in wanted.items()):
        admission.caveat("Volcano may be set up to preempt pods of a lower priority.", voids_no=True)
