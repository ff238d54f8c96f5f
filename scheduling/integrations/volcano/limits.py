"""What a queue does with a gang that asks for more: the rules of Volcano's proportion and overcommit plugins."""

from collections.abc import Iterator, Sequence

from scheduling.integrations.volcano.ledger import Demand, Ledger, Members
from scheduling.integrations.volcano.pod_group import POD_GROUPS
from scheduling.integrations.volcano.queue import VolcanoQueue
from scheduling.kinds.common.quantities import Amounts, format_quantity, minus
from scheduling.simulator.results import Cause, Diagnosis

_OVERCOMMIT_PERCENT = 120


def refusal(ledger: Ledger, name: str, wanted: Amounts) -> Diagnosis | None:
    """Why the queue of this name lets no pods with these requests start now, whatever the room on the nodes."""
    if (queue := ledger.queues.get(name)) is None:
        return Diagnosis(cause=Cause.INADMISSIBLE, sentence=f"Its Volcano queue {name} does not exist.")
    if queue.closed:
        return Diagnosis(cause=Cause.QUEUE_STOPPED, sentence=f"Its Volcano queue {name} is closed.")
    limits = [(each, wanted[each], most) for each, most in sorted(queue.capability.items()) if wanted.get(each, 0) > 0]
    for resource, amount, most in limits:
        if amount > most:
            sentence = (
                f"{_needs(resource, amount)}, and its queue {name} allows {format_quantity(resource, most)} in all."
            )
            return Diagnosis(cause=Cause.INADMISSIBLE, sentence=sentence)
    for resource, amount, most in limits:
        if amount > (left := most - ledger.demand(name).allocated.get(resource, 0)):
            figures = f"{format_quantity(resource, max(0, left))} of {format_quantity(resource, most)}"
            sentence = f"{_needs(resource, amount)}, and its queue {name} has {figures} left."
            return Diagnosis(cause=Cause.WAITING_FOR_QUOTA, sentence=sentence)
    return None


def beyond_the_cluster(ledger: Ledger, wanted: Amounts) -> Diagnosis | None:
    for resource, amount in sorted(wanted.items()):
        if amount > (most := ledger.allocatable.get(resource, 0)):
            sentence = f"{_needs(resource, amount)}, and the Ready nodes have {format_quantity(resource, most)} in all."
            return Diagnosis(cause=Cause.INADMISSIBLE, sentence=sentence)
    return None


def doubts(ledger: Ledger, queue: VolcanoQueue, wanted: Amounts, own: Sequence[Members]) -> Iterator[str]:
    """What may hold a gang back that the queue does not refuse. `own` are its PodGroups, if it has any yet."""
    name, already = queue.name, Demand.of(list(own))
    if any(each.kind == POD_GROUPS.plural for each in ledger.snapshot.unreadable):
        yield f"A PodGroup could not be read, and may use its queue {name}."
    if queue.state != "Open":
        yield f"Volcano has not opened its queue {name}."
    if queue.parent or any(each.parent == name for each in ledger.queues.values()):
        yield f"Its queue {name} is part of a hierarchy, which we do not model."
    if queue.selects_nodes:
        yield f"Its queue {name} has an affinity for node groups, which we do not model."
    if queue.in_order and any(minus(ledger.demand(name).pending, already.pending).values()):
        yield f"Its queue {name} starts PodGroups in order, and others wait in it."
    for resource, amount in sorted(wanted.items()):
        if amount > 0 and (doubt := _share_doubt(ledger, queue, resource, amount, already.promised.get(resource, 0))):
            yield doubt


def _share_doubt(ledger: Ledger, queue: VolcanoQueue, resource: str, amount: int, own_promise: int) -> str:
    whole, demand = ledger.allocatable.get(resource, 0), ledger.demand(queue.name)
    others = [each for each in ledger.queues.values() if each is not queue]
    held = demand.allocated.get(resource, 0) + amount
    most = min(queue.capability.get(resource, whole), whole - sum(each.guarantee.get(resource, 0) for each in others))
    if held > most:
        return f"Other queues' guarantees or the cluster's size leave its queue {queue.name} too little {resource}."
    promised = sum(each.promised.get(resource, 0) for each in ledger.demands.values()) - own_promise
    if held + demand.promised.get(resource, 0) - own_promise > most or (
        promised and ledger.used.get(resource, 0) + promised + amount > whole * _OVERCOMMIT_PERCENT // 100
    ):
        return f"Volcano keeps {resource} for PodGroups that wait already, and may not let it in."
    # Where the queues ask for more than there is, each gets at least its share by weight.
    asked = (
        max(each.guarantee.get(resource, 0), its.allocated.get(resource, 0) + its.pending.get(resource, 0))
        for each in others
        if (its := ledger.demand(each.name))
    )
    weights = queue.weight + sum(each.weight for each in others if each.name in ledger.demands)
    if held + sum(asked) > whole and held * weights > whole * queue.weight:
        return (
            f"Other queues ask for {resource} too, and it would take its queue {queue.name} past its share by weight."
        )
    return ""


def _needs(resource: str, amount: int) -> str:
    return f"It needs {format_quantity(resource, amount)} {resource}"
