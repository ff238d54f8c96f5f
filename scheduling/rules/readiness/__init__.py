"""Whether a cluster can take work, and why. Each check is a module, and only `CHECKS` lists them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from scheduling.rules.readiness import (
    api_server,
    creating,
    hub_reports,
    leases,
    losses,
    members,
    nodes,
    pressure,
    untainted,
)
from scheduling.rules.readiness.base import (
    DEFAULT_MIN_READY_PERCENT,
    DEFAULT_STALLED_AFTER_SECONDS,
    LOSSES,
    Check,
    CheckInputs,
    Evidence,
    HubReport,
    Problem,
    Readiness,
    State,
    WaitingPods,
)
from scheduling.rules.readiness.onset import onset
from scheduling.rules.readiness.scheduler import check_scheduling
from scheduling.rules.readiness.starting import check_starting, stalled_nodes
from scheduling.rules.text import sentence

__all__ = [
    "DEFAULT_MIN_READY_PERCENT",
    "DEFAULT_STALLED_AFTER_SECONDS",
    "LOSSES",
    "Check",
    "Evidence",
    "HubReport",
    "Problem",
    "Readiness",
    "State",
    "WaitingPods",
    "judge",
    "judge_by_hub",
]

# In the order in which the cluster's page shows them.
CHECKS: tuple[Callable[[CheckInputs], Iterable[Check]], ...] = (
    api_server.check,
    hub_reports.check,
    members.check,
    leases.check,
    creating.check,
    check_scheduling,
    check_starting,
    pressure.check,
    nodes.check,
    untainted.check,
    losses.check,
)


def judge(evidence: Evidence, *, min_ready_percent: int, now: datetime) -> Readiness:
    if evidence.blind:
        return _judge_unseen(evidence)
    if stalled := stalled_nodes(evidence, now):
        evidence = replace(evidence, not_starting={name: each.detail for name, each in stalled.items()})
    inputs = CheckInputs(evidence, now, min_ready_percent, nodes.count(evidence, now), stalled)
    checks = tuple(result for check in CHECKS for result in check(inputs))
    state = _worst(checks)
    has_room = inputs.count.has_room or not evidence.waiting.count
    recovering = state is State.READY or (state is State.DEGRADED and has_room)
    return Readiness(state, checks, recovering, evidence.not_starting, onset(inputs, checks, state))


def _judge_unseen(evidence: Evidence) -> Readiness:
    detail = sentence(f"We cannot see the cluster: {evidence.blind}")
    checks = [Check("Connection", State.UNKNOWN, detail, Problem.CANNOT_SEE)]
    if evidence.readyz_failure:
        checks.append(api_server.readyz(evidence))
    if other := evidence.seen_well_by:
        detail = f"The context {other} leads to the same cluster and sees it take work. Fix or remove this one."
        checks.append(Check("Second context", State.UNKNOWN, detail, Problem.SECOND_CONTEXT))
    trouble = State.UNKNOWN if evidence.seen_well_by else State.NOT_READY
    checks += [hub_reports.of_report(report, trouble=trouble) for report in evidence.hub_reports]
    return Readiness(_worst(checks), tuple(checks))


def judge_by_hub(*reports: HubReport) -> Readiness:
    """For a member that has no context of its own. A hub that says nothing counts only if all do."""
    ordered = sorted(reports, key=lambda report: report.hub)
    checks = [
        hub_reports.of_report(each, trouble=State.NOT_READY)
        for each in ordered
        if each.condition in ("True", "False", "Unknown")
    ]
    if not checks:
        detail = ordered[0].message or f"The hub {ordered[0].hub} has not said whether it is ready."
        checks = [Check("Hub", State.UNKNOWN, sentence(detail), Problem.HUB_REPORTS)]
    state = _worst(checks)
    return Readiness(state, tuple(checks), recovering=state is State.READY)


def _worst(checks: Iterable[Check]) -> State:
    return min((check.state for check in checks), key=list(State).index)
