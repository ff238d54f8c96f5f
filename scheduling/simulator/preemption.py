"""kube-scheduler's DefaultPreemption: which pods of lower priority make way for a pod that no node takes."""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice, takewhile
from operator import le, sub
from typing import NamedTuple

from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import flattened
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.filters.base import Excess
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.budgets import Budgets
from scheduling.simulator.state.nodesets import NodeSet, first, has, union

TieBreak = Callable[[int], int]  # Given how many equal options there are, it picks the index of one.

# The scheduler stops looking when it has so many candidates. Past 1,000 nodes it wants more, and starts by chance.
_ENOUGH_CANDIDATES = 100
_SCREEN_AFTER = 8  # Dry runs that failed. To find all nodes that are too small takes a pass over all pods.
_CRITICAL = 2_000_000_000  # From this priority on, the kubelet itself makes room for a pod.
PLACED_AT = datetime(9999, 1, 1, tzinfo=UTC)  # A placed replica is younger than any pod.


class Candidate(NamedTuple):
    """A node, and what it would cost to preempt there. The lowest wins."""

    # Violations of budgets, then of the victims: the highest priority, their sum, their number, and their age.
    cost: tuple[int, int, int, int, float]
    position: int
    victims: list[Pod]  # The pods first, then those that stand for replicas.
    replicas: list[PodSet]


def may_preempt(cycle: SchedulingCycle) -> bool:
    pod_set = cycle.pod_set
    if pod_set.skips_scheduler:
        return pod_set.spec.priority >= _CRITICAL
    if pod_set.modelled_gang:
        return False
    return pod_set.spec.preemption_policy != "Never" and pod_set.spec.priority > cycle.state.pods.lowest_priority


