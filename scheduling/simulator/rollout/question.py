"""A manifest's workloads in one cluster: the state that every trial starts from, and what runs of them already."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from scheduling.kinds.pod import Pod
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import make_plans
from scheduling.simulator.rollout.running import Running, find_running
from scheduling.simulator.rollout.sampling import MAX_WORK, Disagreement, outcomes, usual_outcomes
from scheduling.simulator.state.cluster import ClusterState

_RARE = 20  # It is a no if at most one in so many usual trials runs every pod.


@dataclass(frozen=True, slots=True)
class Forecast:
    shown: Outcome  # If any trial fell short, the likeliest of those that did.
    outcomes: list[Outcome]
    disagreement: Disagreement | None


@dataclass(frozen=True, slots=True)
class Question:
    state: ClusterState
    pod_sets: Sequence[PodSet]
    running: Sequence[Running]

    @classmethod
    def of(cls, cluster_usage: ClusterUsage, pod_sets: Sequence[PodSet], *, on_top: bool = False) -> "Question":
        state = ClusterState(cluster_usage, only_usable_nodes=True)
        running = [Running() for _ in pod_sets] if on_top else find_running(cluster_usage.snapshot, pod_sets)
        # Their controllers decide what becomes of these, so they are no rivals.
        state.dequeue(pod for each in running for pod in each.pods if not pod.node)
        return cls(state, pod_sets, running)

    def outcomes(self) -> tuple[list[Outcome], Disagreement | None]:
        """Some of the ways in which it can end, and what decides if only some of those run every pod."""
        plans = make_plans(self.state, self.pod_sets, self.running)
        found = outcomes(self.state, plans)
        if not _agree(found):
            return found, self._chance
        if any(each.may_have_changed for each in plans):
            found += outcomes(self.state, make_plans(self.state, self.pod_sets, self.running, env_changed=True))
        return found, None if _agree(found) else Disagreement.ENV

    def forecast(self) -> Forecast:
        """A yes must hold in every trial. Anything else is told as it usually goes."""
        found, disagreement = self.outcomes()
        shown, plans = min(found, key=lambda each: not each.short), [each.plan for each in found[0].rollouts]
        if not shown.short or any(each.may_have_changed for each in plans) or not _may_vary(found):
            return Forecast(shown, found, disagreement)
        usual = usual_outcomes(self.state, plans, at_least=_RARE if disagreement else 0)
        if short := [each for each in usual if each.short]:
            count = mode(each.replicas for each in short)
            shown = next(each for each in (*found, *short) if each.short and each.replicas == count)
        rare = len(usual) >= _RARE and (len(usual) - len(short)) * _RARE <= len(usual)
        return Forecast(shown, found + usual, None if rare or _agree(found + usual) else self._chance)

    @property
    def _chance(self) -> Disagreement:
        return Disagreement.ORDER if len(self.pod_sets) > 1 else Disagreement.TIES

    def with_workload(self, index: int, pod_set: PodSet, *, deleted: Collection[Pod], recreated: bool) -> "Question":
        """With one workload changed, and some or all of what it has in the cluster deleted first."""
        state, old = self.state.fork(), self.running[index]
        kept = [pod for pod in old.pods if pod not in deleted]
        gone = old.pods + old.terminating if recreated else deleted
        state.remove_pods(pod for pod in gone if pod.node in state.nodes.positions)
        for pod in gone:
            state.extension(QuotaLedger).credit(pod)
        pod_sets, running = list(self.pod_sets), list(self.running)
        pod_sets[index] = pod_set
        running[index] = Running() if recreated else replace(old, pods=kept)
        return Question(state, pod_sets, running)


def _agree(found: Sequence[Outcome]) -> bool:
    return len({bool(each.short) for each in found}) == 1


def _may_vary(found: Sequence[Outcome]) -> bool:
    first = found[0]
    if first.trial.roomy or first.gave_up or first.trial.work > MAX_WORK // 4:
        return False
    return len({each.replicas for each in found}) > 1 or (len(first.rollouts) > 1 and first.trial.tight)
