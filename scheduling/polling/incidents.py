"""Opens, dates and ends a cluster's incidents. A poll that changes nothing makes no query here."""

from datetime import datetime, timedelta

from scheduling.models import Cluster, Event, Incident, Policy
from scheduling.rules.readiness import Readiness, State

# A cluster that is degraded for less than this before or after an outage is having the same incident.
BRIEFLY = timedelta(minutes=10)
# With no evidence either way, the same trouble on both sides of a shorter gap in our polls has gone on through it.
_MAX_BRIDGED_GAP = timedelta(hours=1)
_WORST_FIRST = list(State)


def follow(cluster: Cluster, readiness: Readiness, policy: Policy, now: datetime, *, after_gap: bool) -> datetime:
    """Call it while the cluster still has its last verdict. Returns when the state of the new one began."""
    state, before, since = readiness.state, State(cluster.judged_state), cluster.state_since
    if state is State.READY and (before is State.READY or since is None):
        return now if after_gap or since is None else since
    new_loss = bool(readiness.losses) and not cluster.losses
    lingers = state is State.DEGRADED and since and cluster.judged_at and cluster.judged_at < since + BRIEFLY <= now
    if state is before and since and not (after_gap or new_loss or lingers):
        return since

    last = cluster.incidents.order_by("-began_at", "-pk").first()
    current = last if last and last.ended_at is None else None
    goes_on = state is before and (not after_gap or _went_on(cluster, readiness, now))
    if goes_on and since:
        began = since
    elif after_gap or before is State.UNKNOWN:
        began = since = _unseen_start(cluster, readiness, current, now)
    else:
        began, since = _first_signs(cluster, readiness, policy, now), now
    if goes_on and new_loss:
        began = now

    if current and state is State.READY:
        _end(current, now, unseen=after_gap or (before is State.UNKNOWN and current.state != State.UNKNOWN))
    elif current and state is before and not goes_on:
        _end(current, began, unseen=True)
    elif current and _is_another(current, state, began, now, new_loss=new_loss):
        _end(current, began, unseen=False)
    elif last and not current and state is not State.READY and cluster.taint_due_since and not after_gap:
        last.ended_at, last.end_unseen = None, False  # A relapse before the gate has opened again.
        last.save(update_fields=["ended_at", "end_unseen"])

    if state is not State.READY and not cluster.duplicate_of_id:
        if last and last.ended_at is None:
            _worsen(last, readiness, new_loss=new_loss)
        else:
            _open(cluster, readiness, max(began, last.ended_at) if last and last.ended_at else began, now)
    return since


def _went_on(cluster: Cluster, readiness: Readiness, now: datetime) -> bool:
    """Whether the state that we find after a gap has lasted through it."""
    if readiness.state is State.UNKNOWN:
        return True
    if cluster.judged_at is None:
        return False
    return readiness.onset <= cluster.judged_at if readiness.onset else now - cluster.judged_at <= _MAX_BRIDGED_GAP


def _unseen_start(cluster: Cluster, readiness: Readiness, current: Incident | None, now: datetime) -> datetime:
    """By the cluster's timestamps, but not before we last saw it in another state."""
    # The timestamps say when it got this bad, and not when it got better than it was.
    if readiness.onset is None or (readiness.state is State.DEGRADED and current and current.state != State.DEGRADED):
        return now
    if cluster.judged_state != State.UNKNOWN:
        earliest = cluster.judged_at
    else:
        earliest = current.began_at if current else cluster.state_since
    return max(readiness.onset, earliest or readiness.onset)


def _first_signs(cluster: Cluster, readiness: Readiness, policy: Policy, now: datetime) -> datetime:
    """Many checks wait before they believe what they see. Older signs are those of another trouble."""
    oldest = now - policy.of(cluster).stalled_after - BRIEFLY
    signs = [each.since for each in readiness.checks if each.state is readiness.state and each.since]
    began = min((each for each in signs if oldest <= each <= now), default=now)
    if readiness.onset and cluster.judged_state == State.READY and began <= (cluster.state_since or now):
        # The signs were there when we began to watch again, so they came while we did not.
        states = cluster.events.filter(category=Event.Category.STATE).values_list("kind", "at")
        unseen_since = next((at for kind, at in states[1:2] if kind == State.UNKNOWN), began)
        return min(began, max(readiness.onset, unseen_since))
    return began


def _is_another(current: Incident, state: State, began: datetime, now: datetime, *, new_loss: bool) -> bool:
    """An outage does not hide in weeks of being degraded, whether they come before it or after."""
    if current.state == State.DEGRADED:
        return (state is not State.DEGRADED or new_loss) and began - current.began_at > BRIEFLY
    return state is State.DEGRADED and now - began >= BRIEFLY


def _open(cluster: Cluster, readiness: Readiness, began: datetime, now: datetime) -> None:
    gate = cluster.gate_changes.first()
    closed_at = gate.at if gate and gate.accepting_work is False else None
    cluster.incidents.create(began_at=began, noticed_at=now, gate_closed_at=closed_at, **_description(readiness))


def _worsen(incident: Incident, readiness: Readiness, *, new_loss: bool) -> None:
    worse = _WORST_FIRST.index(readiness.state) < _WORST_FIRST.index(State(incident.state))
    if worse or (new_loss and incident.state == State.DEGRADED):
        Incident.objects.filter(pk=incident.pk).update(**_description(readiness))


def _description(readiness: Readiness) -> dict[str, str]:
    code = next((check.code for check in readiness.checks if check.state is readiness.state), None)
    return {"state": readiness.state.value, "cause": " ".join(readiness.reasons), "code": code or ""}


def _end(incident: Incident, at: datetime, *, unseen: bool) -> None:
    incident.ended_at, incident.end_unseen = max(at, incident.began_at), unseen
    incident.save(update_fields=["ended_at", "end_unseen"])
