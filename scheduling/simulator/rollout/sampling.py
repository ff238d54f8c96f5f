"""Tries the orders and ties that can really occur, until they disagree or more of them would tell nothing new."""

from collections.abc import Iterator, Sequence
from enum import Enum

from msgspec.structs import replace

from scheduling.kinds.common.quantities import gpus
from scheduling.simulator.choice import choice_matters
from scheduling.simulator.constraints import affinity_terms, hard_constraints
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import union

MIN_TRIALS = 3  # The likeliest, the least favourable, and one in which the controllers take turns.
MAX_WORK = 12_000  # See `Trial.work`. It bounds the time, for which a pure rule has no clock.
# Where room is tight: the most trials, and how many in a row must end in a known way for us to stop sooner.
_ALONE = (24, 6)
_TOGETHER = (96, 24)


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
        "Its pod template is as in the cluster, except perhaps for env values, which we never read. "
        "It depends on whether one has changed."
    )


def outcomes(state: ClusterState, plans: Sequence[Plan]) -> list[Outcome]:
    """The first outcome, and after it the one that disagrees with it, if any does. Else those with new caveats."""
    trial = Trial(state, roomy=_no_choice_matters(state, plans))
    first = Outcome(trial, plans, range(len(plans)))  # The order in which kubectl applies them.
    if first.trial.roomy or first.gave_up or _is_certain_no(first):
        return [first]
    found, caveats = [first], {each for rollout in first.rollouts for each in rollout.caveats}
    for other in _others(state, plans, first):
        if bool(other.short) != bool(first.short) and not other.gave_up:
            return [first, other]
        if new := {each for rollout in other.rollouts for each in rollout.caveats} - caveats:
            found.append(other)
            caveats |= new
    return found


def _others(state: ClusterState, plans: Sequence[Plan], first: Outcome) -> Iterator[Outcome]:
    if len(plans) == 1 and not first.trial.chance.consulted:
        return
    hardest_first = sorted(range(len(plans)), key=lambda index: _hardness(state, plans[index].pod_set))
    most, patience = _ALONE if len(plans) == 1 or first.short else _TOGETHER
    work, tight, seen, last_new = first.trial.work, first.trial.tight, [first.placements], 0
    for seed in range(1, most):
        if seed >= MIN_TRIALS and (not tight or work > MAX_WORK or seed - last_new > patience):
            return
        trial = Trial(state, seed)
        order = {1: hardest_first[::-1], 3: hardest_first}.get(seed) or trial.chance.shuffled(hardest_first)
        yield (other := Outcome(trial, plans, order))
        work, tight = work + other.trial.work, tight or other.trial.tight
        if other.placements not in seen:
            seen.append(other.placements)
            last_new = seed


def _hardness(state: ClusterState, pod_set: PodSet) -> tuple[object, ...]:
    """In this order small pods spoil no node for large ones, and in its reverse they spoil most."""
    requests = pod_set.requests
    size = (-gpus(requests), -requests.get("cpu", 0), -requests.get("memory", 0))
    choice = SchedulingCycle(state, pod_set).passing.bit_count()
    return (not pod_set.per_node, bool(affinity_terms(pod_set.spec)), choice, size, pod_set.namespace, pod_set.title)


def _is_certain_no(outcome: Outcome) -> bool:
    """No order helps a workload that is refused, or that selects no node."""
    nodes = outcome.trial.state.nodes
    return any(
        (each.refusal and each.plan.refusal)
        or each.plan.admission.refusal
        or not nodes.for_daemon_set(each.pod_set.spec)
        for each in outcome.short
    )


def _no_choice_matters(state: ClusterState, plans: Sequence[Plan]) -> bool:
    """Provably. Where old pods leave, that takes room for all the new ones beside them."""
    new = [_new_pods(each) for each in plans if not (each.refusal or each.admission.refusal)]
    if choice_matters(state, new):
        return False
    replacing = [each for each in plans if _deletes_pods(each)]
    if not replacing:
        return True
    if any(affinity_terms(each.spec) or hard_constraints(each.spec) for each in new):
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
        if len(trial.schedule(pod_set, count, among=among).positions) < count or trial.victims:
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
