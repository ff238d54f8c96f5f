"""One way in which the controllers and the scheduler can replace the pods that leave their nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.kinds.node import CORDON
from scheduling.kinds.pod import Pod
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import tolerated
from scheduling.rules.text import pluralize
from scheduling.simulator.admission.base import ByNamespace
from scheduling.simulator.admission.quota_ledger import QuotaLedger, quota_refusal
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import affinity_terms
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.chance import Chance
from scheduling.simulator.scheduler import Moves, Victim
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet
from scheduling.simulator.what_if.evictions import Evictions
from scheduling.simulator.what_if.placing import Placing, Scores, hardness
from scheduling.simulator.what_if.successors import PodKey, Successor, Successors

# The seeds of the first two trials. Later ones take the pods in a random order.
WORST_ORDER, BEST_ORDER = 0, 1


@dataclass(eq=False, slots=True)
class Replica:
    """A pod of the cluster, and then each pod that its controller makes in its place."""

    pod: Pod
    successor: Successor
    ready: bool
    judged: bool = True  # Whether it must run again.
    replaced: bool = False  # The cluster's pod has left.
    position: int | None = None  # The node of the pod that replaces it.
    step: int = 0  # In which it last left a node.


class Trial:
    def __init__(
        self, state: ClusterState, successors: Successors, evictions: Evictions, seed: int, scores: Scores
    ) -> None:
        """It changes the state."""
        self.state, self.successors, self.evictions = state, successors, evictions
        self.chance = Chance(seed)
        self.placing = Placing(state, self.chance, scores)
        self.step = 0
        self.waiting: dict[Successor, list[Replica]] = {}  # For a node, or at the end of each list, to be made.
        self.stopped: list[tuple[Replica, Diagnosis]] = []  # Their controllers make no other.
        self.not_recreated: list[Pod] = []
        self.victims: list[Victim] = []
        self.caveats: dict[Successor, dict[Caveat, None]] = {}  # For each that was needed.
        self.kept: list[tuple[Replica, list[DisruptionBudget]]] = []  # On their nodes, by these budgets.
        self.stuck: set[int] = set()  # Those nodes.
        self.new_positions: dict[int, int] = {}  # The node that has replaced each, in an upgrade.
        self.had_to_wait: set[Replica] = set()  # For such a node.
        self.passing: dict[Successor, NodeSet | None] = {}  # See `Placed.passing`.
        self.guessed_readiness = False
        self._scored = scores is Scores.EXACT
        self._quota = state.extension(QuotaLedger)
        self._replicas: dict[PodKey, Replica] = {}
        self._placed: defaultdict[int, list[Replica]] = defaultdict(list)
        self._pending: Counter[Successor] = Counter()  # How many of those that wait exist.
        self._started: Counter[Successor] = Counter()
        self._failures: Counter[PodKey] = Counter()  # By Job.
        self._were_pending = {(pod.namespace, pod.name) for pod in state.waiting}
        self._latecomers: set[Replica] = set()  # Those of them that got a node.
        self._refused: set[Successor] = set()  # Until a node gains room.
        self._ready_before: dict[PodKey, int] = {}  # By StatefulSet: no pod before this ordinal is down.

    def on(self, position: int) -> list[Replica]:
        """Those that must leave if this node goes."""
        own = [self.replica(pod) for pod in self.state.pods_on(position) if self.successors.must_move(pod)]
        return [each for each in own if not each.replaced] + self._placed.get(position, [])

    def remove(self, replicas: Sequence[Replica], *, lingering: Iterable[Replica] = ()) -> list[Pod]:
        """Delete their pods. Those of `lingering` stay on their nodes as terminating, and are returned."""
        ending = [replace(each.pod, deletion_deadline=each.pod.created) for each in lingering if not each.replaced]
        self.state.remove_pods([each.pod for each in replicas if not each.replaced])
        self.state.add_pods(ending)
        for each in replicas:
            if each.position is not None:
                self.state.remove_replica(each.successor.pod_set, each.position)
        self._make_again(replicas)
        return ending

    def stop(self, replica: Replica, cause: Cause, sentence: str) -> None:
        """For one that waits, or that has not left its node."""
        self.set_ready(replica, False)
        if replica in self.waiting.get(replica.successor, ()):
            self._stop_waiting(replica)
        self.stopped.append((replica, Diagnosis(cause=cause, sentence=sentence)))

    def put_back(self, replica: Replica) -> None:
        """Undo the eviction of one that waits. The caller adds its pod to the state again."""
        self._stop_waiting(replica)
        replica.replaced = False
        self.set_ready(replica, True)

    def keep_counting(self, pods: Iterable[Pod]) -> None:
        """Quota on the number of objects goes on counting these terminating pods."""
        for successor, count in Counter(self.replica(pod).successor for pod in pods).items():
            if self._has_quota(successor):
                self._quota.charge_terminating(successor.old, count)

    def nodes_added(self) -> None:
        self._refused.clear()

    def settle(self) -> None:
        """Make and place pods until nothing more happens."""
        self._follow(self.placing.place_waiting(), None)
        while True:
            failed, progress = set(), False
            for successor, count in self._in_turn():
                if successor in self.waiting and successor not in failed:
                    if self._start(successor, count):
                        progress = True
                    else:
                        failed.add(successor)
            if not progress:
                return

    def has_pending(self, successor: Successor) -> bool:
        return self._pending[successor] > 0

    def next_replica(self, successor: Successor) -> int:
        return self._started[successor]

    def why_not_made(self, successor: Successor) -> Diagnosis | None:
        """What keeps its controller from making the next pod."""
        if earlier := self._waits_for(successor):
            sentence = f"Its StatefulSet makes pods in order, and waits for {earlier} to be Ready."
            return Diagnosis(cause=Cause.ROLLOUT, sentence=sentence)
        for name, pods in successor.webhooks.items():
            if all(key in self._replicas and not self._replicas[key].ready for key in pods):
                sentence = f"The webhook {name} must approve it, but none of the pods that answer for it would run."
                return Diagnosis(cause=Cause.WEBHOOK, sentence=sentence)
        if successor.refusal is None and self._has_quota(successor):
            shortfalls = self._quota.shortfalls(successor.pod_set)
            return quota_refusal(shortfalls) if shortfalls else None
        return successor.refusal

    def waits_for_others(self, successor: Successor) -> bool:
        """Whether it would be made if some other pod that waits were running."""
        refusal = None if self.has_pending(successor) else self.why_not_made(successor)
        if refusal is None or refusal is successor.refusal:
            return False
        earlier = self._replicas.get((successor.pod.namespace, self._waits_for(successor)))
        return refusal.cause is Cause.WEBHOOK or (earlier is not None and earlier.successor in self.waiting)

    def becomes_ready(self, replica: Replica) -> bool:
        """Whether its replacement does. We cannot know that for a pod that fails its probes on a healthy node."""
        pod, snapshot = replica.pod, self.state.snapshot
        if snapshot.is_ready(pod) or pod.deletion_deadline or (pod.startup and not pod.startup.reason):
            return True
        if (node := snapshot.nodes.get(pod.node)) is None or not node.ready:
            return True
        self.guessed_readiness = True
        return self.chance.seed % 2 == BEST_ORDER

    def replica(self, pod: Pod) -> Replica:
        key = pod.namespace, pod.name
        if (replica := self._replicas.get(key)) is None:
            replica = self._replicas[key] = Replica(pod, self.successors.of(pod), self.state.snapshot.is_ready(pod))
        return replica

    def set_ready(self, replica: Replica, ready: bool) -> None:
        if ready != replica.ready:
            replica.ready = ready
            self.evictions.count(replica.pod, 1 if ready else -1)
            if not ready and replica.successor.exclusive:
                self._ready_before.clear()

    def _has_quota(self, successor: Successor) -> bool:
        return bool(self.state.extension(ByNamespace).of(RESOURCE_QUOTAS, successor.pod.namespace))

    def _make_again(self, replicas: Iterable[Replica]) -> None:
        """Their pods have left the state."""
        by_successor: defaultdict[Successor, list[Replica]] = defaultdict(list)
        for each in replicas:
            by_successor[each.successor].append(each)
        for successor, alike in by_successor.items():
            checkpoint()
            if self._has_quota(successor):
                self._refund(successor, alike)
            for each in alike:
                if each.position is not None:
                    self._placed[each.position].remove(each)
                each.replaced, each.position, each.step = True, None, self.step
                self.set_ready(each, False)
            if successor.pod.owner is None:
                self.not_recreated += [each.pod for each in alike]
                continue
            self.caveats.setdefault(successor, dict.fromkeys(successor.caveats))
            self.waiting.setdefault(successor, []).extend(alike)
            self._count_failures(successor, alike)

    def _refund(self, successor: Successor, replicas: Sequence[Replica]) -> None:
        own = [each.pod for each in replicas if not each.replaced]
        ending = [pod for pod in own if pod.deletion_deadline]
        for pod in ending:
            self._quota.credit(pod)
        self._quota.refund(successor.old, len(own) - len(ending))
        self._quota.refund(successor.pod_set, len(replicas) - len(own))

    def _count_failures(self, successor: Successor, replicas: Sequence[Replica]) -> None:
        if (job := successor.controller) is None or job.retries is None:
            return
        self._failures[job.namespace, job.name] += len(replicas)
        if self._failures[job.namespace, job.name] > job.retries:
            allows = pluralize(job.retries, "more failure")
            for each in replicas:
                self.stop(each, Cause.ROLLOUT, f"Its Job would fail: an evicted pod counts, and it allows {allows}.")

    def _stop_waiting(self, replica: Replica) -> None:
        successor, alike = replica.successor, self.waiting[replica.successor]
        alike.remove(replica)
        self._pending[successor] = min(self._pending[successor], len(alike))
        if not alike:
            del self.waiting[successor]

    def _in_turn(self) -> list[tuple[Successor, int]]:
        """Those that wait, with how many are started together."""
        due = [(each, len(replicas)) for each, replicas in self.waiting.items() if each not in self._refused]
        if self.chance.seed <= BEST_ORDER:
            return self._by_hardness(due) if len(due) > 1 else due
        return self.chance.shuffled([(each, 1) for each, count in due for _ in range(count)] if self._scored else due)

    def _by_hardness(self, due: list[tuple[Successor, int]]) -> list[tuple[Successor, int]]:
        state, best = self.state, self.chance.seed == BEST_ORDER
        self.chance.consulted = True
        due.sort(key=lambda turn: turn[0].ordinal)
        due.sort(key=lambda turn: hardness(state, turn[0].pod_set, turn[0].reach(state)), reverse=best)
        # Preemption leads to about the same as going by priority, and takes far longer.
        rank = 0 if self._scored and not best else -1
        due.sort(key=lambda turn: (rank * turn[0].pod_set.spec.priority, bool(affinity_terms(turn[0].pod_set.spec))))
        return due

    def _start(self, successor: Successor, count: int) -> bool:
        """Make and place so many pods. False if none found a node."""
        pod_set, waiting = successor.pod_set, self.waiting[successor]
        count = min(count, len(waiting))
        if (missing := count - self._pending[successor]) > 0 and self.why_not_made(successor) is None:
            if self._has_quota(successor):
                missing = self._quota.allowed(pod_set, missing)
                self._quota.charge(pod_set, missing)
            self._pending[successor] += missing
        if not (count := min(count, self._pending[successor])):
            return False
        placed = self.placing.place(pod_set, count, self._started[successor])
        self.passing[successor] = placed.passing
        self.caveats[successor] |= dict.fromkeys(placed.caveats)
        for replica, position in zip(waiting, placed.positions, strict=False):
            replica.position = position
            self._placed[position].append(replica)
            self.set_ready(replica, self.becomes_ready(replica))
        done = len(placed.positions)
        self._pending[successor] -= done
        self._started[successor] += done
        del waiting[:done]
        if not waiting:
            del self.waiting[successor]
        elif done < count and placed.node_local and not tolerated(CORDON, pod_set.spec.tolerations):
            self._refused.add(successor)
        self._follow(placed, pod_set)
        return bool(done or placed.victims)

    def _waits_for(self, successor: Successor) -> str:
        """The first pod before it in an ordered StatefulSet that is not Ready."""
        controller, snapshot = successor.controller, self.state.snapshot
        if controller is None or not controller.ordered:
            return ""
        key = controller.namespace, controller.name
        for ordinal in range(self._ready_before.get(key, controller.first_ordinal), successor.ordinal):
            name = f"{controller.name}-{ordinal}"
            replica, pod = self._replicas.get((key[0], name)), snapshot.pods.get(f"{key[0]}/{name}")
            if not (replica.ready if replica else pod and snapshot.is_ready(pod)):
                return name
            self._ready_before[key] = ordinal + 1
        return ""

    def _follow(self, moves: Moves, ours: PodSet | None) -> None:
        """What the scheduler did to other pods. It has queued the victims that it took to be the cluster's."""
        for victim in moves.victims:
            self._refused.clear()
            if victim.replica_of:
                placed = self._placed[self.state.nodes.positions[victim.pod.node]]
                self._make_again([next(each for each in placed if each.successor.pod_set is victim.replica_of)])
            elif victim.pod.deletion_deadline is None:
                replica = self.replica(victim.pod)
                self.set_ready(replica, False)
                if victim.preemptor is ours:
                    self.victims.append(victim)
                    self.state.dequeue([victim.pod])
                    # A negative priority marks a pod that only fills spare room.
                    replica.judged &= victim.pod.spec.priority >= 0
                    self._make_again([replica])
        for pod in moves.overtaken_by:
            replica = self.replica(pod)
            if (pod.namespace, pod.name) in self._were_pending:
                self._latecomers.add(replica)
            replica.pod, replica.judged = pod, False
            self.set_ready(replica, True)

    def sitting_out(self, replicas: Iterable[Replica]) -> None:
        """Leave pods out of the trial, as if they were Ready elsewhere."""
        for each in replicas:
            if each in self.waiting.get(each.successor, ()):
                self._stop_waiting(each)
            self.set_ready(each, True)

    def unplaced(self) -> list[Replica]:
        return [*self.left_waiting(), *(replica for replica, _ in self.stopped if replica.judged)]

    def left_waiting(self) -> Iterator[Replica]:
        """A pending pod that got a node makes up for a sibling that did not, since as many run as before."""
        running = (each.pod for each in self._latecomers if each.ready or each.position is not None)
        siblings = (pod for pod in running if pod.owner and pod.owner.kind != "StatefulSet")
        spare = Counter((pod.namespace, pod.owner) for pod in siblings)
        for each in (replica for replicas in self.waiting.values() for replica in replicas if replica.judged):
            if spare and spare[key := (each.pod.namespace, each.pod.owner)]:
                spare[key] -= 1
            else:
                yield each

    @property
    def fails(self) -> bool:
        return bool(self.kept or self.unplaced())
