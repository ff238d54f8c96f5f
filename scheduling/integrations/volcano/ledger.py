"""What each queue's pods hold and ask for. It is added up from the pods, as Volcano's scheduler does."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Self

from scheduling.integrations.volcano.pod_group import POD_GROUPS, PodGroup
from scheduling.integrations.volcano.queue import QUEUES
from scheduling.kinds.common.quantities import Amounts, minus, total
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod import Pod
from scheduling.simulator.podset import VOLCANO_SCHEDULER
from scheduling.simulator.state.cluster import ClusterState


@dataclass
class Members:
    """A PodGroup with its pods, without those that are terminating."""

    group: PodGroup
    bound: list[Pod] = field(default_factory=list)
    unbound: list[Pod] = field(default_factory=list)

    @cached_property
    def allocated(self) -> Amounts:
        return total(pod.requests for pod in self.bound)

    @cached_property
    def pending(self) -> Amounts:
        return total(pod.requests for pod in self.unbound)

    @property
    def promised(self) -> Amounts:
        """What its queue keeps for it, since it was let in."""
        if self.group.phase not in ("Inqueue", "Running"):
            return {}
        return {name: left for name, left in minus(self.group.min_resources, self.allocated).items() if left > 0}

    @property
    def lacking(self) -> int:
        """How many more of its pods must get a node for it to run."""
        return max(0, self.group.min_member - len(self.bound) - self.group.succeeded)


@dataclass(frozen=True, slots=True)
class Demand:
    """Of one queue."""

    allocated: Amounts
    pending: Amounts
    promised: Amounts

    @classmethod
    def of(cls, groups: list[Members]) -> "Demand":
        return cls(
            total(each.allocated for each in groups),
            total(each.pending for each in groups),
            total(each.promised for each in groups),
        )


class Ledger:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.queues = snapshot.of(QUEUES) or {}
        self.members = {key: Members(group) for key, group in (snapshot.of(POD_GROUPS) or {}).items()}
        for pod in [pod for pod in snapshot.pods.values() if pod.pod_group] if self.members else ():
            members = self.members.get(f"{pod.namespace}/{pod.pod_group}")
            if members and pod.spec.scheduler_name == VOLCANO_SCHEDULER and not pod.deletion_deadline:
                (members.bound if pod.node else members.unbound).append(pod)
        self.by_queue: dict[str, list[Members]] = defaultdict(list)
        for members in self.members.values():
            self.by_queue[members.group.queue].append(members)
        self.demands = {name: Demand.of(groups) for name, groups in self.by_queue.items()}

    def demand(self, queue: str) -> Demand:
        return self.demands.get(queue) or Demand({}, {}, {})

    def groups_of(self, pods: Iterable[Pod]) -> list[Members]:
        keys = dict.fromkeys(f"{pod.namespace}/{pod.pod_group}" for pod in pods)
        return [self.members[key] for key in keys if key in self.members]

    @cached_property
    def allocatable(self) -> Amounts:
        """What the queues share."""
        return total(node.allocatable for node in self.snapshot.nodes.values() if node.ready)

    @cached_property
    def lowest_priority(self) -> float:
        """Of the pods that Volcano has placed."""
        return min((pod.spec.priority for each in self.members.values() for pod in each.bound), default=inf)

    @cached_property
    def used(self) -> Amounts:
        """By the pods of every scheduler."""
        return total(pod.requests for pod in self.snapshot.pods.values() if pod.node)


class StateLedger(Ledger):
    """A state's extension. It is of the cluster as it is, and does not follow a simulation."""

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state.snapshot)

    def fork(self, state: ClusterState) -> Self:
        return self

    def invalidate(self) -> None:
        pass
