"""The StatefulSet controller: it fills its ordinals from the lowest, and replaces their pods from the highest."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import Pod
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim


@dataclass(slots=True)
class _Replica:
    current: bool  # It has the manifest's template.
    pod: Pod | None = None  # If the cluster has it already.
    position: int | None = None
    ready: bool = False
    deleted: bool = False


class StatefulSetRollout(Rollout):
    """Replicas go by their index, which is their ordinal less the first."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        super().__init__(plan, trial)
        running, current = plan.running, {pod.name for pod in plan.current}
        older = [pod for pod in running.pods if pod.name not in current]
        self._rolling = self.strategy.type != "OnDelete"
        self._partition = self.strategy.partition if self._rolling and older else 0
        self._templates = {True: plan.template, False: plan.older_template(older)}
        self._replicas: dict[int, _Replica] = {}
        self._starting: list[_Replica] = []
        not_ready = self.not_ready(running.pods, running.controller)
        for pod in running.pods + running.terminating:
            if (ordinal := pod.name.rpartition("-")[2]).isdecimal():
                position, deleted = trial.state.nodes.positions.get(pod.node), pod.deletion_deadline is not None
                replica = _Replica(pod.name in current, pod, position, not (deleted or pod.name in not_ready), deleted)
                self._replicas[int(ordinal) - self.pod_set.first_ordinal] = replica
        if running.pods and not self.refusal:
            self.notes.append(f"{self.pod_set.title} runs here already{self._fate(bool(older))}.")

    def step(self) -> bool:
        gone = [index for index, each in self._replicas.items() if each.deleted and self._is_gone(each)]
        for index in gone:
            del self._replicas[index]
        if self._fill():
            return True
        indexes = range(self.wanted)
        if any(index not in self._replicas for index in indexes):
            return False
        if not self.strategy.parallel and not all(self._replicas[index].ready for index in indexes):
            return False
        surplus = [each for index, each in self._replicas.items() if index not in indexes]
        if (deleted := self._delete(surplus)) or (surplus and not self.strategy.parallel):
            return deleted
        return self._rolling and self._update()

    def start_pods(self) -> bool:
        starting, self._starting = self._starting, []
        for each in starting:
            each.ready = each.position is not None and not each.deleted
        return bool(starting)

    def lose(self, victim: Victim) -> bool:
        position = self.trial.state.nodes.positions[victim.pod.node]
        for each in self._replicas.values():
            own = each.pod == victim.pod if each.pod else victim.replica_of is self._templates[each.current].pod_set
            if own and each.position == position:
                each.pod, each.position, each.ready = None, None, False
                return True
        return False

    def placements(self) -> Counter[int]:
        return Counter(
            each.position
            for index, each in self._replicas.items()
            if 0 <= index < self.wanted and each.position is not None and not (each.deleted or self._outdated(index))
        )

    def stop(self) -> Stop:
        replicas, indexes = self._replicas, range(self.wanted)
        order = reversed(indexes) if self.strategy.parallel and self.plan.running.pods else indexes
        unready = [index for index in order if index not in replicas or not replicas[index].ready]
        unbound = [index for index in unready if index not in replicas or replicas[index].position is None]
        updating = any(self._outdated(index) for index in indexes if index in replicas)
        candidates = unready if updating or not self.strategy.parallel else unbound or unready
        index = next(iter(candidates), next((each for each in replicas if each not in indexes), 0))
        template, name = self._templates[self._is_current(index)], self._name(index)
        if index not in unbound:
            return Stop(template, refusal=self._waits_for(replicas[index], name))
        pending = sum(each in replicas for each in unbound)
        hang = f"it replaces no other pod until {name} runs" if updating else ""
        return Stop(template, index, pending, len(unbound) - pending if index not in replicas else 0, hang=hang)

    def _fill(self) -> bool:
        """Create the missing pods, and have the scheduler try those that have no node."""
        moved, stride = False, (self.trial.stride if self.strategy.parallel else self.trial.wave)(self.wanted)
        for (needs_node, exists, current, _), run in groupby(range(self.wanted), self._sort):
            indexes = list(run)
            if not needs_node:
                if self.strategy.parallel or all(self._replicas[index].ready for index in indexes):
                    continue
                break
            template, first, count = self._templates[current], indexes[0], min(len(indexes), stride)
            made = count if exists else self.trial.allowed(template, count, first)
            positions = self.schedule(template, made, first)
            if not exists:
                made = made if self.strategy.parallel else min(made, len(positions) + 1)
                self.trial.quota.charge(template.pod_set, made, first)
                self._replicas |= {index: _Replica(current) for index in indexes[:made]}
            for index, position in zip(indexes, positions, strict=False):
                self._replicas[index] = _Replica(current, position=position)
                self._starting.append(self._replicas[index])
            moved |= bool(positions or (made and not exists))
            if not self.strategy.parallel:
                break
        return moved

    def _sort(self, index: int) -> tuple[bool, bool, bool, int | None]:
        """Neighbours for which this is equal are placed in one go. A pod's own claims may set it apart."""
        replica = self._replicas.get(index)
        needs_node = replica is None or (replica.position is None and not replica.deleted)
        apart = needs_node and replica is not None and self._has_claims(index)
        return needs_node, replica is not None, self._is_current(index), index if apart else None

    def _update(self) -> bool:
        outdated = []
        for index in reversed(range(self._partition, self.wanted)):
            replica = self._replicas[index]
            if not (replica.current or replica.deleted):
                outdated.append(replica)
            if (outdated and not self.trial.roomy) or (not replica.ready and (replica.current or replica.deleted)):
                break
        return self._delete(outdated)

    def _delete(self, replicas: list[_Replica]) -> bool:
        replicas = [each for each in replicas if not each.deleted]
        for each in replicas:
            if each.pod:
                self.delete([each.pod])
            else:
                self.trial.delete_replica(self._templates[each.current].pod_set, each.position)
            each.deleted, each.ready = True, False
        return bool(replicas)

    def _is_gone(self, replica: _Replica) -> bool:
        return replica.pod is None or self.trial.is_gone(replica.pod)

    def _is_current(self, index: int) -> bool:
        """Whether its pod has the manifest's template, or will get it."""
        return self._replicas[index].current if index in self._replicas else index >= self._partition

    def _outdated(self, index: int) -> bool:
        return self._rolling and index >= self._partition and not self._replicas[index].current

    def _has_claims(self, index: int) -> bool:
        claims, pod_set = self.trial.state.snapshot.of(CLAIMS) or {}, self.pod_set
        return any(
            f"{pod_set.namespace}/{each.name}-{pod_set.first_ordinal + index}" in claims for each in pod_set.new_claims
        )

    def _name(self, index: int) -> str:
        return f"{self.pod_set.name}-{self.pod_set.first_ordinal + index}"

    def _waits_for(self, replica: _Replica, name: str) -> Diagnosis:
        pod = replica.pod
        if replica.deleted:
            why = f"{name} cannot end, as its node is not Ready"
        elif pod and pod.startup:
            why = f"{name} has not started"
            if not pod.startup.reason:
                self.caveats[Caveat(f"{self.pod_set.title} waits for {name}, which may yet start.", voids_no=True)] = (
                    None
                )
        else:
            why = "one of its pods is not ready"
        return Diagnosis(
            cause=Cause.ROLLOUT, sentence=f"The rollout would hang: {why}, and the controller waits for it."
        )

    def _fate(self, has_older: bool) -> str:
        if not has_older:
            return " with this template, and keeps its pods"
        if not self._rolling:
            return ". With OnDelete its pods stay as they are until you delete them"
        kept = f", but not the first {self._partition:,} (partition)" if self._partition else ""
        return f". Its new pods replace those one by one{kept}"
