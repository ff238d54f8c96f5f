"""Which pods differ between two polls, so that a poll need not go through all the others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scheduling.kinds.common.quantities import Amounts, minus, total
from scheduling.kinds.pod import Pod
from scheduling.rules.usage import NodeUsage


@dataclass(frozen=True, slots=True)
class PodChanges:
    """Of the pods on nodes. One that changed is in both lists, as it was and as it is."""

    removed: list[Pod]
    added: list[Pod]


def pod_changes(before: Mapping[str, NodeUsage], after: Mapping[str, NodeUsage]) -> PodChanges:
    """The cache keeps the same object for as long as a pod has not changed, so identity is enough."""
    changes = PodChanges([pod for name in before.keys() - after.keys() for pod in before[name].pods], [])
    for name, new in after.items():
        if (old := before.get(name)) is None:
            changes.added.extend(new.pods)
        elif old.pods is not new.pods:
            were, are = set(map(id, old.pods)), set(map(id, new.pods))
            changes.removed.extend([pod for pod in old.pods if id(pod) not in are])
            changes.added.extend([pod for pod in new.pods if id(pod) not in were])
    return changes


def usage_by_namespace(before: Mapping[str, Amounts], changes: PodChanges) -> dict[str, Amounts]:
    """The requests of each namespace that has pods on nodes. They are whole numbers, so they cannot drift."""
    removed, added = _by_namespace(changes.removed), _by_namespace(changes.added)
    usage = dict(before)
    for namespace in removed.keys() | added.keys():
        usage[namespace] = minus(total([usage.get(namespace, {}), *added[namespace]]), total(removed[namespace]))
        if not usage[namespace].get("pods"):
            del usage[namespace]
    return usage


def _by_namespace(pods: Iterable[Pod]) -> defaultdict[str, list[Amounts]]:
    requests = defaultdict(list)
    for pod in pods:
        requests[pod.namespace].append(pod.requests)
    return requests
