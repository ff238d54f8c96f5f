"""Volcano's queues, and why each PodGroup waits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from scheduling.integrations.queueing import Survey, WaitingGang
from scheduling.integrations.volcano.ledger import Ledger, Members
from scheduling.integrations.volcano.limits import beyond_the_cluster, refusal
from scheduling.integrations.volcano.queue import VolcanoQueue
from scheduling.kinds.common.quantities import Amounts, is_gpu
from scheduling.kinds.pod import Pod, workload_name
from scheduling.rules.queues import Queue, QueueState, Quota
from scheduling.rules.text import pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.pending_groups import MAX_GROUPS, MAX_NAMED_PODS, by_age, full_names, group_key, lasting_name
from scheduling.simulator.podset import Gang
from scheduling.simulator.results import Cause, Diagnosis, PendingGroup, Stage

# Volcano makes a PodGroup for these kinds' pods, and it may outlast them. Other owners make no pod until it is let in.
_MAKE_PODS_AT_ONCE = ("Pod", "ReplicaSet", "StatefulSet", "DaemonSet", "Job")
_NOT_LET_IN = "Volcano has not let it into its queue {}. The queue's share of the cluster is probably in use."


@dataclass(frozen=True, slots=True)
class _Wait:
    members: Members
    pods: list[Pod]  # Oldest first.
    why: Diagnosis | None  # None if it is up to the nodes.

    @property
    def since(self) -> datetime:
        return self.pods[0].created if self.pods else self.members.group.created

    @property
    def count(self) -> int:
        return len(self.pods) or max(1, self.members.group.min_member)


def survey(cluster_usage: ClusterUsage) -> Survey:
    ledger = Ledger(cluster_usage.snapshot)
    waits: defaultdict[str, list[_Wait]] = defaultdict(list)
    for members in ledger.members.values():
        if wait := _wait_of(ledger, members):
            waits[members.group.queue].append(wait)
    every = sorted((wait for its in waits.values() for wait in its), key=lambda wait: wait.since)
    listed = every[:MAX_GROUPS]
    return Survey(
        queues=[_row(ledger, name, waits.get(name, [])) for name in dict.fromkeys((*ledger.queues, *waits))],
        groups=[*(_group(ledger, wait, wait.why) for wait in listed if wait.why), *_others(every[MAX_GROUPS:])],
        gangs=[_gang(ledger, wait) for wait in listed if not wait.why],
        explained={(pod.namespace, pod.name) for wait in every for pod in wait.pods},
        admitted={(each.group.namespace, _title(ledger, each)) for each in ledger.members.values() if each.bound},
    )


def _wait_of(ledger: Ledger, members: Members) -> _Wait | None:
    group, lacking = members.group, members.lacking
    pods = sorted((pod for pod in members.unbound if not pod.spec.scheduling_gates), key=by_age)
    held = group.phase in ("", "Pending")
    if not pods:
        if members.bound or members.unbound or not held or not group.owner or group.owner.kind in _MAKE_PODS_AT_ONCE:
            return None
        why = _refusal(ledger, members, group.min_resources) or beyond_the_cluster(ledger, group.min_resources)
        return _Wait(members, pods, why or _not_let_in(members))
    if why := _refusal(ledger, members, _least(pods, max(1, lacking))):
        return _Wait(members, pods, why)
    if len(members.unbound) < lacking:
        has = group.min_member - lacking + len(members.unbound)
        sentence = f"Its gang starts only with {pluralize(group.min_member, 'pod')}, and has {has:,}."
        return _Wait(members, pods, Diagnosis(cause=Cause.GANG, sentence=sentence))
    # Further pods of a gang that runs are placed one by one, as any others are.
    return _Wait(members, pods, None) if lacking > 1 or held else None


def _refusal(ledger: Ledger, members: Members, wanted: Amounts) -> Diagnosis | None:
    group = members.group
    if group.queue not in ledger.queues and any(each.name == group.queue for each in ledger.snapshot.unreadable):
        return Diagnosis(cause=Cause.UNKNOWN, sentence=f"Its Volcano queue {group.queue} could not be read.")
    at_the_door = refusal(ledger, group.queue, group.min_resources) if group.phase in ("", "Pending") else None
    return at_the_door or refusal(ledger, group.queue, wanted)


def _least(pods: list[Pod], count: int) -> Amounts:
    """What any so many of these pods request at least."""
    return {name: sum(sorted(pod.requests.get(name, 0) for pod in pods)[:count]) for name in pods[0].requests}


def _not_let_in(members: Members) -> Diagnosis:
    if not members.group.phase:
        sentence = "Volcano's scheduler has not looked at its PodGroup. If this lasts, check that it runs."
        return Diagnosis(cause=Cause.UNKNOWN, sentence=sentence)
    return Diagnosis(cause=Cause.WAITING_FOR_QUOTA, sentence=_NOT_LET_IN.format(members.group.queue))


def _title(ledger: Ledger, members: Members) -> str:
    owner, pods = members.group.owner, members.unbound or members.bound
    if owner and owner.kind not in _MAKE_PODS_AT_ONCE:
        return f"{owner.kind}/{owner.name}"
    if pods and (len(pods) == 1 or len(set(map(workload_name, pods))) == 1):
        return "/".join(lasting_name(pods[0], ledger.snapshot))
    return f"PodGroup/{members.group.name}"


def _group(ledger: Ledger, wait: _Wait, why: Diagnosis) -> PendingGroup:
    group, pods = wait.members.group, wait.pods
    return PendingGroup(
        key=group_key(("volcano", group.namespace, group.name)),
        namespace=group.namespace,
        name=_title(ledger, wait.members),
        stage=_stage(why.cause),
        cause=why.cause,
        sentence=why.sentence,
        count=wait.count,
        oldest=wait.since,
        pods=tuple(pod.name for pod in pods[:MAX_NAMED_PODS]),
        all_pods=full_names(pods),
        requests=pods[0].requests if pods else {},
        message=group.message,
        queue=group.queue,
    )


def _others(waits: list[_Wait]) -> Iterator[PendingGroup]:
    """One group for each queue and cause. A search for a PodGroup's owner still finds it."""
    alike: defaultdict[tuple[str, Cause], list[_Wait]] = defaultdict(list)
    for wait in waits:
        alike[wait.members.group.queue, wait.why.cause if wait.why else Cause.NOT_EXAMINED].append(wait)
    for (queue, cause), its in alike.items():
        groups = [each.members.group for each in its]
        yield PendingGroup(
            key=group_key(("volcano", queue, cause, "others")),
            namespace="",
            name=f"Other PodGroups in {queue}",
            stage=_stage(cause),
            cause=cause,
            sentence=f"{pluralize(len(its), 'more PodGroup')} in this queue. Only the {MAX_GROUPS} oldest are listed.",
            count=sum(each.count for each in its),
            oldest=its[0].since,
            all_pods=tuple(f"{each.namespace}/{(each.owner or each).name}" for each in groups),
            queue=queue,
        )


