"""One way in which things can go: the API server and the scheduler, as the controllers of a manifest use them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf

from msgspec.structs import replace

from scheduling.kinds.pod import Pod
from scheduling.simulator.admission.claims import missing_claims
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.chance import Chance
from scheduling.simulator.rollout.plan import Template, is_stranded
from scheduling.simulator.scheduler import Scheduled, Scheduler, Victim
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet

_MAX_STEPS = 24  # In which to create and place a workload's pods, where they take turns with other pods.


class Trial:
    def __init__(self, state: ClusterState, seed: int = 0, *, roomy: bool = False, usual: bool = False) -> None:
        """`roomy` says that all new pods are known to fit beside the old, so that no choice matters.

        A `usual` trial leaves to chance only what `kubectl apply` does. The others also seek out rare orders.
        """
        self.state = state.fork()
        self.chance = Chance(seed)
        self.roomy, self.usual = roomy, usual
        self.quota = self.state.extension(QuotaLedger)
        self.takes_turns = usual or (seed > 1 and seed % 4 != 3)  # Otherwise a controller does all that it can at once.
        self.creating = True  # While it is off, controllers create no pods, and only those that exist are tried.
        self.victims: list[Victim] = []
        self.overtaken_by: list[Pod] = []
        self.refused: dict[tuple[str, str], None] = {}  # The workloads with a pod that found no node, in that order.
        self.backing_off: set[tuple[str, str]] = set()  # Those that a quota refused, or that wait for a volume.
        self.work = 0  # Scheduling cycles, placed pods and victims.
        self.tight = False  # At some point a pod had, or would have had, no node.
        self._scheduler = Scheduler(self.state, tie_break=self.chance.pick, scored=not roomy)
        self._terminating: dict[tuple[str, str], Pod] = {}
        self._placed: Counter[tuple[str, str]] = Counter()
        self._let_through: Counter[int] = Counter()  # By the id of a refused template's pod set.
        self._stuck: set[tuple[str, str]] = set()
        self._failed: dict[tuple[object, ...], Scheduled] = {}  # Until a node changes, the answer stays the same.
        self._provisioned = not usual
        self._awaits_volumes = False

    def stride(self, replicas: int) -> int:
        """How many pods a controller gets through before another may have a turn."""
        return self.wave(replicas) if self.takes_turns else max(1, replicas)

    def wave(self, replicas: int) -> int:
        """How many pods to treat as one, where each waits for the one before."""
        return max(1, replicas) if self.roomy else 1 + replicas // _MAX_STEPS

    def allowed(self, template: Template, count: int, first: int = 0) -> int:
        """How many of these pods the API server would take."""
        if template.refusal or count <= 0 or not self.creating:
            return 0
        allowed = self.quota.allowed(template.pod_set, count, first)
        if allowed < count:
            self.tight = True
            self.backing_off.add((template.pod_set.namespace, template.pod_set.title))
        return allowed

    def create(self, template: Template, count: int) -> int:
        key = id(template.pod_set)
        if template.let_through:
            template, count = Template(template.pod_set), min(count, template.let_through - self._let_through[key])
        if allowed := self.allowed(template, count):
            self._let_through[key] += allowed
            self.quota.charge(template.pod_set, allowed)
        return allowed

    def schedule(self, pod_set: PodSet, count: int, first: int = 0, among: NodeSet | None = None) -> Scheduled:
        put_aside = not self._provisioned and self._needs_claims_first(pod_set, first)
        if put_aside:
            self._awaits_volumes = True
            self.backing_off.add((pod_set.namespace, pod_set.title))
        attempt = id(pod_set), first, among, len(self.state.free.history)
        scheduled = self._failed.get(attempt) or self._scheduler.schedule(
            pod_set, 0 if put_aside else count, placed=first, among=among
        )
        if len(scheduled.positions) < count and not put_aside:
            self.refused[pod_set.namespace, pod_set.title] = None
            if not (scheduled.positions or scheduled.victims or scheduled.overtaken_by or self.state.waiting):
                self._failed[attempt] = scheduled
        self._placed[pod_set.namespace, pod_set.title] += len(scheduled.positions)
        self.work += 8 + len(scheduled.positions) + len(scheduled.victims)
        self.tight |= len(scheduled.positions) < count or not scheduled.cycle.passing
        self.tight |= any(each.claim for each in scheduled.caveats)
        self.overtaken_by += scheduled.overtaken_by
        self._evicted(scheduled.victims)
        return scheduled

    def next_index(self, pod_set: PodSet) -> int:
        """One that no pod of the workload has had, of any revision. Its ephemeral volumes are then its own."""
        return self._placed[pod_set.namespace, pod_set.title]

    def delete(self, pods: Iterable[Pod], *, spread: bool = False) -> None:
        """A bound pod keeps its room until it has terminated, but with `spread` is no longer counted for that."""
        for pod in pods:
            if pod.node not in self.state.nodes.positions:
                self.quota.credit(pod)
            elif is_stranded(self.state, pod):
                self._stuck.add(_key(pod))
                self.quota.credit(pod)  # Quota stops counting it when its grace period is over.
            else:
                self._terminating[_key(pod)] = pod
                if spread and not pod.deletion_deadline:
                    self.state.remove_pods([pod])
                    self.state.add_pods([replace(pod, deletion_deadline=pod.created)])

    def delete_replica(self, pod_set: PodSet, position: int | None) -> None:
        """One that this trial created, with its node if it has one."""
        self.quota.refund(pod_set)
        if position is not None:
            self.state.remove_replica(pod_set, position)

    @property
    def has_terminating(self) -> bool:
        return bool(self._terminating)

    def is_gone(self, pod: Pod) -> bool:
        """For one that was deleted."""
        return _key(pod) not in self._terminating and _key(pod) not in self._stuck

    def finish_terminating(self, *, all_of_them: bool) -> None:
        pods = list(self._terminating.values())
        if not all_of_them:
            pods = self.chance.shuffled(pods)[: self.stride(len(pods))]
        self.state.remove_pods(pods)
        for pod in pods:
            del self._terminating[_key(pod)]
            self.quota.credit(pod)
        if pods and self.chance.seed % 2 and not self.usual:  # Before their successors exist, any pod may move in.
            self.schedule_waiting()

    def schedule_waiting(self, priority: float = -inf) -> None:
        """The cluster's own pods of this priority or more."""
        if self.state.waiting:
            moves = self._scheduler.schedule_waiting(priority)
            self.overtaken_by += moves.overtaken_by
            self._evicted(moves.victims)

    @contextmanager
    def ahead_of_successors(self, priority: int) -> Iterator[None]:
        """Those of this priority that replace victims wait meanwhile, as they have joined the queue last."""
        if successors := [pod for pod in self.state.waiting if pod.node and pod.spec.priority == priority]:
            self.state.dequeue(successors)
        yield
        if successors:
            self.state.enqueue(successors)

    def provision(self) -> bool:
        """The manifest's claims get their volumes. False if no pod waits for that."""
        awaited, self._awaits_volumes, self._provisioned = self._awaits_volumes, False, True
        return awaited

    def _needs_claims_first(self, pod_set: PodSet, first: int) -> bool:
        """The scheduler puts a pod aside until its ephemeral claims exist and its Immediate ones are bound."""
        storage = self.state.storage
        for _, claim in missing_claims(self.state, pod_set, 1, first):
            found = storage.classes.get(storage.default_class if claim.storage_class is None else claim.storage_class)
            if claim.ephemeral or not (found and found.waits_for_consumer):
                return True
        return False

    def _evicted(self, victims: Sequence[Victim]) -> None:
        """A victim's controller makes another pod, which takes its place under any quota."""
        for victim in victims:
            was_leaving = self._terminating.pop(_key(victim.pod), None) or victim.pod.deletion_deadline
            if was_leaving or not (victim.pod.owner or victim.replica_of):
                self.quota.credit(victim.pod)
            if was_leaving:
                self.state.dequeue([victim.pod])
            else:
                self.victims.append(victim)


def _key(pod: Pod) -> tuple[str, str]:
    return pod.namespace, pod.name
