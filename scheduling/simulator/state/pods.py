"""The pods on a cluster's nodes, indexed by what affects a new pod: labels, host ports, affinity and priority.

The pods that a state starts with are indexed once, on first use, and forks share that. Later changes are kept beside
them as counts for each node, which are negative for pods that were removed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import inf

import msgspec

from scheduling.kinds.common.podspec import Labels, PodAffinityTerm, PodSpec, Port
from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import Selector, flattened, matches
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.constraints import anti_affinity_terms, clash, host_ports, scored_terms
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.nodesets import NodeSet, set_of

_TermKey = tuple[str, bytes]  # The namespace of the pods that carry a term, and the term.


@dataclass(frozen=True, slots=True)
class CarriedTerm:
    """An affinity or anti-affinity term of running pods."""

    key: _TermKey
    namespace: str  # Of those pods.
    term: PodAffinityTerm
    selector: Selector


class PodIndex:
    def __init__(self, cluster_usage: ClusterUsage, positions: Mapping[str, int]) -> None:
        self._initial = _InitialPods(cluster_usage, positions)
        self._replicas: dict[int, tuple[PodSet, ...]] = {}  # By node, with an entry for each replica.
        # The changes. Pods of one namespace are grouped by their labels, and by whether they are terminating.
        self._groups: dict[str, dict[tuple[int, bool], tuple[Labels, Counter[int]]]] = {}
        # The ids of the groups' labels, by namespace, key and value. Forks share it, so some may have no group here.
        self._labelled: defaultdict[tuple[str, str, str], dict[int, None]] = defaultdict(dict)
        self._totals: Counter[str] = Counter()
        self._constraints = _Constraints()
        self._preferences = _Terms()

    def fork(self) -> "PodIndex":
        fork = copy(self)
        fork._replicas, fork._totals = self._replicas.copy(), self._totals.copy()
        fork._groups = {
            namespace: {key: (labels, counts.copy()) for key, (labels, counts) in groups.items()}
            for namespace, groups in self._groups.items()
        }
        fork._constraints, fork._preferences = self._constraints.fork(), self._preferences.fork()
        return fork

    def add(self, by_node: Mapping[int, Iterable[Pod]]) -> None:
        self._count_pods(by_node, 1)

    def remove(self, by_node: Mapping[int, Iterable[Pod]]) -> None:
        self._count_pods(by_node, -1)

    def add_replicas(self, pod_set: PodSet, counts: Counter[int]) -> None:
        """Record how many replicas were placed on each node."""
        for position, count in counts.items():
            self._replicas[position] = self.replicas_on(position) + (pod_set,) * count
        self._count(pod_set, counts)

    def replicas_on(self, position: int) -> tuple[PodSet, ...]:
        return self._replicas.get(position, ())

    def remove_replica(self, pod_set: PodSet, position: int) -> None:
        replicas = list(self._replicas[position])
        replicas.remove(pod_set)
        self._replicas[position] = tuple(replicas)
        self._count(pod_set, {position: -1})

    @property
    def lowest_priority(self) -> float:
        """No pod or replica has a lower one."""
        return min(self._initial.constraints.lowest_priority, self._constraints.lowest_priority)

    @property
    def namespaces(self) -> set[str]:
        """Those that have a pod."""
        initial = self._initial.by_namespace
        return {name for name in (*initial, *self._totals) if len(initial.get(name, ())) + self._totals[name]}

    def matching(self, namespace: str, selector: Selector, *, terminating: bool = True) -> Counter[int]:
        """How many matching pods there are on each node that has any."""
        counts = self._initial.matching(namespace, selector, terminating).copy()
        groups = self._groups.get(namespace, {})
        if label := _needed_label(selector):
            keys = product(self._labelled.get((namespace, *label), ()), (False, True))
            groups = {key: groups[key] for key in keys if key in groups}
        for (_, is_terminating), (labels, changes) in groups.items():
            if (terminating or not is_terminating) and matches(selector, labels):
                _add_to(counts, changes)
        return counts

    def at_start(self, namespace: str, selector: Selector) -> Iterator[Pod]:
        """The matching pods that were on nodes before any change."""
        return self._initial.select(namespace, selector)

    def using(self, port: Port) -> NodeSet:
        """The nodes on which a host port is taken."""
        counts: Counter[int] = Counter()
        for constraints in (self._initial.constraints, self._constraints):
            for address, users in constraints.ports.get((port.protocol, port.host_port), {}).items():
                if clash(port, Port(port.host_port, address, port.protocol)):
                    _add_to(counts, users)
        return set_of(counts)

    def repelling(self, namespace: str, labels: Labels) -> Iterator[tuple[CarriedTerm, Counter[int]]]:
        """The anti-affinity terms that match these labels and may look in this namespace, with their pods by node."""
        return self._initial.constraints.repelling.matching(namespace, labels, self._constraints.repelling)

    def preferring(self, namespace: str, labels: Labels) -> Iterator[tuple[CarriedTerm, Counter[int]]]:
        """The same for the terms that count in scoring, with the sum of their weights by node."""
        return self._initial.preferences.matching(namespace, labels, self._preferences)

    @property
    def anti_affinity_keys(self) -> set[str]:
        """The label keys that running pods' anti-affinity may look at."""
        return self._initial.constraints.repelling.label_keys | self._constraints.repelling.label_keys

    def _count_pods(self, by_node: Mapping[int, Iterable[Pod]], sign: int) -> None:
        alike: dict[tuple[str, int, int, bool], tuple[Pod, dict[int, int]]] = {}
        for position, pods in by_node.items():
            for pod in pods:
                key = pod.namespace, id(pod.labels), id(pod.spec), pod.deletion_deadline is None
                counts = alike.setdefault(key, (pod, {}))[1]
                counts[position] = counts.get(position, 0) + sign
        for pod, counts in alike.values():
            self._count(pod, counts, terminating=pod.deletion_deadline is not None)

    def _count(self, pods: Pod | PodSet, counts: Mapping[int, int], *, terminating: bool = False) -> None:
        groups, key = self._groups.setdefault(pods.namespace, {}), (id(pods.labels), terminating)
        if key not in groups:
            groups[key] = pods.labels, Counter()
            for label in pods.labels.items():
                self._labelled[pods.namespace, *label][key[0]] = None
        _add_to(groups[key][1], counts)
        self._totals[pods.namespace] += sum(counts.values())
        self._constraints.add(pods.namespace, pods.spec, counts)
        self._preferences.add(pods.namespace, scored_terms(pods.spec), counts)


