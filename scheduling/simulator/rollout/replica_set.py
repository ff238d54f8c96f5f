"""Keeps a number of equal pods, as a ReplicaSet does. So do a Job and, for fit, every kind that has no strategy."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from weakref import proxy

from scheduling.kinds.controller import Controller
from scheduling.kinds.pod import Pod
from scheduling.simulator.admission.quota_ledger import quota_refusal
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.plan import Plan, Template
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim

_STARTING, _NOT_READY, _READY = range(3)
_BY_RULE = 3  # In all but one of so many usual trials. The real rule also needs the clock, and times that we lack.


class _Bound(NamedTuple):
    health: int
    position: int
    pod: Pod | None = None  # None for one that this trial placed.


class ReplicaSet:
    def __init__(
        self, rollout: Rollout, template: Template, pods: Sequence[Pod] = (), controller: Controller | None = None
    ) -> None:
        self._rollout: Rollout = proxy(rollout)  # A reference cycle would keep its trial's copy of the cluster.
        self._trial = rollout.trial
        self.template = template
        self.wanted = controller.replicas if controller else len(pods)
        self.deleted: list[Pod] = []
        self._not_ready = rollout.not_ready(pods, controller)
        self._bound = [pod for pod in pods if pod.node in self._trial.state.nodes.positions]
        self._placed: list[int] = []
        self.starting = 0  # How many of those are not ready yet.
        self._unbound = [pod for pod in pods if not pod.node]  # Those of the pending pods that the cluster has.
        self.pending = len(self._unbound)

    @property
    def size(self) -> int:
        return len(self._bound) + len(self._placed) + self.pending

    @property
    def available(self) -> int:
        return max(0, len(self._placed) - self.starting) + sum(pod.name not in self._not_ready for pod in self._bound)

    @property
    def positions(self) -> list[int]:
        return self._rollout.positions(self._bound) + self._placed

    @property
    def _next_index(self) -> int:
        return self._trial.next_index(self.template.pod_set)

    def grow(self) -> bool:
        """Create the pods that it lacks, and have the scheduler try those that are pending."""
        stride = self._trial.stride(self._rollout.wanted)
        created = self._trial.create(self.template, min(self.wanted - self.size, stride))
        self.pending += created
        positions = self._rollout.schedule(self.template, min(self.pending, stride), self._next_index)
        self._placed += positions
        self.starting += len(positions)
        self.pending -= len(positions)
        del self._unbound[self.pending :]
        return bool(created or positions)

    def scale(self, wanted: int, related: Sequence["ReplicaSet"] = ()) -> None:
        """Pending pods go first, then those that are not ready, then those on the nodes with most related pods."""
        self.wanted, surplus = wanted, self.size - wanted
        while surplus > 0 and self.pending:
            if len(self._unbound) == self.pending:
                self._rollout.delete([self._unbound.pop()])
            else:
                self._trial.delete_replica(self.template.pod_set, None)
            self.pending, surplus = self.pending - 1, surplus - 1
        if surplus <= 0:
            return
        crowd = Counter(position for each in related or (self,) for position in each.positions)
        ready = max(0, len(self._placed) - self.starting)
        pods = [_Bound(self._health(pod), at, pod) for pod, at in zip(self._bound, self.positions, strict=False)]
        pods += [_Bound(_READY if number < ready else _STARTING, at) for number, at in enumerate(self._placed)]
        if surplus < len(pods):
            pods = sorted(self._among_equals(pods), key=lambda each: (each.health, -crowd[each.position]))
        self._bound = [each.pod for each in pods[surplus:] if each.pod]
        placed = [each for each in reversed(pods[surplus:]) if each.pod is None]
        self._placed = [each.position for each in placed]
        self.starting = sum(each.health == _STARTING for each in placed)
        for _, position, pod in pods[:surplus]:
            if pod:
                self._rollout.delete([pod])
                self.deleted.append(pod)
            else:
                self._trial.delete_replica(self.template.pod_set, position)

    def lose(self, victim: Victim) -> bool:
        position = self._trial.state.nodes.positions[victim.pod.node]
        if victim.replica_of is self.template.pod_set and position in self._placed:
            self._placed.remove(position)
        elif victim.pod in self._bound:
            self._bound.remove(victim.pod)
        else:
            return False
        self.pending += 1
        return True

    def stop(self, hang: str = "") -> Stop:
        return Stop(self.template, self._next_index, self.pending, self.wanted - self.size, hang=hang)

    def _among_equals(self, pods: list[_Bound]) -> list[_Bound]:
        """They go by age in very coarse steps, and then by uid. Those of one second mostly go by name."""
        if not (self._trial.usual and self._trial.chance.pick(_BY_RULE)):
            return self._trial.chance.shuffled(pods)
        by_uid = len({pod.created for pod in self._bound}) > 1
        return sorted(pods, key=lambda each: (each.pod.uid if by_uid else each.pod.name) if each.pod else "")

    def _health(self, pod: Pod) -> int:
        return _READY if pod.name not in self._not_ready else _STARTING if pod.startup else _NOT_READY


class PlainRollout(Rollout):
    """The pods that it has stay, and new ones make up the number."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        super().__init__(plan, trial)
        self._pods = ReplicaSet(self, plan.template, plan.current)
        job = plan.running.controller
        if job and job.ending and not self.refusal:
            sentence = f"It has {job.ending} already, and applying it again starts no pod."
            if self.wanted:
                self.refusal = Diagnosis(cause=Cause.ROLLOUT, sentence=sentence)
            else:
                self.notes.append(f"{self.pod_set.title}: {sentence}")
        if not self.refusal:
            self._pods.scale(self.wanted)
            if plan.current:
                self.notes.append(f"{self.pod_set.title} runs here already, and keeps its pods.")

    def step(self) -> bool:
        moved = self._pods.grow()
        if self.pod_set.kind == "Pod" and self.wanted and not self._pods.size and not self.plan.admission.refusal:
            # It has no controller to try again once a rollout has given the quota back.
            self.shortfalls = self.trial.quota.shortfalls(self.pod_set, 1)
            self.refusal = quota_refusal(self.shortfalls)
        return moved

    def start_pods(self) -> bool:
        return False

    def lose(self, victim: Victim) -> bool:
        if not self._pods.lose(victim):
            return False
        if self.pod_set.kind == "Pod":
            sentence = f"{victim.preemptor.title} would preempt it, and nothing makes it again."
            self.refusal = Diagnosis(cause=Cause.PREEMPTING, sentence=sentence)
        return True

    def placements(self) -> Counter[int]:
        return Counter(self._pods.positions)

    def stop(self) -> Stop:
        return self._pods.stop()
