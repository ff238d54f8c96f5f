"""Proves, without placing a pod, that every replacement finds a node in any order and whatever the scheduler picks.

A pod fails only if the others spoil every node that is open to it. To spoil one they must fill its spare room, which
uses up some of their weight, or put a rival there. So the pod is safe if its nodes' room outweighs all of them.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import Amounts, total
from scheduling.kinds.controller import Controller
from scheduling.kinds.node import HOSTNAME
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.rules.selectors import tolerated
from scheduling.simulator.admission.base import ByNamespace
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.constraints import (
    affinity_terms,
    anti_affinity_terms,
    hard_constraints,
    host_ports,
    spread_selector,
)
from scheduling.simulator.cycle import ENABLED_FILTERS, SchedulingCycle
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scheduling_queue import can_be_bound, is_active
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.mounts import claims_of
from scheduling.simulator.state.nodesets import NodeSet, set_of, union
from scheduling.simulator.what_if.scenario import UNREACHABLE, Scenario, is_never_evicted
from scheduling.simulator.what_if.successors import Successor, has_one_user, kept_claims
from scheduling.simulator.what_if.trial import Trial

# Room is measured in steps, as multiples of what the average node has free.
_STEPS = (1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1, 1.25, 1.5, 2, 3, 4, 8)
_FILTERS = tuple(each for each in ENABLED_FILTERS if not each.counts_predecessor)


@dataclass(slots=True)
class _Options:
    """Of one successor, before anything has changed."""

    open: NodeSet
    possible: NodeSet  # With those that other pods keep it from.
    weight: float
    filters: list[Filter]  # Those whose verdict other pods can change from afar.
    has_ports: bool
    attaches: bool
    domains: list[NodeSet] = field(default_factory=lambda: [-1])  # It may have to go to any one of these.
    counted: list[Mapping[int, int]] = field(default_factory=list)  # The pods that it spreads over nodes with.


class Margins:
    """For a state that never changes."""

    def __init__(self, state: ClusterState, played: Trial | None = None) -> None:
        """A trial saves running most filters again, and then only its own scenario may be asked about."""
        self._state = state
        self._passing = played.passing if played else {}
        self._options: dict[Successor, _Options | None] = {}
        self._steps: dict[tuple[int, float], NodeSet] = {}
        self._first_down: dict[tuple[str, str], int] = {}

    def is_safe(self, scenario: Scenario) -> bool:
        """False says nothing. Budgets are not its concern."""
        spared = scenario.pinned if scenario.spares_pinned else ()
        needed = {each: count for each, count in scenario.needed.items() if each not in spared}
        load = []
        for successor, count in needed.items():
            if (options := self._options_of(successor)) is None:
                return False
            load.append((successor, options, count))
        if self._waiting is None or not self._are_made(scenario, needed):
            return False
        rivals, weight = self._waiting
        pods = rivals + sum(needed.values())
        all_weight = weight + sum([options.weight * count for _, options, count in load])
        weights: defaultdict[NodeSet, float] = defaultdict(float)  # By the nodes that they could go to.
        for successor, options, _ in load:
            if (spoiled := self._spoiled(scenario, successor, options, needed)) is None:
                return False
            for domain in options.domains:
                nodes = options.open & domain & ~scenario.nodes
                if nodes.bit_count() >= pods or self._outweighs(successor, nodes, spoiled + rivals, all_weight):
                    continue
                for _, other, count in () if weights else load:
                    weights[other.possible] += other.weight * count
                near = sum([each for possible, each in weights.items() if possible & nodes])
                if not self._outweighs(successor, nodes, spoiled + rivals, weight + near):
                    return False
        return True

    def _outweighs(self, successor: Successor, nodes: NodeSet, spoiled: int, weight: float) -> bool:
        if self._state.sets_room_aside:
            return False
        requests, room, below = successor.pod_set.requests, 0.0, 0.0
        weight -= self._weight(requests)
        for step in _STEPS:
            if (count := (nodes & ~self._short_of(requests, step)).bit_count() - spoiled) <= 0:
                break
            room, below = room + count * (step - below), step
            if room > weight:
                return True
        return False

    def _short_of(self, requests: Amounts, step: float) -> NodeSet:
        key, free = (id(requests), step), self._state.free
        if key not in self._steps:
            wanted = ((name, amount + step * self._unit.get(name, 1)) for name, amount in requests.items() if amount)
            self._steps[key] = union([free.by_amount(name).below(amount) for name, amount in wanted])
        return self._steps[key]

    @cached_property
    def _unit(self) -> dict[str, float]:
        """For each resource, the average over the nodes that have any of it free."""
        state = self._state
        free = [{name: n for name, n in state.free[at].items() if n > 0} for at in state.nodes.positions.values()]
        nodes = Counter([name for each in free for name in each])
        return {name: amount / nodes[name] for name, amount in total(free).items()}

    def _weight(self, requests: Amounts) -> float:
        return max([amount / self._unit.get(name, 1) for name, amount in requests.items()], default=0)

    @cached_property
    def _waiting(self) -> tuple[int, float] | None:
        """The number and weight of the pending pods that may get a node meanwhile. Each may be a rival."""
        pods = [pod for pod in self._state.waiting if can_be_bound(pod) and (is_active(pod) or _relates(pod.spec))]
        terms = (term for pod in pods if is_active(pod) for term in anti_affinity_terms(pod.spec))
        if self._state.opened or any(term.topology_key != HOSTNAME for term in terms):
            return None
        return len(pods), sum(self._weight(pod.requests) for pod in pods)

    def _spoiled(
        self, scenario: Scenario, successor: Successor, options: _Options, needed: Mapping[Successor, int]
    ) -> int | None:
        """How many nodes its rivals can take from it. None if that may be all."""
        spoiled = sum([counts.get(position, 0) for counts in options.counted for position in scenario.positions])
        for each in options.filters:
            if (closed := each.contested(successor.pod, scenario.nodes)) is None:
                return None
            spoiled += closed
        if options.has_ports:
            spoiled += sum(count for each, count in needed.items() if host_ports(each.pod_set.spec))
        if options.attaches:
            spoiled += sum(count for each, count in needed.items() if each.pod.volumes)
        return spoiled

    def _are_made(self, scenario: Scenario, needed: Mapping[Successor, int]) -> bool:
        """By their controllers, and at once."""
        state, failures = self._state, Counter[tuple[str, str]]()
        for successor, count in needed.items():
            pod, controller = successor.pod, successor.controller
            if any(all(self._is_on(key, scenario.nodes) for key in pods) for pods in successor.webhooks.values()):
                return False
            if controller and controller.ordered and successor.ordinal > self._first_not_ready(controller):
                return False
            if controller and controller.retries is not None:
                failures[pod.namespace, controller.name] += count
                if failures[pod.namespace, controller.name] > controller.retries:
                    return False
        quotas = state.extension(ByNamespace)
        if not (limited := {each: n for each, n in needed.items() if quotas.of(RESOURCE_QUOTAS, each.pod.namespace)}):
            return True
        ledger = state.extension(QuotaLedger).fork(state)
        for successor, count in limited.items():
            ledger.refund(successor.old, 0 if successor.pod.deletion_deadline else count)
            ledger.charge_terminating(successor.old, 0 if successor.exclusive else count)
        for successor, count in limited.items():
            if ledger.shortfalls(successor.pod_set, count):
                return False
            ledger.charge(successor.pod_set, count)
        return True

    def _is_on(self, key: tuple[str, str], nodes: NodeSet) -> bool:
        pod = self._state.snapshot.pods.get("/".join(key))
        return pod is not None and bool(self._state.nodes.named(pod.node) & nodes)

    def _first_not_ready(self, controller: Controller) -> int:
        key, snapshot = (controller.namespace, controller.name), self._state.snapshot
        if key not in self._first_down:
            ordinal = controller.first_ordinal
            while (pod := snapshot.pods.get(f"{key[0]}/{key[1]}-{ordinal}")) and snapshot.is_ready(pod):
                ordinal += 1
            self._first_down[key] = ordinal
        return self._first_down[key]

    def _options_of(self, successor: Successor) -> _Options | None:
        if successor not in self._options:
            self._options[successor] = None if self._is_special(successor) else self._find_options(successor)
        return self._options[successor]

    def _is_special(self, successor: Successor) -> bool:
        state, pod_set = self._state, successor.pod_set
        if successor.refusal or pod_set.spec.resource_claims or any(each.voids_yes for each in successor.caveats):
            return True
        if is_never_evicted(successor.pod) or tolerated(UNREACHABLE, pod_set.spec.tolerations):
            return True
        if any(map(self._is_limited, (claim.storage_class or "" for claim in pod_set.new_claims))):
            return True
        claims = kept_claims(successor.pod)
        return any(has_one_user(state, key) and sum(state.mounts.users(key).values()) > 1 for key in claims)

    def _needs_only_room(self, pod_set: PodSet) -> bool:
        """In a trial, the pods that repel it may have been on their way at its turn."""
        if pod_set.spec.volumes or pod_set.new_claims or host_ports(pod_set.spec):
            return False
        return not any(self._state.pods.repelling(pod_set.namespace, pod_set.labels))

    def _is_limited(self, storage_class: str) -> bool:
        """Whether new volumes of a class can run out."""
        storage = self._state.storage
        driver = storage.driver_of_class(storage_class)
        return not driver or (driver in storage.drivers and storage.drivers[driver].publishes_capacity)

    def _find_options(self, successor: Successor) -> _Options | None:
        state, pod_set = self._state, successor.pod_set
        if (passing := self._passing.get(successor)) is not None and self._needs_only_room(pod_set):
            with_room = passing & ~self._short_of(pod_set.requests, 0)
            return _Options(with_room, passing, self._weight(pod_set.requests), [], has_ports=False, attaches=False)
        cycle = SchedulingCycle(state, pod_set, filters=_FILTERS)
        cycle.review()
        if any(each.voids_yes for each in cycle.caveats()):
            return None
        drivers = map(state.storage.driver_of, claims_of(successor.pod))
        options = _Options(
            open=cycle.passing,
            possible=state.nodes.all & ~union([each.blocked for each in cycle.filters if each.node_local]),
            weight=self._weight(pod_set.requests),
            filters=[each for each in cycle.filters if not each.node_local],
            has_ports=bool(host_ports(pod_set.spec)),
            attaches=any(state.mounts.installed(driver).limits for driver in drivers if driver),
        )
        constraints = hard_constraints(pod_set.spec)
        if sum(each.topology_key != HOSTNAME for each in constraints) > 1:
            return None
        for each in constraints:
            counted = state.nodes.counted_for(pod_set.spec, each, constraints)
            domains = [nodes for nodes in state.nodes.domains(each.topology_key).values() if nodes & counted]
            options.open &= counted
            if len(domains) < (each.min_domains or 1) or (each.min_domains and each.node_taints_policy == "Honor"):
                return None
            if each.topology_key == HOSTNAME:  # A node with no matching pod never makes a skew.
                options.counted.append(state.pods.matching(pod_set.namespace, spread_selector(each, pod_set.labels)))
                options.open &= ~set_of(options.counted[-1])
            else:  # Nor does the emptiest domain, whichever that is.
                options.domains = domains
        return options


def _relates(spec: PodSpec) -> bool:
    """Whether a pod that leaves one node can open another for it."""
    return bool(hard_constraints(spec) or affinity_terms(spec) or anti_affinity_terms(spec))
