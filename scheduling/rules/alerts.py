"""The alert rules. Each evaluation finds the conditions that hold now, times them, and says which fire or resolve."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct
from msgspec import field as stored_as
from msgspec.structs import replace

from scheduling.rules.losses import Ending, Outcome
from scheduling.rules.readiness import Check, State
from scheduling.rules.text import pluralize

WELL_AFTER = timedelta(minutes=5)
LEAK_AFTER = timedelta(minutes=5)
OVERRIDE_WARNING = timedelta(minutes=15)
MAX_GAP = timedelta(seconds=30)  # Between two evaluations. After a longer one we were not watching.
# Past this many messages of one kind in the window, the rest share one message a minute.
MAX_SEPARATE_MESSAGES, GROUP_WINDOW, GROUP_INTERVAL = 5, timedelta(minutes=10), timedelta(minutes=1)
_MAX_LINES = 100
_RETRIES_END = timedelta(hours=1)  # The gate tries a standing cause again and again, and that is no news.
_AT_ONCE = timedelta(0)
_UNKNOWN_ENDING = "We no longer have a record of a loss, and cannot tell whether its nodes came back."


class AlertKind(StrEnum):
    NOT_READY = "not_ready"
    UNKNOWN = "unknown"
    CANNOT_SEE = "cannot_see"
    LOSS = "loss"
    LEAK = "leak"
    ACTION_FAILED = "action_failed"
    CAPPED = "capped"
    RECOVERED = "recovered"
    ACTION_DONE = "action_done"
    OVERRIDE_ENDING = "override_ending"
    WAITING = "waiting"
    HEADROOM = "headroom"
    TEST = "test"


_LOSS_RECOVERIES = {
    Outcome.RETURNED: "Lost nodes are back: {}",
    Outcome.DISMISSED: "Loss dismissed: {}",
    Outcome.EXPIRED: "Still lost, but nothing has needed it for a day: {}",
}
NOTICES = (AlertKind.ACTION_DONE, AlertKind.OVERRIDE_ENDING, AlertKind.WAITING, AlertKind.HEADROOM)


@dataclass(frozen=True, slots=True)
class AlertRule:
    title: str  # `{}` is a cluster's name, or "7 clusters".
    recovery: str = ""  # Empty where there is nothing to recover from.
    due_after: timedelta = _AT_ONCE
    over_after: timedelta = WELL_AFTER


RULES = {
    AlertKind.NOT_READY: AlertRule("Not ready: {}", "Well again: {}", timedelta(minutes=3)),
    AlertKind.UNKNOWN: AlertRule("State unknown: {}", "Seen and well again: {}", timedelta(minutes=10)),
    AlertKind.CANNOT_SEE: AlertRule("Schedwatch cannot see {}", "Schedwatch can see again", timedelta(minutes=10)),
    AlertKind.LOSS: AlertRule("A zone or all GPU nodes lost: {}", "The loss is closed: {}"),
    AlertKind.LEAK: AlertRule("A reservation leak persists: {}", "The leak is gone: {}", LEAK_AFTER),
    AlertKind.ACTION_FAILED: AlertRule("An action failed: {}", over_after=_RETRIES_END),
    AlertKind.CAPPED: AlertRule("A cap holds an action back: {}", over_after=_RETRIES_END),
    AlertKind.ACTION_DONE: AlertRule("Action done: {}", over_after=_AT_ONCE),
    AlertKind.OVERRIDE_ENDING: AlertRule("An override is about to end: {}", over_after=_AT_ONCE),
    # A workload that goes on to another cause is no news.
    AlertKind.WAITING: AlertRule("A workload is waiting: {}", over_after=timedelta(hours=1)),
    # Nor is a pool that fills at every day's peak, or for the length of a rollout.
    AlertKind.HEADROOM: AlertRule(
        "A pool is short of room: {}", due_after=timedelta(minutes=15), over_after=timedelta(days=7)
    ),
}


@dataclass(frozen=True, slots=True)
class Leak:
    count: int
    oldest: datetime
    example: str


@dataclass(frozen=True, slots=True)
class ClusterHealth:
    """One real cluster."""

    id: int
    name: str
    state: State
    reason: str = ""
    losses: Sequence[Check] = ()
    leak: Leak | None = None
    sees_leaks: bool = True
    silence: str = ""  # Who silenced it and why.
    code: str = ""  # Of its worst check.
    ended_losses: Mapping[str, Ending] = field(default_factory=dict)  # By zone, which is empty for the GPUs.


@dataclass(frozen=True, slots=True)
class AlertCondition:
    """Something that is true now, and fires an alert if it lasts."""

    kind: AlertKind
    cluster_id: int | None
    name: str
    reason: str
    path: str  # Of its page.
    subject: str = ""  # Tells it from others of its kind in the cluster.
    silence: str = ""
    can_fire: bool = True  # If not, it is timed but stays pending.
    code: str = ""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.cluster_id} {self.subject}"


class ActiveAlert(Struct, frozen=True):
    """An alert that is pending, or firing once it has an incident."""

    kind: AlertKind
    cluster_id: int | None
    name: str
    seen_for: timedelta = _AT_ONCE
    gone_for: timedelta | None = None
    incident: str = ""  # Set once it fires. Alerts that shared a message share it.
    silence: str = ""  # Set if it fired under a silence, and so was only listed.


class AlertState(Struct, frozen=True):
    at: datetime | None = None
    active: dict[str, ActiveAlert] = stored_as(default={}, name="troubles")
    sent: dict[str, list[datetime]] = {}  # By kind and channels.
    endings: dict[str, list[Ending | None]] = {}  # Of an open incident's losses that are over. None if we cannot say.
    shared: dict[str, str] = {}  # What each incident of several alerts was about, as in "7 clusters".


@dataclass(frozen=True, slots=True)
class Notification:
    kind: AlertKind
    cluster_id: int | None
    title: str
    reason: str
    path: str
    incident: str
    silence: str = ""
    code: str = ""
    channels: tuple[str, ...] = ()  # As its routes say. A recovery has none, and goes where its alert went.


Router = Callable[[AlertCondition], tuple[str, ...]]


@dataclass(slots=True)
class _Evaluation:
    now: datetime
    active: dict[str, ActiveAlert]
    sent: dict[str, list[datetime]]
    shared: dict[str, str]
    endings: dict[str, list[Ending | None]]
    events: list[Notification] = field(default_factory=list)


def advance(
    memory: AlertState,
    fleet: Sequence[ClusterHealth],
    others: Iterable[AlertCondition],
    now: datetime,
    route: Router = lambda _: (),
) -> tuple[AlertState, list[Notification]]:
    """`others` are the conditions that do not come from a cluster's health: actions, overrides, waits, pools."""
    clusters = {cluster.id: cluster for cluster in fleet}
    conditions = {condition.key: condition for condition in (*_health_conditions(fleet, now), *others)}
    active, over = _timed(memory, conditions, clusters, now)
    sent = {kind: [at for at in times if now - at < GROUP_WINDOW] for kind, times in memory.sent.items()}
    this = _Evaluation(now, active, sent, dict(memory.shared), dict(memory.endings))
    _close(this, over, clusters)
    for kind, due in _due(active, conditions).items():
        # A storm in one group must not delay another's page, nor share a message with it.
        by_channels = defaultdict(list)
        for condition in due:
            by_channels[route(condition)].append(condition)
        for channels, routed in by_channels.items():
            _fire(this, kind, routed, channels)
    return AlertState(now, this.active, this.sent, this.endings, this.shared), this.events


