"""The pods on a cluster's nodes, indexed by what affects a new pod: labels, host ports, anti-affinity and claims.

The pods that a state starts with are indexed once, on first use, and forks share that. Later changes are kept beside
them as counts for each node, which are negative for pods that were removed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import msgspec

from scheduling.kinds.common.podspec import Labels, PodAffinityTerm, PodSpec, Port
from scheduling.kinds.pod import Pod
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import Selector, flattened, matches
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.constraints import ANY_ADDRESS, anti_affinity_terms, host_ports
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.nodesets import NodeSet, set_of

_TermKey = tuple[str, bytes]  # The namespace of the pods that carry a term, and the term.


@dataclass(frozen=True, slots=True)
class AntiAffinityTerm:
    """An anti-affinity term of running pods."""

    key: _TermKey
    namespace: str  # Of those pods.
    term: PodAffinityTerm
    selector: Selector


class PodIndex:
    def __init__(self, cluster_usage: ClusterUsage, positions: Mapping[str, int]) -> None:
        self._initial = _InitialPods(cluster_usage, positions)
        self._replicas: list[tuple[PodSet, Counter[int]]] = []
        # The changes. Pods of one namespace are grouped by their labels, and by whether they are terminating.
        self._groups: dict[str, dict[tuple[int, bool], tuple[Labels, Counter[int]]]] = {}
        self._totals: Counter[str] = Counter()
        self._claims: Counter[str] = Counter()
        self._constraints = _Constraints()

    def fork(self) -> "PodIndex":
        fork = copy(self)
        fork._replicas, fork._totals, fork._claims = self._replicas.copy(), self._totals.copy(), self._claims.copy()
        fork._groups = {
            namespace: {key: (labels, counts.copy()) for key, (labels, counts) in groups.items()}
            for namespace, groups in self._groups.items()
        }
        fork._constraints = self._constraints.fork()
        return fork

    def add(self, pods: Iterable[Pod], position: int) -> None:
        self._count_pods(pods, position, 1)

    def remove(self, pods: Iterable[Pod], position: int) -> None:
        self._count_pods(pods, position, -1)

    def add_replicas(self, pod_set: PodSet, counts: Counter[int]) -> None:
        """Record how many replicas were placed on each node."""
        self._replicas.append((pod_set, counts.copy()))
        self._count(pod_set, counts)

    def remove_replicas(self, positions: Iterable[int]) -> None:
        """Forget those on nodes that are removed."""
        gone = set(positions)
        for pod_set, counts in self._replicas:
            self._count(pod_set, {position: -counts[position] for position in gone & counts.keys()})

    def mount(self, claims: Iterable[str]) -> None:
        """Record that a placed replica uses these claims, each given as `namespace/name`."""
        self._claims.update(claims)

    def is_mounted(self, claim: str) -> bool:
        return self._initial.claims[claim] + self._claims[claim] > 0

    @property
    def namespaces(self) -> set[str]:
        """Those that have a pod."""
        initial = self._initial.by_namespace
        return {name for name in (*initial, *self._totals) if len(initial.get(name, ())) + self._totals[name]}

    def matching(self, namespace: str, selector: Selector, *, terminating: bool = True) -> Counter[int]:
        """How many matching pods there are on each node that has any."""
        counts = self._initial.matching(namespace, selector, terminating).copy()
        for (_, is_terminating), (labels, changes) in self._groups.get(namespace, {}).items():
            if (terminating or not is_terminating) and matches(selector, labels):
                _add_to(counts, changes)
        return counts

    def using(self, port: Port) -> NodeSet:
        """The nodes on which a host port is taken."""
        counts: Counter[int] = Counter()
        for constraints in (self._initial.constraints, self._constraints):
            for address, users in constraints.ports.get((port.protocol, port.host_port), {}).items():
                if address == port.host_ip or ANY_ADDRESS in (address, port.host_ip):
                    _add_to(counts, users)
        return set_of(counts)

    def repelling(self, namespace: str, labels: Labels) -> Iterator[tuple[AntiAffinityTerm, Iterable[int]]]:
        """The terms that match these labels and may look in this namespace, with the nodes of their pods."""
        initial, changes = self._initial.constraints, self._constraints
        terms = (each for part in (initial, changes) for key in (namespace, None) for each in part.terms.get(key, ()))
        for key, each in {each.key: each for each in terms if matches(each.selector, labels)}.items():
            counts = Counter(initial.carriers.get(key))
            _add_to(counts, changes.carriers.get(key, {}))
            if counts:
                yield each, counts.keys()

    @property
    def anti_affinity_keys(self) -> set[str]:
        """The label keys that running pods' anti-affinity may look at."""
        return self._initial.constraints.label_keys | self._constraints.label_keys

    def _count_pods(self, pods: Iterable[Pod], position: int, sign: int) -> None:
        for pod in pods:
            self._count(pod, {position: sign}, terminating=pod.deletion_deadline is not None)
            for claim in _claims_of(pod):
                self._claims[claim] += sign

    def _count(self, pods: Pod | PodSet, counts: Mapping[int, int], *, terminating: bool = False) -> None:
        groups, key = self._groups.setdefault(pods.namespace, {}), (id(pods.labels), terminating)
        if key not in groups:
            groups[key] = pods.labels, Counter()
        _add_to(groups[key][1], counts)
        self._totals[pods.namespace] += sum(counts.values())
        self._constraints.add(pods.namespace, pods.spec, counts)


