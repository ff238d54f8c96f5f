"""When a state began, by the cluster's own timestamps. It dates what we did not see, and no timer goes by it."""

from collections.abc import Iterable
from datetime import datetime

from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State


def onset(inputs: CheckInputs, checks: Iterable[Check], state: State) -> datetime | None:
    """None unless a check that causes the state has such a timestamp."""
    times = []
    for check in checks:
        if check.state is state and check.code is Problem.NODES_NOT_READY:
            times.append(_nodes_failed_at(inputs, state))
        elif check.state is state and check.code is Problem.LEASE_STOPPED:
            leases = inputs.evidence.leases.items()
            times += [spec.renew_time for lease, spec in leases if spec and lease.title == check.name]
    return min((min(each, inputs.now) for each in times if each and each.tzinfo), default=None)


def _nodes_failed_at(inputs: CheckInputs, state: State) -> datetime | None:
    """For `not_ready`, the failure that was one too many, so that a node which died long ago does not date it."""
    nodes = [node for node in inputs.nodes if state is State.DEGRADED or not node.cordoned]
    times = sorted(
        node.not_ready_since for node in nodes if node.not_ready_since and node.name in inputs.count.unusable
    )
    tolerated = len(nodes) * (100 - inputs.min_ready_percent) // 100 if state is State.NOT_READY else 0
    return times[tolerated] if tolerated < len(times) else None
