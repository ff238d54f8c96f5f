"""What a finding is, and the rule that describes one kind of finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS, Pod
from scheduling.rules.pod_changes import PodChanges
from scheduling.rules.usage import ClusterUsage


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    subject: str  # "pod", "reservation", "node", "member" and so on.
    namespace: str
    name: str
    uid: str
    detail: str
    deletable: bool = False  # Whether the delete protocol can apply to it.
    protected: bool = False


class FindingInputs:
    """One snapshot's usage. Rules run on every poll, so what they look up is kept for as long as the snapshot."""

    def __init__(self, cluster_usage: ClusterUsage) -> None:
        self.cluster_usage = cluster_usage
        self.snapshot = cluster_usage.snapshot
        self._on_nodes: dict[Callable[[Pod], object], list[Pod]] = {}

    def after(self, changes: PodChanges, cluster_usage: ClusterUsage) -> "FindingInputs":
        """For the next snapshot. What was looked up is brought up to date from the pods that changed."""
        inputs, removed = FindingInputs(cluster_usage), set(map(id, changes.removed))
        for test, pods in self._on_nodes.items():
            inputs._on_nodes[test] = [*(pod for pod in pods if id(pod) not in removed), *filter(test, changes.added)]
        return inputs

    def pods_where(self, test: Callable[[Pod], object]) -> list[Pod]:
        """The answer is kept under `test`, so pass a module's function and not a new lambda."""
        usage = self.cluster_usage
        if test not in self._on_nodes:
            self._on_nodes[test] = [pod for each in usage.nodes.values() for pod in filter(test, each.pods)]
        return [*self._on_nodes[test], *filter(test, usage.unbound), *filter(test, usage.pods_on_missing_nodes)]

    def undecoded(self, kind: Kind[Any]) -> set[tuple[str, str]]:
        """By namespace and name. An object that could not be decoded exists all the same."""
        return {(each.namespace, each.name) for each in self.snapshot.unreadable if each.kind == kind.plural}

    @cached_property
    def node_names(self) -> set[str]:
        return self.cluster_usage.nodes.keys() | {name for _, name in self.undecoded(NODES)}


@dataclass(frozen=True, slots=True, kw_only=True)
class FindingRule:
    """Two rules may report the same kind for different objects. The three texts make its row in the runbook."""

    kind: str
    meaning: str
    handling: str = "Reports it."  # What Schedwatch does about it.
    advice: str  # What an operator can do. Pages and the API show it beside each finding.
    # While this kind is not fresh the rule does not run, and its old findings stand. None if a poll raises it itself.
    needs: Kind[Any] | None = PODS
    also_needs: tuple[Kind[Any], ...] = ()  # Holds for every rule of its group.
    find: Callable[[FindingInputs, datetime], Iterable[Finding]] = lambda inputs, now: ()

    @property
    def group(self) -> str:
        return self.needs.name if self.needs else "members"

    def of_pod(self, pod: Pod, detail: str, *, deletable: bool = False) -> Finding:
        return Finding(self.kind, "pod", pod.namespace, pod.name, pod.uid, detail, deletable, pod.protected)


def find(rules: Iterable[FindingRule], inputs: FindingInputs, now: datetime) -> dict[str, list[Finding] | None]:
    """The findings by group. A group whose kind is not fresh gives None."""
    found: dict[str, list[Finding] | None] = {}
    for rule in rules:
        if rule.needs is None:
            continue
        if found.get(rule.group, ()) is None or any(
            inputs.snapshot.of(kind) is None for kind in (rule.needs, *rule.also_needs)
        ):
            found[rule.group] = None
        else:
            found[rule.group] = [*(found.get(rule.group) or ()), *rule.find(inputs, now)]
    return found
