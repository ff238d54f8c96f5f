"""Tries the orders and ties that can really occur, until they disagree or more of them would tell nothing new."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum

from msgspec.structs import replace

from scheduling.kinds.common.quantities import Amounts, gpus
from scheduling.simulator.choice import choice_matters, never_short_of_nodes
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodeSet, members, union

MIN_TRIALS = 3  # The likeliest, the least favourable, and one in which the controllers take turns.
MAX_WORK = 5_000  # See `Trial.work`. It bounds the time, for which a pure rule has no clock.
# Where room is tight: the most trials, and how many in a row must end in a known way for us to stop sooner.
_ALONE = (16, 5)
_TOGETHER = (96, 24)
# The most usual trials, and by how many the commonest count must lead for us to stop sooner.
_USUAL = (40, 8)


class Disagreement(Enum):
    """What decides, where some outcomes run every pod and others do not."""

    ORDER = (
        "It depends on the order in which the controllers create their pods, and on ties between nodes: "
        "in some cases all of them run. Applying the largest workload first may help."
    )
    TIES = (
        "It depends on chance, such as a tie between nodes or which old pod goes first: in some cases all of them run."
    )
    ENV = (
        "Its pod template is as in the cluster, except perhaps for env values, and it depends on whether one has "
        "changed. We can compare them only if the web server and the workers have the same SCHEDWATCH_SECRET_KEY. "
        "The command schedwatch fit can tell."
    )


def outcomes(state: ClusterState, plans: Sequence[Plan]) -> list[Outcome]:
    """The first outcome, and after it the one that disagrees with it, if any does. Else those that add something."""
    trial = Trial(state, roomy=_no_choice_matters(state, plans))
    first = Outcome(trial, plans, range(len(plans)))
    if first.trial.roomy or first.gave_up or _is_certain_no(first):
        return [first]
    found, known = [first], _findings(first)
    for other in _others(state, plans, first):
        if other.gave_up:
            break
        if bool(other.short) != bool(first.short):
            return [first, other]
        if not _findings(other) <= known:
            found.append(other)
            known |= _findings(other)
    return found


def usual_outcomes(state: ClusterState, plans: Sequence[Plan], *, at_least: int = 0) -> list[Outcome]:
    """A fair sample of what `kubectl apply` leads to, as large as it takes to tell the commonest count."""
    most, lead = _USUAL
    found: list[Outcome] = []
    for seed in range(2, most + 2):
        outcome = Outcome(Trial(state, seed, usual=True), plans, range(len(plans)))
        if outcome.gave_up:
            break
        found.append(outcome)
        best, second, *_ = *sorted(Counter(each.replicas for each in found).values(), reverse=True), 0
        if sum(each.trial.work for each in found) > MAX_WORK or (len(found) >= at_least and best - second >= lead):
            break
    return found


def _findings(outcome: Outcome) -> set[object]:
    return {outcome.replicas, *(each for rollout in outcome.rollouts for each in rollout.caveats)}


def _others(state: ClusterState, plans: Sequence[Plan], first: Outcome) -> Iterator[Outcome]:
    if len(plans) == 1 and (not first.trial.chance.consulted or _has_no_choice(state, plans[0].pod_set)):
        return
    if len(plans) == 1 and _is_far_short(first):
        return
    hardest_first = sorted(range(len(plans)), key=lambda index: _hardness(state, plans[index].pod_set))
    most, patience = _ALONE if len(plans) == 1 or first.short else _TOGETHER
    work, tight, seen, last_new = first.trial.work, first.trial.tight, [first.placements], 0
    for seed in range(1, most):
        if not tight and (seed >= MIN_TRIALS or work > MAX_WORK // 2):
            return
        if seed >= MIN_TRIALS and (work > MAX_WORK or seed - last_new > patience):
            return
        trial = Trial(state, seed)
        order = {1: hardest_first[::-1], 3: hardest_first}.get(seed) or trial.chance.shuffled(hardest_first)
        yield (other := Outcome(trial, plans, order))
        work, tight = work + other.trial.work, tight or other.trial.tight
        if other.placements not in seen:
            seen.append(other.placements)
            last_new = seed


def _is_far_short(outcome: Outcome) -> bool:
    """Ties do not double the count of a workload that has placed thousands of pods, and its trials are slow."""
    return MAX_WORK // 2 < outcome.replicas < outcome.rollouts[0].wanted // 2


def _hardness(state: ClusterState, pod_set: PodSet) -> tuple[object, ...]:
    """In this order small pods spoil no node for large ones, and in its reverse they spoil most."""
    requests = pod_set.requests
    size = (-gpus(requests), -requests.get("cpu", 0), -requests.get("memory", 0))
    choice = SchedulingCycle(state, pod_set).passing.bit_count()
    return (not pod_set.per_node, bool(affinity_terms(pod_set.spec)), choice, size, pod_set.namespace, pod_set.title)


def _has_no_choice(state: ClusterState, pod_set: PodSet) -> bool:
    """Each of a DaemonSet's pods has its own node, so only rivals or rules about other pods could come between."""
    spec = pod_set.spec
    rules = affinity_terms(spec) or anti_affinity_terms(spec) or hard_constraints(spec)
    return pod_set.per_node and not (rules or state.waiting or spec.volumes or pod_set.new_claims)