def is_firing(memory: AlertState, condition: AlertCondition) -> bool:
    alert = memory.active[condition.key]
    return bool(alert.incident) and (not alert.silence or bool(condition.silence))


def is_ending(starts_at: datetime, expires_at: datetime, now: datetime) -> bool:
    """Whoever places an override for less than the warning needs none."""
    return starts_at < expires_at - OVERRIDE_WARNING <= now < expires_at


def _health_conditions(fleet: Sequence[ClusterHealth], now: datetime) -> Iterator[AlertCondition]:
    for each in fleet:
        who, path = (each.id, each.name), f"/clusters/{each.id}/"
        if each.state in (State.NOT_READY, State.UNKNOWN):
            yield AlertCondition(AlertKind(each.state), *who, each.reason, path, silence=each.silence, code=each.code)
        if each.state is State.UNKNOWN:
            continue  # Its losses and findings are old.
        for loss in each.losses:
            subject = f"{loss.code} {loss.subject}"
            yield AlertCondition(AlertKind.LOSS, *who, loss.detail, path, subject, each.silence, code=loss.code or "")
        if each.leak and each.sees_leaks:
            reason = f"{pluralize(each.leak.count, 'finding')}. The oldest: {each.leak.example}"
            # Short leaks that overlap are not one that persists.
            can_fire = now - each.leak.oldest >= LEAK_AFTER
            yield AlertCondition(AlertKind.LEAK, *who, reason, path, silence=each.silence, can_fire=can_fire)
    unseen = [each for each in fleet if each.state is State.UNKNOWN]
    if 2 * len(unseen) > len(fleet):
        name = f"{len(unseen)} of {pluralize(len(fleet), 'cluster')}"
        reason = _listed([f"{each.name}: {each.reason}" for each in unseen])
        silence = unseen[0].silence if all(each.silence for each in unseen) else ""
        yield AlertCondition(AlertKind.CANNOT_SEE, None, name, reason, "/?state=unknown", silence=silence)


