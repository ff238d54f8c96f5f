"""The controllers whose pods the API server refuses, each with the cause."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import CONTROLLER_KINDS, Controller
from scheduling.kinds.event import CREATE_FAILURES, CreateFailure


@dataclass(frozen=True, slots=True)
class RefusedController:
    controller: Controller
    failure: CreateFailure  # The newest. The `ReplicaFailure` condition is no use, as it keeps its first message.
    since: datetime  # Its first refusal of that sort that is still on record.


def refused_controllers(snapshot: Snapshot) -> list[RefusedController] | None:
    """None while the controllers or their Events cannot be read."""
    kinds = [snapshot.of(kind) for kind in CONTROLLER_KINDS]
    failures = snapshot.of(CREATE_FAILURES)
    if failures is None or None in kinds:
        return None
    lacking = {controller.uid: controller for each in kinds if each for controller in each.values() if controller.stuck}
    by_controller: defaultdict[str, list[CreateFailure]] = defaultdict(list)
    # Times are in whole seconds. Within one, an Event's name gives the order.
    for _, failure in sorted(failures.items(), key=lambda item: (item[1].last_seen, item[0])):
        if failure.uid in lacking and failure.namespace == lacking[failure.uid].namespace:
            by_controller[failure.uid].append(failure)
    refused = {uid: _refused(lacking[uid], its) for uid, its in by_controller.items()}
    for uid in _recovered(refused, snapshot):
        del refused[uid]
    return sorted(refused.values(), key=lambda each: (each.controller.namespace, each.controller.name))


def _refused(controller: Controller, failures: list[CreateFailure]) -> RefusedController:
    newest = failures[-1]
    alike = (each for each in failures if (each.cause, each.webhook) == (newest.cause, newest.webhook))
    return RefusedController(controller, newest, min(each.first_seen for each in alike))


def _recovered(refused: dict[str, RefusedController], snapshot: Snapshot) -> set[str]:
    """A StatefulSet, a Job or a surge also lacks pods while it waits by design, so a newer pod ends its refusal."""
    at = {
        uid: each.failure.last_seen
        for uid, each in refused.items()
        if each.controller.kind in ("StatefulSet", "Job") or not each.controller.missing
    }
    if not at:
        return set()
    pods = snapshot.pods.values()
    return {pod.owner.uid for pod in pods if pod.owner and pod.owner.uid in at and pod.created > at[pod.owner.uid]}
