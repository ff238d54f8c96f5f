"""Whether Kueue would admit a manifest's workloads now, and with which flavors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from scheduling.integrations.kueue.api import GROUP, LEASE, PRIORITY_LABEL
from scheduling.integrations.kueue.application import Application
from scheduling.integrations.kueue.cluster_queue import ClusterQueue, Preemption
from scheduling.integrations.kueue.demand import Demand
from scheduling.integrations.kueue.flavor_assigner import Assignment
from scheduling.integrations.kueue.priority_class import WORKLOAD_PRIORITY_CLASSES
from scheduling.integrations.kueue.queues import Obstacle, Queues
from scheduling.integrations.kueue.quota_tree import QuotaTree
from scheduling.integrations.kueue.rivals import after_preempting, after_waiting
from scheduling.integrations.kueue.workload import WORKLOADS, Workload
from scheduling.rules.text import first_few, pluralize
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.results import Cause

# Labels or annotations with which a pod's Workload is not the one that we would work out.
_GROUPED = ("pod-group-name", "prebuilt-workload-name")


@dataclass(slots=True)
class Decision:
    obstacle: Obstacle | None = None
    let_through: int = 0  # The pods that are admitted in spite of it.
    flavors: Sequence[tuple[str, ...]] = ()  # For each pod set.
    note: str = ""
    caveats: list[Caveat] = field(default_factory=list)


def _unsure(sentence: str) -> Decision:
    return Decision(Obstacle(Cause.UNKNOWN, sentence))


def _edited(application: Application) -> Caveat:
    sentence = f"Kueue edits the template of {application.title}, so we cannot tell whether the manifest changes it."
    return Caveat(sentence, voids_no=True)


class Decider:
    """For one manifest. Each workload that is admitted leaves less quota for the next."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._tree = queues.tree.fork()
        self._charged: list[tuple[str, Assignment]] = []

    def decide(self, application: Application) -> Decision:
        decision, pod_set = self._decide(application), application.pod_set
        if application.exists and pod_set.strategy and not application.members[0].current:
            decision.caveats.append(_edited(application))
        if decision.obstacle and decision.obstacle.cause is Cause.UNKNOWN:
            decision.flavors = self._first_flavors(application)
        return decision

    def _first_flavors(self, application: Application) -> Sequence[tuple[str, ...]]:
        """A guess for an answer that is open anyway. With no flavor, it would blame taints that Kueue sees to."""
        route = self._queues.route(application.pod_set.namespace, application.local_queue)
        if route.obstacle:
            return ()
        demands = [each.scaled_to(1) for each in application.demands()]
        found = self._queues.assigner(route.queue).assign(demands, self._queues.unused)
        return found.flavors if found.fits else ()

    def _decide(self, application: Application) -> Decision:
        queues, own = self._queues, self._workload_of(application)
        if own and own.reservation:
            return self._keep(application, own, own.reservation.flavors, own.reservation.awaited_checks)
        if application.exists and _runs(application):
            return Decision()
        route = queues.route(application.pod_set.namespace, application.local_queue)
        if route.obstacle:
            return Decision(route.obstacle)
        if own and (not own.active or own.backing_off):
            return _unsure("Its Workload is deactivated, or backs off after an eviction.")
        if application.pod_set.per_node:
            return _unsure("Kueue admits its pods one by one, which we do not follow for a DaemonSet.")
        if any(f"{GROUP}/{name}" in application.labels or application.has_annotation(name) for name in _GROUPED):
            return _unsure("It is admitted together with other pods, which we do not follow.")
        if isinstance(priority := self._priority(application), Obstacle):
            return Decision(priority)
        demands = application.demands()
        if doubt := queues.doubt_about(route.queue, demands):
            return _unsure(doubt)
        return self._by_quota(application, queues.cluster_queues[route.queue], demands, priority, own)

    def _workload_of(self, application: Application) -> Workload | None:
        """That of an object which exists, and whose pods are not replaced when it is applied again."""
        pod_set = application.pod_set
        if not application.exists or pod_set.strategy or not (application.whole or pod_set.kind == "Pod"):
            return None
        owner = pod_set.namespace, pod_set.kind, pod_set.name
        workloads = self._queues.workloads
        return next((each for each in workloads if (each.namespace, each.owner_kind, each.owner_name) == owner), None)

    def _keep(
        self, application: Application, own: Workload, flavors: Sequence[tuple[str, ...]], checks: Sequence[str]
    ) -> Decision:
        def sizes(demands: Sequence[Demand]) -> int:
            return sum(each.count for each in demands)

        if checks:
            return _unsure(f"It has quota, and waits for the admission checks {first_few(checks)}.")
        if len(set(flavors)) != 1 or sizes(application.demands()) != sizes(own.demands):
            return _unsure("It is admitted already, and we cannot tell what Kueue makes of applying it again.")
        return Decision(flavors=[flavors[0]] * len(application.members), caveats=[_edited(application)])

    def _priority(self, application: Application) -> int | Obstacle:
        if not (name := application.labels.get(PRIORITY_LABEL, "")[:63]):
            return application.pod_set.spec.priority
        classes = self._queues.snapshot.of(WORKLOAD_PRIORITY_CLASSES)
        if classes is None or name in self._queues.undecoded(WORKLOAD_PRIORITY_CLASSES):
            return Obstacle(Cause.UNKNOWN, f"Its WorkloadPriorityClass {name} could not be read.")
        if name not in classes:
            return Obstacle(Cause.INADMISSIBLE, f"Its WorkloadPriorityClass {name} does not exist.")
        return classes[name].value

    def _by_quota(
        self, application: Application, queue: ClusterQueue, demands: list[Demand], priority: int, own: Workload | None
    ) -> Decision:
        queues, assigner = self._queues, self._queues.assigner(queue.name)
        partial = application.has_annotation("job-min-parallelism")
        least = demands if application.whole and not partial else [each.scaled_to(1) for each in demands]
        if never := queues.never_admits(queue.name, least):
            return Decision(Obstacle(Cause.INADMISSIBLE, never))
        later, head = after_waiting(queues, queue.name, own)
        if head and (blocked := self._behind(head, queue, priority, own)):
            return Decision(blocked)

        found = assigner.assign(demands, self._tree)
        alone = assigner.assign(demands, queues.tree)
        if found.flavors != alone.flavors and any(each.has_choice for _, each in [*self._charged, ("", alone)]):
            return _unsure("Its flavor depends on the order in which Kueue sees the manifest's workloads.")
        freed = after_preempting(queues, queue.name, priority, self._tree)
        if application.exists and own is None and (not found.fits or found.passed_over):
            return _unsure("What it gets depends on the quota that its old pods give back, which we do not follow.")
        if not found.fits:
            return self._short(application, queue, demands, found, freed, partial=partial)
        if freed and queue.prefers_preempting and assigner.assign(demands, freed).flavors != found.flavors:
            return _unsure(f"The ClusterQueue {queue.name} may preempt other Workloads to give it another flavor.")
        if not application.whole and found.has_choice and not self._stays_together(queue, least, found):
            return _unsure("Kueue would give its pods different flavors.")

        decision = Decision(flavors=found.flavors, note=_admitted(application, queue, found))
        decision.caveats += self._unmodelled(application, queue, found)
        for name, each in self._charged:
            later.charge(name, each.usage)
        if not (last := assigner.assign(demands, later)).fits or last.flavors != found.flavors:
            sentence = f"Workloads that wait already may get the quota before {application.title} does."
            decision.caveats.append(Caveat(sentence, voids_yes=True, voids_no=found.has_choice))
        self._tree.charge(queue.name, found.usage)
        self._charged.append((queue.name, found))
        return decision

    def _behind(self, head: Workload, queue: ClusterQueue, priority: int, own: Workload | None) -> Obstacle | None:
        if queue.usage_based:
            return Obstacle(Cause.UNKNOWN, f"Fair sharing decides its place in the ClusterQueue {queue.name}.")
        if own.rank < head.rank if own else priority > head.priority:
            return None
        sentence = f"The ClusterQueue {queue.name} is StrictFIFO, and {head.title} in {head.namespace} is ahead of it"
        if self._queues.never_admits(queue.name, head.least):
            return Obstacle(Cause.INADMISSIBLE, f"{sentence} and will never be admitted.")
        freed = after_preempting(self._queues, queue.name, head.priority, self._tree)
        if freed and self._queues.assigner(queue.name).assign(head.least, freed).fits:
            return Obstacle(Cause.UNKNOWN, f"{sentence} and may be preempting.")
        return Obstacle(Cause.WAITING_FOR_QUOTA, f"{sentence} and waits for quota.")

    def _stays_together(self, queue: ClusterQueue, one: Sequence[Demand], found: Assignment) -> bool:
        """Whether pods that are admitted one by one get the flavors that all of them would get at once."""
        first = self._queues.assigner(queue.name).assign(one, self._tree)
        may_turn_away = queue.avoids_borrowing and found.borrows and first.usage != found.usage
        return first.flavors == found.flavors and not may_turn_away

    def _short(
        self,
        application: Application,
        queue: ClusterQueue,
        demands: list[Demand],
        found: Assignment,
        freed: QuotaTree | None,
        *,
        partial: bool,
    ) -> Decision:
        assigner, one, wanted = self._queues.assigner(queue.name), demands[0].scaled_to(1), demands[0].count
        if not application.whole and assigner.most_pods(one, self._tree, wanted) == wanted:
            return _unsure("Kueue would give its pods different flavors.")
        if partial and assigner.assign([one], freed or self._tree).fits:
            return _unsure("The quota is short, but it accepts fewer pods, and Kueue may admit it with those.")
        if freed and (
            assigner.assign(demands, freed).fits
            if application.whole
            else assigner.most_pods(one, freed, wanted) == wanted
        ):
            return _unsure(f"The quota is in use, but the ClusterQueue {queue.name} may preempt other Workloads.")
        if application.whole:
            return Decision(Obstacle(Cause.WAITING_FOR_QUOTA, waiting_sentence(queue.name, found)))
        first = assigner.assign([one], self._tree)
        if not first.fits:
            return Decision(Obstacle(Cause.WAITING_FOR_QUOTA, waiting_sentence(queue.name, first)))
        most = pluralize(assigner.most_pods(one, self._tree, wanted), "pod")
        obstacle = Obstacle(Cause.WAITING_FOR_QUOTA, f"The ClusterQueue {queue.name} has quota for only {most} now.")
        return Decision(obstacle, assigner.most_pods(one, self._tree, wanted, first.flavors[0]), first.flavors)

    def _unmodelled(self, application: Application, queue: ClusterQueue, found: Assignment) -> Iterator[Caveat]:
        """What else stands between quota and admission."""
        queues, title = self._queues, application.title
        names = {name for each in found.flavors for name in each}
        if checks := [each.name for each in queue.checks if not each.on_flavors or names.intersection(each.on_flavors)]:
            # A check may also bring new nodes, or run it in another cluster.
            yield Caveat(f"{title} must also pass the admission checks {first_few(checks)}.", True, True)
        if with_topology := [name for name in names if queues.flavors[name].topology_name]:
            sentence = (
                f"Kueue places {title} by the topology of the flavor {min(with_topology)}, which we do not model."
            )
            yield Caveat(sentence, True, found.has_choice or queue.preemption != Preemption())
        if queue.concurrent:
            yield Caveat(f"The ClusterQueue {queue.name} tries several flavors at once.", True, True)
        if any(each.admission.spec.resource_claims for each in application.members):
            yield Caveat(f"We cannot see how Kueue counts the devices that {title} claims.", True, found.has_choice)
        if application.has_annotation("admission-gated-by"):
            yield Caveat(f"{title} waits until its admission gates are lifted.", voids_yes=True)
        if queue.strict and (odd := queues.undecoded(WORKLOADS)):
            yield Caveat(f"The Workload {min(odd)} could not be read, and may be ahead of {title}.", voids_yes=True)
        if queues.awaits_ready_pods:
            yield Caveat("Kueue admits nothing until the pods of all admitted Workloads are ready.", voids_yes=True)
        if not queue.has_status:
            yield Caveat(f"Kueue has not yet said whether the ClusterQueue {queue.name} is active.", voids_yes=True)
        if queues.snapshot.leases.get(LEASE.name) is False:
            yield Caveat("Kueue has stopped renewing its Lease.", voids_yes=True, voids_no=True)


def _runs(application: Application) -> bool:
    """Whether it has all its pods on nodes, so that applying it asks for no quota."""
    return all(
        sum(bool(pod.node) for pod in each.current) >= each.admission.pod_set.replicas and not each.asked.per_node
        for each in application.members
    )


def waiting_sentence(queue: str, found: Assignment) -> str:
    return f"It waits for quota in the ClusterQueue {queue}. It needs {found.lacking('the queue can have {} now')}."


def _admitted(application: Application, queue: ClusterQueue, found: Assignment) -> str:
    names = {name for each in found.flavors for name in each}
    flavors = f" with the flavor{'s' * (len(names) > 1)} {first_few(names)}" if names else ""
    borrowing = f", by borrowing from the cohort {queue.cohort}" if found.borrows else ""
    return f"The ClusterQueue {queue.name} has quota for {application.title}{flavors}{borrowing}."
