"""Reconciles one cluster: finds out what became of unanswered requests, does what people asked, then what is due."""

import time
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial

import msgspec
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from scheduling.gate import plan
from scheduling.gate.audit import abandon, record_outcome
from scheduling.gate.deletes import Delete, Volumes, list_volumes, resource_of
from scheduling.gate.gate import Gate, Throttled
from scheduling.gate.guards import cannot_see, hub_unreadable, unanswered
from scheduling.gate.taints import LiftTaint, SetTaint
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kube import live
from scheduling.kube.errors import KubeError, Unreachable
from scheduling.models import Action, Cluster, Finding, Member, Outcome, Policy
from scheduling.rules.action_kinds import ACTION_KINDS, UNTAINT
from scheduling.rules.reasons import REFUSALS, Code, Objection
from scheduling.rules.text import sentence
from scheduling.windows import plan_windows

# A request whose effect we cannot see may still be on its way for this long. One that was answered has less far to go.
_UNANSWERED_FOR = timedelta(seconds=30)
_ANSWERED_FOR = timedelta(seconds=5)
_ABANDONED_AFTER = timedelta(hours=1)  # By then it no longer counts toward the cap on deletes.
_MAX_TRIES = 3
_CLEANUP_SECONDS = 1  # What is left waits for the next poll, so that no person waits behind a long list.
_POLLS_BETWEEN_CHECKS = 2


def carry_out_due(gate: Gate, cluster: Cluster, policy: Policy, snapshot: Snapshot | None) -> None:
    """`cluster` is as the poll has just stored it."""
    # After a long stop, or a change of group, a window must protect before anything is deleted or lifted.
    concerned = Q(pk__in=Cluster.objects.same_as(cluster)) | Q(pk__in=cluster.members.values("cluster"))
    plan_windows(timezone.now(), concerned)
    unseen, no_members = cannot_see(cluster, policy), hub_unreadable(cluster, policy)
    open_actions = []
    for action in Action.objects.filter(target=cluster, outcome=Outcome.PENDING).order_by("pk"):
        if action.kind in ACTION_KINDS:
            open_actions.append(action)
        elif not action.sent_at:  # A newer web process asked for it during an upgrade.
            record_outcome(action, Outcome.SKIPPED, Code.UNKNOWN_KIND, "This worker does not know that kind of action.")
    sent = [action for action in open_actions if action.sent_at]
    volumes = partial(list_volumes, gate.client)
    with suppress(Unreachable, Throttled):  # Recorded already. More requests would fare no better.
        if not unseen or (not no_members and cluster.members.exists()):  # Members may be readable when pods are not.
            _resolve_unanswered(gate, cluster, sent)
        for action in open_actions:
            if action.sent_at:
                continue
            if action.action_kind is UNTAINT:
                _lift(gate, cluster, action, no_members)
            elif unseen or not _is_in_flight(gate, action):
                attempt = Delete(action, volumes)
                gate.carry_out(attempt, unseen)
                if not unseen:
                    _store_objections(attempt)

        taints = plan.plan_taints(gate, cluster, policy) if not cluster.duplicate_of_id else []
        findings = [] if unseen else plan.deletable(cluster, policy)
        # Cleanups all start within `_CLEANUP_SECONDS`, so one list of volumes is fresh enough for them.
        listed = cache(volumes)
        cleanups = list(plan.plan_cleanups(cluster, findings, policy, listed))
        gate.keep_tries({each.key for each in taints} | {each.key for each in cleanups})
        _change_taints(gate, taints, policy, no_members)
        _clean_up(gate, cleanups, policy)
        cached = snapshot.of(VOLUMES) if snapshot else None
        _check_ahead(gate, findings, policy, listed if cached is None else lambda: list(cached.values()))
    if sent:
        too_old = unanswered(cluster.pk).filter(sent_at__lte=timezone.now() - _ABANDONED_AFTER)
        abandon(too_old, "We have not been able to look for an hour")


def _resolve_unanswered(gate: Gate, cluster: Cluster, actions: list[Action]) -> None:
    """For requests whose outcome a crash or a lost answer kept from us."""
    for action in actions:
        try:
            gate.check_identity(cluster)
            found = live.get(gate.client, resource_of(action), action.namespace, action.name)
        except Unreachable:
            raise
        except KubeError as error:
            gate.honor_retry_after(error)
            continue
        answered = action.code == Code.SERVER_ERROR
        waited = timezone.now() - (action.sent_at or action.at)
        with transaction.atomic():
            # The worker that sent it may have woken up and stored what it was told.
            if not Action.objects.select_for_update().filter(pk=action.pk, outcome=Outcome.PENDING).exists():
                continue
            if action.action_kind.took_effect(found.value if found else None, action.uid):
                reason = f"{sentence(action.motive)} The answer was lost, but the change is there."
                record_outcome(action, Outcome.DONE, Code.ANSWER_LOST, reason)
            elif answered and waited > _ANSWERED_FOR:
                record_outcome(action, Outcome.FAILED, Code.SERVER_ERROR, action.reason)
            elif waited > _UNANSWERED_FOR:
                _give_up_waiting(action)


