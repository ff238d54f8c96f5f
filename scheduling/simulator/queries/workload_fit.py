"""One workload's part of a fit: how many of its pods run, and what stops the rest."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.kinds.pod import workload_name
from scheduling.rules.text import first_few
from scheduling.simulator.admission.quota_ledger import quota_refusal
from scheduling.simulator.caveats import Caveat, cluster_caveats, pod_caveats
from scheduling.simulator.cycle import KNOWN_SCHEDULERS, SchedulingCycle
from scheduling.simulator.diagnosis import diagnose
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries import daemon_sets
from scheduling.simulator.queries.summary import count_sentence
from scheduling.simulator.results import Cause, Diagnosis, Room, WorkloadFit
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.certainty import any_large_enough
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.state.nodesets import set_of

_NO_ROOM = (Cause.RESOURCES, Cause.DEVICES)
_GAVE_UP = "The workloads keep making way for each other, and we stopped counting."


@dataclass(frozen=True, slots=True)
class Shortage:
    stop: Stop
    diagnosis: Diagnosis
    doubts: list[str]  # What could make it run after all.
    nodeless: int = 0  # For how many pods new nodes would have to have room. 0 if they would be no help.
    room: Room = Room.FREE

    @property
    def pod_set(self) -> PodSet:
        return self.stop.template.pod_set


def shortage_of(outcome: Outcome, rollout: Rollout) -> Shortage:
    shortage = _shortage(outcome, rollout)
    if not rollout.pod_set.per_node or outcome.gave_up:
        return shortage
    stop = shortage.stop
    not_created = stop.refusal or _why_not_created(outcome, stop) or _unexplained()
    diagnosis = daemon_sets.with_other_nodes(outcome, rollout, stop, shortage.diagnosis, not_created)
    return dataclasses.replace(shortage, diagnosis=diagnosis)


def _shortage(outcome: Outcome, rollout: Rollout) -> Shortage:
    state, plan = outcome.trial.state, rollout.plan
    stop = Stop(plan.template, refusal=rollout.refusal) if rollout.refusal or not rollout.wanted else rollout.stop()
    pod_set = stop.template.pod_set
    if outcome.gave_up:
        return Shortage(stop, Diagnosis(cause=Cause.UNKNOWN, sentence=_GAVE_UP), [_GAVE_UP])
    doubts = [each.sentence for each in caveats_of(rollout) if each.voids_no]
    if pod_set.per_node and not (rollout.wanted or stop.refusal):
        return Shortage(stop, daemon_sets.why_no_node(state, plan.asked), doubts, room=Room.NONE)
    # What we do not know of the scheduler cannot help a pod that is never created.
    certain = [each.sentence for each in (*plan.caveats, *plan.admission.caveats) if each.voids_no]
    cycle = SchedulingCycle(stop.state or state, pod_set, stop.first)
    if stop.refusal:
        return Shortage(stop, stop.refusal, certain if rollout.refusal else doubts, room=_room(cycle))
    not_created = _why_not_created(outcome, stop)
    if not stop.pending:
        return Shortage(stop, not_created or _unexplained(), certain, room=_room(cycle))
    if pod_set.per_node:
        diagnosis = daemon_sets.why_refused(cycle, stop.nodes)
    else:
        diagnosis = _unexplained() if cycle.passing else diagnose(cycle)
    if not_created and not stop.hang:
        sentence = f"{diagnosis.sentence} For further ones: {_lowered(not_created.sentence)}"
        return Shortage(stop, replace(diagnosis, sentence=sentence), certain, room=_room(cycle))
    # A new node is no help to a DaemonSet's pod that its own node refuses, and one may get a whole rollout going.
    nodeless = 0 if pod_set.per_node else 1 if stop.hang else stop.pending + stop.uncreated
    return Shortage(stop, diagnosis, doubts, nodeless, _room(cycle))


def workload_fit(outcome: Outcome, rollout: Rollout, shortage: Shortage | None) -> WorkloadFit:
    state, pod_set = outcome.trial.state, rollout.pod_set
    placements = outcome.placements_of(rollout)
    placed = placements.total()
    sentence = count_sentence(placed, rollout.wanted, per_node=pod_set.per_node)
    if pod_set.per_node and not rollout.wanted:
        why = shortage.diagnosis if shortage else daemon_sets.why_no_node(state, rollout.plan.asked)
        sentence = f"It selects no node. {why.sentence}"
    elif shortage:
        why, stop = shortage.diagnosis, shortage.stop
        if stop.hang:
            sentence += f" The rollout would hang: {stop.hang}."
        in_turn = (placed or stop.hang) and not (pod_set.per_node or stop.refusal)
        sentence += f" For the next one: {_lowered(why.sentence)}" if in_turn else f" {why.sentence}"
    return WorkloadFit(
        workload=pod_set.title,
        namespace=pod_set.namespace,
        requests=pod_set.requests,
        per_node=pod_set.per_node,
        wanted=rollout.wanted,
        replicas=placed,
        placements=dict(sorted((state.nodes[position].name, count) for position, count in placements.items())),
        sentence=sentence,
        stopped_by=shortage.diagnosis if shortage else None,
    )


def caveats_of(rollout: Rollout) -> list[Caveat]:
    plan = rollout.plan
    always = (*pod_caveats(plan.pod_set, KNOWN_SCHEDULERS), *cluster_caveats(rollout.trial.state, plan.pod_set))
    return [*always, *plan.caveats, *plan.admission.caveats, *rollout.caveats]


def notes_of(outcome: Outcome, lines: Sequence[WorkloadFit]) -> Iterator[str]:
    state = outcome.trial.state
    for rollout, placements, line in zip(outcome.rollouts, outcome.placements, lines, strict=True):
        plan, pod_set = rollout.plan, rollout.pod_set
        yield from (*pod_set.notes, *plan.admission.notes, *rollout.notes)
        if plan.running and pod_set.keeps_replicas:
            yield f"{pod_set.title} gives no replicas, so it keeps the {rollout.wanted:,} that it has here."
        if pod_set.per_node:
            yield from daemon_sets.skipped_nodes(state, plan.asked)
        if line.idle and not line.stopped_by:
            yield f"{line.workload}: {line.sentence}"
        if down := state.nodes.not_ready and set_of(placements) & state.nodes.not_ready:
            yield f"{pod_set.title} would be bound to nodes that are not Ready: {first_few(state.nodes.names(down))}."
    if outcome.short and (rivals := outcome.trial.overtaken_by):
        names = {f"{pod.namespace}/{workload_name(pod)[1]}" for pod in rivals}
        yield f"Pods that already wait would take room first: {first_few(names)}."


def _why_not_created(outcome: Outcome, stop: Stop) -> Diagnosis | None:
    if not stop.uncreated:
        return None
    shortfalls = outcome.trial.quota.shortfalls(stop.template.pod_set, 1, stop.first + stop.pending)
    return stop.template.refusal or (quota_refusal(shortfalls) if shortfalls else None)


def _unexplained() -> Diagnosis:
    return Diagnosis(cause=Cause.UNKNOWN, sentence="We cannot tell what stops it.")


def _room(cycle: SchedulingCycle) -> Room:
    """On the nodes that it selects, whatever else keeps it off them."""
    nodes, pod_set = cycle.state.nodes, cycle.pod_set
    selected = nodes.selected_by(pod_set.spec) & ~nodes.not_ready
    if selected & cycle.passing_all_but([each for each in cycle.filters if each.cause not in _NO_ROOM]):
        return Room.FREE
    return Room.IN_USE if any_large_enough(nodes, selected, pod_set.requests) else Room.NONE


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
