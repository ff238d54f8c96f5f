"""Finds the pods for which a drain could end otherwise than if all were evicted at once.

While a drain goes on, old pods still stand on the nodes that it has yet to reach. They draw or repel replacements,
count for spread and use quota, and a budget that waits for such a replacement keeps the drain from ever reaching them.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from scheduling.kinds.node import CORDON, HOSTNAME
from scheduling.kinds.pod import Pod
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import Selector, flattened, tolerated
from scheduling.simulator.admission.base import ByNamespace
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints, spread_selector
from scheduling.simulator.state.budgets import Budgets
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.what_if.successors import Successor


def needing_steps(state: ClusterState, displaced: Mapping[Successor, Sequence[Pod]]) -> set[Successor]:
    """Those, with all that share a controller or a budget with one of them."""
    namespaces = {each.pod.namespace for each in displaced}
    watched = {each: set(_watched(state, each, namespaces)) for each in displaced}
    found = {each for each, pods in displaced.items() if watched[each] or _is_unusual(state, each, pods)}
    keys = {
        (pod.namespace, pod.name)
        for namespace, selector in set().union(*watched.values())
        for pod in state.pods.at_start(namespace, selector)
    }
    keys.update(*{name: pods for each in displaced for name, pods in each.webhooks.items()}.values())
    if keys:
        found.update(each for each, pods in displaced.items() if any((p.namespace, p.name) in keys for p in pods))
    quotas = state.extension(ByNamespace)
    changing = {each.pod.namespace for each in displaced if _changes_use_of_quota(each)}
    limited = {namespace for namespace in changing if quotas.of(RESOURCE_QUOTAS, namespace)}
    found.update(each for each in displaced if each.pod.namespace in limited)
    groups = {group for each in found for group in _groups(state, each)}
    return {each for each in displaced if not groups.isdisjoint(_groups(state, each))} if groups else set()


def _watched(state: ClusterState, successor: Successor, namespaces: set[str]) -> Iterator[tuple[str, Selector]]:
    """The pods that bear on it even from a cordoned node, by namespace and selector."""
    checkpoint()
    home = successor.pod.namespace
    for pod_set in (successor.old, successor.pod_set):
        spec = pod_set.spec
        yield from ((home, spread_selector(each, pod_set.labels)) for each in hard_constraints(spec))
        for term in (*affinity_terms(spec), *(e for e in anti_affinity_terms(spec) if e.topology_key != HOSTNAME)):
            selector = flattened(term.label_selector)
            yield from ((each, selector) for each in namespaces | {home} if state.looks_in(term, home, each))


def _is_unusual(state: ClusterState, successor: Successor, pods: Sequence[Pod]) -> bool:
    """Whether its eviction may change what a budget allows for good, or its replacement may come back or wait."""
    owner = successor.pod.owner
    if owner is None or (successor.exclusive and owner.kind != "StatefulSet"):
        return True
    return tolerated(CORDON, successor.pod_set.spec.tolerations) or not all(map(state.snapshot.is_ready, pods))


def _changes_use_of_quota(successor: Successor) -> bool:
    return successor.pod.owner is None or successor.pod_set.requests != successor.old.requests


def _groups(state: ClusterState, successor: Successor) -> list[Hashable]:
    pod = successor.pod
    own = pod.namespace, pod.owner.name if pod.owner else pod.name
    return [own, *map(id, state.extension(Budgets).covering(pod))]