def _give_up_waiting(action: Action) -> None:
    # A rule or a hold asks again by itself. A person's request would be lost with the worker that was to send it.
    if not action.cause and action.tries < _MAX_TRIES:
        Action.objects.filter(pk=action.pk).update(sent_at=None, tries=action.tries + 1)
    else:
        record_outcome(action, Outcome.FAILED, Code.NO_ANSWER, "No answer came, and nothing changed.")


def _lift(gate: Gate, hub: Cluster, action: Action, unreadable: Objection | None) -> None:
    if hub.members_read_at and hub.members_read_at < action.at:
        return  # A link that was changed with the request applies from the next poll.
    if action.code == Code.PAUSED and Policy.current().paused:
        return  # It was stored to wait for the end of the pause.
    who = {"hub": hub, "flavor": action.flavor, "namespace": action.namespace, "name": action.name}
    if not _is_in_flight(gate, action):
        gate.carry_out(LiftTaint(action, Member.objects.filter(**who).first() or Member(**who), None), unreadable)


def _change_taints(
    gate: Gate, planned: list[plan.PlannedAction[SetTaint]], policy: Policy, unreadable: Objection | None
) -> None:
    deadline = time.monotonic() + policy.stale_after.total_seconds() / 3  # Or the hub's verdicts would go stale.
    for step in planned:
        if time.monotonic() > deadline:
            return
        attempt = step.attempt
        if _may_try(gate, step):
            row = _try(gate, step, policy, unreadable)
            if attempt.effect and row and row.outcome == Outcome.WOULD:
                gate.dry_run_taints.add(attempt.member.pk)
            else:
                gate.dry_run_taints.discard(attempt.member.pk)


def _clean_up(gate: Gate, planned: list[plan.PlannedAction[Delete]], policy: Policy) -> None:
    deadline = time.monotonic() + _CLEANUP_SECONDS
    # Whatever has waited longest goes first, or a long list's end would never be reached.
    uids = (each.attempt.action.uid for each in planned)
    gate.tried_at = {uid: gate.tried_at.get(uid, -float("inf")) for uid in uids}
    for step in sorted(planned, key=lambda each: gate.tried_at[each.attempt.action.uid]):
        if time.monotonic() > deadline:
            return
        if _may_try(gate, step) and _try(gate, step, policy):
            uid = step.attempt.action.uid
            gate.tried_at[uid] = gate.checked_at[uid] = time.monotonic()
            _store_objections(step.attempt)


def _check_ahead(gate: Gate, findings: list[Finding], policy: Policy, volumes: Volumes) -> None:
    """Runs the live checks for what is not being deleted yet, so that previews know what they would find."""
    gate.checked_at = {each.uid: gate.checked_at.get(each.uid, -float("inf")) for each in findings}
    began = time.monotonic()
    for finding in sorted(findings, key=lambda each: gate.checked_at[each.uid]):
        if time.monotonic() > began + _CLEANUP_SECONDS:
            return
        if began - gate.checked_at[finding.uid] > (_POLLS_BETWEEN_CHECKS - 0.5) * policy.poll_seconds:
            objections, error = gate.check(plan.delete_of(finding, volumes))
            gate.checked_at[finding.uid] = time.monotonic()
            refusals = [each for each in plan.objections_to(finding) if each.code in REFUSALS]
            if (found := msgspec.to_builtins([*objections, *refusals])) != finding.objections:
                Finding.objects.filter(cluster=finding.cluster_id, uid=finding.uid).update(objections=found)
            if isinstance(error, Unreachable):
                raise error


def _store_objections(attempt: Delete) -> None:
    """Tell the object's finding what came of a try."""
    action = attempt.action
    refusal = [Objection(Code(action.code), action.reason)] if action.code in REFUSALS else []
    Finding.objects.filter(cluster=action.target_id, uid=action.uid, deletable=True).update(
        objections=msgspec.to_builtins([*(attempt.objections or ()), *refusal]),
        held_back=action.reason if action.outcome in (Outcome.SKIPPED, Outcome.FAILED) else "",
    )


def _may_try(gate: Gate, step: plan.PlannedAction[plan.A]) -> bool:
    return gate.next_try(step.key) <= time.monotonic() and not _is_in_flight(gate, step.attempt.action)


def _try(gate: Gate, step: plan.PlannedAction[plan.A], policy: Policy, known: Objection | None = None) -> Action | None:
    action = step.attempt.action
    try:
        row = gate.carry_out(step.attempt, known)
    except Unreachable:
        if action.outcome != Outcome.PENDING:  # Else it is in flight, which keeps the next try waiting.
            gate.note_try(step.key, action, policy)
        raise
    gate.note_try(step.key, row, policy)
    return row


def _is_in_flight(gate: Gate, action: Action) -> bool:
    kinds = [kind.name for kind in ACTION_KINDS.values() if kind.subject == action.action_kind.subject]
    same = {"flavor": action.flavor, "namespace": action.namespace, "name": action.name}
    return unanswered(gate.cluster_id).filter(kind__in=kinds, **same).exists()
