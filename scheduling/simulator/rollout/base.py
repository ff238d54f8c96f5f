"""What the controllers have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scheduling.kinds.controller import Controller
from scheduling.kinds.pod import Pod
from scheduling.simulator.admission.quota_ledger import quota_refusal
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import hard_constraints
from scheduling.simulator.podset import UpdateStrategy
from scheduling.simulator.results import Diagnosis
from scheduling.simulator.rollout.plan import Plan, Template, is_stranded
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet


@dataclass(frozen=True, slots=True)
class Stop:
    """Where a controller comes to rest with pods left over."""

    template: Template
    first: int = 0  # The index of the next replica.
    pending: int = 0  # Pods that exist and have no node.
    uncreated: int = 0  # Pods that it asks for and the API server refuses.
    nodes: NodeSet = 0  # Those that a DaemonSet's pending pods are for.
    outdated: NodeSet = 0  # Those that keep a DaemonSet's old pod, and get no new one.
    state: ClusterState | None = None  # As it was when they refused, before other workloads took more of the room.
    refusal: Diagnosis | None = None  # A cause that is neither admission's nor the scheduler's.
    hang: str = ""  # Why its old pods stay, worded to follow "The rollout would hang:".


class Rollout(ABC):
    """One workload's controller, in one trial."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        self.plan, self.trial = plan, trial
        self.pod_set = plan.pod_set
        self.key = plan.pod_set.namespace, plan.pod_set.title
        self.strategy = plan.pod_set.strategy or UpdateStrategy()
        self.wanted = plan.pod_set.replicas
        self.caveats: dict[Caveat, None] = {}
        self.notes: list[str] = []
        self.resized = False  # In a usual trial, its last step only changed how many pods a ReplicaSet wants.
        self.placed: Counter[int] = Counter()  # By node, the replicas of `pod_set` that it has added to the state.
        self.shortfalls = (
            []
            if plan.refusal
            else trial.quota.create_workload(self.pod_set, exists=bool(plan.running), new_revision=plan.same is None)
        )
        # If it is set, the controller takes no step.
        self.refusal = quota_refusal(self.shortfalls) if self.shortfalls else plan.refusal
        self.delete(plan.running.terminating)

    @abstractmethod
    def step(self) -> bool:
        """Create, place or delete some pods. False if there is nothing that it can do now."""

    @abstractmethod
    def start_pods(self) -> bool:
        """Those that it has placed become ready. False if the controller waits for none."""

    @abstractmethod
    def lose(self, victim: Victim) -> bool:
        """If the pod that was preempted is one of its own, make another and return True."""

    @abstractmethod
    def placements(self) -> Counter[int]:
        """By node, the pods that run from the template that they are meant to."""

    @abstractmethod
    def stop(self) -> Stop:
        """Only if fewer run than it wants."""

    def schedule(self, template: Template, count: int, first: int = 0, among: NodeSet | None = None) -> list[int]:
        if not count:
            return []
        scheduled = self.trial.schedule(template.pod_set, count, first, among)
        self.caveats |= dict.fromkeys(scheduled.caveats)
        if template.pod_set is self.pod_set:
            self.placed.update(scheduled.positions)
        if scheduled.positions:
            all_placed = len(scheduled.positions) == count
            self.notes += [note for each in scheduled.cycle.filters for note in each.notes(all_placed=all_placed)]
        return scheduled.positions

    def delete(self, pods: Iterable[Pod]) -> None:
        self.trial.delete(pods, spread=bool(hard_constraints(self.pod_set.spec)))

    def positions(self, pods: Iterable[Pod]) -> list[int]:
        """The nodes of those that are bound."""
        positions = self.trial.state.nodes.positions
        return [positions[pod.node] for pod in pods if pod.node in positions]

    def not_ready(self, pods: Sequence[Pod], controller: Controller | None) -> set[str]:
        """Their names. The cache does not follow probes, so of pods that have started we know only how many."""
        state = self.trial.state
        known = {pod.name for pod in pods if not pod.node or pod.startup or is_stranded(state, pod)}
        if controller is None or controller.not_ready <= len(known):
            return known
        others = self.trial.chance.shuffled(pod.name for pod in pods if pod.name not in known)
        return known.union(others[: controller.not_ready - len(known)])