class _Terms:
    """Affinity terms, each with the weight that its pods give it on each node."""

    def __init__(self) -> None:
        # By the namespace that they look in, or None if they choose it by label, and by a label that they need, if any.
        self._terms: dict[tuple[str | None, tuple[str, str] | None], list[CarriedTerm]] = {}
        self._weights: dict[_TermKey, Counter[int]] = {}
        self.label_keys: set[str] = set()

    def fork(self) -> "_Terms":
        fork = _Terms()
        fork._terms = {key: terms.copy() for key, terms in self._terms.items()}
        fork._weights = {key: weights.copy() for key, weights in self._weights.items()}
        fork.label_keys = self.label_keys.copy()
        return fork

    def add(self, namespace: str, terms: Iterable[tuple[PodAffinityTerm, int]], counts: Mapping[int, int]) -> None:
        for term, weight in terms:
            key = (namespace, msgspec.json.encode(term))
            if key not in self._weights:
                self._weights[key] = Counter()
                indexed = CarriedTerm(key, namespace, term, flattened(term.label_selector))
                self.label_keys.update(part.key for part in indexed.selector or ())
                label = _needed_label(indexed.selector)
                for target in (None,) if term.namespace_selector is not None else term.namespaces or (namespace,):
                    self._terms.setdefault((target, label), []).append(indexed)
            _add_to(self._weights[key], counts if weight == 1 else {at: n * weight for at, n in counts.items()})

    def matching(self, namespace: str, labels: Labels, changes: "_Terms") -> Iterator[tuple[CarriedTerm, Counter[int]]]:
        keys = [(target, label) for target in (namespace, None) for label in (None, *labels.items())]
        terms = [each for part in (self, changes) if part._terms for key in keys for each in part._terms.get(key, ())]
        for key, each in {each.key: each for each in terms if matches(each.selector, labels)}.items():
            weights = Counter(self._weights.get(key))
            _add_to(weights, changes._weights.get(key, {}))
            if weights:
                yield each, weights


class _Constraints:
    """The host ports and anti-affinity terms of some pods, with how many such pods each node has."""

    def __init__(self) -> None:
        self.ports: dict[tuple[str, int], dict[str, Counter[int]]] = {}  # By protocol and number, then by address.
        self.repelling = _Terms()
        self.lowest_priority = inf

    def fork(self) -> "_Constraints":
        fork = copy(self)
        fork.ports = {port: {ip: each.copy() for ip, each in users.items()} for port, users in self.ports.items()}
        fork.repelling = self.repelling.fork()
        return fork

    def add(self, namespace: str, spec: PodSpec, counts: Mapping[int, int]) -> None:
        for port in host_ports(spec):
            users = self.ports.setdefault((port.protocol, port.host_port), {})
            _add_to(users.setdefault(port.host_ip, Counter()), counts)
        self.repelling.add(namespace, [(term, 1) for term in anti_affinity_terms(spec)], counts)
        self.lowest_priority = min(self.lowest_priority, spec.priority)


