"""Why pods wait. Pods that are equal for scheduling are judged once, and each group is explained once."""

from heapq import nsmallest

from msgspec.structs import replace

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import required_node_affinity
from scheduling.rules.text import join_and, pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.constraints import hard_constraints
from scheduling.simulator.cycle import ENABLED_FILTERS, SchedulingCycle, run_filters
from scheduling.simulator.diagnosis import deciding_filter, diagnose, funnel
from scheduling.simulator.filters.base import Filter, PodSignature
from scheduling.simulator.pending_groups import (
    MAX_GROUPS,
    MAX_NAMED_PODS,
    by_age,
    encode,
    full_names,
    group_key,
    lasting_name,
    not_examined,
)
from scheduling.simulator.podset import pod_set_of, portable_pod_set_of
from scheduling.simulator.queries.pending_advice import pending_suggestion
from scheduling.simulator.queries.preempting import preemption_sentence
from scheduling.simulator.results import Cause, Diagnosis, PendingGroup, Stage
from scheduling.simulator.scale_up.prospects import ScaleUp
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.template import QUEUE_LABEL

_Family = tuple[object, ...]

_PER_POD_FILTERS = tuple(each for each in ENABLED_FILTERS if each.selects_nodes)
_SHARED_FILTERS = tuple(each for each in ENABLED_FILTERS if not each.selects_nodes)


def explain_pending(cluster_usage: ClusterUsage) -> list[PendingGroup]:
    """Largest group first. Past `MAX_GROUPS`, the pods of the smallest and youngest workloads are only counted."""
    pods = [pod for pod in cluster_usage.unbound if pod.deletion_deadline is None]
    if not pods:
        return []
    classifier = _Classifier(ClusterState(cluster_usage))
    families: dict[_Family, list[Pod]] = {}
    for pod in pods:
        families.setdefault(classifier.family(pod), []).append(pod)

    groups: dict[tuple[object, ...], tuple[Cause, list[Pod]]] = {}
    left_over: list[Pod] = []
    for family, members in sorted(families.items(), key=lambda item: _precedence(item[1])):
        full = len(groups) >= MAX_GROUPS
        for pod in sorted(members, key=by_age):
            cause = Cause.NOT_EXAMINED if full else classifier.cause(pod, family)
            if cause is Cause.NOT_EXAMINED:
                left_over.append(pod)
            else:
                groups.setdefault((*family, cause), (cause, []))[1].append(pod)

    scale_up = ScaleUp(classifier.state)
    explained = [
        _group(classifier.state, group_key(identity), cause, members, scale_up)
        for identity, (cause, members) in sorted(groups.items(), key=lambda item: _precedence(item[1][1]))
    ]
    for stage in (Stage.NOT_SCHEDULED, Stage.QUEUED):
        if rest := [pod for pod in left_over if _stage(pod) is stage]:
            explained.append(not_examined(stage, len(rest), min(pod.created for pod in rest), full_names(rest)))
    return explained


def _stage(pod: Pod) -> Stage:
    return Stage.QUEUED if pod.spec.scheduling_gates else Stage.NOT_SCHEDULED


def _queue(pod: Pod) -> str:
    return pod.labels.get(QUEUE_LABEL, "") if pod.spec.scheduling_gates else ""


class _Classifier:
    """Finds each pod's cause. Only the filters that select nodes run for each pod; siblings share the rest."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self._templates: dict[int, tuple[PodSpec, bytes]] = {}
        self._signatures: dict[bytes, list[PodSignature]] = {}
        self._per_spec: dict[int, list[Filter]] = {}
        self._shared: dict[tuple[object, ...], SchedulingCycle] = {}
        self._causes: dict[tuple[object, ...], Cause] = {}

    def family(self, pod: Pod) -> _Family:
        """The same for one workload's pods of one template. Equal pods without a controller are a workload too."""
        name = lasting_name(pod, self.state.snapshot) if pod.owner else None
        return pod.namespace, name, self._template(pod)[1], tuple(sorted(pod.requests.items())), _queue(pod)

    def cause(self, pod: Pod, family: _Family) -> Cause:
        if pod.spec.scheduling_gates:
            return Cause.GATED
        own = self._own_filters(pod)
        for each in own:
            if each.rejection:
                return each.rejection.cause
        # The scheduler does not try a pod whose ResourceClaim is missing, and so gives it no answer.
        claiming = self._shared_cycle(pod, family) if pod.spec.resource_claims else None
        if claiming and claiming.rejection:
            return claiming.rejection.cause
        if pod.refusal is None or pod.refusal.reason == "SchedulingGated":  # Its gates were lifted since.
            return Cause.NO_ANSWER
        if pod.nominated_node:
            return Cause.PREEMPTING
        if pod.refusal.reason != "Unschedulable":
            return Cause.UNKNOWN
        if not self.state.nodes.all:
            return Cause.NO_NODES
        shared = self._shared_cycle(pod, family)
        if shared is None:
            return Cause.NOT_EXAMINED
        key = (shared, *[(each.cause, each.blocked) for each in own])
        if key not in self._causes:
            self._causes[key] = self._decide(own, shared)
        return self._causes[key]

    def _decide(self, own: list[Filter], shared: SchedulingCycle) -> Cause:
        if rejection := shared.rejection:
            return rejection.cause
        filters = own + shared.filters
        deciding, _ = deciding_filter(filters, self.state.nodes.all)
        unsure = any(caveat.voids_no for each in filters for caveat in each.caveats())
        return deciding.cause if deciding and not unsure else Cause.UNKNOWN

    def _own_filters(self, pod: Pod) -> list[Filter]:
        if pod.volumes:
            return run_filters(self.state, pod_set_of(pod), _PER_POD_FILTERS)
        if id(pod.spec) not in self._per_spec:
            self._per_spec[id(pod.spec)] = run_filters(self.state, pod_set_of(pod), _PER_POD_FILTERS)
        return self._per_spec[id(pod.spec)]

    def _shared_cycle(self, pod: Pod, family: _Family) -> SchedulingCycle | None:
        spec, text = self._template(pod)
        if text not in self._signatures:
            self._signatures[text] = list(filter(None, (each.signature(self.state, spec) for each in _SHARED_FILTERS)))
        key = (family, *[signature(pod) for signature in self._signatures[text]])
        if key not in self._shared and len(self._shared) < 2 * MAX_GROUPS:
            self._shared[key] = SchedulingCycle(self.state, replace(pod_set_of(pod), spec=spec), 0, _SHARED_FILTERS)
        return self._shared.get(key)

    def _template(self, pod: Pod) -> tuple[PodSpec, bytes]:
        """The spec that a pod shares with its siblings, and its JSON."""
        if id(pod.spec) not in self._templates:
            spec = _unpinned(pod.spec)
            self._templates[id(pod.spec)] = spec, encode(spec)
        return self._templates[id(pod.spec)]


