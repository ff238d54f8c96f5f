"""Fit: if this manifest is applied now, how many of its pods end up running?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from scheduling.kinds.pod import workload_name
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.queries.fit_advice import with_advice
from scheduling.simulator.queries.gang_fit import all_or_nothing, doubt_the_choice
from scheduling.simulator.queries.summary import summary
from scheduling.simulator.queries.workload_fit import Shortage, caveats_of, notes_of, shortage_of, workload_fit
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Fit, Preempted, Room, WorkloadFit
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.question import Question
from scheduling.simulator.rollout.sampling import Disagreement
from scheduling.simulator.scale_up.prospects import ScaleUp


@dataclass(slots=True)
class _Verdict:
    fits: bool | None
    reasons: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    after_scale_up: bool = False


def fit(cluster_usage: ClusterUsage, request: FitRequest, *, advise: bool = True) -> Fit:
    """Advice takes several more simulations, so ask for it only where it is shown."""
    question = Question.of(request.applied_to(cluster_usage), request.pod_sets, on_top=request.on_top)
    forecast = question.forecast()
    outcome, outcomes = forecast.shown, forecast.outcomes
    outcome.trial.state.refresh()
    doubt_the_choice(question.state, outcome)
    shortages = {each: shortage_of(outcome, each) for each in outcome.short}
    lines = [workload_fit(outcome, each, shortages.get(each)) for each in outcome.rollouts]
    if advise:
        lines = with_advice(question, outcome, shortages, lines)
    lines = all_or_nothing(outcome, lines)
    scale_up = ScaleUp(outcome.trial.state)
    verdict = _verdict(outcomes, forecast.disagreement, list(shortages.values()), scale_up)
    caveats = (caveat for each in outcomes for rollout in each.rollouts for caveat in caveats_of(rollout))
    preempts = _preempts(outcome)
    return Fit(
        fits=verdict.fits,
        wanted=sum(line.wanted for line in lines),
        replicas=sum(line.replicas for line in lines),
        nodes=_nodes(question, outcome, lines),
        summary=summary(lines, verdict.fits, after_scale_up=verdict.after_scale_up, preempts=len(preempts)),
        reasons=_unique([*_reasons(lines), *verdict.reasons]),
        workloads=tuple(lines),
        unknown=_unique([*(each.sentence for each in caveats), *verdict.unknown]),
        notes=_unique([*notes_of(outcome, lines), *_other_counts(outcomes, verdict)]),
        autoscaler=scale_up.autoscaler,
        after_scale_up=verdict.after_scale_up,
        preempts=preempts,
        room=max((each.room for each in shortages.values()), key=list(Room).index, default=Room.FREE),
    )


def _verdict(
    outcomes: Sequence[Outcome], disagreement: Disagreement | None, shortages: Sequence[Shortage], scale_up: ScaleUp
) -> _Verdict:
    if disagreement:
        return _Verdict(None, [disagreement.value])
    if not shortages:
        caveats = (caveat for each in outcomes for rollout in each.rollouts for caveat in caveats_of(rollout))
        voiding = [each.sentence for each in caveats if each.voids_yes]
        return _Verdict(None if voiding else True, voiding)

    # It is a no if there is one workload that neither a new node nor anything out of our sight could help.
    verdict, doubts, certain = _Verdict(None, after_scale_up=True), [], False
    for each in shortages:
        prospect = scale_up.prospect(each.pod_set, each.nodeless, each.stop.first) if each.nodeless else None
        if prospect:
            verdict.unknown += [caveat.sentence for caveat in scale_up.caveats()]
            verdict.reasons.append(f"{each.pod_set.title}: {prospect.sentence}")
        doubts += each.doubts
        certain |= not (each.doubts or (prospect and prospect.possible))
        verdict.after_scale_up &= bool(prospect and prospect.found)
    if certain:
        return _Verdict(False, verdict.reasons, verdict.unknown)
    verdict.reasons += doubts
    return verdict


def _other_counts(outcomes: Sequence[Outcome], verdict: _Verdict) -> Iterator[str]:
    counts = sorted({each.replicas for each in outcomes})
    if verdict.fits is False and len(counts) > 1:
        yield f"Which pods get the room is partly chance: we saw from {counts[0]:,} to {counts[-1]:,} of them run."
    if verdict.fits is False and not all(each.short for each in outcomes):
        yield "All of them would run with rare luck, or in another order than kubectl apply gives them."


def _nodes(question: Question, outcome: Outcome, lines: Sequence[WorkloadFit]) -> tuple[str, ...]:
    """Those that would take the first workload's pod now, and those that would once old pods or victims have left."""
    if not lines or outcome.rollouts[0].refusal or outcome.rollouts[0].plan.admission.refusal:
        return ()
    passing = SchedulingCycle(question.state, outcome.rollouts[0].pod_set).passing
    return tuple(sorted({*question.state.nodes.names(passing), *lines[0].placements}))


def _preempts(outcome: Outcome) -> tuple[Preempted, ...]:
    """Not those that pods which already wait would preempt anyway."""
    own = {(each.pod_set.namespace, each.pod_set.title) for each in outcome.rollouts}
    return tuple(
        Preempted(
            namespace=pod.namespace, name=pod.name, workload="/".join(workload_name(pod)), node=pod.node, by=by.title
        )
        for pod, by in ((each.pod, each.preemptor) for each in outcome.preempted)
        if (by.namespace, by.title) in own
    )


def _reasons(lines: Sequence[WorkloadFit]) -> list[str]:
    reasons = []
    for line in lines:
        if line.stopped_by:
            reasons.append(f"{line.workload}: {line.sentence}")
            reasons += [miss.sentence for miss in line.stopped_by.nearest]
    return reasons


def _unique(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sentences))
