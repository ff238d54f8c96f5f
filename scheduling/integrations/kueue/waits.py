"""Sorts the Workloads that wait by whether waiting will help, which Kueue's own reason does not say."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduling.integrations.kueue.api import LEASE
from scheduling.integrations.kueue.decision import waiting_sentence
from scheduling.integrations.kueue.queues import Obstacle, Queues
from scheduling.integrations.kueue.workload import Workload
from scheduling.rules.text import first_few
from scheduling.simulator.results import Cause

_DEACTIVATED = Obstacle(Cause.QUEUE_STOPPED, "Its Workload is deactivated. Set spec.active to true to queue it again.")
_BACKING_OFF = Obstacle(Cause.WAITING_FOR_QUOTA, "It was evicted, and rejoins the queue after a back-off.")
_INVALID = Obstacle(Cause.INADMISSIBLE, "Its requests break a LimitRange, or exceed its own limits.")
_INVALID_MESSAGES = ("resources didn't satisfy LimitRange", "resources validation failed")


class Wait(NamedTuple):
    workload: Workload
    queue: str
    position: int | None = None
    obstacle: Obstacle | None = None  # None if it only has to wait for its turn.

    @property
    def cause(self) -> Cause:
        return self.obstacle.cause if self.obstacle else Cause.WAITING_FOR_QUOTA


def waits(queues: Queues) -> Iterator[Wait]:
    """Each queue's line comes in order."""
    for name, line in queues.lines.items():
        yield from _in_line(queues, name, line)
    for each in queues.waiting:
        route = queues.route(each.namespace, each.local_queue)
        if obstacle := (route.obstacle or (each.backing_off and _BACKING_OFF)) if each.active else _DEACTIVATED:
            yield Wait(each, route.queue, None, obstacle)
    for name, holding in queues.holding.items():
        for each in holding:
            if each.reservation and (checks := each.reservation.awaited_checks):
                sentence = f"It has quota, and waits for the admission checks {first_few(checks)}."
                yield Wait(each, name, None, Obstacle(Cause.ADMISSION_CHECKS, sentence))


def _in_line(queues: Queues, name: str, line: list[Workload]) -> Iterator[Wait]:
    queue, blocked = queues.cluster_queues[name], None
    judged: dict[object, Obstacle | None] = {}
    for position, each in enumerate(line, 1):
        key = tuple([(demand.placement, demand.count, *demand.totals.items()) for demand in each.least])
        if key not in judged:
            never = queues.never_admits(name, each.least)
            doubt = never and queues.doubt_about(name, each.least)
            judged[key] = Obstacle(Cause.UNKNOWN if doubt else Cause.INADMISSIBLE, doubt or never) if never else None
        obstacle = _INVALID if each.message.startswith(_INVALID_MESSAGES) else judged[key]
        yield Wait(each, name, None if queue.usage_based else position, obstacle or blocked)
        if obstacle and obstacle.cause is Cause.INADMISSIBLE and queue.strict and not (blocked or queue.usage_based):
            ahead = f"{each.title} in {each.namespace}"
            sentence = f"The ClusterQueue {name} is StrictFIFO, and {ahead} is ahead of it and will never be admitted."
            blocked = Obstacle(Cause.INADMISSIBLE, sentence)


def explain(queues: Queues, wait: Wait) -> Obstacle:
    if wait.obstacle:
        return wait.obstacle
    queue, workload = queues.cluster_queues[wait.queue], wait.workload
    if queues.snapshot.leases.get(LEASE.name) is False:
        return Obstacle(Cause.UNKNOWN, "Kueue has stopped renewing its Lease, and admits nothing until it runs again.")
    found = queues.assigner(queue.name).assign(workload.least, queues.tree)
    if found.shortfalls:
        return Obstacle(Cause.WAITING_FOR_QUOTA, waiting_sentence(queue.name, found))
    if queue.strict and (head := queues.lines[queue.name][0]) is not workload:
        ahead = "others are" if queue.usage_based else f"{head.title} in {head.namespace} is"
        sentence = f"There is quota for it, but the ClusterQueue {queue.name} is StrictFIFO, and {ahead} ahead of it."
        return Obstacle(Cause.WAITING_FOR_QUOTA, sentence)
    if workload.message.startswith("Workload no longer fits after processing another workload"):
        return Obstacle(Cause.WAITING_FOR_QUOTA, "The quota that is free is kept for another Workload of its cohort.")
    sentence = (
        f"By our count the ClusterQueue {queue.name} has quota for it. "
        "Kueue has yet to try again, or it applies a rule that we do not model, such as topology."
    )
    return Obstacle(Cause.UNKNOWN, sentence)