def _unpinned(spec: PodSpec) -> PodSpec:
    """Without node affinity that names a node, the one thing in which a DaemonSet's pods differ."""
    required = required_node_affinity(spec)
    terms = required.node_selector_terms if required else ()
    # Spread counts only the nodes that affinity allows, so there the two cannot be judged apart.
    if spec.affinity is None or hard_constraints(spec) or not any(term.match_fields for term in terms):
        return spec
    return replace(spec, affinity=replace(spec.affinity, node_affinity=None))


def _group(state: ClusterState, key: str, cause: Cause, pods: list[Pod], scale_up: ScaleUp) -> PendingGroup:
    oldest = nsmallest(MAX_NAMED_PODS, pods, key=by_age)
    pod = oldest[0]
    cycle = SchedulingCycle(state, pod_set_of(pod))
    diagnosis = _diagnosis(cycle, pod, cause)
    refused = not cycle.passing and cause not in (Cause.GATED, Cause.PREEMPTING)
    # No autoscaler adds a node for a DaemonSet.
    prospect = scale_up.prospect(cycle.pod_set) if refused and cycle.pod_set.kind != "DaemonSet" else None
    kind, name = lasting_name(pod, state.snapshot)
    pod_set = replace(portable_pod_set_of(pod, state.snapshot), kind=kind, name=name)
    return PendingGroup(
        key=key,
        namespace=pod.namespace,
        name=pod_set.title if pod.owner or len(pods) == 1 else f"{pod_set.title} and others like it",
        stage=_stage(pod),
        cause=cause,
        sentence=diagnosis.sentence,
        count=len(pods),
        oldest=pod.created,
        pods=tuple(each.name for each in oldest),
        all_pods=full_names(pods),
        requests=pod.requests,
        scheduler_message=pod.refusal.message if pod.refusal else "",
        node_count=len(state.nodes),
        funnel=diagnosis.funnel,
        nearest=diagnosis.nearest,
        suggestion=pending_suggestion(cycle, sorted(pods, key=by_age)) if refused else None,
        unknown=tuple(caveat.sentence for caveat in cycle.caveats()),
        preemption=preemption_sentence(cycle),
        autoscaler=scale_up.autoscaler,
        scale_up=prospect.sentence if prospect else "",
        workload=pod_set,
    )


def _diagnosis(cycle: SchedulingCycle, pod: Pod, cause: Cause) -> Diagnosis:
    passing = cycle.passing.bit_count()
    match cause:
        case Cause.GATED:
            gates = join_and([gate.name for gate in pod.spec.scheduling_gates])
            queue = f" It is in the queue {name}." if (name := _queue(pod)) else ""
            return Diagnosis(cause=cause, sentence=f"It is held back by a scheduling gate: {gates}.{queue}")
        case Cause.PREEMPTING:
            return Diagnosis(
                cause=cause, sentence=f"It waits for pods that it preempted to leave {pod.nominated_node}."
            )
        case Cause.NO_ANSWER:
            lead = f"Its scheduler, {pod.spec.scheduler_name}, has not answered. If this lasts, check that it runs."
        case Cause.UNKNOWN:
            lead = "We cannot tell why: it may be a rule that we do not model, or the scheduler has yet to try again."
        case _:
            return diagnose(cycle)
    if passing:
        sentence = f"{lead} By our filters {pluralize(passing, 'node')} would take it."
        return Diagnosis(cause=cause, sentence=sentence, funnel=funnel(cycle))
    ours = diagnose(cycle)
    return replace(ours, cause=cause, sentence=f"{lead} By our filters no node would take it.")


def _precedence(pods: list[Pod]) -> tuple[object, ...]:
    return -len(pods), min(map(by_age, pods))
