"""The Creating check: a webhook that cannot be called keeps everyone from creating pods.

A closed cluster gets no new pods, and controllers back off for up to 1,000 s. So the evidence lapses not only with a
success, but also with any sign of a repair, and with age.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.kinds.endpoint_slice import ENDPOINT_SLICES, EndpointSlice
from scheduling.kinds.event import CREATE_FAILURES
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS
from scheduling.rules.not_created import RefusedController, refused_controllers
from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State, not_checked
from scheduling.rules.text import first_few, pluralize, sentence
from scheduling.rules.webhooks import FailingWebhook, failing_webhooks

NAME = "Creating"
MAX_EVIDENCE_AGE = timedelta(minutes=20)
_NOTE = "creating"
_KINDS = (*CONTROLLER_KINDS, CREATE_FAILURES, *WEBHOOK_KINDS, ENDPOINT_SLICES, NAMESPACES)


class _Tracked(Struct):
    """What one poll leaves for the next about a failing webhook. Its times are the cluster's."""

    revision: str
    endpoints: list[str]
    lapsed_at: datetime  # The last success or sign of a repair. Only later refusals count.
    lapsed_for_good_at: datetime  # The same without new endpoints, which a crashing webhook gains with each restart.
    last_refusal: datetime
    outage: Check | None = None


def check(inputs: CheckInputs) -> list[Check]:
    cluster_usage, timers = inputs.evidence.cluster_usage, inputs.evidence.timers
    if cluster_usage is None or not inputs.runs_pods:
        return []
    before = timers.recall(_NOTE, dict[str, _Tracked]) or {}
    refused = refused_controllers(cluster_usage.snapshot)
    failing = None if refused is None else _failing(refused, cluster_usage.snapshot, inputs.now)
    if refused is None or failing is None:
        return _while_unread(inputs, before)
    tracked = {}
    for each in failing:
        if each.covers_most:
            state = tracked[each.key] = _track(each, cluster_usage.snapshot, before.get(each.key))
            state.outage = _outage(each, state, inputs)
    timers.remember(_NOTE, tracked or None)
    return [each.outage for each in tracked.values() if each.outage] or [_passed(refused)]


def _failing(refused: list[RefusedController], snapshot: Snapshot, now: datetime) -> list[FailingWebhook] | None:
    """None if a kind that is needed to tell cannot be read."""
    current = [each for each in refused if each.failure.stuck and now - each.failure.last_seen < MAX_EVIDENCE_AGE]
    if not current:
        return []
    if any(snapshot.named(kind.name) is None for kind in _KINDS):
        return None
    configurations = [each for kind in WEBHOOK_KINDS for each in (snapshot.of(kind) or {}).values()]
    return failing_webhooks(current, configurations, snapshot.of(NAMESPACES) or {})


def _while_unread(inputs: CheckInputs, before: Mapping[str, _Tracked]) -> list[Check]:
    """A restart of ours, or a list that fails, must not reopen a cluster. An outage lasts as its evidence would."""
    standing = []
    for key, each in before.items():
        if each.outage and inputs.now - each.last_refusal < MAX_EVIDENCE_AGE:
            inputs.stalled_since(_timer(key, each))
            standing.append(each.outage)
    if standing:
        return standing
    if cause := next((inputs.evidence.unread[kind.name] for kind in _KINDS if kind.name in inputs.evidence.unread), ""):
        return [not_checked(NAME, sentence(cause), needs=["creating"])]
    return [Check(NAME, State.READY, "Some controllers lack pods, and we have not read why yet.")]


