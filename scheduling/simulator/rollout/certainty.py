"""Proofs that chance cannot change how a manifest's rollouts end, so that one trial is enough."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.simulator.choice import choice_matters, never_short_of_nodes
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.preemption import may_preempt
from scheduling.simulator.results import Cause
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodeSet, members, union


def has_no_choice(state: ClusterState, pod_set: PodSet) -> bool:
    """Each of a DaemonSet's pods has its own node, so only rivals or rules about other pods could come between."""
    spec = pod_set.spec
    rules = affinity_terms(spec) or anti_affinity_terms(spec) or hard_constraints(spec)
    return pod_set.per_node and not (rules or state.waiting or spec.volumes or pod_set.new_claims)


def is_certain_no(outcome: Outcome) -> bool:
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


def no_choice_matters(state: ClusterState, plans: Sequence[Plan]) -> bool:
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


def swaps_equal_pods(state: ClusterState, plan: Plan) -> bool:
    """Whether each old pod of a Deployment leaves room for exactly one new pod, as with a new image.

    The cluster then holds a fixed number of its pods, so it makes no difference which goes first or where one lands.
    """
    running, new = plan.running, plan.pod_set
    if new.kind != "Deployment" or plan.current or running.terminating or len(running.controllers) > 1:
        return False
    if (
        not running.pods
        or state.waiting
        or state.sets_room_aside
        or (running.controller and running.controller.not_ready)
    ):
        return False
    quotas = (state.snapshot.of(RESOURCE_QUOTAS) or {}).values()
    if any(each.namespace == new.namespace for each in quotas) or len({pod.owner for pod in running.pods}) > 1:
        return False
    cycle = SchedulingCycle(state, new)
    if may_preempt(cycle) or not all(each.node_local and each.cause is not Cause.PORTS for each in cycle.filters):
        return False
    allowed = cycle.passing_all_but([each for each in cycle.filters if each.checks_room])
    for pod in running.pods:
        if pod.requests != new.requests or pod.startup or not allowed & state.nodes.named(pod.node):
            return False
        if min(state.free[state.nodes.positions[pod.node]].values()) < 0:
            return False
    if running.replicas == len(running.pods) >= new.replicas:
        return True
    # The old ReplicaSet grows first, and would race the new one for any room.
    old = SchedulingCycle(state, plan.older_template(running.pods).pod_set)
    return not (old.passing or may_preempt(old)) and all(each.node_local for each in old.filters)


def _new_pods(plan: Plan) -> PodSet:
    """At least those that need a node."""
    if plan.pod_set.kind == "StatefulSet":  # Any ordinal may be among them, with its claims.
        return plan.pod_set
    return replace(plan.pod_set, replicas=max(0, plan.pod_set.replicas - sum(bool(pod.node) for pod in plan.current)))


def _deletes_pods(plan: Plan) -> bool:
    running, pod_set = plan.running, plan.pod_set
    kept = len(plan.current) if pod_set.per_node else min(len(plan.current), pod_set.replicas)
    return bool(running.terminating) or len(running.pods) > kept