class _InitialPods:
    """The cluster's pods. Each index is built when first needed, since most questions need none of them."""

    def __init__(self, cluster_usage: ClusterUsage, positions: Mapping[str, int]) -> None:
        # With those that have no node. In this order they lie in memory, which makes a pass over them far quicker.
        self._pods = cluster_usage.snapshot.pods.values()
        self._positions = positions
        self._by_label: dict[tuple[str, str], dict[str | None, list[Pod]]] = {}
        self._counts: dict[tuple[str, Selector, bool], Counter[int]] = {}

    def matching(self, namespace: str, selector: Selector, terminating: bool) -> Counter[int]:
        key = (namespace, selector, terminating)
        if key not in self._counts:
            pods = self.select(namespace, selector)
            self._counts[key] = Counter(
                self._positions[pod.node] for pod in pods if terminating or pod.deletion_deadline is None
            )
        return self._counts[key]

    @cached_property
    def by_namespace(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self._pods:
            if pod.node in self._positions:
                found[pod.namespace].append(pod)
        return dict(found)

    @cached_property
    def constraints(self) -> _Constraints:
        constraints = _Constraints()
        for namespace, spec, counts in self._having(lambda spec: anti_affinity_terms(spec) or host_ports(spec)):
            constraints.add(namespace, spec, counts)
        on_nodes = (pods for pods in self._by_spec if any(pod.node in self._positions for pod in pods))
        constraints.lowest_priority = min((pods[0].spec.priority for pods in on_nodes), default=inf)
        return constraints

    @cached_property
    def preferences(self) -> _Terms:
        terms = _Terms()
        for namespace, spec, counts in self._having(scored_terms):
            terms.add(namespace, scored_terms(spec), counts)
        return terms

    @cached_property
    def _by_spec(self) -> list[list[Pod]]:
        """Equal specs are one object, so each is looked into once."""
        found = defaultdict(list)
        for pod in self._pods:
            found[id(pod.spec)].append(pod)
        return list(found.values())

    def _having(self, wanted: Callable[[PodSpec], object]) -> Iterator[tuple[str, PodSpec, Counter[int]]]:
        """The pods whose spec has something, counted by node for each namespace and spec."""
        for pods in (pods for pods in self._by_spec if wanted(pods[0].spec)):
            found = defaultdict(list)
            for pod in pods:
                if (position := self._positions.get(pod.node)) is not None:
                    found[pod.namespace].append(position)
            yield from ((namespace, pods[0].spec, Counter(positions)) for namespace, positions in found.items())

    def select(self, namespace: str, selector: Selector) -> Iterator[Pod]:
        verdicts: dict[int, bool] = {}
        for pod in self._candidates(namespace, selector):
            labels = pod.labels
            if id(labels) not in verdicts:
                checkpoint()
                verdicts[id(labels)] = matches(selector, labels)
            if verdicts[id(labels)]:
                yield pod

    def _candidates(self, namespace: str, selector: Selector) -> Iterable[Pod]:
        """The fewest pods among which all that match must be."""
        if selector is None:
            return ()
        choices = [
            [pod for value in set(part.values) for pod in self._labelled(namespace, part.key).get(value, ())]
            for part in selector
            if part.operator == "In"
        ]
        return min(choices, key=len, default=self.by_namespace.get(namespace, []))

    def _labelled(self, namespace: str, key: str) -> dict[str | None, list[Pod]]:
        if (namespace, key) not in self._by_label:
            found = self._by_label[namespace, key] = defaultdict(list)
            for pod in self.by_namespace.get(namespace, ()):
                found[pod.labels.get(key)].append(pod)
        return self._by_label[namespace, key]


def _needed_label(selector: Selector) -> tuple[str, str] | None:
    """A key and value that all matching pods have."""
    for part in selector or ():
        if part.operator == "In" and len(part.values) == 1:
            return part.key, part.values[0]
    return None


def _add_to(counts: Counter[int], changes: Mapping[int, int]) -> None:
    """Like `Counter.update`, but drops a count that becomes zero."""
    if not counts:
        counts.update(changes)
        return
    for position, change in changes.items():
        if count := counts.get(position, 0) + change:
            counts[position] = count
        else:
            del counts[position]
