"""Writing an action's outcome into the history."""

import logging

from django.db import transaction
from django.db.models import QuerySet

from scheduling.models import Action, Outcome, SearchDigest
from scheduling.rules.reasons import Code
from scheduling.rules.text import sentence

log = logging.getLogger(__name__)


def record_outcome(action: Action, outcome: Outcome, code: Code | None = None, reason: str = "") -> Action:
    """Store the outcome. A standing cause that ends as it did before adds to the earlier row, which is returned."""
    action.outcome, action.code = outcome, code or ""
    action.reason = sentence(reason) if reason else action.motive
    if outcome != Outcome.DONE:
        action.manifest = None
    with transaction.atomic():
        if earlier := _repeat_of(action):
            if outcome != Outcome.WOULD:  # Whoever has to fix it needs to know what is in the way now.
                if earlier.reason != action.reason:
                    SearchDigest.drop([earlier.pk])
                earlier.code, earlier.reason = action.code, action.reason
            earlier.sent_at = action.sent_at or earlier.sent_at
            earlier.tries, earlier.announced = earlier.tries + 1, action.announced
            earlier.save(update_fields=["code", "reason", "sent_at", "tries", "announced"])
            if action.pk:
                action.delete()
            return earlier
        action.save()
    fields = {"cluster": str(action.cluster), "action": action.summary, "outcome": outcome, "reason": action.reason}
    log.log(logging.WARNING if outcome == Outcome.FAILED else logging.INFO, "Action settled", extra=fields)
    return action


def abandon(actions: QuerySet[Action], why: str) -> None:
    """For requests that we can no longer ask about. A manifest stays, since its object may be gone."""
    actions.update(outcome=Outcome.FAILED, code=Code.OUTCOME_UNKNOWN, reason=f"{why}, so the outcome is unknown.")


def _repeat_of(action: Action) -> Action | None:
    if action.outcome == Outcome.DONE or not action.cause:
        return None
    rows = Action.objects.filter(cause=action.cause, cluster=action.cluster).exclude(pk=action.pk)
    # Adding to a row from before a success would leave the success as the last word.
    last_done = rows.filter(outcome=Outcome.DONE).values_list("pk", flat=True).first()
    same = rows.filter(outcome=action.outcome, pk__gt=last_done or 0)
    # Each reason to skip is worth a row. A failure's cause may change from try to try.
    return (same.filter(code=action.code, capped=action.capped) if action.outcome == Outcome.SKIPPED else same).first()
