"""Tries the orders and ties that can really occur, until they disagree or more of them would tell nothing new."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum

from scheduling.kinds.common.quantities import gpus
from scheduling.simulator.constraints import affinity_terms
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.certainty import has_no_choice, is_certain_no, no_choice_matters, swaps_equal_pods
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.state.cluster import ClusterState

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
    trial = Trial(state, roomy=no_choice_matters(state, plans))
    first = Outcome(trial, plans, range(len(plans)))
    if first.trial.roomy or first.gave_up or is_certain_no(first):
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
    if len(plans) == 1 and (not first.trial.chance.consulted or has_no_choice(state, plans[0].pod_set)):
        return
    if len(plans) == 1 and (_is_far_short(first) or swaps_equal_pods(state, plans[0])):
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
