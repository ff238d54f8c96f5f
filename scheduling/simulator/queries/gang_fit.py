"""Gangs in fit: no pod of one runs unless enough of them do."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from scheduling.simulator.caveats import Caveat
from scheduling.simulator.gangs import CHOICE, always_fit, never_fit, shortage_sentence
from scheduling.simulator.queries.summary import count_sentence
from scheduling.simulator.results import Cause, WorkloadFit
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.state.cluster import ClusterState


def doubt_the_choice(state: ClusterState, outcome: Outcome) -> None:
    """The trials have picked nodes as kube-scheduler does. Add a caveat unless that provably decides nothing."""
    plans = [each.plan for each in outcome.rollouts]
    if not any(each.pod_set.modelled_gang for each in plans) or any(each.admission.refusal for each in plans):
        return
    new = [
        replace(each.pod_set, replicas=max(0, each.pod_set.replicas - sum(bool(pod.node) for pod in each.current)))
        for each in plans
    ]
    if outcome.short:
        starved = any(each.refusal or not each.wanted or each.stop().uncreated for each in outcome.short)
        certain = starved or never_fit(state, new) or always_fit(state, new)
    else:
        certain = always_fit(state, new) and not (outcome.trial.overtaken_by and outcome.trial.tight)
    for each in () if certain else plans:
        each.caveats.append(Caveat(CHOICE, voids_yes=True, voids_no=True))


def all_or_nothing(outcome: Outcome, lines: Sequence[WorkloadFit]) -> list[WorkloadFit]:
    placed: Counter[tuple[str, ...]] = Counter()
    for rollout, line in zip(outcome.rollouts, lines, strict=True):
        placed[rollout.pod_set.gang_key] += line.replicas
    judged = list(lines)
    for index, (rollout, line) in enumerate(zip(outcome.rollouts, lines, strict=True)):
        pod_set, why = rollout.pod_set, line.stopped_by
        gang = pod_set.modelled_gang
        lacking = gang.min_member - gang.running - placed[pod_set.gang_key] if gang and gang.min_member > 1 else 0
        if lacking <= 0 or not line.wanted or rollout.refusal or rollout.plan.admission.refusal:
            continue
        if not any(each.pod_set.gang_key == pod_set.gang_key for each in outcome.short):
            continue
        sentence = "It waits for the rest of its gang."
        if why:
            own = min(lacking, line.wanted - line.replicas)
            sentence = shortage_sentence(outcome.trial.state, pod_set, line.replicas, own, why)
            enough = why.suggestion and why.suggestion.pods >= line.replicas + lacking
            cause = Cause.GANG if line.replicas and why.cause is Cause.RESOURCES else why.cause
            why = replace(why, cause=cause, suggestion=why.suggestion if enough else None)
        kept = Counter(pod.node for pod in rollout.plan.current if pod.node)
        counted = count_sentence(kept.total(), line.wanted, per_node=False)
        judged[index] = replace(
            line, replicas=kept.total(), placements=dict(kept), sentence=f"{counted} {sentence}", stopped_by=why
        )
    return judged
