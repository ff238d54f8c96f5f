"""A manifest's workloads in one cluster: the state that every trial starts from, and what runs of them already."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from scheduling.kinds.pod import Pod
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import make_plans
from scheduling.simulator.rollout.running import Running, find_running
from scheduling.simulator.rollout.sampling import Disagreement, outcomes
from scheduling.simulator.state.cluster import ClusterState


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
            return found, Disagreement.ORDER if len(plans) > 1 else Disagreement.TIES
        if any(each.may_have_changed for each in plans):
            found += outcomes(self.state, make_plans(self.state, self.pod_sets, self.running, env_changed=True))
        return found, None if _agree(found) else Disagreement.ENV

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
        running[index] = Running() if recreated else Running(kept, old.terminating, old.controllers, old.deployment)
        return Question(state, pod_sets, running)


def _agree(found: Sequence[Outcome]) -> bool:
    return len({bool(each.short) for each in found}) == 1