def _stage(cause: Cause) -> Stage:
    return Stage.NOT_SCHEDULED if cause is Cause.GANG else Stage.QUEUED


def _gang(ledger: Ledger, wait: _Wait) -> WaitingGang:
    members, group = wait.members, wait.members.group
    why = _not_let_in(members)
    if group.phase not in ("", "Pending"):
        sentence = "By our filters the nodes have room for its gang. Volcano may hold it back for its queue's share."
        why = Diagnosis(cause=Cause.UNKNOWN, sentence=sentence)
    gang = Gang(queue=group.queue, min_member=group.min_member, running=group.min_member - members.lacking)
    return WaitingGang(gang, wait.pods, _group(ledger, wait, why))


def _row(ledger: Ledger, name: str, waits: list[_Wait]) -> Queue:
    queue = ledger.queues.get(name)
    state, problem = _state(ledger, name, queue)
    used, capability = ledger.demand(name).allocated, queue.capability if queue else {}
    shown = {*capability, *(each for each in used if each in ("cpu", "memory") or is_gpu(each))}
    return Queue(
        name=name,
        cohort=queue.parent if queue else "",
        state=state,
        problem=problem,
        waiting=len(waits),
        inadmissible=sum(bool(each.why and each.why.cause is Cause.INADMISSIBLE) for each in waits),
        admitted=sum(bool(each.bound) for each in ledger.by_queue.get(name, ())),
        oldest=min((each.since for each in waits), default=None),
        quotas=tuple(
            Quota(resource=each, quota=capability.get(each), used=used.get(each, 0)) for each in sorted(shown)
        ),
    )


def _state(ledger: Ledger, name: str, queue: VolcanoQueue | None) -> tuple[QueueState, str]:
    if queue is None:
        if any(each.name == name for each in ledger.snapshot.unreadable):
            return QueueState.INACTIVE, "It could not be read."
        return QueueState.MISSING, "It does not exist."
    if queue.closed:
        return QueueState.STOPPED, f"It is {queue.state.lower()}."
    return (QueueState.ACTIVE, "") if queue.state == "Open" else (QueueState.INACTIVE, "Volcano has not opened it.")
