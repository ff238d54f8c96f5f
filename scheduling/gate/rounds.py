"""One round of the gate for one cluster: settle what was left open, then do what was asked, then what is due."""

import time
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial

from django.db import transaction
from django.utils import timezone

from scheduling.gate import deletes, due, taints
from scheduling.gate.ledger import abandon, settle
from scheduling.gate.passage import Gate, Throttled
from scheduling.gate.permits import unsettled
from scheduling.kube.errors import KubeError, Unreachable
from scheduling.models import Action, Cluster, Finding, Outcome, Policy
from scheduling.rules.words import sentence

# A request whose effect we cannot see may still be on its way for this long. One that was answered has less far to go.
_UNANSWERED_FOR = timedelta(seconds=30)
_ANSWERED_FOR = timedelta(seconds=5)
_ABANDONED_AFTER = timedelta(hours=1)  # By then it no longer counts toward the cap on deletes.
_MOST_TRIES = 3
_ROUND_SECONDS = 1  # What is left waits for the next poll, so that no person waits behind a long list.


def carry_out_due(gate: Gate, cluster: Cluster, policy: Policy, *, blind: str, cleanup: bool, is_hub: bool) -> None:
    """`blind` says why the cluster cannot be trusted now. `cleanup` and `is_hub` say which chores it may have."""
    open_actions = list(Action.objects.filter(target=cluster, outcome=Outcome.PENDING).order_by("pk"))
    sent = [action for action in open_actions if action.sent_at]
    asked = [action for action in open_actions if not action.sent_at]
    if blind:
        for action in asked:
            gate.decline(action, Outcome.SKIPPED, f"Nothing is deleted while we cannot see the cluster: {blind}")
    volumes = partial(deletes.list_volumes, gate.client)
    with suppress(Unreachable, Throttled):  # Recorded already. More requests would fare no better.
        if is_hub or not blind:  # A hub's members may be readable when its nodes and pods are not.
            _settle_open(gate, cluster, sent)
        if not blind:
            for action in asked:
                if not _is_in_flight(gate, action):
                    gate.carry_out(deletes.Delete(action, volumes))
        changes = due.taint_changes(gate, cluster, policy) if is_hub else []
        # Cleanups all start within `_ROUND_SECONDS`, so one list of volumes is fresh enough for them.
        cleanups = list(due.cleanups(cluster, policy, cache(volumes))) if cleanup else []
        gate.keep_tries({each.key for each in changes} | {each.key for each in cleanups})
        _change_taints(gate, changes, policy)
        _clean_up(gate, cleanups, policy)
    if sent:
        too_old = unsettled(cluster.pk).filter(sent_at__lte=timezone.now() - _ABANDONED_AFTER)
        abandon(too_old, "We have not been able to look for an hour")


def _settle_open(gate: Gate, cluster: Cluster, actions: list[Action]) -> None:
    """For requests whose outcome a crash or a lost answer kept from us."""
    for action in actions:
        try:
            gate.check_identity(cluster)
            applied = (deletes if action.kind in Action.DELETES else taints).took_effect(gate.client, action)
        except Unreachable:
            raise
        except KubeError as error:
            gate.heed(error)
            continue
        answered = action.reason != action.motive
        waited = timezone.now() - (action.sent_at or action.at)
        with transaction.atomic():
            # The worker that sent it may have woken up and stored what it was told.
            if not Action.objects.select_for_update().filter(pk=action.pk, outcome=Outcome.PENDING).exists():
                continue
            if applied:
                settle(action, Outcome.DONE, f"{sentence(action.motive)} The answer was lost, but the change is there.")
            elif waited > (_ANSWERED_FOR if answered else _UNANSWERED_FOR):
                _give_up_waiting(action, answered=answered)


def _give_up_waiting(action: Action, *, answered: bool) -> None:
    # A rule or a hold asks again by itself. A person's delete would be lost with the worker that was about to send it.
    if not answered and not action.cause and action.kind in Action.DELETES and action.tries < _MOST_TRIES:
        Action.objects.filter(pk=action.pk).update(sent_at=None, tries=action.tries + 1)
    else:
        settle(action, Outcome.FAILED, action.reason if answered else "No answer came, and nothing changed.")


def _change_taints(gate: Gate, changes: list[due.TaintChange], policy: Policy) -> None:
    deadline = time.monotonic() + policy.stale_after.total_seconds() / 3  # Or the hub's verdicts would go stale.
    for change in changes:
        if time.monotonic() > deadline:
            return
        attempt = change.attempt
        if _may_try(gate, change):
            row = _try(gate, change, policy)
            if attempt.effect and row and row.outcome == Outcome.WOULD:
                gate.pretended_taints.add(attempt.member.pk)
            else:
                gate.pretended_taints.discard(attempt.member.pk)


def _clean_up(gate: Gate, cleanups: list[due.Cleanup], policy: Policy) -> None:
    deadline = time.monotonic() + _ROUND_SECONDS
    # Whatever has waited longest goes first, or a long list's end would never be reached.
    for cleanup in sorted(cleanups, key=lambda each: gate.next_try(each.key)):
        if time.monotonic() > deadline:
            return
        if _may_try(gate, cleanup) and (row := _try(gate, cleanup, policy)):
            held_back = cleanup.attempt.action.reason if row.outcome in (Outcome.SKIPPED, Outcome.FAILED) else ""
            Finding.objects.filter(pk=cleanup.finding.pk).exclude(held_back=held_back).update(held_back=held_back)


def _may_try(gate: Gate, chore: due.TaintChange | due.Cleanup) -> bool:
    return gate.next_try(chore.key) <= time.monotonic() and not _is_in_flight(gate, chore.attempt.action)


def _try(gate: Gate, chore: due.TaintChange | due.Cleanup, policy: Policy) -> Action | None:
    try:
        row = gate.carry_out(chore.attempt)
    except Unreachable:
        if chore.attempt.action.outcome == Outcome.FAILED:  # Else it is in flight, which keeps the next try waiting.
            gate.note_try(chore.key, chore.attempt.action, policy)
        raise
    gate.note_try(chore.key, row, policy)
    return row


def _is_in_flight(gate: Gate, action: Action) -> bool:
    kinds = [action.kind] if action.kind in Action.DELETES else [Action.Kind.TAINT, Action.Kind.UNTAINT]
    same = {"flavor": action.flavor, "namespace": action.namespace, "name": action.name}
    return unsettled(gate.cluster_id).filter(kind__in=kinds, **same).exists()