def _is_certain_no(outcome: Outcome) -> bool:
    """No order helps a workload that is refused, or for which no node that it may use is large enough."""
    nodes = outcome.trial.state.nodes
    return any(
        each.plan.refusal
        or each.plan.admission.refusal
        or not any_large_enough(nodes, nodes.for_daemon_set(each.pod_set.spec), each.pod_set.requests)
        for each in outcome.short
        if not each.plan.current or each.plan.refusal
    )


def any_large_enough(nodes: NodeIndex, among: NodeSet, requests: Amounts) -> bool:
    sizes = {id(nodes[position].allocatable): nodes[position].allocatable for position in members(among)}
    return any(all(size.get(name, 0) >= amount for name, amount in requests.items()) for size in sizes.values())


def _no_choice_matters(state: ClusterState, plans: Sequence[Plan]) -> bool:
    """Provably. Where old pods leave, that takes room for all the new ones beside them."""
    new = [_new_pods(each) for each in plans if not (each.refusal or each.admission.refusal)]
    if choice_matters(state, new):
        return False
    replacing = [each for each in plans if _deletes_pods(each)]
    if not replacing:
        return True
    has_rules = any(affinity_terms(each.spec) or hard_constraints(each.spec) for each in new)
    if has_rules and not never_short_of_nodes(state, new):  # An old pod that leaves can then close a node.
        return False
    if any(each.running.replicas < each.pod_set.replicas for each in replacing):  # Its old ReplicaSet grows first.
        return False
    trial = Trial(state, roomy=True)
    among = state.nodes.all
    if state.waiting:  # Those may take more of a node than an old pod leaves.
        pods = (pod for each in replacing for pod in each.running.pods + each.running.terminating)
        among &= ~union(state.nodes.named(pod.node) for pod in pods)
    for pod_set in new:
        count = state.nodes.for_daemon_set(pod_set.spec).bit_count() if pod_set.per_node else pod_set.replicas
        if trial.quota.allowed(pod_set, count) < count:
            return False
        trial.quota.charge(pod_set, count)
        scheduled = trial.schedule(pod_set, count, among=among)
        if len(scheduled.positions) < count or scheduled.victims or any(each.claim for each in scheduled.caveats):
            return False
    return True


def _new_pods(plan: Plan) -> PodSet:
    """At least those that need a node."""
    if plan.pod_set.kind == "StatefulSet":  # Any ordinal may be among them, with its claims.
        return plan.pod_set
    return replace(plan.pod_set, replicas=max(0, plan.pod_set.replicas - sum(bool(pod.node) for pod in plan.current)))


def _deletes_pods(plan: Plan) -> bool:
    running, pod_set = plan.running, plan.pod_set
    kept = len(plan.current) if pod_set.per_node else min(len(plan.current), pod_set.replicas)
    return bool(running.terminating) or len(running.pods) > kept
