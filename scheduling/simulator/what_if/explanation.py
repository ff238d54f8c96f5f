"""A verdict in words and rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduling.kinds.common.quantities import minus
from scheduling.kinds.node import CORDON
from scheduling.kinds.pod import workload_name
from scheduling.rules.selectors import tolerated
from scheduling.rules.text import first_few, join_and, pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.rules.usage_fields import pool_of
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import diagnose
from scheduling.simulator.gangs import shortage_sentence
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis, Preempted
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.what_if.results import Blocker, NodeChange, Unplaced
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.trial import Trial
from scheduling.simulator.what_if.verdict import MAX_DETAILED, Verdict


def why_no_node(state: ClusterState, pod_set: PodSet, replica: int, *, nearest: bool = True) -> Diagnosis:
    cycle = SchedulingCycle(state, pod_set, replica)
    if cycle.passing:
        return Diagnosis(cause=Cause.UNKNOWN, sentence="No node would take it when its turn comes.")
    return diagnose(cycle, nearest=nearest)


def unplaced_row(pod_set: PodSet, pods: int, why: Diagnosis, node_count: int) -> Unplaced:
    return Unplaced(
        namespace=pod_set.namespace,
        workload=pod_set.title,
        pods=pods,
        cause=why.cause,
        sentence=why.sentence,
        node_count=node_count,
        funnel=why.funnel,
        nearest=why.nearest,
    )


def unplaced(verdict: Verdict) -> Iterator[Unplaced]:
    trial = verdict.trial
    for rank, each in enumerate(verdict.shortages):
        pod_set, replica = each.successor.pod_set, trial.next_replica(each.successor)
        why = each.refusal or why_no_node(trial.state, pod_set, replica, nearest=rank < MAX_DETAILED)
        if each.gang:
            why = replace(why, cause=Cause.GANG, sentence=shortage_sentence(trial.state, pod_set, *each.gang, why))
        if each.pinned:
            why = replace(why, cause=Cause.VOLUMES, sentence="Its volume can be reached only from nodes that go.")
        yield replace(
            unplaced_row(pod_set, each.pods, why, len(trial.state.nodes)),
            scale_up=each.prospect.sentence if each.prospect else "",
            pinned=each.pinned,
        )


def blockers(trial: Trial) -> list[Blocker]:
    counts = Counter(id(budget) for _, budgets in trial.kept for budget in budgets)
    first = {id(budget): (budget, replica.pod) for replica, budgets in reversed(trial.kept) for budget in budgets}
    rows = (
        Blocker(namespace=each.namespace, name=each.name, reason=trial.evictions.reason(each, pod), pods=counts[key])
        for key, (each, pod) in first.items()
    )
    return sorted(rows, key=lambda row: (row.namespace, row.name))


def preempted(trial: Trial) -> Iterator[Preempted]:
    for pod, by in ((each.pod, each.preemptor) for each in trial.victims):
        workload = "/".join(workload_name(pod))
        yield Preempted(namespace=pod.namespace, name=pod.name, workload=workload, node=pod.node, by=by.title)


def node_changes(cluster_usage: ClusterUsage, scenario: Scenario, trial: Trial) -> Iterator[NodeChange]:
    before, after, selected = scenario.state, trial.state, set(scenario.positions)
    for name, position in sorted(before.nodes.positions.items()):
        node, used = before.nodes[position], cluster_usage.nodes[name].used
        now = position if name in after.nodes.positions else trial.new_positions[position]
        if scenario.lose and position in selected:
            later = dict.fromkeys(used, 0)
        elif after.free[now] is before.free[position]:
            later = used
        else:
            later = minus(used, minus(after.free[now], before.free[position]))
        yield NodeChange(
            name=name,
            zone=node.zone,
            pool=pool_of(node)[1],
            out_of_service=node.cordoned or not node.ready,
            selected=position in selected,
            stuck=position in trial.stuck,
            allocatable=node.allocatable,
            before=used,
            after=later,
        )


def notes(scenario: Scenario, trial: Trial) -> Iterator[str]:
    needed = scenario.needed
    if scenario.lose:
        if titles := {each.pod_set.title for each in needed if each.exclusive}:
            yield (
                "A pod of a StatefulSet, of a Job that replaces only failed pods, or with a ReadWriteOnce volume, "
                "comes back only once its node is deleted or fenced with the out-of-service taint. "
                f"We take that as done for {first_few(titles)}."
            )
        return
    if trial.not_recreated:
        yield "kubectl evicts pods without a controller only with --force. We take that as given."
    if scenario.surge is None:
        if titles := {each.old.title for each in needed if tolerated(CORDON, each.pod.spec.tolerations)}:
            yield f"These tolerate a cordon, so their pods may come back to a drained node: {first_few(titles)}."
    elif trial.had_to_wait:
        yield f"{pluralize(len(trial.had_to_wait), 'pod')} would be down until a new node joins."


def summary(scenario: Scenario, verdict: Verdict, blocked_by: Sequence[Blocker], stuck: str) -> str:
    """`stuck` says where an upgrade sticks, worded to follow "at"."""
    displaced, short = scenario.needed.total(), sum(each.pods for each in verdict.shortages)
    nodes = pluralize(len(scenario.positions), "node")
    subject = f"{'Losing' if scenario.lose else 'Draining' if scenario.surge is None else 'Replacing'} {nodes}"
    if verdict.halt:
        return f"{subject} would not work: no pod would be replaced, since {verdict.halt}."
    problems = []
    if blocked_by:
        names = first_few(f"{each.namespace}/{each.name}" for each in blocked_by)
        problems.append(f"hang on the budget{'s' * (len(blocked_by) > 1)} {names}")
    if short:
        problems.append(f"leave {pluralize(short, 'pod')} with nowhere to go")
    trouble = f"{join_and(problems)}{stuck and f', at {stuck}'}"
    if verdict.survives is False:
        return f"{subject} would {trouble}."
    if verdict.after_scale_up:
        return f"{subject} works only after scale-up: with the nodes of today it would {trouble}."
    if verdict.survives is None:
        doubt = f": it may {trouble}" if problems else ""
        return f"We cannot tell whether {subject.lower()} works{doubt}."
    moves = f"{pluralize(displaced, 'pod')} would move and run again" if displaced else "no workload has to move"
    sentence = f"{subject} works: {moves}"
    extras = []
    if victims := len(verdict.trial.victims):
        extras.append(f"{pluralize(victims, 'pod')} would be preempted")
    if bare := len(verdict.trial.not_recreated):
        extras.append(f"{pluralize(bare, 'pod')} without a controller would be gone")
    return f"{sentence}, but {join_and(extras)}." if extras else f"{sentence}."
