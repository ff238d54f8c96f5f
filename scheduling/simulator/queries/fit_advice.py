"""The suggestions in a fit. Each is tried by simulating the whole manifest again, with that one change."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from scheduling.kinds.node import CORDON
from scheduling.simulator.admission.quota_ledger import QuotaLedger, Shortfall, raising_advice
from scheduling.simulator.advice import Change, Tried, scheduling_changes, suggest
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.filters.base import Cost
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries.workload_fit import Shortage
from scheduling.simulator.results import Cause, WorkloadFit
from scheduling.simulator.rollout.base import Rollout
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.question import Question
from scheduling.simulator.state.cluster import ClusterState

MAX_ADVISED = 5  # Workloads of one manifest.


def with_advice(
    question: Question, outcome: Outcome, shortages: Mapping[Rollout, Shortage], lines: Sequence[WorkloadFit]
) -> list[WorkloadFit]:
    advised = list(lines)
    for rollout, shortage in list(shortages.items())[: 0 if outcome.gave_up else MAX_ADVISED]:
        index = outcome.rollouts.index(rollout)
        line = lines[index]
        if line.wanted:
            tried = partial(_tried, question, index, sum(each.replicas for each in lines) - line.replicas)
            suggestion = suggest(_changes(outcome, rollout, shortage), tried, line.wanted, line.replicas)
            advised[index] = replace(line, stopped_by=replace(shortage.diagnosis, suggestion=suggestion))
    return advised


def _changes(outcome: Outcome, rollout: Rollout, shortage: Shortage) -> Iterator[Change]:
    plan, stop, asked = rollout.plan, shortage.stop, rollout.plan.asked
    if rollout.shortfalls:
        yield _raising(asked, rollout.shortfalls)
    elif rollout.refusal:
        if plan.running:
            advice = f"Delete {asked.title} and create it again"
            yield Change(advice, asked, Cost.HIGH, to_template=False, recreated=True)
    elif stop.template.refusal and stop.uncreated:
        for fix in plan.admission.fixes:
            if fix.pod_set:
                yield Change(fix.advice, fix.pod_set, Cost.LOW, to_template=not fix.in_cluster)
    elif not stop.refusal:
        # Where old pods leave as new ones run, room for one more may be enough for all.
        for count in (1, stop.uncreated) if stop.hang else (stop.uncreated,):
            first = stop.first + stop.pending
            if stop.uncreated and (shortfalls := outcome.trial.quota.shortfalls(shortage.pod_set, count, first)):
                yield _raising(asked, shortfalls)
        if stop.pending and shortage.pod_set is plan.pod_set:
            yield from _for_the_scheduler(outcome, rollout, shortage)
    if stop.hang:
        yield from _for_the_strategy(rollout)


def _raising(asked: PodSet, shortfalls: Sequence[Shortfall]) -> Change:
    return Change(raising_advice(shortfalls), asked, Cost.MEDIUM, to_template=False, raised=tuple(shortfalls))


def _for_the_scheduler(outcome: Outcome, rollout: Rollout, shortage: Shortage) -> Iterator[Change]:
    """The replicas that found a node change too, so room is sought for them again."""
    state, pod_set, stop = outcome.trial.state.fork(), rollout.pod_set, shortage.stop
    placed = rollout.placed
    for position in placed.elements():
        state.remove_replica(pod_set, position)
    state.refresh()
    counts = {placed.total() + 1, placed.total() + stop.pending + stop.uncreated}
    first = stop.first if shortage.diagnosis.cause is Cause.VOLUMES else 0
    yield from scheduling_changes(SchedulingCycle(state, pod_set, first), counts)


def _for_the_strategy(rollout: Rollout) -> Iterator[Change]:
    asked, strategy = rollout.plan.asked, rollout.strategy

    def setting(advice: str, cost: Cost, **fields: int | str) -> Change:
        return Change(advice, replace(asked, strategy=replace(strategy, **fields)), cost, to_template=False)

    if asked.kind == "Deployment":
        yield setting("Set maxUnavailable to 1", Cost.LOW, max_unavailable=1)
        yield setting("Use the strategy Recreate, which stops every old pod first", Cost.HIGH, type="Recreate")
    elif asked.kind == "DaemonSet":
        yield setting("Set maxSurge to 0 and maxUnavailable to 1", Cost.LOW, max_surge=0, max_unavailable=1)
    elif pending := [pod for pod in rollout.plan.running.pods if not pod.node and pod not in rollout.plan.current]:
        advice = f"Apply it, and then delete the pending pod {pending[0].name}"
        yield Change(advice, asked, Cost.LOW, to_template=False, deleted=(pending[0],))


def _tried(question: Question, index: int, others_running: int, change: Change) -> Tried:
    """By its worst outcome. A change that only takes room from the manifest's other workloads counts for less."""
    asked, running = question.pod_sets[index], question.running[index]
    # Only what the change is about: admission may have added labels, and the cluster decides on the replicas.
    pod_set = replace(change.pod_set, replicas=asked.replicas, labels=asked.labels, revision=asked.revision)
    if asked.per_node:  # Its controller selects nodes by the template, without what admission adds.
        selection = {"node_selector": asked.spec.node_selector, "tolerations": asked.spec.tolerations}
        pod_set = replace(pod_set, spec=replace(pod_set.spec, **selection))
    if change.to_template and asked.revision:
        pod_set = replace(pod_set, revision=replace(asked.revision, template=-1))
    immutable = bool(change.to_template and running and asked.kind in ("Job", "Pod"))
    changed = question.with_workload(index, pod_set, deleted=change.deleted, recreated=change.recreated or immutable)
    changed.state.extension(QuotaLedger).raise_limits(change.raised)
    if change.uncordoned:
        _uncordon(changed.state, change.uncordoned)
    outcomes, _ = changed.outcomes()
    worst = min(outcomes, key=lambda each: each.placements[index].total())
    placements = worst.placements[index]
    lost = max(0, others_running - worst.replicas + placements.total())
    proviso = f"{asked.title} cannot be changed: delete it and create it again." if immutable else ""
    return Tried(0 if lost else placements.total(), [changed.state.nodes[at].name for at in placements], proviso)


def _uncordon(state: ClusterState, names: Sequence[str]) -> None:
    nodes = [state.nodes[state.nodes.positions[name]] for name in names]
    pods = state.remove_nodes(names)
    for node in nodes:
        state.add_nodes([replace(node, cordoned=False, taints=tuple(t for t in node.taints if t.key != CORDON.key))])
    state.add_pods(pods)