def _timed(
    memory: AlertState, conditions: Mapping[str, AlertCondition], clusters: Mapping[int, ClusterHealth], now: datetime
) -> tuple[dict[str, ActiveAlert], dict[str, ActiveAlert]]:
    """The alerts that stay active, and the firing ones that have resolved."""
    step = max(now - (memory.at or now), _AT_ONCE)
    active = {
        key: ActiveAlert(condition.kind, condition.cluster_id, condition.name) for key, condition in conditions.items()
    }
    over = {}
    for key, alert in memory.active.items():
        if step > MAX_GAP:
            active[key] = replace(alert, seen_for=_AT_ONCE, gone_for=None)
        elif key in conditions:
            active[key] = replace(alert, seen_for=alert.seen_for + step, gone_for=None)
        elif _cannot_tell(alert.kind, clusters.get(alert.cluster_id or 0)):
            active[key] = replace(alert, gone_for=None)
        elif alert.incident:
            gone_for = _AT_ONCE if alert.gone_for is None else alert.gone_for + step
            if gone_for >= RULES[alert.kind].over_after:
                over[key] = alert
            else:
                active[key] = replace(alert, seen_for=_AT_ONCE, gone_for=gone_for)
    return active, over


def _cannot_tell(kind: AlertKind, cluster: ClusterHealth | None) -> bool:
    """Whether a missing condition proves nothing. Its timer then waits, so a cluster that flaps still alerts."""
    if cluster is None or not RULES[kind].recovery:
        return False
    if kind is AlertKind.LEAK:
        return cluster.state is State.UNKNOWN or not cluster.sees_leaks
    return cluster.state in (State.NOT_READY, State.UNKNOWN)


def _due(
    active: Mapping[str, ActiveAlert], conditions: Mapping[str, AlertCondition]
) -> dict[AlertKind, list[AlertCondition]]:
    paged = [each for each in active.values() if each.incident and not each.silence]
    blind = AlertKind.CANNOT_SEE in {condition.kind for condition in conditions.values()} | {
        each.kind for each in paged
    }
    down = {each.cluster_id for each in paged if each.kind is AlertKind.NOT_READY}
    due = defaultdict(list)
    for key, condition in conditions.items():
        alert = active[key]
        pending = not alert.incident or (alert.silence and not condition.silence)
        # Nodes that come back one by one from an outage leave a zone lost for a while.
        already_down = condition.kind in (AlertKind.UNKNOWN, AlertKind.LOSS) and condition.cluster_id in down
        covered = already_down or (blind and condition.kind is AlertKind.UNKNOWN)
        if pending and condition.can_fire and not covered and alert.seen_for >= RULES[condition.kind].due_after:
            due[condition.kind].append(condition)
    return due