def _track(failing: FailingWebhook, snapshot: Snapshot, before: _Tracked | None) -> _Tracked:
    configuration, service = failing.configuration, failing.webhook.service
    slices = [each for each in (snapshot.of(ENDPOINT_SLICES) or {}).values() if each.service == service and each.ready]
    endpoints = _ready(slices)
    last_refusal = max(each.failure.last_seen for each in failing.refused)
    if before is None:  # We did not see what changed, so any write may have been the repair.
        for_good, lapsed_at = configuration.changed, max([configuration.changed, *(each.changed for each in slices)])
    else:
        for_good, lapsed_at = before.lapsed_for_good_at, before.lapsed_at
        if configuration.revision != before.revision:
            for_good = max(for_good, last_refusal)
        if set(endpoints) - set(before.endpoints):
            lapsed_at = max(lapsed_at, last_refusal)
    for_good = failing.last_admitted(snapshot.pods.values(), for_good)
    lapsed_at = max(lapsed_at, for_good) if endpoints else for_good
    outage = before.outage if before and before.lapsed_at == lapsed_at else None
    return _Tracked(configuration.revision, endpoints, lapsed_at, for_good, last_refusal, outage)


def _ready(slices: Iterable[EndpointSlice]) -> list[str]:
    return sorted({address for each in slices for address in each.ready})


def _timer(key: str, state: _Tracked) -> str:
    """Each lapse makes a new timer."""
    return f"{_NOTE}/{key}/{state.lapsed_at.isoformat()}"


def _outage(failing: FailingWebhook, state: _Tracked, inputs: CheckInputs) -> Check | None:
    refused = [each for each in failing.refused if each.failure.last_seen > state.lapsed_at]
    timers, wait = inputs.evidence.timers, inputs.evidence.stalled_after
    by_namespace: dict[str, datetime] = {}
    for each in refused:
        start = each.since
        if start <= state.lapsed_at:  # Its Event counts repeats, and does not say which was the first after the lapse.
            start = state.lapsed_at if timers.one_look else each.failure.last_seen
        by_namespace[each.controller.namespace] = min(start, by_namespace.get(each.controller.namespace, start))
    # Match conditions may single out one team, and a webhook that answers with an error may choke on one team's pods.
    sure = not failing.webhook.has_match_conditions and any(each.failure.call == "unreachable" for each in refused)
    needed = 1 if sure else 2
    if len(by_namespace) < needed:
        return None
    began = sorted(by_namespace.values())[needed - 1]
    # Events are read on demand, and so reach us late. The cluster's clock may vouch for half of the wait.
    if state.outage or inputs.now - began >= wait:
        wait /= 2
    elif timers.one_look:
        return None
    if (since := timers.expired(_timer(failing.key, state), wait, now=inputs.now, began=began)) is None:
        return None
    return _described(failing, refused, state, state.outage.since if state.outage else min(since, began))


def _described(
    failing: FailingWebhook, refused: list[RefusedController], state: _Tracked, since: datetime | None
) -> Check:
    configuration, webhook = failing.configuration, failing.webhook
    newest = max(refused, key=lambda each: each.failure.last_seen)
    workloads = {f"{each.controller.namespace}/{each.controller.workload[1]}" for each in refused}
    evidence = [
        f"The API server says: {newest.failure.message}",
        f"It has refused the pods of {first_few(workloads)}.",
        f"The {configuration.kind} {configuration.name} calls it for pods in "
        f"{pluralize(len(failing.namespaces), 'namespace')}, with failurePolicy Fail.",
    ]
    if webhook.service:
        ready = pluralize(len(state.endpoints), "ready endpoint") if state.endpoints else "no ready endpoint"
        evidence.append(f"Its Service {webhook.service} has {ready}.")
    server = f"the pods behind the Service {webhook.service}" if webhook.service else "the webhook's server"
    return Check(
        NAME,
        State.NOT_READY,
        f"Pods cannot be created: calls to the webhook {webhook.name} fail.",
        Problem.WEBHOOK_DOWN,
        subject=failing.key,
        since=since,
        evidence=tuple(evidence),
        advice=f"Repair {server}. If pods can safely do without the webhook, set its failurePolicy to Ignore with "
        f"kubectl edit {configuration.kind.lower()} {configuration.name}.",
    )


def _passed(refused: list[RefusedController]) -> Check:
    if not refused:
        return Check(NAME, State.READY, "No controller's pods are refused.")
    workloads = {(each.controller.namespace, *each.controller.workload) for each in refused}
    detail = f"The pods of {pluralize(len(workloads), 'workload')} are refused, which does not show an outage so far."
    return Check(NAME, State.READY, detail)
