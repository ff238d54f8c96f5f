"""Why a gang that its queue allows has no nodes."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduling.integrations.queueing import WaitingGang
from scheduling.kinds.common.quantities import gpus
from scheduling.kinds.pod import Pod
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.diagnosis import diagnose, funnel
from scheduling.simulator.gangs import shortage_sentence
from scheduling.simulator.pending_groups import encode
from scheduling.simulator.podset import Gang, pod_set_of, portable_pod_set_of
from scheduling.simulator.results import Cause, Diagnosis, PendingGroup, Stage
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.state.cluster import ClusterState

MAX_TRIED = 20  # Different gangs in one poll. It bounds the poll's time.
_NOT_TRIED = f"It waits for room for its gang. Only the {MAX_TRIED} oldest different gangs are examined."


def explain_gangs(cluster_usage: ClusterUsage, gangs: Sequence[WaitingGang]) -> list[PendingGroup]:
    if not gangs:
        return []
    state = ClusterState(cluster_usage)
    state.waiting = []  # Each gang is tried on the room that is free now.
    known: dict[bytes, Diagnosis | None] = {}
    explained = []
    for each in sorted(gangs, key=lambda each: (each.group.oldest, each.group.key)):
        roles, group = _roles(each.pods), each.group
        lacking = max(1, each.gang.min_member - each.gang.running)
        shapes = [
            (pods[0].spec, pods[0].requests, pods[0].claim_names, len(pods), _rules_on(pods[0])) for pods in roles
        ]
        key = encode((group.namespace, lacking, shapes))
        if key not in known and len(known) < MAX_TRIED:
            known[key] = _shortage(state, roles, lacking)
        if why := known.get(key, Diagnosis(cause=Cause.GANG, sentence=_NOT_TRIED)):
            group = replace(group, stage=Stage.NOT_SCHEDULED, cause=why.cause, sentence=why.sentence)
            group = replace(group, funnel=why.funnel, nearest=why.nearest, node_count=len(state.nodes))
        if key in known:
            kind, _, name = group.name.partition("/")
            gang = replace(each.gang, min_member=lacking, running=0)
            first, *others = (
                replace(
                    portable_pod_set_of(pods[0], state.snapshot), kind=kind, name=name, replicas=len(pods), gang=gang
                )
                for pods in roles
            )
            group = replace(group, requests=first.requests, workload=first, other_pod_sets=tuple(others))
        explained.append(group)
    return explained


def _rules_on(pod: Pod) -> object:
    """Labels matter only to a pod with rules about other pods."""
    return pod.labels if pod.spec.affinity or pod.spec.topology_spread_constraints else None


def _roles(pods: Sequence[Pod]) -> list[list[Pod]]:
    """Equal pods together, the largest first."""
    roles: dict[bytes, list[Pod]] = {}
    for pod in pods:
        roles.setdefault(encode((pod.spec, pod.requests)), []).append(pod)
    return sorted(roles.values(), key=lambda its: (-gpus(its[0].requests), -its[0].requests.get("cpu", 0)))


def _shortage(base: ClusterState, roles: list[list[Pod]], lacking: int) -> Diagnosis | None:
    state = base.fork()
    scheduler, stop = Scheduler(state, scored=False), None
    for pods in roles:
        pod_set = replace(pod_set_of(pods[0]), gang=Gang(modelled=True))
        scheduled = scheduler.schedule(pod_set, min(len(pods), lacking))
        lacking -= len(scheduled.positions)
        if not lacking:
            return None
        if stop is None and len(scheduled.positions) < len(pods):
            stop = pod_set, scheduled.positions, len(pods), diagnose(scheduled.cycle)
    if stop is None:  # Its other pods are gated.
        return None
    pod_set, positions, wanted, why = stop
    if placed := len(positions):  # Its own pods are not on their nodes yet, so do not show those as full.
        taken = {state.nodes[position].name for position in positions}
        nearest = tuple(each for each in why.nearest if each.node not in taken)
        why = replace(why, funnel=funnel(SchedulingCycle(base, pod_set)), nearest=nearest)
    if placed + lacking == 1:
        return why
    sentence = shortage_sentence(state, pod_set, placed, min(lacking, wanted - placed), why)
    return replace(why, cause=Cause.GANG if placed else why.cause, sentence=sentence)
