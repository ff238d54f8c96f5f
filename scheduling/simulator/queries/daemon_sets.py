"""A DaemonSet: the nodes that its controller makes a pod for, and why some of those refuse it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from scheduling.rules.text import join_and, pluralize
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import MAX_NEAR_MISSES, diagnose, first_failures, near_miss
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis, Refusing
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodes import describe_untolerated
from scheduling.simulator.state.nodesets import NodeSet, set_of, union


def skipped_nodes(state: ClusterState, pod_set: PodSet) -> Iterator[str]:
    """A taint keeps the pod from being made at all, so nothing would ever be pending to show the gap."""
    nodes, spec = state.nodes, pod_set.spec
    wanted = nodes.for_daemon_set(spec)
    if wanted and (skipped := nodes.selected_by(spec) & ~wanted):
        why = f"{_each_of(nodes.names(skipped))} {describe_untolerated(nodes.untolerated(spec), skipped)}."
        yield f"{pod_set.title} leaves out {pluralize(skipped.bit_count(), 'node')}. {why}"


def why_no_node(state: ClusterState, pod_set: PodSet) -> Diagnosis:
    """For one that selects none. Its claims play no part in that."""
    return diagnose(SchedulingCycle(state, replace(pod_set, spec=replace(pod_set.spec, volumes=()), new_claims=())))


def why_refused(cycle: SchedulingCycle, left: NodeSet) -> Diagnosis:
    """For the nodes whose pods are pending."""
    names = cycle.state.nodes.names
    if rejection := cycle.rejection:
        return replace(
            rejection, refusing=(Refusing(cause=rejection.cause, nodes=names(left), sentence=rejection.sentence),)
        )
    groups, examples = [], []
    for each, nodes in first_failures(cycle, left):
        sentence = f"{_each_of(refusing := names(nodes))} {each.describe(nodes)}."
        groups.append(Refusing(cause=each.cause, nodes=refusing, sentence=sentence))
        examples.append([cycle.state.nodes.positions[name] for name in refusing[:MAX_NEAR_MISSES]])
    if not groups:
        return Diagnosis(cause=Cause.UNKNOWN, sentence="We cannot tell what stops it.")
    in_turn = (position for position in chain(*zip_longest(*examples)) if position is not None)
    return Diagnosis(
        cause=max(groups, key=lambda group: len(group.nodes)).cause,
        sentence=" ".join(group.sentence for group in groups),
        nearest=tuple(near_miss(cycle, position) for position in islice(in_turn, MAX_NEAR_MISSES)),
        refusing=tuple(groups),
    )


def with_other_nodes(
    outcome: Outcome, rollout: Rollout, stop: Stop, why: Diagnosis, not_created: Diagnosis
) -> Diagnosis:
    """Adds the selected nodes that the scheduler did not refuse, and where the pod does not run even so."""
    nodes = outcome.trial.state.nodes
    left = nodes.for_daemon_set(rollout.plan.asked.spec) & ~set_of(outcome.placements_of(rollout))
    left &= ~union(nodes.named(name) for group in why.refusing for name in group.nodes)
    groups, sentence = list(why.refusing), why.sentence
    if not rollout.refusal and (down := left & nodes.not_ready):
        names, left = nodes.names(down), left & ~down
        text = f"{_each_of(names)} is not Ready, so its pod would not run."
        groups.append(Refusing(cause=Cause.UNUSABLE_NODES, nodes=names, sentence=text))
        sentence = sentence if stop.refusal else f"{sentence} {text}"
    if outdated := left & stop.outdated:
        names, left = nodes.names(outdated), left & ~outdated
        groups.append(Refusing(cause=Cause.ROLLOUT, nodes=names, sentence=f"{_each_of(names)} keeps its old pod."))
    if left:
        groups.append(Refusing(cause=not_created.cause, nodes=nodes.names(left), sentence=not_created.sentence))
    return replace(why, sentence=sentence, refusing=tuple(groups))


def _each_of(names: Sequence[str]) -> str:
    return f"Node {names[0]}" if len(names) == 1 else f"Each of {join_and(names, 5)}"
