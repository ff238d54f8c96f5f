"""Fit: how many replicas a cluster would take, found by placing them one after another."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduling.kinds.common.quantities import gpus
from scheduling.rules.node_health import failure_taints
from scheduling.rules.text import first_few
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission import admit
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import affinity_terms
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import diagnose
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries import daemon_sets
from scheduling.simulator.queries.autoscalers import autoscaler_in
from scheduling.simulator.queries.summary import count_sentence, summary
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Cause, Diagnosis, Fit, WorkloadFit
from scheduling.simulator.scoring import NodeSelection
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, members, set_of

MAX_ATTEMPTS = 400  # Each places as many replicas of one workload as it can.
_GAVE_UP = "The workloads keep making way for each other, and we stopped counting."


@dataclass(slots=True)
class _Progress:
    pod_set: PodSet
    candidates: NodeSet  # For its first replica, before anything is placed.
    wanted: int
    open: NodeSet  # Where the rest may go. For a DaemonSet, the nodes that it selects and has no pod on.
    refused: Diagnosis | None = None  # Of a DaemonSet, found before other workloads take more of the room.
    positions: Counter[int] = field(default_factory=Counter)
    caveats: list[Caveat] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return self.positions.total() == self.wanted

    @property
    def idle(self) -> bool:
        """A DaemonSet that selects no node."""
        return self.pod_set.per_node and not self.wanted


def fit(cluster_usage: ClusterUsage, request: FitRequest) -> Fit:
    """Admit and place all the pod sets together, beside what the cluster runs already."""
    cluster_usage, pod_sets = request.applied_to(cluster_usage), request.pod_sets
    state = ClusterState(cluster_usage, only_usable_nodes=True)
    replaced, notes = daemon_sets.replaced_pods(cluster_usage.snapshot, pod_sets)
    if replaced:
        state.remove_pods(pod for pod in replaced.values() if pod.node in cluster_usage.nodes)
        state.refresh()
    progress = [_start(state, admit(state, pod_set)) for pod_set in pod_sets]
    _place_all(state, sorted(progress, key=_hardest_first))
    state.refresh()
    # Charts bring DaemonSets for nodes that a cluster may lack, such as Windows. That is a no only if none would run.
    none_runs = all(each.idle for each in progress if each.pod_set.per_node)
    short = [each for each in progress if not each.done or (each.idle and none_runs)]
    lines = [_idle_result(state, each, none_runs) if each.idle else _result(state, each) for each in progress]

    fits, voiding = _verdict(progress, short)
    autoscaler = autoscaler_in(cluster_usage.snapshot)
    notes += [note for each in progress for note in (*each.pod_set.notes, *each.notes)]
    notes += [f"{line.workload}: {line.sentence}" for line in lines if line.idle and not none_runs]
    # A new node is no help to a DaemonSet's pod that its own node refuses.
    if autoscaler and any(each.idle or not each.pod_set.per_node for each in short):
        notes.append(f"This is about today's nodes: {autoscaler} is present, and may add more.")
    unknown = [caveat.sentence for each in progress for caveat in each.caveats]
    nominated = {pod.nominated_node for pod in cluster_usage.unbound if f"{pod.namespace}/{pod.name}" not in replaced}
    return Fit(
        fits=fits,
        wanted=sum(line.wanted for line in lines),
        replicas=sum(line.replicas for line in lines),
        nodes=state.nodes.names(progress[0].candidates) if progress else (),
        summary=summary(lines) + (" But we cannot be sure." if fits is None else ""),
        reasons=(*_reasons(lines), *_unique(voiding)),
        workloads=tuple(lines),
        unknown=_unique(unknown + _nominations(state, nominated, progress)),
        notes=_unique(notes),
        autoscaler=autoscaler,
    )


def _start(state: ClusterState, pod_set: PodSet) -> _Progress:
    passing = SchedulingCycle(state, pod_set).passing
    if not pod_set.per_node:
        return _Progress(pod_set, passing, pod_set.replicas, state.nodes.all)
    nodes = state.nodes.for_daemon_set(pod_set.spec)
    return _Progress(pod_set, passing, nodes.bit_count(), nodes, notes=list(daemon_sets.skipped_nodes(state, pod_set)))


def _hardest_first(progress: _Progress) -> tuple[object, ...]:
    """So that the order of documents does not matter, and small pods do not spoil the only nodes for large ones."""
    pod_set, requests = progress.pod_set, progress.pod_set.requests
    size = (-gpus(requests), -requests.get("cpu", 0), -requests.get("memory", 0))
    follows_others = bool(affinity_terms(pod_set.spec))
    choice = progress.candidates.bit_count()
    return (not pod_set.per_node, follows_others, choice, size, pod_set.namespace, pod_set.title)


def _place_all(state: ClusterState, waiting: list[_Progress]) -> None:
    # One workload's pods can open nodes for another's, through affinity or spread, so go round until nothing moves.
    attempts = 0
    while waiting and attempts < MAX_ATTEMPTS:
        attempts += len(waiting)
        moved = [_place(state, each) for each in waiting]
        waiting = [each for each in waiting if not each.done] if any(moved) else []
    for each in waiting:
        each.caveats.append(Caveat(_GAVE_UP, voids_no=True))


def _place(state: ClusterState, progress: _Progress) -> bool:
    """Place as many of the remaining replicas as there is room for. True if there was any."""
    pod_set = progress.pod_set
    cycle = SchedulingCycle(state, pod_set, progress.positions.total())
    progress.caveats += _unusable_but_open(cycle)
    selection = NodeSelection(cycle)
    while cycle.placed < progress.wanted and (passing := cycle.passing & progress.open):
        position = selection.select(passing)
        cycle.reserve(position)
        if pod_set.per_node:
            progress.open &= ~(1 << position)
    cycle.bind()
    progress.caveats += cycle.caveats()
    if cycle.placements:
        progress.positions += cycle.placements
        progress.notes += _notes(cycle, progress.wanted)
    if pod_set.per_node and (cycle.placements or not progress.refused):
        progress.refused = daemon_sets.why_refused(cycle, progress.open)
        state.refresh()  # Or each later cycle would go through all of its nodes again.
    return bool(cycle.placements)


def _unusable_but_open(cycle: SchedulingCycle) -> list[Caveat]:
    ours = [each for each in cycle.filters if each.cause is Cause.UNUSABLE_NODES]
    if not ours or not cycle.passing:
        return []
    nodes = cycle.state.nodes
    passing = members(cycle.passing_all_but(ours) & ours[0].blocked)
    # A node that is not Ready and has no taint is about to get one.
    names = [nodes[at].name for at in passing if nodes[at].ready or failure_taints(nodes[at])]
    sentence = f"The scheduler may bind {cycle.pod_set.title} to nodes that would not run it: {first_few(names)}."
    return [Caveat(sentence, voids_yes=True)] if names else []


def _notes(cycle: SchedulingCycle, wanted: int) -> list[str]:
    nodes = cycle.state.nodes
    notes = [note for each in cycle.filters for note in each.notes(all_placed=cycle.placed >= wanted)]
    if down := set_of(cycle.placements) & nodes.not_ready:
        notes.append(
            f"{cycle.pod_set.title} would be bound to nodes that are not Ready: {first_few(nodes.names(down))}."
        )
    return notes


def _result(state: ClusterState, progress: _Progress) -> WorkloadFit:
    pod_set, placed = progress.pod_set, progress.positions.total()
    diagnosis = None if progress.done else progress.refused or _what_stops(SchedulingCycle(state, pod_set, placed))
    sentence = count_sentence(placed, progress.wanted, per_node=pod_set.per_node)
    if diagnosis:
        in_turn = placed and not pod_set.per_node
        sentence += f" For the next one: {_lowered(diagnosis.sentence)}" if in_turn else f" {diagnosis.sentence}"
    return WorkloadFit(
        workload=pod_set.title,
        namespace=pod_set.namespace,
        requests=pod_set.requests,
        per_node=pod_set.per_node,
        wanted=progress.wanted,
        replicas=placed,
        placements=dict(sorted((state.nodes[position].name, count) for position, count in progress.positions.items())),
        sentence=sentence,
        stopped_by=diagnosis,
    )


def _idle_result(state: ClusterState, progress: _Progress, stops: bool) -> WorkloadFit:
    why = daemon_sets.why_no_node(state, progress.pod_set)
    sentence = f"It selects no node. {why.sentence}"
    return replace(_result(state, progress), sentence=sentence, stopped_by=why if stops else None)


def _what_stops(cycle: SchedulingCycle) -> Diagnosis:
    return Diagnosis(cause=Cause.UNKNOWN, sentence=_GAVE_UP) if cycle.passing else diagnose(cycle)


def _verdict(progress: list[_Progress], short: list[_Progress]) -> tuple[bool | None, list[str]]:
    """Whether everything fits, and the caveats that leave it open."""
    if not short:
        voiding = [caveat.sentence for each in progress for caveat in each.caveats if caveat.voids_yes]
        return None if voiding else True, voiding
    if all(any(caveat.voids_no for caveat in each.caveats) for each in short):
        return None, [caveat.sentence for each in short for caveat in each.caveats if caveat.voids_no]
    return False, []


def _reasons(lines: list[WorkloadFit]) -> list[str]:
    reasons = []
    for line in lines:
        if line.stopped_by:
            reasons.append(f"{line.workload}: {line.sentence}")
            reasons += [miss.sentence for miss in line.stopped_by.nearest]
    return reasons


def _nominations(state: ClusterState, nominated: set[str], progress: list[_Progress]) -> list[str]:
    used = {state.nodes[position].name for each in progress for position in each.positions}
    promised = used & nominated
    return [f"Pods that are preempting others may take the room on {first_few(promised)} first."] if promised else []


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _unique(sentences: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sentences))
