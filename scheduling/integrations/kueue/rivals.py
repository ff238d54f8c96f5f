"""How other Workloads bear on a new one: those that would get quota first, and those that it could preempt."""

from collections.abc import Sequence

from scheduling.integrations.kueue.cluster_queue import ClusterQueue
from scheduling.integrations.kueue.demand import Demand
from scheduling.integrations.kueue.queues import Queues
from scheduling.integrations.kueue.quota_tree import QuotaTree
from scheduling.integrations.kueue.workload import Workload
from scheduling.rules.checkpoints import checkpoint


def after_waiting(queues: Queues, name: str, own: Workload | None) -> tuple[QuotaTree, Workload | None]:
    """The quota once all that wait and fit are admitted, and the Workload that then blocks this StrictFIFO queue."""
    tree, head = queues.tree.fork(), None
    for queue in queues.relatives(name):
        for each in queues.lines.get(queue.name, ()):
            checkpoint()
            if each is own:
                continue
            assigner = queues.assigner(queue.name)
            if (found := assigner.assign(each.least, tree)).fits:
                whole = found if each.least is each.demands else assigner.assign(each.demands, tree)
                for usage in [whole.usage] if whole.fits else assigner.claims(each.demands):
                    tree.charge(queue.name, usage)
            elif queue.strict:
                if queue.name == name:
                    head = each
                elif not queues.never_admits(queue.name, each.least):
                    _set_aside(queues, queue, each.demands, tree)
                break
    return tree, head


def _set_aside(queues: Queues, queue: ClusterQueue, demands: Sequence[Demand], tree: QuotaTree) -> None:
    """Kueue keeps the rest of the cohort from taking the quota for which the head of a StrictFIFO queue waits."""
    for usage in queues.assigner(queue.name).claims(demands):
        tree.charge(queue.name, usage)


def after_preempting(queues: Queues, name: str, priority: int, tree: QuotaTree) -> QuotaTree | None:
    """Without every Workload that the queue's policy might let it preempt. None if there is none."""
    policies = queues.cluster_queues[name].preemption
    freed = None
    for queue in queues.relatives(name):
        policy = policies.within_cluster_queue if queue.name == name else policies.reclaim_within_cohort
        borrows = any(tree.used(queue.name, key) > each.nominal for key, each in queue.limits.items())
        if policy == "Never" or (queue.name != name and not borrows):
            continue
        for each in queues.holding[queue.name]:
            if each.reservation and (policy == "Any" or each.priority < priority + (policy != "LowerPriority")):
                freed = freed or tree.fork()
                freed.charge(queue.name, each.reservation.usage, -1)
    return freed