class Preemption:
    """For the replicas of one cycle. A node's dry run is kept until it is that node's turn, and then done again."""

    def __init__(self, cycle: SchedulingCycle, tie_break: TieBreak | None = None) -> None:
        self._cycle = cycle
        self._tie_break = tie_break
        self._priority = cycle.pod_set.spec.priority
        self._budgets = cycle.state.extension(Budgets)
        self._not_local = [each for each in cycle.filters if not each.node_local]
        self._kept: list[Candidate] = []  # In order.
        self._listed: NodeSet = 0  # Their nodes.
        self._hopeless: NodeSet = 0
        self._failures = 0
        self._too_small: NodeSet = 0
        self._last_first: bool | None = None if tie_break else False  # Of pods that are equally important.

    def choose(self) -> Candidate | None:
        """For the next replica."""
        if (chosen := self._choose()) is None and self._hopeless and self._not_local:
            self._hopeless = 0  # Replicas on other nodes may have changed their verdicts.
            chosen = self._choose()
        return chosen

    def any_candidate(self) -> Candidate | None:
        """Quicker, if it matters only whether there is one."""
        return next(self._dry_runs(self._potential()), None)

    def _potential(self) -> NodeSet:
        return self._cycle.among & ~union([self._too_small, *[each.unresolvable() for each in self._cycle.filters]])

    def _choose(self) -> Candidate | None:
        potential = self._potential()
        # What must go from these nodes depends on other nodes too, so their dry runs are not kept.
        changing = potential & union([~0 if each.rejection else each.blocked for each in self._not_local])
        steady = potential & ~changing
        wanted = _ENOUGH_CANDIDATES - (self._listed & steady).bit_count()
        for each in islice(self._dry_runs(steady & ~(self._listed | self._hopeless)), max(0, wanted)):
            self._keep(each)
        found = sorted(chain(islice(self._dry_runs(changing), _ENOUGH_CANDIDATES), self._best_kept(steady)))
        if not found:
            return self._choose() if steady & ~(self._listed | self._hopeless) else None
        equal = [each for each in found if each.cost == found[0].cost]
        chosen = equal[self._tie_break(len(equal)) if self._tie_break and len(equal) > 1 else 0]
        self._drop(chosen.position)
        return chosen

    def _best_kept(self, among: NodeSet) -> list[Candidate]:
        """The best one as it is now, and one that is its equal if a tie-break is to pick."""
        while best := next((each for each in self._kept if has(among, each.position)), None):
            rest = (each for each in self._kept if has(among, each.position)) if self._tie_break else [best]
            equal = list(takewhile(lambda each: each.cost == best.cost, rest))
            kept = equal[self._tie_break(len(equal))] if self._tie_break and len(equal) > 1 else best
            self._drop(kept.position)
            if now := next(self._dry_runs(1 << kept.position), None):
                self._keep(now)
                if now.cost == kept.cost:
                    return [now]
        return []

    def _keep(self, candidate: Candidate) -> None:
        insort(self._kept, candidate)
        self._listed |= 1 << candidate.position

    def _drop(self, position: int) -> None:
        if has(self._listed, position):
            del self._kept[next(index for index, each in enumerate(self._kept) if each.position == position)]
            self._listed ^= 1 << position

    def _dry_runs(self, nodes: NodeSet) -> Iterator[Candidate]:
        while nodes:
            checkpoint()
            position = first(nodes)
            nodes ^= 1 << position
            if candidate := self._dry_run(position):
                yield candidate
                continue
            self._hopeless |= 1 << position
            self._failures += 1
            if self._failures == _SCREEN_AFTER:
                self._too_small = self._cycle.state.too_small_to_preempt_on(
                    self._cycle.pod_set.requests, self._priority
                )
                self._hopeless |= self._too_small
                nodes &= ~self._too_small

    def _dry_run(self, position: int) -> Candidate | None:
        """Remove all pods of lower priority, and put back as many as can stay, the most important first."""
        state = self._cycle.state
        replicas = {
            id(pod := _stand_in(each, state.nodes[position].name)): (pod, each)
            for each in state.pods.replicas_on(position)
            if each.spec.priority < self._priority
        }
        pods = [pod for pod in state.pods_on(position) if pod.spec.priority < self._priority]
        pods = self._by_importance(pods + [pod for pod, _ in replicas.values()])
        violating = self._violating(pods) if self._budgets else set()
        if violating:
            pods.sort(key=lambda pod: id(pod) not in violating)
        excesses: list[Excess] = []
        for each in self._cycle.filters:
            if (found := each.excess(position, pods)) is None:
                return None
            excesses += found
        if not (victims := _not_reprieved(pods, excesses)):
            return None
        priorities = [pod.spec.priority for pod in victims]
        highest = max(priorities)
        started = min(_started(pod) for pod in victims if pod.spec.priority == highest)
        violations = sum(id(pod) in violating for pod in victims)
        cost = (violations, highest, sum(priorities) + 2**31 * len(victims), len(victims), -started.timestamp())
        victims.sort(key=lambda pod: id(pod) in replicas)
        return Candidate(cost, position, victims, [replicas[id(pod)][1] for pod in victims if id(pod) in replicas])

    def _by_importance(self, pods: list[Pod]) -> list[Pod]:
        if self._last_first is None and self._tie_break:
            different = {(_importance(pod), id(pod.requests), id(pod.labels)) for pod in pods}
            if len(different) > len({importance for importance, *_ in different}):
                self._last_first = bool(self._tie_break(2))
        return sorted(reversed(pods) if self._last_first else pods, key=_importance)

    def _violating(self, pods: Sequence[Pod]) -> set[int]:
        """The ids of those that a budget would not allow to go, if all went in this order."""
        gone: dict[int, int] = {}
        found = set()
        for pod in pods:
            for budget in self._budgets.covering(pod):
                # Unlike the eviction API, the scheduler takes an empty selector to match nothing.
                if pod.labels and flattened(budget.selector) and pod.name not in budget.disrupted_pods:
                    gone[id(budget)] = gone.get(id(budget), 0) + 1
                    if gone[id(budget)] > self._budgets.allowed(budget):
                        found.add(id(pod))
        return found


def _not_reprieved(pods: Sequence[Pod], excesses: Sequence[Excess]) -> list[Pod]:
    """None at all if it would not be enough to evict them all."""
    spare = [sum(each.shares) - each.amount for each in excesses]
    if not spare or min(spare) < 0:
        return []
    victims = []
    for pod, shares in zip(pods, zip(*[each.shares for each in excesses], strict=True), strict=True):
        if all(map(le, shares, spare)):
            spare = list(map(sub, spare, shares))
        else:
            victims.append(pod)
    return victims


def _started(pod: Pod) -> datetime:
    """The kubelet sets `startTime` a moment after this."""
    return pod.scheduled_at or pod.created


def _importance(pod: Pod) -> tuple[int, datetime]:
    return -pod.spec.priority, pod.scheduled_at or pod.created


def _stand_in(pod_set: PodSet, node: str) -> Pod:
    return Pod(
        namespace=pod_set.namespace,
        name=pod_set.pod_name or pod_set.name,
        created=PLACED_AT,
        node=node,
        labels=pod_set.labels,
        owner=pod_set.owner,
        requests=pod_set.requests,
        spec=pod_set.spec,
    )