def _fire(this: _Evaluation, kind: AlertKind, due: list[AlertCondition], channels: tuple[str, ...]) -> None:
    for condition in due:
        if condition.silence:
            _open(this, [condition], channels)
    unsilenced = [condition for condition in due if not condition.silence]
    sent = this.sent.setdefault(" ".join((kind, *channels)), [])
    if len(sent) + len(unsilenced) <= MAX_SEPARATE_MESSAGES:
        messages = [[condition] for condition in unsilenced]
    else:
        messages = [unsilenced] if unsilenced and (not sent or this.now - sent[-1] >= GROUP_INTERVAL) else []
    for conditions in messages:
        _open(this, conditions, channels)
        sent.append(this.now)


def _open(this: _Evaluation, conditions: list[AlertCondition], channels: tuple[str, ...]) -> None:
    first = conditions[0]
    incident = blake2b(f"{first.key} {this.now}".encode(), digest_size=12).hexdigest()
    for condition in conditions:
        this.active[condition.key] = replace(this.active[condition.key], incident=incident, silence=condition.silence)
    cluster_id, name, reason, path = first.cluster_id, first.name, first.reason, first.path
    if len(conditions) > 1:
        reason, path = _listed([f"{condition.name}: {condition.reason}" for condition in conditions]), ""
    if len(clusters := {condition.cluster_id for condition in conditions}) > 1:
        cluster_id, name = None, pluralize(len(clusters), "cluster")
        this.shared[incident] = name
    title = RULES[first.kind].title.format(name)
    code = first.code if all(condition.code == first.code for condition in conditions) else ""
    this.events.append(
        Notification(first.kind, cluster_id, title, reason, path, incident, first.silence, code, channels)
    )


def _close(this: _Evaluation, over: dict[str, ActiveAlert], clusters: Mapping[int, ClusterHealth]) -> None:
    """An incident ends with the last of its alerts. Its recovery goes where its alert went, silenced or not."""
    going_on = {alert.incident for alert in this.active.values()}
    for key, each in over.items():
        if each.kind is AlertKind.LOSS:
            this.endings[each.incident] = [*this.endings.get(each.incident, ()), _ending(key, each, clusters)]
    for incident, last in {each.incident: each for each in over.values() if each.incident not in going_on}.items():
        several = this.shared.pop(incident, "")
        if not RULES[last.kind].recovery:
            continue
        cluster_id = None if several else last.cluster_id
        title = RULES[last.kind].recovery.format(several or last.name)
        reason = f"The trouble has been gone for {WELL_AFTER.seconds // 60} minutes."
        code = ""
        if endings := this.endings.pop(incident, None):
            outcomes = {each and each.outcome for each in endings}
            if len(outcomes) == 1 and (outcome := outcomes.pop()):
                title, code = _LOSS_RECOVERIES[outcome].format(several or last.name), outcome
            reason = _listed([each.message if each else _UNKNOWN_ENDING for each in endings])
        if cluster := clusters.get(cluster_id or 0):
            who = "The cluster" if endings else "It"
            reason = f"{reason} {who} is {cluster.state.replace('_', ' ')} now. {cluster.reason}".strip()
        elif cluster_id:
            title, reason = f"No longer watched: {last.name}", "It has left the fleet, so its alert is closed."
        path = f"/clusters/{cluster_id}/" if cluster_id else "/"
        this.events.append(
            Notification(AlertKind.RECOVERED, cluster_id, title, reason, path, incident, last.silence, code)
        )


def _ending(key: str, alert: ActiveAlert, clusters: Mapping[int, ClusterHealth]) -> Ending | None:
    cluster, zone = clusters.get(alert.cluster_id or 0), key.rpartition(" ")[2]
    ending = cluster.ended_losses.get(zone) if cluster else None
    return ending and replace(ending, message=f"{alert.name}: {ending.message}")


def _listed(lines: list[str]) -> str:
    more = [f"And {len(lines) - _MAX_LINES:,} more."] * (len(lines) > _MAX_LINES)
    return "\n".join([*lines[:_MAX_LINES], *more])
