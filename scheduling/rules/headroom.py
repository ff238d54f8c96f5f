"""How much room each pool of nodes has left, and when it will be full at the last weeks' trend."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median, quantiles

from msgspec import Struct

from scheduling.kinds.common.quantities import Amounts
from scheduling.rules.node_health import is_for_workloads
from scheduling.rules.text import pluralize
from scheduling.rules.usage import Capacity, ClusterUsage, NodeUsage, capacity
from scheduling.rules.usage_fields import POOL_LABELS, headline, pool_of

DAYS_KEPT = 28
MIN_COMPARISONS = 14  # Of a day with the same day a week before. Without gaps, that takes three weeks.
MAX_FORECAST_DAYS = 180
MAX_RESIZED_DAYS = 3  # An upgrade changes the number of nodes on a day or two, and an autoscaler on most.
WARNING_DAYS = 14
WARNING_PERCENT = 10
RESOURCE_NAMES = {"cpu": "cpu", "memory": "memory", "gpus": "GPUs", "pods": "pod slots"}
_WEEK = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class PoolUsage:
    selector: str  # Matches its nodes. Empty if no one selector does.
    node_count: int
    capacity: Capacity


class Day(Struct, frozen=True, array_like=True):
    """The extremes of one day, in UTC."""

    used: Amounts
    room: Amounts  # Used and free together, which is where the pool is full.
    fewest_nodes: int
    most_nodes: int


History = dict[date, Day]


@dataclass(frozen=True, slots=True)
class Headroom:
    headroom_percent: float | None  # Of the resource that has least left. None if the pool has no resources.
    scarcest: str
    days_until_full: int | None
    trend: str  # A sentence: what runs out and when, or why the samples do not say.
    warning_code: str = ""
    warning: str = ""


def usage_by_pool(cluster_usage: ClusterUsage) -> dict[str, PoolUsage]:
    """Nodes without a pool label make up the pool with no name."""
    members: defaultdict[str, list[NodeUsage]] = defaultdict(list)
    labels: defaultdict[str, set[str]] = defaultdict(set)
    for node_usage in cluster_usage.nodes.values():
        if not node_usage.virtual:
            label, name = pool_of(node_usage.node)
            members[name].append(node_usage)
            labels[name].add(label)
    in_use = set().union(*labels.values())
    pools = {}
    for name, nodes in members.items():
        # A control-plane node of the workers' instance type gives them no room.
        counted = [each for each in nodes if is_for_workloads(each.node)] or nodes
        alone = replace(cluster_usage, nodes={each.node.name: each for each in counted})
        pools[name] = PoolUsage(_selector(name, labels[name], in_use), len(counted), capacity(alone))
    return pools


def _selector(name: str, labels: set[str], in_use: set[str]) -> str:
    if not name or len(labels) > 1:
        return ""
    (label,) = labels
    # A pool that goes by its instance type must not take in the named pools of that type.
    return ",".join(
        [f"{label}={name}", *(f"!{each}" for each in POOL_LABELS[: POOL_LABELS.index(label)] if each in in_use)]
    )


def with_sample(history: History, pool: PoolUsage, today: date) -> History:
    used, free = _tracked(pool.capacity.used), _tracked(pool.capacity.free)
    day = Day(used, {name: used[name] + free[name] for name in used}, pool.node_count, pool.node_count)
    if earlier := history.get(today):
        day = Day(
            _highest(earlier.used, day.used),
            _highest(earlier.room, day.room),
            min(earlier.fewest_nodes, pool.node_count),
            max(earlier.most_nodes, pool.node_count),
        )
    return {at: each for at, each in history.items() if 0 < (today - at).days <= DAYS_KEPT} | {today: day}


def judge_headroom(pool: PoolUsage, history: History, today: date, *, autoscaled: bool) -> Headroom:
    """`history` includes today. A pool that an autoscaler may grow is meant to run full, and gets no warning."""
    free = _tracked(pool.capacity.free)
    shares = {name: 100 * free[name] / whole for name, whole in _tracked(pool.capacity.allocatable).items() if whole}
    scarcest = min(shares, key=shares.__getitem__, default="")
    if sum(day.fewest_nodes != day.most_nodes for day in history.values()) > MAX_RESIZED_DAYS:
        return Headroom(
            shares.get(scarcest), scarcest, None, "Its number of nodes keeps changing, so it has no fixed limit."
        )
    days, trend = _forecast(history, today)
    headroom = Headroom(shares.get(scarcest), scarcest, days, trend)
    if autoscaled:
        return replace(headroom, trend=f"{trend} An autoscaler may add nodes.")
    # GPUs are bought to be used up, and Pending tells of the pods that wait for them.
    percent, name = min(((share, name) for name, share in shares.items() if name != "gpus"), default=(100, ""))
    if percent < WARNING_PERCENT:
        return replace(
            headroom, warning_code="low", warning=f"It has {int(percent)}% of its {RESOURCE_NAMES[name]} free."
        )
    if days is not None and days <= WARNING_DAYS:
        return replace(headroom, warning_code="filling", warning=trend)
    return headroom


def _forecast(history: History, today: date) -> tuple[int | None, str]:
    """Compares each day's peak with that of a week before, so that quiet weekends are no trend."""
    pairs = [(history[at - _WEEK], history[at]) for at in sorted(history) if at < today and at - _WEEK in history]
    if len(pairs) < MIN_COMPARISONS:
        return None, f"A trend needs three weeks of samples, and it has {pluralize(len(history), 'day')}."
    last_week = [day for at, day in history.items() if today - at <= _WEEK]
    # With yesterday's, so that a node which is out for a few hours does not move the date.
    room = _highest(history[today].room, history.get(today - timedelta(days=1), history[today]).room)
    left = {}
    for name in RESOURCE_NAMES:
        rises = [after.used[name] - before.used[name] for before, after in pairs]
        weekly = median(rises)
        # One jump, or noise, lifts only some of the comparisons.
        if weekly > 0 and quantiles(rises, n=3)[0] >= weekly / 3:
            left[name] = int(7 * max(0, room[name] - max(day.used[name] for day in last_week)) / weekly)
    if not left:
        return None, "Its requests show no steady growth."
    name = min(left, key=left.__getitem__)
    if left[name] > MAX_FORECAST_DAYS:
        return None, f"It grows, but is not full within {MAX_FORECAST_DAYS} days."
    when = f"in about {pluralize(left[name], 'day')}" if left[name] else "within a day"
    return left[name], f"At the last weeks' trend, it runs out of {RESOURCE_NAMES[name]} {when}."


def _tracked(amounts: Amounts) -> Amounts:
    return headline(amounts) | {"pods": amounts.get("pods", 0)}


def _highest(one: Mapping[str, int], other: Mapping[str, int]) -> Amounts:
    return {name: max(amount, other[name]) for name, amount in one.items()}
