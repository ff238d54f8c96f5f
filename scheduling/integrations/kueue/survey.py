"""What a poll stores of Kueue: its queues, and what waits in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scheduling.integrations.kueue.cluster_queue import ClusterQueue
from scheduling.integrations.kueue.pending import owner_of, pending_groups
from scheduling.integrations.kueue.queues import Queues
from scheduling.integrations.kueue.waits import Wait, waits
from scheduling.integrations.queueing import Survey
from scheduling.rules.queues import Queue, QueueState, Quota
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.results import Cause

_MAX_MISSING = 50  # Anyone who can create a Job can make up a queue's name.


def survey(cluster_usage: ClusterUsage) -> Survey:
    queues = Queues(cluster_usage.snapshot)
    waiting = list(waits(queues))
    by_queue: defaultdict[str, list[Wait]] = defaultdict(list)
    for each in waiting:
        by_queue[each.queue].append(each)
    missing = sorted(by_queue.keys() - queues.cluster_queues.keys())[:_MAX_MISSING]
    gated = {(pod.namespace, pod.name) for pod in cluster_usage.unbound if pod.spec.scheduling_gates}
    return Survey(
        queues=[_queue(queues, name, by_queue[name]) for name in (*queues.cluster_queues, *missing)],
        groups=pending_groups(queues, waiting),
        explained=gated & {(each.workload.namespace, pod) for each in waiting for pod in each.workload.pods},
        admitted={
            (each.namespace, "/".join(owner_of(each, queues.snapshot)))
            for holding in queues.holding.values()
            for each in holding
        },
    )


def _queue(queues: Queues, name: str, waiting: Sequence[Wait]) -> Queue:
    queue = queues.cluster_queues.get(name)
    obstacle = queues.obstacle_of(name) if queue else waiting[0].obstacle
    if queue is None:
        state = QueueState.INACTIVE if obstacle and obstacle.cause is Cause.UNKNOWN else QueueState.MISSING
    else:
        state = QueueState.STOPPED if queue.stopped else QueueState.INACTIVE if obstacle else QueueState.ACTIVE
    causes = [each.cause for each in waiting]
    return Queue(
        name=name,
        cohort=queue.cohort if queue else "",
        state=state,
        problem=obstacle.sentence if obstacle else "",
        waiting=len(waiting),
        inadmissible=causes.count(Cause.INADMISSIBLE),
        admitted=len(queues.holding.get(name, ())) - causes.count(Cause.ADMISSION_CHECKS),
        oldest=min((each.workload.since for each in waiting), default=None),
        quotas=tuple(_quotas(queues, queue, active=obstacle is None)) if queue else (),
    )


def _quotas(queues: Queues, queue: ClusterQueue, *, active: bool) -> Iterator[Quota]:
    sure = active and not queues.doubt_about_cohort(queue.name)
    for key, limits in queue.limits.items():
        used = queues.tree.used(queue.name, key)
        unused = max(0, limits.nominal - used) if queue.cohort else 0
        yield Quota(
            flavor=key[0],
            resource=key[1],
            quota=limits.nominal,
            used=used,
            borrowed=max(0, used - limits.nominal) if queue.cohort else 0,
            lendable=unused if limits.lending is None else min(unused, limits.lending),
            available=queues.tree.available(queue.name, key) if sure else None,
        )
