"""The eviction API, and the disruption controller's count of each budget's Ready pods."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.controller import REPLICA_SETS, STATEFUL_SETS
from scheduling.kinds.deployment import DEPLOYMENTS
from scheduling.kinds.pod import Pod, workload_name
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.rules.budgets import desired_healthy, format_budget, never_allows, overlap_sentence
from scheduling.rules.selectors import flattened
from scheduling.rules.text import first_few, pluralize
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.state.budgets import Budgets
from scheduling.simulator.state.cluster import ClusterState

_SCALED: dict[str, Kind[Any]] = {"Deployment": DEPLOYMENTS, "ReplicaSet": REPLICA_SETS, "StatefulSet": STATEFUL_SETS}


@dataclass(frozen=True, slots=True)
class Status:
    """Of a budget, before the first eviction."""

    expected: int
    desired: int
    healthy: int
    guessed: bool = False  # Neither its status nor its pods' controllers say how many pods it expects.


class Evictions:
    """For one trial. Trials of one cluster may share `statuses`."""

    def __init__(self, state: ClusterState, statuses: dict[int, Status]) -> None:
        self._state = state
        self._statuses = statuses
        self.budgets = state.extension(Budgets)
        self._changes: Counter[int] = Counter()
        self.caveats: dict[Caveat, None] = {}

    def count(self, pod: Pod, change: int) -> None:
        """So many more pods like this one are Ready."""
        for budget in self.budgets.covering(pod):
            self._changes[id(budget)] += change

    def refusing(self, pod: Pod, *, ready: bool, started: bool = True) -> list[DisruptionBudget]:
        """The budgets for which an eviction would be refused now. None protects a pod that is Pending or ending."""
        budgets = self.budgets.covering(pod) if started else []
        if len(budgets) != 1:
            return budgets
        budget, status = budgets[0], self._status(budgets[0])
        if status.guessed:
            sentence = f"The PodDisruptionBudget {budget.namespace}/{budget.name} has no current status."
            self.caveats[Caveat(sentence, voids_yes=True, voids_no=True)] = None
        spare = self._spare(budget, status)
        if not ready and (budget.always_evicts_unhealthy or (spare >= 0 and status.desired > 0)):
            return []
        return [] if spare > 0 and status.expected > 0 and not budget.sync_failed else budgets

    def is_overdrawn(self, pod: Pod) -> bool:
        """Whether its budget has fewer Ready pods than it needs."""
        return any(self._spare(each, self._status(each)) < 0 for each in self.budgets.covering(pod))

    def is_hopeless(self, budget: DisruptionBudget, pod: Pod) -> bool:
        """Whether it would keep this pod even if every other pod were Ready."""
        return len(self.budgets.covering(pod)) > 1 or bool(never_allows(budget, self._status(budget).expected))

    def reason(self, budget: DisruptionBudget, pod: Pod) -> str:
        """Why it keeps this pod."""
        status = self._status(budget)
        if others := [each.name for each in self.budgets.covering(pod) if each is not budget]:
            return overlap_sentence(first_few(others))
        if sentence := never_allows(budget, status.expected):
            return sentence
        healthy = status.desired + self._spare(budget, status)
        needs = f"With {format_budget(budget)} it needs {pluralize(status.desired, 'Ready pod')}"
        if (lost := status.healthy - healthy) > 0:
            cause = f"the replacement of {pluralize(lost, 'evicted pod')} does not start"
            return f"{needs}, and has only {healthy:,} left half way through, since {cause}."
        kept = f"{needs}, and has only {healthy:,} of {status.expected:,}."
        if self._state.snapshot.is_ready(pod):
            return kept
        return f"{kept} It keeps even pods that are not Ready, since its unhealthyPodEvictionPolicy is not AlwaysAllow."

    def _spare(self, budget: DisruptionBudget, status: Status) -> int:
        return status.healthy + self._changes[id(budget)] - status.desired

    def _status(self, budget: DisruptionBudget) -> Status:
        if (status := self._statuses.get(id(budget))) is None:
            status = self._statuses[id(budget)] = _read_status(self._state, budget)
        return status


def _read_status(state: ClusterState, budget: DisruptionBudget) -> Status:
    """The pods are watched and a budget may be listed on a timer, so we count the Ready ones ourselves."""
    if budget.sync_failed:  # The eviction API goes by the last figures.
        return Status(budget.expected_pods, budget.desired_healthy, budget.current_healthy)
    pods = list(state.pods.at_start(budget.namespace, flattened(budget.selector)))
    healthy = sum(map(state.snapshot.is_ready, pods))
    expected: int | None
    if budget.max_unavailable is None and not isinstance(budget.min_available, str):
        expected = 0 if budget.min_available is None else max(len(pods), budget.expected_pods)
    elif budget.status_is_current and budget.expected_pods:
        expected = budget.expected_pods  # Only the controller can read the scale of a custom resource.
    else:
        expected = _scale(state, pods)
    count = len(pods) if expected is None else expected
    return Status(count, desired_healthy(budget, count), healthy, guessed=expected is None)


def _scale(state: ClusterState, pods: list[Pod]) -> int | None:
    """How many pods their controllers want. None if we cannot tell."""
    total = 0
    for namespace, (kind, name) in {(pod.namespace, workload_name(pod)) for pod in pods if pod.owner}:
        controllers = state.snapshot.of(_SCALED[kind]) if kind in _SCALED else None
        if (controller := (controllers or {}).get(f"{namespace}/{name}")) is None:
            return None
        total += controller.replicas
    return total