class _Constraints:
    """The host ports and anti-affinity terms of some pods, with how many such pods each node has."""

    def __init__(self) -> None:
        self.ports: dict[tuple[str, int], dict[str, Counter[int]]] = {}  # By protocol and number, then by address.
        # By the namespace that they look in; None for those that choose namespaces by label.
        self.terms: dict[str | None, list[AntiAffinityTerm]] = {}
        self.carriers: dict[_TermKey, Counter[int]] = {}
        self.label_keys: set[str] = set()

    def fork(self) -> "_Constraints":
        fork = _Constraints()
        fork.ports = {port: {ip: each.copy() for ip, each in users.items()} for port, users in self.ports.items()}
        fork.terms = {namespace: terms.copy() for namespace, terms in self.terms.items()}
        fork.carriers = {key: counts.copy() for key, counts in self.carriers.items()}
        fork.label_keys = self.label_keys.copy()
        return fork

    def add(self, namespace: str, spec: PodSpec, counts: Mapping[int, int]) -> None:
        for port in host_ports(spec):
            users = self.ports.setdefault((port.protocol, port.host_port), {})
            _add_to(users.setdefault(port.host_ip, Counter()), counts)
        for term in anti_affinity_terms(spec):
            key = (namespace, msgspec.json.encode(term))
            if key not in self.carriers:
                self.carriers[key] = Counter()
                indexed = AntiAffinityTerm(key, namespace, term, flattened(term.label_selector))
                self.label_keys.update(part.key for part in indexed.selector or ())
                for target in (None,) if term.namespace_selector is not None else term.namespaces or (namespace,):
                    self.terms.setdefault(target, []).append(indexed)
            _add_to(self.carriers[key], counts)


class _InitialPods:
    """The cluster's pods. Each index is built when first needed, since most questions need none of them."""

    def __init__(self, cluster_usage: ClusterUsage, positions: Mapping[str, int]) -> None:
        self._usage = cluster_usage
        self._positions = positions
        self._by_label: dict[tuple[str, str], dict[str | None, list[Pod]]] = {}
        self._counts: dict[tuple[str, Selector, bool], Counter[int]] = {}

    def matching(self, namespace: str, selector: Selector, terminating: bool) -> Counter[int]:
        key = (namespace, selector, terminating)
        if key not in self._counts:
            pods = self._select(namespace, selector)
            self._counts[key] = Counter(
                self._positions[pod.node] for pod in pods if terminating or pod.deletion_deadline is None
            )
        return self._counts[key]

    @cached_property
    def claims(self) -> Counter[str]:
        cluster_usage = self._usage.nodes.values()
        return Counter(
            claim for node_usage in cluster_usage for pod in node_usage.pods if pod.volumes for claim in _claims_of(pod)
        )

    @cached_property
    def by_namespace(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for node_usage in self._usage.nodes.values():
            for pod in node_usage.pods:
                found[pod.namespace].append(pod)
        return dict(found)

    @cached_property
    def constraints(self) -> _Constraints:
        # Equal specs are one object, so each is looked into once.
        affects_others: dict[int, bool] = {}
        found: dict[tuple[str, int], tuple[PodSpec, list[int]]] = {}
        for name, node_usage in self._usage.nodes.items():
            for pod in node_usage.pods:
                spec = pod.spec
                affects = affects_others.get(id(spec))
                if affects is None:
                    affects = affects_others[id(spec)] = bool(anti_affinity_terms(spec) or host_ports(spec))
                if affects:
                    found.setdefault((pod.namespace, id(spec)), (spec, []))[1].append(self._positions[name])
        constraints = _Constraints()
        for (namespace, _), (spec, positions) in found.items():
            constraints.add(namespace, spec, Counter(positions))
        return constraints

    def _select(self, namespace: str, selector: Selector) -> Iterator[Pod]:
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


def _claims_of(pod: Pod) -> list[str]:
    sources = (volume.persistent_volume_claim for volume in pod.volumes)
    return [f"{pod.namespace}/{source.claim_name}" for source in sources if source]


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
