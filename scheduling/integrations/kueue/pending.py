"""Turns the Workloads that wait into pending groups, each under the name of its Job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduling.integrations.kueue.api import GATES, GROUP, PRIORITY_LABEL
from scheduling.integrations.kueue.demand import unpack_placement
from scheduling.integrations.kueue.queues import Queues
from scheduling.integrations.kueue.waits import Wait, explain
from scheduling.integrations.kueue.workload import Workload
from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.requests import pod_requests
from scheduling.kinds.common.security import unpack_security
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.pod_security import violations
from scheduling.rules.text import pluralize
from scheduling.simulator.pending_groups import MAX_GROUPS, MAX_NAMED_PODS, capped, group_key, lasting_name
from scheduling.simulator.podset import Objection, PodSet
from scheduling.simulator.results import Cause, PendingGroup, Stage
from scheduling.simulator.template import QUEUE_LABEL, Template

_Identity = tuple[str, str, str, str, Cause]  # The namespace, the owner's kind and name, and the queue.
MAX_PODS = 10_000  # Of one pod set, to ask other clusters about.


def owner_of(workload: Workload, snapshot: Snapshot) -> tuple[str, str]:
    """The kind and name that people know it by. A Deployment has a Workload for each of its pods."""
    if workload.pods and (pod := snapshot.pods.get(f"{workload.namespace}/{workload.pods[0]}")) and pod.owner:
        return lasting_name(pod, snapshot)
    return workload.owner_kind, workload.owner_name


def pending_groups(queues: Queues, waits: Sequence[Wait]) -> list[PendingGroup]:
    """Past `MAX_GROUPS`, each queue shows its first few of each cause, and has one group for the rest."""
    alike: defaultdict[_Identity, list[Wait]] = defaultdict(list)
    for each in waits:
        alike[each.workload.namespace, *owner_of(each.workload, queues.snapshot), each.queue, each.cause].append(each)
    seen: Counter[tuple[str, Cause]] = Counter()
    turns = {}
    for identity in alike:
        turns[identity] = seen[identity[3:]]
        seen[identity[3:]] += 1
    ranked = sorted(alike, key=turns.__getitem__)
    rest: defaultdict[tuple[str, Cause], list[Wait]] = defaultdict(list)
    for identity in ranked[MAX_GROUPS:]:
        rest[identity[3:]] += alike[identity]
    groups = [_group(queues, identity, alike[identity]) for identity in ranked[:MAX_GROUPS]]
    others = capped([_others(*key, members) for key, members in rest.items()])
    return groups + [replace(each, key=f"kueue-{each.key}") for each in others]


def _count(waits: Sequence[Wait]) -> int:
    # The column holds 32 bits.
    return min(sum(demand.count for each in waits for demand in each.workload.demands), 2**31 - 1)


def _group(queues: Queues, identity: _Identity, members: list[Wait]) -> PendingGroup:
    namespace, kind, name, queue, _ = identity
    first = members[0]
    obstacle = explain(queues, first)
    pod_sets = list(_pod_sets(first.workload, kind, name))
    pods = [pod for each in members for pod in each.workload.pods]
    return PendingGroup(
        key=group_key((GROUP, *identity)),
        namespace=namespace,
        name=f"{kind}/{name}",
        stage=Stage.QUEUED,
        cause=obstacle.cause,
        sentence=obstacle.sentence,
        count=_count(members),
        oldest=min(each.workload.since for each in members),
        pods=tuple(pods[:MAX_NAMED_PODS]),
        all_pods=tuple(f"{namespace}/{each}" for each in (*pods, first.workload.name)),
        message=first.workload.message,
        command=f"kubectl describe workloads.{GROUP} {first.workload.name} -n {namespace}",
        requests=pod_sets[0].requests if len(pod_sets) == 1 else {},
        workload=pod_sets[0] if pod_sets else None,
        other_pod_sets=tuple(pod_sets[1:]),
        queue=queue,
        position=first.position,
    )


def _others(queue: str, cause: Cause, members: list[Wait]) -> PendingGroup:
    return PendingGroup(
        key=group_key((queue, cause)),
        namespace="",
        name=f"Other workloads in {queue}",
        stage=Stage.QUEUED,
        cause=cause,
        sentence=f"Too many wait to list them all. This stands for {pluralize(len(members), 'more Workload')}.",
        count=_count(members),
        oldest=min(each.workload.since for each in members),
        all_pods=tuple(f"{each.workload.namespace}/{each.workload.owner_name}" for each in members),
        queue=queue,
    )


def _pod_sets(workload: Workload, kind: str, name: str) -> Iterator[PodSet]:
    """For other clusters, where it would be sent to a LocalQueue of the same name."""
    labels = {QUEUE_LABEL: workload.local_queue, PRIORITY_LABEL: workload.priority_class}
    labels = {key: value for key, value in labels.items() if value}
    for demand, template in zip(workload.demands, workload.templates, strict=True):
        spec, secured = template.spec, unpack_security(template.packed_security)
        volumes = tuple(each for each in spec.volumes if each.persistent_volume_claim or each.is_disk)
        gates = tuple(each for each in spec.scheduling_gates if each.name not in GATES)
        topology = unpack_placement(demand.placement).topology
        yield PodSet(
            kind=kind,
            namespace=workload.namespace,
            name=name,
            replicas=min(demand.count, MAX_PODS),
            labels=template.labels | labels,
            requests=pod_requests(spec),
            # Each cluster's own classes decide the last three.
            spec=replace(
                spec, volumes=volumes, scheduling_gates=gates, priority=0, preemption_policy="", overhead=None
            ),
            template=Template(
                violations=violations(secured),
                secured_pod=replace(secured.spec, volumes=()),
                workload_labels=labels,
                job_labels=labels,
                queue_annotations=(f"{GROUP}/podset-required-topology",) * topology,
            ),
            objections=tuple(_objections(workload, spec, demand.count)),
        )


def _objections(workload: Workload, spec: PodSpec, count: int) -> Iterator[Objection]:
    if "." in (group := workload.owner_group):
        yield Objection(
            f"{workload.title} needs its operator, and this cluster does not serve {group}.", unless_served=group
        )
    if any(each.ephemeral is not None for each in spec.volumes):
        yield Objection("It has ephemeral volumes, which we cannot check from its Workload.")
    if count > MAX_PODS:
        yield Objection(f"Only {MAX_PODS:,} of its pods are tried.")
